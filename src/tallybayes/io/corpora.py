"""Labelled texts with no header: a folder per class, and fastText lines."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallybayes.errors import DataError
from tallybayes.io.arrays import from_numpy, from_python, matches, to_numpy
from tallybayes.io.notes import Oddity, noted
from tallybayes.io.reader import Reader, Rows
from tallybayes.io.streams import (
    BLOCK_BYTES,
    MAX_ROW_BYTES,
    TextFile,
    detect_encoding,
    one_string,
    undecodable,
)

FASTTEXT_MARK = "__label__"
_LABEL = rf"{FASTTEXT_MARK}(?P<label>[^\s\pZ]+)"
_ANY_LABEL = re.compile(rf"(?:^|(?<!\s)\s+){FASTTEXT_MARK}(\S+)")
_COLUMNS = ("label", "text")
_CLUTTER = ("Thumbs.db", "desktop.ini", "__MACOSX")


class FolderReader(Reader):
    names_its_columns = False

    def __init__(self, path: str, encoding: str | None) -> None:
        super().__init__(path, _COLUMNS)
        self._encoding = encoding
        self._files = [
            (folder.name, file)
            for folder in _entries(path)
            if folder.is_dir()
            for file in files_under(folder.path)
        ]
        if not self._files:
            raise DataError(
                f"{path} has no folder of text files for each class; to read the files in it, name them"
            )
        self.size = sum(os.path.getsize(file) for _, file in self._files)

    def read(self, positions: Sequence[int]) -> Iterator[Rows]:
        start = 0
        position = 0
        batch_end = BLOCK_BYTES
        texts = []
        for end, (_, file) in enumerate(self._files, 1):
            size = os.path.getsize(file)
            if size > MAX_ROW_BYTES:
                raise DataError(f"{file} is larger than the limit of {MAX_ROW_BYTES >> 20} MB for one text")
            texts.append(self._text(file))
            position += size
            if position >= batch_end or end == len(self._files):
                columns = from_python([label for label, _ in self._files[start:end]]), from_python(texts)
                yield Rows([columns[at] for at in positions], np.arange(start, end), position)
                start = end
                batch_end = position + BLOCK_BYTES
                texts = []

    def place(self, number: int) -> str:
        return self._files[number][1]

    def _text(self, file: str) -> str:
        data = Path(file).read_bytes()
        encoding = self._encoding or detect_encoding(data, file)
        self.encodings.add(encoding)
        try:
            return data.decode(encoding).removeprefix("\ufeff")
        except UnicodeError:
            raise undecodable(file, encoding) from None


class FastTextReader(Reader):
    names_its_columns = False
    row_word = "line"

    def __init__(self, file: TextFile, separator: str | None = None) -> None:
        """With a `separator`, a line may have several labels, which are joined by it."""
        super().__init__(file.name, _COLUMNS, file.encoding)
        self._separator = separator
        self._file = file

    def read(self, positions: Sequence[int]) -> Iterator[Rows]:
        first = 1
        for block, position in self._file.blocks():
            lines = pc.split_pattern(one_string(block), "\n" if b"\n" in block[:-1] else "\r").flatten()
            lines = pc.utf8_trim_whitespace(lines[:-1] if len(lines) > 1 and not lines[-1].as_py() else lines)
            filled = to_numpy(pc.binary_length(lines)) > 0
            numbers = first + np.flatnonzero(filled)
            notes = noted(Oddity.BLANK_LINE, first + np.flatnonzero(~filled))
            first += len(lines)
            lines = lines.filter(from_numpy(filled))
            if (several := matches(lines, rf"{FASTTEXT_MARK}.*\s{FASTTEXT_MARK}")).any():
                if self._separator is None:
                    raise DataError(
                        f"{self.place(numbers[several.argmax()])}: a text can have only one label, unless the"
                        " model is trained with --label-separator '|'"
                    )
                both = _labels_and_texts(lines.to_pylist(), self._separator)
                yield Rows([both[at] for at in positions], numbers, position, notes)
                continue
            columns = (
                pc.extract_regex(lines, rf"(?:^|\s){_LABEL}").flatten()[0],
                pc.replace_substring_regex(lines, rf"^{_LABEL}[\s\pZ]*|\s+{_LABEL}", ""),
            )
            yield Rows([columns[at] for at in positions], numbers, position, notes)


def _labels_and_texts(lines: list[str], separator: str) -> tuple[pa.Array, pa.Array]:
    labels = [separator.join(_ANY_LABEL.findall(line)) for line in lines]
    return from_python(labels), from_python([_ANY_LABEL.sub("", line).lstrip() for line in lines])


def _entries(folder: str) -> list[os.DirEntry[str]]:
    visible = [entry for entry in os.scandir(folder) if entry.name[0] != "." and entry.name not in _CLUTTER]
    return sorted(visible, key=lambda entry: entry.name)


def files_under(folder: str) -> Iterator[str]:
    for entry in _entries(folder):
        if entry.is_dir(follow_symlinks=False):
            yield from files_under(entry.path)
        elif entry.is_file():
            yield entry.path
