"""Categorical naive Bayes. Each column is a view, with a weight of its own."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tallybayes.data.levels import Levels
from tallybayes.data.matrices import CATEGORIES
from tallybayes.kernels import kernel
from tallybayes.models.parts import Contributions, by_class, draw_indices, scoring
from tallybayes.models.term_scores import SMALLEST_ALPHA, LeftOut
from tallybayes.tally.dense import DenseTally
from tallybayes.tally.levels import LevelCounts, count_levels

Value = str | int | float | bool
U = np.uint64  # an unsigned index spares Numba its test for negative ones
RELATIVE_TOLERANCE = 1e-12  # relative: what subtracting fractional weights leaves of nothing


@dataclass(frozen=True)
class CategoryModel:
    declared: tuple[tuple[Value, ...], ...]  # for each column, the values that are known even if never seen
    alpha: float = scoring()
    weights: tuple[float, ...] = scoring()
    generative: tuple[bool, ...] = scoring()  # the columns of the density; others repeat what it has

    @property
    def takes(self) -> tuple[str, int]:
        return CATEGORIES, len(self.declared)

    def new_tally(self) -> DenseTally[LevelCounts]:
        return DenseTally(LevelCounts.empty())

    def count(self, x: Levels, labels: np.ndarray, weights: np.ndarray, classes: int) -> LevelCounts:
        return count_levels(*x, labels, weights, classes)

    def scorer(self, tally: DenseTally[LevelCounts]) -> "CategoryScorer":
        return CategoryScorer(self, tally.value)


class CategoryScorer:
    """Its tables are levels × classes, with a last row of zeros for an unknown or missing value."""

    def __init__(self, model: CategoryModel, tally: LevelCounts) -> None:
        self.model = model
        self._alpha = max(model.alpha, SMALLEST_ALPHA)
        self._positions = positions = dict(tally.positions)
        declared = [
            positions.setdefault((column, value), len(positions))
            for column, values in enumerate(model.declared)
            for value in values
        ]
        self._latest: tuple[Any, Any] = None, None
        self._declared = np.zeros(len(positions) + 1, bool)
        self._declared[declared] = True
        self._columns = columns = np.array([column for column, _ in positions] + [0], np.int64)
        self.counts = np.zeros((len(columns), len(tally.rows)))
        self.counts[: len(tally.positions)] = tally.counts.T
        smoothed = self.counts + self._alpha
        self._totals = np.zeros((len(model.declared), len(tally.rows)))
        np.add.at(self._totals, columns[:-1], smoothed[:-1])
        self.log_probabilities = np.zeros_like(smoothed)
        self.log_probabilities[:-1] = np.log(smoothed[:-1]) - np.log(self._totals[columns[:-1]])
        self._weighted = self.log_probabilities * np.array(model.weights)[columns, None]

    @cached_property
    def levels(self) -> list[tuple[list[Value], list[int]]]:
        """Each column's known values, sorted, and their rows in the tables."""
        levels: list[tuple[list[Value], list[int]]] = [([], []) for _ in self.model.declared]
        for column, value in sorted(self._positions, key=lambda level: (isinstance(level[1], str), level[1])):
            levels[column][0].append(value)
            levels[column][1].append(self._positions[column, value])
        return levels

    def evidence(self, x: Levels, whole: bool) -> np.ndarray:
        return self._sum(x, self._weighted)

    def left_out(self, x: Levels, left_out: LeftOut, by_view: bool) -> tuple[np.ndarray, bool]:
        out = np.zeros((len(x.codes), len(x.offsets) if by_view else 1, self.counts.shape[1]))
        weights = np.ones(len(x.offsets)) if by_view else np.array(self.model.weights)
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
        return out, False

    def contributions(self, x: Levels, first: np.ndarray, second: np.ndarray) -> Contributions:
        places = self._places(x)[np.where(x.codes < 0, -1, x.codes + x.offsets)]
        amounts = self._weighted[places, first[:, None]] - self._weighted[places, second[:, None]]
        return list(map(enumerate, amounts.tolist()))

    def log_density(self, x: Levels) -> tuple[np.ndarray, np.ndarray]:
        """An unknown value is as unlikely as a known one that the class never had."""
        generative = np.array(self.model.generative)
        table = self.log_probabilities * generative[self._columns, None]
        observed = (x.codes >= 0) & generative
        unknown = observed & (self._places(x)[x.codes + x.offsets] == len(table) - 1)
        unseen = math.log(self._alpha) - np.log(np.maximum(self._totals, self._alpha))
        return self._sum(x, table) + unknown @ unseen, observed.sum(axis=1)

    def draw(self, labels: np.ndarray, rng: np.random.Generator) -> list[list[Any]]:
        groups = by_class(labels)
        columns = []
        for (values, places), generative in zip(self.levels, self.model.generative, strict=True):
            drawn = np.full(len(labels), None, object)
            for label, rows in groups if generative and values else ():
                chances = np.exp(self.log_probabilities[places, label])
                drawn[rows] = np.array(values, object)[draw_indices(chances, len(rows), rng)]
            columns.append(drawn.tolist())
        return columns

    def _places(self, x: Levels) -> np.ndarray:
        """The table's row for each of the input's levels, and last for a missing cell."""
        levels, places = self._latest
        # Chunks of bins or codes all have the same levels, and comparing is quicker than finding.
        if levels != x.levels:
            find = self._positions.get
            unknown = len(self._positions)
            places = np.array([*[find(level, unknown) for level in x.levels], unknown])
            self._latest = x.levels, places
        return places

    def _sum(self, x: Levels, table: np.ndarray) -> np.ndarray:
        out = np.zeros((len(x.codes), table.shape[1]))
        _sum_levels(x.codes.size * table.shape[1], x.codes, x.offsets, self._places(x), table, out)
        return out


@kernel
def _sum_levels(
    codes: np.ndarray, offsets: np.ndarray, places: np.ndarray, table: np.ndarray, out: np.ndarray
) -> None:
    columns = codes.shape[1]
    found = np.full(columns + 3, places[-1])
    for row in range(len(codes)):
        for column in range(columns):
            code = codes[row, column]
            found[column] = places[U(offsets[column] + code if code >= 0 else len(places) - 1)]
        for at in range(0, columns, 4):  # four at a time, to load and store the sums less often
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
        own = U(labels[row])
        weight = weights[row]
        for column in range(codes.shape[1]):
            if codes[row, column] < 0:
                continue
            place = U(places[U(offsets[column] + codes[row, column])])
            if support[place] * (1 - RELATIVE_TOLERANCE) <= weight:
                continue
            if scored_for[place, own] != weight:
                held = counts[place, own]
                whole = present[column, own]
                held = (held - weight) * (held - weight > RELATIVE_TOLERANCE * held)
                whole = (whole - weight) * (whole - weight > RELATIVE_TOLERANCE * whole)
                own_scores[place, own] = math.log((held + alpha) / (whole + smoothing[column]))
                scored_for[place, own] = weight
            view = U(min(column, out.shape[1] - 1))
            share = column_weights[column]
            before = out[row, view, own]
            for label in range(table.shape[1]):
                out[row, view, label] += share * table[place, label]
            out[row, view, own] = before + share * own_scores[place, own]
