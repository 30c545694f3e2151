"""The tally of numbers: weights, means and centred scatter, in float64.

They combine by the update of Chan, Golub and LeVeque (1979), written once for every layout:

| layout | weight | mean | scatter |
| --- | --- | --- | --- |
| diagonal | classes × d | classes × d | classes × d |
| full, complete rows | classes × 1 × 1 | classes × d × 1 | classes × d × d |
| full, with missing cells | classes × d × d | classes × d × d | classes × d × d |

With missing cells, entry (j, k) is about column j over the rows that also have column k. Pooled moments
keep a single scatter matrix, the sum over classes.
"""

import itertools
from typing import NamedTuple

import numpy as np

from tallybayes.errors import ColumnError, TallyError
from tallybayes.kernels import kernel
from tallybayes.records import require
from tallybayes.tally.arithmetic import by_label, impossible_removal, remainder, renumbered
from tallybayes.tally.stored import Arrays, array_fields, check_arrays

DIAGONAL = "diagonal"
POOLED = "pooled"
FULL = "full"
EPSILON = float(np.finfo(float).eps)
_PRECISION = 1e-8  # relative: what a variance must keep through a removal
_LOST_PRECISION = (
    "cannot forget these rows: they so dominate the spread of {} that what is left would lose its precision."
    " Fit again on the rows that remain"
)

U = np.uint64  # an unsigned index spares Numba its test for negative ones


class Moments(NamedTuple):
    layout: str
    weight: np.ndarray
    mean: np.ndarray
    scatter: np.ndarray
    peak: np.ndarray  # the largest that the scatter's diagonal has been, which bounds its rounding error

    @classmethod
    def empty(cls, layout: str, columns: int) -> Moments:
        none = np.zeros((0, columns))
        if layout == DIAGONAL:
            return cls(layout, none, none, none, none)
        scatter = np.zeros((int(layout == POOLED), columns, columns))
        return cls(layout, np.zeros((0, 1, 1)), none[:, :, None], scatter, _diagonal(scatter))

    @property
    def has_missing(self) -> bool:
        """Whether the full layout has had to take in missing cells."""
        return self.layout != DIAGONAL and self.weight.shape[1] > 1

    def by_column(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each column's own weight and mean (classes × d) and scatter (classes or 1 × d)."""
        return tuple(  # type: ignore[return-value]
            _diagonal(array, self.peak.shape[1]) for array in (self.weight, self.mean, self.scatter)
        )

    def spreads(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each column's overall mean, variance within classes and total variance (0 if it is constant)."""
        weight, mean, scatter = self.by_column()
        rows = np.maximum(weight.sum(axis=0), np.finfo(float).tiny)
        centre = (weight * mean).sum(axis=0) / rows
        within = scatter.sum(axis=0) / rows
        total = within + (weight * (mean - centre) ** 2).sum(axis=0) / rows
        noise = (8 * EPSILON * centre) ** 2 + (64 * EPSILON) ** 2 * self.peak.sum(axis=0) / rows
        return centre, within * (within > noise), total * (total > noise)

    def plus(self, more: Moments) -> Moments:
        if not self.weight.any():
            return more
        weight = self.weight + more.weight
        delta = more.mean - self.mean
        share = _ratio(more.weight, weight)
        scatter = self.scatter + more.scatter
        scatter += self._outer(delta, self.weight * share)
        peak = np.maximum(np.maximum(self.peak, more.peak), _diagonal(scatter))
        return Moments(self.layout, weight, self.mean + delta * share, scatter, peak)

    def minus(self, less: Moments) -> Moments:
        weight = remainder(self.weight, less.weight)
        delta = less.mean - self.mean
        share = _ratio(less.weight, weight)
        scatter = self.scatter - less.scatter - self._outer(delta, self.weight * share)
        left = Moments(self.layout, weight, (self.mean - delta * share) * (weight > 0), scatter, self.peak)
        # Far from the origin, the means' own rounding reaches the scatter too.
        drift = _diagonal(np.abs(delta * self.mean) * self.weight * share, self.peak.shape[1])
        noise = 64 * EPSILON * (self.peak + self._by_scatter(drift))
        # A class that is taken away whole must be taken from where it lies.
        reach = _diagonal(delta**2 * less.weight * (weight == 0), self.peak.shape[1])
        blur = _diagonal(self.weight * (1e-12 * self.mean) ** 2, self.peak.shape[1])
        if (_diagonal(scatter) < -1e3 * noise).any() or (reach > _PRECISION * self.peak + blur).any():
            raise impossible_removal()
        return left._settled(noise)

    def renumbered(self, places: np.ndarray, classes: int) -> Moments:
        weight = renumbered(self.weight, places, classes)
        mean = renumbered(self.mean, places, classes)
        if self.layout == POOLED:
            return self._replace(weight=weight, mean=mean)
        return Moments(self.layout, weight, mean, *(renumbered(array, places, classes) for array in self[3:]))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return array_fields(self)

    def from_arrays(self, arrays: Arrays, class_weights: np.ndarray) -> Moments:
        check_arrays(arrays, self.to_arrays(), signed=("mean", "scatter"))
        classes = len(class_weights)
        width = self.peak.shape[1]
        groups = 1 if self.layout == POOLED else classes
        scatter = [(groups, width, width), (groups, width)]
        full = [[(classes, 1, 1), (classes, width, 1), *scatter], [(classes, width, width)] * 2 + scatter]
        allowed = [[(classes, width)] * 4] if self.layout == DIAGONAL else full
        moments = Moments(self.layout, **arrays)
        require([array.shape for array in moments[1:]] in allowed, "the moments have the wrong shape")
        return moments

    def _outer(self, delta: np.ndarray, weight: np.ndarray) -> np.ndarray:
        if self.layout == DIAGONAL:
            return delta * delta * weight
        if self.layout == POOLED and delta.shape[2] == 1:
            return ((delta * weight)[:, :, 0].T @ delta[:, :, 0])[None]
        return self._by_scatter(delta * delta.swapaxes(1, 2) * weight)

    def _by_scatter(self, by_class: np.ndarray) -> np.ndarray:
        return by_class.sum(axis=0, keepdims=True) if self.layout == POOLED else by_class

    def _settled(self, noise: np.ndarray) -> Moments:
        """After a removal: zero the scatter that is rightly zero, and refuse if any other is unreliable."""
        weight, _, scatter = self.by_column()
        rows = self._by_scatter(weight)
        lone = self._by_scatter(weight > 1) == 0
        vanished = scatter <= noise
        if (scatter[rows == 0] > 1e3 * noise[rows == 0]).any():
            raise impossible_removal()
        kept = ~vanished & (rows > 0)
        scatter_mask = kept if self.layout == DIAGONAL else kept[:, :, None] & kept[:, None, :]
        settled = self._replace(scatter=self.scatter * scatter_mask, peak=self.peak * (rows > 0))
        # A vanished scatter may have been lost instead. That can't be so for a lone row, whose mean need
        # only be sound; and it doesn't matter when the noise is nothing beside the column's other spread.
        _, within, total = settled._replace(peak=0 * self.peak).spreads()
        scale = np.where(within > 0, within, total)
        sound_mean = (EPSILON**2 * self.peak <= _PRECISION**2 * scale) | (scale <= noise * EPSILON)
        harmless = np.where(lone, sound_mean, EPSILON * self.peak <= _PRECISION * rows * scale)
        # Had a spread been lost, the classes' means would still differ by more than rounding.
        harmless |= (scale <= noise * EPSILON) & (np.count_nonzero(weight, axis=0) > 1)
        lost = np.where(vanished, ~harmless, EPSILON * self.peak > _PRECISION * scatter) & (rows > 0)
        if lost.any():
            raise ColumnError(int(lost.any(axis=0).argmax()), _LOST_PRECISION, TallyError)
        return settled


def count_moments(
    layout: str, values: np.ndarray, labels: np.ndarray, weights: np.ndarray, classes: int
) -> Moments:
    """The moments of C-ordered rows, in which NaN is a missing cell. Infinity makes the scatter non-finite."""
    weight, origin, first, second = np.zeros((4, classes, values.shape[1]))
    _sum_powers(2 * values.size, values, labels, weights, weight, origin, first, second)
    with np.errstate(invalid="ignore", over="ignore"):
        offset = _ratio(first, weight)
        mean = origin + offset
        scatter = np.maximum(second - first * offset, 0.0)
    if layout == DIAGONAL or not np.isfinite(scatter).all():
        return Moments(layout, weight, mean, scatter, scatter)

    order = by_label(labels, classes)
    centred = np.empty(values.shape)
    missing_count = _centre(values.size, values, order, labels, weights, mean, centred)
    bounds = np.append(0, np.bincount(labels, minlength=classes).cumsum()).tolist()
    groups = [slice(start, end) for start, end in itertools.pairwise(bounds)]
    if missing_count:
        observed = (values == values)[order] * np.sqrt(weights[order])[:, None]
        weight = np.array([observed[group].T @ observed[group] for group in groups])
        first = np.array([centred[group].T @ observed[group] for group in groups])
        offset = _ratio(first, weight)
        mean = mean[:, :, None] + offset
        excess = first.swapaxes(1, 2) * offset
    else:
        weight = weight[:, :1, None]
        mean = mean[:, :, None]
    groups = [slice(None)] if layout == POOLED else groups
    scatter = np.empty((len(groups), values.shape[1], values.shape[1]))
    for group, product in zip(groups, scatter, strict=True):
        np.matmul(centred[group].T, centred[group], out=product)
    if missing_count:
        scatter -= excess.sum(axis=0) if layout == POOLED else excess
    return Moments(layout, weight, mean, scatter, _diagonal(scatter).copy())


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, np.inf)


def _diagonal(array: np.ndarray, columns: int | None = None) -> np.ndarray:
    if array.ndim == 2:
        return array
    if columns is not None:
        array = np.broadcast_to(array, (len(array), columns, columns))
    return array.diagonal(axis1=1, axis2=2)


@kernel
def _sum_powers(
    values: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    total: np.ndarray,
    origin: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
) -> None:
    """Sums about each class's first value, which keeps a large offset out and a constant column exact."""
    complete = np.zeros(len(total))  # the weight of each class's rows that lack nothing
    for row in range(len(values)):
        label = U(labels[row])
        weight = weights[row]
        missing_count = 0
        if complete[label] == 0:
            for column in range(values.shape[1]):
                if total[label, column] == 0 and values[row, column] == values[row, column]:
                    origin[label, column] = values[row, column]
        for column in range(values.shape[1]):
            value = np.float64(values[row, column])
            step = value - origin[label, column]
            step = step if value == value else 0.0
            missing_count += value != value
            first[label, column] += weight * step
            second[label, column] += weight * step * step
        complete[label] += 0.0 if missing_count else weight
        for column in range(values.shape[1] if missing_count else 0):
            total[label, column] += weight * (values[row, column] == values[row, column])
    for index in range(len(total)):
        for column in range(values.shape[1]):
            total[index, column] += complete[index]


@kernel
def _centre(
    values: np.ndarray,
    order: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    means: np.ndarray,
    out: np.ndarray,
) -> int:
    """Rows in `order`, less their class's mean, times √weight, with 0 where missing. Counts the missing."""
    missing_count = 0
    for place in range(len(order)):
        row = U(order[place])
        label = U(labels[row])
        root = np.sqrt(weights[row])
        for column in range(values.shape[1]):
            step = values[row, column] - means[label, column]
            missing_count += step != step
            out[place, column] = root * step if step == step else 0.0
    return missing_count
