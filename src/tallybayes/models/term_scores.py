"""The multinomial, complement and Bernoulli event models, scored from a bag's own counts and the totals.

Each term's score is split into what it would be for a class that never saw the term, and a lift for
the classes that did. Only the lifts need a term's entries, so the work stays sparse.
See McCallum and Nigam (1998), and Rennie et al. (2003) for the complement model.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallybayes.models.base import LeftOut
from tallybayes.models.term_loops import (
    BERNOULLI,
    COMPLEMENT,
    MULTINOMIAL,
    derive_lifts,
    others,
    score_left_out,
    score_rows,
)
from tallybayes.records import stored
from tallybayes.tally.arithmetic import by_label
from tallybayes.tally.term_counts import Lookup
from tallybayes.tokens.terms import Bag

EVENTS = {"multinomial": MULTINOMIAL, "complement": COMPLEMENT, "bernoulli": BERNOULLI}
SMALLEST_ALPHA = 1e-300  # stands in for 0, whose meaning is the limit
NOT_DERIVED = np.zeros((0, 2))


@stored("term_view")
class View(NamedTuple):
    """One naive Bayes reading of a tally. `measure` and `query` are positions in the space's measures."""

    event: str = "multinomial"
    alpha: float = 1.0
    measure: int = 0  # the counts that the model is estimated from
    query: int = 0  # how much of each term the scored row has
    unit_length: bool = False  # scale the row's known terms to length 1, so that long rows aren't surer
    idf: bool = False  # weigh terms by inverse document frequency, taken from measure 0


def view_table(views: Sequence[View]) -> np.ndarray:
    """Views in the form that `term_log_likelihood` takes."""
    rows = [(EVENTS[view.event], max(view.alpha, SMALLEST_ALPHA), *view[2:]) for view in views]
    return np.array(rows, float).reshape(len(views), len(View._fields))


def term_log_likelihood(
    bag: Bag, lookup: Lookup, views: np.ndarray, left_out: LeftOut | None = None
) -> np.ndarray:
    """Log-likelihoods, rows × views × classes, each row against the tally less itself if `left_out`.

    A Bernoulli view still lacks `absence_scores`.
    """
    if left_out is None:
        return _score(bag, lookup, views, np.ones(len(views)), len(views), by_term=False)
    out = np.zeros((len(bag.indptr) - 1, len(views), len(lookup.rows)))
    steps = 2 * len(views) * (6 + len(lookup.rows)) * len(bag.terms)
    score_left_out(steps, bag.indptr, bag.terms, bag.amounts, *lookup, views, *left_out, out)
    return out


def blended_log_likelihood(
    bag: Bag,
    lookup: Lookup,
    views: np.ndarray,
    weights: np.ndarray,
    by_term: bool = False,
    derived: np.ndarray = NOT_DERIVED,
) -> np.ndarray:
    """The weighted sum over views, at little more than one view's cost: rows (or cells) × classes."""
    return _score(bag, lookup, views, weights, 1, by_term, derived)[:, 0]


def derived_lifts(whole: Lookup, views: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Take a whole table's logarithms once, for `blended_log_likelihood`. Not every kind of view can use them."""
    reads_alike = (views[:, 3:] == views[0, 3:]).all()
    if not reads_alike or views[0, 5] or len(whole.declared):
        return NOT_DERIVED
    derived = np.zeros((len(whole.classes), 2))
    derive_lifts(
        len(views) * len(derived),
        whole.runs,
        whole.classes,
        whole.values,
        whole.rows,
        views,
        weights,
        derived,
    )
    return derived


def absence_scores(
    classes: np.ndarray, held: np.ndarray, rows: np.ndarray, size: int, alpha: float
) -> np.ndarray:
    """Bernoulli: each class's log-probability that no term occurs, from every entry of the tally."""
    alpha = max(alpha, SMALLEST_ALPHA)
    unseen = np.log(rows + alpha)
    lifts = np.log(others(rows[classes], held) + alpha) - unseen[classes]
    return np.bincount(classes, lifts, len(rows)) + size * (unseen - np.log(rows + 2 * alpha))


def left_out_absence(
    classes: np.ndarray, held: np.ndarray, rows: np.ndarray, size: int, alpha: float, left_out: LeftOut
) -> np.ndarray:
    """`absence_scores` for each left-out row, whose own class is the smaller by it: rows × classes."""
    scores = np.tile(absence_scores(classes, held, rows, size, alpha), (len(left_out.labels), 1))
    held = held[by_label(classes, len(rows))]
    bounds = np.append(0, np.bincount(classes, minlength=len(rows)).cumsum())
    for label in np.unique(left_out.labels):
        in_class = held[bounds[label] : bounds[label + 1]]
        members = (left_out.labels == label).nonzero()[0]
        weights, which = np.unique(left_out.weights[members], return_inverse=True)
        zeros = np.zeros(len(in_class), int)
        smaller = others(rows[label], weights[:, None])
        own_scores = np.concatenate([absence_scores(zeros, in_class, left, size, alpha) for left in smaller])
        scores[members, label] = own_scores[which]
    return scores


def _score(
    bag: Bag,
    lookup: Lookup,
    views: np.ndarray,
    weights: np.ndarray,
    outputs: int,
    by_term: bool,
    derived: np.ndarray = NOT_DERIVED,
) -> np.ndarray:
    out = np.zeros((len(bag.terms) if by_term else len(bag.indptr) - 1, outputs, len(lookup.rows)))
    steps = len(views) * (6 + len(lookup.rows)) * len(bag.terms)
    score_rows(steps, bag.indptr, bag.terms, bag.amounts, *lookup, views, weights, derived, by_term, out)
    return out
