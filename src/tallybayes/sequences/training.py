"""Fitting, learning, forgetting and merging sequences. The rows go to the classifier as any rows do."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from tallybayes.classifier.core import Classifier
from tallybayes.classifier.settings import Settings
from tallybayes.data.examples import Examples, Label
from tallybayes.data.schema import Schema
from tallybayes.options import Options
from tallybayes.records import FixedArray
from tallybayes.sequences import tuning
from tallybayes.sequences.model import Backlog, ChainSettings, HeldOut, SequenceModel
from tallybayes.sequences.steps import Steps
from tallybayes.sequences.transitions import Tail, Walk
from tallybayes.tuning import fitting, tuner, updating

UNTUNED_WEIGHT = 0.5  # of a blend's transitions, while there are too few rows to tune it
_GATHERED = 0.45  # of the rows held at retuning: those that it should have scores of
_SMALL_BATCH = 0.2  # of the rows held: the model before such a batch is much like the model after


class _Pass:
    """One pass over some sequences: it hands on their rows, and counts their transitions on the way."""

    def __init__(self, batches: Iterable[Steps], samples: bool = False, tail: Tail | None = None) -> None:
        self.walk = Walk(tail)
        self.sampler = tuning.StretchSampler()
        self._samples = samples
        rows = self._rows(batches)
        self.rows: Iterable[Examples] = list(rows) if isinstance(batches, list) else rows

    def _rows(self, batches: Iterable[Steps]) -> Iterator[Examples]:
        for steps in batches:
            self.walk.add(steps)
            if self._samples and len(steps.starts):
                self.sampler.add(steps)
            yield steps.learnt


class _Data(fitting.LocalData):
    def __init__(self, batches: Callable[[], Iterable[Steps]]) -> None:
        super().__init__(lambda: (steps.learnt for steps in batches() if steps.counted.any()))
        self._steps = batches

    def tally(self, settings: Settings, max_bytes: int | None) -> Classifier:
        self.counted = _Pass(self._steps(), settings.is_blend)
        return Classifier(settings).add_batches(self.counted.rows, max_bytes)


def fit(
    plan: Settings | Options,
    schema: Schema,
    settings: ChainSettings,
    batches: Callable[[], Iterable[Steps]],
    bounded: bool = False,
) -> tuple[SequenceModel, Tail | None]:
    """Return a fitted model, and the tail of its last sequence. With settings for a plan it only counts."""
    data = _Data(batches)
    tunes = isinstance(plan, Options) and plan.kind == "auto"
    classifier = fitting.fit_to_plan(plan, schema, data, bounded, tuned=not tunes)
    model = SequenceModel(classifier, settings, data.counted.walk.finish())
    if tunes:
        model.settings = replace(settings, weight=UNTUNED_WEIGHT)
        untuned = classifier.settings
        is_tuned = tuning.tune(model, tuning.score_learnt(classifier, data.counted.sampler.sample()))
        if is_tuned and not model.settings.weight:  # then let it be the very model of rows alone
            classifier.rescore(untuned)
            tuner.tune(classifier, data.sample())
    return model, data.counted.walk.tail


def learn(
    model: SequenceModel,
    batches: Iterable[Steps],
    classes: Sequence[Label] = (),
    retune: bool = True,
    tail: Tail | None = None,
) -> Tail | None:
    """Learn all of the sequences or, if any is at fault, none. The first goes on from `tail`, if that is given.

    Returns the tail of the last. Once a blend's rows have doubled, it retunes on the latest of them.
    """
    classifier = model.classifier
    retune_at = classifier.settings.retune_at if retune and classifier.settings.is_blend else None
    counted = _Pass(batches, retune_at is not None, tail)
    stats = classifier.count_batches(counted.rows)
    more = counted.walk.finish()
    model.transitions.joint_labels([*more.labels, *classes])
    before = classifier.class_weights.sum()
    added = stats.weights.sum()
    # Scores are gathered from so early on that there are enough of them when retuning is due.
    is_near = (
        retune_at is not None
        and added > 0
        and before + added >= retune_at - min(_GATHERED * retune_at, tuning.rows_to_score(classifier) / 2)
    )
    fresh = None
    if is_near and added <= _SMALL_BATCH * before and {*stats.present, *classes} <= set(classifier.labels):
        fresh = tuning.score_unseen(classifier, counted.sampler.sample())
    classifier.add(stats, classes)
    model.transitions.add(more)
    if tail is not None:
        model.transitions.prepare_subtraction(tail.ending())()
    if is_near:
        _retune(model, fresh or tuning.score_learnt(classifier, counted.sampler.sample()))
    return counted.walk.tail


def forget(model: SequenceModel, batches: Iterable[Steps]) -> None:
    """Forget all of the sequences or, if any was not learnt, none."""
    classifier = model.classifier
    counted = _Pass(batches)
    stats = classifier.count_batches(counted.rows)
    commits = (
        model.transitions.prepare_subtraction(counted.walk.finish()),
        classifier.prepare_subtraction(stats),
    )
    for commit in commits:
        commit()
    settings = classifier.settings
    retune_at = settings.retune_at and max(settings.retune_at - float(stats.weights.sum()), 0.0)
    classifier.rescore(replace(settings, retune_at=retune_at))
    model.backlog = None
    model.open = None


def merge_in(model: SequenceModel, other: SequenceModel) -> None:
    """Add another model's sequences to this one, which takes the weights that were tuned on more rows."""
    model.transitions.joint_labels(other.labels)
    updating.merge_in(model.classifier, other.classifier)
    model.transitions.add(other.transitions)
    if np.array_equal(model.classifier.settings.weights, other.classifier.settings.weights):
        model.settings = replace(model.settings, weight=other.settings.weight)


def _retune(model: SequenceModel, fresh: HeldOut) -> None:
    """Retune if there are enough scores by now, and otherwise keep them."""
    labels = tuple(model.labels)
    if model.backlog and model.backlog.labels == labels:
        fresh = HeldOut(*map(np.concatenate, zip(model.backlog.held_out, fresh, strict=True)))
    classifier = model.classifier
    is_full = len(fresh.truth) >= tuning.rows_to_score(classifier) / 2
    held = classifier.class_weights.sum()
    is_ample = is_full or (held >= (classifier.settings.retune_at or 0.0) and fresh.weights.sum() >= held / 3)
    model.backlog = None
    if is_ample:
        tuner.settle(classifier)
    if not (is_ample and tuning.tune(model, fresh)) and not is_full:
        fresh = fresh._replace(scores=fresh.scores.astype(np.float32))
        model.backlog = Backlog(labels, tuple(map(FixedArray, fresh)))
