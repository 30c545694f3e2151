"""Cells of categories to small whole numbers."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain, product, repeat
from typing import Any, NamedTuple

import numpy as np

from tallybayes.errors import ColumnError

Level = tuple[int, Any]  # a column's position, and a value in it
_FEW_CELLS = 64


class Levels(NamedTuple):
    """Cell (i, j) is `levels[offsets[j] + codes[i, j]]`, or missing if its code is negative."""

    codes: np.ndarray  # signed integers, C-ordered
    offsets: np.ndarray  # int64
    levels: Sequence[Level]  # distinct

    @classmethod
    def of(cls, codes: np.ndarray, by_column: Sequence[Sequence[Level]]) -> Levels:
        offsets = np.cumsum([0, *map(len, by_column)], dtype=np.int64)[:-1]
        return cls(codes, offsets, list(chain.from_iterable(by_column)))

    def take(self, rows: np.ndarray) -> Levels:
        return self._replace(codes=self.codes[rows])


def levels_in(column: int, values: Iterable[object]) -> list[Level]:
    return list(zip(repeat(column), values))


def encode_levels(cells: np.ndarray) -> Levels:
    """None and NaN are missing. Any other value is a category."""
    rows, columns = cells.shape
    if rows == 1 and cells.dtype.kind in "iubU":
        return Levels(
            np.zeros((1, columns), np.int64), np.arange(columns), list(enumerate(cells[0].tolist()))
        )
    if cells.dtype.kind in "iuf" and cells.size:
        with np.errstate(invalid="ignore"):
            codes = np.ascontiguousarray(cells, np.int64)
        if cells.dtype.kind == "f":
            missing = cells != cells
            whole = ((codes == cells) | missing).all()
            codes[missing] = 0
        # Read as unsigned, a negative number is huge: one pass tests both ends.
        largest = int(codes.view(np.uint64).max())
        if largest < max(rows, _FEW_CELLS) and (cells.dtype.kind != "f" or whole):
            if cells.dtype.kind == "f":
                codes[missing] = -1
            return Levels(codes, np.arange(columns) * (largest + 1), _grid(columns, largest + 1))
    codes = np.empty(cells.shape, np.int64)
    values = []
    for column in range(columns):
        codes[:, column], distinct = _encode_column(cells[:, column].tolist(), column)
        values.append(levels_in(column, distinct))
    return Levels.of(codes, values)


def plain_value(value: object) -> Any:
    """A category as a model file can hold it, or None if it is missing."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or type(value).__name__ in ("NAType", "NaTType") or value != value:
        return None
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if isinstance(value, str | int | float) else str(value)


@lru_cache(4)
def _grid(columns: int, values: int) -> list[Level]:
    return list(product(range(columns), range(values)))


def _encode_column(cells: list[object], column: int) -> tuple[np.ndarray, list[object]]:
    try:
        codes = dict.fromkeys(cells, -1)
    except TypeError:  # unhashable
        return _encode_column([plain_value(cell) for cell in cells], column)
    distinct: dict[object, int] = {}
    for cell in codes:
        if (value := plain_value(cell)) is not None:
            if value in (np.inf, -np.inf):
                raise ColumnError(column, "{} contains infinity: use NaN for a missing value")
            codes[cell] = distinct.setdefault(value, len(distinct))
    return np.fromiter(map(codes.__getitem__, cells), np.int64, len(cells)), list(distinct)
