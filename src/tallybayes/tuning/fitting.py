"""From options and rows to a fitted classifier: choose the counting settings, tally, then tune."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from tallybayes.classifier import recipes
from tallybayes.classifier.core import Classifier, TallyFullError
from tallybayes.classifier.options import MATRIX, TABLE, TEXT, Options
from tallybayes.classifier.settings import Settings
from tallybayes.data.examples import Examples, Label
from tallybayes.data.rows import Features
from tallybayes.data.sample import SAMPLE_ROWS, Sample, draw_sample
from tallybayes.errors import DataError
from tallybayes.models.gaussian import GaussianModel
from tallybayes.models.spreads import Spreads
from tallybayes.models.terms import TermModel
from tallybayes.tuning.tuner import tune

MAX_VOCABULARY_BYTES = 400 << 20  # bytes of exact terms, past which they are hashed
_MAX_SLOT_BYTES = 100 << 20  # for one space's slots, with up to 20 classes in each


class Data(Protocol):
    """Labelled rows, wherever they are. They may be gone through more than once."""

    def head(self) -> Sample: ...

    def sample(self) -> Sample: ...

    def tally(self, settings: Settings, max_bytes: int | None) -> Classifier: ...


class LocalData:
    def __init__(self, batches: Callable[[], Iterable[Examples]]) -> None:
        self._batches = batches

    def head(self) -> Sample:
        return Sample.of(next(iter(self._batches())).cut(slice(0, SAMPLE_ROWS)))

    def sample(self) -> Sample:
        return draw_sample(self._batches())

    def tally(self, settings: Settings, max_bytes: int | None) -> Classifier:
        return Classifier(settings).absorb(self._batches(), max_bytes)


def fit(
    options: Options, outline: Any, data: Data, classes: Sequence[Label] = (), bounded: bool = False
) -> Classifier:
    """`outline` is features that can prepare rows, and no more. If `bounded`, a huge vocabulary is hashed."""
    sample = _sample_for(options, outline, data)
    settings = choose_settings(options, outline, sample, classes)
    max_bytes = (
        MAX_VOCABULARY_BYTES if (bounded or settings.is_blend) and options.hash_slots is None else None
    )
    while True:
        try:
            classifier = data.tally(settings, max_bytes)
            break
        except TallyFullError as full:
            slots = _slots_for(max(full.classes, len(sample.examples.labels) if sample else 0))
            ngrams_only = _with_slots(settings, 0, slots)
            if _hashes(settings) or ngrams_only.models == settings.models:
                settings = _with_slots(settings, slots, slots)
                max_bytes = None
            else:
                settings = ngrams_only
                max_bytes = MAX_VOCABULARY_BYTES + _MAX_SLOT_BYTES
    if not classifier.class_weights.any():
        raise no_rows_error()
    if settings.is_blend and sample:
        freeze_targets(classifier)
        tune(classifier, sample)
    return classifier


def fit_to_plan(plan: Settings | Options, outline: Any, data: Data, bounded: bool = False) -> Classifier:
    """A whole fit. With settings for a plan it only counts."""
    if isinstance(plan, Options):
        classifier = fit(plan, outline, data, bounded=bounded)
        freeze_targets(classifier)
    elif not (classifier := data.tally(plan, None)).class_weights.any():
        raise no_rows_error()
    _ = classifier.parameters  # so that faulty priors are refused now, and predicting finds all ready
    return classifier


def no_rows_error() -> DataError:
    return DataError("there are no rows to learn from, or every sample weight is zero")


def chooses_settings(options: Options) -> bool:
    """Whether fitting does more than count."""
    return options.kind == "auto" or options.input == TABLE or options.shrinkage > 0


def choose_settings(
    options: Options, outline: Any, sample: Sample | None, classes: Sequence[Label] = ()
) -> Settings:
    features: Features
    models: Sequence[Any]
    if options.input == TEXT:
        models = recipes.text_models(options, outline.form)
        features = replace(outline, spaces=tuple(model.space for model in models))
    elif options.input == MATRIX:
        features = outline
        models = [recipes.matrix_model(options, outline.width)]
    else:
        from tallybayes.classifier.table_recipes import table_parts  # loads Arrow

        assert sample is not None
        features, models = table_parts(options, outline, sample)
    defaults = tuple(weight for model in models for weight in model.weights) if options.kind == "auto" else ()
    settings = Settings(
        options, features, tuple(models), tuple(classes), _priors_by_label(options), defaults=defaults
    )
    if options.hash_slots:
        settings = _with_slots(settings, options.hash_slots, options.hash_slots)
    return settings.with_priors_for(list(classes))


def freeze_targets(classifier: Classifier) -> None:
    """Fix what covariances shrink towards, so that adding or leaving out a row changes only that row's part."""
    models = list(classifier.settings.models)
    for part, model in enumerate(models):
        if (
            isinstance(model, GaussianModel)
            and model.target is None
            and any(view.shrinkage for view in model.views)
        ):
            spreads = Spreads.of(classifier.tallies[part].snapshot())
            # Zero means that too little was seen of the column, and leaves its target to follow the tally.
            target = np.where(spreads.within > 0, spreads.scale, 0.0)
            models[part] = replace(model, target=tuple(target.tolist()))
            classifier.rescore(replace(classifier.settings, models=tuple(models)))


def rescored(settings: Settings, options: Options) -> Settings | None:
    """The same settings under other options, or None if those would count differently."""
    scoring = (
        "alpha",
        "force_alpha",
        "norm",
        "shrinkage",
        "var_smoothing",
        "n_components",
        "prior_alpha",
        "fit_prior",
    )
    if (
        replace(settings.options, **{name: getattr(options, name) for name in (*scoring, "priors")})
        != options
    ):
        return None
    models = (
        settings.models
        if settings.is_blend
        else tuple(recipes.rescored(own, options) for own in settings.models)
    )
    priors = settings.priors if options.priors == settings.options.priors else _priors_by_label(options)
    return replace(settings, options=options, models=models, priors=priors)


def _priors_by_label(options: Options) -> Any:
    return options.priors if options.priors and isinstance(options.priors[0], tuple) else None


def _sample_for(options: Options, outline: Any, data: Data) -> Sample | None:
    if options.input != TABLE:
        return data.sample() if options.kind == "auto" else None
    from tallybayes.classifier.table_recipes import needs_whole_sample

    return data.sample() if needs_whole_sample(options, outline) else data.head()


def _slots_for(classes: int) -> int:
    return 1 << int(np.log2(_MAX_SLOT_BYTES / (48 + 12 * min(classes, 20))))


def _hashes(settings: Settings) -> bool:
    return any(isinstance(model, TermModel) and model.space.ngram_slots for model in settings.models)


def _with_slots(settings: Settings, word_slots: int, ngram_slots: int) -> Settings:
    models = [
        recipes.hashed(model, word_slots, ngram_slots) if isinstance(model, TermModel) else model
        for model in settings.models
    ]
    spaces = tuple(model.space for model in models if isinstance(model, TermModel))
    features: Any = settings.features
    if settings.options.input == TEXT:
        features = replace(features, spaces=spaces)
    elif spaces:
        words = [own._replace(space=space) for own, space in zip(features.words, spaces, strict=True)]
        features = replace(features, words=tuple(words))
    return replace(settings, features=features, models=tuple(models))
