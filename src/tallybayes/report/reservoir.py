"""A seeded sample of a stream of rows, in their order."""

from collections.abc import Callable

import numpy as np

from tallybayes.data.examples import Examples

Locate = Callable[[int], tuple[int, str]]  # from a batch's row to its number among all rows, and its place


class Reservoir:
    def __init__(self, most: int) -> None:
        self._most = most
        self._rng = np.random.default_rng(0)
        self._pieces: list[Examples] = []
        self._keys = np.zeros(0)  # the rows with the lowest are kept
        self.places: list[tuple[int, str]] = []  # if each batch came with a way to locate its rows

    def add(self, batch: Examples, locate: Locate | None = None) -> None:
        held = len(self._keys)
        keys = np.append(self._keys, self._rng.random(len(batch.codes)))
        kept = np.sort(keys.argsort()[: self._most])
        self._pieces.append(batch)
        if len(keys) > self._most:
            self._pieces = [self.examples.take(kept)]
        if locate:
            self.places = [self.places[row] if row < held else locate(row - held) for row in kept.tolist()]
        self._keys = keys[kept]

    @property
    def examples(self) -> Examples:
        return Examples.joined(self._pieces)
