"""Finding the columns that are the label under another name."""

import numpy as np
import pyarrow as pa

from tallybayes.data.schema import CATEGORY, TEXT, VECTOR
from tallybayes.data.table import Column, TableSchema, numbers_of
from tallybayes.io.cells import convert, read_cells
from tallybayes.io.errors import CellError
from tallybayes.io.labels import Labels
from tallybayes.io.notation import Notation
from tallybayes.io.sampling import CellSample

_FEWEST_ROWS = 20
_FEWEST_ROWS_A_CLASS = 4
_VALUES_A_CLASS = 3  # with more, a column of strings is a real predictor, as a customer's code may be
_TOLERANCE = 0.02  # of the changes of label that chance would give


def giveaways(schema: TableSchema, sample: CellSample, label: str) -> list[str]:
    """Return the columns that alone tell nearly every sampled row's label. A table's only column is excused."""
    codes = Labels().read(sample.columns[label])[1]
    shuffled = np.random.default_rng(0).permutation(
        np.flatnonzero(codes >= 0)
    )  # ties must not keep file order
    sizes = np.bincount(codes[shuffled])
    if (
        len(schema.used) < 2
        or len(sizes) < 2
        or len(shuffled) < max(_FEWEST_ROWS, _FEWEST_ROWS_A_CLASS * len(sizes))
    ):
        return []
    allowed = _TOLERANCE * (len(shuffled) - sizes @ sizes / len(shuffled))
    found = []
    for name, column in schema.used.items():
        if len(sample.columns[name]) != len(codes) or column.kind == VECTOR:
            continue
        values = _sortable(sample.columns[name], column)[shuffled]
        order = values.argsort(kind="stable")
        # Sorted by such a column, the label changes about once for each class.
        changes = np.diff(codes[shuffled][order]) != 0
        if column.kind in (CATEGORY, TEXT):
            is_same_value = np.diff(values[order]) == 0
            is_few = (~is_same_value).sum() < _VALUES_A_CLASS * len(sizes) + allowed
            gives_away = is_few and changes[is_same_value].sum() <= allowed
        else:
            gives_away = changes.sum() < len(sizes) + allowed
        if gives_away:
            found.append(name)
    return found


def _sortable(cells: pa.Array, column: Column) -> np.ndarray:
    try:
        if column.cell_format.type != "raw":
            return numbers_of(read_cells(cells, column.cell_format, Notation())[0])
        return numbers_of(convert(cells, "string").dictionary_encode(null_encoding="encode").indices)
    except CellError:  # training will report it, with its row
        return np.zeros(len(cells))
