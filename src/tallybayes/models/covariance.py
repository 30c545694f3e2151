"""Covariance matrices from moments: shrunk, and repaired where they can't be inverted."""

from typing import NamedTuple

import numpy as np

from tallybayes.models.spreads import VARIANCE_FLOOR, Spreads
from tallybayes.tally.moments import Moments


class Covariances(NamedTuple):
    """One for each class, or one for all. An inactive column is left out of all but `matrices`."""

    matrices: np.ndarray
    roots: np.ndarray  # R with R Rᵀ = Σ
    whiteners: np.ndarray  # W with Wᵀ W = Σ⁻¹
    log_dets: np.ndarray
    rows: np.ndarray  # what each scatter was divided by
    regular: np.ndarray  # whether leaving a row out is just a rank-one change to it


def covariances_of(
    moments: Moments, spreads: Spreads, shared: bool, shrinkage: float, target: np.ndarray
) -> Covariances:
    """`shrinkage` is a number of pseudo-rows, whose columns are independent with the variances `target`."""
    weight = moments.weight
    scatter = moments.scatter
    if shared:
        weight = weight.sum(axis=0, keepdims=True)
        scatter = scatter.sum(axis=0, keepdims=True)
    # In units of each column's scale, where one floor suits all.
    deviations = np.sqrt(spreads.scale)
    active = spreads.active
    units = active / deviations
    matrices = scatter / np.where(weight + shrinkage > 0, weight + shrinkage, 1.0)
    matrices *= units
    matrices *= units[:, None]
    variances, borrowed = spreads.variances(shared, VARIANCE_FLOOR)
    diagonal = np.einsum("kii->ki", matrices)
    if shrinkage:
        own_weight = np.broadcast_to(weight, scatter.shape).diagonal(axis1=1, axis2=2)
        diagonal += shrinkage * target / spreads.scale / (own_weight + shrinkage)
        diagonal[:] = np.where(active, np.maximum(diagonal, VARIANCE_FLOOR), 1.0)
        regular = np.ones(len(matrices), bool)
    else:
        diagonal[:] = variances / spreads.scale
        regular = ~(borrowed & active).any(axis=1)
    rows = weight.max(axis=(1, 2)) + shrinkage
    roots = _cholesky(matrices)
    if roots is None:
        roots = np.empty_like(matrices)
        wanted = active.sum() + (int(spreads.weight.any(axis=1).sum()) if shared else 1)
        for index, matrix in enumerate(matrices):
            root = _cholesky(matrix)
            if root is None and rows[index] < wanted:
                # Too few rows to span the columns: add as many pseudo-rows as are lacking.
                matrix *= rows[index] / wanted
                diagonal[index] += 1 - rows[index] / wanted
                root = _cholesky(matrix)
                rows[index] = wanted
                regular[index] = False
            if root is None:
                root = _floored_root(matrix)
                regular[index] &= shared  # a floor that every class shares cancels out
            roots[index] = root
    log_dets = 2 * np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1) + 2 * np.log(deviations).sum()
    whiteners = np.tril(np.linalg.inv(roots)) * units
    spread = deviations * active
    matrices *= spread
    matrices *= spread[:, None]
    return Covariances(
        matrices, roots * spread[:, None], whiteners, log_dets, rows, regular & (not moments.has_missing)
    )


def _cholesky(matrices: np.ndarray) -> np.ndarray | None:
    try:
        roots = np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return None
    return roots if roots.diagonal(axis1=-2, axis2=-1).min() ** 2 > 2 * VARIANCE_FLOOR else None


def _floored_root(matrix: np.ndarray) -> np.ndarray:
    """Raises the small eigenvalues, in place. A negative one, from missing cells, shows how wrong any can be."""
    values, vectors = np.linalg.eigh(matrix)
    least = max(VARIANCE_FLOOR, -values[0], 1e-14 * values[-1])
    matrix[:] = (vectors * np.maximum(values, least)) @ vectors.T
    return np.linalg.cholesky(matrix)
