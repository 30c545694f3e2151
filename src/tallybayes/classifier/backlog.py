"""The scores of left-out rows, which a model keeps from one update to the next until it retunes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tallybayes.data.examples import Label, places_in
from tallybayes.records import FixedArray, require, stored

ABSENT = -1e4  # the log-prior of a class that the model lacked when it scored the row
NO_DENSITY = 1e300  # a model file holds no NaN
_LARGEST_SCORE = 6e4  # that float16 holds


class Scored(NamedTuple):
    """Rows that were scored by a model that had not learnt them. Each field has an entry for each row."""

    scores: np.ndarray  # rows × views × classes
    log_priors: np.ndarray  # rows × classes: the classes' shares of that model's rows
    truth: np.ndarray  # the place of the row's class
    weights: np.ndarray
    shares: np.ndarray  # how much of an independent example the row is: less than 1 among repeats
    densities: np.ndarray  # the mean log-density, by which novelty is judged, or NO_DENSITY
    held: np.ndarray  # the weight of that model's rows
    keys: np.ndarray  # a hash of the row and its label, by which it is found if it is forgotten

    @classmethod
    def joined(cls, pieces: Sequence[Scored]) -> Scored:
        return cls(*map(np.concatenate, zip(*pieces, strict=True)))

    @property
    def is_judged(self) -> np.ndarray:
        """Whether the model had the row's class."""
        return self.log_priors[np.arange(len(self.truth)), self.truth] > ABSENT

    def take(self, rows: np.ndarray | slice) -> Scored:
        return Scored(*(array[rows] for array in self))

    def compacted(self) -> Scored:
        """Return the same in a quarter of the space. Only differences between classes matter."""
        present = (self.log_priors > ABSENT)[:, None]
        top = np.where(present, self.scores, -np.inf).max(axis=2, keepdims=True)
        scores = np.where(present, self.scores - top, 0.0).clip(-_LARGEST_SCORE, 0.0)
        return self._replace(scores=scores.astype(np.float16), log_priors=self.log_priors.astype(np.float16))


@stored("backlog")
@dataclass(frozen=True)
class Backlog:
    """`Scored` rows, oldest first, with the classes that their columns stand for."""

    labels: tuple[Label, ...]
    arrays: tuple[FixedArray, ...]

    @classmethod
    def of(cls, labels: list[Label], scored: Scored) -> Backlog | None:
        return cls(tuple(labels), tuple(map(FixedArray, scored))) if len(scored.truth) else None

    @property
    def views(self) -> int:
        return int(self.arrays[0].values.shape[1])

    def numbered_as(self, labels: list[Label]) -> Scored:
        """Return the rows with a column for each of these classes, less the rows of any other class."""
        scored = Scored(*(array.values for array in self.arrays))
        if tuple(labels) == self.labels:
            return scored
        columns = places_in(self.labels, labels)
        truth = places_in(labels, self.labels)[scored.truth]
        scores = scored.scores[:, :, columns]
        scores[:, :, columns < 0] = 0.0
        log_priors = scored.log_priors[:, columns]
        log_priors[:, columns < 0] = ABSENT
        return scored._replace(scores=scores, log_priors=log_priors, truth=truth).take(truth >= 0)

    def validate(self) -> None:
        scores, log_priors, truth, weights, shares, densities, held, keys = (
            array.values for array in self.arrays
        )
        rows, _, classes = scores.shape
        require(
            log_priors.shape == (rows, classes)
            and classes == len(self.labels)
            and {array.shape for array in (truth, weights, shares, densities, held, keys)} == {(rows,)}
            and {array.dtype.kind for array in (scores, log_priors, weights, shares, densities, held)}
            == {"f"}
            and (truth.dtype.kind, keys.dtype.kind) == ("i", "u"),
            "the scores kept for retuning have the wrong shape",
        )
        require(
            ((truth >= 0) & (truth < classes) & (weights > 0) & (shares > 0)).all(),
            "the scores kept for retuning are out of range",
        )
