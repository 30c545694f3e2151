"""Which parts and views each kind of model has, on text and on matrices."""

from dataclasses import replace
from typing import Any

from tallybayes.classifier.options import EVENT_MODELS, Options, choice
from tallybayes.data.matrices import CATEGORIES, COUNTS, NUMBERS, MatrixFeatures
from tallybayes.data.text import STRINGS
from tallybayes.errors import TallyBayesError
from tallybayes.models.categories import CategoryModel
from tallybayes.models.counts import CountModel
from tallybayes.models.gaussian import DIAGONAL, LAYOUTS, PER_CLASS, SHARED, GaussianModel, GaussianView
from tallybayes.models.parts import Model
from tallybayes.models.term_scores import View
from tallybayes.models.terms import TermModel
from tallybayes.tokens import tokenizer
from tallybayes.tokens.terms import COUNT, PRESENCE, UNIT, TermSpace

COVARIANCES = {"gaussian": DIAGONAL, "gda": SHARED, "qda": PER_CLASS}

# A blend reads each row as unit-length log counts, so that long texts neither dominate nor seem surer.
# Each space comes with its weight before tuning. Triples and runs of characters are many, and add most on
# short texts, so only a text's opening is read for them.
WORDS = TermSpace(1, 1, (UNIT, COUNT)), 0.7
PAIRS = TermSpace(2, 2, (UNIT,)), 0.3
TRIPLES = TermSpace(3, 3, (UNIT,), opening=64), 0.1
CHARACTER_RUNS = TermSpace(1, 1, (UNIT,), opening=64, characters=4), 0.3
OPENING = TermSpace(1, 1, (UNIT,), opening=8), 0.1  # a title or subject says more than the rest
_BLENDED_ALPHAS = (0.005, 0.05, 0.5)  # a decade apart, about the size of one term's share of a row
_DENSITY_ALPHA = 0.1


def text_models(options: Options, form: str) -> list[TermModel]:
    choice(options.kind, "a text's model", ("auto", *EVENT_MODELS))
    dictionary = _dictionary(options, form)
    if options.kind != "auto":
        return [named_terms(options, options.kind, dictionary)]
    if dictionary:
        space, weight = WORDS
        return [
            blended_terms(space._replace(longest=max(map(len, dictionary))), weight, dictionary=dictionary)
        ]
    spaces = [WORDS, PAIRS, TRIPLES, OPENING] + [CHARACTER_RUNS] * (form == STRINGS)
    return [blended_terms(space, weight) for space, weight in spaces]


def blended_terms(
    space: TermSpace, weight: float, alphas: tuple[float, ...] = _BLENDED_ALPHAS, dictionary: Any = None
) -> TermModel:
    views = [
        View(event, alpha, unit_length=True) for event in ("multinomial", "complement") for alpha in alphas
    ]
    weights = [weight / 2 * (view.alpha == alphas[len(alphas) // 2]) for view in views]
    density = View("multinomial", _DENSITY_ALPHA, 1, 1) if COUNT in space.measures else None
    return TermModel(space, dictionary, tuple(views), tuple(weights), density)


def named_terms(options: Options, event: str, dictionary: Any = None) -> TermModel:
    alpha = one_alpha(options)
    measures = (PRESENCE,) if event == "bernoulli" else (PRESENCE, COUNT) if options.binary else (COUNT,)
    longest = max([options.ngrams, *map(len, dictionary or ())])
    counts = len(measures) - 1
    density = None if event == "complement" else View(event, alpha, counts, counts)
    return TermModel(TermSpace(1, longest, measures), dictionary, (View(event, alpha),), (1.0,), density)


def hashed(model: TermModel, word_slots: int, ngram_slots: int) -> TermModel:
    space = model.space
    if model.dictionary:
        return model
    word_slots = ngram_slots if space.characters else word_slots
    word_slots = word_slots * (space.shortest == 1)
    ngram_slots = ngram_slots * (space.longest > 1)
    return replace(model, space=space._replace(word_slots=word_slots, ngram_slots=ngram_slots))


def matrix_outline(
    options: Options, width: int, names: tuple[str, ...] | None, sparse: bool = False
) -> MatrixFeatures:
    holds = (
        NUMBERS if options.kind in COVARIANCES else CATEGORIES if options.kind == "categorical" else COUNTS
    )
    return MatrixFeatures(holds, width, names, sparse)


def matrix_model(options: Options, width: int) -> Model:
    kind = options.kind
    if kind in COVARIANCES:
        view = GaussianView(COVARIANCES[kind], options.shrinkage)
        return GaussianModel(
            LAYOUTS[view.covariance], width, (view,), floor=max(options.var_smoothing, 1e-15)
        )
    if kind == "categorical":
        return CategoryModel(_declared(options, width), one_alpha(options), (1.0,) * width, (True,) * width)
    alpha = options.alpha
    alpha = _per_column(alpha, width, "alpha") if isinstance(alpha, tuple) else one_alpha(options)
    presence = kind == "bernoulli"
    return CountModel(
        width, presence, options.binarize if presence else None, kind == "complement", alpha, options.norm
    )


def rescored(model: Any, options: Options) -> Model:
    """A named model's part, with the scoring settings that `options` ask for."""
    if isinstance(model, TermModel):
        return replace(named_terms(options, model.views[0].event, model.dictionary), space=model.space)
    if isinstance(model, CategoryModel):
        return replace(model, alpha=one_alpha(options))
    fresh = matrix_model(options, model.width)
    return replace(fresh, target=model.target) if isinstance(fresh, GaussianModel) else fresh


def one_alpha(options: Options) -> float:
    if isinstance(options.alpha, tuple):
        raise TallyBayesError("alpha must be one number for this model")
    return options.alpha if options.force_alpha else max(options.alpha, 1e-10)


def _per_column(values: tuple[Any, ...], width: int, name: str) -> tuple[Any, ...]:
    if len(values) != width:
        raise TallyBayesError(f"{name} has {len(values)} entries, but X has {width} columns")
    return values


def _declared(options: Options, width: int) -> tuple[tuple[Any, ...], ...]:
    least = options.min_categories or 0
    codes = _per_column(least, width, "min_categories") if isinstance(least, tuple) else (least,) * width
    listed = _per_column(options.categories or ((),) * width, width, "categories")
    return tuple(
        tuple(dict.fromkeys([*range(count), *values])) for count, values in zip(codes, listed, strict=True)
    )


def _dictionary(options: Options, form: str) -> tuple[tuple[str, ...], ...] | None:
    """Entries are cut as the texts will be, so `New York` is the pair `new york`."""
    if options.vocabulary is None:
        return None
    entries = list(map(str, options.vocabulary))
    if form == STRINGS:
        tokens = tokenizer.tokenize(tokenizer.Spans.of(entries))
        terms = {tuple(tokens.words(row)) for row in range(len(entries))} - {()}
    else:
        terms = {tuple(entry.split(" ")) if options.ngrams > 1 else (entry,) for entry in entries}
    if not terms:
        raise TallyBayesError("vocabulary holds no word")
    return tuple(sorted(terms))
