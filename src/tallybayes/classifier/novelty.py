"""Flagging rows that are unlike anything in training, by p(x)."""

import numpy as np

from tallybayes.classifier.core import Classifier
from tallybayes.classifier.density import decode, mean_log_density, require_density
from tallybayes.data.rows import Rows
from tallybayes.models.base import draw_indices

NOVEL_SHARE = 0.01  # of rows like the training ones, about this many are flagged
_REFERENCE_ROWS = 2000


def cutoff_from(classifier: Classifier, rows: Rows) -> float | None:
    """From training rows, which real tables need since they are seldom Gaussian.

    Not for text, where a learnt row has no unknown words, and so is no guide to new ones.
    """
    if len(rows) < 1 / NOVEL_SHARE or classifier.settings.workload.texts:
        return None
    return _lowest(mean_log_density(classifier, rows[:_REFERENCE_ROWS]))


def cutoff(classifier: Classifier) -> float:
    """The mean log-density below which a row is novel. Failing one from training, the model's own draws give it."""
    require_density(classifier)
    if classifier.settings.novelty_threshold is not None:
        return classifier.settings.novelty_threshold
    rng = np.random.default_rng(0)
    schema = classifier.settings.schema
    labels = draw_indices(np.exp(classifier.parameters.log_priors[0]), _REFERENCE_ROWS, rng)
    draws = [scorer.draw_unseen(labels, rng) for scorer in classifier.parameters.scorers]
    return _lowest(mean_log_density(classifier, schema.prepare(decode(classifier, draws))))


def _lowest(densities: np.ndarray) -> float:
    known = densities[np.isfinite(densities)]
    return float(np.quantile(known, NOVEL_SHARE, method="lower")) - 1e-9 if len(known) else 0.0
