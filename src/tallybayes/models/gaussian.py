"""Gaussian models of numeric columns: any number of views of one tally of moments."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from tallybayes.data.matrices import NUMBERS
from tallybayes.errors import TallyBayesError
from tallybayes.models.covariance import covariances_of
from tallybayes.models.diagonal import DiagonalNormals
from tallybayes.models.multivariate import FullNormals
from tallybayes.models.parts import Contributions, blended, overflow_error, scoring
from tallybayes.models.spreads import VARIANCE_FLOOR, Spreads
from tallybayes.models.term_scores import LeftOut
from tallybayes.tally.dense import DenseTally
from tallybayes.tally.moments import DIAGONAL, FULL, POOLED, Moments, count_moments

DETERMINANT = "(determinant)"
SHARED = "shared"
PER_CLASS = "per_class"
LAYOUTS = {DIAGONAL: DIAGONAL, SHARED: POOLED, PER_CLASS: FULL}  # the least tally that each covariance needs
MAX_COVARIANCE_CELLS = 1 << 29


class GaussianView(NamedTuple):
    covariance: str
    shrinkage: float = 0.0
    tails: float = 0.0


@dataclass(frozen=True)
class GaussianModel:
    layout: str
    width: int
    views: tuple[GaussianView, ...] = scoring()  # the first is the density
    weights: tuple[float, ...] = scoring(default=(1.0,))
    target: tuple[float, ...] | None = scoring(default=None)  # of shrinkage; if None, it follows the tally
    floor: float = scoring(default=VARIANCE_FLOOR)  # for diagonal views

    @property
    def takes(self) -> tuple[str, int]:
        return NUMBERS, self.width

    def new_tally(self) -> DenseTally[Moments]:
        self._check_size(1)
        return DenseTally(Moments.empty(self.layout, self.width))

    def count(self, x: np.ndarray, labels: np.ndarray, weights: np.ndarray, classes: int) -> Moments:
        self._check_size(classes if self.layout == FULL else 1)
        moments = count_moments(self.layout, x, labels, weights, classes)
        if not (moments.peak.sum() < 1e300 and np.abs(moments.mean).max() < 1e150):
            raise overflow_error(x)
        return moments

    def scorer(self, tally: DenseTally[Moments]) -> "GaussianScorer":
        return GaussianScorer(self, tally.value)

    def _check_size(self, matrices: int) -> None:
        if self.layout != DIAGONAL and matrices * self.width**2 > MAX_COVARIANCE_CELLS:
            raise TallyBayesError(
                f"the covariances of {self.width:,} columns would be over the limit of"
                f" {MAX_COVARIANCE_CELLS >> 27} GB: use Gaussian naive Bayes, or fewer columns"
            )


class GaussianScorer:
    def __init__(self, model: GaussianModel, moments: Moments) -> None:
        self.model = model
        self._moments = moments
        self.spreads = Spreads.of(moments)
        self._made: dict[GaussianView, DiagonalNormals | FullNormals] = {}
        self._used = [
            (self.normals(view), weight)
            for view, weight in zip(model.views, model.weights, strict=True)
            if weight
        ]

    def normals(self, view: GaussianView) -> DiagonalNormals | FullNormals:
        if view not in self._made:
            diagonal = view.covariance == DIAGONAL
            self._made[view] = (
                DiagonalNormals(self.spreads, self.model.floor) if diagonal else self._full(view)
            )
        return self._made[view]

    def evidence(self, x: np.ndarray, whole: bool) -> np.ndarray:
        if self.model.weights == (1.0,):
            return self._used[0][0].log_likelihood(x, whole)
        evidence = np.zeros((len(x), len(self.spreads.means)))
        for normals, weight in self._used:
            evidence += weight * normals.log_likelihood(x, whole)
        return evidence

    def left_out(self, x: np.ndarray, left_out: LeftOut, by_view: bool) -> tuple[np.ndarray, np.ndarray]:
        scores, flags = zip(
            *(self.normals(view).left_out(x, left_out) for view in self.model.views), strict=True
        )
        evidence = np.stack(scores, axis=1) if len(scores) > 1 else scores[0][:, None]
        drifting = self.model.target is None and any(view.shrinkage for view in self.model.views)
        return evidence if by_view else blended(evidence, self.model.weights), np.any(
            flags, axis=0
        ) | drifting

    def contributions(self, x: np.ndarray, first: np.ndarray, second: np.ndarray) -> Contributions:
        by_column = np.zeros(x.shape)
        determinants = np.zeros(len(x))
        for normals, weight in self._used:
            (ours, our_rest) = normals.contributions(x, first)
            (theirs, their_rest) = normals.contributions(x, second)
            by_column += weight * (ours - theirs)
            determinants += weight * (our_rest - their_rest)
        columns: Any = by_column.tolist()
        if all(view.covariance == SHARED for view in self.model.views):
            return list(map(enumerate, columns))
        return [
            chain(enumerate(row), [(DETERMINANT, rest)])
            for row, rest in zip(columns, determinants.tolist(), strict=True)
        ]

    def log_density(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        density = self.normals(self.model.views[0]._replace(tails=0.0)).log_likelihood(x)
        return density, np.count_nonzero((x == x) & self.spreads.active, axis=1)

    def draw(self, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.normals(self.model.views[0]).draw(labels, rng)

    @cached_property
    def pooled(self) -> FullNormals:
        """With one covariance for all classes, whichever the model has."""
        return self._full(GaussianView(SHARED, self.model.views[0].shrinkage))

    def _full(self, view: GaussianView) -> FullNormals:
        target = self.spreads.scale if self.model.target is None else np.array(self.model.target)
        target = np.where(target > 0, target, self.spreads.scale)
        shared = view.covariance == SHARED
        covariances = covariances_of(self._moments, self.spreads, shared, view.shrinkage, target)
        return FullNormals(self.spreads, covariances, shared, view.tails)
