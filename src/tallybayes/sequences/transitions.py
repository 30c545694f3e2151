"""The tally of a chain: how often each class starts a sequence, follows another class, and ends one."""

import hashlib
from typing import NamedTuple

import numpy as np

from tallybayes.data.examples import Label, places_in, sorted_labels
from tallybayes.errors import DataError, NotHeldError
from tallybayes.records import require
from tallybayes.sequences.steps import Steps, bounds_of
from tallybayes.tally.arithmetic import Commit, remainder
from tallybayes.tally.stored import Arrays, check_arrays

MAX_STATES = 2000  # the counts, and the work on each row, grow as the square
_EDGE = -1  # as a line of the counts: a start, or an end
_MULTIPLIERS = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9], np.uint64)


class Transitions:
    """`counts[i, j]` is the weight of class j after class i. Its last row has the starts, its last column the ends.

    `patterns` has the weight of each sequence's run of labels, by a hash. It is how forgetting can refuse a piece
    of a sequence, which would take away a start or an end that belongs to another.
    """

    def __init__(self) -> None:
        self.labels: list[Label] = []
        self.counts = np.zeros((1, 1))
        self.patterns: dict[int, float] = {}

    def counts_for(self, labels: list[Label]) -> np.ndarray:
        """Return the counts with a line for each of these classes, and for no other."""
        places = np.append(places_in(labels, self.labels), len(labels))
        kept = places >= 0
        counts = np.zeros((len(labels) + 1, len(labels) + 1))
        counts[np.ix_(places[kept], places[kept])] = self.counts[np.ix_(kept, kept)]
        return counts

    def joint_labels(self, labels: list[Label]) -> list[Label]:
        """Return its classes and these, or raise if they would be too many."""
        labels = sorted_labels([*self.labels, *labels])
        if len(labels) > MAX_STATES:
            raise DataError(f"a sequence model takes at most {MAX_STATES:,} classes, not {len(labels):,}")
        return labels

    def add(self, more: Transitions) -> None:
        labels = self.joint_labels(more.labels)
        self._hold(labels, self.counts_for(labels) + more.counts_for(labels))
        for key, weight in more.patterns.items():
            self.patterns[key] = self.patterns.get(key, 0.0) + weight

    def prepare_subtraction(self, less: Transitions) -> Commit:
        """Raise if `less` can't be taken away. Nothing changes until the result is called."""
        labels = sorted_labels([*self.labels, *less.labels])
        held = np.array([self.patterns.get(key, 0.0) for key in less.patterns])
        try:
            weights = remainder(held, np.array(list(less.patterns.values())))
            counts = remainder(self.counts_for(labels), less.counts_for(labels))
        except NotHeldError:
            raise NotHeldError(
                "cannot forget sequences that the model does not hold: each must be whole and in order, with the"
                " labels and weights that it was learnt with"
            ) from None

        def commit() -> None:
            self._hold(labels, counts)
            for key, weight in zip(less.patterns, weights.tolist(), strict=True):
                self.patterns[key] = weight
                if not weight:
                    del self.patterns[key]

        return commit

    def to_arrays(self, labels: list[Label]) -> dict[str, np.ndarray]:
        """Return what a model file holds of them, for a classifier of these classes."""
        keys = np.fromiter(self.patterns, np.uint64, len(self.patterns))
        weights = np.fromiter(self.patterns.values(), float, len(keys))
        order = keys.argsort()
        return {"counts": self.counts_for(labels), "keys": keys[order], "weights": weights[order]}

    @classmethod
    def from_arrays(cls, arrays: Arrays, labels: list[Label]) -> Transitions:
        """Restore what `to_arrays` gave, or raise ValueError."""
        transitions = cls()
        check_arrays(arrays, transitions.to_arrays([]))
        require(arrays["counts"].shape == (len(labels) + 1,) * 2, "the transitions have the wrong shape")
        transitions._hold(labels, arrays["counts"])
        transitions.patterns = dict(zip(arrays["keys"].tolist(), arrays["weights"].tolist(), strict=True))
        return transitions

    def _hold(self, labels: list[Label], counts: np.ndarray) -> None:
        """Take these counts, without the classes that have none."""
        used = np.append(counts[:-1].any(axis=1) | counts[:, :-1].any(axis=0), True)
        self.labels = [label for label, is_used in zip(labels, used.tolist(), strict=False) if is_used]
        self.counts = counts[np.ix_(used, used)]


class Tail(NamedTuple):
    """What it takes to go on counting a sequence."""

    label: Label | None  # of its last row, unless that is a gap
    weight: float  # of its last row
    length: int
    pattern: int
    heaviest: float  # the largest weight of its rows, which is the weight of its pattern

    def ending(self) -> Transitions:
        """Return what the sequence adds by ending here."""
        ending = Transitions()
        if self.label is not None:
            ending.labels = [self.label]
            ending.counts = np.array([[0.0, self.weight], [0.0, 0.0]])
        if self.heaviest:
            ending.patterns = {self.pattern: self.heaviest}
        return ending


class Walk:
    """Counts transitions batch after batch. A link has the weight of the row that it leads to."""

    def __init__(self, tail: Tail | None = None) -> None:
        self.tail = tail
        self._counted = Transitions()

    def add(self, steps: Steps) -> None:
        if not len(steps.starts):
            return
        tail = self.tail
        if tail is not None and steps.starts[0]:
            self._counted.add(tail.ending())
            tail = None
        examples = steps.examples
        counted = steps.counted
        present = [examples.labels[code] for code in np.bincount(examples.codes[counted]).nonzero()[0]]
        more = Transitions()
        more.labels = more.joint_labels(
            present if tail is None or tail.label is None else [*present, tail.label]
        )
        codes = np.append(places_in(more.labels, examples.labels), _EDGE)[examples.codes]
        weights = np.where(counted, examples.weights, 0.0)
        bounds = bounds_of(steps.starts)
        firsts = bounds[:-1]
        lasts = bounds[1:] - 1
        sources = np.roll(codes, 1)
        sources[firsts] = _EDGE
        linked = np.roll(counted, 1)
        linked[firsts] = True
        positions = np.arange(len(codes)) - firsts.repeat(np.diff(bounds))
        if tail is not None:
            linked[0] = tail.label is not None
            sources[0] = _EDGE if tail.label is None else more.labels.index(tail.label)
            positions[: bounds[1]] += tail.length
        size = len(more.labels) + 1
        more.counts = link_counts(sources, codes, weights * linked, size)
        more.counts[:, _EDGE] += np.bincount(codes[lasts[:-1]] % size, weights[lasts[:-1]], size)
        patterns = np.add.reduceat(_hashes(more.labels, codes, positions) * counted, firsts)
        heaviest = np.maximum.reduceat(weights, firsts)
        if tail is not None:
            patterns[:1] += np.uint64(tail.pattern)
            heaviest[0] = max(heaviest[0], tail.heaviest)
        ended = heaviest[:-1].nonzero()[0]
        keys, places = np.unique(patterns[ended], return_inverse=True)
        more.patterns = dict(zip(keys.tolist(), np.bincount(places, heaviest[ended]).tolist(), strict=True))
        self._counted.add(more)
        label = more.labels[codes[-1]] if counted[-1] else None
        self.tail = Tail(
            label, float(weights[-1]), int(positions[-1]) + 1, int(patterns[-1]), float(heaviest[-1])
        )

    def finish(self) -> Transitions:
        """End the last sequence, and return all that was counted."""
        if self.tail is not None:
            self._counted.add(self.tail.ending())
        return self._counted


def link_counts(sources: np.ndarray, targets: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """Add up links as a square of this size, in which -1 is the last line."""
    cells = (sources % size).astype(np.int64) * size + targets % size
    return np.bincount(cells, weights, size * size).reshape(size, size)


def probabilities(counts: np.ndarray, alpha: float, ends: bool) -> np.ndarray:
    """Smooth each line of the counts into a distribution. Without `ends`, ending is free and takes no share."""
    smoothed = counts + alpha
    smoothed[slice(_EDGE if ends else 0, None), _EDGE] = 0.0  # no sequence is empty
    smoothed /= smoothed.sum(axis=1, keepdims=True)
    smoothed[slice(_EDGE if ends else 0, None), _EDGE] = 1.0
    return smoothed


def _hashes(labels: list[Label], codes: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Hash each row's label with its place in its sequence."""
    # 1, 1.0 and True are one class.
    names = [label if isinstance(label, str) else str(int(label)) for label in labels]
    digests = [hashlib.blake2b(name.encode(errors="surrogatepass"), digest_size=8).digest() for name in names]
    keys = np.frombuffer(b"".join(digests) + bytes(8), "<u8")
    mixed = keys[codes] + positions.astype(np.uint64) * _MULTIPLIERS[0]
    for multiplier in _MULTIPLIERS:
        mixed ^= mixed >> np.uint64(31)
        mixed *= multiplier
    return mixed ^ (mixed >> np.uint64(31))
