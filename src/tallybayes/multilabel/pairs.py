"""The (row, label) pairs that a blend is tuned on."""

from dataclasses import dataclass

import numpy as np

from tallybayes.data.examples import Label, places_in, sorted_labels
from tallybayes.records import FixedArray, require, stored

_LIKELIEST = 10
_AT_RANDOM = 6


@stored("label_pairs")
@dataclass(frozen=True)
class Pairs:
    """Pairs that were scored by a model that had not learnt their rows. Each array has an entry for each pair.

    A row's pairs are together. They are its own labels, the likeliest others, and a few more that stand for the rest.
    """

    labels: tuple[Label, ...]
    ratios: FixedArray  # pairs × views
    places: FixedArray  # of the pair's label
    truth: FixedArray  # 1 if the row has the label
    weights: FixedArray  # how many pairs it stands for, times the row's weight
    starts: FixedArray  # 1 at each row's first pair

    @classmethod
    def chosen(
        cls,
        labels: list[Label],
        ratios: np.ndarray,
        guesses: np.ndarray,
        truth: np.ndarray,
        weights: np.ndarray,
    ) -> Pairs:
        """Choose among all pairs. `guesses` ranks each row's labels, and is minus infinity where one has no score."""
        count = len(labels)
        multiples = np.ones(truth.shape)
        if count > _LIKELIEST + _AT_RANDOM:
            is_likely = np.zeros(truth.shape, bool)
            np.put_along_axis(is_likely, guesses.argpartition(-_LIKELIEST)[:, -_LIKELIEST:], True, axis=1)
            rate = _AT_RANDOM / (count - _LIKELIEST)
            is_drawn = np.random.default_rng(len(truth)).random(truth.shape) < rate
            multiples = np.where(truth | is_likely, 1.0, is_drawn / rate)
        rows, places = ((multiples > 0) & (guesses > -np.inf)).nonzero()
        arrays: tuple[np.ndarray, ...] = (
            ratios[rows, :, places].clip(-1e30, 1e30).astype(np.float32),
            places.astype(np.int32),
            truth[rows, places].astype(np.uint8),
            multiples[rows, places] * weights[rows],
            (np.diff(rows, prepend=-1) > 0).astype(np.uint8),
        )
        return cls(tuple(labels), *map(FixedArray, arrays))

    @classmethod
    def joined(cls, pieces: list[Pairs]) -> Pairs:
        labels = sorted_labels(label for piece in pieces for label in piece.labels)
        places = [places_in(labels, piece.labels)[piece.places.values] for piece in pieces]

        def joined(name: str) -> FixedArray:
            return FixedArray(np.concatenate([getattr(piece, name).values for piece in pieces]))

        rest = map(joined, ("truth", "weights", "starts"))
        return cls(tuple(labels), joined("ratios"), FixedArray(np.concatenate(places)), *rest)

    @property
    def rows(self) -> int:
        return int(np.count_nonzero(self.starts.values))

    def validate(self) -> None:
        pairs, _ = self.ratios.values.shape
        places = self.places.values
        shapes = {array.values.shape for array in (self.places, self.truth, self.weights, self.starts)}
        require(
            shapes == {(pairs,)} and places.dtype.kind == "i",
            "the scores kept for retuning have the wrong shape",
        )
        is_sound = (places >= 0) & (places < len(self.labels)) & (self.weights.values > 0)
        require(
            is_sound.all() and self.starts.values[:1].all(), "the scores kept for retuning are out of range"
        )
