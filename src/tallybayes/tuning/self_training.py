"""Expectation-maximisation over a sample of unlabelled rows.

Each round counts every row under its likeliest class, and scores it against the tally less itself, so that no row
confirms its own guess. The labelled rows are split into folds, each with a run of its own that never sees them.
They anchor the class shares, and show whether the guesses help.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tallybayes.classifier.core import BatchStats, Classifier, Inputs
from tallybayes.classifier.part import Part
from tallybayes.classifier.settings import Settings
from tallybayes.data.examples import Examples
from tallybayes.data.rows import Rows, even_slices, take
from tallybayes.data.schema import VECTOR
from tallybayes.models.base import LeftOut
from tallybayes.parallel import map_in_order
from tallybayes.tally.arithmetic import Stats
from tallybayes.tuning import mixture

_SCORE_SPREAD = 3.0  # scores are scaled to this standard deviation, since naive Bayes' own scale means little
_SURENESS_POWER = 3.0
_WIDEST_MARGIN = 1e3


class Guesses(NamedTuple):
    """A class for each unlabelled row, and how much the row counts for it."""

    labels: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, probabilities: np.ndarray, copies: np.ndarray) -> Guesses:
        """Take each row's likeliest class. Sure rows count for more, but a class's weights add up to its rows."""
        labels = probabilities.argmax(axis=1).astype(np.int32)
        weights = copies * probabilities.max(axis=1) ** _SURENESS_POWER
        return cls(
            labels, weights * np.bincount(labels, copies)[labels] / np.bincount(labels, weights)[labels]
        )


def guessing_weights(settings: Settings) -> np.ndarray:
    """Return the default weights, less those of the wide discriminants that read words or cells a second time.

    Leaving rows out of one would take most of every round.
    """

    def is_spared(part: Part) -> bool:
        encoder = part.encoder
        is_dense = encoder.sentence_encoder or any(kind == VECTOR for _, kind in encoder.reads)
        return encoder.gives.sort == "vectors" and not is_dense

    return np.concatenate(
        [np.zeros(len(part.weights)) if is_spared(part) else part.default_weights for part in settings.parts]
    )


def count_guesses(
    classifier: Classifier, inputs: Inputs, guesses: Guesses, only_weighted: bool
) -> BatchStats:
    """Count rows whose classes are guesses. With `only_weighted`, just into the parts that are scored."""
    parts = classifier.settings.parts
    classes = len(classifier.labels)
    codes, weights = guesses

    def count(at: int) -> Stats:
        part = parts[at]
        if only_weighted and not any(part.weights):
            return part.likelihood.count(take(inputs[at], codes[:0]), codes[:0], weights[:0], classes)
        # The part without views remembers the rows that were learnt, so to it a guessed row is an empty one.
        x = inputs[at] if part.weights else np.zeros_like(inputs[at])
        return part.likelihood.count(x, codes, weights, classes)

    return BatchStats(classifier.labels, np.bincount(codes, weights, classes), classifier.map_parts(count))


class Pool:
    """Distinct unlabelled rows, encoded once, each with its number of copies."""

    def __init__(self, classifier: Classifier, rows: Rows, copies: np.ndarray) -> None:
        self.rows = rows
        self.copies = copies
        self._slices = even_slices(len(rows), classifier.chunk_rows(rows, len(classifier.labels)))
        self._inputs = list(map_in_order(lambda chunk: classifier.encode(rows[chunk]), self._slices))

    def counted(self, settings: Settings, labelled: BatchStats, guesses: Guesses | None) -> Classifier:
        """Return a classifier that holds labelled rows and these, as they are guessed."""
        classifier = Classifier(replace(settings, declared=tuple(labelled.labels)))
        classifier.add(labelled)
        if guesses:

            def count(chunk: tuple[slice, Inputs]) -> BatchStats:
                rows, inputs = chunk
                return count_guesses(
                    classifier, inputs, Guesses(guesses.labels[rows], guesses.weights[rows]), True
                )

            for stats in map_in_order(count, self._chunks):
                classifier.add(stats)
        return classifier

    def scores(self, classifier: Classifier, guesses: Guesses | None) -> np.ndarray:
        """Score each row against a classifier less that row, if it holds them as `guesses`."""
        scorers = classifier.parameters.scorers

        def score(chunk: tuple[slice, Inputs]) -> np.ndarray:
            rows, inputs = chunk
            if guesses is None:
                return classifier.log_likelihoods(inputs)
            taken = LeftOut(guesses.labels[rows], guesses.weights[rows])
            weighted = [(scorer, x) for scorer, x in zip(scorers, inputs, strict=True) if any(scorer.weights)]
            by_part = [scorer.left_out(x, taken, False)[0] for scorer, x in weighted]
            return np.sum(by_part, axis=0)[:, 0]

        return centred(np.concatenate(list(map_in_order(score, self._chunks))))

    @property
    def _chunks(self) -> list[tuple[slice, Inputs]]:
        return list(zip(self._slices, self._inputs, strict=True))


class Reading(NamedTuple):
    """How a classifier's log-likelihoods become probabilities at the estimated shares."""

    scale: float
    biases: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, copies: np.ndarray, shares: np.ndarray) -> Reading:
        scale = scale_of(scores)
        return cls(scale, mixture.matching_biases(scale * scores, copies, shares))

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return self.scale * scores + self.biases

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return mixture.softmax(self.logits(scores))


class Fold(NamedTuple):
    """Some labelled rows' positions, encoded, and the statistics of all the others."""

    positions: np.ndarray
    inputs: Inputs
    rest: BatchStats


class SelfTraining:
    """The folds' runs, in step. `held_out` has the latest scores of the judged rows, each by its own fold."""

    def __init__(
        self,
        classifier: Classifier,
        settings: Settings,
        pool: Pool,
        labelled: Examples,
        folds: list[np.ndarray],
    ) -> None:
        """`labelled` are numbered as the classifier's classes, and each of `folds` is some of their positions."""
        self._settings = settings
        self._pool = pool
        self._labelled_shares = classifier.class_weights / classifier.class_weights.sum()
        self._folds = []
        for positions in folds:
            others = np.setdiff1d(np.arange(len(labelled.codes)), positions)
            rest = classifier.count_batches([labelled.take(others)]).numbered_as(classifier.labels)
            self._folds.append(Fold(positions, classifier.encode(labelled.take(positions).rows), rest))
        self._guesses: list[Guesses | None] = [None] * len(folds)
        self._truth = labelled.codes[np.concatenate(folds)]
        self.shares = self._labelled_shares
        self.held_out = np.zeros((len(self._truth), len(self.shares)))
        self.probabilities = np.zeros((len(pool.rows), len(self.shares)))  # the folds' mean

    def step(self) -> None:
        """Count the guesses, estimate the shares, and guess again."""
        pool = self._pool
        scored = []
        mean_answer = np.zeros(len(self.shares))
        answers = []
        for fold, guesses in zip(self._folds, self._guesses, strict=True):
            classifier = pool.counted(self._settings, fold.rest, guesses)
            scores = pool.scores(classifier, guesses)
            held_out = centred(classifier.log_likelihoods(fold.inputs))
            scored.append((scores, held_out))
            # Any reading would do here, if it is the same for both and doesn't assume the shares.
            scale = scale_of(scores)
            plain = Reading(scale, -scale * scores.mean(axis=0))
            mean_answer += len(held_out) * np.average(
                plain.probabilities(scores), axis=0, weights=pool.copies
            )
            answers.append(plain.probabilities(held_out))
        self.shares = mixture.estimate_shares(
            mean_answer / len(self._truth),
            np.concatenate(answers),
            self._truth,
            self._labelled_shares,
            self.shares,
        )
        self.probabilities[:] = 0.0
        logits = []
        for at, (scores, held_out) in enumerate(scored):
            reading = Reading.of(scores, pool.copies, self.shares)
            probabilities = reading.probabilities(scores)
            self._guesses[at] = Guesses.of(probabilities, pool.copies)
            self.probabilities += probabilities / len(scored)
            logits.append(reading.logits(held_out))
        self.held_out = np.concatenate(logits)


def centred(scores: np.ndarray) -> np.ndarray:
    """Return scores less each row's mean. A class that is ruled out is merely far behind."""
    margins = np.maximum(scores - scores.max(axis=1, keepdims=True), -_WIDEST_MARGIN)
    return margins - margins.mean(axis=1, keepdims=True)


def scale_of(scores: np.ndarray) -> float:
    """Return what brings centred scores to the usual spread."""
    return _SCORE_SPREAD / (float((scores - scores.mean(axis=0)).std()) or 1.0)
