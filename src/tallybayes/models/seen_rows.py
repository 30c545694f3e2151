"""Evidence from having learnt the very same row before.

With n(x, y) the times that row x was learnt as y, the other parts' posterior is a Dirichlet prior of k rows:

    p(y|x) = (n(x, y) + k p_blend(y|x)) / (n(x) + k)
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tallybayes.encoders.base import Contributions, InputType, Summary
from tallybayes.encoders.fingerprints import FINGERPRINTS
from tallybayes.models.base import Compacted, LeftOut, Likelihood, Scorer, scoring
from tallybayes.models.term_loops import others
from tallybayes.records import require, stored
from tallybayes.tally.fingerprints import FingerprintCounts, FingerprintTable
from tallybayes.tally.term_kernels import LENGTH


@stored("seen_rows")
@dataclass(frozen=True)
class SeenRowLikelihood(Likelihood[np.ndarray, FingerprintCounts]):
    """A part with no views: it corrects the blend of the others."""

    # One sighting leaves the blend in charge, and a handful overrule it.
    concentration: float = scoring(default=3.0)

    @property
    def takes(self) -> InputType:
        return FINGERPRINTS

    @property
    def view_count(self) -> int:
        return 0

    def new_tally(self) -> FingerprintTable:
        return FingerprintTable()

    def count(
        self, keys: np.ndarray, labels: np.ndarray, weights: np.ndarray, classes: int
    ) -> FingerprintCounts:
        return FingerprintCounts.of(keys, labels, weights, classes)

    def scorer(self, tally: FingerprintTable, weights: tuple[float, ...]) -> SeenRowScorer:
        return SeenRowScorer(self, tally)

    def summaries(self, features: list[Summary], tally: object, weights: tuple[float, ...]) -> list[Summary]:
        return []

    def validate(self) -> None:
        require(self.concentration > 0, "the concentration is not above 0")


class SeenRowScorer(Scorer[np.ndarray]):
    def __init__(self, likelihood: SeenRowLikelihood, tally: FingerprintTable) -> None:
        super().__init__(likelihood, tally, ())
        self._concentration = likelihood.concentration
        self._tally = tally
        self._classes = len(tally.table.rows)

    def view_log_likelihoods(self, keys: np.ndarray) -> np.ndarray:
        return np.zeros((len(keys), 0, self._classes))

    def log_likelihood(self, keys: np.ndarray, exact: bool) -> np.ndarray:
        return np.zeros((len(keys), self._classes))

    def left_out(self, keys: np.ndarray, left_out: LeftOut, by_view: bool) -> tuple[np.ndarray, bool]:
        return np.zeros((len(keys), 0 if by_view else 1, self._classes)), False

    def contributions(self, keys: np.ndarray, first: np.ndarray, second: np.ndarray) -> Contributions:
        return [()] * len(keys)

    def compacted(self, max_bytes: float) -> Compacted:
        """Keep the rows that came more than once, which are those that are likely to come again."""
        counts, halvings = self._tally.snapshot()
        totals = np.bincount(
            np.arange(len(counts.keys)).repeat(counts.runs[:, LENGTH]), counts.values[:, 0], len(counts.keys)
        )
        repeated = FingerprintTable()
        repeated.renumber(np.zeros(0, np.int32), self._classes)
        repeated.add(FingerprintCounts(counts.take((totals > 1).nonzero()[0]), halvings))
        return Compacted(SeenRowLikelihood(self._concentration), (), repeated.to_arrays())

    def correction(
        self, keys: np.ndarray, log_posterior: Callable[[np.ndarray], np.ndarray], left_out: LeftOut | None
    ) -> tuple[np.ndarray, np.ndarray] | None:
        positions, classes, held = self._tally.entries(keys)
        if not len(positions):
            return None
        rows, owners = np.unique(positions, return_inverse=True)
        counts = np.zeros((len(rows), self._classes))
        counts[owners, classes] = held
        if left_out is not None:
            own_class = np.arange(len(rows)), left_out.labels[rows]
            counts[own_class] = others(counts[own_class], left_out.weights[rows])
        counts[keys[rows] == 0] = 0.0  # an empty row is a missing one, and gets the prior
        seen = counts > 0
        log_ratios = np.full(counts.shape, np.log(self._concentration))
        log_ratios[seen] = np.logaddexp(log_ratios[seen], np.log(counts[seen]) - log_posterior(rows)[seen])
        return rows, log_ratios - np.log(counts.sum(axis=1, keepdims=True) + self._concentration)
