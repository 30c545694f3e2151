"""Updates that keep a blend tuned: incoming rows are scored as they are learnt, and only their scores are kept."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from tallybayes.classifier import novelty
from tallybayes.classifier.backlog import Backlog, Scored
from tallybayes.classifier.core import BatchStats, Classifier, Probe
from tallybayes.classifier.held_rows import are_repeats
from tallybayes.classifier.settings import Settings
from tallybayes.classifier.typicality import MOST_SCORES
from tallybayes.data.examples import Examples, Label
from tallybayes.data.sample import Sample, Sampler, row_keys
from tallybayes.embedding.memory import remembering
from tallybayes.tuning import tuner
from tallybayes.tuning.held_out import score_learnt, score_unseen

_BACKLOG_SCORES = 2 << 20  # of two bytes each
_BACKLOG_ROWS = 300, 4000
_SMALL_BATCH = 0.2  # of the rows held: the model before such a batch is much like the model after
_OLDEST = 1 / 3  # scores by a model of a smaller share of the rows say little about this one
_REASSESSING_GROWTH = 1.2
_FEWEST_ROWS_TO_ASSESS = 30
_AMPLE_FOR_NOVELTY = 300
_WELL_FOUNDED = 100  # rows outside the commonest class
_OUTGROWN = 4.0
_MOST_LACKING = 0.2  # of the classes
_MOST_DRIFT = 0.2  # of a class's mean place among the scores, from the middle


@remembering()
def learn(
    classifier: Classifier, batches: Iterable[Examples], classes: Sequence[Label] = (), retune: bool = True
) -> None:
    """Learn all of the rows or, if any is at fault, none. A blend retunes once its rows have doubled."""
    settings = classifier.settings
    is_retuning = retune and settings.is_blend and settings.retune_at is not None
    probes: list[Probe] = []
    if not (is_retuning and settings.tuned_on):
        noted = novelty.probing(classifier, batches, probes)
        batches = list(noted) if isinstance(batches, list) else noted
    if is_retuning:
        _learn_and_score(classifier, batches, classes)
    else:
        classifier.learn(batches, classes)
    if probes and not (is_retuning and classifier.settings.tuned_on):
        classifier.probes = (classifier.probes + probes)[-MOST_SCORES:]


def _learn_and_score(classifier: Classifier, batches: Iterable[Examples], classes: Sequence[Label]) -> None:
    stats, sample = _count_and_sample(classifier, batches)
    before = classifier.class_weights.sum()
    if sample is None or len({*classifier.labels, *stats.present}) > tuner.MOST_CLASSES:
        classifier.add(stats, classes)
        return
    if stats.weights.sum() <= _SMALL_BATCH * before:
        fresh = _score_before_learning(classifier, sample)
        classifier.add(stats, classes)
        pieces = [fresh.numbered_as(classifier.labels)] if fresh else []
    else:
        repeats = sample.keys[are_repeats(classifier, sample.examples.rows)]
        classifier.add(stats, classes)
        is_due = _is_due(classifier)
        most = tuner.rows_to_score(classifier, sample) if is_due else _backlog_rows(classifier)
        scored = score_learnt(classifier, sample, most)
        scored = scored._replace(
            weights=scored.weights * (sample.examples.weights.mean() / scored.weights.mean())
        )
        if len(repeats):
            scored = scored.take(~np.isin(scored.keys, repeats))
        pieces = [scored if is_due else scored.compacted()]
    _replace_released_weights(classifier)
    if pieces and len(pieces[0].truth):
        _use(classifier, pieces[0])


def forget(classifier: Classifier, batches: Iterable[Examples]) -> None:
    """Forget rows, with any scores that were kept of them. Rows that take their place count towards retuning."""
    keys: list[np.ndarray] = []
    backlog = classifier.backlog

    def noted() -> Iterator[Examples]:
        for batch in batches:
            keys.append(row_keys(batch)[0])
            yield batch

    before = classifier.class_weights.sum()
    if not classifier.settings.typicality or sum(probe.weight for probe in classifier.probes) > before / 10:
        novelty.score_probes(classifier)  # while the model still holds them
    classifier.forget(noted() if backlog else batches)
    settings = classifier.settings
    if not settings.is_blend:
        return
    if backlog and keys:
        scored = backlog.numbered_as(classifier.labels) if classifier.labels else None
        kept = scored and scored.take(~np.isin(scored.keys, np.concatenate(keys)))
        classifier.backlog = kept and Backlog.of(classifier.labels, kept)
    if settings.retune_at is not None:
        tuner.settle(classifier)
        forgotten = float(before - classifier.class_weights.sum())
        settings = replace(classifier.settings, retune_at=max(settings.retune_at - forgotten, 0.0))
    classifier.rescore(settings)
    _replace_released_weights(classifier)


def merge_in(classifier: Classifier, other: Classifier) -> None:
    """Add another classifier's rows to this one, which takes the weights that were tuned on more rows."""
    classifier.merge_in(other)
    ours = classifier.settings
    theirs = other.settings
    if ours.is_blend and _foundation(theirs) > _foundation(ours):
        classifier.rescore(ours.tuned_like(theirs))
        classifier.backlog = other.backlog
    elif not ours.typicality:
        classifier.settings = replace(ours, typicality=theirs.typicality)
    _replace_released_weights(classifier)


def _foundation(settings: Settings) -> tuple[float, bool, int]:
    rows = settings.estimate.rows if settings.estimate else 0
    return settings.tuned_on or 0.0, settings.retune_at is not None, rows


def _count_and_sample(
    classifier: Classifier, batches: Iterable[Examples]
) -> tuple[BatchStats, Sample | None]:
    """Go through the batches once, since they may come from a pipe."""
    sampler = Sampler()
    noted = map(sampler.add, batches)
    stats = classifier.count_batches(list(noted) if isinstance(batches, list) else noted)
    return stats, sampler.sample() if stats.weights.any() else None


def _backlog_rows(classifier: Classifier) -> int:
    scores_a_row = len(classifier.settings.weights) * len(classifier.labels)
    rows = int(np.clip(_BACKLOG_SCORES // scores_a_row, *_BACKLOG_ROWS))
    return max(min(rows, 4 * _BACKLOG_SCORES // scores_a_row), tuner.FEWEST_ROWS_TO_TUNE)


def _score_before_learning(classifier: Classifier, sample: Sample) -> Backlog | None:
    """Score so many of the rows that the backlog is full when retuning is due."""
    settings = classifier.settings
    examples = sample.examples
    held = classifier.class_weights.sum()
    most = _backlog_rows(classifier)
    rate = 1.0
    if settings.retune_at is not None and held < settings.retune_at:
        rows_between = settings.retune_at * (1 - 1 / tuner.RETUNING_GROWTH) / examples.weights.mean()
        rate = min(1.5 * most / rows_between, 1.0)
    count = min(int((sample.keys <= rate * 2.0**64).sum()), most)
    if not count or np.count_nonzero(classifier.class_weights) < 2:
        return None
    sample = sample.first(count)
    repeats = sample.keys[are_repeats(classifier, sample.examples.rows)]
    scored = score_unseen(classifier, sample)
    return Backlog.of(classifier.labels, scored.take(~np.isin(scored.keys, repeats)).compacted())


def _use(classifier: Classifier, fresh: Scored) -> None:
    """Add fresh scores to the backlog, and retune or bring the estimate up to date if it is time to."""
    settings = classifier.settings
    held = float(classifier.class_weights.sum())
    most = _backlog_rows(classifier)
    scored = fresh
    if classifier.backlog and len(fresh.truth) < most:
        earlier = classifier.backlog.numbered_as(classifier.labels)
        start = max(int((earlier.held < _OLDEST * held).sum()), len(earlier.truth) + len(fresh.truth) - most)
        scored = Scored.joined([earlier.take(slice(start, None)), fresh])
    rows = len(scored.truth)
    # A model of many rows is not to be retuned on a few, as after a merge.
    is_ample = rows >= min(most / 2, held / 5 / scored.weights.mean()) and tuner.is_enough(scored)
    if is_ample and _is_due(classifier):
        _retune(classifier, scored)
        return
    if scored.scores.dtype != np.float16:
        scored = scored.take(slice(-most, None)).compacted()
    classifier.backlog = Backlog.of(classifier.labels, scored)
    estimate = classifier.estimate
    is_dated = estimate is None or held >= _REASSESSING_GROWTH * estimate.held
    if is_dated and rows >= _FEWEST_ROWS_TO_ASSESS and tuner.is_enough(scored):
        representative = _representative(classifier, scored)
        if representative and not _shows_memory(classifier, representative):
            estimate, typicality = tuner.reassess(classifier, representative)
            if settings.typicality and len(typicality or ()) < min(
                len(settings.typicality), _AMPLE_FOR_NOVELTY
            ):
                typicality = settings.typicality
            classifier.settings = replace(settings, estimate=estimate, typicality=typicality)


def _retune(classifier: Classifier, scored: Scored) -> None:
    settings = classifier.settings
    held = float(classifier.class_weights.sum())
    representative = _representative(classifier, scored)
    if representative is None:
        # Rows sorted by class would teach the blend to favour the latest. Defaults age better than a poor fit.
        settings = settings if (settings.tuned_on or 0.0) >= _WELL_FOUNDED else _untuned(settings)
        settings = replace(settings, retune_at=_REASSESSING_GROWTH * held)
    elif _shows_memory(classifier, representative):
        estimate = settings.estimate and replace(settings.estimate, held=held)
        settings = replace(settings, retune_at=tuner.RETUNING_GROWTH * held, estimate=estimate)
    else:
        tuner.reweight(classifier, representative)
        return
    classifier.backlog = None
    classifier.rescore(settings)


def _is_due(classifier: Classifier) -> bool:
    """Tell whether the rows have doubled or, if the weights rest on few, whether the rarer classes have grown."""
    settings = classifier.settings
    tuned_on = settings.tuned_on or 0.0
    outgrown = tuned_on < _WELL_FOUNDED and tuner.minority_weight(classifier) > _OUTGROWN * tuned_on
    return outgrown or bool(classifier.class_weights.sum() >= (settings.retune_at or 0.0))


def _untuned(settings: Settings) -> Settings:
    return replace(settings.reweighted(settings.default_weights), biases=(), estimate=None, tuned_on=0.0)


def _representative(classifier: Classifier, scored: Scored) -> Scored | None:
    """Weigh the rows to the classes' shares of the model, or return None if they came sorted or lack classes."""
    classes = len(classifier.labels)
    rows = len(scored.truth)
    shares = classifier.class_weights / classifier.class_weights.sum()
    seen = np.bincount(scored.truth, scored.weights, classes) / scored.weights.sum()
    is_lacking = (seen < shares / 5) & (shares * rows >= 3)
    if max(is_lacking.mean(), shares[is_lacking].sum()) > _MOST_LACKING:
        return None
    # In a shuffle a class's rows lie about the middle, each with a standard deviation of 0.29.
    counts = np.maximum(np.bincount(scored.truth, minlength=classes), 1)
    offsets = np.bincount(scored.truth, np.linspace(-0.5, 0.5, rows), classes) / counts
    if (np.abs(offsets) > np.maximum(_MOST_DRIFT, 0.8 / np.sqrt(counts))).mean() > _MOST_LACKING:
        return None
    return scored._replace(weights=scored.weights * ((shares * rows + 2) / (seen * rows + 2))[scored.truth])


def _shows_memory(classifier: Classifier, scored: Scored) -> bool:
    """Tell whether errors fell faster than more rows can explain, as when the rows repeat earlier ones."""
    settings = classifier.settings
    earlier = settings.estimate
    if earlier is None or not settings.tuned_on:
        return False
    now = tuner.assess(classifier, scored, settings.weights, classifier.parameters.biases)
    # At best, errors fall in proportion to the rows. Repeats within the scored rows are no growth.
    growth = 1 + max(now.held / earlier.held - 1, 0.0) * min(scored.shares.mean(), 1.0)
    fewest = (1 - earlier.accuracy) / growth
    examples = min(earlier.rows, scored.shares.sum())
    return bool(1 - now.accuracy < 0.8 * fewest - 2 * np.sqrt(fewest * (1 - fewest) / examples))


def _replace_released_weights(classifier: Classifier) -> None:
    """Replace weights from a format 1 file, whose tuner could be misled, until there are scores to tune on."""
    settings = classifier.settings
    if settings.tuned_on is None and settings.retune_at is not None:
        classifier.rescore(_untuned(settings))
