"""Measuring sets of labels, a batch at a time."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from tallybayes.analysis.metrics import class_measures, f1_scores
from tallybayes.analysis.results import SetMeasures
from tallybayes.classifier.decisions import top_places
from tallybayes.data.examples import Examples, Label
from tallybayes.errors import DataError
from tallybayes.multilabel.model import MultiLabelModel
from tallybayes.multilabel.sets import indicators, memberships

_RANKS = (1, 3, 5)


class SetEvaluation:
    """Counts of how the given labels meet the true ones."""

    def __init__(self, model: MultiLabelModel) -> None:
        self._model = model
        self._labels = labels = model.labels
        self._actual = Counter[Label]()
        self._hits = np.zeros(len(labels), int)
        self._given = np.zeros(len(labels), int)
        self._hits_by_rank = np.zeros(min(max(_RANKS), len(labels)), int)
        self._rows = 0
        self._exact = 0

    def of(self, batches: Iterable[Examples]) -> SetMeasures:
        """Return every measure as plain data. Macro-F1 is over the labels that were true or given."""
        for batch in batches:
            for rows, log_odds in self._model.map_log_odds(batch.rows, lambda *scored: scored):
                self._add(batch.cut(rows), log_odds)
        if not self._rows:
            raise DataError("there are no rows to measure")
        return self._result()

    def _add(self, examples: Examples, log_odds: np.ndarray) -> None:
        chosen = self._model.choose(log_odds)
        present, rows, codes = memberships(examples)
        self._actual.update(dict(zip(present, np.bincount(codes).tolist(), strict=True)))
        truth = indicators(examples, self._labels)
        self._hits += (truth & chosen).sum(axis=0)
        self._given += chosen.sum(axis=0)
        ranked = top_places(log_odds, len(self._hits_by_rank))
        self._hits_by_rank += np.take_along_axis(truth, ranked, axis=1).sum(axis=0)
        are_known = truth.sum(axis=1) == np.bincount(rows, minlength=len(truth))
        self._exact += int(((truth == chosen).all(axis=1) & are_known).sum())
        self._rows += len(truth)

    def _result(self) -> SetMeasures:
        known = set(self._labels)
        unknown = [label for label in self._actual if label not in known]
        labels = [*self._labels, *unknown]
        hits, given = (np.pad(counts, (0, len(unknown))) for counts in (self._hits, self._given))
        actual = np.array([self._actual[label] for label in labels])
        pairs = int(given.sum() + actual.sum())
        within = self._hits_by_rank.cumsum().tolist()
        return {
            "rows": self._rows,
            "micro_f1": 2 * int(hits.sum()) / pairs if pairs else 1.0,
            "macro_f1": float(np.nanmean(f1_scores(hits, given, actual))) if pairs else 1.0,
            "exact_match": self._exact / self._rows,
            "precision_at_k": {str(k): within[k - 1] / (k * self._rows) for k in _RANKS if k <= len(within)},
            "classes": class_measures(labels, hits, given, actual),
            "unknown_classes": list(map(str, unknown)),
        }
