"""What all tallies share: their interface, subtracting counts, and renumbering classes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Protocol, Self

import numpy as np

from tallybayes.errors import NotHeldError, TallyError
from tallybayes.kernels import kernel

Commit = Callable[[], None]  # carries out a removal that has been checked

_EXACT_GRID = float(1 << 20)
_ROUNDING = 1e-7
_OBJECT_BYTES = 64
_MOST_MEMBERS = 64


class Stats(Protocol):
    """Sufficient statistics of some rows, by class. They are never changed in place."""

    def renumbered(self, places: np.ndarray, classes: int, /) -> Self:
        """Move class i to `places[i]`, among so many classes. A class with no rows may be dropped, by -1."""


class Tally[Kind: Stats](ABC):
    """A running total of statistics."""

    @abstractmethod
    def add(self, more: Kind, /) -> None: ...

    @abstractmethod
    def prepare_subtraction(self, less: Kind, /) -> Commit:
        """Raise if `less` can't be taken away. Nothing changes until the result is called."""

    @abstractmethod
    def renumber(self, places: np.ndarray, classes: int, /) -> None:
        """Move the classes as `Stats.renumbered` does, keeping their order."""

    @abstractmethod
    def snapshot(self) -> Kind:
        """Return all that is held."""

    @abstractmethod
    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return what a model file holds of it."""

    @abstractmethod
    def restore(self, arrays: Mapping[str, np.ndarray], class_weights: np.ndarray, /) -> None:
        """Fill an empty tally from a model file. Raise ValueError unless a kernel can trust the arrays."""

    @property
    def bytes_used(self) -> int:
        """The memory that hashing the vocabulary would bound."""
        return 0


def stats_bytes(stats: object) -> int:
    """Return about how much memory statistics take."""
    if isinstance(stats, np.ndarray):
        return stats.nbytes
    if isinstance(stats, list | dict) and len(stats) > _MOST_MEMBERS:  # labels or categories
        return _OBJECT_BYTES * len(stats)
    members = stats if isinstance(stats, tuple | list) else getattr(stats, "__dict__", {}).values()
    return _OBJECT_BYTES + sum(map(stats_bytes, members))


def impossible_removal() -> NotHeldError:
    return NotHeldError(
        "cannot forget rows that the model does not hold: check that they were learnt, with these labels"
        " and weights, and have not been forgotten already"
    )


def remainder(held: np.ndarray, removed: np.ndarray) -> np.ndarray:
    """`held - removed`, where the dust left by fractional weights is zero and less than zero is refused."""
    left = held - removed
    small = np.abs(left) <= _ROUNDING * held
    if small.any():
        scaled = left[small] * _EXACT_GRID
        left[small] *= scaled == np.rint(scaled)  # exact arithmetic leaves no dust
    if (left < 0).any():
        raise impossible_removal()
    return left


def by_label(labels: np.ndarray, classes: int) -> np.ndarray:
    """The rows in order of class."""
    return (labels.astype(np.uint16) if classes < 1 << 16 else labels).argsort(kind="stable")  # a radix sort


@kernel
def add_rows(x: np.ndarray, labels: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    """Add each weighted row to its class's sums."""
    for row in range(len(x)):
        label = np.uint64(labels[row])
        weight = weights[row]
        for column in range(x.shape[1]):
            sums[label, column] += weight * x[row, column]


def renumbered(array: np.ndarray, places: np.ndarray, classes: int) -> np.ndarray:
    """Move row i of a per-class array to `places[i]`, or drop it if that is -1. New rows are zero."""
    moved = np.zeros((classes, *array.shape[1:]), array.dtype)
    moved[places[places >= 0]] = array[places >= 0]
    return moved


def compact_error() -> TallyError:
    return TallyError(
        "this model is compact: it only predicts and explains, and can't learn, forget, merge, retune, or score or"
        " draw rows. Use the model that it was made from"
    )
