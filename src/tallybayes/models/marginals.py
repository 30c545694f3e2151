"""The loops that marginalise a Gaussian's missing cells.

With P the precision, r a row less the mean, M the missing cells and O the others:

    |Σ_OO| = |Σ| |P_MM|
    E[r_M | r_O] = −P_MM⁻¹ P_MO r_O
    r_Oᵀ Σ_OO⁻¹ r_O = rᵀ P r − bᵀ P_MM⁻¹ b,  where b = (P r)_M, whatever stands in r_M
"""

import math

import numpy as np

from tallybayes.kernels import helper, summing_kernel

_MOST_CANCELLED = 1e5  # a difference this much smaller than its terms has lost too many digits


@helper
def _factorise(precision: np.ndarray, missing: np.ndarray, missing_count: int, root: np.ndarray) -> float:
    """Put the Cholesky factor of P_MM in `root`, with its diagonal inverted, and return log |P_MM|."""
    log_det = 0.0
    product = 1.0
    for i in range(missing_count):
        for j in range(i + 1):
            total = diagonal = precision[missing[i], missing[j]]
            for k in range(j):
                total -= root[i, k] * root[j, k]
            root[i, j] = total * root[j, j] if j < i else 1 / math.sqrt(max(total, 1e-15 * diagonal))
        product *= root[i, i]
        if (
            i == missing_count - 1 or not 1e-100 < product < 1e100
        ):  # a logarithm for each would take longer than the rest
            log_det -= 2 * math.log(product)
            product = 1.0
    return log_det


@summing_kernel
def marginalise(
    centred: np.ndarray,
    is_missing: np.ndarray,
    precisions: np.ndarray,
    pulls: np.ndarray,
    squares: np.ndarray,
    log_dets: np.ndarray,
    cancelled: np.ndarray,
) -> None:
    """Turn whole rows' squared distances and log |Σ| into those of their observed cells."""
    width = centred.shape[1]
    classes = squares.shape[1]
    missing = np.empty(width + 1, np.uint64)
    root = np.empty((width, width))
    products = np.empty(width)
    solved = np.empty(width)
    for row in range(len(centred)):
        missing_count = 0
        for column in range(width):
            missing[missing_count] = column
            missing_count += is_missing[row, column]
        for group in range(len(precisions) if missing_count else 0):
            log_dets[row, group] += _factorise(precisions[group], missing, missing_count, root)
            for i in range(missing_count):
                at = missing[i]
                total = 0.0
                for column in range(width):
                    total += precisions[group, at, column] * centred[row, column]
                products[i] = total
            for label in range(group, classes if len(precisions) == 1 else group + 1):
                excess = 0.0
                for i in range(missing_count):
                    total = products[i] - pulls[missing[i], label]
                    for k in range(i):
                        total -= root[i, k] * solved[k]
                    solved[i] = total = total * root[i, i]
                    excess += total * total
                left = squares[row, label] - excess
                cancelled[row] |= excess > _MOST_CANCELLED * (1 + left)
                squares[row, label] = max(left, 0.0) if left < math.inf else math.inf


@summing_kernel
def fill(
    x: np.ndarray,
    means: np.ndarray,
    precision: np.ndarray,
    active: np.ndarray,
    filled: np.ndarray,
    log_dets: np.ndarray,
) -> None:
    """Write each row less each mean, with missing cells at their expectation, and add log |P_MM|."""
    width = x.shape[1]
    missing = np.empty(width, np.uint64)
    root = np.empty((width, width))
    solved = np.empty(width)
    for row in range(len(x)):
        missing_count = 0
        for column in range(width):
            if x[row, column] != x[row, column] and active[column]:
                missing[missing_count] = column
                missing_count += 1
        log_dets[row] += _factorise(precision, missing, missing_count, root)
        for label in range(len(means)):
            for column in range(width):
                delta = x[row, column] - means[label, column]
                filled[row, label, column] = delta if delta == delta else 0.0
            for i in range(missing_count):
                total = 0.0
                at = missing[i]
                for column in range(width):
                    total -= precision[at, column] * filled[row, label, column]
                for k in range(i):
                    total -= root[i, k] * solved[k]
                solved[i] = total * root[i, i]
            for i in range(missing_count - 1, -1, -1):
                filled[row, label, missing[i]] = value = solved[i] * root[i, i]
                for k in range(i):
                    solved[k] -= root[i, k] * value
