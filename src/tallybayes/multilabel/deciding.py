"""A multi-label model's answers, for the command line and the server."""

import numpy as np

from tallybayes.classifier.answers import PREDICTION, Answers, LabelLists
from tallybayes.classifier.decisions import Decider, Rule, top_places
from tallybayes.data.examples import Label
from tallybayes.data.rows import Rows
from tallybayes.errors import TallyBayesError
from tallybayes.multilabel.model import MultiLabelModel, probabilities


class SetDecider(Decider):
    """Gives each row the labels that pass their thresholds, or else the rule's `min_probability`."""

    def __init__(self, model: MultiLabelModel, rule: Rule, joins: bool = False) -> None:
        """If it `joins`, a table has a row's labels in one string, as the training data might."""
        if rule.priors or rule.max_error is not None or rule.flag_novel:
            raise TallyBayesError(
                "a multi-label model takes no other priors, error rate or flag for novel rows"
            )
        self.model = model
        self.classifier = model.classifier
        self.rule = rule
        self._labels = model.labels
        self._top = min(rule.top or 0, len(self._labels))
        self._separator = model.settings.separator if joins else None
        self._threshold = rule.threshold
        if rule.min_probability is not None:
            self._threshold = dict.fromkeys(self._labels, rule.min_probability) | dict(rule.threshold or {})
        model.thresholds(self._threshold)  # refuses an unknown label now

    def answers(self, rows: Rows) -> Answers:
        """Return the labels and the probabilities of prepared rows."""
        lists, places, chances = zip(*self.model.map_log_odds(rows, self._decide_chunk), strict=True)
        chosen = [labels for some in lists for labels in some]
        answers: Answers = {PREDICTION: LabelLists(self._labels, chosen, self._separator)}
        return answers | self._named_probabilities(np.concatenate(places), np.concatenate(chances))

    def _decide_chunk(
        self, _: slice, log_odds: np.ndarray
    ) -> tuple[list[list[Label]], np.ndarray, np.ndarray]:
        lists = self.model.label_lists(self.model.choose(log_odds, self._threshold))
        places = top_places(log_odds, self._top)
        return (
            lists,
            places,
            probabilities(np.take_along_axis(log_odds, places, axis=1) if self._top else log_odds),
        )
