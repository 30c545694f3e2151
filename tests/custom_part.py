"""A whole new model in one file: Poisson counts of a text's words by length. `cases.py` puts it through the laws."""

from dataclasses import dataclass

import numpy as np

from tallybayes import TextClassifier
from tallybayes.classifier.part import Part
from tallybayes.classifier.settings import Settings
from tallybayes.data.schema import TEXT
from tallybayes.data.text import TextSchema
from tallybayes.encoders.base import Encoder, InputType
from tallybayes.models.base import Likelihood, Scorer, scoring
from tallybayes.records import FixedArray, stored
from tallybayes.tally.columns import ColumnCounts
from tallybayes.tally.dense import DenseTally


@stored("word_lengths")
@dataclass(frozen=True)
class WordLengthEncoder(Encoder):
    edges: FixedArray

    @property
    def reads(self):
        return [(None, TEXT)]

    @property
    def gives(self):
        return InputType("counts", len(self.edges.values) + 1)

    def encode(self, batch):
        tokens = batch.tokens(None)
        bins = self.edges.values.searchsorted(np.diff(tokens.starts) - 1)
        return np.array(
            [np.bincount(bins[start:end], minlength=self.gives.size) for start, end in tokens.rows]
        )


@stored("poisson_likelihood")
@dataclass(frozen=True)
class PoissonLikelihood(Likelihood):
    width: int
    alpha: float = scoring(default=1.0)

    @property
    def takes(self):
        return InputType("counts", self.width)

    def new_tally(self):
        return DenseTally(ColumnCounts.empty(self.width, False))

    def count(self, x, labels, weights, classes):
        members = np.eye(classes)[labels].T * weights
        return ColumnCounts(members @ x, members.sum(axis=1), None)

    def scorer(self, tally, weights):
        return PoissonScorer(self, tally, weights)


class PoissonScorer(Scorer):
    def __init__(self, likelihood, tally, weights):
        super().__init__(likelihood, tally, weights)
        self.rates = (tally.value.counts + likelihood.alpha) / (tally.value.rows[:, None] + 1)

    def view_log_likelihoods(self, x):
        return (x @ np.log(self.rates).T - self.rates.sum(axis=1))[:, None]


def word_length_classifier():
    """A blank text model whose parts are multinomial words, and the new part."""
    words = TextClassifier("multinomial").fit(["a"], ["a"]).classifier_.settings
    lengths = Part.of(WordLengthEncoder(FixedArray(np.array([2, 3]))), PoissonLikelihood(3), (0.7,))
    model = TextClassifier("multinomial")
    model._fixed = Settings(words.options, TextSchema(column="body"), (*words.parts, lengths))
    return model
