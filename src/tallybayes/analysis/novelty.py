"""Flagging rows that are unlike anything in training, by p(x)."""

import numpy as np

from tallybayes.analysis.density import mean_log_density, require_density
from tallybayes.classifier.core import Classifier
from tallybayes.data.rows import Rows
from tallybayes.models.parts import draw_indices
from tallybayes.models.terms import TermScorer

NOVEL_SHARE = 0.01  # of rows like the training ones, about this many are flagged
_REFERENCE_ROWS = 2000
_UNKNOWN_WORD = "0unknown0word0"


def cutoff_from(classifier: Classifier, rows: Rows) -> float | None:
    """From training rows, which real tables need since they are seldom Gaussian.

    Not for text, where a learnt row has no unknown words, and so is no guide to new ones.
    """
    if len(rows) < 1 / NOVEL_SHARE or any(
        isinstance(scorer, TermScorer) for scorer in classifier.parameters.scorers
    ):
        return None
    return _lowest(mean_log_density(classifier, rows[:_REFERENCE_ROWS]))


def cutoff(classifier: Classifier) -> float:
    """The typicality below which a row is novel. Failing one from training, the model's own draws give it."""
    require_density(classifier)
    if classifier.settings.least_typical is not None:
        return classifier.settings.least_typical
    rng = np.random.default_rng(0)
    features = classifier.settings.features
    labels = draw_indices(np.exp(classifier.parameters.log_priors[0]), _REFERENCE_ROWS, rng)
    draws = []
    for scorer in classifier.parameters.scorers:
        draws.append(drawn := scorer.draw(labels, rng))
        if isinstance(scorer, TermScorer) and drawn is not None:
            share = scorer.words.unknown_share
            for words in drawn:
                for place in (rng.random(len(words)) < share).nonzero()[0].tolist():
                    words[place] = f"{_UNKNOWN_WORD}{place}"
    return _lowest(mean_log_density(classifier, features.prepare(features.decode(draws))))


def _lowest(densities: np.ndarray) -> float:
    known = densities[np.isfinite(densities)]
    return float(np.quantile(known, NOVEL_SHARE, method="lower")) - 1e-9 if len(known) else 0.0
