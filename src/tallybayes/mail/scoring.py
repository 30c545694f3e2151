"""Terms and their counts to the log-odds of spam: one naive Bayes view of each field, blended."""

import math

import numpy as np

from tallybayes.mail import weights
from tallybayes.mail.counts import HAM, SPAM, Counts
from tallybayes.mail.terms import PAIR_FIELDS, WORD_FIELDS, Terms
from tallybayes.mail.verdicts import MIN_MESSAGES
from tallybayes.models.term_scores import View, term_contributions, term_log_likelihood, view_table

VIEWS = (*(f"{field} words" for field in WORD_FIELDS), *(f"{field} pairs" for field in PAIR_FIELDS))
MANY_MESSAGES = 1000
# A term seen in one class alone is strong evidence, but only once there is much mail.
_FEW_ALPHA = 0.3
_MANY_ALPHA = 0.03
# Past about this, a view's evidence grows only as its logarithm: its terms mostly repeat one another,
# and one field, which may be forged, should not outvote the rest.
_DAMPING = 10.0


def is_ready(messages: tuple[int, int]) -> bool:
    return min(messages) >= MIN_MESSAGES


def maturity(messages: tuple[int, int]) -> float:
    """From 0 to 1 as the smaller class grows: how far the settings have moved from FEW to MANY."""
    return min(math.log(min(messages) / MIN_MESSAGES) / math.log(MANY_MESSAGES / MIN_MESSAGES), 1.0)


def evidence(batch: list[Terms], counts: Counts) -> np.ndarray:
    """Messages × views: each view's log-likelihood ratio, damped."""
    view = _view(counts)
    ratios = [
        _ratio(term_log_likelihood(bag, counts.lookup(slots), view)).reshape(-1, len(fields))
        for fields, bag, slots in batch
    ]
    return _damped(np.concatenate(ratios, axis=1))


def log_odds(batch: list[Terms], counts: Counts) -> list[float]:
    view_weights, bias = _blend(counts)
    # Not a matrix product, whose rounding would depend on the size of the batch.
    return ((evidence(batch, counts) * view_weights).sum(axis=1) + bias).tolist()


def contributions(batch: list[Terms], counts: Counts) -> np.ndarray:
    """What each cell of one message's bags adds to its log-odds."""
    view = _view(counts)
    ratios = np.concatenate(
        [_ratio(term_contributions(bag, counts.lookup(slots), view)) for _, bag, slots in batch]
    )
    owners = np.arange(len(VIEWS)).repeat(np.concatenate([np.diff(terms.bag.indptr) for terms in batch]))
    sums = np.bincount(owners, ratios, len(VIEWS))
    kept = np.divide(_damped(sums), sums, out=np.ones(len(VIEWS)), where=sums != 0)
    return ratios * (kept * _blend(counts)[0])[owners]


def _view(counts: Counts) -> np.ndarray:
    alpha = _FEW_ALPHA * (_MANY_ALPHA / _FEW_ALPHA) ** maturity(counts.messages)
    # A term that a small class has never had says little, so lopsided counts are smoothed more.
    alpha *= math.sqrt(max(counts.messages) / min(counts.messages))
    return view_table([View("multinomial", alpha, unit_length=True, rarity=True)])


def _damped(ratios: np.ndarray) -> np.ndarray:
    return _DAMPING * np.arcsinh(ratios / _DAMPING)


def _ratio(scores: np.ndarray) -> np.ndarray:
    return scores[:, 0, SPAM] - scores[:, 0, HAM]


_FEW, _MANY = np.array([weights.WEIGHTS[name] for name in (*VIEWS, "bias")]).T


def _blend(counts: Counts) -> tuple[np.ndarray, float]:
    mixed = _FEW + maturity(counts.messages) * (_MANY - _FEW)
    return mixed[:-1], mixed[-1]
