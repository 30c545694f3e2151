"""Fitting, learning, forgetting and merging rows with sets of labels."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from tallybayes.classifier.core import Classifier
from tallybayes.classifier.settings import Settings
from tallybayes.data.examples import Examples, Label, encode_labels
from tallybayes.data.rows import even_slices
from tallybayes.data.sample import SAMPLE_ROWS, Sample, Sampler
from tallybayes.data.schema import Schema
from tallybayes.errors import DataError, TallyBayesError
from tallybayes.multilabel import tuning
from tallybayes.multilabel.model import LabelSettings, MultiLabelModel
from tallybayes.multilabel.pairs import Pairs
from tallybayes.multilabel.sets import sets_of, with_sets
from tallybayes.options import Options
from tallybayes.tuning import fitting, tuner

_SMALL_BATCH = 0.2  # of the rows held: the model before such a batch is much like the model after


class _SetSampler(Sampler):
    """A sampler that drops the sets of the rows that it drops, since there may be as many sets as rows."""

    def add(self, batch: Examples) -> Examples:
        for rows in even_slices(len(batch.codes), SAMPLE_ROWS // 4) if len(batch.codes) else ():
            super().add(_pruned(batch.cut(rows)))
            self._pieces[-1] = self._pieces[-1]._replace(examples=_pruned(self._pieces[-1].examples))
        return batch


def _pruned(examples: Examples) -> Examples:
    return with_sets(examples.rows, sets_of(examples), examples.codes, examples.weights)


class _Data:
    """Rows with sets of labels, as a fit sees them: it chooses its settings from one label of each."""

    def __init__(self, batches: Callable[[], Iterable[Examples]], settings: LabelSettings) -> None:
        self._batches = batches
        self._settings = settings

    def head(self) -> Sample:
        return _with_one_label(Sample.of(next(iter(self._batches())).cut(slice(0, SAMPLE_ROWS))))

    def sample(self) -> Sample:
        sampler = _SetSampler()
        for batch in self._batches():
            sampler.add(batch)
        self.drawn = sampler.sample()
        return _with_one_label(self.drawn)

    def tally(self, settings: Settings, max_bytes: int | None) -> Classifier:
        self.model = MultiLabelModel(settings, self._settings).add_batches(self._batches(), max_bytes)
        if self.model.rows and not self.model.classifier.class_weights.any():
            raise DataError("none of the rows has a label")
        return self.model.classifier


def _with_one_label(sample: Sample) -> Sample:
    """Give each row one of its labels, each as often as another. There is a class for every label of the sample."""
    sets = sets_of(sample.examples)
    chosen = [f" {labels[at % len(labels)]}" if labels else "" for at, labels in enumerate(sets)]
    labels, codes = encode_labels([*chosen, *{f" {label}" for labels in sets for label in labels}])
    return sample._replace(
        examples=sample.examples._replace(labels=labels, codes=codes[sample.examples.codes])
    )


def fit(
    plan: Settings | Options,
    schema: Schema,
    settings: LabelSettings,
    batches: Callable[[], Iterable[Examples]],
    labels: Sequence[Label] = (),
    bounded: bool = False,
) -> MultiLabelModel:
    """Return a fitted model, in which `labels` are declared. With settings for a plan it only counts."""
    options = plan if isinstance(plan, Options) else plan.options
    if options.kind == "complement":
        raise TallyBayesError(
            "with several labels, every model scores a label against the rest: use multinomial"
        )
    if options.priors is not None:
        raise TallyBayesError("priors are shares of one label a row: with several, give predict a threshold")
    data = _Data(batches, settings)
    if isinstance(plan, Options):
        tuner.settle(fitting.fit(plan, schema, data, bounded=bounded, tuned=False))
    elif not data.tally(plan, None).class_weights.any():
        raise fitting.no_rows_error()
    model = data.model
    model.add(model.count_batches([]), labels)
    model.rescore(model.classifier.settings)
    if (
        isinstance(plan, Options)
        and plan.kind == "auto"
        and (pairs := tuning.score_learnt(model, data.drawn.examples))
    ):
        tuning.tune(model, pairs)
    return model


def learn(
    model: MultiLabelModel, batches: Iterable[Examples], labels: Sequence[Label] = (), retune: bool = True
) -> None:
    """Learn all of the rows or, if any is at fault, none. A blend whose rows have doubled retunes on the next."""
    counting = model.classifier.settings
    if not (retune and counting.is_blend) or counting.retune_at is None:
        model.add(model.count_batches(batches), labels)
        return
    sampler = _SetSampler()
    noted = map(sampler.add, batches)
    stats = model.count_batches(list(noted) if isinstance(batches, list) else noted)
    added = stats.total.weights.sum()
    is_due = added > 0 and model.rows + added >= counting.retune_at
    fresh = None
    if is_due and added <= _SMALL_BATCH * model.rows and model.classifier.class_weights.any():
        fresh = tuning.score_unseen(model, sampler.sample().examples)
    model.add(stats, labels)
    if is_due and (fresh := fresh or tuning.score_learnt(model, sampler.sample().examples)):
        pairs = Pairs.joined([model.backlog, fresh]) if model.backlog else fresh
        is_full = pairs.rows >= tuning.rows_to_score(model) / 2
        mean_weight = added / sampler.sample().rows_seen
        is_ample = is_full or pairs.rows * mean_weight >= model.rows / 4
        model.backlog = None if is_full else pairs
        if is_ample:
            tuning.tune(model, pairs)


def forget(model: MultiLabelModel, batches: Iterable[Examples]) -> None:
    """Forget all of the rows or, if any was not learnt, none."""
    stats = model.count_batches(batches)
    model.prepare_subtraction(stats)()
    counting = model.classifier.settings
    retune_at = counting.retune_at and max(counting.retune_at - float(stats.total.weights.sum()), 0.0)
    model.rescore(replace(counting, retune_at=retune_at))
    model.backlog = None


def merge_in(model: MultiLabelModel, other: MultiLabelModel) -> None:
    """Add another model's rows to this one, which takes the weights that were tuned on more rows."""
    ours = model.classifier.settings
    theirs = other.classifier.settings
    model.classifier.merge_in(other.classifier)
    model.total.merge_in(other.total)
    model.bare += other.bare
    counting = model.classifier.settings
    if (theirs.tuned_on or 0.0) > (ours.tuned_on or 0.0):
        model.settings = replace(other.settings, separator=model.settings.separator)
        counting = counting.tuned_like(theirs)
    model.rescore(counting)
