"""What a report needs of the rows that pass by: a scorecard, the worst mistakes, and a sample to draw."""

import numpy as np

from tallybayes.analysis.audit import LabelIssue
from tallybayes.analysis.explain import explain
from tallybayes.classifier.core import Classifier
from tallybayes.data.examples import Examples, places_in
from tallybayes.report.columns import kinds_of
from tallybayes.report.reservoir import Locate, Reservoir
from tallybayes.report.scorecard import Scorecard

MOST_MISTAKES = 12
_SAMPLE_ROWS = 4000
_SAMPLE_CELLS = 4_000_000


class Findings:
    def __init__(self, classifier: Classifier) -> None:
        self.classifier = classifier
        self.card = Scorecard(classifier.labels, classifier.class_weights)
        width = len(kinds_of(classifier))
        self.sample = Reservoir(min(_SAMPLE_ROWS, _SAMPLE_CELLS // width + 1)) if width else None
        # By their label's log-probability, so that copies of one row can't fill the list.
        self._mistakes: dict[float, LabelIssue] = {}

    def add(self, examples: Examples, logs: np.ndarray) -> None:
        """`logs` are the rows' log-probabilities."""
        self.card.add(examples, logs)
        if self.sample:
            self.sample.add(examples)

    def add_from(self, judge: Classifier, examples: Examples, logs: np.ndarray, locate: Locate) -> None:
        """Also keep the worst mistakes, explained by `judge`. Fitted to a fold, it may lack some classes."""
        widened = np.full((len(logs), len(self.classifier.labels)), -np.inf)
        widened[:, places_in(self.classifier.labels, judge.labels)] = logs
        self.add(examples, widened)
        truth = places_in(judge.labels, examples.labels)[examples.codes]
        predicted = logs.argmax(axis=1)
        label_logs = logs[np.arange(len(logs)), truth]
        bound = max(self._mistakes) if len(self._mistakes) == MOST_MISTAKES else np.inf
        wrong = ((truth >= 0) & (truth != predicted) & (label_logs < bound)).nonzero()[0]
        if not len(worst := wrong[np.unique(label_logs[wrong], return_index=True)[1][:MOST_MISTAKES]]):
            return
        explanations = explain(judge, examples.take(worst).rows, predicted[worst], truth[worst])
        for row, why in zip(worst.tolist(), explanations, strict=True):
            mistake = LabelIssue(
                *locate(row), why.against, why.label, float(np.exp(label_logs[row])), why.probability, why
            )
            self._mistakes.setdefault(label_logs[row], mistake)
        self._mistakes = dict(sorted(self._mistakes.items())[:MOST_MISTAKES])

    @property
    def mistakes(self) -> list[LabelIssue]:
        return list(self._mistakes.values())
