"""All that is chosen and not counted. A model is these plus a tally."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tallybayes.classifier.estimate import Estimate
from tallybayes.classifier.part import Part
from tallybayes.classifier.typicality import Typicality
from tallybayes.data.examples import Label
from tallybayes.data.schema import TEXT, Schema, Workload
from tallybayes.errors import TallyBayesError
from tallybayes.models import bayes
from tallybayes.options import Options
from tallybayes.records import require, stored
from tallybayes.tally.arithmetic import compact_error

if TYPE_CHECKING:
    from tallybayes.embedding.source import Source


@stored("settings")
@dataclass(frozen=True)
class Settings:
    options: Options
    schema: Schema
    parts: tuple[Part, ...]
    declared: tuple[Label, ...] = ()  # classes that persist, with rows or without
    priors: tuple[tuple[Label, float], ...] | None = None  # if given, once it is known whose each is
    biases: tuple[tuple[Label, float], ...] = ()
    estimate: Estimate | None = None  # read it through `Classifier.estimate`, which knows if it is stale
    tuned_on: float | None = 0.0  # rows outside the commonest class; None for weights from format 1
    retune_at: float | None = 0.0  # the weight held at which updates retune; None keeps the weights for good
    typicality: Typicality | None = None
    novelty_threshold: float | None = None  # format 1 has only this: the log-density a cell that 99% exceed
    is_compact: bool = False  # it only predicts and explains
    label_column: str = "label"  # where data files have the label
    weight_column: str | None = None  # and where they have how many times each row counts

    @property
    def is_blend(self) -> bool:
        return self.options.kind == "auto"

    @property
    def is_density(self) -> bool:
        return self.options.kind != "complement"

    @property
    def weights(self) -> np.ndarray:
        """Every view's weight, over all parts."""
        return np.concatenate([part.weights for part in self.parts])

    @property
    def default_weights(self) -> np.ndarray:
        return np.concatenate([part.default_weights for part in self.parts])

    @property
    def workload(self) -> Workload:
        sizes = [part.encoder.gives.size for part in self.parts]
        texts = [
            column
            for part in self.parts
            if part.weights
            for column, kind in part.encoder.reads
            if kind == TEXT
        ]
        return Workload(sum(size for size in sizes if isinstance(size, int)), tuple(texts))

    @property
    def sentence_encoder(self) -> Source | None:
        return next(filter(None, (part.encoder.sentence_encoder for part in self.parts)), None)

    def with_encoder(self, encoder: object) -> Settings:
        """Return loaded settings that use `encoder`, which must be the one that they were trained with."""
        if self.sentence_encoder is None:
            raise TallyBayesError("the model was trained without an encoder, so it can't be given one")
        options = replace(self.options, encoder=Options.of(self.options.input, encoder=encoder).encoder)
        source = self.sentence_encoder.using(options.argument("encoder"))
        parts = tuple(replace(part, encoder=part.encoder.using(source)) for part in self.parts)
        return replace(self, options=options, parts=parts)

    def reweighted(self, weights: np.ndarray) -> Settings:
        bounds = np.cumsum([len(part.weights) for part in self.parts])[:-1]
        by_part = zip(self.parts, np.split(weights, bounds), strict=True)
        return replace(
            self,
            parts=tuple(
                replace(part, weights=tuple(part_weights.tolist())) for part, part_weights in by_part
            ),
        )

    def require_whole(self) -> None:
        """Refuse what a compact model can't do."""
        if self.is_compact:
            raise compact_error()

    def frozen(self) -> Settings:
        """Return the settings for other rows: they keep their weights, and claim no accuracy."""
        return replace(self, estimate=None, retune_at=None)

    def only_for(self, labels: list[Label]) -> Settings:
        """Return the settings without the name of any other class."""
        kept = set(labels)
        estimate = self.estimate
        if estimate:
            estimate = replace(
                estimate, recalls=tuple(entry for entry in estimate.recalls if entry[0] in kept)
            )
        return replace(
            self, biases=tuple(entry for entry in self.biases if entry[0] in kept), estimate=estimate
        )

    def tuned_like(self, other: Settings) -> Settings:
        """Return these settings with all that tuning chose for others that count alike."""
        return replace(
            self,
            parts=other.parts,
            biases=other.biases,
            estimate=other.estimate,
            tuned_on=other.tuned_on,
            retune_at=other.retune_at,
            typicality=other.typicality,
        )

    def counting_difference(self, other: Settings) -> str | None:
        """Say how the two count differently, if they do."""
        if (self.schema, self.parts) == (other.schema, other.parts):
            return None
        name = self.options.counting_difference(other.options)
        if name is None:
            if getattr(self.schema, "tokenizer", None) != getattr(other.schema, "tokenizer", None):
                return "their tokenizers' versions differ"
            if self.sentence_encoder != other.sentence_encoder:
                return "their encoders give different vectors"
            return "their columns, bins or hashing differ"
        ours = getattr(self.options, name)
        theirs = getattr(other.options, name)
        return f"{name} is {ours!r:.60} in one and {theirs!r:.60} in the other"

    def validate(self) -> None:
        require(self.schema.input == self.options.input, "the schema is for other input")
        read = {column for part in self.parts for column in part.encoder.reads}
        require(self.parts and read <= self.schema.readable, "the columns disagree")

    @property
    def learns_priors(self) -> bool:
        return self.options.priors is None and self.options.fit_prior and self.is_density

    def log_priors(self, labels: list[Label], class_weights: np.ndarray) -> np.ndarray:
        if self.learns_priors:
            return bayes.log_shares(class_weights + self.options.prior_alpha)
        if self.options.priors is None:  # the complement model has no use for a prior
            return bayes.log_shares(np.ones(len(labels))) * self.is_density
        return bayes.log_shares(self._given_priors(labels))

    def _given_priors(self, labels: list[Label]) -> np.ndarray:
        options = self.options
        if self.priors is None:
            raise TallyBayesError(
                f"Number of priors must match number of classes: {len(options.priors or ())} priors were given,"
                f" but the model has {len(labels)} classes"
            )
        by_label = dict(self.priors)
        if lacking := [label for label in labels if label not in by_label]:
            raise TallyBayesError(f"the given priors have none for the class {lacking[0]!r}")
        shares = np.array([by_label[label] for label in labels])
        if labels and not shares.any():
            raise TallyBayesError("the given priors are zero for every class that the model has")
        return shares

    def with_priors_for(self, labels: list[Label]) -> Settings:
        """Priors given as a list go to the sorted classes, as soon as there are as many of those."""
        given: Any = self.options.priors
        if given is None:
            return self
        if self.priors is None and len(labels) < len(given):
            return self
        settings = self
        if self.priors is None and len(labels) == len(given):
            settings = replace(self, priors=tuple(zip(labels, given, strict=True)))
        settings._given_priors(labels)
        return settings
