"""Fisher's projection: the directions that best part the class means, at unit variance within classes."""

import numpy as np

from tallybayes.models.base import overflow_error
from tallybayes.models.gaussian import GaussianScorer


class Projection:
    def __init__(self, scorer: GaussianScorer, priors: np.ndarray) -> None:
        self._normals = normals = scorer.pooled
        self.centre = priors @ normals.means
        whitener = normals.covariances.whiteners[0]
        between = np.sqrt(priors)[:, None] * (normals.means - self.centre) @ whitener.T
        _, strengths, directions = np.linalg.svd(between, full_matrices=False)
        kept = max(min(len(priors) - 1, len(self.centre)), 1)
        scalings = (directions[:kept] @ whitener).T
        # Either sign would do, so take the one that puts the farthest class on the positive side.
        places = between @ directions[:kept].T
        self.scalings = scalings * np.where(places.max(axis=0) >= -places.min(axis=0) * (1 - 1e-9), 1, -1)
        if len(priors) == 2:  # where both may be equally far
            self.scalings = scalings * (1 if places[1, 0] >= 0 else -1)
        self.explained = strengths[:kept] ** 2 / max(np.square(strengths).sum(), np.finfo(float).tiny)

    def apply(self, x: np.ndarray) -> np.ndarray:
        """A missing cell takes the value that the row's other cells lead one to expect."""
        with np.errstate(invalid="ignore"):
            projected = (x - self.centre) @ self.scalings
        gappy = ~np.isfinite(projected[:, 0])
        if gappy.any():
            if np.isinf(x[gappy]).any():
                raise overflow_error(x)
            projected[gappy] = (
                self._normals.residuals(x[gappy], self.centre[None], 0)[0][:, 0] @ self.scalings
            )
        return projected
