"""Tables out, a batch at a time: CSV, JSON Lines or Parquet."""

import json
import os
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from typing import TYPE_CHECKING, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from tallybayes.errors import DataError
from tallybayes.io.arrays import NO_TEXT, from_python, one_chunk, text_bytes, text_scalar
from tallybayes.io.atomic import replacing
from tallybayes.io.cells import as_text, is_text, unpacked
from tallybayes.io.formulas import guarded
from tallybayes.io.options import OUTPUT_FORMATS, check_choice
from tallybayes.parallel import map_in_order

if TYPE_CHECKING:
    from pyarrow import parquet


_FORMAT_BY_EXTENSION = {".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet", ".pq": "parquet"}
_UNWRITTEN_EXTENSIONS = (".xlsx", ".xls", ".ods", ".gz", ".bz2", ".xz", ".zst", ".zip")
_CONTROL = re.compile(rb"[\x00-\x08\x0b-\x1f\x7f]|\xc2[\x80-\x9f]|\xe2\x80[\xaa-\xae]|\xe2\x81[\xa6-\xa9]")
_EMPTY = text_scalar("")


class Writer[Encoded](ABC):
    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def write(self, tables: Iterable[pa.Table]) -> None:
        """Write all of the rows, once. Every table must have the same columns."""
        for encoded in map_in_order(self._encoded, self._after_header(tables)):
            self._put(encoded)

    @abstractmethod
    def _encoded(self, table: pa.Table) -> Encoded: ...

    @abstractmethod
    def _put(self, encoded: Encoded) -> None: ...

    def _after_header(self, tables: Iterable[pa.Table]) -> Iterable[pa.Table]:
        return tables

    def close(self) -> None:
        self._stream.flush()


class TextWriter(Writer[bytes]):
    def _put(self, encoded: bytes) -> None:
        if self._stream.isatty():  # a terminal would obey control codes in the data
            encoded = _CONTROL.sub(lambda code: b"\\u%04x" % ord(code[0].decode()), encoded)
        self._stream.write(encoded)


class CsvWriter(TextWriter):
    def __init__(self, stream: BinaryIO, separator: str) -> None:
        super().__init__(stream)
        self._separator = separator

    def _after_header(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        for number, table in enumerate(tables):
            if not number:
                names = guarded(from_python(table.column_names)).to_pylist()
                self._put((self._separator.join(map(self._quoted, names)) + "\n").encode())
            yield table

    def _encoded(self, table: pa.Table) -> bytes:
        columns = [_csv_cells(one_chunk(column)) for column in table.columns]
        texts = [text_bytes(column) for column in columns if is_text(column.type)]
        needs_quotes = any(mark in text for text in texts for mark in f'"\r\n{self._separator}'.encode())
        if len(columns) == 1 and pc.equal(cells := as_text(columns[0]).fill_null(_EMPTY), _EMPTY).true_count:
            columns = [cells]
            needs_quotes = True  # a blank line would not be a row
        # Arrow quotes either every string or none.
        options = csv.WriteOptions(
            include_header=False,
            delimiter=self._separator,
            quoting_style="needed" if needs_quotes else "none",
        )
        sink = pa.BufferOutputStream()
        csv.write_csv(pa.Table.from_arrays(columns, names=table.column_names), sink, options)
        return sink.getvalue().to_pybytes()

    def _quoted(self, name: str) -> str:
        is_plain = name and not any(mark in name for mark in f'"\r\n{self._separator}')
        return name if is_plain else '"' + name.replace('"', '""') + '"'


class JsonLinesWriter(TextWriter):
    def _encoded(self, table: pa.Table) -> bytes:
        parts: list[pa.Scalar | pa.Array] = []
        for name, column in zip(table.column_names, table.columns, strict=True):
            key = ("," if parts else "{") + json.dumps(name, ensure_ascii=False) + ":"
            parts += [text_scalar(key), _json_values(unpacked(column)).fill_null(text_scalar("null"))]
        return text_bytes(pc.binary_join_element_wise(*parts, text_scalar("}\n"), _EMPTY))


class ParquetWriter(Writer[dict[str, pa.Array]]):
    _writer: parquet.ParquetWriter | None = None

    def _encoded(self, table: pa.Table) -> dict[str, pa.Array]:
        return dict(zip(table.column_names, map(unpacked, table.columns), strict=True))

    def _put(self, columns: dict[str, pa.Array]) -> None:
        from pyarrow import parquet

        if self._writer is None:
            types = {
                name: pa.string() if pa.types.is_null(column.type) else column.type
                for name, column in columns.items()
            }
            # Probabilities neither repeat nor compress, and trying takes most of the time.
            packed = [name for name, kind in types.items() if not pa.types.is_floating(kind)]
            self._writer = parquet.ParquetWriter(
                self._stream,
                pa.schema(types),
                use_dictionary=packed,
                compression=dict.fromkeys(packed, "snappy"),
            )
        schema = self._writer.schema
        stored = [_stored_as(columns[field.name], field) for field in schema]
        self._writer.write_table(pa.Table.from_arrays(stored, schema=schema))

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
        super().close()


def format_of(path: str | None, format: str | None) -> str:
    """Return the format that is asked for, or else the one that the file's name implies."""
    return format or _FORMAT_BY_EXTENSION.get(os.path.splitext(path or "")[1].lower(), "csv")


@contextmanager
def open_writer(path: str | None, format: str | None = None) -> Iterator[TextWriter | ParquetWriter]:
    """Write to standard output if `path` is None or "-". A file appears only once it is complete."""
    check_choice("output_format", format, OUTPUT_FORMATS)
    extension = os.path.splitext(path or "")[1].lower()
    if not format and extension in _UNWRITTEN_EXTENSIONS:
        raise DataError(f"{path}: {extension} files can't be written; use .csv, .tsv, .jsonl or .parquet")
    format = format_of(path, format)
    with nullcontext(sys.stdout.buffer) if path is None or path == "-" else replacing(path) as stream:
        writer: TextWriter | ParquetWriter
        if format == "parquet" and stream.isatty():
            raise DataError("Parquet can't be shown on a terminal: name a file to write")
        if format == "csv":
            writer = CsvWriter(stream, "\t" if extension == ".tsv" else ",")
        else:
            writer = JsonLinesWriter(stream) if format == "jsonl" else ParquetWriter(stream)
        with closing(writer):
            yield writer


def _csv_cells(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return _csv_cells(column.dictionary).take(column.indices)
    if pa.types.is_integer(column.type) or column.type in (pa.float32(), pa.float64()):
        return column
    return guarded(as_text(column))


def _json_values(column: pa.Array) -> pa.Array:
    if pa.types.is_floating(column.type):
        return pc.if_else(pc.is_finite(column), column.cast(pa.string()), NO_TEXT)
    cells = as_text(column)
    is_literal = (pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean, pa.types.is_nested)
    if any(test(column.type) for test in is_literal):
        return cells
    present = text_bytes(cells)
    for code in (ord("\\"), ord('"'), *range(32)):
        if code in present:
            cells = pc.replace_substring(cells, chr(code), json.dumps(chr(code))[1:-1])
    return pc.binary_join_element_wise(text_scalar('"'), cells, text_scalar('"'), _EMPTY)


def _stored_as(column: pa.Array, field: pa.Field) -> pa.Array:
    try:
        return (as_text(column) if is_text(field.type) else column).cast(field.type)
    except pa.ArrowException:
        raise DataError(
            f"column {field.name!r} changes from {field.type} to {column.type}, "
            "which Parquet can't store: write CSV or JSON Lines instead"
        ) from None
