"""A text as one short vector, through which a shared covariance sees which terms occur together.

Each term is added to one feature, with a sign, both chosen by its hash (Weinberger and others, 2009). So no
list of terms is chosen or stored.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tallybayes.data.schema import TEXT, Batch, ColumnName, Schema
from tallybayes.encoders.base import Contributions, Encoder, Feature, InputType, Summary
from tallybayes.encoders.contributions import Cells
from tallybayes.encoders.terms import TermEncoder, hashed_space, named_cells, validate_space
from tallybayes.encoders.vectors import Sources, Vectors, summing_to, vectors_type
from tallybayes.kernels import kernel
from tallybayes.records import require, stored
from tallybayes.tokens.terms import Bag, TermSpace

LENGTH = 100  # of a row's vector, about
_SLOTS_A_SPACE = 1 << 17
_LARGEST = 127.0
_MULTIPLIER = 0x9E3779B97F4A7C15

U = np.uint64  # an unsigned index spares Numba its test for negative ones


@stored("sketch")
@dataclass(frozen=True)
class SketchEncoder(Encoder["Sketches"]):
    """It reads the first measure of each space, and shares the bags with the parts that count those terms."""

    column: ColumnName
    spaces: tuple[TermSpace, ...]
    scales: tuple[float, ...]  # the length that each space has in a vector, relative to the others
    width: int

    @property
    def reads(self) -> list[tuple[ColumnName, str]]:
        return [(self.column, TEXT)]

    @property
    def slots(self) -> int:
        return _SLOTS_A_SPACE * len(self.spaces)

    @property
    def gives(self) -> InputType:
        return vectors_type(self.width, self.slots)

    def encode(self, batch: Batch) -> Sketches:
        return Sketches(self, [encoder.encode(batch) for encoder in self._encoders])

    def feature_name(self, schema: Schema, feature: Feature) -> str:
        return self._encoders[0].feature_name(schema, feature)

    def summaries(self, schema: Schema) -> list[Summary]:
        return [{"name": self.feature_name(schema, f"terms together, {self.width:,} hashed features")}]

    def hashed(self, word_slots: int, ngram_slots: int) -> Self:
        return replace(
            self, spaces=tuple(hashed_space(space, word_slots, ngram_slots) for space in self.spaces)
        )

    def validate(self) -> None:
        require(0 < len(self.spaces) == len(self.scales) and min(self.scales) > 0, "a sketch is not valid")
        for space in self.spaces:
            validate_space(space)

    @cached_property
    def lengths(self) -> list[float]:
        """The length of each space's share of a vector."""
        return [LENGTH * scale / math.hypot(*self.scales) for scale in self.scales]

    @cached_property
    def _encoders(self) -> list[TermEncoder]:
        return [TermEncoder(self.column, space) for space in self.spaces]


@dataclass(frozen=True)
class Sketches(Vectors):
    encoder: SketchEncoder
    bags: list[Bag]
    kept: Sequence[np.ndarray] | None = None  # for each bag, whether each cell counts

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.bags[0].indptr) - 1, self.encoder.width

    def values(self, rows: slice) -> np.ndarray:
        sums = np.zeros((rows.stop - rows.start, self.encoder.width), np.float32)
        for bag, (features, amounts) in zip(self.bags, self._cells, strict=True):
            indptr = bag.indptr[rows.start : rows.stop + 1]
            _add_cells(int(indptr[-1] - indptr[0]), indptr, features, amounts, sums)
        np.rint(sums, out=sums)
        return sums.clip(-_LARGEST, _LARGEST, out=sums).astype(np.int8)

    def take(self, rows: np.ndarray) -> Self:
        assert self.kept is None
        return replace(self, bags=[bag.take(rows) for bag in self.bags])

    @property
    def present(self) -> np.ndarray:
        return self._placed[1]

    def sources(self) -> list[Sources]:
        groups = []
        for at, bag in enumerate(self.bags):
            slots = np.empty(len(bag.terms), np.int32)
            _find_slots(len(slots), bag.terms, bag.keys, at * _SLOTS_A_SPACE, slots)
            groups.append(Sources(bag.indptr, slots))
        return groups

    def only(self, kept: Sequence[np.ndarray]) -> Self:
        return replace(self, kept=kept)

    def hashes(self) -> np.ndarray:
        """Sum the keys of each row's terms in the first space. That is part of the model format."""
        bag = self.bags[0]
        sums = np.append(U(0), bag.keys[bag.terms].cumsum())
        return np.diff(sums[bag.indptr])

    def contributions(self, slopes: np.ndarray, totals: np.ndarray) -> Contributions:
        """Credit each term with its feature's slope, adjusted to add up."""
        names: list[str] = []
        by_bag = []
        for bag, (features, amounts) in zip(self.bags, self._cells, strict=True):
            cells = amounts.nonzero()[0]
            rows = np.arange(self.shape[0]).repeat(np.diff(bag.indptr))[cells]
            own_names, codes = named_cells(bag)
            by_bag.append((rows, codes[cells] + len(names), amounts[cells] * slopes[rows, features[cells]]))
            names += own_names
        rows, terms, effects = map(np.concatenate, zip(*by_bag, strict=True))
        return Cells(names, rows, terms, summing_to(totals, effects, rows))

    @property
    def _cells(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return self._placed[0]

    @cached_property
    def _placed(self) -> tuple[list[tuple[np.ndarray, np.ndarray]], np.ndarray]:
        """For each bag, its cells' features and signed amounts; and whether each row has any."""
        cells = []
        present = np.zeros(self.shape[0], bool)
        for at, (bag, length) in enumerate(zip(self.bags, self.encoder.lengths, strict=True)):
            kept = np.ones(len(bag.terms), bool) if self.kept is None else self.kept[at]
            features = np.empty(len(kept), np.int32)
            amounts = np.empty(len(kept), np.float32)
            hashes = bag.keys * U(_MULTIPLIER + 2 * at)
            _place_cells(
                4 * len(kept), *bag[:3], hashes, kept, length, self.encoder.width, features, amounts, present
            )
            cells.append((features, amounts))
        return cells, present


@kernel
def _find_slots(terms: np.ndarray, keys: np.ndarray, first: int, slots: np.ndarray) -> None:
    for cell in range(len(terms)):
        slots[cell] = (keys[U(terms[cell])] >> U(8)) % U(_SLOTS_A_SPACE) + U(first)


@kernel
def _place_cells(
    indptr: np.ndarray,
    terms: np.ndarray,
    measures: np.ndarray,
    hashes: np.ndarray,
    kept: np.ndarray,
    length: float,
    width: int,
    features: np.ndarray,
    amounts: np.ndarray,
    present: np.ndarray,
) -> None:
    for row in range(len(indptr) - 1):
        square = 0.0
        for cell in range(indptr[row], indptr[row + 1]):
            square += measures[U(cell), 0] ** 2 * kept[U(cell)]
        present[row] |= square > 0
        scale = length / math.sqrt(square) if square else 0.0
        for cell in range(indptr[row], indptr[row + 1]):
            mixed = hashes[U(terms[U(cell)])]
            features[U(cell)] = (mixed >> U(32)) * U(width) >> U(32)
            sign = 1.0 - 2.0 * (mixed >> U(31) & U(1))
            amounts[U(cell)] = measures[U(cell), 0] * scale * sign * kept[U(cell)]


@kernel
def _add_cells(indptr: np.ndarray, features: np.ndarray, amounts: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(sums)):
        for cell in range(indptr[row], indptr[row + 1]):
            sums[row, U(features[U(cell)])] += amounts[U(cell)]
