"""What every Gaussian model takes from moments: means, and variances that are safe to divide by."""

from typing import NamedTuple

import numpy as np

from tallybayes.tally.moments import Moments

VARIANCE_FLOOR = 1e-9  # relative to the column's own scale, so that no answer depends on its unit
CONSTANT = 1e-18  # a variance this small, relative to that scale, is only rounding
LOG_TWO_PI = float(np.log(2 * np.pi))


class Spreads(NamedTuple):
    active: np.ndarray  # columns that vary; a constant one says nothing, and is ignored
    centre: np.ndarray
    within: np.ndarray  # the variance within classes
    scale: np.ndarray  # that, or failing it the total variance, or 1 if inactive
    weight: np.ndarray  # classes × columns
    means: np.ndarray  # classes × columns; the centre where a class has no value
    scatter: np.ndarray  # classes (or 1, if pooled) × columns

    @classmethod
    def of(cls, moments: Moments) -> Spreads:
        centre, within, total = moments.spreads()
        weight, means, scatter = moments.by_column()
        scale = np.where(within > 0, within, np.where(total > 0, total, 1.0))
        return cls(total > 0, centre, within, scale, weight, np.where(weight > 0, means, centre), scatter)

    def variances(self, pooled: bool, floor: float) -> tuple[np.ndarray, np.ndarray]:
        """Maximum likelihood, floored, and where the scale was borrowed instead.

        A class that is constant in a column would rule out every other value. So it borrows the spread that one
        more row would give it, which for a lone row is the whole scale.
        """
        weight = self.weight
        scatter = self.scatter
        rows = self.weight
        if pooled:
            rows = weight.max(axis=0, keepdims=True)
            weight = weight.sum(axis=0, keepdims=True)
            scatter = scatter.sum(axis=0, keepdims=True)
        variances = scatter / np.where(weight > 0, weight, 1.0)
        borrowed = variances <= CONSTANT * self.scale
        if pooled:  # a column that is constant in every class parts them perfectly
            borrowed &= rows <= 1
        variances = np.where(borrowed, self.scale / np.maximum(rows, 1.0), variances)
        floored = np.maximum(variances, floor * self.scale)
        return np.where(self.active, floored, self.scale), borrowed | ~self.active
