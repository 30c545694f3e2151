"""Telling a file's format from its content. Each reader's library is imported only when it is needed."""

import re
import zipfile
from collections.abc import Sequence

from tallybayes.io.corpora import FASTTEXT_MARK, FastTextReader
from tallybayes.io.delimited import DelimitedReader
from tallybayes.io.options import ReadOptions
from tallybayes.io.reader import Reader
from tallybayes.io.streams import ZIP_MAGIC, TextFile

_OLD_EXCEL_MAGIC = b"\xd0\xcf\x11\xe0"


def open_file(path: str, name: str, options: ReadOptions, expected: Sequence[str]) -> Reader:
    file_format = options.format or _binary_format(path)
    if file_format == "parquet":
        from tallybayes.io.parquet import ParquetReader

        return ParquetReader(path, name)
    if file_format == "excel":
        from tallybayes.io.excel import ExcelReader

        return ExcelReader(path, name, options, expected)

    file = TextFile(path, name, options.encoding)
    file_format = file_format or _text_format(file.head)
    if file_format == "jsonl":
        from tallybayes.io.jsonl import JsonLinesReader

        return JsonLinesReader(file)
    return FastTextReader(file) if file_format == "fasttext" else DelimitedReader(file, options, expected)


def _binary_format(path: str) -> str | None:
    with open(path, "rb") as file:
        start = file.read(5)
    if start == b"PAR1\x15":
        return "parquet"
    if start.startswith(ZIP_MAGIC):
        with zipfile.ZipFile(path) as archive:
            return "excel" if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()) else None
    return "excel" if start.startswith(_OLD_EXCEL_MAGIC) else None


def _text_format(head: str) -> str:
    # A JSON array goes to the same reader, which says what it expected.
    if re.match(r'\s*(\[\s*)?\{\s*["}]', head):
        return "jsonl"
    return "fasttext" if re.match(rf"\s*([^\r\n]*[ \t])?{FASTTEXT_MARK}\w", head[:10_000]) else "csv"
