"""Input that is a table of named columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallybayes.data.frames import ARRAY, ARROW, DICTS, Frame, as_form
from tallybayes.data.matrices import shown_date, shown_value
from tallybayes.data.plain_rows import (
    MOST_DICT_ROWS,
    PlainRows,
    Strings,
    dict_numbers,
    dict_strings,
    frame_numbers,
)
from tallybayes.data.rows import Rows, is_from
from tallybayes.data.schema import (
    CATEGORY,
    DATE,
    IDENTIFIER,
    KINDS,
    NUMBER,
    TEXT,
    VECTOR,
    Categories,
    ColumnName,
    Schema,
    Workload,
)
from tallybayes.data.text import join_words, strings_of, tokens_of
from tallybayes.embedding.source import MAX_WIDTH
from tallybayes.errors import DataError, warn
from tallybayes.io.arrays import from_numpy, from_python, one_chunk, to_numpy
from tallybayes.io.cells import (
    RAW,
    CellFormat,
    as_text,
    convert,
    is_text,
    read_columns,
    refuse_strays,
    unpacked,
)
from tallybayes.io.errors import CellError, ReadError
from tallybayes.io.keys import label_key, name_key
from tallybayes.io.notation import Notation
from tallybayes.io.options import NO_CONVENTIONS, Conventions
from tallybayes.io.vectors import vectors_of
from tallybayes.records import require, stored
from tallybayes.tokens.tokenizer import LATEST_VERSION, VERSIONS, Tokens

_MICROSECONDS_A_DAY = 86_400e6
_CHUNK_BYTES = 4 << 20
_FEWEST_CHUNK_ROWS = 2048
_FEWEST_PLAIN_ROWS = 128
_BOOLEANS = {"false": "0", "true": "1"}


@stored("column")
class Column(NamedTuple):
    """One column's kind, and the counting settings that say how its cells are read."""

    name: str
    kind: str
    cased: bool = False  # letter case tells categories apart
    exact_codes: bool = True  # 007 is not the category 7, and true is not 1
    width: int = 0  # of exact codes, to which those that a data frame has read as numbers are padded
    unit: str = ""
    time_zone: str = "UTC"
    length: int = 0  # of a vector

    @property
    def cell_format(self) -> CellFormat:
        if self.kind == NUMBER:
            return CellFormat("number", self.unit)
        if self.kind == VECTOR:
            return CellFormat("vector", length=self.length)
        return CellFormat("date", time_zone=self.time_zone) if self.kind == DATE else RAW

    def category(self, cell: str | None) -> str:
        """Return one key for all spellings of a category. It is empty if the cell is."""
        return "" if cell is None else _category_key(cell, self.cased, self.exact_codes)


@stored("table_schema")
@dataclass(frozen=True)
class TableSchema(Schema):
    """Named columns, each of its own kind."""

    input = "table"

    columns: tuple[Column, ...]
    tokenizer: int = LATEST_VERSION
    form: str = field(default=ARROW, compare=False)  # how rows were first given, and so how they are drawn
    # Each a column, a category, and how it is shown.
    spellings: tuple[tuple[str, str, str], ...] = field(default=(), compare=False)
    conventions: Conventions = field(default=NO_CONVENTIONS, compare=False)

    def __getstate__(self) -> dict[str, object]:
        return {member.name: getattr(self, member.name) for member in fields(self)}  # without what is cached

    @cached_property
    def used(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns if column.kind != IDENTIFIER}

    @property
    def kinds(self) -> dict[str, str]:
        return {column.name: column.kind for column in self.columns}

    @property
    def readable(self) -> set[tuple[ColumnName, str]]:
        kinds = {(name, NUMBER if column.kind == DATE else column.kind) for name, column in self.used.items()}
        return {*kinds, *((name, TEXT) for name, kind in kinds if kind == CATEGORY)}

    @property
    def text_prefixes(self) -> dict[str, str]:
        return {name: f"{name}: " for name, column in self.used.items() if column.kind == TEXT}

    def validate(self) -> None:
        require(all(column.kind in KINDS for column in self.columns), "a column's kind is unknown")
        require(all(0 <= column.width < 20 for column in self.columns), "a code's width is out of range")
        lengths = [column.length for column in self.columns if column.kind == VECTOR]
        require(all(0 < length <= MAX_WIDTH for length in lengths), "a vector's length is out of range")
        require(self.tokenizer in VERSIONS, "the tokenizer is unknown")

    def prepare(self, data: object, strict: bool = False) -> pa.Table:
        """Read a table's columns. A few stray cells are missing cells, with a warning, unless `strict`."""
        cells = self._read(data if isinstance(data, Frame) else Frame(data), self.formats, strict)
        return pa.Table.from_arrays(list(cells.values()), names=list(cells))

    def prepare_to_score(self, data: object, strict: bool = False) -> PlainRows | pa.Table:
        """Take the cells that are numbers and strings already as they are, and read the rest as `prepare` does."""
        numbers = None
        others: dict[str, Strings | pa.Array] = {}
        if type(data) is list and 0 < len(data) <= MOST_DICT_ROWS:
            if all(
                type(row) is dict and row.keys() <= self._names and row.keys() & self.used for row in data
            ):
                numbers = dict_numbers(data, self._of_kind(NUMBER))
                others |= dict_strings(data, self._of_kind(CATEGORY, TEXT))
        elif is_from(data, "pandas", "DataFrame"):
            numbers = frame_numbers(data, self._of_kind(NUMBER))
        if numbers is None:
            return self.prepare(data, strict)
        if numbers.shape[1] + len(others) < len(self.used):
            rest = [
                name for name, column in self.used.items() if column.kind != NUMBER and name not in others
            ]
            others |= self._read(Frame(data), {name: self.formats[name] for name in rest}, strict)
            if dates := self._of_kind(DATE):
                numbers = np.column_stack([numbers, *(numbers_of(others[name]) for name in dates)])
        return PlainRows(numbers, others)

    def _read(self, frame: Frame, formats: dict[str, CellFormat], strict: bool) -> dict[str, pa.Array]:
        self._check_names(frame)
        stored = {name: frame.column(name) for name in formats}
        try:
            cells, notes = read_columns(
                stored, formats, Notation(conventions=self.conventions), "row {}".format
            )
        except ReadError as error:
            raise DataError(f"{error}: convert the column first" if error.remedy else str(error)) from None
        if notes:
            values_read = {name: frame.rows - column.null_count for name, column in cells.items()}
            refuse_strays(notes, None if strict else values_read)
        for note in notes:
            warn(str(note))
        for name in formats:
            if self.used[name].kind in (CATEGORY, TEXT):
                cells[name] = _strings(cells[name], self.used[name])
        return cells

    def _of_kind(self, *kinds: str) -> tuple[str, ...]:
        if kinds not in self._by_kinds:
            self._by_kinds[kinds] = tuple(name for name, column in self.used.items() if column.kind in kinds)
        return self._by_kinds[kinds]

    @cached_property
    def _by_kinds(self) -> dict[tuple[str, ...], tuple[str, ...]]:
        return {}

    @cached_property
    def _names(self) -> set[str]:
        return {column.name for column in self.columns}

    @cached_property
    def _number_positions(self) -> dict[str, int]:
        """Each column's place in the numbers of `PlainRows`."""
        return {name: at for at, name in enumerate(self._of_kind(NUMBER) + self._of_kind(DATE))}

    @cached_property
    def formats(self) -> dict[str, CellFormat]:
        return {name: column.cell_format for name, column in self.used.items()}

    def _check_names(self, frame: Frame) -> None:
        """Rows without a header could otherwise have a column too many, or a misspelt key, unnoticed."""
        if frame.form == ARRAY and len(frame.names) > len(self.columns):
            raise DataError(
                f"the model has {len(self.columns)} columns, and so no column {frame.names[-1]!r}"
            )
        absent = [name for name in self.used if name not in frame] if frame.form == DICTS else []
        if absent and frame.names:
            if len(absent) == len(self.used):
                raise DataError(f"the rows have none of the model's columns, such as {absent[0]!r}")
            known = {name_key(column.name) for column in self.columns}
            if unknown := [name for name in frame.names if name_key(name) not in known]:
                warn(
                    f"no row has {', '.join(map(repr, absent[:5]))}, and the model has no column"
                    f" {', '.join(map(repr, unknown[:5]))}: is a key misspelt?"
                )

    def chunk_rows(self, rows: pa.Table | PlainRows, classes: int, workload: Workload) -> int:
        text = sum(rows[str(column)].nbytes for column in workload.texts)
        vector_cells = sum(self.used[name].length for name in self._of_kind(VECTOR))
        size = 8 * len(rows) * (1 + workload.cells + vector_cells) + text
        chunk = min(_CHUNK_BYTES, max(_CHUNK_BYTES // 4, size // 2 + 1))
        # Each column of a chunk has a fixed cost, which a wide table must spread over enough rows.
        fewest = _FEWEST_CHUNK_ROWS
        if isinstance(rows, PlainRows):  # whose numbers have no such cost
            fewest = min(fewest, _FEWEST_PLAIN_ROWS * (1 + len(rows.others)))
        enough = (
            1
            if text > size / 2
            else min(max(fewest, 8 * classes), 16 * _CHUNK_BYTES * len(rows) // max(size, 1))
        )
        return max(len(rows) * chunk // max(size, 1), enough, 1)

    def tokens(self, rows: pa.Table | PlainRows, column: ColumnName) -> Tokens:
        cells = rows.others[str(column)] if isinstance(rows, PlainRows) else rows[column]
        return tokens_of(one_chunk(cells), self.tokenizer)

    def texts(self, rows: pa.Table | PlainRows, column: ColumnName) -> list[str]:
        return strings_of(rows.others[str(column)] if isinstance(rows, PlainRows) else rows[column])

    def vectors(self, rows: pa.Table | PlainRows, column: str) -> np.ndarray:
        return vectors_of(rows.others[column] if isinstance(rows, PlainRows) else rows[column])

    def numbers(self, rows: pa.Table | PlainRows, column: str) -> np.ndarray:
        if isinstance(rows, PlainRows):
            return rows.numbers[:, self._number_positions[column]].copy()
        return numbers_of(rows[column])

    def number_matrix(self, rows: pa.Table | PlainRows, columns: tuple[str, ...]) -> np.ndarray:
        if not isinstance(rows, PlainRows):
            return super().number_matrix(rows, columns)
        if columns == self._of_kind(NUMBER) + self._of_kind(DATE):
            return np.ascontiguousarray(rows.numbers)
        return np.ascontiguousarray(rows.numbers[:, [self._number_positions[name] for name in columns]])

    def category_matrix(self, rows: pa.Table | PlainRows, columns: tuple[str, ...]) -> Categories:
        if not (isinstance(rows, PlainRows) and all(type(rows.others[name]) is list for name in columns)):
            return super().category_matrix(rows, columns)
        places: dict[tuple[str, str], int] = {}
        codes = [
            places.setdefault((name, key), len(places))
            if (key := self.used[name].category(rows.others[name][row]))
            else -1
            for row in range(len(rows))
            for name in columns
        ]
        return Categories(np.array(codes, np.int32).reshape(len(rows), len(columns)), list(places))

    def categories(self, rows: pa.Table, column: str) -> tuple[np.ndarray, list[str]]:
        encoded = one_chunk(rows[column]).dictionary_encode(null_encoding="encode")
        places: dict[str, int] = {}
        keys = map(self.used[column].category, encoded.dictionary.to_pylist())
        codes = [places.setdefault(key, len(places)) if key else -1 for key in keys]
        return np.array(codes, np.int32).take(to_numpy(encoded.indices)), list(places)

    def decode(self, cells: Mapping[ColumnName, Any]) -> Rows:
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
            elif column.kind == VECTOR:
                is_missing = np.isnan(self.vectors(rows, name)).all(axis=1).tolist()
                shown[name] = [
                    shown_value(None if is_null else f"{column.length} numbers") for is_null in is_missing
                ]
            else:
                show = shown_value if column.kind == NUMBER else shown_date
                shown[name] = list(map(show, numbers_of(rows[name]).tolist()))
        return [dict(zip(shown, cells, strict=True)) for cells in zip(*shown.values(), strict=True)]

    def only_spelling(self, categories: set[tuple[str, object]]) -> Self:
        return replace(self, spellings=tuple(entry for entry in self.spellings if entry[:2] in categories))

    def spelt(self, column: str, category: str) -> str:
        return self._spellings.get((column, category), category)

    @cached_property
    def _spellings(self) -> dict[tuple[str, str], str]:
        return {(column, category): shown for column, category, shown in self.spellings}


@lru_cache(1 << 16)
def _category_key(cell: str, cased: bool, exact_codes: bool) -> str:
    key = cell.strip() if cased else label_key(cell)
    if exact_codes:
        return key
    # A data frame may have read the same column as numbers or booleans.
    return key.lstrip("0") or "0" if key.isdigit() else _BOOLEANS.get(key, key)


def numbers_of(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Return numbers, or dates as days since 1970, with NaN where missing."""
    values = to_numpy(column)
    if values.dtype.kind != "M":
        return values
    return np.where(np.isnat(values), np.nan, values.view(np.int64) / _MICROSECONDS_A_DAY)


def _strings(cells: pa.Array, column: Column) -> pa.Array:
    cells = unpacked(cells)
    try:
        if not is_text(cells.type):
            return pc.ascii_lpad(as_text(cells), column.width, "0") if column.width else as_text(cells)
        cells.validate(full=column.kind == CATEGORY)  # the tokenizer checks a text's bounds itself
    except CellError as error:
        raise DataError(f"column {column.name!r}: {error}") from None
    except pa.ArrowInvalid as error:
        raise DataError(f"column {column.name!r}: the Arrow array is malformed: {error}") from None
    return cells


def _column_of(cells: Any, kind: str) -> pa.Array:
    if kind == VECTOR:
        return pa.FixedSizeListArray.from_arrays(from_numpy(cells.ravel()), cells.shape[1])
    if kind == DATE:
        microseconds = np.nan_to_num(cells * _MICROSECONDS_A_DAY).astype(np.int64)
        return from_numpy(microseconds.astype("datetime64[us]"), np.isnan(cells))
    return from_numpy(cells, np.isnan(cells)) if kind == NUMBER else from_python(cells or [])
