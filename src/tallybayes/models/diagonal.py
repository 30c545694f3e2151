"""Gaussians with independent columns, for Gaussian naive Bayes."""

import math

import numpy as np

from tallybayes.kernels import kernel, summing_kernel
from tallybayes.models.base import LeftOut, overflow_error
from tallybayes.models.spreads import LOG_TWO_PI, Spreads

U = np.uint64  # an unsigned index spares Numba its test for negative ones
_CANCELLED = 1e-6  # relative: a scatter that shrinks this far has too few digits left


class DiagonalNormals:
    def __init__(self, spreads: Spreads, floor: float) -> None:
        self._spreads = spreads
        self._floor = floor
        self.means = np.ascontiguousarray(spreads.means)
        self.variances, self._borrowed = spreads.variances(False, floor)
        self._precisions = spreads.active / self.variances
        self._log_dets = spreads.active * (np.log(self.variances) + LOG_TWO_PI)
        self._constants = self._log_dets.sum(axis=1)

    def log_likelihood(self, x: np.ndarray, exact: bool = True) -> np.ndarray:
        out = np.empty((len(x), len(self.means)))
        tables = self.means, self._precisions, self._log_dets, self._constants
        if not _score(x.size * len(self.means), x, *tables, out):
            raise overflow_error(x)
        return out

    def left_out(self, x: np.ndarray, left_out: LeftOut) -> tuple[np.ndarray, np.ndarray]:
        out = self.log_likelihood(x)
        inexact = np.zeros(len(x), bool)
        spreads = self._spreads
        # Columns where some class's variance hangs on the scale, which moves with every row left out.
        tied = (self._borrowed | (self.variances < 4 * self._floor * spreads.scale)).any(axis=0)
        _leave_out(
            x.size * 10,
            x,
            *left_out,
            spreads.active,
            tied,
            np.ascontiguousarray(spreads.weight),
            self.means,
            np.ascontiguousarray(spreads.scatter),
            spreads.weight.sum(axis=0),
            spreads.within,
            self.variances,
            self._borrowed,
            self._floor,
            out,
            inexact,
        )
        return out, inexact

    def contributions(self, x: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's log-likelihood under its label: by column, and the determinant's term."""
        observed = x == x
        deltas = np.where(observed, x - self.means[labels], 0.0)
        return -deltas * deltas * self._precisions[labels] / 2, -(observed * self._log_dets[labels]).sum(
            axis=1
        ) / 2

    def covariances_along(self, directions: np.ndarray) -> np.ndarray:
        return (directions.T * self.variances[:, None]) @ directions

    def draw(self, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        deviations = np.sqrt(self.variances) * self._spreads.active
        return (
            self.means[labels] + rng.standard_normal((len(labels), self.means.shape[1])) * deviations[labels]
        )


@summing_kernel
def _score(
    x: np.ndarray,
    means: np.ndarray,
    precisions: np.ndarray,
    log_dets: np.ndarray,
    constants: np.ndarray,
    out: np.ndarray,
) -> bool:
    """False if a score is not finite."""
    last = len(x) - 1
    for first in range(0, len(x), 4):  # four rows share each load of the parameters
        a = U(first)
        b = U(min(first + 1, last))
        c = U(min(first + 2, last))
        d = U(min(first + 3, last))
        for label in range(len(means)):
            p = q = r = s = 0.0
            for column in range(x.shape[1]):
                mean = means[label, column]
                precision = precisions[label, column]
                p += (x[a, column] - mean) ** 2 * precision
                q += (x[b, column] - mean) ** 2 * precision
                r += (x[c, column] - mean) ** 2 * precision
                s += (x[d, column] - mean) ** 2 * precision
            constant = constants[label]
            out[a, label] = -0.5 * (p + constant)
            out[b, label] = -0.5 * (q + constant)
            out[c, label] = -0.5 * (r + constant)
            out[d, label] = -0.5 * (s + constant)
    for row in range(len(x)):
        for label in range(len(means)):
            if out[row, label] > -math.inf:
                continue
            total = 0.0
            for column in range(x.shape[1]):
                delta = x[row, column] - means[label, column]
                term = delta * delta * precisions[label, column] + log_dets[label, column]
                total += term if delta == delta else 0.0
            if not total < math.inf:
                return False
            out[row, label] = -0.5 * total
    return True


@kernel
def _leave_out(
    x: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    active: np.ndarray,
    tied: np.ndarray,
    class_weights: np.ndarray,
    means: np.ndarray,
    scatter: np.ndarray,
    column_weights: np.ndarray,
    within: np.ndarray,
    variances: np.ndarray,
    borrowed: np.ndarray,
    floor: float,
    out: np.ndarray,
    inexact: np.ndarray,
) -> None:
    """Correct each row's scores for its own absence from the moments."""
    for row in range(len(x)):
        true_class = U(labels[row])
        weight = weights[row]
        squares = 0.0
        ratio = 1.0
        for column in range(x.shape[1]):
            delta = x[row, column] - means[true_class, column]
            held = class_weights[true_class, column]
            if delta != delta or not active[column]:
                continue
            if held - weight <= 1e-9 * held:
                inexact[row] = True
                continue
            share = 1.0 / (held - weight)
            taken = weight * held * share * delta * delta
            before = variances[true_class, column]
            left = scatter[true_class, column] - taken
            after = left * share
            if tied[column] or left < 0.5 * scatter[true_class, column]:
                pooled = within[column] * column_weights[column]
                scale = (pooled - taken) / (column_weights[column] - weight)
                if pooled - taken <= _CANCELLED * pooled or left < _CANCELLED * scatter[true_class, column]:
                    inexact[row] = True
                    scale = max(scale, within[column], floor * before)
                constant = borrowed[true_class, column] or left < _CANCELLED * scatter[true_class, column]
                after = max(scale / max(held - weight, 1.0) if constant else after, floor * scale)
                for label in range(len(means) if tied[column] else 0):
                    old = variances[label, column]
                    rows = class_weights[label, column]
                    plain = (
                        scale / max(rows, 1.0) if borrowed[label, column] else scatter[label, column] / rows
                    )
                    new = max(plain, floor * scale)
                    if label != true_class and new != old:
                        square = (x[row, column] - means[label, column]) ** 2
                        out[row, label] -= (square / new - square / old + math.log(new / old)) / 2
            squares += delta * delta * ((held * share) ** 2 * before - after) / (after * before)
            ratio *= after / before
            if not 1e-100 < ratio < 1e100:  # one logarithm a row, unless the product would run out of range
                squares += math.log(ratio)
                ratio = 1.0
        out[row, true_class] -= (squares + math.log(ratio)) / 2
