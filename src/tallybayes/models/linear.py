"""Scores that are linear in long vectors, and a part that keeps only their slopes."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn

import numpy as np

from tallybayes.encoders.base import Contributions, InputType
from tallybayes.encoders.vectors import Vectors, vectors_type
from tallybayes.models.base import Likelihood, Scorer
from tallybayes.records import require, stored
from tallybayes.tally.arithmetic import Tally, compact_error
from tallybayes.tally.stored import Arrays, check_arrays


class LinearScorer(Scorer[Vectors]):
    """score = x · slopes + offsets, where x is made without the categories or terms that were never seen."""

    @property
    @abstractmethod
    def _blend(self) -> tuple[np.ndarray, np.ndarray]:
        """The weighted sums of the views' slopes, features × classes, and offsets."""

    @property
    @abstractmethod
    def _is_seen(self) -> np.ndarray:
        """For each slot of the sources."""

    def log_likelihood(self, x: Vectors, exact: bool) -> np.ndarray:
        slopes, offsets = self._blend
        if not any(self.weights):
            return np.zeros((x.shape[0], len(offsets)))
        return linear_scores(self._known(x), slopes, offsets)

    def contributions(self, x: Vectors, first: np.ndarray, second: np.ndarray) -> Contributions:
        if not any(self.weights):
            return [[] for _ in first]
        x = self._known(x)
        slopes, offsets = self._blend
        scores = linear_scores(x, slopes, offsets)
        rows = np.arange(len(scores))
        return x.contributions(slopes.T[first] - slopes.T[second], scores[rows, first] - scores[rows, second])

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays of a `LinearLikelihood` that scores alike."""
        slopes, offsets = self._blend
        return Slopes(slopes.astype(np.float32), offsets, np.packbits(self._is_seen)).to_arrays()

    def _known(self, x: Vectors) -> Vectors:
        return x.only([self._is_seen[sources.slots] for sources in x.sources()])


@dataclass(frozen=True)
class Slopes(Tally["Slopes"]):
    """What stands for a tally in a compact model, which never adds or subtracts."""

    slopes: np.ndarray  # float32, features × classes
    offsets: np.ndarray
    seen: np.ndarray  # a bit for each slot

    def to_arrays(self) -> dict[str, np.ndarray]:
        return dict(vars(self))

    def refuse(self, *_: object) -> NoReturn:
        raise compact_error()

    add = prepare_subtraction = renumber = renumbered = snapshot = restore = refuse


@stored("linear_likelihood")
@dataclass(frozen=True)
class LinearLikelihood(Likelihood[Vectors, Slopes]):
    width: int
    slots: int

    @property
    def takes(self) -> InputType:
        return vectors_type(self.width, self.slots)

    def new_tally(self) -> Slopes:
        return Slopes(np.zeros((0, 0), np.float32), np.zeros(0), np.zeros(0, np.uint8))

    def count(self, x: Vectors, labels: np.ndarray, weights: np.ndarray, classes: int) -> NoReturn:
        raise compact_error()

    def restore(self, arrays: Arrays, class_weights: np.ndarray) -> Slopes:
        check_arrays(arrays, self.new_tally().to_arrays(), signed=("slopes", "offsets"))
        shapes = [(self.width, len(class_weights)), class_weights.shape, ((self.slots + 7) // 8,)]
        require(
            [arrays[name].shape for name in ("slopes", "offsets", "seen")] == shapes,
            "the slopes have the wrong shape",
        )
        return Slopes(**arrays)

    def scorer(self, tally: Slopes, weights: tuple[float, ...]) -> _StoredScorer:
        return _StoredScorer(self, tally, weights)


class _StoredScorer(LinearScorer):
    def __init__(self, likelihood: LinearLikelihood, tally: Slopes, weights: tuple[float, ...]) -> None:
        super().__init__(likelihood, tally, weights)
        self._slopes = tally

    @cached_property
    def _blend(self) -> tuple[np.ndarray, np.ndarray]:
        return self.weights[0] * self._slopes.slopes.astype(float), self.weights[0] * self._slopes.offsets

    @cached_property
    def _is_seen(self) -> np.ndarray:
        return np.unpackbits(self._slopes.seen).view(bool)

    def view_log_likelihoods(self, x: Vectors) -> np.ndarray:
        return linear_scores(self._known(x), self._slopes.slopes.astype(float), self._slopes.offsets)[:, None]


def linear_scores(x: Vectors, slopes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    scores = np.empty((x.shape[0], len(offsets)))
    for tile in x.tiles():
        np.matmul(x.values(tile).astype(float, copy=False), slopes, out=scores[tile])
    scores += offsets
    scores[~x.present] = 0.0
    return scores
