"""Categorical naive Bayes. Each column is a view, with a weight of its own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tallybayes.data.levels import Level, Levels
from tallybayes.data.matrices import CATEGORIES
from tallybayes.encoders.base import Contributions, InputType, Summary
from tallybayes.kernels import kernel
from tallybayes.models.base import LeftOut, Likelihood, Scorer, by_class, draw_indices, scoring
from tallybayes.models.term_scores import SMALLEST_ALPHA
from tallybayes.options import Options
from tallybayes.records import require, stored
from tallybayes.tally.arithmetic import Tally
from tallybayes.tally.dense import DenseTally
from tallybayes.tally.levels import LevelCounts, count_levels
from tallybayes.tally.stored import Arrays

Value = str | int | float | bool
U = np.uint64  # an unsigned index spares Numba its test for negative ones
RELATIVE_TOLERANCE = 1e-12  # relative: what subtracting fractional weights leaves of nothing


@stored("category_likelihood")
@dataclass(frozen=True)
class CategoryLikelihood(Likelihood[Levels, LevelCounts]):
    declared: tuple[tuple[Value, ...], ...]  # for each column, the values that are known even if never seen
    alpha: float = scoring()
    generative: tuple[bool, ...] = scoring()  # the columns of the density; others repeat what it has

    @property
    def takes(self) -> InputType:
        return InputType(CATEGORIES, len(self.declared))

    @property
    def view_count(self) -> int:
        return len(self.declared)

    def new_tally(self) -> DenseTally[LevelCounts]:
        return DenseTally(LevelCounts.empty())

    def count(self, x: Levels, labels: np.ndarray, weights: np.ndarray, classes: int) -> LevelCounts:
        return count_levels(*x, labels, weights, classes)

    def scorer(self, tally: DenseTally[LevelCounts], weights: tuple[float, ...]) -> CategoryScorer:
        return CategoryScorer(self, tally, weights)

    def rescored(self, options: Options) -> Self:
        return replace(self, alpha=options.scalar_alpha)

    def summaries(self, features: list[Summary], tally: object, weights: tuple[float, ...]) -> list[Summary]:
        return [feature | {"weight": weight} for feature, weight in zip(features, weights, strict=True)]

    def restore(self, arrays: Arrays, class_weights: np.ndarray) -> Tally[LevelCounts]:
        tally = super().restore(arrays, class_weights)
        require(
            all(0 <= column < len(self.declared) for column, _ in tally.snapshot().positions),
            "a category has no column",
        )
        return tally

    def validate(self) -> None:
        require(
            len(self.declared) == len(self.generative) and self.alpha >= 0,
            "the categories' settings are not valid",
        )


class CategoryScorer(Scorer[Levels]):
    """p(x_j = v | c) = (N_cjv + α) / (N_cj + α k_j), where column j has k_j known values.

    Its tables are levels × classes, with a last row of zeros for an unknown or missing value.
    """

    def __init__(
        self, likelihood: CategoryLikelihood, held: DenseTally[LevelCounts], weights: tuple[float, ...]
    ) -> None:
        super().__init__(likelihood, held, weights)
        tally = held.value
        self.likelihood = likelihood
        self._alpha = max(likelihood.alpha, SMALLEST_ALPHA)
        self._positions = positions = dict(tally.positions)
        declared = [
            positions.setdefault((column, value), len(positions))
            for column, values in enumerate(likelihood.declared)
            for value in values
        ]
        self._latest: tuple[Sequence[Level], np.ndarray] = (), np.array([len(positions)])
        self._declared = np.zeros(len(positions) + 1, bool)
        self._declared[declared] = True
        self._columns = columns = np.array([column for column, _ in positions] + [0], np.int64)
        self.counts = np.zeros((len(columns), len(tally.rows)))
        self.counts[: len(tally.positions)] = tally.counts.T
        smoothed = self.counts + self._alpha
        self._totals = np.zeros((len(likelihood.declared), len(tally.rows)))
        np.add.at(self._totals, columns[:-1], smoothed[:-1])
        self.log_probabilities = np.zeros_like(smoothed)
        self.log_probabilities[:-1] = np.log(smoothed[:-1]) - np.log(self._totals[columns[:-1]])
        self._weighted = self.log_probabilities * np.array(weights)[columns, None]
        self._weighted_columns = np.flatnonzero(weights)

    @cached_property
    def levels(self) -> list[tuple[list[Value], list[int]]]:
        """Each column's known values, sorted, and their rows in the tables."""
        levels: list[tuple[list[Value], list[int]]] = [([], []) for _ in self.likelihood.declared]
        for column, value in sorted(self._positions, key=lambda level: (isinstance(level[1], str), level[1])):
            levels[column][0].append(value)
            levels[column][1].append(self._positions[column, value])
        return levels

    def view_log_likelihoods(self, x: Levels) -> np.ndarray:
        return self.log_probabilities[self._cell_places(x)]

    def log_likelihood(self, x: Levels, exact: bool) -> np.ndarray:
        return self._sum(x, self._weighted, self._weighted_columns)

    def left_out(self, x: Levels, left_out: LeftOut, by_view: bool) -> tuple[np.ndarray, bool]:
        weights = np.ones(len(x.offsets)) if by_view else np.array(self.weights)
        return self._left_out(x, left_out, weights, len(x.offsets) if by_view else 1), False

    def _left_out(self, x: Levels, left_out: LeftOut, weights: np.ndarray, outputs: int) -> np.ndarray:
        out = np.zeros((len(x.codes), outputs, self.counts.shape[1]))
        # Where a level's rows are all left out it is unknown, unless it was declared.
        support = np.where(self._declared, np.inf, self.counts.sum(axis=1))
        present = np.zeros_like(self._totals)
        np.add.at(present, self._columns, self.counts)
        smoothing = self._alpha * np.bincount(self._columns[:-1], minlength=len(present))
        _leave_out(
            x.codes.size * (8 + out.shape[2]),
            x.codes,
            x.offsets,
            self._places(x),
            self.log_probabilities,
            self.counts,
            support,
            present,
            smoothing,
            self._alpha,
            weights,
            *left_out,
            out,
        )
        return out

    def contributions(self, x: Levels, first: np.ndarray, second: np.ndarray) -> Contributions:
        places = self._cell_places(x)
        amounts = self._weighted[places, first[:, None]] - self._weighted[places, second[:, None]]
        return list(map(enumerate, amounts.tolist()))

    def log_density(self, x: Levels) -> tuple[np.ndarray, np.ndarray]:
        """An unknown value is as unlikely as a known one that the class never had."""
        generative = np.array(self.likelihood.generative)
        table = self.log_probabilities * generative[self._columns, None]
        observed = (x.codes >= 0) & generative
        unknown = observed & (self._places(x)[x.codes + x.offsets] == len(table) - 1)
        return self._sum(x, table, np.flatnonzero(generative)) + unknown @ self._unseen, observed.sum(axis=1)

    def left_out_log_density(self, x: Levels, left_out: LeftOut) -> tuple[np.ndarray, np.ndarray]:
        generative = np.array(self.likelihood.generative)
        observed = (x.codes >= 0) & generative
        support = np.where(self._declared, np.inf, self.counts.sum(axis=1))[self._cell_places(x)]
        unknown = observed & (support * (1 - 1e-9) <= left_out.weights[:, None])
        known = self._left_out(x, left_out, generative.astype(float), 1)[:, 0]
        return known + unknown @ self._unseen, observed.sum(axis=1)

    @property
    def _unseen(self) -> np.ndarray:
        """The log-probability of a value that a class never had, columns × classes."""
        return math.log(self._alpha) - np.log(np.maximum(self._totals, self._alpha))

    def draw(self, labels: np.ndarray, rng: np.random.Generator) -> list[list[Value] | None]:
        groups = by_class(labels)
        columns = []
        for (values, places), generative in zip(self.levels, self.likelihood.generative, strict=True):
            drawn = np.full(len(labels), None, object)
            for label, rows in groups if generative and values else ():
                chances = np.exp(self.log_probabilities[places, label])
                drawn[rows] = np.array(values, object)[draw_indices(chances, len(rows), rng)]
            columns.append(drawn.tolist() if generative else None)
        return columns

    def _cell_places(self, x: Levels) -> np.ndarray:
        return self._places(x)[np.where(x.codes < 0, -1, x.codes + x.offsets)]

    def _places(self, x: Levels) -> np.ndarray:
        """The table's row for each of the input's levels, and last for a missing cell."""
        levels, places = self._latest
        # Chunks of bins or codes all have the same levels, and comparing is quicker than finding.
        if levels is not x.levels and levels != x.levels:
            find = self._positions.get
            unknown = len(self._positions)
            places = np.array([*[find(level, unknown) for level in x.levels], unknown])
            self._latest = x.levels, places
        return places

    def _sum(self, x: Levels, table: np.ndarray, columns: np.ndarray) -> np.ndarray:
        out = np.zeros((len(x.codes), table.shape[1]))
        _sum_levels(x.codes.size * table.shape[1], x.codes, x.offsets, columns, self._places(x), table, out)
        return out


@kernel
def _sum_levels(
    codes: np.ndarray,
    offsets: np.ndarray,
    columns: np.ndarray,
    places: np.ndarray,
    table: np.ndarray,
    out: np.ndarray,
) -> None:
    found = np.full(len(columns) + 3, places[-1])
    for row in range(len(codes)):
        for at in range(len(columns)):
            column = U(columns[at])
            code = codes[row, column]
            found[at] = places[U(offsets[column] + code if code >= 0 else len(places) - 1)]
        for at in range(0, len(columns), 4):  # four at a time, to load and store the sums less often
            a = U(found[U(at)])
            b = U(found[U(at + 1)])
            c = U(found[U(at + 2)])
            d = U(found[U(at + 3)])
            for label in range(table.shape[1]):
                out[row, label] += (table[a, label] + table[b, label]) + (table[c, label] + table[d, label])


@kernel
def _leave_out(
    codes: np.ndarray,
    offsets: np.ndarray,
    places: np.ndarray,
    table: np.ndarray,
    counts: np.ndarray,
    support: np.ndarray,
    present: np.ndarray,
    smoothing: np.ndarray,
    alpha: float,
    column_weights: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    # Rows mostly weigh the same, so a level's score for the row's own class is kept, with the weight it is for.
    own_scores = np.empty(table.shape)
    scored_for = np.full(table.shape, -1.0)
    for row in range(len(codes)):
        true_class = U(labels[row])
        weight = weights[row]
        for column in range(codes.shape[1]):
            if codes[row, column] < 0:
                continue
            place = U(places[U(offsets[column] + codes[row, column])])
            if support[place] * (1 - RELATIVE_TOLERANCE) <= weight:
                continue
            if scored_for[place, true_class] != weight:
                held = counts[place, true_class]
                whole = present[column, true_class]
                held = (held - weight) * (held - weight > RELATIVE_TOLERANCE * held)
                whole = (whole - weight) * (whole - weight > RELATIVE_TOLERANCE * whole)
                own_scores[place, true_class] = math.log((held + alpha) / (whole + smoothing[column]))
                scored_for[place, true_class] = weight
            view = U(min(column, out.shape[1] - 1))
            share = column_weights[column]
            before = out[row, view, true_class]
            for label in range(table.shape[1]):
                out[row, view, label] += share * table[place, label]
            out[row, view, true_class] = before + share * own_scores[place, true_class]
