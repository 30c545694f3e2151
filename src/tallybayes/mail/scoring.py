"""Terms and their counts to the log-odds of spam: a naive Bayes log-likelihood ratio for each view, blended.

A store holds H ham and S spam, and the larger class's counts are scaled down to the size m of the smaller.
Then a term that h ham and s spam hold has

    ratio = log((s + α) / (h + α)) + c · log(H / S)        idf = log((2m + 1) / (h + s + ½))

and a view's ratio is Σ idf · ratio / √Σ idf², over its known terms. For H = S, that is the library's
multinomial view with idf and unit length.
"""

import math
from typing import NamedTuple

import numpy as np

from tallybayes.mail import weights
from tallybayes.mail.counts import HAM, SPAM, Sizes
from tallybayes.mail.terms import RULES, VIEWS, Terms
from tallybayes.mail.verdicts import MIN_MESSAGES

MANY_MESSAGES = 1000
_ALPHA = 0.05
# c. The larger class has met more terms, so whatever the message, its terms lean towards that class.
# This is undone term by term: as a bias, it would condemn a message of which nothing is known.
_IMBALANCE_CORRECTION = 0.3
# Past about this, a view's ratio grows only as its logarithm: its terms mostly repeat one another,
# and one field, which may be forged, should not outvote the rest.
_DAMPING = 5.0
_IS_CURRENT = np.array([view.since == RULES for view in VIEWS])

# A view has one weight for when it speaks for spam and another for when it speaks for ham.
COLUMNS = tuple(f"{view.name} for {side}" for side in ("spam", "ham") for view in VIEWS)
# Whatever a sender hides, it must not help them.
IS_WEIGHED = np.array([name != "hidden words for ham" for name in COLUMNS])
# Public corpora are too old to weigh these, so their defaults are guesses that a store's own fit soon replaces.
IS_GUESSED = np.tile([view.field in ("auth", "trick", "hidden") for view in VIEWS], 2)
_TABLES = np.array([weights.WEIGHTS[name] for name in COLUMNS]).T.reshape(2, 2, -1)
_BIASES = np.array(weights.BIASES)


class Calibration(NamedTuple):
    """The log-odds of spam are `bias + weights · columns`."""

    weights: tuple[float, ...]
    bias: float

    def log_odds(self, columns: np.ndarray) -> np.ndarray:
        # Not a matrix product, whose rounding would depend on the size of the batch.
        return (columns * np.array(self.weights)).sum(axis=1) + self.bias


def is_ready(messages: tuple[int, int]) -> bool:
    return min(messages) >= MIN_MESSAGES


def size_features(messages: tuple[int, int]) -> np.ndarray:
    """Describe a store by how near it is to few and to many messages."""
    growth = math.log(max(min(messages), MIN_MESSAGES) / MIN_MESSAGES)
    many = min(growth / math.log(MANY_MESSAGES / MIN_MESSAGES), 1.0)
    return np.array([1 - many, many])


def default_calibration(sizes: Sizes) -> Calibration:
    """Return the weights that suit a store of these sizes, before its own mail is looked at."""
    # Messages that were learnt under the first rules have no counts in the later views.
    current = 0.0
    if is_ready(sizes.current):
        current = math.sqrt(min(part / whole for part, whole in zip(sizes.current, sizes.all, strict=True)))
    shares = np.array([current, 1 - current])
    features = size_features(sizes.all)
    mixed = (shares[:, None, None] * features[:, None] * _TABLES).sum(axis=(0, 1))
    return Calibration(tuple(mixed.tolist()), float((shares[:, None] * features * _BIASES).sum()))


def columns_of(terms: Terms, held: np.ndarray, sizes: Sizes) -> np.ndarray:
    """Return messages × COLUMNS, given how many ham and spam hold each term (2 × terms)."""
    ratios, squares = _term_ratios(terms, held, sizes)
    damped = _damped(_sums(ratios, terms) * _inverse_lengths(squares, terms))
    return np.concatenate([np.maximum(damped, 0), np.minimum(damped, 0)], axis=1)


def contributions(terms: Terms, held: np.ndarray, sizes: Sizes, calibration: Calibration) -> np.ndarray:
    """Return what each term of one message adds to its log-odds."""
    ratios, squares = _term_ratios(terms, held, sizes)
    scales = _inverse_lengths(squares, terms)[0]
    sums = _sums(ratios, terms)[0] * scales
    kept = np.divide(_damped(sums), sums, out=np.ones(len(VIEWS)), where=sums != 0)
    for_spam, for_ham = np.reshape(calibration.weights, (2, -1))
    return ratios * (scales * kept * np.where(sums > 0, for_spam, for_ham)).repeat(terms.sizes[0])


def _term_ratios(terms: Terms, held: np.ndarray, sizes: Sizes) -> tuple[np.ndarray, np.ndarray]:
    """Return each term's idf · ratio and idf²."""
    ratios, squares = _weighted_ratios(held, sizes.all)
    if sizes.current != sizes.all:
        current = np.tile(_IS_CURRENT, len(terms.sizes)).repeat(terms.sizes.ravel())
        ratios[current], squares[current] = _weighted_ratios(held[:, current], sizes.current)
        if min(sizes.current) < MIN_MESSAGES - 1:  # less one, which may be left out
            ratios[current] = 0.0
    return ratios, squares


def _weighted_ratios(held: np.ndarray, messages: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    smaller = max(min(messages), 1)
    # Scaling down makes the larger class's rare terms fainter, so lopsided counts are smoothed less.
    alpha = _ALPHA * (smaller / max(*messages, 1)) ** 0.4
    ham = held[HAM] * (smaller / max(messages[HAM], 1))
    spam = held[SPAM] * (smaller / max(messages[SPAM], 1))
    both = ham + spam
    idf = np.log((2 * smaller + 1) / (both + 0.5))
    idf *= both > 0
    ratios = np.log((spam + alpha) / (ham + alpha))
    ratios += _IMBALANCE_CORRECTION * math.log(max(messages[HAM], 1) / max(messages[SPAM], 1))
    ratios *= idf
    return ratios, np.square(idf, out=idf)


def _sums(values: np.ndarray, terms: Terms) -> np.ndarray:
    """Add up each view's terms: messages × views."""
    sizes = terms.sizes.ravel()
    filled = sizes > 0
    sums = np.zeros(len(sizes))
    sums[filled] = np.add.reduceat(values, (sizes.cumsum() - sizes)[filled])
    return sums.reshape(terms.sizes.shape)


def _inverse_lengths(squares: np.ndarray, terms: Terms) -> np.ndarray:
    return 1 / np.sqrt(np.maximum(_sums(squares, terms), 1e-12))


def _damped(ratios: np.ndarray) -> np.ndarray:
    return _DAMPING * np.arcsinh(ratios / _DAMPING)
