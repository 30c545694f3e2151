"""Telling a file's format from its content. Each reader's library is imported only when it is needed."""

import os
import re
import zipfile
from collections.abc import Sequence

from tallybayes.io.corpora import FASTTEXT_MARK, FastTextReader, FolderReader, files_under
from tallybayes.io.delimited import DelimitedReader
from tallybayes.io.options import ReadOptions
from tallybayes.io.reader import Reader
from tallybayes.io.streams import ZIP_MAGIC, TextFile

_PARQUET_MAGIC = b"PAR1\x15"
_OLD_EXCEL_MAGIC = b"\xd0\xcf\x11\xe0"


def open_folder(path: str, options: ReadOptions) -> tuple[Reader, int]:
    """Return a reader for a folder of Parquet files, or of a folder of texts for each class; and its size."""
    # Spark and Hive keep their own records under names that start with an underscore.
    files = [
        file for file in files_under(path) if not re.search(r"(^|[/\\])_[^=]*$", os.path.relpath(file, path))
    ]
    if options.format == "parquet" or (files and _starts_with(files[0], _PARQUET_MAGIC)):
        from tallybayes.io.parquet import ParquetReader

        return ParquetReader(path, path, files, options), sum(map(os.path.getsize, files))
    reader = FolderReader(path, options.encoding)
    return reader, reader.size


def open_file(path: str, name: str, options: ReadOptions, expected: Sequence[str]) -> Reader:
    file_format = options.format or _binary_format(path)
    if file_format == "parquet":
        from tallybayes.io.parquet import ParquetReader

        return ParquetReader(path, name, [path], options)
    if file_format == "excel":
        from tallybayes.io.excel import ExcelReader

        return ExcelReader(path, name, options, expected)

    file = TextFile(path, name, options.encoding)
    file_format = file_format or _text_format(file.head)
    if file_format == "jsonl":
        from tallybayes.io.jsonl import JsonLinesReader

        return JsonLinesReader(file)
    return (
        FastTextReader(file, options.label_separator)
        if file_format == "fasttext"
        else DelimitedReader(file, options, expected)
    )


def _starts_with(path: str, magic: bytes) -> bool:
    with open(path, "rb") as file:
        return file.read(len(magic)) == magic


def _binary_format(path: str) -> str | None:
    if _starts_with(path, _PARQUET_MAGIC):
        return "parquet"
    if _starts_with(path, ZIP_MAGIC):
        with zipfile.ZipFile(path) as archive:
            return "excel" if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()) else None
    return "excel" if _starts_with(path, _OLD_EXCEL_MAGIC) else None


def _text_format(head: str) -> str:
    # After a comment or a Markdown fence, it is for the JSON reader to say what is wrong.
    if re.match(r'\s*((//|```).*\s*)?(\[\s*)?\{\s*["}]', head):
        return "jsonl"
    return "fasttext" if re.match(rf"\s*([^\r\n]*[ \t])?{FASTTEXT_MARK}[^\s,;]", head[:10_000]) else "csv"
