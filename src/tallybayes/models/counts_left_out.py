"""Leave-one-out for a matrix of counts, as a change to the plain scores. `CountScorer` has the formulas.

A row of weight w takes w x_j from its own class's count of column j. So only its own class's score changes or, in
the complement model, only those of the others.
"""

import math
from functools import cached_property

import numpy as np

from tallybayes.data.matrices import Sparse
from tallybayes.kernels import helper, kernel, prefetch
from tallybayes.models.base import LeftOut, by_class
from tallybayes.models.term_loops import others
from tallybayes.tally.columns import ColumnCounts

U = np.uint64  # an unsigned index spares Numba its test for negative ones
_AHEAD = 16  # cells
_RELATIVE_TOLERANCE = 1e-12


class LeftOutCounts:
    """Each method puts right, in place, the plain `scores` of `cells`, whose columns scoring has checked."""

    def __init__(self, tally: ColumnCounts, alpha: float) -> None:
        self._counts = tally.counts
        self._rows = tally.rows
        self._totals = tally.counts.sum(axis=1)
        self._alpha = alpha
        self._width = tally.counts.shape[1]

    def multinomial(self, cells: Sparse, left_out: LeftOut, scores: np.ndarray) -> None:
        sums, lengths = self._own_sums(cells, left_out, np.zeros(0))
        totals = others(self._totals[left_out.labels], left_out.weights * lengths)
        scores[np.arange(len(cells)), left_out.labels] = sums - lengths * np.log(
            totals + self._alpha * self._width
        )

    def bernoulli(self, cells: Sparse, left_out: LeftOut, scores: np.ndarray) -> None:
        rows_left = others(self._rows[left_out.labels], left_out.weights)
        sums, _ = self._own_sums(cells, left_out, rows_left)
        for label, members in by_class(left_out.labels):
            held = self._counts[label][self._counts[label] > 0]
            sizes, which = np.unique(rows_left[members], return_inverse=True)
            absences = np.array([np.log(others(size, held) + self._alpha).sum() for size in sizes])
            absences += (self._width - len(held)) * np.log(sizes + self._alpha)
            absences -= self._width * np.log(sizes + 2 * self._alpha)
            scores[members, label] = sums[members] + absences[which]

    def complement(self, cells: Sparse, left_out: LeftOut, scores: np.ndarray) -> None:
        true_cells = (np.arange(len(cells)), left_out.labels)
        unchanged = scores[true_cells]
        lengths = np.zeros(len(cells))
        scores[:] = 0
        steps = len(cells.data) * scores.shape[1]
        arrays = (cells.indptr, cells.indices, cells.data, left_out.weights, *self._complements)
        _complement_sums(steps, *arrays, self._alpha, scores, lengths)
        totals = others(others(self._totals.sum(), self._totals), (left_out.weights * lengths)[:, None])
        scores += lengths[:, None] * np.log(totals + self._alpha * self._width)
        scores[true_cells] = unchanged

    def _own_sums(
        self, cells: Sparse, left_out: LeftOut, rows_left: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        sums = np.zeros(len(cells))
        lengths = np.zeros(len(cells))
        arrays = (cells.indptr, cells.indices, cells.data, *left_out, self._counts, rows_left)
        _sum_own_logs(2 * len(cells.data), *arrays, self._alpha, sums, lengths)
        return sums, lengths

    @cached_property
    def _complements(self) -> tuple[np.ndarray, np.ndarray]:
        """Columns × classes: the other classes' counts, and their logs once 1 is taken, as most cells take."""
        counts = np.ascontiguousarray(others(self._counts.sum(axis=0), self._counts).T)
        return counts, np.log(others(counts, 1.0) + self._alpha)


@helper
def _less(whole: float, part: float) -> float:
    """As `others`, which the cache of this file's kernels would not watch."""
    return whole - part if whole - part > _RELATIVE_TOLERANCE * whole else 0.0


@kernel
def _sum_own_logs(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    rows_left: np.ndarray,
    alpha: float,
    sums: np.ndarray,
    lengths: np.ndarray,
) -> None:
    """Sum x_j log(N_cj − w x_j + α) and x_j. With `rows_left`, a present column's absence is taken back too."""
    for row in range(len(sums)):
        held = counts[labels[row]]
        for cell in range(indptr[row], indptr[row + 1]):
            prefetch(held, indices[U(min(cell + _AHEAD, len(indices) - 1))])
            amount = data[U(cell)]
            count = held[U(indices[U(cell)])]
            sums[row] += amount * math.log(_less(count, weights[row] * amount) + alpha)
            if len(rows_left):
                sums[row] -= math.log(_less(rows_left[row], count) + alpha)
            lengths[row] += amount


@kernel
def _complement_sums(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    weights: np.ndarray,
    complements: np.ndarray,
    logs_less_one: np.ndarray,
    alpha: float,
    sums: np.ndarray,
    lengths: np.ndarray,
) -> None:
    logs = logs_less_one.reshape(-1)
    classes = sums.shape[1]
    for row in range(len(sums)):
        for cell in range(indptr[row], indptr[row + 1]):
            coming = np.int64(indices[U(min(cell + _AHEAD // 2, len(indices) - 1))]) * classes
            for at in range(0, min(classes, 24) + 7, 8):
                prefetch(logs, coming + at)
            column = U(indices[U(cell)])
            amount = data[U(cell)]
            taken = weights[row] * amount
            lengths[row] += amount
            if taken == 1:
                for label in range(classes):
                    sums[row, label] -= amount * logs_less_one[column, label]
            else:
                for label in range(classes):
                    sums[row, label] -= amount * math.log(_less(complements[column, label], taken) + alpha)
