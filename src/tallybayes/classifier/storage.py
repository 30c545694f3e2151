"""The model file: settings as JSON, tallies as arrays. Loading runs no code, and trusts nothing.

The names of the settings' classes and fields are part of the format.
"""

import os
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from tallybayes.classifier.archive import damaged, read_archive, write_archive
from tallybayes.classifier.core import BatchStats, Classifier
from tallybayes.classifier.options import MATRIX, MAX_NGRAMS, TABLE, TEXT, Options
from tallybayes.classifier.settings import Settings
from tallybayes.data.examples import Label, sorted_labels
from tallybayes.data.matrices import MatrixFeatures
from tallybayes.data.rows import Features
from tallybayes.data.text import TextFeatures
from tallybayes.errors import ModelFileError
from tallybayes.models.categories import CategoryModel
from tallybayes.models.counts import CountModel
from tallybayes.models.gaussian import DIAGONAL, FULL, LAYOUTS, GaussianModel
from tallybayes.models.parts import Model
from tallybayes.models.term_scores import EVENTS
from tallybayes.models.terms import TermModel
from tallybayes.records import from_plain, to_plain
from tallybayes.tally.levels import Level
from tallybayes.tally.stored import arrays_of, levels_of, portion_from, require
from tallybayes.tokens import tokenizer
from tallybayes.tokens.terms import COUNT, PRESENCE, UNIT

FORMAT = 1
_MOST_VIEWS = 64


@dataclass(frozen=True)
class Header:
    format: int
    settings: Settings
    labels: tuple[Label, ...]
    levels: tuple[tuple[Level, ...], ...]  # for each part


def save(classifier: Classifier, path: str | os.PathLike[str]) -> None:
    labels, weights, part_stats = classifier.counted()
    header = Header(
        FORMAT, classifier.settings, tuple(labels), tuple(tuple(levels_of(own)) for own in part_stats)
    )
    arrays = {
        f"{part}/{name}": array
        for part, own in enumerate(part_stats)
        for name, array in arrays_of(own).items()
    }
    write_archive(path, to_plain(header), {"class_weights": weights} | arrays)


def load(path: str | os.PathLike[str]) -> Classifier:
    plain, arrays = read_archive(path)
    version = plain.get("format") if isinstance(plain, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise ModelFileError(
            f"{os.fspath(path)} has format {version}, from a newer tallybayes than this one: upgrade to read it"
        )
    try:
        require(version == FORMAT, "it has no format version")
        return _restored(from_plain(plain, Header, _implementation), arrays)
    except (ValueError, TypeError, KeyError, RecursionError, OverflowError) as error:
        raise damaged(path, error) from None


def _implementation(protocol: Any, name: str) -> Any:
    if protocol is Features and name == "TableFeatures":
        from tallybayes.data.table import TableFeatures  # loads Arrow

        return TableFeatures
    known = {
        Features: (TextFeatures, MatrixFeatures),
        Model: (TermModel, CountModel, CategoryModel, GaussianModel),
    }
    return {kind.__name__: kind for kind in known[protocol]}[name]


def _restored(header: Header, arrays: dict[str, np.ndarray]) -> Classifier:
    settings = header.settings
    labels = list(header.labels)
    weights = arrays["class_weights"]
    _check_settings(settings)
    require(labels == sorted_labels([*labels, *settings.declared]), "the classes are out of order")
    require(
        weights.shape == (len(labels),) and weights.dtype == float, "the class weights have the wrong shape"
    )
    require(((weights >= 0) & (weights < 1e300)).all(), "a class weight is out of range")
    part_stats = []
    for part, (model, levels) in enumerate(zip(settings.models, header.levels, strict=True)):
        own = {
            name.removeprefix(f"{part}/"): array
            for name, array in arrays.items()
            if name.startswith(f"{part}/")
        }
        require(all(0 <= column < len(model.weights) for column, _ in levels), "a category has no column")
        part_stats.append(portion_from(model.new_tally().snapshot(), own, levels, weights))
    classifier = Classifier(settings)
    classifier.add(BatchStats(labels, weights, part_stats))
    return classifier


def _check_settings(settings: Settings) -> None:
    options = settings.options
    features = settings.features
    given = {field.name: options.argument(field.name) for field in fields(options)}
    require(Options.of(**given) == options, "the options are not valid")
    inputs = {"TextFeatures": TEXT, "MatrixFeatures": MATRIX, "TableFeatures": TABLE}
    require(inputs[type(features).__name__] == options.input, "the features are for other input")
    require(
        settings.models and features.gives == [model.takes for model in settings.models], "the parts disagree"
    )
    require(
        getattr(features, "tokenizer", tokenizer.VERSION) == tokenizer.VERSION, "the tokenizer is unknown"
    )
    require(_is_consistent(features), "the columns disagree")
    views = sum(len(model.weights) for model in settings.models)
    require(len(settings.defaults) == views * settings.is_blend, "the blend has the wrong number of weights")
    for model in settings.models:
        require(_is_sound(model), f"a {type(model).__name__}'s settings are not valid")


def _is_consistent(features: Any) -> bool:
    if isinstance(features, MatrixFeatures):
        return features.names is None or len(features.names) == features.width
    return isinstance(features, TextFeatures) or features.is_consistent


def _is_sound(model: Any) -> bool:
    if isinstance(model, CategoryModel):
        return len(model.declared) == len(model.weights) == len(model.generative) and model.alpha >= 0
    if isinstance(model, CountModel):
        alphas = np.array(model.alpha)
        return (
            model.width > 0
            and alphas.shape in ((), (model.width,))
            and alphas.min() >= 0
            and model.weights == (1,)
        )
    if not 0 < len(model.views) == len(model.weights) <= _MOST_VIEWS:
        return False
    if isinstance(model, GaussianModel):
        return (
            model.layout in LAYOUTS.values()
            and all(
                model.layout in (FULL, LAYOUTS[view.covariance]) and min(view[1:]) >= 0
                for view in model.views
            )
            and (model.target is None or (model.layout != DIAGONAL and len(model.target) == model.width))
            and min(model.width, model.floor) > 0
        )
    space = model.space
    measures = range(len(model.space.measures))
    return (
        1 <= space.shortest <= space.longest <= max([MAX_NGRAMS, *map(len, model.dictionary or ())])
        and all(0 <= number <= 2**31 for number in space[3:])
        and 0 < len(space.measures) == len({*space.measures} & {COUNT, PRESENCE, UNIT})
        and (model.dictionary is None or (len(model.dictionary) > 0 and all(model.dictionary)))
        and all(
            view.event in EVENTS and view.alpha >= 0 and view.measure in measures and view.query in measures
            for view in (*model.views, model.density or model.views[0])
        )
    )
