"""Input that is a table of named columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallybayes.data.frames import ARROW, DICTS, Frame, as_form
from tallybayes.data.matrices import shown_date, shown_value
from tallybayes.data.schema import (
    CATEGORY,
    DATE,
    IDENTIFIER,
    KINDS,
    NUMBER,
    TEXT,
    ColumnName,
    Schema,
    Workload,
)
from tallybayes.data.text import join_words, tokens_of
from tallybayes.errors import DataError
from tallybayes.io.arrays import from_numpy, from_python, one_chunk, to_numpy
from tallybayes.io.cells import CellError, CellType, as_text, convert, is_text, unpacked
from tallybayes.io.labels import label_key
from tallybayes.io.notation import AmbiguousCellError, Notation
from tallybayes.io.reader import name_key
from tallybayes.records import require, stored
from tallybayes.tokens import tokenizer
from tallybayes.tokens.tokenizer import Tokens

_MICROSECONDS_A_DAY = 86_400e6
_CHUNK_BYTES = 4 << 20
_FEWEST_CHUNK_ROWS = 2048


@stored("column")
class Column(NamedTuple):
    name: str
    kind: str
    cased: bool = False  # letter case tells categories apart


@stored("table_schema")
@dataclass(frozen=True)
class TableSchema(Schema):
    """Named columns, each of its own kind."""

    input = "table"

    columns: tuple[Column, ...]
    tokenizer: int = tokenizer.VERSION
    form: str = field(default=ARROW, compare=False)  # how rows were first given, and so how they are drawn
    # Each a column, a category, and how it is shown.
    spellings: tuple[tuple[str, str, str], ...] = field(default=(), compare=False)
    # Columns of codes such as 007, with their width. A data frame may have read them as numbers.
    padded: tuple[tuple[str, int], ...] = field(default=(), compare=False)

    @cached_property
    def used(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns if column.kind != IDENTIFIER}

    @property
    def kinds(self) -> dict[str, str]:
        return {column.name: column.kind for column in self.columns}

    @property
    def readable(self) -> set[tuple[ColumnName, str]]:
        return {(name, NUMBER if column.kind == DATE else column.kind) for name, column in self.used.items()}

    @property
    def text_prefixes(self) -> dict[str, str]:
        return {name: f"{name}: " for name, column in self.used.items() if column.kind == TEXT}

    def validate(self) -> None:
        require(all(column.kind in KINDS for column in self.columns), "a column's kind is unknown")
        require(all(0 < width < 20 for _, width in self.padded), "a code's width is out of range")
        require(1 <= self.tokenizer <= tokenizer.VERSION, "the tokenizer is unknown")

    def prepare(self, data: Any) -> pa.Table:
        frame = Frame(data)
        notation = Notation()
        if (
            frame.form == DICTS
            and frame.names
            and {*map(name_key, frame.names)}.isdisjoint(map(name_key, self.used))
        ):
            raise DataError(f"the rows have none of the model's columns, such as {next(iter(self.used))!r}")
        columns = []
        widths = dict(self.padded)
        for name, kind, _ in self.used.values():
            try:
                columns.append(_typed(frame.column(name), kind, notation, widths.get(name, 0)))
            except AmbiguousCellError as error:
                problem = str(error).rpartition(": give --")[0] or error  # the options are the command line's
                raise DataError(
                    f"row {error.row}, column {name!r}: {problem}: convert the column to {kind}s first"
                ) from None
            except CellError as error:
                raise DataError(f"row {error.row}, column {name!r}: {error}") from None
        return pa.Table.from_arrays(columns, names=list(self.used))

    def chunk_rows(self, rows: pa.Table, classes: int, workload: Workload) -> int:
        text = sum(rows[column].nbytes for column in workload.texts)
        size = 8 * len(rows) * (1 + workload.cells) + text
        chunk = min(_CHUNK_BYTES, max(_CHUNK_BYTES // 4, size // 2 + 1))
        # Each column of a chunk has a fixed cost, which a wide table must spread over enough rows.
        enough = (
            1
            if text > size / 2
            else min(max(_FEWEST_CHUNK_ROWS, 8 * classes), 16 * _CHUNK_BYTES * len(rows) // max(size, 1))
        )
        return max(len(rows) * chunk // max(size, 1), enough, 1)

    def tokens(self, rows: pa.Table, column: ColumnName) -> Tokens:
        return tokens_of(one_chunk(rows[column]))

    def numbers(self, rows: pa.Table, column: str) -> np.ndarray:
        return numbers_of(rows[column])

    def categories(self, rows: pa.Table, column: str) -> tuple[np.ndarray, list[str]]:
        encoded = one_chunk(rows[column]).dictionary_encode(null_encoding="encode")
        cased = self.used[column].cased
        places = dict[str, int]()
        keys = [category_key(cell, cased) for cell in encoded.dictionary.to_pylist()]
        codes = [places.setdefault(key, len(places)) if key else -1 for key in keys]
        return np.array(codes, np.int32).take(to_numpy(encoded.indices)), list(places)

    def decode(self, cells: Mapping[ColumnName, Any]) -> Any:
        columns = []
        for name, column in self.used.items():
            drawn = cells[name]
            if column.kind == TEXT:
                drawn = list(map(join_words, drawn))
            elif column.kind == CATEGORY:
                drawn = [self.spelt(name, value) for value in drawn]
            columns.append(_column_of(drawn, column.kind))
        return as_form(pa.Table.from_arrays(columns, names=list(self.used)), self.form)

    def describe(self, rows: pa.Table) -> list[dict[str, str]]:
        shown = {}
        for name, column in self.used.items():
            if column.kind in (CATEGORY, TEXT):
                shown[name] = [shown_value(cell) for cell in convert(rows[name], "string").to_pylist()]
            else:
                show = shown_value if column.kind == NUMBER else shown_date
                shown[name] = list(map(show, numbers_of(rows[name]).tolist()))
        return [dict(zip(shown, cells, strict=True)) for cells in zip(*shown.values(), strict=True)]

    def spelt(self, column: str, category: Any) -> Any:
        return self._spellings.get((column, category), category)

    @cached_property
    def _spellings(self) -> dict[tuple[str, str], str]:
        return {(column, category): shown for column, category, shown in self.spellings}


def cell_type(kind: str) -> CellType:
    return "number" if kind == NUMBER else "date" if kind == DATE else "string"


@lru_cache(1 << 16)
def category_key(cell: str | None, cased: bool) -> str:
    """One for all spellings of a category; empty if the cell is."""
    return "" if cell is None else cell.strip() if cased else label_key(cell)


def numbers_of(column: Any) -> np.ndarray:
    """NaN where missing. A date is its days since 1970."""
    values = to_numpy(column)
    if values.dtype.kind != "M":
        return values
    return np.where(np.isnat(values), np.nan, values.view(np.int64) / _MICROSECONDS_A_DAY)


def _typed(column: Any, kind: str, notation: Notation, width: int) -> pa.Array:
    if kind in (NUMBER, DATE):
        return convert(column, cell_type(kind), notation)
    column = unpacked(column)
    if not is_text(column.type):
        return pc.ascii_lpad(as_text(column), width, "0") if width else as_text(column)
    try:
        column.validate(full=kind == CATEGORY)  # the tokenizer checks a text's bounds itself
    except pa.ArrowInvalid as error:
        raise CellError(f"the Arrow array is malformed: {error}", 0) from None
    return column


def _column_of(cells: Any, kind: str) -> pa.Array:
    if kind == DATE:
        microseconds = np.nan_to_num(cells * _MICROSECONDS_A_DAY).astype(np.int64)
        return from_numpy(microseconds.astype("datetime64[us]"), np.isnan(cells))
    return from_numpy(cells, np.isnan(cells)) if kind == NUMBER else from_python(cells or [])
