"""Terms and their counts to the log-odds of spam: one naive Bayes view of each field, blended."""

import math

import numpy as np

from tallybayes.mail import weights
from tallybayes.mail.counts import HAM, SPAM, Counts
from tallybayes.mail.terms import PAIR_FIELDS, WORD_FIELDS, Terms
from tallybayes.mail.verdicts import MIN_MESSAGES
from tallybayes.models.term_scores import View, term_contributions, term_evidence, view_table

VIEWS = (*(f"{field} words" for field in WORD_FIELDS), *(f"{field} pairs" for field in PAIR_FIELDS))
MANY_MESSAGES = 1000
ALPHA, LOPSIDED = 0.03, 0.5


def is_ready(messages: tuple[int, int]) -> bool:
    return min(messages) >= MIN_MESSAGES


def maturity(messages: tuple[int, int]) -> float:
    """From 0 to 1 as the smaller class grows: how far the weights have moved from FEW to MANY."""
    return min(math.log(min(messages) / MIN_MESSAGES) / math.log(MANY_MESSAGES / MIN_MESSAGES), 1.0)


def evidence(batch: list[Terms], counts: Counts) -> np.ndarray:
    """Messages × views: each view's log-likelihood ratio."""
    view = _view(counts)
    ratios = [
        _ratio(term_evidence(bag, counts.lookup(slots), view)).reshape(-1, len(fields))
        for fields, bag, slots in batch
    ]
    return np.concatenate(ratios, axis=1)


def log_odds(batch: list[Terms], counts: Counts) -> list[float]:
    view_weights, bias = _blend(counts)
    # Not a matrix product, whose rounding would depend on the size of the batch.
    return ((evidence(batch, counts) * view_weights).sum(axis=1) + bias).tolist()


def contributions(batch: list[Terms], counts: Counts) -> np.ndarray:
    """What each cell of one message's bags adds to its log-odds."""
    view = _view(counts)
    ratios = [_ratio(term_contributions(bag, counts.lookup(slots), view)) for _, bag, slots in batch]
    cells = np.concatenate([np.diff(terms.bag.indptr) for terms in batch])
    return np.concatenate(ratios) * _blend(counts)[0].repeat(cells)


def _view(counts: Counts) -> np.ndarray:
    # A term that a small class has never had says little, so lopsided counts are smoothed more.
    alpha = ALPHA * (max(counts.messages) / min(counts.messages)) ** LOPSIDED
    return view_table([View("multinomial", alpha, unit_length=True, rarity=True)])


def _ratio(scores: np.ndarray) -> np.ndarray:
    return scores[:, 0, SPAM] - scores[:, 0, HAM]


_FEW, _MANY = np.array([weights.WEIGHTS[name] for name in (*VIEWS, "bias")]).T


def _blend(counts: Counts) -> tuple[np.ndarray, float]:
    mixed = _FEW + maturity(counts.messages) * (_MANY - _FEW)
    return mixed[:-1], mixed[-1]
