"""Tuning a blend: score sampled rows against the tally less themselves, and fit the views' weights to that."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tallybayes.classifier import novelty
from tallybayes.classifier.core import Classifier
from tallybayes.classifier.settings import Estimate
from tallybayes.data.examples import places_in
from tallybayes.data.sample import Sample
from tallybayes.errors import DataError, NotHeldError, TallyBayesError, TallyError
from tallybayes.models.base import LeftOut
from tallybayes.options import TEXT
from tallybayes.tuning.blend import fit_blend
from tallybayes.tuning.leave_one_out import view_log_likelihoods

# Rows × views × classes. A few dozen weights need only some thousands of rows.
_TEXT_SCORES = 8 << 20
_TABLE_SCORES = 3 << 20
_FEWEST_ROWS = 1000
_MOST_SCORES = 32 << 20
_MOST_BYTES = 512 << 20  # of sampled rows, times classes: what scoring long texts costs
_TEXT_L2_PENALTY = 3.0
_TABLE_L2_PENALTY = 4.0
_CAUTION = 500.0  # a few texts share too few words to show what each view is worth
_TERM_AMOUNTS = (0.0, 0.2, 2.0, 200.0)  # in a class: about none, one row's worth, ten and a thousand
_FEWEST_ROWS_TO_TUNE = 10
_MOST_CLASSES = 3000  # fitting their biases takes cubic time
_HEAVIEST_ROW = 10.0  # times the median: a text that came a thousand times is still one example


def tune(classifier: Classifier, sample: Sample, learnt: bool = True) -> bool:
    """False if there is too little to tune on. Unless `learnt`, the classifier doesn't hold the rows."""
    settings = classifier.settings
    classes = len(classifier.labels)
    is_text = settings.options.input == TEXT
    scores_a_row = len(settings.weights) * classes
    if classes > _MOST_CLASSES:
        return False
    wanted = max((_TEXT_SCORES if is_text else _TABLE_SCORES) // scores_a_row, _FEWEST_ROWS)
    affordable = max(int(sample.sizes.cumsum().searchsorted(_MOST_BYTES // classes)), _FEWEST_ROWS)
    sample = sample.first(min(wanted, affordable, _MOST_SCORES // scores_a_row))
    examples = sample.examples
    labels = places_in(classifier.labels, examples.labels)[examples.codes]
    taken, row_weights = _what_to_leave_out(sample, labels, is_text)
    left_out = LeftOut(labels, taken * learnt)
    log_priors = classifier.parameters.log_priors[0]
    # A row can't be judged if nothing else of its class remains.
    usable = (labels >= 0) & (left_out.weights < (1 - 1e-9) * classifier.class_weights[labels])
    usable &= np.isfinite(log_priors[labels])
    rows = usable.nonzero()[0]
    if len(rows) < _FEWEST_ROWS_TO_TUNE or len(np.unique(labels[rows])) < 2:
        return False
    if not usable.all():
        examples = examples.take(rows)
        left_out = LeftOut(labels[rows], left_out.weights[rows])
    scores = view_log_likelihoods(classifier, examples.rows, left_out)
    row_weights = row_weights[rows]
    blend = fit_blend(
        scores,
        left_out.labels,
        row_weights,
        np.maximum(log_priors, -700.0),
        settings.default_weights,
        l2_penalty=_TEXT_L2_PENALTY + _CAUTION / len(rows) if is_text else _TABLE_L2_PENALTY,
        constraints=_smoothing_constraints([part.likelihood for part in settings.parts]) if is_text else None,
    )
    biases = tuple(zip(classifier.labels, blend.biases.tolist(), strict=True))
    estimate = Estimate(float(blend.accuracy), float(blend.log_loss), len(rows))
    settings = replace(settings, novelty_threshold=novelty.cutoff_from(classifier, examples.rows))
    classifier.rescore(replace(settings.reweighted(blend.weights), biases=biases, estimate=estimate))
    return True


def retune(classifier: Classifier, sample: Sample, learnt: bool) -> None:
    if not classifier.settings.is_blend:
        raise TallyBayesError("only an 'auto' model has weights to tune")
    if learnt:
        try:
            classifier.prepare_subtraction(classifier.count_batches([sample.examples]))
        except NotHeldError:
            raise DataError(
                "these are not all rows that the model has learnt: for rows that it has never seen,"
                " say held_out=True (--held-out)"
            ) from None
        except TallyError:  # too little would be left to compute with, but nothing is being removed
            pass
    if not tune(classifier, sample, learnt):
        raise DataError(
            f"tuning needs at least {_FEWEST_ROWS_TO_TUNE} different rows from two or more of the model's classes,"
            f" of which there may be at most {_MOST_CLASSES:,}"
        )


def _smoothing_constraints(models: Sequence[Any]) -> np.ndarray:
    """A text part's views differ in smoothing, and their differences are informative, so some may be negative.

    But together they must make a term count for the class that has it, and for more as the class has more.
    """
    parts = np.repeat(np.arange(len(models)), [len(model.views) for model in models])
    alphas = np.array([view.alpha for model in models for view in model.views])
    rises = np.diff(np.log(alphas + np.array(_TERM_AMOUNTS)[:, None]), axis=0)
    return np.concatenate([rises * (parts == part) for part in range(len(models))])


def _what_to_leave_out(sample: Sample, labels: np.ndarray, is_text: bool) -> tuple[np.ndarray, np.ndarray]:
    """The weight to take away with each row, and the row's weight in the loss."""
    weights = sample.examples.weights
    copies = sample.copies
    if is_text or copies.mean() <= 2:
        # Copies go together, or each would vouch for the others.
        capped = np.minimum(weights, _HEAVIEST_ROW * np.median(weights))
        return weights, capped / capped.mean()
    # In a table with few possible rows, repeats are chance. Only what a whole class shares is duplication.
    fewest = np.full(labels.max() + 2, np.inf)
    np.minimum.at(fewest, labels, copies)
    share = fewest[labels] / copies
    return weights * share, weights * (1 / share).sum() / weights.sum()
