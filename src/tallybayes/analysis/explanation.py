"""Why a row got its class: the log-odds between two classes, as a sum of one term for each word or column."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from tallybayes.analysis import display
from tallybayes.analysis.density import class_place
from tallybayes.classifier.core import Classifier
from tallybayes.data.examples import Label
from tallybayes.data.rows import Rows, even_slices
from tallybayes.errors import TallyBayesError
from tallybayes.models import bayes
from tallybayes.models.terms import TermModel

_CHUNK_ROWS = 512


@dataclass(frozen=True)
class Explanation:
    """`prior + sum(contributions.values())` is `log_odds`: the log of p(label) / p(against)."""

    label: Label
    against: Label
    probability: float  # of `label`, among all classes
    prior: float  # with a blend's biases
    contributions: dict[str, float]  # largest first; positive ones speak for `label`
    values: dict[str, str]  # the row's cells, by column
    texts: dict[str, str]  # for each text column, what its contributions' names start with

    @property
    def log_odds(self) -> float:
        return self.prior + sum(self.contributions.values())

    def __str__(self) -> str:
        return display.as_text(self)

    def _repr_html_(self) -> str:
        return display.as_html(self)


def explain(classifier: Classifier, rows: Rows, label: Any = None, against: Any = None) -> list[Explanation]:
    """By default, each row's likeliest class against the next. A class may be named, or be a place for each row."""
    if len(classifier.parameters.labels) < 2:
        raise TallyBayesError("a model of one class has no odds to explain")
    first, second = (_places(classifier, named, len(rows)) for named in (label, against))
    if label is not None and against is not None and (first == second).any():
        raise TallyBayesError("an explanation needs two different classes")
    # A shared key is spelt as the chunk's first word that has it, which must then be the row's own.
    alone = any(
        isinstance(model, TermModel) and model.space.shares_keys for model in classifier.settings.models
    )
    chunks = (
        [slice(row, row + 1) for row in range(len(rows))] if alone else even_slices(len(rows), _CHUNK_ROWS)
    )
    chunks = chunks if len(rows) else []
    return [
        each for chunk in chunks for each in _explain(classifier, rows[chunk], first[chunk], second[chunk])
    ]


def _places(classifier: Classifier, named: Any, count: int) -> np.ndarray:
    if isinstance(named, np.ndarray):
        return named
    return np.full(count, -1 if named is None else class_place(classifier, named))


def _explain(classifier: Classifier, rows: Rows, first: np.ndarray, second: np.ndarray) -> list[Explanation]:
    features = classifier.settings.features
    (scorers, log_priors, biases, _) = classifier.parameters
    inputs = classifier.encode(rows)
    logs = classifier.score_encoded(inputs, bayes.LOG_PROBABILITY)
    best, next_best = np.argsort(-logs, axis=1, kind="stable")[:, :2].T
    first = np.where(first >= 0, first, np.where(best == second, next_best, best))
    second = np.where(second >= 0, second, np.where(best == first, next_best, best))
    each = np.arange(len(first))
    offsets = np.broadcast_to(log_priors, logs.shape)
    if len(biases):
        informed = (classifier.score_encoded(inputs, bayes.JOINT) != log_priors).any(axis=1)
        offsets = offsets + informed[:, None] * biases
    with np.errstate(invalid="ignore"):
        priors = offsets[each, first] - offsets[each, second]
    by_part = [scorer.contributions(x, first, second) for scorer, x in zip(scorers, inputs, strict=True)]
    texts = {words.column: f"{words.column}: " for words in getattr(features, "words", ())}
    texts = {features.column: ""} if hasattr(features, "column") else texts
    namers = [cache(partial(features.name, part)) for part in range(len(by_part))]
    explanations = []
    for row, values in enumerate(features.describe(rows)):
        sums: dict[str, float] = {}
        for named, contributions in zip(namers, by_part, strict=True):
            for item, amount in contributions[row]:
                name = named(item)
                sums[name] = sums.get(name, 0.0) + amount
        ours = classifier.labels[first[row]]
        theirs = classifier.labels[second[row]]
        items = list(sums.items())
        sizes = np.abs(list(sums.values()))
        ranked = dict(map(items.__getitem__, (-sizes).argsort(kind="stable").tolist()))
        probability = float(np.exp(logs[row, first[row]]))
        explanations.append(Explanation(ours, theirs, probability, float(priors[row]), ranked, values, texts))
    return explanations
