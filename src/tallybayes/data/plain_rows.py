"""A table's rows with no Arrow array for each column, whose fixed cost would outweigh scoring them."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import pyarrow as pa

from tallybayes.io.arrays import from_python

if TYPE_CHECKING:
    import pandas as pd

Strings = list[str | None]
MOST_DICT_ROWS = 64  # with more, Arrow converts a column sooner than Python does
_FEWEST_FRAME_COLUMNS = 8
_NUMBER_TYPES = (float, int, np.float64, type(None))
_STRING_TYPES = (str, type(None))


class PlainRows:
    """Rows to score. Like an Arrow table, it takes a slice of rows or the name of a column that is in `others`.

    Attributes
    ----------
    numbers : ndarray
        Rows × all the schema's columns of numbers and dates, with NaN where missing.
    others : dict
        Each other column, as a list of strings or an Arrow array.
    """

    __slots__ = ("numbers", "others")

    def __init__(self, numbers: np.ndarray, others: Mapping[str, Strings | pa.Array]) -> None:
        self.numbers = numbers
        self.others = others

    def __len__(self) -> int:
        return len(self.numbers)

    @overload
    def __getitem__(self, key: slice) -> PlainRows: ...

    @overload
    def __getitem__(self, key: str) -> pa.Array: ...

    def __getitem__(self, key: slice | str) -> PlainRows | pa.Array:
        if isinstance(key, slice):
            return PlainRows(self.numbers[key], {name: cells[key] for name, cells in self.others.items()})
        cells = self.others[key]
        return from_python(cells) if isinstance(cells, list) else cells


def dict_numbers(rows: Sequence[Mapping[str, object]], names: Sequence[str]) -> np.ndarray | None:
    """Return rows × names, if every such cell is a finite number, NaN or None."""
    cells: list[Any] = [row.get(name) for row in rows for name in names]
    if not all(type(cell) in _NUMBER_TYPES for cell in cells) or math.inf in cells or -math.inf in cells:
        return None
    try:
        return np.array(cells, float).reshape(len(rows), len(names))
    except OverflowError:
        return None


def dict_strings(rows: Sequence[Mapping[str, object]], names: Sequence[str]) -> dict[str, Strings]:
    """Return those of the columns whose every cell is a string or None."""
    columns: dict[str, list[Any]] = {name: [] for name in names}
    for row in rows:
        for name in names:
            if type(cell := row.get(name)) in _STRING_TYPES:
                columns[name].append(cell)
    return {name: cells for name, cells in columns.items() if len(cells) == len(rows)}


def frame_numbers(frame: pd.DataFrame, names: Sequence[str]) -> np.ndarray | None:
    """Return rows × names of a pandas frame, if it has many such columns and all hold finite NumPy numbers."""
    if len(names) < _FEWEST_FRAME_COLUMNS or not frame.columns.is_unique:
        return None
    positions = {str(name): at for at, name in enumerate(frame.columns.tolist())}
    wanted = [positions.get(name, -1) for name in names]
    if -1 in wanted:
        return None
    chosen = frame if wanted == list(range(frame.shape[1])) else frame.take(wanted, axis=1)
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in set(chosen.dtypes.tolist())):
        return None
    numbers = chosen.to_numpy(float)
    return None if np.isinf(numbers).any() else numbers
