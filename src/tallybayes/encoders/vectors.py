"""Rows as long vectors of numbers, which are made a few at a time and only when they are needed."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from tallybayes.encoders.base import Contributions, InputType
from tallybayes.tokens import scan

_TILE_CELLS = 1 << 18


def vectors_type(width: int, slots: int = 0) -> InputType:
    """Return the type of vectors of so many features, whose sources are hashed into so many slots."""
    return InputType("vectors", (width, slots))


class Sources(NamedTuple):
    """Hashes of the categories or terms that vectors are made from: row i has `slots[indptr[i]:indptr[i + 1]]`."""

    indptr: np.ndarray  # int64
    slots: np.ndarray  # int32


class Vectors(ABC):
    """Rows × features, all finite and of modest size. Tallies of whole numbers are exact, and of int8 quickest."""

    merges_repeats: ClassVar[bool] = False  # whether finding equal rows costs far less than counting them

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @abstractmethod
    def values(self, rows: slice, /) -> np.ndarray:
        """Make some of the rows."""

    @abstractmethod
    def take(self, rows: np.ndarray, /) -> Self: ...

    @property
    @abstractmethod
    def present(self) -> np.ndarray:
        """Whether each row holds anything. One that doesn't is evidence for no class."""

    def sources(self) -> list[Sources]:
        """Return what the rows are made from, in groups that share no slot."""
        return []

    def only(self, kept: Sequence[np.ndarray], /) -> Self:
        """Return the rows as they would be with only some of their sources, marked for each group."""
        return self

    def hashes(self) -> np.ndarray:
        """Return 64 bits for each row, which are equal for equal rows."""
        keys = np.zeros(self.shape[0], np.uint64)
        for tile in self.tiles():
            data = np.ascontiguousarray(self.values(tile) + 0).view(np.uint8)  # adding makes -0.0 zero
            starts = np.arange(len(data)) * data.shape[1]
            scan.hash_rows(data.size, data.ravel(), starts, starts + data.shape[1], keys[tile])
        return keys

    def contributions(self, slopes: np.ndarray, totals: np.ndarray, /) -> Contributions:
        """Split each row's total by feature. It is linear in the row's values, with the row's own `slopes`."""
        return [[(0, total)] for total in totals.tolist()]

    def tiles(self) -> Iterator[slice]:
        """Cut the rows into pieces that stay in the processor's cache."""
        rows, width = self.shape
        step = max(_TILE_CELLS // width, 1)
        return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


@dataclass(frozen=True)
class DenseVectors(Vectors):
    """Vectors that are made already. A row of zeros is a missing one."""

    array: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return self.array.shape

    def values(self, rows: slice) -> np.ndarray:
        return self.array[rows]

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.array[rows])

    @property
    def present(self) -> np.ndarray:
        return np.any(self.array, axis=1)


def summing_to(totals: np.ndarray, amounts: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Adjust amounts, each in proportion to its size, so that those of each row add up to the row's total."""
    sizes = np.abs(amounts) + 1e-12
    lacking = totals - np.bincount(rows, amounts, len(totals))
    return amounts + lacking[rows] * sizes / np.bincount(rows, sizes, len(totals))[rows]
