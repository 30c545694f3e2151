"""Each label against the rest, for long vectors, from one decomposition.

With T the scatter of all rows, the discriminant of a label against its rest points along T⁻¹ (μ_label − μ). So
one solve serves every label, and gives the least-squares fit of having it. That fit is the likelihood's joint view.
It shrinks towards 0 for a label that the features explain little of, as they do of a rare one. So the view against
the rest divides it by that share, R², and a label's own rows then score about the same whatever its size.
"""

from functools import cached_property

import numpy as np

from tallybayes.encoders.base import Contributions
from tallybayes.encoders.vectors import Vectors
from tallybayes.models.cholesky import Cholesky
from tallybayes.models.discriminant import DiscriminantLikelihood
from tallybayes.tally.gram import Gram

_GAIN = 15.0  # the log-odds between a fit of 0 and a fit of 1, before tuning
_SOFTENING = 0.05


class VectorRatios:
    def __init__(
        self, likelihood: DiscriminantLikelihood, by_label: Gram, total: Gram, weights: tuple[float, ...]
    ) -> None:
        self._views = [(ridge, True) for ridge in likelihood.ridges] + [
            (ridge, False) for ridge in likelihood.joint_ridges
        ]
        self._solved: dict[float, np.ndarray] = {}
        self._weights = weights
        self._total = total = total.folded()
        self._is_seen = total.seen > 0
        self._centre = total.sums[0] / (total.weights[0] or 1.0)
        self._targets = (by_label.sums - by_label.weights[:, None] * self._centre).T
        self._label_scatters = by_label.weights * (1 - by_label.weights / (total.weights[0] or 1.0))

    def by_view(self, x: Vectors) -> np.ndarray:
        scores = self._linear(self._known(x), self._slopes_by_view)
        return scores.reshape(len(scores), len(self._views), -1)

    def blended(self, x: Vectors) -> np.ndarray:
        if not any(self._weights):
            return np.zeros((x.shape[0], self._targets.shape[1]))
        return self._linear(self._known(x), self._blend)

    def contributions(self, x: Vectors, labels: np.ndarray) -> Contributions:
        if not any(self._weights):
            return [[] for _ in labels]
        x = self._known(x)
        return x.contributions(
            self._blend.T[labels], self._linear(x, self._blend)[np.arange(len(labels)), labels]
        )

    @cached_property
    def _slopes_by_view(self) -> np.ndarray:
        return np.hstack([self._slopes(*view) for view in self._views])

    @cached_property
    def _blend(self) -> np.ndarray:
        used = zip(self._views, self._weights, strict=True)
        return np.sum([weight * self._slopes(*view) for view, weight in used if weight], axis=0)

    def _slopes(self, ridge: float, is_scaled: bool) -> np.ndarray:
        if ridge not in self._solved:
            self._solved[ridge] = self._solve(ridge)
        slopes = self._solved[ridge]
        if not is_scaled:
            return _GAIN * slopes
        explained = np.einsum("dl,dl->l", slopes, self._targets) / np.maximum(self._label_scatters, 1e-9)
        return slopes * (_GAIN / (np.maximum(explained, 0.0) + _SOFTENING))

    def _solve(self, ridge: float) -> np.ndarray:
        while True:
            scatter = np.outer(self._total.sums[0], -self._centre)
            scatter += self._total.matrix
            np.einsum("ii->i", scatter)[:] += ridge
            try:
                return Cholesky(scatter).solve(self._targets)
            except np.linalg.LinAlgError:  # rounding has outgrown the ridge, as with huge weights
                ridge *= 10

    def _known(self, x: Vectors) -> Vectors:
        return x.only([self._is_seen[sources.slots] for sources in x.sources()])

    def _linear(self, x: Vectors, slopes: np.ndarray) -> np.ndarray:
        scores = np.empty((x.shape[0], slopes.shape[1]))
        for tile in x.tiles():
            np.matmul(x.values(tile).astype(float, copy=False), slopes, out=scores[tile])
        scores -= self._centre @ slopes
        scores[~x.present] = 0.0
        return scores
