"""Tuning a multi-label blend on left-out rows. The labels share every weight, so that rare ones are safe."""

from dataclasses import replace

import numpy as np

from tallybayes.data.examples import Examples, places_in
from tallybayes.errors import TallyError
from tallybayes.multilabel.model import LabelEstimate, MultiLabelModel, probabilities
from tallybayes.multilabel.pairs import Pairs
from tallybayes.multilabel.sets import indicators
from tallybayes.parallel import map_in_order
from tallybayes.tuning import tuner
from tallybayes.tuning.blend import fit_blend
from tallybayes.tuning.repeats import find_repeats

_FOLDS = 5
_MOST_PAIRS = 24_000
_MOST_ROWS = 6000
_KEYWORD_WEIGHT = 1.0
_BIAS_L2_PENALTY = 2.0  # a prior of about ±0.7 on each label's bias
_THRESHOLDS = np.arange(-2.0, 1.1, 0.25)  # log-odds, for a label of the usual rarity
_SLOPES = (0.0, 0.15, 0.3)
_PARSIMONY = 0.002  # the F1 that a threshold must gain for each unit of log-odds away from even odds


def rows_to_score(model: MultiLabelModel) -> int:
    """Return how many rows are worth their time and memory."""
    return min(_MOST_PAIRS // min(max(len(model.labels), 1), 16), _MOST_ROWS)


def score_learnt(model: MultiLabelModel, examples: Examples) -> Pairs | None:
    """Score some rows that the model holds, a fold at a time. Repeats of a row are left out with it."""
    groups = np.unique(find_repeats(model.total, examples.rows).groups, return_inverse=True)[1]
    wanted = rows_to_score(model)
    folds = max(_FOLDS, len(groups) // wanted)
    pieces: list[Pairs] = []
    for fold in range(folds):
        if sum(piece.rows for piece in pieces) > 0.8 * wanted:
            break
        if not len(rows := (groups % folds == fold).nonzero()[0]):
            continue
        held_out = examples.take(rows)
        stats = model.count_batches([held_out])
        try:
            model.prepare_subtraction(stats)()
        except TallyError:  # what is left would lose its precision
            continue
        try:
            if model.classifier.class_weights.any():
                pieces.append(score_unseen(model, held_out))
        finally:
            model.add(stats)
    return Pairs.joined(pieces) if pieces else None


def score_unseen(model: MultiLabelModel, examples: Examples) -> Pairs:
    """Score some rows that the model doesn't hold."""
    examples = examples.cut(slice(0, 2 * rows_to_score(model)))
    weights = model.classifier.class_weights
    priors = np.where((weights > 0) & (weights < model.rows), model.prior_log_odds, -np.inf)
    defaults = _default_weights(model)
    _ = model.ratios

    def score(chunk: slice) -> Pairs:
        some = examples.cut(chunk)
        ratios = model.view_ratios(some.rows)
        guesses = np.einsum("rvl,v->rl", ratios, defaults) + priors
        return Pairs.chosen(model.labels, ratios, guesses, indicators(some, model.labels), some.weights)

    return Pairs.joined(list(map_in_order(score, model.slices(examples.rows, len(defaults)))))


def tune(model: MultiLabelModel, pairs: Pairs) -> bool:
    """Fit the weights, biases and thresholds. Return False if there is too little to tune on."""
    truth = pairs.truth.values > 0
    if pairs.rows < tuner.FEWEST_ROWS_TO_TUNE or min(truth.sum(), (~truth).sum()) < 2:
        return False
    counting = model.classifier.settings
    places = places_in(model.labels, pairs.labels)[pairs.places.values]
    firsts = pairs.starts.values.nonzero()[0]
    owners = (pairs.starts.values > 0).cumsum() - 1
    weights = _loss_weights(pairs.weights.values, firsts, owners)
    priors = model.prior_log_odds[places]
    usual = float(np.average(priors[truth], weights=weights[truth]))

    # The priors have a weight that may go either way from 1.
    ratios = np.column_stack([pairs.ratios.values, priors - usual, usual - priors])
    fitted, intercept = _logistic(
        ratios, truth, weights, priors, np.append(_default_weights(model), (0.0, 0.0))
    )
    view_weights = fitted[:-2]
    prior_weight = 1 + fitted[-2] - fitted[-1]
    intercept -= (prior_weight - 1) * usual
    scores = pairs.ratios.values @ view_weights + prior_weight * priors
    biases = _biases(scores + intercept, truth, weights, places, len(model.labels))
    scores += biases[places]

    # Labels compete for a row, or come together, to a degree that shows in the row's best score.
    tops = np.maximum.reduceat(scores, firsts)[owners]
    centre = float(np.median(tops))
    features = np.column_stack([scores + intercept, centre - tops, tops - centre])
    (scale, against, along), shift = _logistic(
        features, truth, weights, 0 * priors, np.array([1.0, 0.0, 0.0])
    )
    scale = max(scale, 1e-3)
    competition = max(along - against, -0.9 * scale)  # a row's best label must gain by its own evidence
    intercept = scale * intercept + shift - competition * centre
    log_odds = scale * scores + competition * tops + intercept

    is_forced = (scores == tops) & (not model.bare)
    threshold, slope, f1s = _thresholds(log_odds, priors - usual, is_forced, truth, weights, places)
    model.settings = replace(
        model.settings,
        keyword_weights=tuple((scale * view_weights[model.keyword_views]).tolist()),
        prior_weight=float(scale * prior_weight),
        competition=float(competition / scale),
        intercept=float(intercept),
        threshold=threshold - slope * usual,
        threshold_slope=slope,
        estimate=LabelEstimate(*f1s, pairs.rows),
    )
    model.rescore(
        replace(
            counting.reweighted(scale * view_weights[~model.keyword_views]),
            biases=tuple(zip(model.labels, (scale * biases).tolist(), strict=True)),
            tuned_on=model.rows,
            retune_at=None if counting.retune_at is None else tuner.RETUNING_GROWTH * model.rows,
        )
    )
    model.backlog = None
    return True


def _default_weights(model: MultiLabelModel) -> np.ndarray:
    is_keyword = model.keyword_views
    defaults = np.full(len(is_keyword), _KEYWORD_WEIGHT)
    defaults[~is_keyword] = model.classifier.settings.default_weights
    return defaults


def _loss_weights(weights: np.ndarray, firsts: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Scale the pairs' weights so that a usual row counts once, and none more than ten times."""
    by_row = np.minimum.reduceat(weights, firsts)
    capped = np.minimum(by_row, 10 * np.median(by_row))
    return weights * (capped / capped.mean() / by_row)[owners]


def _logistic(
    features: np.ndarray, truth: np.ndarray, weights: np.ndarray, offsets: np.ndarray, defaults: np.ndarray
) -> tuple[np.ndarray, float]:
    """Fit weights of 0 or more and an intercept, as a blend of two classes: without the label, and with it."""
    scores = np.zeros((*features.shape, 2))
    scores[:, :, 1] = features
    blend = fit_blend(
        scores, truth.astype(np.int32), weights, np.column_stack([0 * offsets, offsets]), defaults
    )
    return blend.weights, float(blend.biases[1] - blend.biases[0])


def _biases(
    log_odds: np.ndarray, truth: np.ndarray, weights: np.ndarray, places: np.ndarray, count: int
) -> np.ndarray:
    """Fit each label's own bias, by a few bounded steps of Newton's method."""
    biases = np.zeros(count)
    for _ in range(6):
        chances = probabilities(log_odds + biases[places])
        slopes = np.bincount(places, weights * (chances - truth), count) + _BIAS_L2_PENALTY * biases
        curvatures = np.bincount(places, weights * chances * (1 - chances), count) + _BIAS_L2_PENALTY
        biases -= (slopes / curvatures).clip(-1.0, 1.0)
    return biases


def _thresholds(
    log_odds: np.ndarray,
    rarities: np.ndarray,
    is_forced: np.ndarray,
    truth: np.ndarray,
    weights: np.ndarray,
    places: np.ndarray,
) -> tuple[float, float, tuple[float, float]]:
    """Return the threshold and slope with the best mean of micro and macro F1, and those two."""
    actual = np.bincount(places, weights * truth)

    def f1s(threshold: float, slope: float) -> tuple[float, float]:
        chosen = (is_forced | (log_odds > threshold + slope * rarities)).nonzero()[0]
        hits = np.bincount(places[chosen], (weights * truth)[chosen], len(actual))
        both = np.bincount(places[chosen], weights[chosen], len(actual)) + actual
        return float(2 * hits.sum() / both.sum()), float((2 * hits[actual > 0] / both[actual > 0]).mean())

    tried = {
        (threshold, slope): f1s(threshold, slope) for threshold in _THRESHOLDS.tolist() for slope in _SLOPES
    }
    best = max(tried, key=lambda choice: sum(tried[choice]) / 2 - _PARSIMONY * (abs(choice[0]) + choice[1]))
    return *best, tried[best]
