"""The class shares of unlabelled rows, where the model is too weak for its own probabilities to tell them."""

import numpy as np

from tallybayes.models import bayes

_MATCHING_ROUNDS = 20
# How far the shares may be from the labelled rows', relative to those, and the odds of each before the data.
_DEVIATIONS = (0.0, 0.25, 0.5, 1.0, 2.0)
_PRIOR_ODDS = (4.0, 1.0, 1.0, 1.0, 1.0)
_LEAST_DISPERSION = 0.1
_LEAST_SHARE = 0.1  # of a class's share of the labelled rows


def softmax(scores: np.ndarray) -> np.ndarray:
    """Return probabilities in proportion to the exponentials of each row's scores."""
    probabilities = np.exp(scores - scores.max(axis=1, keepdims=True))
    return probabilities / probabilities.sum(axis=1, keepdims=True)


def matching_biases(scores: np.ndarray, weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return what to add to each class's scores so that its mean probability is its share.

    Naive Bayes favours the class that has more words, so self-training without this ends with one class.
    """
    centres = scores.mean(axis=0)
    likelihoods = softmax(scores - centres) + 1e-12
    factors = shares.copy()
    for _ in range(_MATCHING_ROUNDS):
        factors = shares * weights.sum() / ((weights / (likelihoods @ factors)) @ likelihoods)
    return bayes.log_shares(factors) - centres


def estimate_shares(
    mean_answer: np.ndarray, answers: np.ndarray, truth: np.ndarray, labelled: np.ndarray, current: np.ndarray
) -> np.ndarray:
    """Find the shares at which held-out rows would get the mean answer that the unlabelled rows get.

    That is black-box shift estimation (Lipton, Wang and Smola, 2018), which a biased model doesn't mislead. A few
    rows a class make it noisy, so it is a ridge regression towards the `labelled` shares, averaged over the
    strengths of the ridge by their evidence.

    Parameters
    ----------
    mean_answer : ndarray
        Each class's mean probability over the unlabelled rows.
    answers, truth : ndarray
        The probabilities of held-out labelled rows, rows × classes, and their classes.
    labelled, current : ndarray
        The labelled rows' shares, and the latest estimate.
    """
    classes = len(labelled)
    rows = np.bincount(truth, minlength=classes)[:, None]
    sums = np.zeros((classes, classes))
    np.add.at(sums, truth, answers)
    confusion = np.where(rows > 0, sums / np.maximum(rows, 1), mean_answer)
    # The variance of an answer is taken to be binomial, times a dispersion that all share.
    smoothed = (sums + mean_answer) / (rows + 1)
    variances = smoothed * (1 - smoothed)
    dispersion = np.square(answers - confusion[truth]).sum() / (variances * np.maximum(rows - 1, 1e-9)).sum()
    noise = np.square((current + labelled) / 2) @ (variances / np.maximum(rows, 1))
    noise = np.diag(noise * max(dispersion, _LEAST_DISPERSION) + 1e-9)

    squares = np.square(labelled)
    spread = (np.diag(squares) - np.outer(squares, squares) / squares.sum()) @ confusion  # keeps the sum at 1
    explained = confusion.T @ spread
    residual = mean_answer - labelled @ confusion
    evidence = np.log(_PRIOR_ODDS)
    estimates = np.empty((len(evidence), classes))
    for at, deviation in enumerate(_DEVIATIONS):
        covariance = deviation**2 * explained + noise
        solved = np.linalg.solve(covariance, residual)
        evidence[at] -= (residual @ solved + np.linalg.slogdet(covariance)[1]) / 2
        estimates[at] = labelled + deviation**2 * spread @ solved
    shares = np.maximum(softmax(evidence[None])[0] @ estimates, _LEAST_SHARE * labelled)
    return shares / shares.sum()
