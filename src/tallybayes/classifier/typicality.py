"""How typical a model finds rows that it has not learnt: what `is_novel` compares a row with."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from tallybayes.records import FixedArray, require, stored

MOST_SCORES = 2000
_FEWEST_KEPT = 200
_FEWEST_SCORES = 2
_LEAST_SHORTFALL = 0.5  # in nats: what a normal cell falls below its mode, on average
_LARGEST = 1e30  # float32 holds it


@stored("typicality")
@dataclass(frozen=True)
class Typicality:
    """The scores of left-out rows, oldest first: mean log-density, less `entropy_weight` times the entropy."""

    scores: FixedArray
    held: FixedArray  # for each, the weight of the rows that the model had
    entropy_weight: float = 0.0

    @classmethod
    def of(cls, scores: np.ndarray, held: np.ndarray | float, entropy_weight: float = 0.0) -> Self | None:
        """Keep the newest scores that are numbers, if there are any."""
        rows = np.isfinite(scores).nonzero()[0][-MOST_SCORES:]
        if not len(rows):
            return None
        kept = (
            np.broadcast_to(array, len(scores))[rows].clip(-_LARGEST, _LARGEST) for array in (scores, held)
        )
        scores_kept, held_kept = (FixedArray(array.astype(np.float32)) for array in kept)
        return cls(scores_kept, held_kept, entropy_weight)

    def __len__(self) -> int:
        return len(self.scores.values)

    def is_fresh(self, held: float, growth: float) -> bool:
        """Tell whether a model of `held` rows is within a factor of the one that gave the newest score."""
        return bool(held / growth < self.held.values[-1] < held * growth)

    def extended(self, scores: np.ndarray, held: float) -> Self | None:
        """Add scores, and drop those by a much smaller model as far as they can be spared."""
        scores = np.append(self.scores.values, scores)
        sizes = np.append(self.held.values, np.full(len(scores) - len(self), held))
        recent = sizes >= min(held / 2, sizes[-_FEWEST_KEPT:][0])
        return self.of(scores[recent], sizes[recent])

    def threshold(self, rate: float) -> float | None:
        """Return the score below which that share of such rows falls, or None if there are too few to tell."""
        if len(self) < _FEWEST_SCORES:
            return None
        scores = np.sort(self.scores.values).astype(float)
        place = rate * (len(scores) + 1)
        if place >= 1:
            threshold = float(np.interp(place - 1, np.arange(len(scores)), scores))
        else:
            # Beyond the lowest score, shortfalls from the best are taken to follow a power law (Hill, 1975), as
            # the squared distances of skewed columns do.
            best = scores[-1] + _LEAST_SHORTFALL * (1 + 1e-6 * abs(scores[-1]))
            tail = np.log(best - scores[: max(math.isqrt(len(scores)), 3) + 1])
            exponent = (tail[:-1] - tail[-1]).mean()
            threshold = best - math.exp(min(tail[0] - exponent * math.log(place), math.log(_LARGEST)))
        return threshold - 1e-6 * (1 + abs(threshold))  # rows that tie with it are not novel

    def validate(self) -> None:
        scores = self.scores.values
        is_sound = scores.ndim == 1 and len(scores) and scores.shape == self.held.values.shape
        require(is_sound and scores.dtype.kind == "f", "the scores for novelty have the wrong shape")
