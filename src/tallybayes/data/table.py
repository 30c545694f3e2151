"""A table of named columns to the inputs of its parts: numbers, categories and bins, then each text's terms."""

import datetime
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallybayes.data.bins import bin_codes, bin_range
from tallybayes.data.frames import ARROW, DICTS, Frame, as_form
from tallybayes.data.levels import Level, Levels, levels_in
from tallybayes.data.matrices import CATEGORIES, NUMBERS, shown_value
from tallybayes.data.text import join_words, tokens_of
from tallybayes.errors import DataError
from tallybayes.io.arrays import from_numpy, from_python, one_chunk, to_numpy
from tallybayes.io.cells import CellError, CellType, as_text, convert, is_text, unpacked
from tallybayes.io.labels import label_key
from tallybayes.io.notation import AmbiguousCellError, Notation
from tallybayes.io.reader import name_key
from tallybayes.tokens import tokenizer
from tallybayes.tokens.terms import TERMS, TermSpace, bag_of

NUMBER, CATEGORY, DATE, TEXT, IDENTIFIER = KINDS = "number", "category", "date", "text", "identifier"
WEEKDAYS = ("Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday")  # from 1970-01-01
_MICROSECONDS_A_DAY = 86_400e6
_CHUNK_BYTES = 4 << 20
_FEWEST_CHUNK_ROWS = 2048


class Column(NamedTuple):
    name: str
    kind: str
    cased: bool = False  # letter case tells categories apart


class Discrete(NamedTuple):
    """A column read as categories: its own, its bins', or its days of the week."""

    column: str
    edges: tuple[float, ...] | None = None
    weekday: bool = False


class Words(NamedTuple):
    column: str
    space: TermSpace


@dataclass(frozen=True)
class TableFeatures:
    columns: tuple[Column, ...]
    numbers: tuple[str, ...] = ()
    holds: str = NUMBERS  # or counts
    discrete: tuple[Discrete, ...] = ()
    words: tuple[Words, ...] = ()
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
    def gives(self) -> list[tuple[str, Any]]:
        plain = [(self.holds, len(self.numbers)), (CATEGORIES, len(self.discrete))]
        return [part for part in plain if part[1]] + [(TERMS, words.space) for words in self.words]

    @property
    def is_consistent(self) -> bool:
        """Whether each part reads columns of a kind that it can."""
        kinds = {
            name: CATEGORY if kind == CATEGORY else TEXT if kind == TEXT else NUMBER
            for name, kind, _ in self.used.values()
        }
        read = [(name, NUMBER) for name in self.numbers] + [(words.column, TEXT) for words in self.words]
        read += [
            (name, CATEGORY if edges is None and not weekday else NUMBER)
            for name, edges, weekday in self.discrete
        ]
        known = all(column.kind in KINDS for column in self.columns)
        return known and set(read) == set(kinds.items()) and all(0 < width < 20 for _, width in self.padded)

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

    def chunk_rows(self, rows: pa.Table, classes: int) -> int:
        text = sum(rows[words.column].nbytes for words in self.words)
        size = 8 * len(rows) * (1 + len(self.numbers) + len(self.discrete)) + text
        chunk = min(_CHUNK_BYTES, max(_CHUNK_BYTES // 4, size // 2 + 1))
        # Each column of a chunk has a fixed cost, which a wide table must spread over enough rows.
        enough = (
            1
            if text > size / 2
            else min(max(_FEWEST_CHUNK_ROWS, 8 * classes), 16 * _CHUNK_BYTES * len(rows) // max(size, 1))
        )
        return max(len(rows) * chunk // max(size, 1), enough, 1)

    def encode(self, rows: pa.Table) -> list[Any]:
        values = {
            name: numbers_of(rows[name]) for name, kind, _ in self.used.values() if kind in (NUMBER, DATE)
        }
        inputs: list[Any] = []
        if self.numbers:
            inputs.append(np.ascontiguousarray(np.array([values[name] for name in self.numbers]).T))
        if self.discrete:
            codes, levels = zip(
                *(self._codes(at, rows, values) for at in range(len(self.discrete))), strict=True
            )
            inputs.append(Levels.of(np.ascontiguousarray(np.array(codes, np.int32).T), levels))
        tokens = {name: tokens_of(one_chunk(rows[name])) for name in {words.column for words in self.words}}
        return inputs + [bag_of(tokens[column], space) for column, space in self.words]

    def decode(self, draws: list[Any]) -> Any:
        draws = list(draws)
        cells = dict[str, Any]()
        if self.numbers:
            numbers = draws.pop(0)
            cells.update(
                zip(self.numbers, (numbers if self.holds == NUMBERS else numbers.toarray()).T, strict=True)
            )
        for (name, edges, weekday), drawn in zip(
            self.discrete, draws.pop(0) if self.discrete else (), strict=True
        ):
            if name not in cells and not weekday:
                cells[name] = (
                    [self.spelt(name, value) for value in drawn] if edges is None else _inside(edges, drawn)
                )
        for (name, _), drawn in zip(self.words, draws, strict=True):
            cells.setdefault(name, drawn and list(map(join_words, drawn)))
        columns = [_column_of(cells[name], kind) for name, kind, _ in self.used.values()]
        return as_form(pa.Table.from_arrays(columns, names=list(self.used)), self.form)

    def describe(self, rows: pa.Table) -> list[dict[str, str]]:
        shown = {}
        bins = {entry.column: entry.edges for entry in reversed(self.discrete) if entry.edges}
        for name, kind, _ in self.used.values():
            if kind in (CATEGORY, TEXT):
                shown[name] = [shown_value(cell) for cell in convert(rows[name], "string").to_pylist()]
                continue
            values = numbers_of(rows[name])
            show = shown_value if kind == NUMBER else shown_date
            shown[name] = list(map(show, values.tolist()))
            if edges := bins.get(name):
                ranges = [f", bin {bin_range(edges, code, show)}" for code in range(len(edges) + 1)] + [""]
                codes = bin_codes(values, edges).tolist()
                shown[name] = [value + ranges[code] for value, code in zip(shown[name], codes, strict=True)]
        return [dict(zip(shown, cells, strict=True)) for cells in zip(*shown.values(), strict=True)]

    def name(self, part: int, item: int | str) -> str:
        first_text = bool(self.numbers) + bool(self.discrete)
        if part >= first_text:
            return f"{self.words[part - first_text].column}: {item}"
        if isinstance(item, str):
            return item
        return self.numbers[item] if part == 0 and self.numbers else self.discrete[item].column

    def spelt(self, column: str, category: Any) -> Any:
        return self._spellings.get((column, category), category)

    @cached_property
    def _spellings(self) -> dict[tuple[str, str], str]:
        return {(column, category): shown for column, category, shown in self.spellings}

    @cached_property
    def _bins(self) -> dict[int, tuple[np.ndarray, list[Level]]]:
        """The edges and levels of each binned entry of `discrete`."""
        binned = [(at, entry.edges) for at, entry in enumerate(self.discrete) if entry.edges is not None]
        return {at: (np.array(edges), levels_in(at, range(len(edges) + 1))) for at, edges in binned}

    def _codes(
        self, at: int, rows: pa.Table, values: dict[str, np.ndarray]
    ) -> tuple[np.ndarray, list[Level]]:
        entry = self.discrete[at]
        if entry.weekday:
            return np.nan_to_num(np.floor(values[entry.column]) % 7, nan=-1), levels_in(at, WEEKDAYS)
        if entry.edges is not None:
            edges, levels = self._bins[at]
            return bin_codes(values[entry.column], edges), levels
        encoded = one_chunk(rows[entry.column]).dictionary_encode(null_encoding="encode")
        cased = self.used[entry.column].cased
        places = dict[str, int]()
        keys = [category_key(cell, cased) for cell in encoded.dictionary.to_pylist()]
        codes = [places.setdefault(key, len(places)) if key else -1 for key in keys]
        return np.array(codes, np.int32).take(to_numpy(encoded.indices)), levels_in(at, places)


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


def shown_date(days: float) -> str:
    if days != days:
        return "missing"
    moment = np.datetime64(round(days * datetime.timedelta(1).total_seconds()), "s")
    return str(moment).removesuffix("T00:00:00").replace("T", " ")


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


def _inside(edges: tuple[float, ...], codes: list[Any]) -> np.ndarray:
    """A value in each bin: its lower edge, which for quantiles is one that the data had."""
    below = edges[0] - (edges[1] - edges[0] if len(edges) > 1 else max(abs(edges[0]), 1)) if edges else np.nan
    return np.array([below, *edges])[codes]


def _column_of(cells: Any, kind: str) -> pa.Array:
    if kind == DATE:
        microseconds = np.nan_to_num(cells * _MICROSECONDS_A_DAY).astype(np.int64)
        return from_numpy(microseconds.astype("datetime64[us]"), np.isnan(cells))
    return from_numpy(cells, np.isnan(cells)) if kind == NUMBER else from_python(cells or [])
