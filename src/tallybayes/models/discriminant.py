"""Gaussian discriminant analysis on long vectors, for a blend: random features, hashed terms or embeddings.

The classes share Σ = (S + λ I) / N, where S is the scatter within classes. With d the difference of two means, the
log-likelihood ratio is dᵀ Σ⁻¹ (x − their midpoint), and its expected value is half of Δ² = dᵀ Σ⁻¹ d. With hundreds
of features that is far too sure. So a view multiplies it by 15 / (Δ² + 5), which gives about ±7.5 for classes that
are well apart, however many rows or features there are. There are two kinds of view:

- Each class against the rest, with its own Δ². That is fair to a class of few rows, whose mean is noisy.
- All classes jointly, as in the textbook, with the mean Δ² of their pairs. That sees a class between two others.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tallybayes.encoders.base import InputType, Summary
from tallybayes.encoders.vectors import Sources, Vectors, vectors_type
from tallybayes.kernels import kernel, summing_kernel
from tallybayes.models.base import MAX_VIEWS, Compacted, LeftOut, Likelihood, blended, scoring
from tallybayes.models.cholesky import Cholesky
from tallybayes.models.linear import LinearLikelihood, LinearScorer, linear_scores
from tallybayes.models.ridge import Scatter, ScatterTally
from tallybayes.parallel import map_in_order
from tallybayes.records import require, stored
from tallybayes.tally.gram import Block, Gram, is_sparse

MAX_WIDTH = 1 << 13
_MAX_SLOTS = 1 << 24
_GAIN = 15.0
_SOFTENING = 5.0
_BLOCK_CELLS = 1 << 24
_FEWEST_ROWS_TO_MERGE = 1024
_RELATIVE_TOLERANCE = 1e-9  # relative: what subtracting fractional weights leaves of nothing
_CANCELLED = 1e-7
_ROWS_A_FEATURE = 2

U = np.uint64  # an unsigned index spares Numba its test for negative ones


@stored("discriminant_likelihood")
@dataclass(frozen=True)
class DiscriminantLikelihood(Likelihood[Vectors, Gram]):
    """A view against the rest for each λ of `ridges`, then a joint one for each of `joint_ridges`.

    A good λ is from 0.01 to 1 times the vectors' variance, summed over their features. With `slots`, the tally
    notes which categories or terms it has seen, and a scored row is made without the others. With a `share` below 1,
    only the rows whose hash is in that share are counted, which bounds the cost and keeps the law.
    """

    width: int
    ridges: tuple[float, ...] = scoring()
    slots: int = 0
    share: float = 1.0
    joint_ridges: tuple[float, ...] = scoring(default=())

    @property
    def takes(self) -> InputType:
        return vectors_type(self.width, self.slots)

    @property
    def view_count(self) -> int:
        return len(self.views)

    @property
    def views(self) -> list[tuple[float, bool]]:
        """Each view's λ, and whether it is joint."""
        return [(ridge, False) for ridge in self.ridges] + [(ridge, True) for ridge in self.joint_ridges]

    def new_tally(self) -> ScatterTally:
        return ScatterTally(Gram.empty(self.width, self.slots))

    def count(self, x: Vectors, labels: np.ndarray, weights: np.ndarray, classes: int) -> Gram:
        if self.share < 1 or (x.merges_repeats and len(labels) > _FEWEST_ROWS_TO_MERGE):
            rows, weights = self._distinct_counted(x, labels, weights)
            x = x.take(rows)
            labels = labels[rows]
        total = Gram.empty(self.width, self.slots, classes)
        step = _BLOCK_CELLS // self.width
        for start in range(0, len(labels), step):
            rows = np.arange(start, min(start + step, len(labels)))
            block = _block(x if len(labels) <= step else x.take(rows), labels[rows], weights[rows])
            total = total.plus(Gram.of(block, classes, self.slots))
        return total

    def scorer(self, tally: ScatterTally, weights: tuple[float, ...]) -> DiscriminantScorer:
        return DiscriminantScorer(self, tally, weights)

    def resampled(self, factor: float) -> Self:
        return replace(self, share=min(self.share * factor, 1.0))

    def summaries(self, features: list[Summary], tally: object, weights: tuple[float, ...]) -> list[Summary]:
        summary = features[0] | {"weight": sum(weights)}
        return [summary | {"share_of_rows": self.share} if self.share < 1 else summary]

    def counts(self, hashes: np.ndarray) -> np.ndarray:
        """Return whether rows of these hashes are counted."""
        return hashes >> U(32) < self.share * 2**32

    def validate(self) -> None:
        require(
            0 < self.width <= MAX_WIDTH and 0 <= self.slots <= _MAX_SLOTS, "the vectors' size is not valid"
        )
        require(0 < self.view_count <= MAX_VIEWS, "a part has too many views, or none")
        require(min(self.views)[0] > 0 and 0 < self.share <= 1, "a discriminant is not valid")

    def _distinct_counted(
        self, x: Vectors, labels: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the counted rows and their weights. Where equal rows merge, one stands for them all."""
        hashes = x.hashes()
        rows = self.counts(hashes).nonzero()[0]
        if not x.merges_repeats:
            return rows, weights[rows]
        _, first, which = np.unique(hashes[rows] + labels[rows].astype(U), True, True)
        return rows[first], np.bincount(which, weights[rows], len(first))


class _LeftOutProducts(NamedTuple):
    """For each row and class, without the row. The row x and the class's mean m are taken from the overall mean."""

    projections: np.ndarray  # mᵀ Σ⁻¹ x
    distances: np.ndarray  # mᵀ Σ⁻¹ m
    shares: np.ndarray
    inexact: np.ndarray  # for each row


class _Solution:
    """The parameters for one λ. With A = S + λ I, and means taken from the overall mean, ⟨u, v⟩ is uᵀ A⁻¹ v."""

    def __init__(self, scatter: Scatter, ridge: float) -> None:
        gram = scatter.gram
        weights = gram.weights[:, None]
        self._scatter = scatter
        self._ridge = ridge
        self.centre = centre = gram.sums.sum(axis=0) / (weights.sum() or 1.0)
        self.means = means = np.where(
            weights > 0, gram.sums / np.where(weights > 0, weights, 1.0) - centre, 0.0
        )
        self.directions = scatter.solve(ridge, means.T)
        self.lengths = np.einsum("cd,dc->c", means, self.directions)
        self._class_weights = gram.weights

    def linear(self, joint: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return a view's slopes, features × classes, and offsets."""
        rows = self._class_weights.sum()
        scales, offsets = _tempered(rows * self.lengths, self._class_weights / (rows or 1.0), joint)
        slopes = self.directions * (rows * scales)
        return slopes, offsets - self.centre @ slopes

    @property
    def _cholesky(self) -> Cholesky:
        return self._scatter.factor(self._ridge)

    @cached_property
    def inverse(self) -> np.ndarray:
        return self._cholesky.inverse()

    @cached_property
    def solved_centre(self) -> np.ndarray:
        return self._cholesky.solve(self.centre)

    @cached_property
    def between_means(self) -> np.ndarray:
        return self.means @ self.directions

    def left_out(self, learnt: np.ndarray, scored: np.ndarray, left_out: LeftOut) -> _LeftOutProducts:
        """Compare rows `scored` with the tally less rows `learnt`, by the Sherman-Morrison formula.

        With z a learnt row and r = z − m its residual, both from the overall mean, A loses `stretch` w r rᵀ, the
        overall mean moves by −`shift` z, and the class's mean by −(`stretch` − 1) r.
        """
        class_weights = self._class_weights
        labels = left_out.labels
        each = np.arange(len(labels))
        weight = left_out.weights[:, None]
        held = class_weights[labels, None]
        emptied = held - weight <= _RELATIVE_TOLERANCE * held
        rows = class_weights.sum() - weight
        rows = np.where(rows > _RELATIVE_TOLERANCE * weight, rows, np.inf)
        shift = weight / rows
        stretch = np.where(emptied, 1.0, held / np.where(emptied, 1.0, held - weight))

        # Each name is the inner product of two of: z, the scored row x, r, and every class's mean m.
        z_z, x_z = self._row_products(learnt, scored, float(np.median(weight)))
        z_m = learnt @ self.directions - self.centre @ self.directions
        x_m = z_m if scored is learnt else scored @ self.directions - self.centre @ self.directions
        r_m = z_m - self.between_means[labels]
        r_z = z_z - z_m[each, labels, None]
        r_r = r_z - r_m[each, labels, None]
        # From here on, x and the means are taken from the overall mean of the other rows.
        x_r = x_z - x_m[each, labels, None] + shift * r_z
        x_m = x_m + shift * (z_m + x_z + shift * z_z)
        m_m = self.lengths + shift * (2 * z_m + shift * z_z)
        r_m += shift * r_z
        moved = stretch - 1
        x_m[each, labels] -= (moved * x_r)[:, 0]
        m_m[each, labels] += (moved * (moved * r_r - 2 * r_m[each, labels, None]))[:, 0]
        r_m[each, labels] -= (moved * r_r)[:, 0]
        slack = 1 - weight * stretch * r_r
        pull = np.where(emptied, 0.0, weight * stretch / np.maximum(slack, _CANCELLED))
        x_m += pull * x_r * r_m
        m_m += pull * r_m * r_m

        shares = class_weights / rows
        shares[each, labels] = np.where(emptied, 0.0, (held - weight) / rows)[:, 0]
        rows = np.where(rows < np.inf, rows, 0.0)
        return _LeftOutProducts(
            rows * x_m, rows * m_m, shares, (slack[:, 0] < _CANCELLED) | (not self._scatter.exact)
        )

    def _row_products(
        self, learnt: np.ndarray, scored: np.ndarray, usual_weight: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return ⟨z, z⟩ and ⟨x, z⟩ for each row, as columns."""
        products = np.empty((2, len(learnt)))
        if is_sparse(learnt):
            arrays = map(np.ascontiguousarray, (learnt, scored))
            _sparse_products(8 * learnt.size, *arrays, self.inverse, products)
        else:
            # Among many rows each has little leverage, so that six digits of it are enough, at twice the speed.
            are_many = self._class_weights.sum() > _ROWS_A_FEATURE * learnt.shape[1] * usual_weight
            precision = np.float32 if are_many else np.float64
            white = self._cholesky.whiten(learnt.T.astype(precision))
            products[:] = np.einsum("dr,dr->r", white, white)
            if scored is not learnt and len(changed := (scored != learnt).any(axis=1).nonzero()[0]):
                white_scored = self._cholesky.whiten(scored[changed].T.astype(precision))
                products[1, changed] = np.einsum("dr,dr->r", white_scored, white[:, changed])
        products += self.centre @ self.solved_centre - learnt @ self.solved_centre
        products[0] -= learnt @ self.solved_centre
        products[1] -= scored @ self.solved_centre
        return products[0, :, None], products[1, :, None]


class DiscriminantScorer(LinearScorer):
    def __init__(
        self, likelihood: DiscriminantLikelihood, tally: ScatterTally, weights: tuple[float, ...]
    ) -> None:
        super().__init__(likelihood, tally, weights)
        self._likelihood = likelihood
        self._scatter = tally.scatter
        self._held = tally.value
        self._made: dict[float, _Solution] = {}

    def view_log_likelihoods(self, x: Vectors) -> np.ndarray:
        x = self._known(x)
        scores = linear_scores(x, *self._every_view)
        return scores.reshape(len(scores), len(self.weights), len(self._held.weights))

    def prepare_left_out(self) -> None:
        _ = self._scatter.folded
        list(map_in_order(self._solution, list(dict(self._likelihood.views))))

    def left_out(self, x: Vectors, left_out: LeftOut, by_view: bool) -> tuple[np.ndarray, np.ndarray]:
        labels, weights = left_out
        if self._likelihood.share < 1:
            weights = weights * self._likelihood.counts(x.hashes())
        counted = weights.nonzero()[0]
        inexact = np.zeros(len(labels), bool)
        if len(counted) == len(labels):
            scores = self._counted_left_out(x, LeftOut(labels, weights), inexact)
        else:
            scores = self.view_log_likelihoods(x)
            flags = inexact[counted]
            taken = LeftOut(labels[counted], weights[counted])
            scores[counted] = self._counted_left_out(x.take(counted), taken, flags)
            inexact[counted] = flags
        return scores if by_view else blended(scores, self.weights), inexact

    def compacted(self, max_bytes: float) -> Compacted:
        return Compacted(
            LinearLikelihood(self._likelihood.width, self._likelihood.slots), (1.0,), self.to_arrays()
        )

    @cached_property
    def _is_seen(self) -> np.ndarray:
        return self._held.is_seen

    @cached_property
    def _every_view(self) -> tuple[np.ndarray, np.ndarray]:
        """The views' slopes and offsets, side by side."""
        views = [self._solution(ridge).linear(joint) for ridge, joint in self._likelihood.views]
        return np.hstack([slopes for slopes, _ in views]), np.hstack([offsets for _, offsets in views])

    @cached_property
    def _blend(self) -> tuple[np.ndarray, np.ndarray]:
        """The weighted sums of the views' slopes and offsets."""
        slopes = np.zeros(self._held.sums.shape[::-1])
        offsets = np.zeros(len(self._held.weights))
        for (ridge, joint), weight in zip(self._likelihood.views, self.weights, strict=True):
            if weight:
                own_slopes, own_offsets = self._solution(ridge).linear(joint)
                slopes += weight * own_slopes
                offsets += weight * own_offsets
        return slopes, offsets

    def _solution(self, ridge: float) -> _Solution:
        if ridge not in self._made:
            self._made[ridge] = _Solution(self._scatter, ridge)
        return self._made[ridge]

    def _counted_left_out(self, x: Vectors, left_out: LeftOut, inexact: np.ndarray) -> np.ndarray:
        gram = self._scatter.folded
        views = self._likelihood.views
        solutions = {ridge: self._solution(ridge) for ridge, _ in views}
        known = x.only([_seen_elsewhere(sources, left_out.weights, gram.seen) for sources in x.sources()])
        scores = np.empty((len(inexact), len(views), len(gram.weights)))

        def score(tile: slice) -> None:
            learnt = x.values(tile).astype(float)
            scored = learnt if known is x else known.values(tile).astype(float)
            taken = LeftOut(left_out.labels[tile], left_out.weights[tile])
            by_ridge = {
                ridge: solution.left_out(learnt, scored, taken) for ridge, solution in solutions.items()
            }
            for at, (ridge, joint) in enumerate(views):
                products = by_ridge[ridge]
                scales, offsets = _tempered(products.distances, products.shares, joint)
                scores[tile, at] = scales * products.projections + offsets
                inexact[tile] |= products.inexact

        is_empty = ~known.present
        list(map_in_order(score, list(x.tiles())))
        scores[is_empty] = 0.0
        return scores


def _tempered(distances: np.ndarray, shares: np.ndarray, joint: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the scale and offset that turn mᵀ Σ⁻¹ x into a class's score. `distances` are mᵀ Σ⁻¹ m.

    Here x and the class's mean m are taken from the overall mean, so that against the rest d = m / (1 − share).
    """
    rest = 1 - shares
    judged = (shares > 0) & (rest > _RELATIVE_TOLERANCE)
    if joint:
        pairs = np.maximum((shares * rest).sum(axis=-1, keepdims=True), _RELATIVE_TOLERANCE)
        between = 2 * np.abs(shares * distances).sum(axis=-1, keepdims=True) / pairs
        gains = np.where(judged, _GAIN / (between + _SOFTENING), 0.0)
        return gains, -gains * distances / 2
    gains = np.where(judged, _GAIN, 0.0) / np.where(judged, np.abs(distances) + _SOFTENING * rest * rest, 1.0)
    return gains * rest, gains * distances * (shares - 0.5)


def _block(x: Vectors, labels: np.ndarray, weights: np.ndarray) -> Block:
    groups = x.sources()
    slots = [np.zeros(0, np.int32), *(sources.slots for sources in groups)]
    slot_weights = [np.zeros(0), *(weights.repeat(np.diff(sources.indptr)) for sources in groups)]
    values = np.concatenate([x.values(tile) for tile in x.tiles()])
    return Block(values, labels, weights, np.concatenate(slots), np.concatenate(slot_weights))


def _seen_elsewhere(sources: Sources, weights: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Return whether each source is still seen once its own row is taken away."""
    kept = np.empty(len(sources.slots), bool)
    _mark_seen_elsewhere(3 * len(kept), *sources, weights, seen, np.zeros(len(seen)), kept)
    return kept


@kernel
def _mark_seen_elsewhere(
    indptr: np.ndarray,
    slots: np.ndarray,
    weights: np.ndarray,
    seen: np.ndarray,
    row_weights: np.ndarray,
    kept: np.ndarray,
) -> None:
    for row in range(len(weights)):
        for cell in range(indptr[row], indptr[row + 1]):
            row_weights[U(slots[cell])] += weights[row]
        for cell in range(indptr[row], indptr[row + 1]):
            kept[cell] = row_weights[U(slots[cell])] < (1 - _RELATIVE_TOLERANCE) * seen[U(slots[cell])]
        for cell in range(indptr[row], indptr[row + 1]):
            row_weights[U(slots[cell])] = 0.0


@summing_kernel
def _sparse_products(learnt: np.ndarray, scored: np.ndarray, inverse: np.ndarray, out: np.ndarray) -> None:
    """Put zᵀ A⁻¹ z in `out[0]` and xᵀ A⁻¹ z in `out[1]`, for rows z and x that are mostly zeros."""
    columns = np.empty(learnt.shape[1] + 1, np.uint64)
    amounts = np.empty(learnt.shape[1] + 1)
    scored_amounts = np.empty(learnt.shape[1] + 1)
    for row in range(len(learnt)):
        count = 0
        for column in range(learnt.shape[1]):
            columns[U(count)] = column
            amounts[U(count)] = learnt[row, column]
            scored_amounts[U(count)] = scored[row, column]
            count += int((learnt[row, column] != 0) | (scored[row, column] != 0))
        quadratic = 0.0
        crossed = 0.0
        for first in range(count):
            # A⁻¹ is symmetric, so only its lower triangle is read.
            half = inverse[columns[first], columns[first]] / 2
            by_learnt = half * amounts[first]
            by_scored = half * scored_amounts[first]
            for second in range(first):
                entry = inverse[columns[first], columns[second]]
                by_learnt += entry * amounts[second]
                by_scored += entry * scored_amounts[second]
            quadratic += 2 * by_learnt * amounts[first]
            crossed += by_learnt * scored_amounts[first] + by_scored * amounts[first]
        out[0, row] = quadratic
        out[1, row] = crossed
