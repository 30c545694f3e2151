"""Fitting a store's weights and bias to its own messages, each scored as if it had not been learnt."""

import math
from collections.abc import Sequence

import numpy as np

from tallybayes.mail import scoring
from tallybayes.mail.counts import HAM, SPAM, Counts, Sizes
from tallybayes.mail.scoring import Calibration
from tallybayes.mail.terms import Terms

SAMPLE_MESSAGES = 1000  # the newest, of each class
# Ham counts this many times as much as spam in the fit, and the bias is corrected for that. The
# probabilities are then truest where they matter, near the spam cut-off.
HAM_EMPHASIS = 10.0
# Precisions of the Gaussian priors around the defaults. Left-out messages resemble the store more than
# tomorrow's will, so these are firm.
_SCALE_PENALTY = 30.0
_VIEW_PENALTY = 300.0
_GUESSED_VIEW_PENALTY = 20.0
_BIAS_PENALTY = 3.0
# A few dozen ham show nothing of the rare ham that is lost. With this many, the sample counts for half.
_HALF_TRUSTED_HAM = 60
# Log-odds past which a ham is taken for spam that was left in the inbox. A few such would flatten the fit.
_MISLABELLED_LOG_ODDS = 7.0
_MAX_FILED_CORRECTION = 1.0
_MESSAGES_AT_ONCE = 200


def left_out_columns(records: Sequence[bytes], label: int, counts: Counts, sizes: Sizes) -> np.ndarray:
    """Score stored messages of one class, each against the counts less itself: messages × columns."""
    others = sizes.changed(label, -1, -1)
    blocks = [np.zeros((0, len(scoring.COLUMNS)))]
    for start in range(0, len(records), _MESSAGES_AT_ONCE):
        terms = Terms.unpack(records[start : start + _MESSAGES_AT_ONCE])
        held = counts.find_learnt(terms.slots)
        held[label] -= 1
        blocks.append(scoring.columns_of(terms, held, others))
    return np.concatenate(blocks)


def calibrate(left_out: Sequence[np.ndarray], sizes: Sizes, filed: int) -> Calibration:
    """Move the default calibration as far as the left-out columns of ham and of spam justify.

    `filed` is how many spam were caught and, having only our verdict against them, never learnt.
    """
    default = scoring.default_calibration(sizes)
    ham, spam = left_out
    left_out = [ham[default.log_odds(ham) < _MISLABELLED_LOG_ODDS], spam]
    sampled = (len(left_out[HAM]), len(left_out[SPAM]))
    if not scoring.is_ready(sampled):
        return default
    prior = np.array(default.weights)[scoring.IS_WEIGHED]
    columns = np.concatenate(left_out)[:, scoring.IS_WEIGHED]
    # Each class weighs as much as the smaller, so that learning more of one says nothing of the odds.
    trust = sampled[HAM] / (sampled[HAM] + _HALF_TRUSTED_HAM)
    row_weights = (trust * min(sampled) / np.array(sampled)).repeat(sampled)
    view_penalties = np.where(scoring.IS_GUESSED, _GUESSED_VIEW_PENALTY, _VIEW_PENALTY)[scoring.IS_WEIGHED]
    # Half of each weight moves with a scale common to all, and half by itself.
    fitted, bias = fit_log_odds(
        np.column_stack([columns @ prior, columns]),
        np.array([HAM, SPAM]).repeat(sampled),
        row_weights,
        defaults=np.append(0.5, prior / 2),
        penalties=np.append(_SCALE_PENALTY, view_penalties),
        default_bias=default.bias,
    )
    weights = np.zeros(len(scoring.COLUMNS))
    weights[scoring.IS_WEIGHED] = fitted[0] * prior + fitted[1:]
    # Where only missed spam is learnt, spam that looks like ham seems commoner than it is.
    correction = min(math.log1p(filed / sizes.all[SPAM]), _MAX_FILED_CORRECTION)
    return Calibration(tuple(weights.tolist()), bias - correction)


def fit_log_odds(
    columns: np.ndarray,
    labels: np.ndarray,
    row_weights: np.ndarray,
    defaults: np.ndarray,
    penalties: np.ndarray,
    default_bias: float,
) -> tuple[np.ndarray, float]:
    """Fit weights that are not negative, and a bias, with the library's blend."""
    from tallybayes.tuning.blend import fit_blend

    emphasis = np.where(labels == HAM, HAM_EMPHASIS**0.5, HAM_EMPHASIS**-0.5)
    blend = fit_blend(
        np.stack([np.zeros_like(columns), columns], axis=2),
        labels,
        emphasis * row_weights,
        np.array([math.log(HAM_EMPHASIS), default_bias]),
        defaults,
        penalties,
        bias_penalty=2 * _BIAS_PENALTY,  # on each of two biases, of which only the difference counts
    )
    return blend.weights, default_bias + float(blend.biases[SPAM] - blend.biases[HAM])
