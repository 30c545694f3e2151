"""Whatever holds a table in Python, as named Arrow columns."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from typing import Any

import numpy as np
import pyarrow as pa

from tallybayes.data.levels import plain_value
from tallybayes.data.rows import is_from
from tallybayes.errors import DataError
from tallybayes.io.arrays import from_numpy, mixed_array
from tallybayes.io.errors import no_such_column
from tallybayes.io.reader import distinct_names, name_key
from tallybayes.io.sampling import CellSample, sample_columns

PANDAS = "pandas"
POLARS = "polars"
ARROW = "arrow"
DICTS = "dicts"
ARRAY = "array"


class Frame:
    """A table from any library that has Arrow's stream interface, a dict of columns, or a list of rows.

    Attributes
    ----------
    form : str
        What held the table, for `as_form` to give rows back in.
    names : list of str
    rows : int
    """

    def __init__(self, data: Any) -> None:
        self._columns: Sequence[Sized]
        # pandas' own stream would add the index, and fail on a column of mixed types even if it is not used.
        if is_from(data, "pandas", "DataFrame"):
            self.form = PANDAS
            self.names = list(map(str, data.columns))
            self._columns = [column for _, column in data.items()]
        elif hasattr(data, "__arrow_c_stream__") and getattr(data, "ndim", 2) == 2:
            self.form = POLARS if is_from(data, "polars", "DataFrame") else ARROW
            data = data if isinstance(data, pa.Table) else _streamed(data)
            self.names = data.column_names
            self._columns = data.columns
        elif isinstance(data, Mapping) and all(map(_is_column, data.values())):
            self.form = DICTS
            self.names = list(map(str, data))
            self._columns = list(data.values())
        elif (
            isinstance(data, str | bytes | Mapping)
            or not isinstance(data, Iterable)
            or hasattr(data, "tocsr")
        ):
            raise DataError(f"expected a table or a list of rows, not one {type(data).__name__}")
        else:
            data = data if isinstance(data, np.ndarray) and data.ndim == 2 else list(data)
            self._from_rows(data)
        lengths = set(map(len, self._columns))
        if len(lengths) > 1:
            raise DataError(f"the table's columns differ in length: {min(lengths)} and {max(lengths)}")
        self.rows = lengths.pop() if lengths else len(data)
        self.names = distinct_names(self.names)
        self._converted: dict[int, pa.Array | pa.ChunkedArray] = {}
        self._positions: dict[str, list[int]] = {}
        for at, name in enumerate(self.names):
            self._positions.setdefault(name_key(name), []).append(at)

    def __contains__(self, name: str) -> bool:
        return name_key(name) in self._positions

    def column(self, name: str) -> pa.Array | pa.ChunkedArray:
        """Convert a column, whatever its letter case and spacing. A key that no dict row has is missing cells."""
        found = self._positions.get(name_key(name), [])
        found = [at for at in found if self.names[at] == name] or found
        if len(found) > 1:
            raise DataError(f"the table has {len(found)} columns named {name!r}: rename all but one")
        if found:
            if found[0] not in self._converted:
                self._converted[found[0]] = _arrow_column(self._columns[found[0]])
            return self._converted[found[0]]
        if self.form != DICTS:
            raise no_such_column("the table", name, self.names)
        return pa.nulls(self.rows)

    def sample(self, share: float = 1.0) -> CellSample:
        """Sample the cells, with this share of a whole sample's size."""
        return sample_columns({name: self.column(name) for name in self.names}, share)

    def _from_rows(self, rows: Any) -> None:
        if isinstance(rows, list) and all(isinstance(row, Mapping) for row in rows):
            keys = list({key: None for row in rows for key in row})
            self.form = DICTS
            self.names = list(map(str, keys))
            self._columns = [[row.get(key) for row in rows] for key in keys]
            return
        if isinstance(rows, list) and (not all(map(_is_column, rows)) or len(set(map(len, rows))) > 1):
            raise DataError(
                "expected rows that are all dicts, or all lists of one length; for texts use TextClassifier"
            )
        self.form = ARRAY
        self._columns = list(zip(*rows, strict=True) if isinstance(rows, list) else rows.T)
        self.names = [f"x{at}" for at in range(len(self._columns))]


def as_form(table: pa.Table, form: str) -> object:
    if form == POLARS:
        import polars

        return polars.from_arrow(table)
    if form == ARRAY:
        return np.array([column.to_pylist() for column in table.columns], object).T
    return table.to_pandas() if form == PANDAS else table.to_pylist() if form == DICTS else table


def _streamed(data: object) -> pa.Table:
    try:
        return pa.table(data)
    except pa.ArrowInvalid:
        raise DataError(f"expected a table or a list of rows, not one {type(data).__name__}") from None


def _is_column(value: object) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping)


def _arrow_column(cells: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return cells
    if isinstance(getattr(cells, "dtype", None), np.dtype) and cells.dtype.kind in "fiub":
        return from_numpy(np.asarray(cells, cells.dtype.newbyteorder("=")))
    try:
        return pa.array(cells, from_pandas=True)
    except pa.ArrowException, OverflowError, UnicodeError, TypeError:  # mixed types: read them as a file's
        values = list(map(plain_value, cells))
        return mixed_array([None if value is None else str(value) for value in values], values)
