"""Gaussian models of numeric columns: any number of views of one tally of moments."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from tallybayes.data.matrices import NUMBERS
from tallybayes.encoders.base import Contributions, InputType, Summary
from tallybayes.errors import TallyBayesError
from tallybayes.models.base import MAX_VIEWS, LeftOut, Likelihood, Scorer, blended, overflow_error, scoring
from tallybayes.models.covariance import covariances_of
from tallybayes.models.diagonal import DiagonalNormals
from tallybayes.models.multivariate import FullNormals
from tallybayes.models.spreads import VARIANCE_FLOOR, Spreads
from tallybayes.options import Options
from tallybayes.records import require, stored
from tallybayes.tally.dense import DenseTally
from tallybayes.tally.moments import DIAGONAL, FULL, POOLED, Moments, count_moments

DETERMINANT = "(determinant)"
SHARED = "shared"
PER_CLASS = "per_class"
LAYOUTS = {DIAGONAL: DIAGONAL, SHARED: POOLED, PER_CLASS: FULL}  # the least tally that each covariance needs
_STALE_TARGET = 10.0
MAX_COVARIANCE_CELLS = 1 << 29


@stored("gaussian_view")
class GaussianView(NamedTuple):
    covariance: str
    shrinkage: float = 0.0
    degrees_of_freedom: float = 0.0  # above 0, of Student's t in place of the normal

    @property
    def name(self) -> str:
        name = f"Gaussians, {self.covariance.replace('_', '-')} covariance"
        return f"{name}, shrinkage {self.shrinkage:g}" if self.shrinkage else name


@stored("gaussian_likelihood")
@dataclass(frozen=True)
class GaussianLikelihood(Likelihood[np.ndarray, Moments]):
    layout: str
    width: int
    views: tuple[GaussianView, ...] = scoring()  # the first is the density
    target: tuple[float, ...] | None = scoring(default=None)  # of shrinkage; if None, it follows the tally
    floor: float = scoring(default=VARIANCE_FLOOR)  # for diagonal views

    @property
    def takes(self) -> InputType:
        return InputType(NUMBERS, self.width)

    @property
    def view_count(self) -> int:
        return len(self.views)

    def new_tally(self) -> DenseTally[Moments]:
        self._check_size(1)
        return DenseTally(Moments.empty(self.layout, self.width))

    def count(self, x: np.ndarray, labels: np.ndarray, weights: np.ndarray, classes: int) -> Moments:
        self._check_size(classes if self.layout == FULL else 1)
        moments = count_moments(self.layout, x, labels, weights, classes)
        if not (moments.peak.sum() < 1e300 and np.abs(moments.mean).max() < 1e150):
            raise overflow_error(x)
        return moments

    def scorer(self, tally: DenseTally[Moments], weights: tuple[float, ...]) -> GaussianScorer:
        return GaussianScorer(self, tally, weights)

    def rescored(self, options: Options) -> Self:
        shrinkage = options.shrinkage
        if isinstance(shrinkage, str):  # as fitting chose it or, until then, a row for each column
            shrinkage = self.views[0].shrinkage or float(self.width)
        view = self.views[0]._replace(shrinkage=shrinkage)
        return replace(self, views=(view,), floor=max(options.var_smoothing, 1e-15))

    def settled(self, tally: DenseTally[Moments]) -> Self:
        """Fix what covariances shrink towards, so that adding or leaving out a row changes only that row's part."""
        if not any(view.shrinkage for view in self.views):
            return self
        spreads = Spreads.of(tally.value)
        # Zero means that too little was seen of the column, and leaves its target to follow the tally.
        target = np.where(spreads.within > 0, spreads.scale, 0.0)
        if self.target is not None:
            is_stale = np.array(self.target) > _STALE_TARGET * target  # as when a wild row has been forgotten
            if not is_stale.any():
                return self
            target = np.where(is_stale, target, self.target)
        return replace(self, target=tuple(target.tolist()))

    def unsettled(self) -> Self:
        return replace(self, target=None)

    def summaries(self, features: list[Summary], tally: object, weights: tuple[float, ...]) -> list[Summary]:
        return [
            {"name": view.name, "weight": weight} for view, weight in zip(self.views, weights, strict=True)
        ]

    def validate(self) -> None:
        require(
            self.layout in LAYOUTS.values() and min(self.width, self.floor) > 0, "a Gaussian is not valid"
        )
        require(0 < len(self.views) <= MAX_VIEWS, "a part has too many views, or none")
        for view in self.views:
            require(
                self.layout in (FULL, LAYOUTS[view.covariance]) and min(view[1:]) >= 0,
                "a covariance is not valid",
            )
        fits = self.target is None or (self.layout != DIAGONAL and len(self.target) == self.width)
        require(fits, "the shrinkage target has the wrong shape")

    def _check_size(self, matrices: int) -> None:
        if self.layout != DIAGONAL and matrices * self.width**2 > MAX_COVARIANCE_CELLS:
            raise TallyBayesError(
                f"the covariances of {self.width:,} columns would be over the limit of"
                f" {MAX_COVARIANCE_CELLS >> 27} GB: use Gaussian naive Bayes, or fewer columns"
            )


class GaussianScorer(Scorer[np.ndarray]):
    """log p(x|c) = −½ [(x − μ_c)ᵀ Σ_c⁻¹ (x − μ_c) + log |Σ_c| + d log 2π], with each view's own Σ."""

    def __init__(
        self, likelihood: GaussianLikelihood, tally: DenseTally[Moments], weights: tuple[float, ...]
    ) -> None:
        super().__init__(likelihood, tally, weights)
        moments = tally.value
        self.likelihood = likelihood
        self._moments = moments
        self.spreads = Spreads.of(moments)
        self._made: dict[GaussianView, DiagonalNormals | FullNormals] = {}
        self._used = [
            (self.normals(view), weight)
            for view, weight in zip(likelihood.views, weights, strict=True)
            if weight
        ]

    def normals(self, view: GaussianView) -> DiagonalNormals | FullNormals:
        if view not in self._made:
            diagonal = view.covariance == DIAGONAL
            self._made[view] = (
                DiagonalNormals(self.spreads, self.likelihood.floor) if diagonal else self._full(view)
            )
        return self._made[view]

    def view_log_likelihoods(self, x: np.ndarray) -> np.ndarray:
        return np.stack([self.normals(view).log_likelihood(x) for view in self.likelihood.views], axis=1)

    def log_likelihood(self, x: np.ndarray, exact: bool) -> np.ndarray:
        if self.weights == (1.0,):
            return self._used[0][0].log_likelihood(x, exact)
        scores = np.zeros((len(x), len(self.spreads.means)))
        for normals, weight in self._used:
            scores += weight * normals.log_likelihood(x, exact)
        return scores

    def left_out(self, x: np.ndarray, left_out: LeftOut, by_view: bool) -> tuple[np.ndarray, np.ndarray]:
        views = self.likelihood.views
        by_views, flags = zip(*(self.normals(view).left_out(x, left_out) for view in views), strict=True)
        scores = np.stack(by_views, axis=1) if len(views) > 1 else by_views[0][:, None]
        target_drifts = self.likelihood.target is None and any(view.shrinkage for view in views)
        return scores if by_view else blended(scores, self.weights), np.any(flags, axis=0) | target_drifts

    def contributions(self, x: np.ndarray, first: np.ndarray, second: np.ndarray) -> Contributions:
        by_column = np.zeros(x.shape)
        determinants = np.zeros(len(x))
        for normals, weight in self._used:
            ours, our_rest = normals.contributions(x, first)
            theirs, their_rest = normals.contributions(x, second)
            by_column += weight * (ours - theirs)
            determinants += weight * (our_rest - their_rest)
        columns: Any = by_column.tolist()
        if all(view.covariance == SHARED for view in self.likelihood.views):
            return list(map(enumerate, columns))
        return [
            chain(enumerate(row), [(DETERMINANT, rest)])
            for row, rest in zip(columns, determinants.tolist(), strict=True)
        ]

    def log_density(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        density = self.normals(self.likelihood.views[0]._replace(degrees_of_freedom=0.0)).log_likelihood(x)
        return density, np.count_nonzero((x == x) & self.spreads.active, axis=1)

    def left_out_log_density(self, x: np.ndarray, left_out: LeftOut) -> tuple[np.ndarray, np.ndarray]:
        view = self.likelihood.views[0]._replace(degrees_of_freedom=0.0)
        density, _ = self.normals(view).left_out(x, left_out)
        if view.shrinkage and view.covariance != DIAGONAL:
            density -= self._owed_to_target(x, left_out, view)[:, None]
        return density, np.count_nonzero((x == x) & self.spreads.active, axis=1)

    def draw(self, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.normals(self.likelihood.views[0]).draw(labels, rng)

    @cached_property
    def pooled(self) -> FullNormals:
        """With one covariance for all classes, whichever the model has."""
        return self._full(GaussianView(SHARED, self.likelihood.views[0].shrinkage))

    @property
    def _target(self) -> np.ndarray:
        target = self.spreads.scale if self.likelihood.target is None else np.array(self.likelihood.target)
        return np.where(target > 0, target, self.spreads.scale)

    def _owed_to_target(self, x: np.ndarray, left_out: LeftOut, view: GaussianView) -> np.ndarray:
        """Return about how much of each left-out row's log-density comes from its having widened the target.

        In a skewed column one row can make nearly all of the variance. A new row gets no such help, so
        without this the learnt rows would seem far more typical than new ones.
        """
        spreads = self.spreads
        labels = left_out.labels
        held = spreads.weight[labels]
        rest = held - left_out.weights[:, None]
        stretch = np.where(rest > 1e-9 * held, held / np.maximum(rest, 1e-300), 0.0)
        squares = np.nan_to_num(x - spreads.means[labels]) ** 2 * stretch * spreads.active
        lost = squares * left_out.weights[:, None]
        whole = spreads.scatter.sum(axis=0)
        kept = 1 - lost / np.where(whole > 0, whole, np.inf)
        kept = np.where(kept > 1e-9, kept, 1.0)  # a column that only this row varies would be ignored
        is_shared = view.covariance == SHARED
        scatter = np.maximum((whole if is_shared else spreads.scatter[labels]) - lost, 0.0)
        rows = view.shrinkage + (spreads.weight.sum(axis=0) - held + rest if is_shared else rest)
        helped = (scatter + view.shrinkage * self._target) / rows
        unhelped = (scatter + view.shrinkage * self._target * kept) / rows
        return (squares * stretch * (1 / unhelped - 1 / helped) + np.log(unhelped / helped)).sum(axis=1) / 2

    def _full(self, view: GaussianView) -> FullNormals:
        shared = view.covariance == SHARED
        covariances = covariances_of(self._moments, self.spreads, shared, view.shrinkage, self._target)
        return FullNormals(self.spreads, covariances, shared, view.degrees_of_freedom)
