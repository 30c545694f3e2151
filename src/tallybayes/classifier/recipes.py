"""Which parts each kind of model has, on text and on matrices. A recipe is a list of parts."""

from tallybayes.classifier.part import Part
from tallybayes.data.matrices import CATEGORIES, COUNTS, NUMBERS, MatrixSchema
from tallybayes.data.schema import ColumnName, Schema
from tallybayes.data.text import STRINGS, TextSchema
from tallybayes.encoders.fingerprints import FingerprintEncoder
from tallybayes.encoders.matrix import MatrixEncoder
from tallybayes.encoders.terms import TermEncoder
from tallybayes.errors import TallyBayesError
from tallybayes.models.categories import CategoryLikelihood
from tallybayes.models.counts import CountLikelihood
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
# Each space comes with its weight before tuning. Triples and runs of characters are many, and add most on
# short texts, so only a text's opening is read for them.
WORDS = TermSpace(1, 1, (UNIT, COUNT)), 0.7
PAIRS = TermSpace(2, 2, (UNIT,)), 0.3
TRIPLES = TermSpace(3, 3, (UNIT,), opening=64), 0.1
CHARACTER_RUNS = TermSpace(1, 1, (UNIT,), opening=64, characters=4), 0.3
OPENING = TermSpace(1, 1, (UNIT,), opening=8), 0.1  # a title or subject says more than the rest
_BLENDED_ALPHAS = (0.005, 0.05, 0.5)  # a decade apart, about the size of one term's share of a row
_EVENT_WEIGHTS = {"multinomial": 0.4, "complement": 1.2}  # the complement copes better with unequal classes
_DENSITY_ALPHA = 0.1


def text_parts(options: Options, schema: TextSchema) -> list[Part]:
    choice(options.kind, "a text's model", ("auto", *EVENT_MODELS))
    dictionary = _dictionary(options, schema)
    if options.kind != "auto":
        return [named_terms(None, options, options.kind, dictionary)]
    if dictionary:
        space, weight = WORDS
        space = space._replace(longest=max(map(len, dictionary)))
        return [blended_terms(None, space, weight, dictionary=dictionary)]
    spaces = [WORDS, PAIRS, TRIPLES, OPENING]
    if schema.form == STRINGS:
        spaces.append(CHARACTER_RUNS)
    return [blended_terms(None, space, weight) for space, weight in spaces]


def seen_rows(schema: Schema) -> Part:
    """Return the last part of every blend, which knows the very rows that it has learnt."""
    return Part.of(FingerprintEncoder.of(schema), SeenRowLikelihood())


def blended_terms(
    column: ColumnName,
    space: TermSpace,
    weight: float,
    alphas: tuple[float, ...] = _BLENDED_ALPHAS,
    dictionary: Dictionary = None,
) -> Part:
    views = [
        View(event, alpha, unit_length=True) for event in ("multinomial", "complement") for alpha in alphas
    ]
    middle = alphas[len(alphas) // 2]
    weights = [weight * _EVENT_WEIGHTS[view.event] if view.alpha == middle else 0.0 for view in views]
    density = View("multinomial", _DENSITY_ALPHA, 1, 1) if COUNT in space.measures else None
    return Part.of(
        TermEncoder(column, space), TermLikelihood(space, dictionary, tuple(views), density), tuple(weights)
    )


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
