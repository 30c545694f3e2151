"""Measuring predictions against labels, a batch at a time, in memory that grows with neither rows nor classes²."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from tallybayes.analysis.ranking import Ranking
from tallybayes.analysis.results import ClassMeasures, Measures
from tallybayes.classifier.decisions import top_places
from tallybayes.data.examples import Label
from tallybayes.models.bayes import best_log_odds

MOST_RANKED = 30  # classes that get an ROC curve
MOST_IN_MATRIX = 2000  # classes that get a whole confusion matrix
_LEAST_LOG_PROBABILITY = float(np.log(np.finfo(float).eps))  # as in scikit-learn's log-loss
_CALIBRATION_BINS = 10
_TOP = 3
_FEW_CLASSES = 10  # more are listed weakest first
_COVERAGES = (1.0, 0.95, 0.9, 0.8, 0.7, 0.5, 0.25)


class Evaluation:
    """Counts of how predictions meet labels.

    `class_weights` are those of training. Of two classes, the rarer there is the one that is sought, unless `focus`
    is the place of another. Of more than `MOST_RANKED` classes none is ranked, or the commonest if `for_curves`.
    """

    def __init__(
        self,
        classes: Sequence[Label],
        class_weights: np.ndarray | None = None,
        focus: int | None = None,
        for_curves: bool = False,
    ) -> None:
        weights = np.ones(len(classes)) if class_weights is None else class_weights
        if focus is None and len(classes) == 2:
            focus = int(weights[1] <= weights[0])
        self.focus = focus
        self.labels = list(classes)  # those that only the data has come last, and are never predicted
        self._places = {label: place for place, label in enumerate(classes)}
        self._classes = len(classes)
        self._pairs = Counter[tuple[int, int]]()  # true and predicted
        self._loss = 0.0
        self._top_hits = 0
        self._overconfidence = np.zeros(_CALIBRATION_BINS)
        self._confidence = Ranking()
        commonest = np.sort(np.argsort(-weights, kind="stable")[:MOST_RANKED]).tolist()
        ranked = commonest if for_curves or len(classes) <= MOST_RANKED else []
        self._rankings = {place: Ranking() for place in (ranked if focus is None else [focus])}

    def truth(self, labels: Sequence[Label], codes: np.ndarray) -> np.ndarray:
        """Return each row's place in `self.labels`, which gains any class that is new."""
        used, codes = np.unique(codes, return_inverse=True)
        for code in used.tolist():
            if self._places.setdefault(labels[code], len(self.labels)) == len(self.labels):
                self.labels.append(labels[code])
        return np.array([self._places[labels[code]] for code in used.tolist()], np.int64)[codes]

    def add(self, truth: np.ndarray, probabilities: np.ndarray) -> None:
        """Count rows by their true places and their probabilities (rows × classes)."""
        with np.errstate(divide="ignore"):
            self.add_logs(truth, np.log(probabilities))

    def add_logs(self, truth: np.ndarray, logs: np.ndarray, predicted: np.ndarray | None = None) -> None:
        """Count rows by their log-probabilities, which still rank them where probabilities round to 0 or 1.

        `predicted` are the places of the answers, if those are not the likeliest classes.
        """
        each = np.arange(len(truth))
        best = logs.argmax(axis=1)
        predicted = best if predicted is None else predicted
        is_right = predicted == truth
        pairs, counts = np.unique(truth * self._classes + predicted, return_counts=True)
        for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
            self._pairs[divmod(pair, self._classes)] += count
        of_truth = np.where(truth < self._classes, logs[each, np.minimum(truth, self._classes - 1)], -np.inf)
        self._loss -= float(np.maximum(of_truth, _LEAST_LOG_PROBABILITY).sum())
        if self._classes > _TOP:
            self._top_hits += int((top_places(logs, _TOP) == truth[:, None]).sum())
        confidence = np.exp(logs[each, predicted])
        bins = np.minimum(confidence * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
        self._overconfidence += np.bincount(bins, confidence - is_right, _CALIBRATION_BINS)
        of_best = best_log_odds(logs)

        def log_odds(places: np.ndarray | int) -> np.ndarray:
            chosen = logs[each, places]
            is_best = best == places
            return np.where(is_best, of_best, chosen - np.log1p(-np.exp(np.where(is_best, -np.inf, chosen))))

        self._confidence.add(log_odds(predicted), is_right)
        for place, ranking in self._rankings.items():
            ranking.add(log_odds(place), truth == place)

    @property
    def rankings(self) -> dict[Label, Ranking]:
        """The classes that have a curve: some of the rows are theirs, and some are not."""
        return {
            self.labels[place]: ranking for place, ranking in self._rankings.items() if ranking.has_both_sides
        }

    def class_counts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return, for each of `self.labels`, the rows that were rightly given it, were given it, and have it."""
        counts = np.zeros((3, len(self.labels)), int)
        for (actual, predicted), rows in self._pairs.items():
            counts[0, actual] += rows if actual == predicted else 0
            counts[1, predicted] += rows
            counts[2, actual] += rows
        return counts[0], counts[1], counts[2]

    def confusion_among(self, places: Sequence[int]) -> np.ndarray:
        """Return the confusion matrix of some classes: true down, predicted across."""
        positions = {place: position for position, place in enumerate(places)}
        matrix = np.zeros((len(places), len(places)), int)
        for (actual, predicted), rows in self._pairs.items():
            if actual in positions and predicted in positions:
                matrix[positions[actual], positions[predicted]] = rows
        return matrix

    def result(self) -> Measures:
        """Return every measure as plain data. One that doesn't apply is None."""
        hits, predicted, actual = self.class_counts()
        rows = int(actual.sum())
        f1 = f1_scores(hits, predicted, actual)
        # An average over only the commonest classes would overestimate.
        rankings = (
            list(self.rankings.values()) if self.focus is not None or self._classes <= MOST_RANKED else []
        )
        places = range(len(self.labels))
        return {
            "rows": rows,
            "accuracy": int(hits.sum()) / rows,
            "majority_class": str(self.labels[actual.argmax()]),
            "majority_accuracy": int(actual.max()) / rows,
            "top_3_accuracy": self._top_hits / rows if self._classes > _TOP else None,
            "positive_class": None if self.focus is None else str(self.labels[self.focus]),
            "f1": None if self.focus is None else _number(f1[self.focus]),
            "macro_f1": float(np.nanmean(f1)),
            "auc": _mean([ranking.area for ranking in rankings]),
            "average_precision": _mean([ranking.average_precision for ranking in rankings]),
            "log_loss": self._loss / rows + 0.0,
            "calibration_error": float(np.abs(self._overconfidence).sum() / rows),
            "coverage": self._coverage(),
            "classes": class_measures(self.labels, hits, predicted, actual),
            "unknown_classes": list(map(str, self.labels[self._classes :])),
            "confusion": self.confusion_among(places).tolist() if len(places) <= MOST_IN_MATRIX else None,
            "mistakes": [
                {"true": str(self.labels[true]), "predicted": str(self.labels[given]), "rows": count}
                for (true, given), count in sorted(self._pairs.items(), key=lambda item: (-item[1], item[0]))
                if true != given
            ],
        }

    def _coverage(self) -> list[dict[str, float]]:
        """Return the error among the surest rows, for a few shares of the rows."""
        log_odds, right, wrong = self._confidence.cumulative()
        answered = right + wrong
        points = np.unique(answered.searchsorted(np.array(_COVERAGES) * answered[-1] - 1e-9))
        return [
            {
                "coverage": float(answered[point] / answered[-1]),
                "error": float(wrong[point] / answered[point]),
                # A hair lower, so that rounding can't leave out the row that has this very probability.
                "min_probability": float(np.exp(-np.logaddexp(0, -log_odds[point])) * (1 - 1e-12)),
            }
            for point in points[::-1]
        ]


def f1_scores(hits: np.ndarray, predicted: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """Return the harmonic mean of precision and recall, or NaN for a class that was neither given nor due."""
    with np.errstate(invalid="ignore"):
        return 2 * hits / (predicted + actual)


def class_measures(
    labels: Sequence[Label], hits: np.ndarray, predicted: np.ndarray, actual: np.ndarray
) -> dict[str, ClassMeasures]:
    """Return each class's precision, recall, F1 and rows."""
    with np.errstate(invalid="ignore"):
        shares = zip(hits / predicted, hits / actual, f1_scores(hits, predicted, actual), strict=True)
    return {
        str(label): {
            "precision": _number(precision),
            "recall": _number(recall),
            "f1": _number(f1),
            "rows": rows,
        }
        for label, (precision, recall, f1), rows in zip(labels, shares, actual.tolist(), strict=True)
    }


def listed_classes(classes: dict[str, ClassMeasures], most: int) -> dict[str, ClassMeasures]:
    """Order `class_measures` for reading: a few as they are, and many weakest first, up to `most`."""
    if len(classes) <= _FEW_CLASSES:
        return classes
    scored = [item for item in classes.items() if item[1]["f1"] is not None]
    # A class with no rows has an F1 of 0 after one false alarm, which says little of it.
    scored.sort(key=lambda item: (not item[1]["rows"], item[1]["f1"], -item[1]["rows"]))
    return dict(scored[:most])


def _number(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def _mean(values: list[float]) -> float | None:
    return sum(values) / len(values) if values else None
