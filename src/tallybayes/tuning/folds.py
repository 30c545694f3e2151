"""Cross-validation: rows are encoded once, and each fold is scored against the tally less itself."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tallybayes.classifier.core import BatchStats, Classifier, Inputs
from tallybayes.classifier.settings import Settings
from tallybayes.data.examples import Examples, Label, places_in, sorted_labels
from tallybayes.data.rows import even_slices, take
from tallybayes.data.schema import Schema
from tallybayes.errors import DataError
from tallybayes.models import bayes
from tallybayes.options import Options
from tallybayes.parallel import map_in_order
from tallybayes.tuning import fitting
from tallybayes.tuning.leave_one_out import leave_one_out, trained

Split = tuple[np.ndarray, np.ndarray]  # the rows to learn, and the rows to score
Fit = Callable[[Examples], Classifier]
_MOST_ROWS_TO_REFIT = 200  # for leave-one-out of a model that chooses settings
_SETTINGS_FOLDS = 10


class _Piece(NamedTuple):
    positions: np.ndarray
    inputs: Inputs
    stats: BatchStats


class Scores:
    """Probabilities over all the classes, averaged where a row is scored twice, NaN where it never is."""

    def __init__(self, examples: Examples, declared: Sequence[Label] = ()) -> None:
        self.labels = sorted_labels([*examples.present, *declared])
        self._sums = np.zeros((len(examples.codes), len(self.labels)))
        self._times = np.zeros(len(examples.codes))

    def add(self, rows: np.ndarray, labels: list[Label], probabilities: np.ndarray) -> None:
        self._sums[rows if labels == self.labels else np.ix_(rows, places_in(self.labels, labels))] += (
            probabilities
        )
        self._times[rows] += 1

    def result(self) -> tuple[list[Label], np.ndarray]:
        return self.labels, self._sums / np.where(self._times > 0, self._times, np.nan)[:, None]


def cross_validate(
    plan: Settings | Options, schema: Schema, examples: Examples, splits: Sequence[Split] | None
) -> tuple[list[Label], np.ndarray]:
    """The classes, and each row's probabilities. No `splits` means leave-one-out."""
    if len(examples.codes) < 2:
        raise DataError("cross-validation needs at least two rows")
    classes = examples.present
    if isinstance(plan, Options):
        options = plan
        if (
            options.priors
            and not isinstance(options.priors[0], tuple)
            and len(options.priors) == len(classes)
        ):
            options = replace(
                options, priors=tuple(zip(classes, options.priors, strict=True))
            )  # a fold may lack a class

        def fit(some: Examples) -> Classifier:
            return fitting.fit_to_plan(options, schema, fitting.LocalData(lambda: [some]))

        if fitting.chooses_settings(options):
            return refit_each_row(fit, examples) if splits is None else refit_splits(fit, examples, splits)
        plan = fitting.choose_settings(options, schema, None)
    return score_each_row(plan, examples) if splits is None else score_splits(plan, examples, splits)


def refit_splits(fit: Fit, examples: Examples, splits: Sequence[Split]) -> tuple[list[Label], np.ndarray]:
    """For a model that chooses its settings, which must not see the rows that it is scored on."""
    scores = Scores(examples)
    for train, test in splits:
        fitted = fit(examples.take(train))
        scores.add(
            test, fitted.labels, fitted.predict_scores(take(examples.rows, test), bayes.Output.PROBABILITY)
        )
    return scores.result()


def refit_each_row(fit: Fit, examples: Examples) -> tuple[list[Label], np.ndarray]:
    """Leave-one-out for such a model. On many rows, settings are chosen without a tenth at a time."""
    count = len(examples.codes)
    folds = count if count <= _MOST_ROWS_TO_REFIT else _SETTINGS_FOLDS
    fold_of = examples.codes.argsort(kind="stable").argsort() % folds
    splits = [((fold_of != fold).nonzero()[0], (fold_of == fold).nonzero()[0]) for fold in range(folds)]
    if folds == count:
        return refit_splits(fit, examples, splits)
    scores = Scores(examples)
    for train, test in splits:
        fitted = fit(examples.take(train))
        fitted.learn([examples.take(test)])
        scores.add(test, fitted.labels, _exact_leave_one_out(fitted, examples, test))
    return scores.result()


def score_splits(
    settings: Settings, examples: Examples, splits: Sequence[Split]
) -> tuple[list[Label], np.ndarray]:
    whole = Classifier(settings)
    count = len(examples.codes)
    # Rows are encoded in groups that are scored together, so that most folds are whole pieces.
    group_of = np.full(count, len(splits))
    for group, (_, test) in reversed(list(enumerate(splits))):
        group_of[test] = group
    groups = np.split(group_of.argsort(kind="stable"), np.bincount(group_of).cumsum()[:-1])
    most = whole.chunk_rows(examples.rows, len(examples.labels))

    def encode(positions: np.ndarray) -> _Piece:
        chunk = examples.take(positions)
        inputs = whole.encode(chunk.rows)
        return _Piece(positions, inputs, whole.count(inputs, *chunk[1:]))

    pieces = []
    for piece in map_in_order(
        encode, [rows[cut] for rows in groups if len(rows) for cut in even_slices(len(rows), most)]
    ):
        whole.add(piece.stats)
        pieces.append(piece)

    def counts_of(times: np.ndarray) -> Iterator[BatchStats]:
        for positions, inputs, stats in pieces:
            if (repeats := times[positions]).min() == repeats.max() == 1:
                yield stats
            elif len(kept := repeats.nonzero()[0]):
                rows = positions[kept]
                weights = examples.weights[rows] * repeats[kept]
                yield whole.count(
                    [take(part, kept) for part in inputs], examples.labels, examples.codes[rows], weights
                )

    scores = Scores(examples, settings.declared)
    for train, test in splits:
        times = np.bincount(train, minlength=count)
        tested = np.bincount(test, minlength=count) > 0
        is_most = times.max() == 1 and len(train) > count / 2
        with trained(whole, counts_of(1 - times) if is_most else None, counts_of(times)) as classifier:

            def score(
                piece: _Piece, classifier: Classifier = classifier, tested: np.ndarray = tested
            ) -> tuple[np.ndarray, list[Label], np.ndarray]:
                kept = tested[piece.positions].nonzero()[0]
                inputs = (
                    piece.inputs
                    if len(kept) == len(piece.positions)
                    else [take(x, kept) for x in piece.inputs]
                )
                return (
                    piece.positions[kept],
                    classifier.labels,
                    classifier.score_encoded(inputs, bayes.Output.PROBABILITY),
                )

            for result in map_in_order(score, [piece for piece in pieces if tested[piece.positions].any()]):
                scores.add(*result)
    return scores.result()


def score_each_row(settings: Settings, examples: Examples) -> tuple[list[Label], np.ndarray]:
    whole = Classifier(settings).add_batches([examples])
    return whole.labels, _exact_leave_one_out(whole, examples)


def _exact_leave_one_out(
    classifier: Classifier, held: Examples, positions: np.ndarray | None = None
) -> np.ndarray:
    """For the rows at `positions`, or all, of those that the classifier holds."""
    examples = held if positions is None else held.take(positions)
    everyone = classifier.labels
    probabilities, inexact = leave_one_out(classifier, examples, bayes.Output.PROBABILITY, exact=True)

    def all_but(row: int) -> Iterator[BatchStats]:
        others = np.delete(np.arange(len(held.codes)), row if positions is None else positions[row])
        yield classifier.count_batches([held.take(others)])

    for row in inexact.nonzero()[0].tolist():
        alone = examples.cut(slice(row, row + 1))
        inputs = classifier.encode(alone.rows)
        with trained(classifier, iter([classifier.count(inputs, *alone[1:])]), all_but(row)) as rest:
            probabilities[row] = 0.0
            probabilities[row, places_in(everyone, rest.labels)] = rest.score_encoded(
                inputs, bayes.Output.PROBABILITY
            )[0]
    return probabilities


def without(classifier: Classifier, examples: Examples) -> AbstractContextManager[Classifier]:
    """For the while, the classifier less these rows, or with them still if precision would be lost."""
    as_it_is = (classifier.stats() for _ in range(1))
    return trained(classifier, iter([classifier.count_batches([examples])]), as_it_is)
