"""The tally of categories: how often each class has each value of each column."""

import json
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from tallybayes.kernels import kernel
from tallybayes.records import from_plain, require
from tallybayes.tally.arithmetic import impossible_removal, remainder, renumbered
from tallybayes.tally.stored import Arrays, array_fields, check_arrays, check_rows

Level = tuple[int, str | int | float | bool]  # a column's position, and a value in it

U = np.uint64  # an unsigned index spares Numba its test for negative ones


class LevelCounts(NamedTuple):
    """Holds only levels that some row has."""

    positions: dict[Level, int]  # into `counts`, in order
    counts: np.ndarray  # classes × levels
    rows: np.ndarray  # the weight of each class's rows

    @classmethod
    def empty(cls) -> LevelCounts:
        return cls({}, np.zeros((0, 0)), np.zeros(0))

    @classmethod
    def of(cls, levels: Sequence[Level], counts: np.ndarray, rows: np.ndarray) -> LevelCounts:
        used = np.asarray(counts.any(axis=0))
        kept = list(compress(levels, used.tolist()))
        return cls(dict(zip(kept, range(len(kept)), strict=True)), counts[:, used], rows)

    def plus(self, more: LevelCounts) -> LevelCounts:
        if not self.rows.any():
            return more
        positions = self.positions
        if new := [level for level in more.positions if level not in positions]:
            positions = positions | {level: len(positions) + at for at, level in enumerate(new)}
        counts = np.zeros((len(self.rows), len(positions)))
        counts[:, : len(self.positions)] = self.counts
        counts[:, [positions[level] for level in more.positions]] += more.counts
        return LevelCounts(positions, counts, self.rows + more.rows)

    def minus(self, less: LevelCounts) -> LevelCounts:
        if not less.positions.keys() <= self.positions.keys():
            raise impossible_removal()
        places = [self.positions[level] for level in less.positions]
        counts = self.counts.copy()
        rows = remainder(self.rows, less.rows)
        counts[:, places] = remainder(counts[:, places], less.counts)
        if counts[rows == 0].any():
            raise impossible_removal()
        return LevelCounts.of(list(self.positions), counts, rows)

    def renumbered(self, places: np.ndarray, classes: int) -> LevelCounts:
        return LevelCounts(
            self.positions, renumbered(self.counts, places, classes), renumbered(self.rows, places, classes)
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        levels = json.dumps(list(self.positions), ensure_ascii=False).encode(errors="surrogatepass")
        return array_fields(self) | {"levels": np.frombuffer(levels, np.uint8)}

    def from_arrays(self, arrays: Arrays, class_weights: np.ndarray) -> LevelCounts:
        check_arrays(arrays, self.to_arrays())
        check_rows(arrays["rows"], class_weights)
        levels = from_plain(json.loads(arrays["levels"].tobytes()), tuple[Level, ...], {})
        positions = {level: place for place, level in enumerate(levels)}
        require(len(positions) == len(levels), "a category is listed twice")
        require(
            arrays["counts"].shape == (len(class_weights), len(levels)), "the counts have the wrong shape"
        )
        return LevelCounts(positions, arrays["counts"], arrays["rows"])


def count_levels(
    codes: np.ndarray,
    offsets: np.ndarray,
    levels: Sequence[Level],
    labels: np.ndarray,
    weights: np.ndarray,
    classes: int,
) -> LevelCounts:
    """Cell (i, j) is `levels[offsets[j] + codes[i, j]]`, or missing if its code is negative."""
    counts = np.zeros((classes, len(levels)))
    _count(codes.size, codes, offsets, labels, weights, counts)
    return LevelCounts.of(levels, counts, np.bincount(labels, weights, classes))


@kernel
def _count(
    codes: np.ndarray, offsets: np.ndarray, labels: np.ndarray, weights: np.ndarray, counts: np.ndarray
) -> None:
    for row in range(len(codes)):
        label = U(labels[row])
        weight = weights[row]
        for column in range(codes.shape[1]):
            if codes[row, column] >= 0:
                counts[label, U(offsets[column] + codes[row, column])] += weight
