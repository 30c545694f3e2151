"""What all tallies share: their interface, subtracting counts, and renumbering classes."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from tallybayes.errors import NotHeldError

Commit = Callable[[], None]  # carries out a removal that has been checked

_EXACT_GRID = float(1 << 20)
_ROUNDING = 1e-7


class Tally(Protocol):
    """Observed facts by class. It takes and gives fixed portions, which have a `renumbered` method."""

    def add(self, more: Any, /) -> None: ...

    def removal(self, less: Any, /) -> Commit:
        """Raise if `less` can't be taken away. Nothing changes until the result is called."""

    def renumber(self, places: np.ndarray, classes: int, /) -> None:
        """Class i becomes `places[i]`, in the same order. A class with no rows may be dropped, by -1."""

    def snapshot(self) -> Any:
        """All that is held, as one portion."""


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


def renumbered(array: np.ndarray, places: np.ndarray, classes: int) -> np.ndarray:
    """Move row i of a per-class array to `places[i]`, or drop it if that is -1. New rows are zero."""
    moved = np.zeros((classes, *array.shape[1:]), array.dtype)
    moved[places[places >= 0]] = array[places >= 0]
    return moved
