"""Choosing a named Gaussian model's shrinkage, by the log-loss of rows that are left out in turn."""

from dataclasses import replace
from functools import cache

import numpy as np

from tallybayes.classifier.core import Classifier
from tallybayes.classifier.settings import Settings
from tallybayes.data.examples import Examples, places_in
from tallybayes.models import bayes
from tallybayes.tuning.leave_one_out import leave_one_out

_CANDIDATES = [4.0**power for power in range(-1, 8)]  # pseudo-rows; the best one's neighbours are tried too
_MOST_ROWS = 2000
_FEWEST_ROWS = 6


def choose_shrinkage(classifier: Classifier, examples: Examples) -> None:
    """Give the classifier the shrinkage that suits these rows of its own, unless they are too few to tell."""
    labels = places_in(classifier.labels, examples.labels)[examples.codes]
    # A row can't be judged if nothing else of its class remains.
    usable = (examples.weights < (1 - 1e-9) * classifier.class_weights[labels]) & (examples.weights > 0)
    usable &= np.isfinite(classifier.parameters.log_priors[0, labels])
    rows = np.random.default_rng(0).permutation(usable.nonzero()[0])[:_MOST_ROWS]
    if len(rows) < _FEWEST_ROWS or len(np.unique(labels[rows])) < 2:
        return
    judged = examples.take(rows)
    settings = classifier.settings
    # A class's own covariance narrows without the row, which would give the label away: judge its density.
    form = bayes.Output.JOINT if settings.options.kind == "qda" else bayes.Output.LOG_PROBABILITY

    @cache
    def loss(shrinkage: float) -> float:
        classifier.rescore(_shrunk(settings, shrinkage))
        logs, _ = leave_one_out(classifier, judged, form)
        return -float(logs[np.arange(len(rows)), labels[rows]] @ judged.weights)

    best = min(_CANDIDATES, key=loss)
    classifier.rescore(_shrunk(settings, min([best, best / 2, best * 2], key=loss)))


def _shrunk(settings: Settings, shrinkage: float) -> Settings:
    options = replace(settings.options, shrinkage=shrinkage)
    parts = (replace(part, likelihood=part.likelihood.rescored(options)) for part in settings.parts)
    return replace(settings, parts=tuple(parts))
