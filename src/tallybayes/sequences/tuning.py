"""Tuning a blend and its transitions together, on sequences that were left out whole."""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tallybayes.classifier.backlog import ABSENT
from tallybayes.classifier.core import Classifier
from tallybayes.classifier.estimate import Estimate
from tallybayes.data.examples import Examples, places_in
from tallybayes.models import bayes
from tallybayes.sequences import chain
from tallybayes.sequences.model import HeldOut, SequenceModel
from tallybayes.sequences.steps import Steps, bounds_of
from tallybayes.sequences.transitions import link_counts
from tallybayes.tuning import held_out, tuner
from tallybayes.tuning.blend import fit_blend
from tallybayes.tuning.repeats import find_repeats

_MOST_ROWS = 20_000
_MOST_SCORED_ROWS = 8000
_FEWEST_ROWS = 1000
_MOST_SCORES = 3 << 20  # rows × views × classes
_MOST_STEPS = 20 << 20  # rows × classes²
_STRETCH = 250  # rows: a longer sequence is sampled in stretches
_FEWEST_GROUPS = 5  # with fewer sequences, pieces of them are left out
_PIECES = 20
_FOLDS = 5
_HEAVIEST_LINKS = 3.0
_SIGNIFICANT = 3.0  # nats that the transitions must gain, as they do by chance about once in a hundred
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Stretches(NamedTuple):
    """Runs of consecutive rows without gaps, in their own order."""

    examples: Examples
    keys: np.ndarray  # of each row's stretch
    sequences: np.ndarray  # the number of each row's sequence

    @property
    def starts(self) -> np.ndarray:
        return np.append(True, self.keys[1:] != self.keys[:-1])

    def take(self, positions: np.ndarray) -> Stretches:
        return Stretches(self.examples.take(positions), self.keys[positions], self.sequences[positions])

    def lowest(self, rows: int) -> Stretches:
        """Return a sample of about so many rows."""
        if len(self.keys) <= rows:
            return self
        return self.take((self.keys <= np.partition(self.keys, rows)[rows]).nonzero()[0])


class StretchSampler:
    """Keeps the stretches whose numbers hash lowest as batches go by, in bounded memory."""

    def __init__(self) -> None:
        self._pieces: list[Stretches] = []
        self._bound = np.uint64(2**64 - 1)
        self._stretches = 0
        self._sequences = 0
        self._run = 0  # rows since the last start or gap

    def add(self, steps: Steps) -> None:
        counted = steps.counted
        rows = np.arange(len(counted))
        is_fresh = steps.starts | ~np.append(True, counted[:-1])
        runs = rows - np.maximum.accumulate(np.where(is_fresh, rows, -self._run))
        stretches = self._stretches + (runs % _STRETCH == 0).cumsum()
        sequences = self._sequences + steps.starts.cumsum()
        self._stretches = int(stretches[-1])
        self._sequences = int(sequences[-1])
        self._run = int(runs[-1]) + 1 if counted[-1] else 0
        keys = stretches.astype(np.uint64) * _MULTIPLIER
        if len(kept := (counted & (keys <= self._bound)).nonzero()[0]):
            piece = Stretches(steps.examples, keys, sequences)
            self._pieces.append((piece if len(kept) == len(keys) else piece.take(kept)).lowest(_MOST_ROWS))
        if sum(len(piece.keys) for piece in self._pieces) > 2 * _MOST_ROWS:
            self._pieces = [self.sample()]
            self._bound = self._pieces[0].keys.max()

    def sample(self) -> Stretches:
        if len(self._pieces) == 1:
            return self._pieces[0]
        examples, keys, sequences = zip(*self._pieces, strict=True)
        return Stretches(Examples.joined(examples), np.concatenate(keys), np.concatenate(sequences)).lowest(
            _MOST_ROWS
        )


def rows_to_score(classifier: Classifier) -> int:
    """Return how many rows are worth their time and memory."""
    classes = max(len(classifier.labels), 1)
    affordable = min(_MOST_SCORES // (len(classifier.settings.weights) * classes), _MOST_STEPS // classes**2)
    return min(max(affordable, _FEWEST_ROWS), _MOST_SCORED_ROWS)


def score_learnt(classifier: Classifier, sample: Stretches) -> HeldOut:
    """Score stretches that the classifier holds, each without its sequence or any copy of that."""
    wanted = rows_to_score(classifier)
    sample = sample.lowest(_FOLDS * wanted)
    groups = _with_repeats_joined(classifier, sample)
    if len(np.unique(groups)) < _FEWEST_GROUPS:
        groups = np.arange(len(groups)) * _PIECES // len(groups)
    positions, scores, present = held_out.score_groups(classifier, sample.examples, groups, wanted)
    order = positions.argsort()
    positions = positions[order]
    held = _held_out(classifier, sample.take(positions), scores[order], present[order])
    held.starts[np.diff(positions, prepend=-1) > 1] = 1  # where the rows between were not scored
    return held


def _with_repeats_joined(classifier: Classifier, sample: Stretches) -> np.ndarray:
    """Number each row's sequence. One that mostly repeats the rows of an earlier one gets that one's number."""
    sequences = np.unique(sample.sequences, return_inverse=True)[1]
    count = int(sequences[-1]) + 1
    originals = sequences[find_repeats(classifier, sample.examples.rows).groups]
    pairs, shared = np.unique(sequences * count + originals, return_counts=True)
    copies, sources = np.divmod(pairs, count)
    is_copy = 2 * shared > np.bincount(sequences)[copies]
    numbers = np.arange(count)
    numbers[copies[is_copy]] = sources[is_copy]
    return numbers[sequences]


def score_unseen(classifier: Classifier, sample: Stretches) -> HeldOut:
    """Score stretches that the classifier doesn't hold yet. It must know their classes."""
    sample = sample.lowest(rows_to_score(classifier))
    scores = held_out.view_scores(classifier, sample.examples.rows)
    return _held_out(classifier, sample, scores, np.tile(classifier.class_weights > 0, (len(scores), 1)))


def _held_out(classifier: Classifier, sample: Stretches, scores: np.ndarray, present: np.ndarray) -> HeldOut:
    truth = places_in(classifier.labels, sample.examples.labels)[sample.examples.codes]
    rows, absent = (~present).nonzero()
    scores[rows, :, absent] = scores[rows, :, present.argmax(axis=1)[rows]]
    return HeldOut(
        scores, present.astype(np.uint8), truth, sample.examples.weights, sample.starts.astype(np.uint8)
    )


def tune(model: SequenceModel, held: HeldOut) -> bool:
    """Fit the weights of the views and of the transitions. Return False if there is too little to tune on.

    The transitions get a weight only if they clearly help, so the model is never worse than on rows alone.
    """
    judged = held.present[np.arange(len(held.truth)), held.truth] > 0
    if judged.sum() < tuner.FEWEST_ROWS_TO_TUNE or len(np.unique(held.truth[judged])) < 2:
        return False
    classifier = model.classifier
    settings = classifier.settings
    problem = _Problem(model, held, judged)
    alone = problem.fit_views(settings.default_weights)
    linked = problem.fit_scales(alone._replace(link_weight=0.5))
    best = alone
    if problem.loss(alone) - problem.loss(linked) > _SIGNIFICANT:
        # With what the neighbours say held fixed, fitting the views is the same problem as for rows alone.
        refitted = problem.fit_scales(problem.fit_views(settings.default_weights, linked))
        linked = min(linked, refitted, key=problem.loss)
        best = linked if problem.accuracy(linked) >= problem.accuracy(alone) else alone
    total = float(classifier.class_weights.sum())
    estimate = Estimate(
        accuracy=problem.accuracy(best),
        log_loss=problem.loss(best) / int(judged.sum()),
        rows=len(judged),
        baseline=float(classifier.class_weights.max()) / total,
        held=total,
    )
    classifier.rescore(
        replace(
            settings.reweighted(best.view_weights),
            biases=tuple(zip(classifier.labels, best.biases.tolist(), strict=True)),
            estimate=estimate,
            tuned_on=tuner.minority_weight(classifier),
            retune_at=None if settings.retune_at is None else tuner.RETUNING_GROWTH * total,
        )
    )
    model.settings = replace(model.settings, weight=best.link_weight)
    model.backlog = None
    return True


class _Point(NamedTuple):
    view_weights: np.ndarray
    biases: np.ndarray
    link_weight: float


class _Problem:
    """The log-loss of held-out rows' marginals. Each fold is linked by the transitions of the other rows."""

    def __init__(self, model: SequenceModel, held: HeldOut, judged: np.ndarray) -> None:
        self._held = held
        self._judged = judged
        # Today's shares, whenever the rows were scored, since those are what the links cancel.
        self._log_priors = np.where(held.present, bayes.log_shares(model.classifier.class_weights), ABSENT)
        # Each class gets its share of the model's rows, since a few long runs can skew a sample far.
        weights = held.weights * judged
        shares = (
            model.classifier.class_weights[held.truth]
            / np.maximum(np.bincount(held.truth, weights), 1e-300)[held.truth]
        )
        weights *= np.where(judged, shares, 0.0)
        self._weights = weights * (judged.sum() / weights.sum())
        counts = model.transitions.counts_for(model.labels)
        starts = held.starts > 0
        if starts.sum() < _FOLDS:
            starts[:: len(starts) // _FOLDS] = True
        bounds = bounds_of(starts)
        cuts = bounds[np.linspace(0, len(bounds) - 1, _FOLDS + 1).astype(int)].tolist()
        self._folds = []
        for rows in itertools.starmap(slice, itertools.pairwise(cuts)):
            truth = held.truth[rows]
            weights = held.weights[rows]
            within = bounds_of(starts[rows])
            lasts = within[1:] - 1
            held_out_links = link_counts(
                np.where(starts[rows], -1, np.roll(truth, 1)), truth, weights, len(counts)
            )
            held_out_links[:, -1] += np.bincount(truth[lasts], weights[lasts], len(counts))
            self._folds.append((rows, within, model.links(np.maximum(counts - held_out_links, 0.0))))

    def fit_views(self, defaults: np.ndarray, linked: _Point | None = None) -> _Point:
        """Fit the blend on rows alone or, given a `linked` point, with its context as one more view."""
        held = self._held
        scores = held.scores
        if linked is not None:
            context = self._by_fold(
                lambda *fold: np.add(*chain.context(*fold)), self._scores(linked), linked.link_weight
            )
            scores = np.concatenate([scores, context[:, None]], axis=1)
            defaults = np.append(defaults, defaults.sum() / max(linked.view_weights.sum(), 1e-3))
        rows = self._judged
        blend = fit_blend(
            scores[rows], held.truth[rows], self._weights[rows], self._log_priors[rows], defaults
        )
        if linked is None:
            return _Point(blend.weights, blend.biases, 0.0)
        return _Point(
            blend.weights[:-1], blend.biases, max(float(blend.weights[-1]), 0.1) * linked.link_weight
        )

    def fit_scales(self, point: _Point) -> _Point:
        """Scale the views together, the transitions, and the biases, by a compass search.

        A bias adds up along a run of rows, so its prior is on what it gives a run of the mean length.
        """
        evidence = np.einsum("rvc,v->rc", self._held.scores, point.view_weights)
        run = len(evidence) / (1 + np.count_nonzero(np.diff(self._held.truth)))

        def moved(place: tuple[float, ...]) -> _Point:
            link_weight = min(math.exp(place[1]) * point.link_weight, _HEAVIEST_LINKS)
            return _Point(math.exp(place[0]) * point.view_weights, place[2] * point.biases, link_weight)

        @functools.cache
        def loss(place: tuple[float, ...]) -> float:
            _, biases, link_weight = moved(place)
            scores = math.exp(place[0]) * evidence + (biases + self._log_priors)
            # A mild prior, without which data that is never misjudged would have no best scale.
            return (
                self._loss(scores, link_weight)
                + place[0] ** 2
                + place[1] ** 2
                + (run * biases) @ (run * biases)
            )

        best = (0.0, 0.0, 0.0)
        for step in (0.5, 0.25, 0.125):
            moves = step * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
            while (nearby := min(map(tuple, (best + moves).tolist()), key=loss)) != best:
                best = nearby
        return moved(best)

    def loss(self, point: _Point) -> float:
        return self._loss(self._scores(point), point.link_weight)

    def accuracy(self, point: _Point) -> float:
        path = self._by_fold(chain.best_path, self._scores(point), point.link_weight)
        return float(np.average(path == self._held.truth, weights=self._held.weights))

    def _scores(self, point: _Point) -> np.ndarray:
        return np.einsum("rvc,v->rc", self._held.scores, point.view_weights) + point.biases + self._log_priors

    def _loss(self, scores: np.ndarray, link_weight: float) -> float:
        right = self._by_fold(chain.marginals, scores, link_weight)[np.arange(len(scores)), self._held.truth]
        return -float(self._weights @ np.log(np.maximum(right, 1e-13)))

    def _by_fold(
        self, infer: Callable[..., np.ndarray], scores: np.ndarray, link_weight: float
    ) -> np.ndarray:
        return np.concatenate(
            [infer(scores[rows], bounds, link_weight * links) for rows, bounds, links in self._folds]
        )
