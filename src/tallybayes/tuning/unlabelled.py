"""Learning from rows without labels, if the labelled rows show that it helps."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tallybayes.classifier.backlog import Scored
from tallybayes.classifier.core import BatchStats, Classifier, Probe
from tallybayes.classifier.settings import Settings
from tallybayes.data.examples import Examples, places_in
from tallybayes.data.rows import Rows
from tallybayes.data.sample import Sample, Sampler
from tallybayes.errors import DataError
from tallybayes.models import bayes
from tallybayes.parallel import map_in_order
from tallybayes.tuning import tuner
from tallybayes.tuning.held_out import score_learnt
from tallybayes.tuning.repeats import find_repeats
from tallybayes.tuning.self_training import (
    Guesses,
    Pool,
    Reading,
    SelfTraining,
    centred,
    count_guesses,
    guessing_weights,
)

Batches = Callable[[], Iterable[Rows]]

_FOLDS = 3
_ROUNDS = 6
_TRIAL_ROUNDS = 3  # if there is no gain by then, none will come
_JUDGED_ROWS = 3000
_POOL_ROWS = 12_000
_POOL_BYTES = 12 << 20
_POOL_SCORES = 8 << 20  # rows × classes
_MOST_CLASSES = 1000  # estimating their shares takes cubic time
_STANDARD_ERRORS = 1.95  # that a gain must exceed
_SHARPNESSES = np.geomspace(0.05, 2.0, 40)


class Outcome(NamedTuple):
    """What came of the unlabelled rows. The accuracies are those of held-out labelled rows."""

    rows: int
    used: bool = False
    without: float | None = None
    with_them: float | None = None
    obstacle: str = ""

    def __str__(self) -> str:
        rows = f"{self.rows:,} unlabelled row{'' if self.rows == 1 else 's'}"
        if self.without is None:
            return f"did not use the {rows}: {self.obstacle}"
        change = (
            f"held-out labelled rows score {self.with_them:.1%} with them, and {self.without:.1%} without"
        )
        if self.used:
            return f"used the {rows}: {change}"
        return f"did not use the {rows}, since they were not shown to help: {change}"


def learn_unlabelled(classifier: Classifier, labelled: Sample, batches: Batches) -> Outcome:
    """Add unlabelled rows to a classifier that was just fitted to `labelled`, or else leave it as it is.

    The batches are gone through twice: to draw the sample that the rounds run on, and to count them all.
    """
    sampled = _sample(batches())
    rows = sampled.rows_seen
    classes = len(classifier.labels)
    if not 2 <= classes <= _MOST_CLASSES or not classifier.class_weights.all():
        return Outcome(
            rows, obstacle=f"that takes from 2 to {_MOST_CLASSES:,} classes, each with labelled rows"
        )
    examples = labelled.examples
    codes = places_in(classifier.labels, examples.labels)[examples.codes]
    examples = examples._replace(labels=classifier.labels, codes=codes)
    scored, folds = _judged(classifier, labelled, examples)
    if not tuner.is_enough(scored):
        return Outcome(rows, obstacle="there are too few labelled rows to check that they help")

    settings = classifier.settings
    is_tuned = settings.is_blend and settings.retune_at is not None
    # Weights that were tuned to a few rows don't suit a tally of thousands.
    settings = settings.reweighted(guessing_weights(settings)) if is_tuned else settings
    affordable = int(sampled.sizes.cumsum().searchsorted(_POOL_BYTES)) + 1
    sampled = sampled.first(min(_POOL_ROWS, _POOL_SCORES // classes, affordable))
    pool = Pool(classifier, sampled.examples.rows, sampled.copies)
    check = _Check(classifier, scored, pool)
    training = SelfTraining(classifier, settings, pool, examples, folds)
    for done in range(1, _ROUNDS + 1):
        training.step()
        if done >= _TRIAL_ROUNDS and not check.gain(training.held_out, training.shares)[0] > 0:
            break
    outcome = check.outcome(training, rows)
    if outcome.used:
        reading = _count_all(classifier, settings, pool, training, batches)
        _calibrate(classifier, reading, training, scored, is_tuned)
        # Far fewer words are unknown now, so what is novel must be measured afresh.
        classifier.settings = replace(classifier.settings, typicality=None)
        classifier.probes = [
            Probe(labelled.first(_JUDGED_ROWS).examples, float(classifier.class_weights.sum()))
        ]
    return outcome


def _sample(batches: Iterable[Rows]) -> Sample:
    sampler = Sampler()
    nonempty = [len(sampler.add(_unnamed(rows)).codes) for rows in batches if len(rows)]
    if not nonempty:
        raise DataError("the unlabelled data has no rows")
    return sampler.sample()


def _unnamed(rows: Rows) -> Examples:
    return Examples(rows, [0], np.zeros(len(rows), np.int32), np.ones(len(rows)))


def _judged(classifier: Classifier, labelled: Sample, examples: Examples) -> tuple[Scored, list[np.ndarray]]:
    """Score labelled rows as the tuner does, and deal them into folds. The scores are in the folds' order."""
    scored = score_learnt(classifier, labelled, min(_JUDGED_ROWS, tuner.rows_to_score(classifier, labelled)))
    scored = scored.take(scored.is_judged)
    positions = labelled.keys.searchsorted(scored.keys)
    groups = find_repeats(classifier, examples.rows).groups[positions]
    _, firsts, group_of = np.unique(groups, return_index=True, return_inverse=True)
    fold_of = (scored.truth[firsts].argsort(kind="stable").argsort() % _FOLDS)[group_of]
    folds = [positions[fold_of == fold] for fold in np.unique(fold_of)]
    return scored.take(fold_of.argsort(kind="stable")), folds


class _Check:
    """Compares self-training with the fitted classifier, on the same held-out rows.

    The folds' runs have fewer labels than the classifier had, so the check errs towards backing off.
    """

    def __init__(self, classifier: Classifier, scored: Scored, pool: Pool) -> None:
        self._truth = scored.truth
        self._weights = scored.weights / np.bincount(scored.truth, scored.weights)[scored.truth]
        self._shares = np.minimum(scored.shares, 1.0)
        biases = classifier.parameters.biases
        blended = np.einsum("rvc,v->rc", scored.scores, classifier.settings.weights, dtype=float, order="C")
        log_priors = scored.log_priors.astype(float)
        self._hits = bayes.posterior(blended, log_priors, biases, bayes.Output.BEST) == scored.truth
        predicted = classifier.predict_scores(pool.rows, bayes.Output.BEST)
        self._predicted_shares = np.bincount(predicted, pool.copies, len(classifier.labels))

    def gain(self, held_out: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
        """Return the gain in accuracy where the classes have these shares, and its standard error."""
        changes = self._row_weights(shares) * ((held_out.argmax(axis=1) == self._truth) - 1.0 * self._hits)
        return float(changes.sum()), float(np.sqrt((np.square(changes) / self._shares).sum()))

    def outcome(self, training: SelfTraining, rows: int) -> Outcome:
        gain, error = self.gain(training.held_out, training.shares)
        # Wrong shares would hide a loss on the commonest class, so a second opinion of them must agree.
        second, _ = self.gain(training.held_out, self._predicted_shares + 1)
        without = float(self._row_weights(training.shares) @ self._hits)
        return Outcome(rows, gain > _STANDARD_ERRORS * error and second > gain / 2, without, without + gain)

    def _row_weights(self, shares: np.ndarray) -> np.ndarray:
        weights = self._weights * shares[self._truth]
        return weights / weights.sum()


def _count_all(
    classifier: Classifier, settings: Settings, pool: Pool, training: SelfTraining, batches: Batches
) -> Reading:
    """Give the classifier every unlabelled row, as guessed with all the labels, and return how to read it."""
    guesses = Guesses.of(training.probabilities, pool.copies)
    scores = pool.scores(pool.counted(settings, classifier.stats(), guesses), guesses)
    reading = Reading.of(scores, pool.copies, training.shares)
    teacher = pool.counted(
        settings, classifier.stats(), Guesses.of(reading.probabilities(scores), pool.copies)
    )

    def guess(scores: np.ndarray) -> np.ndarray:
        return reading.logits(scores).argmax(axis=1).astype(np.int32)

    def count(rows: Rows) -> BatchStats:
        inputs = teacher.encode(rows)
        guessed = Guesses(guess(centred(teacher.log_likelihoods(inputs))), np.ones(len(rows)))
        return count_guesses(teacher, inputs, guessed, only_weighted=False)

    guesses = Guesses(guess(pool.scores(teacher, None)), pool.copies)
    guessed = classifier.blank()
    chunks = (rows[chunk] for rows in batches() if len(rows) for chunk in teacher.slices(rows))
    for stats in map_in_order(count, chunks):
        guessed.add(stats)
    classifier.guessed = guessed
    classifier.rescore(settings)
    return Reading.of(pool.scores(classifier, guesses), pool.copies, training.shares)


def _calibrate(
    classifier: Classifier, reading: Reading, training: SelfTraining, scored: Scored, is_tuned: bool
) -> None:
    """Set the weights and biases so that the classifier answers as `reading` does, as surely as it has a right to."""
    settings = classifier.settings
    truth = scored.truth
    weights = scored.weights * training.shares[truth] / np.bincount(truth, scored.weights)[truth]

    def log_loss(sharpness: float) -> float:
        logits = sharpness * training.held_out
        return float(weights @ (bayes.log_sum(logits) - logits[np.arange(len(truth)), truth]))

    sharpness = min(_SHARPNESSES.tolist(), key=log_loss) if is_tuned else 1 / reading.scale
    shares = classifier.class_weights + classifier.unlabelled_weights
    biases = sharpness * reading.biases - bayes.log_shares(shares)
    settings = replace(
        settings, biases=tuple(zip(classifier.labels, (biases - biases.mean()).tolist(), strict=True))
    )
    if is_tuned:
        held_out = scored._replace(
            scores=training.held_out[:, None], log_priors=np.zeros_like(scored.log_priors), weights=weights
        )
        estimate = tuner.assess(classifier, held_out, np.array([sharpness]), np.zeros(0))
        settings = replace(
            settings.reweighted(settings.weights * (sharpness * reading.scale)),
            estimate=replace(estimate, baseline=float(training.shares.max())),
        )
    classifier.rescore(settings)
