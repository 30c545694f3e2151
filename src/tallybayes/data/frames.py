"""Whatever holds a table in Python, as named Arrow columns."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tallybayes.data.levels import plain_value
from tallybayes.data.rows import is_from
from tallybayes.errors import DataError
from tallybayes.io.arrays import from_numpy, from_python
from tallybayes.io.reader import name_key

PANDAS = "pandas"
POLARS = "polars"
ARROW = "arrow"
DICTS = "dicts"
ARRAY = "array"


class Frame:
    """Columns are converted only when asked for."""

    def __init__(self, data: Any) -> None:
        self._columns: Sequence[Any]
        if is_from(data, "polars", "DataFrame"):
            self.form = POLARS
            self.names = data.columns
            self._columns = data.to_arrow().columns
        elif isinstance(data, pa.Table | pa.RecordBatch):
            self.form = ARROW
            self.names = data.column_names
            self._columns = data.columns
        elif is_from(data, "pandas", "DataFrame"):
            self.form = PANDAS
            self.names = list(map(str, data.columns))
            self._columns = [column for _, column in data.items()]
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
        self._positions: dict[str, list[int]] = {}
        for at, name in enumerate(self.names):
            self._positions.setdefault(name_key(name), []).append(at)

    def column(self, name: str) -> Any:
        """Whatever its letter case and spacing. A key that no dict row has is a missing cell in each."""
        found = self._positions.get(name_key(name), [])
        found = [at for at in found if self.names[at] == name] or found
        if len(found) > 1:
            raise DataError(f"the table has {len(found)} columns named {name!r}: rename all but one")
        if found:
            return _arrow_column(self._columns[found[0]])
        if self.form != DICTS:
            listed = ", ".join(map(repr, self.names[:30]))
            raise DataError(f"the table has no column {name!r}; its columns are {listed or 'none'}")
        return pa.nulls(self.rows)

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


def as_form(table: pa.Table, form: str) -> Any:
    if form == POLARS:
        import polars

        return polars.from_arrow(table)
    if form == ARRAY:
        return np.array([column.to_pylist() for column in table.columns], object).T
    return table.to_pandas() if form == PANDAS else table.to_pylist() if form == DICTS else table


def _is_column(value: object) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping)


def _arrow_column(cells: Any) -> Any:
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return cells
    if isinstance(getattr(cells, "dtype", None), np.dtype) and cells.dtype.kind in "fiub":
        return from_numpy(np.asarray(cells, cells.dtype.newbyteorder("=")))
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError, UnicodeError, TypeError):  # mixed types: read them as a file's
        return from_python([None if (value := plain_value(cell)) is None else str(value) for cell in cells])
