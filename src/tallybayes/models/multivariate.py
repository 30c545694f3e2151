"""Gaussians with a full covariance, shared or by class. Missing cells are marginalised exactly."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from tallybayes.kernels import summing_kernel
from tallybayes.models.base import LeftOut, by_class, overflow_error
from tallybayes.models.covariance import Covariances
from tallybayes.models.marginals import fill, marginalise
from tallybayes.models.spreads import LOG_TWO_PI, Spreads

_TILE_CELLS = 1 << 16  # whitened cells at a time: they must stay in the processor's cache
_NARROWEST_BAND = 10
_NEAR_ORIGIN = 1e4  # squared, in units of the spread: up to here, centring would gain no digit that matters
_CANCELLED = 1e-5
_FIRST_ROWS = 64


class FullNormals:
    """With `degrees_of_freedom` above 0, distances are judged as by Student's t with that many degrees of freedom."""

    def __init__(
        self, spreads: Spreads, covariances: Covariances, shared: bool, degrees_of_freedom: float
    ) -> None:
        self._spreads = spreads
        self.covariances = covariances
        self._shared = shared
        self._degrees_of_freedom = degrees_of_freedom
        self.means = np.ascontiguousarray(spreads.means)
        whiteners = covariances.whiteners
        near = (np.square(whiteners @ spreads.centre).sum(axis=1) < _NEAR_ORIGIN).all()
        self._origin = None if near else spreads.centre
        centred = self.means if near else self.means - spreads.centre
        self._anchors = (whiteners @ centred[:, :, None])[:, :, 0]  # the means, whitened
        if shared:
            self._slopes = np.ascontiguousarray((self._anchors @ whiteners[0]).T)
            self._offsets = -np.square(self._anchors).sum(axis=1) / 2

    def linear(self, priors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With a shared covariance, `x @ slopes.T + offsets` is the log-likelihood less that at the overall mean."""
        slopes = self._slopes.T - priors @ self._slopes.T
        return slopes, -((self.means + priors @ self.means) * slopes).sum(axis=1) / 2

    def log_likelihood(self, x: np.ndarray, exact: bool = True) -> np.ndarray:
        # Rows with missing cells need their distances, and the first rows show whether most will.
        has_missing = len(x) > _FIRST_ROWS and np.isnan(x[:_FIRST_ROWS]).any(axis=1).mean() > 0.5
        if exact or has_missing or self._degrees_of_freedom or not self._shared:
            return self._from_distances(*self._distances(x))
        with np.errstate(invalid="ignore", over="ignore"):
            if len(self.means) == 2:  # their difference is enough, and a product with a vector is far quicker
                scores = np.zeros((len(x), 2))
                scores[:, 1] = self._centred(x) @ (self._slopes[:, 1] - self._slopes[:, 0])
            else:
                scores = self._centred(x) @ self._slopes
        scores += self._offsets
        if len(incomplete := _incomplete_rows(scores)):
            scores[incomplete] = self.log_likelihood(x[incomplete])
        return scores

    def left_out(self, x: np.ndarray, left_out: LeftOut) -> tuple[np.ndarray, np.ndarray]:
        """By the Sherman-Morrison formula and the matrix determinant lemma."""
        squares, log_dets, observed = self._distances(x)
        labels, weight = left_out
        each = np.arange(len(x))
        group = 0 * labels if self._shared else labels
        held = self._spreads.weight.max(axis=1)[labels]
        rows = self.covariances.rows[group]
        emptied = held - weight <= 1e-9 * held
        weight = np.where(emptied, 0.0, weight)
        held = np.where(emptied, 1.0, held)
        rows = np.where(rows > 0, rows, 1.0)
        stretch = held / (held - weight)
        kept = 1 - weight / rows
        pull = weight * stretch / rows
        true_squares = squares[each, labels]
        slack = 1 - pull * true_squares
        inexact = emptied | (slack < _CANCELLED) | ~self.covariances.regular.all()
        inexact |= observed[:, 0] < self._spreads.active.sum()
        slack = np.maximum(slack, _CANCELLED)
        if self._shared:
            crossed = (squares + true_squares[:, None] - self._between[labels]) / 2
            squares += crossed * crossed * (pull / slack)[:, None]
            squares *= kept[:, None]
        else:
            log_dets = log_dets + np.zeros_like(squares)
            log_dets[each, labels] += np.log(slack) - observed[:, 0] * np.log(kept)
        squares[each, labels] = kept * stretch * stretch * true_squares / slack
        return self._from_distances(squares, log_dets, observed), inexact

    def contributions(self, x: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's log-likelihood under its label: by column, and the determinant's term."""
        by_column = np.empty(x.shape)
        determinants = np.empty(len(x))
        observed = self._observed(x)
        for label, rows in by_class(labels):
            group = 0 if self._shared else label
            filled, log_dets = self.residuals(x[rows], self.means[label : label + 1], group)
            whitener = self.covariances.whiteners[group]
            by_column[rows] = filled[:, 0] * (filled[:, 0] @ whitener.T @ whitener) * (x[rows] == x[rows])
            determinants[rows] = -(log_dets + observed[rows, 0] * LOG_TWO_PI) / 2
        squares = np.maximum(by_column.sum(axis=1, keepdims=True), 1e-300)
        return by_column * (
            self._from_distances(squares.copy(), 0.0, 0 * observed, observed) / squares
        ), determinants

    def covariances_along(self, directions: np.ndarray) -> np.ndarray:
        return directions.T @ self.covariances.matrices @ directions

    def draw(self, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        drawn = np.empty((len(labels), self.means.shape[1]))
        for label, rows in by_class(labels):
            root = self.covariances.roots[0 if self._shared else label]
            drawn[rows] = rng.standard_normal((len(rows), len(root))) @ root.T + self.means[label]
        return drawn

    def residuals(self, x: np.ndarray, means: np.ndarray, group: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows less each mean, with missing cells at their expectation; and log |Σ| of the observed cells."""
        filled = np.empty((len(x), len(means), x.shape[1]))
        log_dets = np.full(len(x), self.covariances.log_dets[group])
        steps = filled.size + int(np.isnan(x).sum()) * x.shape[1] * len(means)
        fill(steps, x, means, self._precisions[group], self._spreads.active, filled, log_dets)
        return filled, log_dets

    @cached_property
    def _precisions(self) -> np.ndarray:
        return self.covariances.whiteners.swapaxes(1, 2) @ self.covariances.whiteners

    @cached_property
    def _between(self) -> np.ndarray:
        """Squared distances between the means."""
        between = np.empty((len(self.means), len(self.means)))
        _squared_distances(
            between.size * self.means.shape[1], self._anchors.T[:, None].copy(), self._anchors, between
        )
        return between

    def _centred(self, x: np.ndarray) -> np.ndarray:
        return x.astype(float, copy=False) if self._origin is None else x - self._origin

    @cached_property
    def _stacked(self) -> np.ndarray:
        """The whiteners' first rows, then their second rows, and so on."""
        return self.covariances.whiteners.swapaxes(0, 1).reshape(-1, self.means.shape[1])

    def _whitened(self, x: np.ndarray) -> np.ndarray:
        """Columns × covariances × rows. Whiteners are triangular, so working in bands skips most of their zeros."""
        rows, width = x.shape
        groups = len(self.covariances.whiteners)
        centred = self._centred(x).T
        white = np.empty((width * groups, rows))
        band = width if rows < 32 else max(_NARROWEST_BAND, width // 8)
        for start in range(0, width, band):
            outputs = slice(start * groups, (start + band) * groups)
            inputs = slice(start + band)
            np.matmul(self._stacked[outputs, inputs], centred[inputs], out=white[outputs])
        return white.reshape(width, groups, rows)

    def _observed(self, x: np.ndarray) -> np.ndarray:
        return ((x == x) & self._spreads.active).sum(axis=1, keepdims=True)

    def _distances(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Squared Mahalanobis distances, with what broadcasts to them: log |Σ|, and the cells observed."""
        squares = np.empty((len(x), len(self.means)))
        log_dets = self.covariances.log_dets[None]
        tiles = _tiles(len(x), len(self._stacked))
        with np.errstate(invalid="ignore", over="ignore"):
            for tile in tiles:
                self._complete_distances(x[tile], squares[tile])
                if len(_incomplete_rows(squares[tile])):
                    break
            else:
                return squares, log_dets, self._spreads.active.sum(keepdims=True)[None]
            # Where some rows have missing cells, later ones are likely to.
            log_dets = log_dets.repeat(len(x), axis=0)
            for rest in (tile, *tiles):
                self._marginal_distances(x[rest], squares[rest], log_dets[rest])
        if len(_incomplete_rows(squares)):
            raise overflow_error(x)
        observed = self._observed(x)
        return squares, log_dets * (observed > 0), observed

    def _complete_distances(self, x: np.ndarray, squares: np.ndarray) -> None:
        _squared_distances(squares.size * x.shape[1], self._whitened(x), self._anchors, squares)

    def _marginal_distances(self, x: np.ndarray, squares: np.ndarray, log_dets: np.ndarray) -> None:
        """Measure rows with any value in their missing cells, and take away what those cells added."""
        missing = x != x
        filled = np.where(missing, self._spreads.centre, x)
        self._complete_distances(filled, squares)
        missing &= self._spreads.active
        filled -= self._spreads.centre
        cancelled = np.zeros(len(x), bool)
        steps = len(x) + int(missing.sum()) * (x.shape[1] + len(self.means)) * len(self._precisions)
        marginalise(steps, filled, missing, self._precisions, self._pulls, squares, log_dets, cancelled)
        if not len(rows := cancelled.nonzero()[0]):
            return
        for group, whitener in enumerate(self.covariances.whiteners):
            classes = slice(None) if self._shared else slice(group, group + 1)
            for tile in _tiles(len(rows), self.means[classes].size):
                residuals, log_dets[rows[tile], group] = self.residuals(
                    x[rows[tile]], self.means[classes], group
                )
                white = (residuals.reshape(-1, x.shape[1]) @ whitener.T).reshape(residuals.shape)
                squares[rows[tile], classes] = np.einsum("rcd,rcd->rc", white, white)

    @cached_property
    def _pulls(self) -> np.ndarray:
        """Σ⁻¹ times each class's centred mean, columns × classes."""
        centred = self.means - self._spreads.centre
        return np.ascontiguousarray((self._precisions @ centred[:, :, None])[:, :, 0].T)

    def _from_distances(
        self,
        squares: np.ndarray,
        log_dets: np.ndarray | float,
        observed: np.ndarray,
        spanned: np.ndarray | None = None,
    ) -> np.ndarray:
        if self._degrees_of_freedom:
            squares = (self._degrees_of_freedom + (observed if spanned is None else spanned)) * np.log1p(
                squares / self._degrees_of_freedom
            )
        squares += log_dets + observed * LOG_TWO_PI
        squares *= -0.5
        return squares


def _tiles(rows: int, width: int) -> Iterator[slice]:
    step = max(_TILE_CELLS // width, 256)
    return (slice(start, start + step) for start in range(0, rows, step))


def _incomplete_rows(scores: np.ndarray) -> np.ndarray:
    """A missing cell spoils its row's scores, which is cheaper to notice than to look for."""
    with np.errstate(invalid="ignore", over="ignore"):
        return (
            np.zeros(0, int)
            if math.isfinite(scores.sum())
            else (~np.isfinite(scores).all(axis=1)).nonzero()[0]
        )


@summing_kernel
def _squared_distances(white: np.ndarray, anchors: np.ndarray, out: np.ndarray) -> None:
    totals = np.empty(len(out))
    for label in range(len(anchors)):
        group = np.uint64(min(label, white.shape[1] - 1))
        for row in range(len(out)):
            totals[row] = 0.0
        for column in range(len(white)):
            anchor = anchors[label, column]
            for row in range(len(out)):
                totals[row] += (white[column, group, row] - anchor) ** 2
        for row in range(len(out)):
            out[row, label] = totals[row]
