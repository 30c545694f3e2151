"""The tally for statistics that are small or dense, and so are replaced whole."""

from typing import Protocol, Self

import numpy as np

from tallybayes.tally.arithmetic import Commit, Stats, Tally
from tallybayes.tally.stored import Arrays


class DenseStats(Stats, Protocol):
    def plus(self, more: Self, /) -> Self: ...

    def minus(self, less: Self, /) -> Self: ...

    def to_arrays(self) -> dict[str, np.ndarray]: ...

    def from_arrays(self, arrays: Arrays, class_weights: np.ndarray, /) -> Self:
        """Restore statistics like these empty ones, or raise ValueError."""


class DenseTally[Kind: DenseStats](Tally[Kind]):
    def __init__(self, empty: Kind) -> None:
        self.value = empty

    def add(self, more: Kind) -> None:
        self.value = self.value.plus(more)

    def prepare_subtraction(self, less: Kind) -> Commit:
        left = self.value.minus(less)
        return lambda: setattr(self, "value", left)

    def renumber(self, places: np.ndarray, classes: int) -> None:
        self.value = self.value.renumbered(places, classes)

    def snapshot(self) -> Kind:
        return self.value

    def to_arrays(self) -> dict[str, np.ndarray]:
        return self.value.to_arrays()

    def restore(self, arrays: Arrays, class_weights: np.ndarray) -> None:
        self.add(self.value.from_arrays(arrays, class_weights))
