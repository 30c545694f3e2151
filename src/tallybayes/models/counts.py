"""Naive Bayes on a matrix of counts: the multinomial, complement and Bernoulli event models."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tallybayes.data.matrices import COUNTS, Sparse
from tallybayes.errors import ColumnError, DataError
from tallybayes.models.parts import Contributions, by_class, draw_indices, overflow_error, scoring
from tallybayes.models.products import has_repeats, sum_by_class, times
from tallybayes.models.term_scores import (
    SMALLEST_ALPHA,
    LeftOut,
    View,
    left_out_absence,
    term_log_likelihood,
    view_table,
)
from tallybayes.models.words import draw_presences
from tallybayes.tally.columns import ColumnCounts
from tallybayes.tally.dense import DenseTally
from tallybayes.tally.term_counts import Lookup, packed
from tallybayes.tokens.terms import Bag

ABSENT_COLUMNS = "(absent columns)"
Matrix = Any  # an array or a `Sparse`


@dataclass(frozen=True)
class CountModel:
    width: int
    presence: bool  # Bernoulli: a cell says whether, not how often
    threshold: float | None  # what a present cell exceeds; if None, cells are taken as they are
    complement: bool = scoring()
    alpha: float | tuple[float, ...] = scoring()  # for all columns, or for each
    normalised: bool = scoring(default=False)  # Rennie's weight normalisation, for the complement model
    weights: tuple[float, ...] = scoring(default=(1.0,))

    @property
    def takes(self) -> tuple[str, int]:
        return COUNTS, self.width

    def new_tally(self) -> DenseTally[ColumnCounts]:
        return DenseTally(ColumnCounts.empty(self.width, self.presence))

    def count(self, x: Matrix, labels: np.ndarray, weights: np.ndarray, classes: int) -> ColumnCounts:
        amounts, is_missing = self.read(x)
        counts = _finite(sum_by_class(amounts, labels, weights, classes), x)
        missing = (
            np.zeros((classes, 1))
            if is_missing is None
            else sum_by_class(is_missing, labels, weights, classes)
        )
        return ColumnCounts(counts, np.bincount(labels, weights, classes), missing if self.presence else None)

    def scorer(self, tally: DenseTally[ColumnCounts]) -> "CountScorer":
        return CountScorer(self, tally.value)

    def read(self, x: Matrix) -> tuple[Matrix, Matrix | None]:
        """What each cell counts for and, if it matters, which cells are missing."""
        if self.presence:
            x = _without_repeats(x)
        cells = _cells(x)
        is_missing = None
        if not cells.size:
            return x, None
        lowest = cells.min()
        if lowest != lowest:
            is_missing = cells != cells
            lowest = np.where(is_missing, 0, cells).min()
        if not self.presence or self.threshold is None:
            if lowest < 0:
                raise _blamed(x, cells < 0, "Negative values in data: {} has a count below zero")
            if self.presence and (cells > 1).any():
                raise _blamed(x, cells > 1, "{} has a value above 1, but binarize=None takes only 0 to 1")
            cells = cells if is_missing is None else np.where(is_missing, 0, cells)
        else:
            if self.threshold < 0 and type(x) is Sparse:
                raise DataError("binarize can't be below zero for a sparse matrix")
            if cells.dtype.kind == "f" and (lowest == -np.inf or np.fmax.reduce(cells, axis=None) == np.inf):
                raise overflow_error(cells, getattr(x, "indices", None))
            cells = cells > self.threshold
        return _with_cells(x, cells), _with_cells(
            x, is_missing
        ) if is_missing is not None and self.presence else None


class CountScorer:
    """The log-odds are linear: `x @ coefficients + constants`."""

    def __init__(self, model: CountModel, tally: ColumnCounts) -> None:
        self.model = model
        self.tally = tally
        self._alpha = alpha = np.maximum(model.alpha, SMALLEST_ALPHA)
        smoothed = tally.counts.sum(axis=0) - tally.counts if model.complement else tally.counts.copy()
        smoothed += alpha
        totals = tally.observed + 2 * alpha if model.presence else smoothed.sum(axis=1, keepdims=True)
        self.log_probabilities = logs = np.log(smoothed, out=smoothed)
        logs -= np.log(totals)
        self.constants = np.zeros(len(logs))
        if model.complement:
            sums = logs.sum(axis=1, keepdims=True)
            logs /= np.where(sums < 0, sums, -1.0) if model.normalised else -1.0
        elif model.presence:
            self._absences = np.log(np.maximum(tally.observed - tally.counts, 0) + alpha) - np.log(totals)
            logs = logs - self._absences
            self.constants = self._absences.sum(axis=1)
        self.coefficients = np.ascontiguousarray(logs.T)

    def evidence(self, x: Matrix, whole: bool) -> np.ndarray:
        amounts, is_missing = self.model.read(x)
        evidence = _finite(times(amounts, self.coefficients), x)
        if self.model.presence:
            evidence += self.constants
        if is_missing is not None:
            evidence -= times(is_missing, np.ascontiguousarray(self._absences.T))
        return evidence

    def left_out(self, x: Matrix, left_out: LeftOut, by_view: bool) -> tuple[np.ndarray, bool]:
        model = self.model
        lookup = self._lookup
        amounts, is_missing = model.read(_without_repeats(x))
        fractional = model.presence and model.threshold is None and (_cells(amounts) % 1).any()
        has_gaps = is_missing is not None or (self.tally.missing is not None and self.tally.missing.any())
        if isinstance(model.alpha, tuple) or model.normalised or fractional or has_gaps:
            return self.evidence(x, False)[:, None], True
        cells = _as_sparse(amounts)
        columns = cells.indices.astype(np.int32, copy=False)
        none = np.zeros(0)
        bag = Bag(cells.indptr, columns, cells.data.astype(float, copy=False)[:, None], none, none, none)
        event = "bernoulli" if model.presence else "complement" if model.complement else "multinomial"
        evidence = term_log_likelihood(bag, lookup, view_table([View(event, model.alpha)]), left_out)
        if model.presence:
            entries = lookup.classes, lookup.values[:, 0], lookup.rows
            evidence[:, 0] += left_out_absence(*entries, model.width, model.alpha, left_out)
        return evidence, False

    def contributions(self, x: Matrix, first: np.ndarray, second: np.ndarray) -> Contributions:
        cells = _as_sparse(self.model.read(_without_repeats(x))[0])
        rows = np.arange(len(cells)).repeat(np.diff(cells.indptr))
        columns = cells.indices
        logs = self.log_probabilities
        amounts = cells.data * (logs[first[rows], columns] - logs[second[rows], columns])
        items = list(zip(columns.tolist(), amounts.tolist(), strict=True))
        bounds = cells.indptr.tolist()
        by_row: list[Any] = [items[start:end] for start, end in itertools.pairwise(bounds)]
        if self.model.presence:
            evidence = self.evidence(x, False)
            each = np.arange(len(cells))
            rest = evidence[each, first] - evidence[each, second] - np.bincount(rows, amounts, len(cells))
            for row, amount in zip(by_row, rest.tolist(), strict=True):
                row.append((ABSENT_COLUMNS, amount))
        return by_row

    def log_density(self, x: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """A multinomial row's probability is given its total."""
        from scipy.special import gammaln

        density = self.evidence(x, True)
        ones = np.ones((self.model.width, 1))
        amounts, is_missing = self.model.read(_without_repeats(x))
        if self.model.presence:
            return density, self.model.width - (
                np.zeros(1) if is_missing is None else times(is_missing, ones)[:, 0]
            )
        totals = times(amounts, ones)
        orders = gammaln(totals + 1) - times(_with_cells(amounts, gammaln(_cells(amounts) + 1.0)), ones)
        return density + orders, totals[:, 0]

    def draw(self, labels: np.ndarray, rng: np.random.Generator) -> Any:
        from scipy.sparse import coo_array

        rows = [np.zeros(0, int)]
        columns = [np.zeros(0, int)]
        for label, members in by_class(labels):
            chances = np.exp(self.log_probabilities[label])
            if self.model.presence:
                owners, drawn = draw_presences(chances, len(members), rng)
            else:
                totals = rng.poisson(self.tally.counts.sum() / self.tally.rows.sum(), len(members))
                owners = np.arange(len(members)).repeat(totals)
                drawn = draw_indices(chances, totals.sum(), rng)
            rows.append(members[owners])
            columns.append(drawn)
        cells = np.concatenate(rows), np.concatenate(columns)
        present = max(self.model.threshold or 0, 0) // 1 + 1  # the least whole number that counts as present
        return coo_array(
            (np.full(len(cells[0]), present), cells), shape=(len(labels), self.model.width)
        ).tocsr()

    @cached_property
    def _lookup(self) -> Lookup:
        """The tally as terms, so that text's leave-one-out serves here too."""
        counts = self.tally.counts
        seen = counts.T > 0
        lengths = seen.sum(axis=1)
        runs = np.column_stack([packed(lengths), lengths, lengths]).astype(np.int32)
        entries = seen.nonzero()[1].astype(np.int32), counts.T[seen][:, None]
        totals = counts.sum(axis=1, keepdims=True)
        declared = np.ones(len(runs), bool)
        return Lookup(runs, *entries, self.tally.rows, totals, len(runs), declared)


def _cells(x: Matrix) -> np.ndarray:
    return x.data if type(x) is Sparse else x


def _with_cells(x: Matrix, cells: np.ndarray) -> Matrix:
    return Sparse(x.indptr, x.indices, cells, x.shape[1]) if type(x) is Sparse else cells


def _as_sparse(x: Matrix) -> Sparse:
    """With no stored zeros."""
    if type(x) is Sparse:
        if x.data.all():
            return x
        kept = x.data != 0
        return Sparse(np.append(0, kept.cumsum())[x.indptr], x.indices[kept], x.data[kept], x.shape[1])
    rows, columns = x.nonzero()
    return Sparse(rows.searchsorted(np.arange(len(x) + 1)), columns, x[rows, columns], x.shape[1])


def _without_repeats(x: Matrix) -> Matrix:
    """A sparse matrix may list a cell twice, meaning the sum."""
    if type(x) is not Sparse or not has_repeats(x):
        return x
    matrix = x.to_scipy().copy()
    matrix.sum_duplicates()
    return Sparse.of(matrix)


def _finite(result: np.ndarray, x: Matrix) -> np.ndarray:
    if not np.isfinite(result.sum()):
        raise overflow_error(_cells(x), getattr(x, "indices", None))
    return result


def _blamed(x: Matrix, wrong: np.ndarray, problem: str) -> ColumnError:
    cell = int(wrong.argmax())
    return ColumnError(int(x.indices[cell]) if type(x) is Sparse else cell % x.shape[1], problem)
