"""The hidden Markov model: a classifier scores each row, and the transitions link the rows."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tallybayes.analysis.explain import explain
from tallybayes.analysis.explanation import Explanation
from tallybayes.analysis.results import ModelSummary
from tallybayes.analysis.summary import summary
from tallybayes.classifier import storage
from tallybayes.classifier.core import Classifier
from tallybayes.classifier.density import class_place
from tallybayes.data.examples import Label
from tallybayes.data.rows import Rows
from tallybayes.errors import TallyBayesError
from tallybayes.models import bayes
from tallybayes.records import FixedArray, from_plain, require, stored, to_plain
from tallybayes.sequences import chain
from tallybayes.sequences.steps import bounds_of
from tallybayes.sequences.transitions import Tail, Transitions, probabilities

ROWS_BEFORE = "(rows before)"
ROWS_AFTER = "(rows after)"


@stored("chain_settings")
@dataclass(frozen=True)
class ChainSettings:
    """How the transitions are scored. None of it shapes their tally."""

    alpha: float = 1.0
    ends: bool = True
    weight: float = 1.0  # 1 is the textbook model, and 0 the classifier on rows alone
    column: str = "sequence"  # where data files name each row's sequence

    def validate(self) -> None:
        require(
            1e-50 <= self.alpha < 1e50 and 0 <= self.weight < 1e3, "the chain's settings are out of range"
        )


class HeldOut(NamedTuple):
    """Stretches of sequences, scored by a model that had not learnt them. Each field has an entry for each row."""

    scores: np.ndarray  # rows × views × classes
    present: np.ndarray  # rows × classes: 1 if that model had rows of the class
    truth: np.ndarray
    weights: np.ndarray
    starts: np.ndarray  # 1 where a stretch starts


@stored("chain_backlog")
@dataclass(frozen=True)
class Backlog:
    """`HeldOut` rows that wait, from one update to the next, until there are enough to retune on."""

    labels: tuple[Label, ...]
    arrays: tuple[FixedArray, ...]

    @property
    def held_out(self) -> HeldOut:
        return HeldOut(*(array.values for array in self.arrays))

    def validate(self) -> None:
        scores, present, truth, weights, starts = self.held_out
        rows, _, classes = scores.shape
        fits = present.shape == (rows, classes) and truth.shape == weights.shape == starts.shape == (rows,)
        require(fits and classes == len(self.labels), "the scores kept for retuning have the wrong shape")
        is_sound = truth.dtype.kind == "i" and ((truth >= 0) & (truth < classes) & (weights > 0)).all()
        require(is_sound, "the scores kept for retuning are out of range")


class SequenceModel:
    """A classifier, a tally of transitions, and their settings."""

    kind = "sequence"

    def __init__(self, classifier: Classifier, settings: ChainSettings, transitions: Transitions) -> None:
        self.classifier = classifier
        self.settings = settings
        self.transitions = transitions
        self.backlog: Backlog | None = None
        # The sequence that was learnt last, which the next update may go on with. No file holds it.
        self.open: tuple[Hashable, Tail] | None = None

    @property
    def labels(self) -> list[Label]:
        return self.classifier.labels

    def blank(self) -> SequenceModel:
        """Return a model with the same settings and no rows, which keeps its weights."""
        return SequenceModel(Classifier(self.classifier.settings.frozen()), self.settings, Transitions())

    def copy(self) -> SequenceModel:
        copy = SequenceModel(self.classifier.merged(self.classifier.blank()), self.settings, Transitions())
        copy.transitions.add(self.transitions)
        return copy

    # Scoring

    @property
    def probabilities(self) -> np.ndarray:
        """The smoothed transitions, laid out as their counts are."""
        return probabilities(
            self.transitions.counts_for(self.labels), self.settings.alpha, self.settings.ends
        )

    def links(self, counts: np.ndarray | None = None) -> np.ndarray:
        """Return each link's log-probability, less the log-prior that is in the score of the row it leads to."""
        classifier = self.classifier
        log_priors = classifier.parameters.log_priors[0]
        if classifier.settings.options.priors is not None:
            # So that given priors still move each row's odds, by their ratio to the classes' shares.
            log_priors = bayes.log_shares(classifier.class_weights)
        counts = self.transitions.counts_for(self.labels) if counts is None else counts
        logs = np.log(probabilities(counts, self.settings.alpha, self.settings.ends))
        logs[:, :-1] -= np.where(np.isfinite(log_priors), log_priors, 0.0)
        return logs

    def row_scores(self, rows: Rows) -> np.ndarray:
        """Return log p(x, y) of each row alone, give or take a constant for each row."""
        return self.classifier.predict_scores(rows, bayes.Output.SCORE)

    def best_path(self, scores: np.ndarray, starts: np.ndarray) -> np.ndarray:
        return chain.best_path(scores, bounds_of(starts), self._weighted_links())

    def marginals(self, scores: np.ndarray, starts: np.ndarray) -> np.ndarray:
        return chain.marginals(scores, bounds_of(starts), self._weighted_links())

    def log_marginals(self, scores: np.ndarray, starts: np.ndarray) -> np.ndarray:
        logs = scores + sum(chain.context(scores, bounds_of(starts), self._weighted_links()))
        return logs - bayes.log_sum(logs)[:, None]

    def filtered(self, scores: np.ndarray, starts: np.ndarray, previous: object = None) -> np.ndarray:
        """Filter the rows. The first sequence goes on from a row whose probabilities were `previous`."""
        before = None if previous is None else _checked_state(previous, len(self.labels))
        return chain.filtered(scores, bounds_of(starts), self._weighted_links(), before)

    def explain(
        self, rows: Rows, starts: np.ndarray, label: Label | None = None, against: Label | None = None
    ) -> list[Explanation]:
        """Explain each row's marginal log-odds: by default, of its class on the best path against the next."""
        if len(self.labels) < 2:
            raise TallyBayesError("a model of one class has no odds to explain")
        scores = self.row_scores(rows)
        before, after = chain.context(scores, bounds_of(starts), self._weighted_links())
        logs = self.log_marginals(scores, starts)
        best, next_best = np.argsort(-logs, axis=1, kind="stable")[:, :2].T
        first = self.best_path(scores, starts)
        if label is not None:
            first[:] = class_place(self.classifier, label)
        second = np.where(best == first, next_best, best)
        if against is not None:
            place = class_place(self.classifier, against)
            first = first if label is not None else np.where(first == place, second, first)
            second[:] = place
        explanations = []
        for row, alone in enumerate(explain(self.classifier, rows, first, second)):
            context = {ROWS_BEFORE: before[row], ROWS_AFTER: after[row]}
            amounts = alone.contributions | {
                name: float(said[first[row]] - said[second[row]]) for name, said in context.items()
            }
            ranked = dict(sorted(amounts.items(), key=lambda item: -abs(item[1])))
            probability = float(np.exp(logs[row, first[row]]))
            explanations.append(replace(alone, probability=probability, contributions=ranked))
        return explanations

    def _weighted_links(self) -> np.ndarray:
        return self.settings.weight * self.links()

    # Describing and storing

    def summary(self) -> ModelSummary:
        """Return the classifier's summary, with the transitions."""
        names = list(map(str, self.labels))
        smoothed = self.probabilities.tolist() if names else [[]]
        count = sum(self.transitions.patterns.values())
        return summary(self.classifier) | {
            "sequence": {
                "column": self.settings.column,
                "sequences": int(count) if float(count).is_integer() else count,
                "transition_weight": self.settings.weight,
                "starts": dict(zip(names, smoothed[-1], strict=False)),
                "transitions": {
                    name: dict(zip(names, line, strict=False))
                    for name, line in zip(names, smoothed, strict=False)
                },
                "ends": {
                    name: line[-1] for name, line in zip(names, smoothed, strict=False) if self.settings.ends
                },
            }
        }

    def contents(self) -> tuple[dict[str, object], dict[str, np.ndarray]]:
        """Return the header and the arrays that a file holds."""
        classifier, arrays = storage.contents(self.classifier)
        arrays = storage.prefixed("rows/", arrays)
        arrays |= storage.prefixed("transitions/", self.transitions.to_arrays(self.labels))
        return {"rows": classifier, "chain": to_plain((self.settings, self.backlog), arrays)}, arrays

    @classmethod
    def restore(cls, plain: dict[str, object], arrays: dict[str, np.ndarray]) -> SequenceModel:
        """Build a model from its `contents`, or raise ValueError."""
        classifier = storage.restore(plain["rows"], storage.section("rows/", arrays))
        settings, backlog = from_plain(plain["chain"], tuple[ChainSettings, Backlog | None], arrays)
        transitions = Transitions.from_arrays(storage.section("transitions/", arrays), classifier.labels)
        views = len(classifier.settings.weights)
        require(not backlog or backlog.held_out.scores.shape[1] == views, "the kept scores disagree")
        model = cls(classifier, settings, transitions)
        model.backlog = backlog
        return model


def _checked_state(previous: object, classes: int) -> np.ndarray:
    try:
        state = np.array(previous, float)
    except TypeError, ValueError, OverflowError:
        state = np.zeros(0)
    if state.shape != (classes,) or not ((state >= 0) & (state <= 1)).all() or not state.any():
        raise TallyBayesError(
            f"previous must be one row's probabilities, one for each of the {classes:,} classes"
        )
    return state / state.sum()
