"""What every Gaussian model takes from moments: means, and variances that are safe to divide by."""

from typing import NamedTuple

import numpy as np

from tallybayes.tally.moments import Moments

VARIANCE_FLOOR = 1e-9  # relative to the column's own scale, so that no answer depends on its unit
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
    def of(cls, moments: Moments) -> "Spreads":
        centre, within, total = moments.spreads()
        weight, means, scatter = moments.by_column()
        scale = np.where(within > 0, within, np.where(total > 0, total, 1.0))
        return cls(total > 0, centre, within, scale, weight, np.where(weight > 0, means, centre), scatter)

    def variances(self, pooled: bool, floor: float) -> tuple[np.ndarray, np.ndarray]:
        """Maximum likelihood, floored. A lone row has no spread, and borrows the scale: also says where."""
        weight, scatter, lone = self.weight, self.scatter, self.weight <= 1
        if pooled:
            weight, scatter = weight.sum(axis=0, keepdims=True), scatter.sum(axis=0, keepdims=True)
            lone = self.weight.max(axis=0, keepdims=True) <= 1
        variances, least = scatter / np.where(weight > 0, weight, 1.0), floor * self.scale
        borrowed = (lone & (variances <= least)) | ~self.active
        return np.where(borrowed, self.scale, np.maximum(variances, least)), borrowed
