"""Measuring predictions against labels, a batch at a time."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from tallybayes.data.examples import Label

_LEAST_PROBABILITY = float(np.finfo(float).eps)  # as in scikit-learn's log-loss
_CALIBRATION_BINS = 10


class Evaluation:
    def __init__(self, classes: Sequence[Label]) -> None:
        self.labels = list(classes)  # those that only the data has come last, and are never predicted
        self._classes = len(classes)
        self._pairs = Counter[tuple[int, int]]()
        self._loss = 0.0
        self._overconfidence = np.zeros(_CALIBRATION_BINS)

    def truth(self, labels: Sequence[Label], codes: np.ndarray) -> np.ndarray:
        """Each row's place in `self.labels`."""
        places = {label: place for place, label in enumerate(self.labels)}
        used = np.bincount(codes, minlength=len(labels)) > 0
        own = [
            places.setdefault(label, len(places)) if used[code] else -1 for code, label in enumerate(labels)
        ]
        self.labels = list(places)
        return np.array(own)[codes]

    def add(self, truth: np.ndarray, probabilities: np.ndarray) -> None:
        each = np.arange(len(truth))
        predicted = probabilities.argmax(axis=1)
        pairs, counts = np.unique(truth * self._classes + predicted, return_counts=True)
        self._pairs.update(
            {divmod(pair, self._classes): n for pair, n in zip(pairs.tolist(), counts.tolist(), strict=True)}
        )
        own = probabilities[each, np.minimum(truth, self._classes - 1)] * (truth < self._classes)
        self._loss -= float(np.log(np.maximum(own, _LEAST_PROBABILITY)).sum())
        confidence = probabilities[each, predicted]
        bins = np.minimum(confidence * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
        self._overconfidence += np.bincount(bins, confidence - (predicted == truth), _CALIBRATION_BINS)

    @property
    def confusion(self) -> np.ndarray:
        """True classes × predicted classes."""
        matrix = np.zeros((len(self.labels),) * 2, int)
        for pair, count in self._pairs.items():
            matrix[pair] = count
        return matrix

    def result(self) -> dict[str, Any]:
        matrix = self.confusion
        rows = int(matrix.sum())
        right = matrix.diagonal().tolist()
        by_class = zip(
            self.labels, right, matrix.sum(axis=0).tolist(), matrix.sum(axis=1).tolist(), strict=True
        )
        return {
            "rows": rows,
            "accuracy": sum(right) / rows,
            "log_loss": self._loss / rows + 0.0,
            "calibration_error": float(np.abs(self._overconfidence).sum() / rows),
            "classes": {
                str(label): {
                    "precision": _share(hits, predicted),
                    "recall": _share(hits, actual),
                    "rows": actual,
                }
                for label, hits, predicted, actual in by_class
            },
            "unknown_classes": list(map(str, self.labels[self._classes :])),
            "confusion": matrix.tolist(),
        }


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
