"""Scoring a sample by every view, so that neither a row nor its repeats vouch for it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tallybayes.classifier.backlog import ABSENT, NO_DENSITY, Scored
from tallybayes.classifier.core import BatchStats, Classifier, Inputs
from tallybayes.classifier.novelty import mean_log_densities
from tallybayes.data.examples import Examples, places_in
from tallybayes.data.rows import Rows
from tallybayes.data.sample import Sample
from tallybayes.models.base import LeftOut
from tallybayes.tuning.leave_one_out import trained, view_log_likelihoods
from tallybayes.tuning.repeats import Repeats, find_repeats

_MOST_FOLDS = 5
_DENSITY_ROWS = 1500
_TINY_CLASS = 10  # rows: a class this small is markedly worse than its rivals for the loss of one
_MOST_SKIPPED = 0.25  # of the rows; if more have near-repeats, folds are worth their cost
_HEAVIEST_GROUP = 10.0  # times the median: a text that came a thousand times is still one example


def score_learnt(classifier: Classifier, sample: Sample, most_rows: int) -> Scored:
    """Score up to about `most_rows` rows that the classifier holds.

    Leaving out one row at a time is cheapest, and wastes no data. It skips the rows that have near-repeats.
    If those are many, or classes are tiny, whole folds are left out instead.
    """
    examples = sample.examples
    truth = places_in(classifier.labels, examples.labels)[examples.codes]
    repeats = find_repeats(classifier, examples.rows)
    taken = _one_example(examples, truth, repeats)
    sizes = np.bincount(repeats.groups)[repeats.groups]
    units = np.bincount(truth, examples.weights / taken / sizes)
    is_most = examples.weights.sum() > classifier.class_weights.sum() / 2
    are_many = _are_many(truth, sizes > 1)
    densities = np.full(len(truth), np.nan)
    if are_many or (is_most and np.median(units[truth]) <= _TINY_CLASS):
        # A sample can't say which of the other rows are repeats, so the model must do without those.
        positions, scores, present = score_groups(
            classifier,
            examples,
            repeats.groups,
            most_rows,
            densities if are_many else None,
            alone=not sample.is_whole,
        )
    else:
        positions = _chosen((sizes == 1).nonzero()[0], truth, most_rows)
        left_out = LeftOut(truth[positions], taken[positions])
        scores = view_log_likelihoods(classifier, examples.take(positions).rows, left_out)
        present = np.tile(classifier.class_weights > 0, (len(positions), 1))
        class_weights = classifier.class_weights[left_out.labels]
        present[np.arange(len(positions)), left_out.labels] = left_out.weights < (1 - 1e-9) * class_weights
    if not are_many:  # not by the folds of tiny classes, to which far too many words are unknown
        some = positions[:: len(positions) // _DENSITY_ROWS + 1]
        densities[some] = mean_log_densities(
            classifier, examples.take(some).rows, LeftOut(truth[some], taken[some])
        )
    weights = _loss_weights(examples, truth, repeats, positions)
    shares = (examples.weights / taken / sizes)[positions]
    return _scored(
        classifier,
        scores,
        present,
        truth[positions],
        weights,
        shares,
        densities[positions],
        sample.keys[positions],
    )


def score_unseen(classifier: Classifier, sample: Sample) -> Scored:
    """Score rows that the classifier doesn't hold, but for those of classes that it doesn't know."""
    truth = places_in(classifier.labels, sample.examples.labels)[sample.examples.codes]
    known = (truth >= 0).nonzero()[0]
    examples = sample.examples.take(known)
    scores = view_scores(classifier, examples.rows)
    present = classifier.class_weights > 0
    shares = np.ones(len(known))
    densities = mean_log_densities(classifier, examples.rows)
    return _scored(
        classifier, scores, present, truth[known], examples.weights, shares, densities, sample.keys[known]
    )


def score_groups(
    classifier: Classifier,
    examples: Examples,
    groups: np.ndarray,
    most_rows: int | None = None,
    densities: np.ndarray | None = None,
    alone: bool = False,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Score learnt rows by stratified folds of whole groups, each fold against the classifier less itself.

    If `alone`, the classifier's other rows are set aside too.

    Folds are scored until there are `most_rows`. Returns those rows' positions; their scores, rows × views ×
    classes; and which classes the classifier still had for each, rows × classes. The others' scores are void.
    Some of the rows' mean log-densities are written to `densities`, if it is given.
    """
    fold_of = _assign_folds(examples.codes, groups)
    folds = [(fold_of == fold).nonzero()[0] for fold in np.unique(fold_of)]
    # A part that counts a share of the rows would have too few of a lone sample to show its worth.
    factor = max(classifier.class_weights.sum() / examples.weights.sum(), 1.0) if alone else 1.0
    parts = tuple(part.unsettled().resampled(factor) for part in classifier.settings.parts)
    # A copy, since subtracting and adding back leaves rounding errors. Its classes outlast their rows.
    whole = Classifier(replace(classifier.settings, parts=parts, declared=tuple(classifier.labels)))
    if alone:
        whole.add_batches([examples])
    else:
        whole.add(classifier.stats())
        whole.guessed = classifier.guessed

    def counted(rows: np.ndarray) -> Iterator[BatchStats]:
        if len(rows):
            yield whole.count_batches([examples.take(rows)])

    wanted = most_rows or len(fold_of)
    pieces = []
    for fold in folds:
        with trained(whole, counted(fold), counted((fold_of != fold_of[fold[0]]).nonzero()[0])) as rest:
            rows = fold[:wanted]
            present = np.tile(rest.class_weights > 0, (len(rows), 1))
            scorer = rest if present.any() else classifier
            pieces.append((rows, view_scores(scorer, examples.take(rows).rows), present))
            if densities is not None:
                some = rows[:: min(most_rows or len(fold_of), len(fold_of)) // _DENSITY_ROWS + 1]
                densities[some] = mean_log_densities(scorer, examples.take(some).rows)
        wanted -= len(rows)
        if not wanted:
            break
    positions, scores, present = map(np.concatenate, zip(*pieces, strict=True))
    return positions, scores, present


def _assign_folds(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Deal groups out class by class, into so few folds that a typical class gives a row to each.

    Otherwise the classes of a fold's rows would be just those that had shrunk.
    """
    _, firsts, group_of = np.unique(groups, return_index=True, return_inverse=True)
    group_labels = labels[firsts]
    typical = np.median(np.bincount(group_labels)[group_labels])
    count = int(np.clip(typical, 2, _MOST_FOLDS))
    return (group_labels.argsort(kind="stable").argsort() % count)[group_of]


def view_scores(classifier: Classifier, rows: Rows) -> np.ndarray:
    """Return every view's scores of rows as they are, rows × views × classes."""
    scorers = classifier.parameters.scorers
    if not len(rows):
        return np.zeros((0, len(classifier.settings.weights), len(classifier.labels)))

    def score(inputs: Inputs) -> np.ndarray:
        by_part = classifier.map_parts(lambda part: scorers[part].view_log_likelihoods(inputs[part]))
        return np.concatenate(by_part, axis=1)

    return classifier.map_chunks(rows, score)


def _are_many(truth: np.ndarray, is_repeat: np.ndarray) -> bool:
    """Tell whether skipping the repeats would leave too few rows, of all classes or of one."""
    rows = np.bincount(truth)
    gutted = (rows >= _TINY_CLASS) & (np.bincount(truth, is_repeat) > (1 - _MOST_SKIPPED) * rows)
    return bool(is_repeat.mean() > _MOST_SKIPPED or gutted.any())


def _chosen(candidates: np.ndarray, truth: np.ndarray, most: int) -> np.ndarray:
    """Choose rows from each class by the root of its size, so that a rare class has enough of them."""
    if len(candidates) <= most:
        return candidates
    labels = truth[candidates]
    sizes = np.bincount(labels)
    ranks = labels.argsort(kind="stable").argsort() - (sizes.cumsum() - sizes)[labels]
    return candidates[np.sort((ranks / np.sqrt(sizes[labels])).argsort(kind="stable")[:most])]


def _one_example(examples: Examples, truth: np.ndarray, repeats: Repeats) -> np.ndarray:
    """Return the weight to leave out with each row.

    Copies go together, or each would vouch for the others. But in a table with few possible rows they are
    chance, and only what a whole class shares is duplication.
    """
    lightest = np.full(truth.max() + 1, np.inf)
    np.minimum.at(lightest, truth, examples.weights)
    # If even the rarest row is common, the class has too few different rows to show any duplication.
    lightest = np.where(np.bincount(truth) < _TINY_CLASS, np.minimum(lightest, 1.0), lightest)
    return np.where(repeats.is_distinctive, examples.weights, lightest[truth])


def _loss_weights(
    examples: Examples, truth: np.ndarray, repeats: Repeats, positions: np.ndarray
) -> np.ndarray:
    """Weigh the scored rows so that no group rules, and yet each class keeps its share."""
    group_weights = np.bincount(repeats.groups, examples.weights)[repeats.groups]
    cap = np.where(repeats.is_distinctive, _HEAVIEST_GROUP * np.median(group_weights), np.inf)
    weights = (examples.weights * np.minimum(cap / group_weights, 1.0))[positions]
    scored = truth[positions]
    return weights * np.bincount(truth, examples.weights)[scored] / np.bincount(scored, weights)[scored]


def _scored(
    classifier: Classifier,
    scores: np.ndarray,
    present: np.ndarray,
    truth: np.ndarray,
    weights: np.ndarray,
    shares: np.ndarray,
    densities: np.ndarray,
    keys: np.ndarray,
) -> Scored:
    # Never the given priors: the biases would learn to cancel them.
    total = classifier.class_weights.sum()
    log_shares = np.log(np.maximum(classifier.class_weights / total, 1e-300))
    present = np.broadcast_to(present, (len(truth), len(log_shares)))
    rows, absent = (~present).nonzero()
    scores[rows, :, absent] = scores[rows, :, present.argmax(axis=1)[rows]]
    log_priors = np.where(present, log_shares, ABSENT)
    densities = np.where(np.isfinite(densities), densities, NO_DENSITY)
    return Scored(scores, log_priors, truth, weights, shares, densities, np.full(len(truth), total), keys)
