"""Telling a row of totals at the foot of a table from a row of data."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from tallybayes.io.arrays import to_numpy
from tallybayes.io.cells import convert, unpacked
from tallybayes.io.errors import CellError
from tallybayes.io.notation import Notation
from tallybayes.io.options import DECIMAL_MARKS

_WORD = re.compile(r"((grand )?total[es]?|sum(me)?|gesamt(summe)?|合计|总计|合計|總計)[:：]?", re.IGNORECASE)
_ROUNDING = 1e-3


def last_row(columns: Sequence[pa.Array]) -> list[object]:
    return [column[-1].as_py() for column in columns]


def ends_in_total_word(columns: Sequence[pa.Array]) -> bool:
    """Whether the first filled cell of the last row says "total"."""
    cells = (str(column[-1].as_py() or "").strip() for column in columns if len(column))
    return bool(_WORD.fullmatch(next(filter(None, cells), "")))


def totals_row(batches: Iterable[Sequence[pa.Array]]) -> list[object] | None:
    """Return the last row, if it says "total" and some column adds up. The word alone could be a category."""
    sums: dict[tuple[int, str], float] = {}
    last: Sequence[pa.Array] = ()
    rows = 0
    for columns in batches:
        if len(columns[0]):
            last = columns
            rows = rows + len(columns[0])
            for at, column in enumerate(columns):
                for mark in DECIMAL_MARKS:
                    sums[at, mark] = sums.get((at, mark), 0.0) + _sum(column, mark)
    if rows > 3 and ends_in_total_word(last):  # among fewer rows, a sum may match by chance
        for (at, mark), whole in sums.items():
            total = _sum(last[at][-1:], mark)
            if total and math.isclose(whole - total, total, rel_tol=_ROUNDING):
                return last_row(last)
    return None


def _sum(column: pa.Array, decimal: str) -> float:
    with suppress(CellError):
        return float(np.nansum(to_numpy(convert(unpacked(column), "number", Notation(decimal)))))
    return math.nan
