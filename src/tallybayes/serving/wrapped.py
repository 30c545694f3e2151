"""What the server does with a sequence model or a multi-label one."""

from typing import cast

import numpy as np

from tallybayes import wrappers
from tallybayes.analysis.explanation import Explanation
from tallybayes.analysis.results import ModelSummary
from tallybayes.classifier.answers import Answers
from tallybayes.classifier.core import Classifier
from tallybayes.classifier.decisions import Decider, Rule
from tallybayes.data.examples import Label
from tallybayes.errors import TallyBayesError
from tallybayes.multilabel.deciding import SetDecider
from tallybayes.multilabel.model import MultiLabelModel
from tallybayes.sequences.deciding import SequenceDecider
from tallybayes.sequences.model import SequenceModel
from tallybayes.sequences.steps import starts_of
from tallybayes.serving.rows import Json
from tallybayes.serving.service import Service, flag

_DECIDING_KEYS = ("rows", "top", "threshold", "min_probability", "keep_all")


def open_service(path: str, rule: Rule) -> Service:
    """Load a model file of any kind, ready to answer."""
    model = wrappers.load(path)
    if isinstance(model, Classifier):
        return Service(model, rule, rows_are_independent=True)
    return SequenceService(model, rule) if isinstance(model, SequenceModel) else SetService(model, rule)


class SetService(Service):
    predict_keys = _DECIDING_KEYS
    explain_keys = ("rows", "label", "top")

    def __init__(self, model: MultiLabelModel, rule: Rule) -> None:
        self._model = model
        super().__init__(model.classifier, rule, rows_are_independent=True)

    def decider(self, rule: Rule) -> Decider:
        return SetDecider(self._model, rule)

    def explanations(
        self, request: dict[str, Json], label: Label | None, against: Label | None
    ) -> list[Explanation]:
        return self.reader.apply(lambda rows: self._model.explain(rows, label), request["rows"])

    def describe(self) -> ModelSummary:
        return self._model.summary()


class SequenceService(Service):
    """A request's rows are one sequence, unless it has `groups` or they have the model's sequence column."""

    predict_keys = (*_DECIDING_KEYS, "groups", "filter", "previous")
    explain_keys = (*Service.explain_keys, "groups")

    def __init__(self, model: SequenceModel, rule: Rule) -> None:
        self._model = model
        super().__init__(model.classifier, rule)

    def decider(self, rule: Rule) -> Decider:
        return SequenceDecider(self._model, rule)

    def answers(self, request: dict[str, Json], decider: Decider) -> Answers:
        decider = cast(SequenceDecider, decider)
        rows, starts = self._sequences(request)
        scores = self.reader.apply(self._model.row_scores, rows)
        previous = request.get("previous")
        if not flag(request, "filter") and previous is None:
            return decider.smoothed(scores, starts)
        if type(previous) is dict:  # an earlier answer, as it was given
            previous = [previous.get(f"p_{label}") for label in self._model.labels]
        return decider.filtered(scores, starts, previous)[0]

    def explanations(
        self, request: dict[str, Json], label: Label | None, against: Label | None
    ) -> list[Explanation]:
        rows, starts = self._sequences(request)
        self.reader.apply(self._model.row_scores, rows)  # names a faulty row
        return self._model.explain(self.reader.prepare(rows), starts, label, against)

    def describe(self) -> ModelSummary:
        return self._model.summary()

    def _sequences(self, request: dict[str, Json]) -> tuple[list[Json], np.ndarray]:
        """Return the rows without the sequence column, and whether each starts a sequence."""
        column = self._model.settings.column
        rows = request["rows"]
        groups = request.get("groups")
        if groups is not None and type(groups) is not list:
            raise TallyBayesError("groups must be a list that names each row's sequence")
        if column not in self.reader.kinds and any(type(row) is dict and column in row for row in rows):
            groups = groups or [row.get(column) if type(row) is dict else None for row in rows]
            rows = [
                {key: cell for key, cell in row.items() if key != column} if type(row) is dict else row
                for row in rows
            ]
        return rows, starts_of(groups, len(rows))
