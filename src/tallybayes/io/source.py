"""Any number of data files, in any of the formats, as one stream of typed batches."""

import os
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import pyarrow as pa

from tallybayes.errors import DataError
from tallybayes.io.cells import RAW, CellFormat, read_columns, refuse_strays
from tallybayes.io.errors import no_such_column
from tallybayes.io.formats import open_file, open_folder
from tallybayes.io.notation import Notation
from tallybayes.io.notes import Note, combined
from tallybayes.io.options import ReadOptions
from tallybayes.io.reader import WHOLE, Reader, Rows, Span, name_key
from tallybayes.io.sampling import CellSample, sample_cells
from tallybayes.parallel import read_ahead

_NO_OPTIONS = ReadOptions()
_UTF_8 = {"utf-8", "utf-8-sig"}


@dataclass(frozen=True)
class Batch:
    table: pa.Table
    first_row: int  # data rows before this batch, over all files
    place: Callable[[int], str]  # names a row of the table, for a message
    kept: dict[str, pa.Array]  # columns as the file has them

    def without_first(self, count: int) -> Batch:
        if not count:
            return self
        kept = {name: column[count:] for name, column in self.kept.items()}
        return Batch(self.table[count:], self.first_row + count, lambda row: self.place(row + count), kept)


class Piece(NamedTuple):
    """Some of one file's rows, which can be read apart from the others.

    Only a piece that spans the whole file numbers its rows rightly in messages.
    """

    span: Span = WHOLE
    skipped_rows: int = 0


@dataclass(frozen=True)
class _File:
    reader: Reader
    size: int
    notation: Notation


class Source:
    """Data files, read as often as needed. Use it in a `with` block, which removes its temporary files.

    `expected` are names that will be asked for, which show where the header is. Folders and fastText files
    have no names of their own: their label takes the name given as `label` (or else the first of two names
    asked for), and their text takes the one other name.
    """

    def __init__(
        self,
        paths: Sequence[str],
        options: ReadOptions = _NO_OPTIONS,
        expected: Sequence[str] = (),
        label: str | None = None,
        piece: Piece | None = None,
    ) -> None:
        if not paths:
            raise DataError("no data file was given")
        self._expected = list(dict.fromkeys([label, *expected] if label else expected))
        self._paths = paths
        self._options = options
        self._label = label
        self.piece = piece
        self.rows_read = 0  # in the latest pass, less those that the piece skips
        self.notes: list[Note] = []  # of the latest pass that reached the end
        with ExitStack() as self._cleanup:  # cleans up at once if a file can't be opened
            self._files = [self._open(os.fspath(path), options) for path in paths]
            self._cleanup = self._cleanup.pop_all()
        reader = self._files[0].reader
        reader.span = piece.span if piece else WHOLE
        self.columns = self._names(reader, self._expected)
        self._find = self._locator(reader, self._expected)
        self.sizes = [file.size for file in self._files]
        self.size = sum(self.sizes)
        self.notations = [file.notation for file in self._files]
        self.name = reader.name if len(paths) == 1 else f"{reader.name} and {len(paths) - 1} more"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def find(self, name: str) -> str | None:
        """Return the column of that name, whatever its letter case and spacing."""
        found = self._find(name)
        return self.columns[found[0]] if found else None

    def pieces(self, size: int) -> list[list[Piece]]:
        """Cut each file into pieces of about `size` bytes where its format allows."""
        pieces = []
        for file in self._files:
            with _reading(file.reader.name):
                cuts = file.reader.cuts(-(-file.size // size))
            pieces.append([Piece(Span(*ends)) for ends in zip([0, *cuts], [*cuts, None], strict=True)])
        return pieces

    def opener(self, file: int, piece: Piece) -> Callable[[], Source]:
        """Return a function that opens a piece of one file, in any process that sees the same files."""
        path = os.path.abspath(self._paths[file])
        return partial(Source, [path], self._options, self._expected, self._label, piece)

    @property
    def encodings(self) -> dict[str, list[str]]:
        """The encodings other than UTF-8 that were detected, for each file that has any."""
        found = {file.reader.name: sorted(file.reader.encodings - _UTF_8) for file in self._files}
        return {name: others for name, others in found.items() if others and not self._options.encoding}

    def columns_of_later_files(self) -> dict[str, list[str]]:
        """Return the columns that the first file lacks, for each file that has any."""
        found = {
            file.reader.name: [
                name for name in self._names(file.reader, self._expected) if not self._find(name)
            ]
            for file in self._files[1:]
        }
        return {name: columns for name, columns in found.items() if columns}

    def sample(self, columns: Sequence[str]) -> CellSample:
        """Return these columns' cells as they are stored, for rows from all over the files."""
        files = [(file.reader, self._positions(file.reader, columns), file.size) for file in self._files]
        with _reading(self.name):
            return sample_cells(columns, files)._replace(unnamed=self._files[0].reader.unnamed)

    def batches(
        self,
        formats: Mapping[str, CellFormat],
        progress: Callable[[int], None] | None = None,
        keep: Sequence[str] = (),
    ) -> Iterator[Batch]:
        """Yield the asked columns of every row, and then set `notes`.

        `progress` is told of each further part of `size` that was read.
        """
        asked = {self.find(name): name for name in formats}
        sources = {name: asked.get(self.find(name) or "", name) for name in keep}
        formats = {**formats, **{name: RAW for name in sources.values() if name not in formats}}
        positions = [self._positions(file.reader, list(formats)) for file in self._files]
        first_row = 0
        skipped = self.piece.skipped_rows if self.piece else 0
        every_note: list[Note] = []
        for file, wanted in zip(self._files, positions, strict=True):
            rows_before = first_row
            reported = 0
            notes: list[Note] = []
            values_read = dict.fromkeys(formats, 0)
            with _reading(file.reader.name):
                for rows in read_ahead(file.reader.read(wanted)):
                    if progress:
                        progress(rows.position - reported)
                        reported = rows.position
                    batch, batch_notes = _batch(file, wanted, rows, formats, first_row, sources)
                    if self._options.strict:
                        refuse_strays(batch_notes)
                    notes = combined([*notes, *batch_notes])
                    for name, column in zip(formats, batch.table.columns, strict=True):
                        values_read[name] += len(column) - column.null_count
                    first_row += len(rows.numbers)
                    if len(rows.numbers) and first_row > skipped:
                        self.rows_read = first_row - skipped
                        yield batch.without_first(max(skipped - batch.first_row, 0))
            if first_row == rows_before:
                raise DataError(f"{file.reader.name} has no rows of data")
            refuse_strays(notes, values_read)
            every_note += notes
            if progress and reported < file.size:
                progress(file.size - reported)
        self.notes = combined(every_note)

    def _open(self, path: str, options: ReadOptions) -> _File:
        name = "standard input" if path == "-" else path
        with _reading(name):
            if path != "-" and os.path.isdir(path):
                reader, size = open_folder(path, options)
            else:
                path = path if path != "-" and os.path.isfile(path) else self._spool(path)
                if not (size := os.path.getsize(path)):
                    raise DataError(f"{name} is empty")
                reader = open_file(path, name, options, [*self._expected, *dict(options.rename)])
        new_names = {name_key(old): new for old, new in options.rename}
        reader.columns = [new_names.get(name_key(column), column) for column in reader.columns]
        notation = Notation(options.decimal, options.date_order, reader.likely_decimal, options.conventions)
        return _File(reader, size, notation)

    def _spool(self, path: str) -> str:
        """Copy a stream that can be read only once."""
        with ExitStack() as stack:
            stream = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
            folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="tallybayes-"))
            with open(os.path.join(folder, "input"), "wb") as copy:
                shutil.copyfileobj(stream, copy)
        return copy.name

    def _names(self, reader: Reader, asked: Sequence[str]) -> list[str]:
        if reader.names_its_columns:
            return reader.columns
        label = self._label
        if not label and len(asked) == 2:
            first, second = asked
            label = second if name_key(first) == "text" or name_key(second) == "label" else first
        if not label:  # a lone unknown name could mean either column
            return reader.columns
        others = [name for name in asked if name_key(name) not in (name_key(label), "label")]
        return [label, others[0] if len(others) == 1 else "text"]

    def _locator(self, reader: Reader, asked: Sequence[str]) -> Callable[[str], list[int]]:
        """Return a function from a name to the positions of the columns that match it best."""
        exact: dict[str, list[int]] = {}
        loose: dict[str, list[int]] = {}
        for at, column in enumerate(self._names(reader, asked)):
            exact.setdefault(column, []).append(at)
            loose.setdefault(name_key(column), []).append(at)
        if not reader.names_its_columns:
            loose = {"label": [0], "text": [1]} | loose
        return lambda name: exact.get(name.strip()) or loose.get(name_key(name), [])

    def _positions(self, reader: Reader, names: Sequence[str]) -> list[int]:
        located = list(map(self._locator(reader, list(dict.fromkeys([*self._expected, *names]))), names))
        for name, found in zip(names, located, strict=True):
            if len(found) > 1:
                raise DataError(f"{reader.name} has {len(found)} columns named {name!r}: rename all but one")
            if not found:
                remedy = "" if name == self._label else "if it is one of those, give {rename} OLD=NEW"
                raise no_such_column(reader.name, name, reader.columns, remedy)
        return [found[0] for found in located]


def _batch(
    file: _File,
    positions: list[int],
    rows: Rows,
    formats: Mapping[str, CellFormat],
    first_row: int,
    keep: Mapping[str, str],
) -> tuple[Batch, list[Note]]:
    def place(row: int) -> str:
        return file.reader.place(int(rows.numbers[row]))

    def named(rows: Rows) -> dict[str, pa.Array]:
        return dict(zip(formats, rows.columns, strict=True))

    raw = named(rows)
    columns, strays = read_columns(
        raw, formats, file.notation, place, lambda: map(named, file.reader.read(positions))
    )
    notes = [*rows.notes, *(note._replace(number=int(rows.numbers[note.number])) for note in strays)]
    kept = {name: raw[source] for name, source in keep.items()}
    batch = Batch(pa.Table.from_arrays(list(columns.values()), names=list(columns)), first_row, place, kept)
    return batch, [note._replace(numbering=file.reader.numbering) for note in notes]


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException, zipfile.BadZipFile) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise DataError(f"{getattr(error, 'filename', None) or name} can't be read: {reason}") from None
