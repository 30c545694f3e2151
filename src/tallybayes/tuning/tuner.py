"""Tuning a blend: fit the views' weights to the scores of left-out rows, and estimate how good it is."""

from dataclasses import replace

import numpy as np

from tallybayes.classifier import novelty
from tallybayes.classifier.backlog import NO_DENSITY, Scored
from tallybayes.classifier.core import Classifier
from tallybayes.classifier.coverage import Coverage
from tallybayes.classifier.estimate import Estimate
from tallybayes.classifier.typicality import Typicality
from tallybayes.data.sample import Sample
from tallybayes.errors import DataError, NotHeldError, TallyBayesError, TallyError
from tallybayes.models import bayes
from tallybayes.options import TEXT
from tallybayes.tuning.blend import fit_blend
from tallybayes.tuning.held_out import score_learnt, score_unseen

FEWEST_ROWS_TO_TUNE = 10
MOST_CLASSES = 3000  # fitting their biases takes cubic time
RETUNING_GROWTH = 2.0
# Rows × views × classes. A few dozen weights need only some thousands of rows.
_TEXT_SCORES = 8 << 20
_TABLE_SCORES = 3 << 20
_FEWEST_ROWS = 1000
_MOST_TEXT_ROWS = 16_000
_MOST_TABLE_ROWS = 8000
_MOST_SCORES = 32 << 20
_MOST_BYTES = 128 << 20  # of sampled rows, times classes: what scoring long texts costs
_BIAS_PENALTY = 4.0  # a prior of ±0.5 on each bias
_WORST_LOSS = 30.0


def tune(classifier: Classifier, sample: Sample, learnt: bool = True) -> bool:
    """Tune on a sample, or return False if it is too small. Unless `learnt`, the classifier doesn't hold it."""
    if not 2 <= len(classifier.labels) <= MOST_CLASSES or not len(sample.keys):
        return False
    settle(classifier)
    most = rows_to_score(classifier, sample)
    scored = (
        score_learnt(classifier, sample, most) if learnt else score_unseen(classifier, sample.first(most))
    )
    if not is_enough(scored):
        return False
    reweight(classifier, scored)
    return True


def retune(classifier: Classifier, sample: Sample, learnt: bool) -> None:
    """Tune on the user's own rows, or say why that can't be done."""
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
            f"tuning needs at least {FEWEST_ROWS_TO_TUNE} different rows from two or more of the model's classes,"
            f" of which there may be at most {MOST_CLASSES:,}"
        )


def settle(classifier: Classifier) -> None:
    """Fix the settings that follow a tally, so that leaving out a row changes only that row's statistics."""
    settings = classifier.settings
    likelihoods = [
        part.likelihood.settled(tally) for part, tally in zip(settings.parts, classifier.tallies, strict=True)
    ]
    if any(new is not part.likelihood for new, part in zip(likelihoods, settings.parts, strict=True)):
        parts = (replace(part, likelihood=new) for new, part in zip(likelihoods, settings.parts, strict=True))
        classifier.rescore(replace(settings, parts=tuple(parts)))


def rows_to_score(classifier: Classifier, sample: Sample) -> int:
    """Return how many of the sample's rows are worth their time and memory."""
    classes = len(classifier.labels)
    scores_a_row = len(classifier.settings.weights) * classes
    wanted = min(_TEXT_SCORES // scores_a_row, _MOST_TEXT_ROWS)
    if classifier.settings.options.input != TEXT:
        wanted = min(_TABLE_SCORES // scores_a_row, _MOST_TABLE_ROWS)
    affordable = int(sample.sizes.cumsum().searchsorted(_MOST_BYTES // classes))
    wanted = max(min(wanted, affordable), _FEWEST_ROWS)
    return max(min(wanted, _MOST_SCORES // scores_a_row), 1)


def minority_weight(classifier: Classifier) -> float:
    """Return the weight of the rows outside the commonest class, which is what tuning learns from."""
    return float(classifier.class_weights.sum() - classifier.class_weights.max())


def is_enough(scored: Scored) -> bool:
    judged = scored.is_judged
    return (
        scored.shares[judged].sum() > FEWEST_ROWS_TO_TUNE - 0.5 and len(np.unique(scored.truth[judged])) > 1
    )


def reweight(classifier: Classifier, scored: Scored) -> None:
    """Give the classifier the weights, biases and estimate that these scores call for."""
    settings = classifier.settings
    is_judged = scored.is_judged
    judged = scored if is_judged.all() else scored.take(is_judged)
    row_weights = judged.weights * (judged.shares.sum() / judged.weights.sum())
    blend = fit_blend(
        judged.scores,
        judged.truth,
        row_weights,
        judged.log_priors,
        settings.default_weights,
        bias_penalty=_BIAS_PENALTY,
    )
    by_row = np.tile(blend.weights, (len(is_judged), 1))
    by_row[is_judged] = blend.by_row
    logs = _log_probabilities(scored, by_row, blend.biases)
    held = float(classifier.class_weights.sum())
    classifier.backlog = None
    classifier.probes = []
    classifier.rescore(
        replace(
            settings.reweighted(blend.weights),
            biases=tuple(zip(classifier.labels, blend.biases.tolist(), strict=True)),
            estimate=_estimate(classifier, scored, logs),
            typicality=_typicality(classifier, scored, logs),
            tuned_on=minority_weight(classifier),
            retune_at=None if settings.retune_at is None else RETUNING_GROWTH * held,
        )
    )


def assess(classifier: Classifier, scored: Scored, weights: np.ndarray, biases: np.ndarray) -> Estimate:
    """Measure a blend of these weights and biases on left-out scores."""
    return _estimate(classifier, scored, _log_probabilities(scored, weights, biases))


def reassess(classifier: Classifier, scored: Scored) -> tuple[Estimate, Typicality | None]:
    """Measure the blend as it is, and how typical it finds new rows, on left-out scores."""
    logs = _log_probabilities(scored, classifier.settings.weights, classifier.parameters.biases)
    return _estimate(classifier, scored, logs), _typicality(classifier, scored, logs)


def _log_probabilities(scored: Scored, weights: np.ndarray, biases: np.ndarray) -> np.ndarray:
    """Blend the scores by `weights`, which are one for each view, or rows × views."""
    weights = np.broadcast_to(weights, scored.scores.shape[:2])
    blended = np.einsum("rvc,rv->rc", scored.scores, weights, dtype=float, order="C")
    return bayes.posterior(blended, scored.log_priors.astype(float), biases, bayes.Output.LOG_PROBABILITY)


def _typicality(classifier: Classifier, scored: Scored, logs: np.ndarray) -> Typicality | None:
    rows = scored.is_judged & (scored.densities < NO_DENSITY)
    return novelty.blend_typicality(classifier, scored.densities[rows], logs[rows])


def _estimate(classifier: Classifier, scored: Scored, logs: np.ndarray) -> Estimate:
    judged = scored.is_judged
    hits = np.where((logs.argmax(axis=1) == scored.truth) & judged, scored.weights, 0.0)
    losses = np.minimum(-logs[np.arange(len(logs)), scored.truth], _WORST_LOSS)
    classes = len(classifier.labels)
    found = np.bincount(scored.truth, hits, classes).tolist()
    tried = np.bincount(scored.truth, scored.weights, classes).tolist()
    held = float(classifier.class_weights.sum())
    return Estimate(
        accuracy=float(hits.sum() / scored.weights.sum()),
        log_loss=float(np.average(losses[judged], weights=scored.weights[judged])),
        rows=len(logs),
        baseline=float(classifier.class_weights.max()) / held,
        recalls=tuple(
            (label, hit / weight if weight else None)
            for label, hit, weight in zip(classifier.labels, found, tried, strict=True)
        ),
        coverage=None
        if classifier.settings.options.priors
        else Coverage.of(logs, scored.truth, scored.weights),
        held=held,
    )
