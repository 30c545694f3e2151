"""Bayes' rule, for every model."""

import math
from enum import IntEnum

import numpy as np

from tallybayes.kernels import kernel


class Output(IntEnum):
    """What is wanted of Bayes' rule."""

    JOINT = 0  # log p(x, y)
    SCORE = 1  # that, give or take a constant for each row
    BEST = 2  # the likeliest class
    PROBABILITY = 3  # p(y|x)
    LOG_PROBABILITY = 4


_PROBABILITY = int(Output.PROBABILITY)


def log_shares(amounts: np.ndarray) -> np.ndarray:
    """Log-priors from the classes' weights. A class that can't occur gets minus infinity."""
    return np.log(amounts / amounts.sum(), out=np.full(len(amounts), -np.inf), where=amounts > 0)


def posterior(scores: np.ndarray, priors: np.ndarray, biases: np.ndarray, form: Output) -> np.ndarray:
    """Apply Bayes' rule, p(y|x) ∝ p(x|y) p(y), to log-likelihoods (rows × classes), overwriting them.

    `priors` are logs: one row, or one a row. Biases correct the likelihoods, so an empty row gets the prior.
    """
    best = np.empty(len(scores), np.int64)
    _apply(2 * scores.size, scores, priors, biases, int(form), best)
    return best if form is Output.BEST else scores


def log_sum(logs: np.ndarray) -> np.ndarray:
    """log Σ exp, over classes."""
    top = logs.max(axis=1)
    return top + np.log(np.exp(logs - top[:, None]).sum(axis=1))


def best_log_odds(logs: np.ndarray) -> np.ndarray:
    """Return each row's log-odds of its likeliest class against the rest, from log-probabilities.

    Near 1 a probability has no digits left to rank rows by, so the other classes' are summed.
    """
    best = (np.arange(len(logs)), logs.argmax(axis=1))
    others = logs.copy()
    others[best] = -np.inf
    runner_up = np.maximum(others.max(axis=1), -1e300)  # finite, even if no other class is possible
    others -= runner_up[:, None]
    return logs[best] - runner_up - np.log(np.maximum(np.exp(others, out=others).sum(axis=1), 1.0))


@kernel
def _apply(scores: np.ndarray, priors: np.ndarray, biases: np.ndarray, form: int, best: np.ndarray) -> None:
    classes = scores.shape[1]
    for row in range(len(scores)):
        prior = min(row, len(priors) - 1)
        informed = 0.0
        for label in range(len(biases)):
            if abs(scores[row, label]) > 1e-9:  # more than rounding leaves of nothing
                informed = 1.0
        for label in range(len(biases)):
            scores[row, label] += informed * biases[label]
        top = -math.inf
        winner = 0
        for label in range(classes):
            scores[row, label] = score = scores[row, label] + priors[prior, label]
            winner = label if score > top else winner
            top = score if score > top else top
        best[row] = winner
        if form < _PROBABILITY:
            continue
        rest = 0.0
        for label in range(classes):
            delta = scores[row, label] - top
            odds = math.exp(delta) if delta > -708.0 else 0.0  # subnormal results are slow
            rest += odds if label != winner else 0.0
            scores[row, label] = odds if form == _PROBABILITY else delta
        if form == _PROBABILITY:
            share = 1.0 / (1.0 + rest)
            for label in range(classes):
                scores[row, label] *= share
        else:
            excess = math.log1p(rest)
            for label in range(classes):
                scores[row, label] -= excess
