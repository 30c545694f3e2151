"""How often a model is wrong when it is at least so sure, and how sure it must be to keep to an error rate."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from tallybayes.errors import TallyBayesError
from tallybayes.models.bayes import best_log_odds
from tallybayes.records import require, stored

_MOST_POINTS = 200
# Standard deviations. Nine runs in ten take 1.28, but the rows to be answered are a sample too, and with as many
# of them as were left out, the difference between the two error rates varies √2 times as much. This leaves some over.
_MARGIN = 2.0
_NO_CUTOFF = -1e300  # JSON has no infinity


@stored("coverage")
@dataclass(frozen=True)
class Coverage:
    """Left-out rows, surest first: how many reach each cutoff, and how many of those are wrong."""

    cutoffs: tuple[float, ...]  # log-odds of the likeliest class against the rest, falling
    answered: tuple[float, ...]
    wrong: tuple[float, ...]

    @classmethod
    def of(cls, logs: np.ndarray, truth: np.ndarray, weights: np.ndarray | None = None) -> Self:
        """Summarise left-out log-probabilities (rows × classes) against each row's true place."""
        weights = np.ones(len(truth)) if weights is None else weights
        # Uneven weights tell less than as many even ones: scale them to Kish's effective sample size.
        weights = weights * (weights.sum() / (weights @ weights))
        doubts, groups = np.unique(-best_log_odds(logs), return_inverse=True)
        answered = np.bincount(groups, weights).cumsum()
        wrong = np.bincount(groups, weights * (logs.argmax(axis=1) != truth)).cumsum()
        # Only a cutoff just above a mistake can be the best for some rate.
        points = np.diff(wrong, append=np.inf).nonzero()[0]
        if len(points) > _MOST_POINTS:
            # The sampling error of a count grows as its root, so even steps of the root lose the least.
            steps = np.linspace(0, math.sqrt(len(points) - 1), _MOST_POINTS) ** 2
            points = points[np.unique(steps.round().astype(int))]
        cutoffs = -doubts[points]
        # Halfway to the next row, so that rounding can't drop the rows that tie with a cutoff.
        cutoffs[:-1] = (cutoffs[:-1] - doubts[points[:-1] + 1]) / 2
        cutoffs[-1] = _NO_CUTOFF
        return cls(tuple(cutoffs.tolist()), tuple(answered[points].tolist()), tuple(wrong[points].tolist()))

    def cutoff(self, max_error: float) -> float:
        """Return the lowest log-odds at which answers keep to `max_error`, with a margin for sampling."""
        bounds = _upper_bounds(np.array(self.wrong), np.array(self.answered))
        if (safe := (bounds <= max_error).nonzero()[0]).size:
            return self.cutoffs[safe[-1]]
        rows = self.answered[-1]
        needed = math.ceil(_MARGIN**2 * (1 - max_error) / max_error)
        cause = f"even its surest answers on {rows:,.0f} left-out rows were too few or too often wrong"
        if rows < needed:
            cause = f"it was tuned on too few rows, {rows:,.0f}, and that rate takes at least {needed:,}"
        raise TallyBayesError(
            f"the model can't promise an error rate of {max_error:g}: {cause}."
            f" The lowest that it can promise is {math.ceil(1000 * bounds.min()) / 1000:g}"
        )

    def validate(self) -> None:
        require(0 < len(self.cutoffs) == len(self.answered) == len(self.wrong), "the coverage is incomplete")
        counts = zip(self.wrong, self.answered, strict=True)
        require(
            all(0 <= wrong <= answered < 1e100 for wrong, answered in counts), "the coverage is out of range"
        )


def _upper_bounds(wrong: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the upper end of Wilson's (1927) score interval for each error rate."""
    spread = np.sqrt(wrong * (rows - wrong) / np.maximum(rows, 1e-300) + _MARGIN**2 / 4)
    return (wrong + _MARGIN**2 / 2 + _MARGIN * spread) / (rows + _MARGIN**2)
