"""Why a row got its class: the log-odds between two classes, as a sum of one term for each word or column."""

import math
from collections.abc import Sequence
from itertools import islice

import numpy as np

from tallybayes.analysis.explanation import Explanation
from tallybayes.classifier.core import Classifier
from tallybayes.classifier.density import class_place
from tallybayes.data.examples import Label
from tallybayes.data.rows import Rows, even_slices
from tallybayes.data.schema import Batch
from tallybayes.encoders.contributions import Cells, ranked_sums
from tallybayes.errors import TallyBayesError
from tallybayes.models import bayes

SEEN_BEFORE = "(same row, learnt before)"
_CHUNK_ROWS = 512

Named = Label | np.ndarray | None  # one class for all rows, or each row's place among the classes


def explain(
    classifier: Classifier, rows: Rows, label: Named = None, against: Named = None
) -> list[Explanation]:
    """By default, each row's likeliest class against the next. A class may be named, or be a place for each row."""
    if len(classifier.parameters.labels) < 2:
        raise TallyBayesError("a model of one class has no odds to explain")
    first, second = (_places(classifier, named, len(rows)) for named in (label, against))
    if label is not None and against is not None and (first == second).any():
        raise TallyBayesError("an explanation needs two different classes")
    return [
        each
        for chunk in explained_slices(rows)
        for each in _explain(classifier, rows[chunk], first[chunk], second[chunk])
    ]


def explained_slices(rows: Rows) -> list[slice]:
    """Cut rows into chunks that are small enough to explain at once."""
    return even_slices(len(rows), _CHUNK_ROWS) if len(rows) else []


def as_plain(explanation: Explanation, top: int | None = None) -> dict[str, object]:
    """Return an explanation as JSON can hold it, with all of its contributions or the `top` largest."""

    def finite(number: float) -> float | None:
        return number if math.isfinite(number) else None

    return {
        "label": explanation.label,
        "against": explanation.against,
        "probability": finite(explanation.probability),
        "log_odds": finite(explanation.log_odds),
        "prior": finite(explanation.prior),
        "contributions": {
            name: finite(amount) for name, amount in islice(explanation.contributions.items(), top)
        },
        "values": explanation.values,
    }


def _places(classifier: Classifier, named: Named, count: int) -> np.ndarray:
    if isinstance(named, np.ndarray):
        return named
    return np.full(count, -1 if named is None else class_place(classifier, named))


def _explain(classifier: Classifier, rows: Rows, first: np.ndarray, second: np.ndarray) -> list[Explanation]:
    schema = classifier.settings.schema
    scorers, log_priors, biases, _ = classifier.parameters
    batch = Batch(schema, rows, to_explain=True)
    inputs = classifier.encode_batch(batch)
    blended = classifier.log_likelihoods(inputs)
    scores = blended.copy()
    classifier.correct(scores, inputs)
    corrections = scores - blended
    logs = bayes.posterior(scores, log_priors, biases, bayes.Output.LOG_PROBABILITY)
    best, next_best = np.argsort(-logs, axis=1, kind="stable")[:, :2].T
    first = np.where(first >= 0, first, np.where(best == second, next_best, best))
    second = np.where(second >= 0, second, np.where(best == first, next_best, best))
    each = np.arange(len(first))
    offsets = np.broadcast_to(log_priors, logs.shape)
    if len(biases):
        informed = (classifier.score_encoded(inputs, bayes.Output.JOINT) != log_priors).any(axis=1)
        offsets = offsets + informed[:, None] * biases
    with np.errstate(invalid="ignore"):
        priors = offsets[each, first] - offsets[each, second]
    encoders = [part.encoder for part in classifier.settings.parts]
    by_part = classifier.map_parts(
        lambda part: encoders[part].attribute(batch, scorers[part].contributions(inputs[part], first, second))
    )
    seen_before = corrections[each, first] - corrections[each, second]
    seen = seen_before.nonzero()[0]
    by_part.append(Cells([SEEN_BEFORE], seen, np.zeros_like(seen), seen_before[seen]))
    pairs = [
        (classifier.labels[ours], classifier.labels[theirs])
        for ours, theirs in zip(first, second, strict=True)
    ]
    return explanations(classifier, batch, by_part, pairs, np.exp(logs[each, first]), priors)


def explanations(
    classifier: Classifier,
    batch: Batch,
    by_part: list[Cells],
    pairs: Sequence[tuple[Label, Label]],
    probabilities: np.ndarray,
    priors: np.ndarray,
) -> list[Explanation]:
    """Add up the parts' contributions to each row's log-odds between a pair of classes."""
    schema = classifier.settings.schema
    shown = schema.describe(batch.rows)
    for part in classifier.settings.parts:
        for column, notes in part.encoder.cell_notes(batch).items():
            for values, note in zip(shown, notes, strict=True):
                values[column] += note
    texts = schema.text_prefixes
    ranked = ranked_sums(by_part, len(shown))
    return [
        Explanation(*pairs[row], float(probabilities[row]), float(priors[row]), ranked[row], values, texts)
        for row, values in enumerate(shown)
    ]
