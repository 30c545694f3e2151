"""A part: one reading of the data. A classifier adds up its parts' weighted log-likelihoods."""

from dataclasses import dataclass, replace
from typing import Any, Self

from tallybayes.encoders.base import Encoder
from tallybayes.models.base import Likelihood, scoring
from tallybayes.records import require, stored


@stored("part")
@dataclass(frozen=True)
class Part:
    """An encoder, and a likelihood of what it gives. Parts are equal if they count alike."""

    encoder: Encoder[Any]
    likelihood: Likelihood[Any, Any]
    weights: tuple[float, ...] = scoring()  # one for each of the likelihood's views
    default_weights: tuple[float, ...] = scoring()  # what tuning starts from, and draws the weights to

    @classmethod
    def of(
        cls, encoder: Encoder[Any], likelihood: Likelihood[Any, Any], weights: tuple[float, ...] | None = None
    ) -> Self:
        """Make an untuned part. Without `weights`, each view counts in full."""
        weights = (1.0,) * likelihood.view_count if weights is None else weights
        return cls(encoder, likelihood, weights, weights)

    def hashed(self, word_slots: int, ngram_slots: int) -> Self:
        """Return the part with its vocabulary, if it has one, hashed into so many slots."""
        encoder = self.encoder.hashed(word_slots, ngram_slots)
        likelihood = self.likelihood.taking(encoder.gives)
        return (
            replace(self, encoder=encoder, likelihood=likelihood)
            if likelihood.takes == encoder.gives
            else self
        )

    def resampled(self, factor: float) -> Self:
        """Return the part counting `factor` times its share of the rows, if it is of a kind that may skip some."""
        return replace(self, likelihood=self.likelihood.resampled(factor))

    def unsettled(self) -> Self:
        """Return the part with no setting that was taken from its tally, and so knows of rows that are left out."""
        return replace(self, likelihood=self.likelihood.unsettled())

    def validate(self) -> None:
        require(self.encoder.gives == self.likelihood.takes, "an encoder and its likelihood disagree")
        views = self.likelihood.view_count
        require(
            len(self.weights) == len(self.default_weights) == views, "a part has the wrong number of weights"
        )
