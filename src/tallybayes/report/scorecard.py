"""All that is drawn of how well predictions match labels, a batch at a time, in bounded memory."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallybayes.analysis.metrics import Evaluation
from tallybayes.analysis.ranking import Ranking
from tallybayes.data.examples import Examples, Label

THRESHOLDS = np.array([0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
_CALIBRATION_BINS = 10


class TradeOff(NamedTuple):
    """What comes of flagging the rows whose probability is at least `threshold`."""

    threshold: float
    caught: int
    missed: int
    false_alarms: int

    @property
    def precision(self) -> float | None:
        return self.caught / flagged if (flagged := self.caught + self.false_alarms) else None

    @property
    def recall(self) -> float | None:
        return self.caught / positives if (positives := self.caught + self.missed) else None


class Scorecard:
    """`focus` is the place of the class that is sought: if none is given, the rarer of two."""

    def __init__(self, classes: Sequence[Label], class_weights: np.ndarray, focus: int | None = None) -> None:
        self.classes = list(classes)
        self.evaluation = Evaluation(classes, class_weights, focus, for_curves=True)
        self.focus = self.evaluation.focus
        self._bins = np.zeros((3, _CALIBRATION_BINS))  # rows, the sum of their probabilities, and hits
        self._between_thresholds = np.zeros((2, len(THRESHOLDS) + 1), int)  # of the focus, and of the rest

    def add(self, examples: Examples, logs: np.ndarray) -> np.ndarray:
        """Takes log-probabilities, which still differ where probabilities round to 1. Returns the true places."""
        truth = self.evaluation.truth(examples.labels, examples.codes)
        self.evaluation.add_logs(truth, logs)
        claimed = logs.argmax(axis=1) if self.focus is None else self.focus
        chances = np.exp(logs[np.arange(len(logs)), claimed])
        hits = truth == claimed
        bins = np.minimum(chances * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
        self._bins += [np.bincount(bins, amounts, _CALIBRATION_BINS) for amounts in (None, chances, hits)]
        np.add.at(self._between_thresholds, (1 - hits, THRESHOLDS.searchsorted(chances, "right")), 1)
        return truth

    @property
    def rankings(self) -> dict[Label, Ranking]:
        """Of the classes that have a curve: some of the rows are theirs, and some are not."""
        return self.evaluation.rankings

    def calibration(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each bin of probability that has rows: their mean probability, share of hits, and number."""
        rows, chances, hits = self._bins[:, self._bins[0] > 0]
        return chances / rows, hits / rows, rows

    def trade_offs(self) -> list[TradeOff]:
        positives, others = self._between_thresholds[:, ::-1].cumsum(axis=1)[:, ::-1].tolist()
        return [
            TradeOff(threshold, positives[at], positives[0] - positives[at], others[at])
            for at, threshold in enumerate(THRESHOLDS.tolist(), 1)
        ]
