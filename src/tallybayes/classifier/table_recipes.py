"""Which parts and views each kind of model has on a table."""

from typing import Any

import numpy as np

from tallybayes.classifier import recipes
from tallybayes.classifier.interactions import interaction_part
from tallybayes.classifier.part import Part
from tallybayes.data.inference import are_names, matched
from tallybayes.data.matrices import COUNTS, NUMBERS
from tallybayes.data.sample import Sample
from tallybayes.data.schema import Batch
from tallybayes.data.table import (
    CATEGORY,
    DATE,
    NUMBER,
    TEXT,
    TableSchema,
    numbers_of,
)
from tallybayes.encoders.bins import BINNINGS
from tallybayes.encoders.categories import CategoryEncoder, Discrete
from tallybayes.encoders.numbers import NumberEncoder
from tallybayes.errors import TallyBayesError
from tallybayes.models.categories import CategoryLikelihood
from tallybayes.models.gaussian import (
    DIAGONAL,
    FULL,
    PER_CLASS,
    POOLED,
    SHARED,
    GaussianLikelihood,
    GaussianView,
)
from tallybayes.options import EVENT_MODELS, Options
from tallybayes.tokens.terms import UNIT

_MOST_COVARIANCE_CELLS = 1 << 20  # past this, a blend's covariances cost more than they add
_BLENDED_ALPHA = 0.5
_MOST_COLUMNS_TO_COMBINE = 2048  # past this, random features would seldom read a column twice
_NAME_WEIGHT = 0.3
_DEGREES_OF_FREEDOM = 4.0  # tails heavy enough that one wild cell can't decide a row


def table_parts(options: Options, schema: TableSchema, sample: Sample) -> tuple[TableSchema, list[Part]]:
    names = [column.name for column in schema.columns]
    bins = matched(dict(options.bins), names, "bins") if isinstance(options.bins, tuple) else {}
    kinds = {name: column.kind for name, column in schema.used.items()}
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
    parts = []
    if numbers and options.kind == "auto":
        gaussians, weights = _blended_gaussians(len(numbers), len(sample.examples.labels), bool(binned))
        parts.append(
            Part.of(NumberEncoder.limited(numbers, Batch(schema, sample.examples.rows)), gaussians, weights)
        )
    elif numbers:
        encoder = NumberEncoder(tuple(numbers), COUNTS if options.kind in EVENT_MODELS else NUMBERS)
        parts.append(Part.of(encoder, recipes.named_likelihood(options, len(numbers))))
    if discrete:
        parts.append(_category_part(options, discrete, numbers))
    categories = [name for name, kind in kinds.items() if kind == CATEGORY]
    if options.kind == "auto" and 1 < len(numbers) + len(categories) <= _MOST_COLUMNS_TO_COMBINE:
        parts.append(interaction_part(schema, sample, numbers, categories))
    parts += [part for name, kind in kinds.items() if kind == TEXT for part in _text_parts(options, name)]
    if options.kind == "auto":
        for name, kind in kinds.items():
            if kind == CATEGORY and are_names(schema.categories(sample.examples.rows, name)[1]):
                parts += _name_parts(name)
    return schema, parts


def needs_whole_sample(options: Options, schema: TableSchema) -> bool:
    """Whether any setting depends on the cells' values. If none does, the first rows will do."""
    kinds = {column.kind for column in schema.columns}
    chooses_bins = options.kind == "categorical" or (options.kind in EVENT_MODELS and DATE in kinds)
    return (
        "auto" in (options.kind, options.shrinkage)
        or options.bins is not None
        or (chooses_bins and bool(kinds & {NUMBER, DATE}))
    )


def _discrete(options: Options, sample: Sample, name: str, kind: str, bins: dict[str, Any]) -> list[Discrete]:
    if kind not in (NUMBER, DATE):
        return [Discrete(name)] if kind == CATEGORY else []
    weekday = [Discrete(name, weekday=True)] if kind == DATE and options.kind == "auto" else []
    if isinstance(bins.get(name), tuple):
        return [Discrete(name, bins[name]), *weekday]
    # Copies, like weights, tell a blend nothing new about a column.
    rows = len(sample.keys) if options.kind == "auto" else sample.copies.sum()
    if name in bins:
        counts = [bins[name]]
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
    return [
        Discrete(name, cuts) for cuts in edges if cuts or options.kind != "auto" or name in bins
    ] + weekday


def _blended_gaussians(
    width: int, classes: int, has_bins: bool
) -> tuple[GaussianLikelihood, tuple[float, ...]]:
    """Choose views from the most flexible that the size allows to the plainest, with their default weights."""
    if width * width > _MOST_COVARIANCE_CELLS:
        # The floor is a share of the pooled variance: a class that is constant in a column stays possible.
        return GaussianLikelihood(DIAGONAL, width, (GaussianView(DIAGONAL),), floor=0.05), (0.2,)
    shared = GaussianView(SHARED, 1.0, _DEGREES_OF_FREEDOM)
    if classes * width * width > _MOST_COVARIANCE_CELLS:
        return GaussianLikelihood(POOLED, width, (shared, shared._replace(shrinkage=10.0 * width))), (
            0.3,
            0.1,
        )
    # With less shrinkage, a class of fewer rows than columns narrows markedly when one is left out.
    by_class = [GaussianView(PER_CLASS, rows, _DEGREES_OF_FREEDOM) for rows in (width / 4, 4.0 * width)]
    scale = 0.25 if has_bins else 0.5
    return GaussianLikelihood(FULL, width, (*by_class, shared)), (0.4 * scale, 0.3 * scale, 0.3 * scale)


def _category_part(options: Options, discrete: list[Discrete], numbers: list[str]) -> Part:
    encoder = CategoryEncoder(tuple(discrete))
    declared = tuple(entry.declared for entry in discrete)
    generative = tuple(not entry.weekday and entry.column not in numbers for entry in discrete)
    if options.kind != "auto":
        return Part.of(encoder, CategoryLikelihood(declared, options.scalar_alpha, generative))
    # Columns overlap in what they say, so each starts below the full weight of naive Bayes.
    weights = np.where(generative, 0.35, 0.08)
    return Part.of(encoder, CategoryLikelihood(declared, _BLENDED_ALPHA, generative), tuple(weights.tolist()))


def _name_parts(column: str) -> list[Part]:
    """Read categories as words too. With no counts there is no density, so they are neither drawn nor novel twice."""
    words = recipes.WORDS[0]._replace(measures=(UNIT,))
    return [recipes.blended_terms(column, words, _NAME_WEIGHT)]


def _text_parts(options: Options, column: str) -> list[Part]:
    if options.kind == "auto":
        return recipes.blended_text(column)
    return [
        recipes.named_terms(column, options, options.kind if options.kind in EVENT_MODELS else "multinomial")
    ]
