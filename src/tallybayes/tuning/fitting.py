"""From options and rows to a fitted classifier: choose the counting settings, tally, then tune."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol, cast

from tallybayes.classifier import recipes
from tallybayes.classifier.core import Classifier
from tallybayes.classifier.dense_recipes import dense_parts
from tallybayes.classifier.novelty import probing
from tallybayes.classifier.settings import Settings
from tallybayes.data.examples import Examples, Label
from tallybayes.data.matrices import MatrixSchema
from tallybayes.data.sample import SAMPLE_ROWS, Sample, draw_sample
from tallybayes.data.schema import Schema
from tallybayes.data.text import TextSchema
from tallybayes.embedding.memory import remembering
from tallybayes.errors import DataError
from tallybayes.options import TABLE, Options
from tallybayes.tuning.hashing import tally_within_bounds
from tallybayes.tuning.shrinkage import choose_shrinkage
from tallybayes.tuning.tuner import settle, tune

if TYPE_CHECKING:
    from tallybayes.data.table import TableSchema

_LIGHTEST_ROWS = 0.02


class Data(Protocol):
    """Labelled rows, wherever they are. They may be gone through more than once."""

    def head(self) -> Sample: ...

    def sample(self) -> Sample: ...

    def tally(self, settings: Settings, max_bytes: int | None) -> Classifier: ...


class LocalData:
    def __init__(self, batches: Callable[[], Iterable[Examples]]) -> None:
        self._batches = batches

    def first_batch(self) -> Examples:
        """Return the first rows. A matrix, which has no sample, is always one local batch."""
        return next(iter(self._batches()))

    def head(self) -> Sample:
        return Sample.of(self.first_batch().cut(slice(0, SAMPLE_ROWS)))

    def sample(self) -> Sample:
        return draw_sample(self._batches())

    def tally(self, settings: Settings, max_bytes: int | None) -> Classifier:
        classifier = Classifier(settings)
        batches = self._batches()
        noted = probing(classifier, batches, classifier.probes)
        return classifier.add_batches(list(noted) if isinstance(batches, list) else noted, max_bytes)


@remembering()
def fit(
    options: Options,
    schema: Schema,
    data: Data,
    classes: Sequence[Label] = (),
    bounded: bool = False,
    tuned: bool = True,
) -> Classifier:
    """Choose settings, count and, if `tuned`, tune. If `bounded`, a huge vocabulary is hashed."""
    sample = _sample_for(options, schema, data)
    settings = choose_settings(options, schema, sample, classes)
    if (bounded or settings.is_blend) and options.hash_slots is None:
        classifier = tally_within_bounds(data.tally, settings, sample)
    else:
        classifier = data.tally(settings, None)
    if not classifier.class_weights.any():
        raise no_rows_error()
    if settings.is_blend and sample:
        _check_weights_are_counts(sample)
        settle(classifier)
        if tuned:
            tune(classifier, sample)
    elif options.shrinkage == "auto":
        settle(classifier)
        choose_shrinkage(classifier, sample.examples if sample else cast(LocalData, data).first_batch())
    return classifier


def fit_to_plan(
    plan: Settings | Options, schema: Schema, data: Data, bounded: bool = False, tuned: bool = True
) -> Classifier:
    """A whole fit. With settings for a plan it only counts."""
    if isinstance(plan, Options):
        classifier = fit(plan, schema, data, bounded=bounded, tuned=tuned)
        settle(classifier)
    elif not (classifier := data.tally(plan, None)).class_weights.any():
        raise no_rows_error()
    _ = classifier.parameters  # so that faulty priors are refused now, and predicting finds all ready
    return classifier


def no_rows_error() -> DataError:
    return DataError("there are no rows to learn from, or every sample weight is zero")


def chooses_settings(options: Options) -> bool:
    """Whether fitting does more than count."""
    return options.kind == "auto" or options.input == TABLE or options.shrinkage != 0


def choose_settings(
    options: Options, schema: Schema, sample: Sample | None, classes: Sequence[Label] = ()
) -> Settings:
    if isinstance(schema, TextSchema):
        parts = recipes.text_parts(options, schema)
    elif isinstance(schema, MatrixSchema):
        parts = recipes.matrix_parts(options, schema)
    else:
        from tallybayes.classifier.table_recipes import table_parts  # loads Arrow

        assert sample is not None
        schema, parts = table_parts(options, cast("TableSchema", schema), sample)
    parts += dense_parts(options, schema, sample)
    if options.kind == "auto":
        parts.append(recipes.seen_rows(schema))
    if options.hash_slots:
        parts = [part.hashed(options.hash_slots, options.hash_slots) for part in parts]
    settings = Settings(options, schema, tuple(parts), tuple(classes), _priors_by_label(options))
    return settings.with_priors_for(list(classes))


def rescored(settings: Settings, options: Options) -> Settings | None:
    """Return the same settings under other options, or None if those would count differently."""
    if settings.options.counting_difference(options):
        return None
    parts = settings.parts
    if not settings.is_blend:
        parts = tuple(replace(part, likelihood=part.likelihood.rescored(options)) for part in parts)
    priors = settings.priors if options.priors == settings.options.priors else _priors_by_label(options)
    return replace(settings, options=options, parts=parts, priors=priors)


def _check_weights_are_counts(sample: Sample) -> None:
    """Refuse weights so small that smoothing would drown the rows, as when they were made to sum to 1."""
    weights = sample.examples.weights / sample.copies
    total = sample.examples.weights.sum() * sample.rows_seen / sample.copies.sum()
    if weights.max() < _LIGHTEST_ROWS or (sample.rows_seen > 2 and total < 1.5):
        raise DataError(
            f"row weights are counts of rows, so these {sample.rows_seen:,} rows count as only about {total:.3g}:"
            " scale the weights so that their mean is about 1"
        )


def _priors_by_label(options: Options) -> tuple[tuple[Label, float], ...] | None:
    return tuple(entry for entry in options.priors or () if isinstance(entry, tuple)) or None


def _sample_for(options: Options, schema: Schema, data: Data) -> Sample | None:
    if options.input != TABLE:
        return data.sample() if options.kind == "auto" else None
    from tallybayes.classifier.table_recipes import needs_whole_sample

    return data.sample() if needs_whole_sample(options, cast("TableSchema", schema)) else data.head()
