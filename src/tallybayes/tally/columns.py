"""The tally of a count matrix: each column's sum in each class."""

from typing import NamedTuple

import numpy as np

from tallybayes.records import require
from tallybayes.tally.arithmetic import impossible_removal, remainder, renumbered
from tallybayes.tally.stored import Arrays, array_fields, check_arrays, check_rows


class ColumnCounts(NamedTuple):
    counts: np.ndarray  # classes × columns
    rows: np.ndarray  # the weight of each class's rows
    # Only where `counts` are of rows (Bernoulli): the rows that lack the cell. One column stands for all.
    missing: np.ndarray | None

    @classmethod
    def empty(cls, columns: int, of_rows: bool) -> ColumnCounts:
        return cls(np.zeros((0, columns)), np.zeros(0), np.zeros((0, 1)) if of_rows else None)

    @property
    def observed(self) -> np.ndarray:
        """The weight of the rows that have each cell."""
        return self.rows[:, None] - (0.0 if self.missing is None else self.missing)

    def plus(self, more: ColumnCounts) -> ColumnCounts:
        if not self.rows.any():
            return more
        missing = None if self.missing is None else self.missing + more.missing
        return ColumnCounts(self.counts + more.counts, self.rows + more.rows, missing)

    def minus(self, less: ColumnCounts) -> ColumnCounts:
        counts = remainder(self.counts, less.counts)
        rows = remainder(self.rows, less.rows)
        if counts[rows == 0].any():
            raise impossible_removal()
        if self.missing is None or less.missing is None:
            return ColumnCounts(counts, rows, None)
        missing = remainder(self.missing, less.missing)
        remainder(rows[:, None], counts + missing)  # the rows without the feature can't be fewer than none
        return ColumnCounts(counts, rows, missing)

    def renumbered(self, places: np.ndarray, classes: int) -> ColumnCounts:
        missing = None if self.missing is None else renumbered(self.missing, places, classes)
        return ColumnCounts(
            renumbered(self.counts, places, classes), renumbered(self.rows, places, classes), missing
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        return array_fields(self)

    def from_arrays(self, arrays: Arrays, class_weights: np.ndarray) -> ColumnCounts:
        check_arrays(arrays, self.to_arrays())
        stats = self._replace(**arrays)
        check_rows(stats.rows, class_weights)
        shape = len(class_weights), self.counts.shape[1]
        missing_fits = stats.missing is None or stats.missing.shape in ((shape[0], 1), shape)
        require(stats.counts.shape == shape and missing_fits, "the counts have the wrong shape")
        return stats
