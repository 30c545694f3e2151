"""ROC and precision-recall curves of one class against the rest, a batch at a time, in bounded memory."""

import numpy as np

MOST_SCORES = 20_000
_ALL_BITS = 53


class Ranking:
    """How many rows of the class, and of the others, have each score.

    Past `most` distinct scores, all are rounded down to fewer bits. Each point that remains is still one of
    the exact curve's, whatever the order of the rows.
    """

    def __init__(self, most: int = MOST_SCORES) -> None:
        self._most = most
        self._bits = _ALL_BITS
        self._scores = np.zeros(0)
        self._counts = np.zeros((2, 0))

    def add(self, scores: np.ndarray, is_positive: np.ndarray) -> None:
        self._scores = np.append(self._scores, scores)
        self._counts = np.append(self._counts, [is_positive, ~is_positive], axis=1)
        self._merge_ties()
        while len(self._scores) > self._most and self._bits > 1:
            self._bits = min(self._bits - 1, 20)
            self._merge_ties()

    @property
    def has_both_sides(self) -> bool:
        return bool(self._counts.any(axis=1).all())

    @property
    def positive_share(self) -> float:
        return float(self._counts[0].sum() / self._counts.sum())

    def roc(self) -> tuple[np.ndarray, np.ndarray]:
        """False and true positive rates, from the highest threshold down."""
        positives, others = np.pad(self._flagged(), ((0, 0), (1, 0)))
        return others / others[-1], positives / positives[-1]

    def precision_recall(self) -> tuple[np.ndarray, np.ndarray]:
        positives, others = self._flagged()
        return positives / (positives + others), positives / positives[-1]

    @property
    def area(self) -> float:
        false_rates, true_rates = self.roc()
        return float(np.trapezoid(true_rates, false_rates))

    @property
    def average_precision(self) -> float:
        precisions, recalls = self.precision_recall()
        return float(precisions @ np.diff(recalls, prepend=0))

    def cumulative(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the scores from the highest down, and how many of the class and of the others reach each."""
        positives, others = self._flagged()
        return self._scores[::-1], positives, others

    def _flagged(self) -> np.ndarray:
        return self._counts[:, ::-1].cumsum(axis=1)

    def _merge_ties(self) -> None:
        fractions, exponents = np.frexp(self._scores)
        rounded = np.ldexp(np.floor(np.ldexp(fractions, self._bits)), exponents - self._bits)
        self._scores, places = np.unique(rounded, return_inverse=True)
        self._counts = np.array([np.bincount(places, side) for side in self._counts])
