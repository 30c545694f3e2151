"""Gaussians regularised as scikit-learn does it: by shares of a covariance, and not by pseudo-counts.

shrinkage s    Σ ← (1 − s) Σ + s (tr Σ / d) I
"auto"         Σ ← (1 − ρ) Σ + ρ diag Σ
reg_param r    Σ ← (1 − r) Σ + r I
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tallybayes.models.base import LeftOut, scoring
from tallybayes.models.gaussian import GaussianLikelihood, GaussianScorer
from tallybayes.options import Options
from tallybayes.records import require, stored
from tallybayes.tally.dense import DenseTally
from tallybayes.tally.moments import DIAGONAL, POOLED, Moments


@stored("shrunk_gaussian_likelihood")
@dataclass(frozen=True)
class ShrunkGaussianLikelihood(GaussianLikelihood):
    share: float | str = scoring(default=0.0)
    identity_share: float = scoring(default=0.0)
    pooling: tuple[float, ...] | None = scoring(default=None)  # each class's share of a shared covariance

    def rescored(self, options: Options) -> Self:
        pools_by_priors = options.kind == "gda" and options.solver != "svd"
        pooling = tuple(
            share for share in options.priors or () if isinstance(share, float) and pools_by_priors
        )
        return replace(
            self, share=options.shrinkage_share, identity_share=options.reg_param, pooling=pooling or None
        )

    def scorer(self, tally: DenseTally[Moments], weights: tuple[float, ...]) -> GaussianScorer:
        if not (self.share or self.identity_share or self.pooling):
            return super().scorer(tally, weights)
        return _ShrunkScorer(self, tally, weights)

    def validate(self) -> None:
        super().validate()
        shares = [
            self.identity_share,
            *(self.pooling or ()),
            0.0 if self.share == "auto" else float(self.share),
        ]
        require(self.layout != DIAGONAL and 0 <= min(shares) <= max(shares) <= 1, "a share is out of range")

    def regularised(self, moments: Moments) -> Moments:
        rows = moments.by_column()[0]
        if self.layout == POOLED:
            rows = rows.sum(axis=0, keepdims=True)
        scatter = moments.scatter.copy()
        diagonal = np.einsum("kii->ki", scatter)
        if isinstance(self.share, str):
            shares = _ledoit_wolf_shares(scatter, rows.max(axis=1))[:, None]
            added = shares * diagonal
        else:
            shares = np.full((len(rows), 1), self.share)
            added = shares * rows * (diagonal / np.where(rows > 0, rows, 1.0)).mean(axis=1, keepdims=True)
        scatter *= (1 - shares[:, :, None]) * (1 - self.identity_share)
        diagonal += (1 - self.identity_share) * added + self.identity_share * rows
        if self.pooling and len(self.pooling) == len(rows):
            class_rows = rows.max(axis=1)
            scatter *= (np.array(self.pooling) * class_rows.sum() / np.maximum(class_rows, 1e-300))[
                :, None, None
            ]
        return moments._replace(scatter=scatter)


class _ShrunkScorer(GaussianScorer):
    def __init__(
        self, likelihood: ShrunkGaussianLikelihood, tally: DenseTally[Moments], weights: tuple[float, ...]
    ) -> None:
        super().__init__(likelihood, DenseTally(likelihood.regularised(tally.value)), weights)
        self._source = likelihood, tally

    def left_out(self, x: np.ndarray, left_out: LeftOut, by_view: bool) -> tuple[np.ndarray, np.ndarray]:
        # Leaving out a row moves the target too, so it is no rank-one change.
        return super().left_out(x, left_out, by_view)[0], np.ones(len(x), bool)


def _ledoit_wolf_shares(scatter: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the expectation of Ledoit and Wolf's shrinkage of the correlations R, given only the scatter.

    Their own formula needs every row's fourth powers. For n normal rows (Chen, Wiesel, Eldar and Hero, 2010):

        ρ = ((n − 2) / n · tr R² + (tr R)²) / ((n + 2) (tr R² − (tr R)² / d))
    """
    deviations = np.sqrt(np.einsum("kii->ki", scatter))
    varying = np.maximum(np.count_nonzero(deviations, axis=1), 1)
    units = np.divide(1.0, deviations, out=np.zeros_like(deviations), where=deviations > 0)
    squares = np.einsum("kij,kij,ki,kj->k", scatter, scatter, units**2, units**2)
    n = np.maximum(rows, 2.0)
    return np.minimum(
        ((n - 2) / n * squares + varying**2) / ((n + 2) * np.maximum(squares - varying, 1e-300)), 1.0
    )
