"""Which parts each kind of model has, on text and on matrices. A recipe is a list of parts."""

from tallybayes.classifier.part import Part
from tallybayes.data.matrices import CATEGORIES, COUNTS, NUMBERS, MatrixSchema
from tallybayes.data.schema import ColumnName, Schema
from tallybayes.data.text import STRINGS, TextSchema
from tallybayes.encoders.fingerprints import FingerprintEncoder
from tallybayes.encoders.matrix import MatrixEncoder
from tallybayes.encoders.sketch import LENGTH, SketchEncoder
from tallybayes.encoders.terms import TermEncoder
from tallybayes.errors import TallyBayesError
from tallybayes.models.categories import CategoryLikelihood
from tallybayes.models.counts import CountLikelihood
from tallybayes.models.discriminant import DiscriminantLikelihood
from tallybayes.models.gaussian import DIAGONAL, LAYOUTS, PER_CLASS, SHARED, GaussianLikelihood, GaussianView
from tallybayes.models.seen_rows import SeenRowLikelihood
from tallybayes.models.shrunk import ShrunkGaussianLikelihood
from tallybayes.models.term_scores import View
from tallybayes.models.terms import TermLikelihood
from tallybayes.options import EVENT_MODELS, Options, Value, choice, per_column
from tallybayes.tokens.terms import COUNT, PRESENCE, UNIT, TermSpace

COVARIANCES = {"gaussian": DIAGONAL, "gda": SHARED, "qda": PER_CLASS}
Dictionary = tuple[tuple[str, ...], ...] | None

# A blend reads each row as unit-length log counts, so that long texts neither dominate nor seem surer.
# Each space comes with its weight before tuning. Pairs and runs of characters are many, and a long text's
# single words leave them little to add, so only its opening is read for them.
WORDS = TermSpace(1, 1, (UNIT, COUNT)), 0.7
PAIRS = TermSpace(2, 2, (UNIT,), max_tokens=256), 0.3
CHARACTER_RUNS = TermSpace(1, 1, (UNIT,), max_tokens=64, characters=4), 0.3
FIRST_WORDS = TermSpace(1, 1, (UNIT,), max_tokens=8), 0.1  # a title or subject says more than the rest
# One term's share of a row is about 0.1. The complement copes better with unequal classes, and so starts higher.
_BLENDED_VIEWS = {
    View("multinomial", 0.02, unit_length=True): 0.4,
    View("complement", 0.05, unit_length=True): 1.0,
    View("complement", 0.5, unit_length=True): 0.4,
}
_DENSITY_ALPHA = 0.1
_SKETCH_SCALES = (1.0, 0.6, 1.0)  # of words, pairs and runs
_SKETCH_WIDTH = 1024
_SKETCH_RIDGE = float(LENGTH**2)  # one row's worth
_SKETCH_WEIGHTS = (0.2, 0.05)


def text_parts(options: Options, schema: TextSchema) -> list[Part]:
    choice(options.kind, "a text's model", ("auto", *EVENT_MODELS))
    dictionary = _dictionary(options, schema)
    if options.kind != "auto":
        return [named_terms(None, options, options.kind, dictionary)]
    if dictionary:
        space, weight = WORDS
        space = space._replace(longest=max(map(len, dictionary)))
        return [blended_terms(None, space, weight, dictionary=dictionary)]
    return blended_text(None, has_characters=schema.form == STRINGS)


def blended_text(column: ColumnName, has_characters: bool = True) -> list[Part]:
    """Return the default parts of a text, alone or in a table: naive Bayes on its terms, and a sketch of them all."""
    weighted = [WORDS, PAIRS, CHARACTER_RUNS] if has_characters else [WORDS, PAIRS]
    spaces = tuple(space for space, _ in weighted)
    encoder = SketchEncoder(column, spaces, _SKETCH_SCALES[: len(spaces)], _SKETCH_WIDTH)
    likelihood = DiscriminantLikelihood(
        encoder.width, (_SKETCH_RIDGE,), encoder.slots, joint_ridges=(_SKETCH_RIDGE,)
    )
    parts = [blended_terms(column, space, weight) for space, weight in [*weighted, FIRST_WORDS]]
    return [*parts, Part.of(encoder, likelihood, _SKETCH_WEIGHTS)]


def blended_terms(column: ColumnName, space: TermSpace, weight: float, dictionary: Dictionary = None) -> Part:
    density = View("multinomial", _DENSITY_ALPHA, 1, 1) if COUNT in space.measures else None
    likelihood = TermLikelihood(space, dictionary, tuple(_BLENDED_VIEWS), density)
    weights = tuple(weight * share for share in _BLENDED_VIEWS.values())
    return Part.of(TermEncoder(column, space), likelihood, weights)


def seen_rows(schema: Schema) -> Part:
    """Return the last part of every blend, which knows the very rows that it has learnt."""
    return Part.of(FingerprintEncoder.of(schema), SeenRowLikelihood())


def named_terms(column: ColumnName, options: Options, event: str, dictionary: Dictionary = None) -> Part:
    alpha = options.scalar_alpha
    measures = (PRESENCE,) if event == "bernoulli" else (PRESENCE, COUNT) if options.binary else (COUNT,)
    space = TermSpace(1, max([options.ngrams, *map(len, dictionary or ())]), measures)
    counts = len(measures) - 1
    density = None if event == "complement" else View(event, alpha, counts, counts)
    return Part.of(
        TermEncoder(column, space), TermLikelihood(space, dictionary, (View(event, alpha),), density)
    )


def matrix_schema(
    options: Options, width: int, names: tuple[str, ...] | None, sparse: bool = False
) -> MatrixSchema:
    holds = (
        NUMBERS if options.kind in COVARIANCES else CATEGORIES if options.kind == "categorical" else COUNTS
    )
    return MatrixSchema(holds, width, names, sparse)


def matrix_parts(options: Options, schema: MatrixSchema) -> list[Part]:
    return [Part.of(MatrixEncoder(schema.holds, schema.width), named_likelihood(options, schema.width))]


def named_likelihood(
    options: Options, width: int
) -> GaussianLikelihood | CategoryLikelihood | CountLikelihood:
    """Return the textbook model of so many columns."""
    kind = options.kind
    if kind in COVARIANCES:
        view = GaussianView(COVARIANCES[kind])
        if options.solver:
            by_class = options.solver != "svd" and (options.shrinkage_share == "auto" or options.priors)
            layout = LAYOUTS[PER_CLASS if by_class else view.covariance]
            return ShrunkGaussianLikelihood(layout, width, (view,)).rescored(options)
        return GaussianLikelihood(LAYOUTS[view.covariance], width, (view,)).rescored(options)
    if kind == "categorical":
        return CategoryLikelihood(_declared(options, width), options.scalar_alpha, (True,) * width)
    presence = kind == "bernoulli"
    threshold = options.binarize if presence else None
    return CountLikelihood(width, presence, threshold, kind == "complement", 1.0).rescored(options)


def _declared(options: Options, width: int) -> tuple[tuple[Value, ...], ...]:
    least = options.min_categories or 0
    codes = per_column(least, width, "min_categories") if isinstance(least, tuple) else (least,) * width
    listed = per_column(options.categories or ((),) * width, width, "categories")
    return tuple(
        tuple(dict.fromkeys([*range(count), *values])) for count, values in zip(codes, listed, strict=True)
    )


def _dictionary(options: Options, schema: TextSchema) -> Dictionary:
    """Cut the vocabulary's entries as the texts will be, so that `New York` is the pair `new york`."""
    if options.vocabulary is None:
        return None
    entries = list(map(str, options.vocabulary))
    if schema.form == STRINGS:
        tokens = schema.tokens(entries, None)
        terms = {tuple(tokens.words(row)) for row in range(len(entries))} - {()}
    else:
        terms = {tuple(entry.split(" ")) if options.ngrams > 1 else (entry,) for entry in entries}
    if not terms:
        raise TallyBayesError("vocabulary holds no word")
    return tuple(sorted(terms))
