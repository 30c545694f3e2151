"""Which parts and views each kind of model has on a table."""

from dataclasses import replace
from typing import Any

import numpy as np

from tallybayes.classifier import recipes
from tallybayes.classifier.options import EVENT_MODELS, Options
from tallybayes.data.bins import BINNINGS
from tallybayes.data.inference import matched, refined
from tallybayes.data.matrices import COUNTS, NUMBERS
from tallybayes.data.sample import Sample
from tallybayes.data.table import (
    CATEGORY,
    DATE,
    NUMBER,
    TEXT,
    WEEKDAYS,
    Discrete,
    TableFeatures,
    Words,
    numbers_of,
)
from tallybayes.errors import TallyBayesError
from tallybayes.models.categories import CategoryModel
from tallybayes.models.gaussian import DIAGONAL, FULL, PER_CLASS, POOLED, SHARED, GaussianModel, GaussianView
from tallybayes.models.parts import Model

FEWEST_ROWS_FOR_BINS = 30
_MOST_COVARIANCE_CELLS = 1 << 20  # past this, a blend's covariances cost more than they add
_BLENDED_ALPHA = 0.5
_DEGREES_OF_FREEDOM = 4.0  # degrees of freedom: heavy enough that one wild cell can't decide a row


def table_parts(
    options: Options, outline: TableFeatures, sample: Sample
) -> tuple[TableFeatures, list[Model]]:
    names = [column.name for column in outline.columns]
    bins = matched(dict(options.bins), names, "bins") if isinstance(options.bins, tuple) else {}
    given = [*matched(dict(options.columns or ()), names, "columns"), *bins]
    features = refined(outline, sample.examples.rows, sample.rows_seen, given)
    kinds = {name: column.kind for name, column in features.used.items()}
    for name in bins:
        if kinds.get(name) not in (NUMBER, DATE):
            raise TallyBayesError(f"bins are for numbers and dates, but column {name!r} is neither")

    discrete = [
        entry for name, kind in kinds.items() for entry in _discrete(options, sample, name, kind, bins)
    ]
    binned = {entry.column for entry in discrete if entry.edges is not None}
    # A blend has most numbers both ways. The other models have each one way.
    apart = bins if options.kind == "auto" else binned
    numbers = [name for name, kind in kinds.items() if kind in (NUMBER, DATE) and name not in apart]
    models: list[Model] = []
    if numbers and options.kind == "auto":
        models.append(_blended_gaussians(len(numbers), len(sample.examples.labels), bool(binned)))
    elif numbers:
        models.append(recipes.matrix_model(options, len(numbers)))
    if discrete:
        models.append(_category_model(options, discrete, numbers))
    texts = [(name, model) for name, kind in kinds.items() if kind == TEXT for model in _text_models(options)]
    features = replace(
        features,
        numbers=tuple(numbers),
        holds=COUNTS if options.kind in EVENT_MODELS else NUMBERS,
        discrete=tuple(discrete),
        words=tuple(Words(name, model.space) for name, model in texts),
    )
    return features, models + [model for _, model in texts]


def needs_whole_sample(options: Options, outline: TableFeatures) -> bool:
    """Otherwise only the kinds of columns are chosen, for which the first rows do."""
    kinds = {column.kind for column in outline.columns}
    chooses_bins = options.kind == "categorical" or (options.kind in EVENT_MODELS and DATE in kinds)
    return (
        options.kind == "auto" or options.bins is not None or (chooses_bins and bool(kinds & {NUMBER, DATE}))
    )


def _discrete(options: Options, sample: Sample, name: str, kind: str, bins: dict[str, Any]) -> list[Discrete]:
    if kind in (CATEGORY, TEXT):
        return [Discrete(name)] * (kind == CATEGORY)
    weekday = [Discrete(name, weekday=True)] * (kind == DATE and options.kind == "auto")
    if isinstance(bins.get(name), tuple):
        return [Discrete(name, bins[name]), *weekday]
    rows = sample.copies.sum()
    if name in bins:
        counts = [bins[name]]
    elif options.kind == "auto" and rows < FEWEST_ROWS_FOR_BINS:
        counts = []
    elif options.kind in ("auto", "categorical") or (options.kind in EVENT_MODELS and kind == DATE):
        # A histogram's best number of bins grows as the cube root of the rows. The finer one catches spikes.
        coarse = max(round(rows ** (1 / 3) / 2), 3)
        fine = min(round(rows**0.5), 200)
        by_default = [coarse, fine] if options.kind == "auto" else [2 * coarse]
        counts = [options.bins] if isinstance(options.bins, int) else by_default
    else:
        counts = []
    values = numbers_of(sample.examples.rows[name])
    find_edges = BINNINGS[options.binning]
    edges = dict.fromkeys(find_edges(values, sample.examples.weights, count) for count in counts)
    # A constant column has no edges. A blend's Gaussians can take it, should it ever vary.
    return [Discrete(name, own) for own in edges if own or options.kind != "auto" or name in bins] + weekday


def _blended_gaussians(width: int, classes: int, has_bins: bool) -> GaussianModel:
    """Views from the most flexible that the size allows to the plainest. Tuning finds the mix."""
    if width * width > _MOST_COVARIANCE_CELLS:
        # The floor is a share of the pooled variance: a class that is constant in a column stays possible.
        return GaussianModel(DIAGONAL, width, (GaussianView(DIAGONAL),), (0.2,), floor=0.05)
    shared = GaussianView(SHARED, 1.0, _DEGREES_OF_FREEDOM)
    if classes * width * width > _MOST_COVARIANCE_CELLS:
        return GaussianModel(
            POOLED, width, (shared, GaussianView(SHARED, 10.0 * width, _DEGREES_OF_FREEDOM)), (0.3, 0.1)
        )
    by_class = [GaussianView(PER_CLASS, rows, _DEGREES_OF_FREEDOM) for rows in (width / 4, 0.1, 4.0 * width)]
    scale = 0.5 if has_bins else 1.0
    return GaussianModel(FULL, width, (*by_class, shared), (0.4 * scale, 0.0, 0.3 * scale, 0.3 * scale))


def _category_model(options: Options, discrete: list[Discrete], numbers: list[str]) -> CategoryModel:
    declared = [
        WEEKDAYS if weekday else () if edges is None else tuple(range(len(edges) + 1))
        for _, edges, weekday in discrete
    ]
    generative = tuple(not entry.weekday and entry.column not in numbers for entry in discrete)
    if options.kind != "auto":
        return CategoryModel(tuple(declared), recipes.one_alpha(options), (1.0,) * len(discrete), generative)
    # Columns overlap in what they say, so each starts below the full weight of naive Bayes.
    weights = np.where(generative, 0.7, 0.15)
    return CategoryModel(tuple(declared), _BLENDED_ALPHA, tuple(weights.tolist()), generative)


def _text_models(options: Options) -> list[Any]:
    if options.kind == "auto":
        return [recipes.blended_terms(*space, alphas=(0.01, 0.1)) for space in (recipes.WORDS, recipes.PAIRS)]
    return [recipes.named_terms(options, options.kind if options.kind in EVENT_MODELS else "multinomial")]
