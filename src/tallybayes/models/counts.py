"""Naive Bayes on a matrix of counts: the multinomial, complement and Bernoulli event models."""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tallybayes.data.matrices import COUNTS, Sparse
from tallybayes.encoders.base import Contributions, InputType
from tallybayes.errors import ColumnError, DataError
from tallybayes.models.base import (
    LeftOut,
    Likelihood,
    Scorer,
    blended,
    by_class,
    draw_indices,
    overflow_error,
    scoring,
)
from tallybayes.models.counts_left_out import LeftOutCounts
from tallybayes.models.products import has_repeats, sum_by_class, times
from tallybayes.models.term_scores import (
    SMALLEST_ALPHA,
)
from tallybayes.models.words import draw_presences
from tallybayes.options import Options, per_column
from tallybayes.records import require, stored
from tallybayes.tally.columns import ColumnCounts
from tallybayes.tally.dense import DenseTally

ABSENT_COLUMNS = "(absent columns)"
Matrix = Any  # an array or a `Sparse`


@stored("count_likelihood")
@dataclass(frozen=True)
class CountLikelihood(Likelihood[Matrix, ColumnCounts]):
    width: int
    presence: bool  # Bernoulli: a cell says whether, not how often
    threshold: float | None  # what a present cell exceeds; if None, cells are taken as they are
    complement: bool = scoring()
    alpha: float | tuple[float, ...] = scoring()  # for all columns, or for each
    normalised: bool = scoring(default=False)  # Rennie's weight normalisation, for the complement model

    @property
    def takes(self) -> InputType:
        return InputType(COUNTS, self.width)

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

    def scorer(self, tally: DenseTally[ColumnCounts], weights: tuple[float, ...] = (1.0,)) -> CountScorer:
        return CountScorer(self, tally, weights)

    def rescored(self, options: Options) -> Self:
        alpha = (
            per_column(options.alpha, self.width, "alpha")
            if isinstance(options.alpha, tuple)
            else options.scalar_alpha
        )
        return replace(self, alpha=alpha, normalised=options.norm)

    def validate(self) -> None:
        alphas = np.array(self.alpha)
        require(
            self.width > 0 and alphas.shape in ((), (self.width,)) and alphas.min() >= 0, "alpha is not valid"
        )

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
                raise _blamed(
                    x,
                    cells < 0,
                    "Negative values in data passed to a model of counts: {} has a count below zero",
                )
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


class CountScorer(Scorer[Matrix]):
    """The log-odds are linear: `x @ coefficients + constants`.

    With N_cj the count of column j in class c, N_c its sum over the d columns, and m_c the class's rows:

        multinomial   θ_cj = (N_cj + α) / (N_c + α d)    log p(x|c) = Σ_j x_j log θ_cj
        complement    θ_cj the same of the other classes  score = −Σ_j x_j log θ_cj
        Bernoulli     θ_cj = (N_cj + α) / (m_c + 2 α)    log p(x|c) = Σ_j x_j log θ_cj + (1 − x_j) log(1 − θ_cj)
    """

    def __init__(
        self, likelihood: CountLikelihood, held: DenseTally[ColumnCounts], weights: tuple[float, ...]
    ) -> None:
        super().__init__(likelihood, held, weights)
        self.likelihood = likelihood
        self.tally = tally = held.value
        self._alpha = alpha = np.maximum(likelihood.alpha, SMALLEST_ALPHA)
        smoothed = alpha + (
            tally.counts.sum(axis=0) - tally.counts if likelihood.complement else tally.counts
        )
        totals = tally.observed + 2 * alpha if likelihood.presence else smoothed.sum(axis=1, keepdims=True)
        self.log_probabilities = logs = np.log(smoothed, out=smoothed)
        logs -= np.log(totals)
        self.constants = np.zeros(len(logs))
        if likelihood.complement:
            sums = logs.sum(axis=1, keepdims=True)
            logs /= np.where(sums < 0, sums, -1.0) if likelihood.normalised else -1.0
        elif likelihood.presence:
            # In place, since fresh memory costs more here than the logarithms do.
            self._absences = absences = tally.observed - tally.counts
            np.maximum(absences, 0, out=absences)
            absences += alpha
            np.log(absences, out=absences)
            absences -= np.log(totals)
            self.constants = absences.sum(axis=1)
            logs = logs - absences
        self.coefficients = np.ascontiguousarray(logs.T)

    def log_likelihood(self, x: Matrix, exact: bool) -> np.ndarray:
        scores = self._log_likelihood(x)
        return scores if self.weights == (1.0,) else self.weights[0] * scores

    def view_log_likelihoods(self, x: Matrix) -> np.ndarray:
        return self._log_likelihood(x)[:, None]

    def _log_likelihood(self, x: Matrix) -> np.ndarray:
        amounts, is_missing = self.likelihood.read(x)
        scores = _finite(times(amounts, self.coefficients), x)
        if self.likelihood.presence:
            scores += self.constants
        if is_missing is not None:
            scores -= times(is_missing, np.ascontiguousarray(self._absences.T))
        return scores

    def left_out(self, x: Matrix, left_out: LeftOut, by_view: bool) -> tuple[np.ndarray, bool]:
        likelihood = self.likelihood
        amounts, is_missing = likelihood.read(_without_repeats(x))
        fractional = likelihood.presence and likelihood.threshold is None and (_cells(amounts) % 1).any()
        has_missing = is_missing is not None or (self.tally.missing is not None and self.tally.missing.any())
        if isinstance(likelihood.alpha, tuple) or likelihood.normalised or fractional or has_missing:
            return (self._log_likelihood(x) if by_view else self.log_likelihood(x, False))[:, None], True
        cells = _as_sparse(amounts)
        scores = self._log_likelihood(x)
        counts = self._left_out_counts
        correct = (
            counts.bernoulli
            if likelihood.presence
            else counts.complement
            if likelihood.complement
            else counts.multinomial
        )
        correct(_with_cells(cells, cells.data.astype(float, copy=False)), left_out, scores)
        return scores[:, None] if by_view else blended(scores[:, None], self.weights), False

    def contributions(self, x: Matrix, first: np.ndarray, second: np.ndarray) -> Contributions:
        cells = _as_sparse(self.likelihood.read(_without_repeats(x))[0])
        rows = np.arange(len(cells)).repeat(np.diff(cells.indptr))
        columns = cells.indices
        logs = self.log_probabilities
        amounts = self.weights[0] * cells.data * (logs[first[rows], columns] - logs[second[rows], columns])
        items = list(zip(columns.tolist(), amounts.tolist(), strict=True))
        bounds = cells.indptr.tolist()
        by_row: list[Any] = [items[start:end] for start, end in itertools.pairwise(bounds)]
        if self.likelihood.presence:
            scores = self.log_likelihood(x, False)
            each = np.arange(len(cells))
            rest = scores[each, first] - scores[each, second] - np.bincount(rows, amounts, len(cells))
            for row, amount in zip(by_row, rest.tolist(), strict=True):
                row.append((ABSENT_COLUMNS, amount))
        return by_row

    def log_density(self, x: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """A multinomial row's probability is given its total."""
        from scipy.special import gammaln

        density = self._log_likelihood(x)
        ones = np.ones((self.likelihood.width, 1))
        amounts, is_missing = self.likelihood.read(_without_repeats(x))
        if self.likelihood.presence:
            return density, self.likelihood.width - (
                np.zeros(1) if is_missing is None else times(is_missing, ones)[:, 0]
            )
        totals = times(amounts, ones)
        orders = gammaln(totals + 1) - times(_with_cells(amounts, gammaln(_cells(amounts) + 1.0)), ones)
        return density + orders, totals[:, 0]

    def left_out_log_density(self, x: Matrix, left_out: LeftOut) -> tuple[np.ndarray, np.ndarray]:
        density, items = self.log_density(x)
        return density + self.left_out(x, left_out, True)[0][:, 0] - self._log_likelihood(x), items

    def draw(self, labels: np.ndarray, rng: np.random.Generator) -> Matrix:
        from scipy.sparse import coo_array

        rows = [np.zeros(0, int)]
        columns = [np.zeros(0, int)]
        for label, members in by_class(labels):
            chances = np.exp(self.log_probabilities[label])
            if self.likelihood.presence:
                owners, drawn = draw_presences(chances, len(members), rng)
            else:
                totals = rng.poisson(self.tally.counts.sum() / self.tally.rows.sum(), len(members))
                owners = np.arange(len(members)).repeat(totals)
                drawn = draw_indices(chances, len(owners), rng)
            rows.append(members[owners])
            columns.append(drawn)
        cells = np.concatenate(rows), np.concatenate(columns)
        present = (
            max(self.likelihood.threshold or 0, 0) // 1 + 1
        )  # the least whole number that counts as present
        return coo_array(
            (np.full(len(cells[0]), present), cells), shape=(len(labels), self.likelihood.width)
        ).tocsr()

    @cached_property
    def _left_out_counts(self) -> LeftOutCounts:
        return LeftOutCounts(self.tally, float(self._alpha))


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
