"""From probabilities to decisions: the top classes, thresholds, abstaining and other class shares.

Python, the command line and the server each build a `Rule`, and a `Decider` applies it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral

import numpy as np

from tallybayes.classifier import density, novelty
from tallybayes.classifier.answers import PREDICTION, UNDECIDED, Answers, Choices
from tallybayes.classifier.core import Classifier
from tallybayes.classifier.shares import checked_share, completed_shares, log_ratios
from tallybayes.data.examples import Label
from tallybayes.data.rows import Rows
from tallybayes.errors import TallyBayesError
from tallybayes.models import bayes

NOVEL = "novel"
_NO_BIASES = np.zeros(0)
_FEW_CLASSES = 256  # up to here, sorting them all is quicker than selecting first


@dataclass(frozen=True)
class Rule:
    """How to decide, and what to report. By default, the likeliest class and every probability."""

    top: int | None = None  # report only so many of the likeliest classes
    threshold: Mapping[Label, float] | None = (
        None  # such a class is chosen when, and only when, it reaches this
    )
    min_probability: float | None = None  # less sure rows are undecided
    max_error: float | None = None  # so many rows are undecided that the rest keep to this error rate
    priors: Mapping[Label, float] | None = None
    flag_novel: bool = False
    novel_rate: float = novelty.NOVEL_RATE  # the share of ordinary rows that may be flagged

    def __post_init__(self) -> None:
        if self.top is not None:
            checked_top(self.top)
        for name in ("threshold", "priors"):
            if not isinstance(getattr(self, name), Mapping | None):
                raise TallyBayesError(f'{name} must map classes to probabilities, like {{"fraud": 0.2}}')
        if not isinstance(self.flag_novel, bool):
            raise TallyBayesError(f"flag_novel must be true or false, not {self.flag_novel!r:.40}")
        if self.min_probability is not None:
            checked_share(self.min_probability, "min_probability")
        if self.max_error is None:
            return
        if checked_share(self.max_error, "the error rate") == 0:
            raise TallyBayesError("the error rate must be above 0: no sample can promise no errors at all")
        if self.threshold or self.priors:
            raise TallyBayesError(
                f"an error rate can't be promised together with {'a threshold' if self.threshold else 'other priors'}:"
                " it was measured for the likeliest class, under the class shares of training"
            )


class Decider:
    """A rule, checked against a classifier and ready for any number of batches."""

    def __init__(self, classifier: Classifier, rule: Rule) -> None:
        self.classifier = classifier
        self.rule = rule
        self._labels = classifier.labels
        self._top = min(rule.top or 0, len(self._labels))
        self._shift = np.zeros((1, len(classifier.parameters.labels)))
        if rule.priors:
            self._shift[0] = log_ratios(classifier, completed_shares(classifier, rule.priors))
        self._thresholds = _thresholds(classifier, rule.threshold) if rule.threshold else None
        self._cutoff = None if rule.max_error is None else _promised_cutoff(classifier, rule.max_error)
        self._novelty = novelty.Detector(classifier, rule.novel_rate) if rule.flag_novel else None

    @property
    def may_abstain(self) -> bool:
        """Whether a row can be left undecided."""
        rule = self.rule
        is_closed = len(rule.threshold or ()) == len(self._labels)
        return is_closed or rule.min_probability is not None or rule.max_error is not None

    @property
    def width(self) -> int:
        """How many columns `answers` gives."""
        return 1 + (2 * self._top or len(self._labels)) + self.rule.flag_novel

    def choose(self, rows: Rows) -> np.ndarray:
        """Return each prepared row's class as a place among the labels, or UNDECIDED."""
        return self._map_scores(rows, lambda scores: self._choose(scores, self._probabilities(scores)))

    def top(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Return the places and the probabilities of the likeliest classes, each rows × top."""
        return self._split(self._map_scores(rows, self._decide))[1:]

    def answers(self, rows: Rows) -> Answers:
        """Return the prediction, the probabilities and perhaps the novelty of prepared rows."""
        answers = self._named(self._map_scores(rows, self._decide))
        if self._novelty is not None:
            answers[NOVEL] = self._novelty.flags(rows)
        return answers

    def advance(self) -> None:
        """Note that the rows answered last are settled. It matters only where rows come in sequence."""

    def from_scores(self, scores: np.ndarray) -> Answers:
        """Like `answers`, from log-probabilities (rows × classes) that were worked out elsewhere."""
        return self._named(self._decide(scores.copy()))

    def _map_scores(self, rows: Rows, work: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Apply `work` to a chunk's scores at a time, so that rows × classes need never be held whole."""
        classifier = self.classifier
        if len(rows) == 1:
            return work(classifier.predict_scores(rows, bayes.Output.SCORE))
        return classifier.map_chunks(
            rows, lambda inputs: work(classifier.score_encoded(inputs, bayes.Output.SCORE))
        )

    def _probabilities(self, scores: np.ndarray) -> np.ndarray:
        """Shift `scores` in place to the rule's priors, and return their probabilities."""
        probabilities = bayes.posterior(scores.copy(), self._shift, _NO_BIASES, bayes.Output.PROBABILITY)
        if self.rule.priors:
            scores += self._shift
        return probabilities

    def _decide(self, scores: np.ndarray) -> np.ndarray:
        """Return each row's choice, top places and probabilities side by side, for `_split`."""
        probabilities = self._probabilities(scores)
        chosen = self._choose(scores, probabilities)[:, None]
        if not self._top:
            return np.concatenate([chosen, probabilities], axis=1)
        places = top_places(scores, self._top)
        return np.concatenate(
            [chosen, places, probabilities[np.arange(len(places))[:, None], places]], axis=1
        )

    def _split(self, decided: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        places = decided[:, : 1 + self._top].astype(np.int32)
        return places[:, 0], places[:, 1:], decided[:, 1 + self._top :]

    def _choose(self, scores: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        reached = None
        if self._thresholds is not None:
            reached = probabilities >= self._thresholds
            eligible = np.where(reached.any(axis=1, keepdims=True), reached, np.isnan(self._thresholds))
            # Finite, so that even an impossible class outranks one that is not eligible.
            chosen = np.where(eligible, np.maximum(scores, -1e300), -np.inf).argmax(axis=1)
            chosen[~eligible.any(axis=1)] = UNDECIDED
        else:
            chosen = scores.argmax(axis=1)
        if self.rule.min_probability is not None:
            unsure = probabilities[np.arange(len(chosen)), chosen] < self.rule.min_probability
            chosen[unsure if reached is None else unsure & ~reached.any(axis=1)] = UNDECIDED
        if self._cutoff is not None:
            chosen[bayes.best_log_odds(scores) < self._cutoff] = UNDECIDED
        return chosen

    def _named(self, decided: np.ndarray) -> Answers:
        chosen, places, probabilities = self._split(decided)
        return {PREDICTION: Choices(self._labels, chosen)} | self._named_probabilities(places, probabilities)

    def _named_probabilities(self, places: np.ndarray, probabilities: np.ndarray) -> Answers:
        answers: Answers = {}
        if not self._top:
            answers.update(zip(self._probability_names, probabilities.T, strict=True))
        for rank in range(self._top):
            answers[f"class_{rank + 1}"] = Choices(self._labels, places[:, rank])
            answers[f"probability_{rank + 1}"] = probabilities[:, rank]
        return answers

    @cached_property
    def _probability_names(self) -> list[str]:
        return [f"p_{label}" for label in self._labels]


def checked_top(count: object) -> int:
    """Return how many of the top items are wanted, or raise an error."""
    if isinstance(count, bool) or not isinstance(count, Integral) or count < 1:
        raise TallyBayesError(f"the number of top items must be a whole number above 0, not {count!r:.40}")
    return int(count)


def top_places(scores: np.ndarray, count: int) -> np.ndarray:
    """Return the places of each row's `count` highest scores, highest first. Of equals, the earlier wins."""
    if scores.shape[1] <= max(_FEW_CLASSES, 8 * count):
        return np.argsort(-scores, axis=1, kind="stable")[:, :count]
    left = np.maximum(scores, -1e300)
    places = np.empty((len(scores), count), np.int64)
    for rank in range(count):
        places[:, rank] = left.argmax(axis=1)
        left[np.arange(len(left)), places[:, rank]] = -np.inf
    return places


def _thresholds(classifier: Classifier, given: Mapping[Label, float]) -> np.ndarray:
    """Return each class's threshold, or NaN."""
    thresholds = np.full(len(classifier.labels), np.nan)
    for label, value in given.items():
        thresholds[density.class_place(classifier, label)] = checked_share(
            value, f"the threshold of {label!r}"
        )
    return thresholds


def _promised_cutoff(classifier: Classifier, max_error: float) -> float:
    settings = classifier.settings
    estimate = classifier.estimate
    if not settings.is_blend:
        cause = f"only an 'auto' model scores left-out rows, and this is {settings.options.kind!r}"
    elif settings.options.priors is not None:
        cause = "its error was measured under the class shares of training, but it has other priors"
    elif estimate is None or estimate.coverage is None:
        cause = (
            "it has no current scores of left-out rows: it had too few rows, or has changed since. Retune it"
        )
    else:
        return estimate.coverage.cutoff(max_error)
    raise TallyBayesError(
        f"the model can't promise an error rate: {cause}."
        " Or choose a least probability from the coverage that `evaluate` shows on held-out rows"
    )
