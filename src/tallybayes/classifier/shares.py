"""Class shares other than those of training: given by the user, or estimated from unlabelled rows."""

import copy
import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Real

import numpy as np

from tallybayes.classifier.core import Classifier
from tallybayes.classifier.density import class_place
from tallybayes.data.examples import Label
from tallybayes.data.rows import Rows, take
from tallybayes.errors import DataError, TallyBayesError
from tallybayes.models import bayes

_SUM_TOLERANCE = 1e-5
_MOST_PROBABILITIES = 8 << 20  # rows × classes that are kept for the estimate
_MOST_ROWS = 200_000  # past this, sampling error is a tenth of a point
_PSEUDO_ROWS = 1.0  # for each class, so that a handful of rows can't rule a class out
_TOLERANCE = 1e-6
_MOST_ROUNDS = 1000


def current_shares(classifier: Classifier) -> np.ndarray:
    """Return the class shares that a classifier's probabilities assume."""
    shares = np.exp(classifier.parameters.log_priors[0])
    return shares / shares.sum()


def completed_shares(classifier: Classifier, given: Mapping[Label, float]) -> np.ndarray:
    """Return a share for every class. Those not given divide the rest in their present proportions."""
    shares = current_shares(classifier)
    places = [class_place(classifier, label) for label in given]
    values = [checked_share(share, f"the prior of {label!r}") for label, share in given.items()]
    shares[places] = 0
    total = sum(values)
    if total > 1 + _SUM_TOLERANCE or (total < 1 - _SUM_TOLERANCE and not shares.any()):
        raise TallyBayesError(f"the priors must sum to 1, but they sum to {total:g}")
    if shares.any():
        shares *= max(1 - total, 0) / shares.sum()
    shares[places] = values
    return shares


def with_shares(classifier: Classifier, given: Mapping[Label, float]) -> Classifier:
    """Return a copy of a classifier that has the given class shares for its priors."""
    if not isinstance(given, Mapping):
        raise TallyBayesError('priors must map classes to shares, like {"fraud": 0.2}')
    priors = tuple(zip(classifier.labels, completed_shares(classifier, given).tolist(), strict=True))
    settings = classifier.settings
    options = replace(settings.options, priors=priors)
    changed = copy.deepcopy(classifier)
    changed.probes = classifier.probes
    changed.rescore(replace(settings, options=options, priors=priors))
    return changed


def checked_share(value: object, name: str) -> float:
    """Return a number from 0 to 1, or raise an error that names it."""
    if isinstance(value, bool) or not isinstance(value, Real) or value < 0 or not value <= 1:
        raise TallyBayesError(f"{name} must be from 0 to 1, not {value!r:.40}")
    return float(value)


def log_ratios(classifier: Classifier, shares: np.ndarray) -> np.ndarray:
    """Return what moves a classifier's log-probabilities from its own class shares to these."""
    current = current_shares(classifier)
    if (ruled_out := (shares > 0) & (current == 0)).any():
        label = classifier.labels[ruled_out.argmax()]
        raise TallyBayesError(f"the class {label!r} can't be given a prior: the model rules it out")
    return bayes.log_shares(shares) - np.log(current, out=np.zeros(len(current)), where=current > 0)


def estimate_shares(classifier: Classifier, batches: Iterable[Rows]) -> dict[Label, float]:
    """Estimate the class shares among unlabelled rows, by expectation-maximisation.

    It assumes that each class looks as it did in training, and only the shares have moved
    (Saerens, Latinne and Decaestecker, 2002).
    """
    probabilities = _sampled_probabilities(classifier, batches)
    current = current_shares(classifier)
    likelihoods = np.divide(probabilities, current, out=probabilities, where=current > 0)
    pseudo_counts = _PSEUDO_ROWS * len(current) * current
    shares = current
    for _ in range(_MOST_ROUNDS):
        counts = shares * ((1 / (likelihoods @ shares)) @ likelihoods) + pseudo_counts
        previous = shares
        shares = counts / counts.sum()
        if np.abs(shares - previous).max() < _TOLERANCE:
            break
    return dict(zip(classifier.labels, shares.tolist(), strict=True))


def _sampled_probabilities(classifier: Classifier, batches: Iterable[Rows]) -> np.ndarray:
    """Score a seeded sample of the rows, spread evenly over all of them however they are sorted."""
    classes = len(classifier.parameters.labels)
    most = min(_MOST_ROWS, math.ceil(_MOST_PROBABILITIES / classes))
    rng = np.random.default_rng(0)
    probabilities = np.zeros((0, classes))
    keys = np.zeros(0)  # the rows with the lowest are kept
    for rows in batches:
        held = len(keys)
        keys = np.append(keys, rng.random(len(rows)))
        kept = np.sort(keys.argsort()[:most])
        keys = keys[kept]
        if len(new := kept[kept >= held] - held):
            sampled = rows if len(new) == len(rows) else take(rows, new)
            scored = classifier.predict_scores(sampled, bayes.Output.PROBABILITY)
            probabilities = np.concatenate([probabilities[kept[kept < held]], scored])
    if not len(keys):
        raise DataError("class shares can't be estimated from no rows")
    return probabilities
