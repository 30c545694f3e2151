"""A sequence model's answers, for the command line and the server."""

import numpy as np

from tallybayes.classifier.answers import PREDICTION, UNDECIDED, Answers, Choices
from tallybayes.classifier.decisions import Decider, Rule
from tallybayes.data.rows import Rows
from tallybayes.errors import TallyBayesError
from tallybayes.sequences.model import SequenceModel


class SequenceDecider(Decider):
    """Predicts the best path, unless the rule has thresholds, and gives the marginals as probabilities."""

    def __init__(self, model: SequenceModel, rule: Rule) -> None:
        if rule.priors or rule.max_error is not None or rule.flag_novel:
            raise TallyBayesError("a sequence model takes no other priors, error rate or flag for novel rows")
        super().__init__(model.classifier, rule)
        self.model = model

    def answers(self, rows: Rows) -> Answers:
        """Answer prepared rows as one sequence."""
        return self.smoothed(self.model.row_scores(rows), np.arange(len(rows)) == 0)

    def smoothed(self, scores: np.ndarray, starts: np.ndarray) -> Answers:
        """Answer whole sequences, from their rows' scores."""
        return self.from_path(self.model.best_path(scores, starts), self.model.log_marginals(scores, starts))

    def from_path(self, path: np.ndarray, logs: np.ndarray) -> Answers:
        """Answer rows from their best path and their log-marginals."""
        answers = self.from_scores(logs)
        if not self.rule.threshold:
            is_unsure = np.exp(logs[np.arange(len(path)), path]) < (self.rule.min_probability or 0.0)
            answers[PREDICTION] = Choices(self.model.labels, np.where(is_unsure, UNDECIDED, path))
        return answers

    def filtered(
        self, scores: np.ndarray, starts: np.ndarray, previous: object = None
    ) -> tuple[Answers, np.ndarray]:
        """Answer each row from those up to it. Also return the last one's probabilities, to go on from."""
        probabilities = self.model.filtered(scores, starts, previous)
        with np.errstate(divide="ignore"):
            return self.from_scores(np.log(probabilities)), probabilities[-1]


class LiveDecider(SequenceDecider):
    """Answers one sequence as its rows arrive."""

    _previous: np.ndarray | None = None

    def answers(self, rows: Rows) -> Answers:
        scores = self.model.row_scores(rows)
        answers, self._latest = self.filtered(scores, np.zeros(len(scores), bool), self._previous)
        return answers

    def advance(self) -> None:
        """Go on from the rows that were answered last. Until then, other rows may be tried in their place."""
        self._previous = self._latest
