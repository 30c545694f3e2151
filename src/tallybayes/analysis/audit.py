"""Finding wrong labels: the rows that a model of all the other rows most disagrees with."""

import heapq
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from tallybayes.analysis.explain import explain
from tallybayes.analysis.explanation import Explanation
from tallybayes.classifier.core import Classifier
from tallybayes.data.examples import Examples, Label, places_in
from tallybayes.models import bayes
from tallybayes.tuning.folds import without
from tallybayes.tuning.leave_one_out import leave_one_out


class LabelIssue(NamedTuple):
    row: int  # among the data rows, from 1
    place: str
    label: Label
    suggested: Label
    label_probability: float
    suggested_probability: float
    explanation: Explanation  # for the suggestion against the label


class Audit(NamedTuple):
    rows: int
    doubted: int  # rows for which another class is likelier
    suspects: list[LabelIssue]


def audit(
    classifier: Classifier,
    batches: Iterable[tuple[Examples, Callable[[int], tuple[int, str]]]],
    most: int,
    note: Callable[[Examples, np.ndarray], None] | None = None,
) -> Audit:
    """The classifier must hold the batches' rows. A class's only row has nothing to be judged by.

    `note` is given each batch with its left-out log-probabilities.
    """
    worst: list[tuple[float, int, str, int, float, Examples]] = []
    rows = doubted = 0
    for examples, locate in batches:
        logs, _ = leave_one_out(classifier, examples, bayes.Output.LOG_PROBABILITY)
        if note:
            note(examples, logs.copy())
        labels = places_in(classifier.labels, examples.labels)[examples.codes]
        each = np.arange(len(logs))
        judged = classifier.class_weights[labels] > (1 + 1e-9) * examples.weights
        label_logs = logs[each, labels]
        logs[each, labels] = -np.inf
        rivals = logs.argmax(axis=1)
        rows = rows + len(logs)
        doubted = doubted + int(((logs[each, rivals] > label_logs) & judged).sum())
        for row in each[judged][label_logs[judged].argsort(kind="stable")[:most]].tolist():
            if len(worst) == most and label_logs[row] >= worst[-1][0]:
                break
            worst.append(
                (
                    label_logs[row],
                    *locate(row),
                    rivals[row],
                    logs[row, rivals[row]],
                    examples.take(each[row : row + 1]),
                )
            )
        worst = heapq.nsmallest(most, worst, key=lambda found: found[:2])
    suspects = []
    for label_log, number, place, rival, rival_log, alone in worst:
        label = alone.labels[alone.codes[0]]
        suggested = classifier.labels[rival]
        with without(classifier, alone) as rest:
            explanation = explain(rest, alone.rows, suggested, label)[0]
        chances = float(np.exp(label_log)), float(np.exp(rival_log))
        suspects.append(LabelIssue(number, place, label, suggested, *chances, explanation))
    return Audit(rows, doubted, suspects)
