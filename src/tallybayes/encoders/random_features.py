"""A table's rows as random features, through which a linear model sees how columns act together.

Each feature reads a few columns. It projects them on a random direction, on which every category has a random
place, and is a tent function of the result: 127 at a random point, falling to 0 on both sides. All is in whole
numbers, so a row's features are the same in any batch and on any machine.
"""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from tallybayes.data.schema import CATEGORY, NUMBER, Batch, ColumnName, Schema
from tallybayes.encoders.base import Contributions, Encoder, Feature, InputType, Summary
from tallybayes.encoders.vectors import Sources, Vectors, summing_to, vectors_type
from tallybayes.kernels import kernel
from tallybayes.records import FixedArray, require, stored

_SLOTS = 1 << 16
VARIANCE = 1600.0  # about that of one feature
_PEAK = 127
_CATEGORY_SHIFT = 22  # leaves a place from -512 to 511
_INPUT_UNIT = 296  # the standard deviation of those places, which numbers are given too
_WEIGHT_UNIT = 100
_OUTPUT_SHIFT = 8
_FARTHEST = 4.0  # standard deviations
_COLUMNS_READ = (1, 2, 3, 3, 4, 4, 5, 6)
_CATEGORY_GAIN = 0.8
_OFFSET_SPREAD = 0.6
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

I32 = np.int32  # Numba widens arithmetic unless it is told not to, and would then not vectorise


@stored("random_scaling")
class Scaling(NamedTuple):
    """A number x is read as (asinh((x − median) / spread) − mean) / deviation, which tames long tails."""

    column: str
    median: float
    spread: float
    mean: float
    deviation: float

    @classmethod
    def of(cls, column: str, values: np.ndarray) -> Scaling:
        """Choose the scaling that standardises these values."""
        values = values[np.abs(values) < 1e150]
        median = float(np.median(values)) if len(values) else 0.0
        distances = np.abs(values[values != median] - median)
        if not len(distances):  # the column may vary later
            return cls(column, median, abs(median) or 1.0, 0.0, 1.0)
        spread = max(float(np.median(distances)), 1e-150)
        tamed = np.arcsinh((values - median) / spread)
        return cls(column, median, spread, float(tamed.mean()), max(float(tamed.std()), 0.25))


@stored("random_features")
@dataclass(frozen=True)
class RandomFeatureEncoder(Encoder["RandomFeatures"]):
    """The draws are stored, and not their seed, since NumPy may change its generators."""

    numbers: tuple[Scaling, ...]
    categories: tuple[str, ...]
    features: FixedArray  # int32: each feature's offset, and where its terms end
    terms: FixedArray  # int32: each term's column, multiplier and weight

    @classmethod
    def drawn(
        cls, numbers: Sequence[Scaling], categories: Sequence[str], relevance: np.ndarray, width: int
    ) -> Self:
        """Draw `width` features. A column of more `relevance`, the numbers' first, is read more often."""
        rng = np.random.default_rng(0)
        sizes = np.minimum(rng.choice(_COLUMNS_READ, width), len(relevance))
        # The largest of log p plus Gumbel noise are a sample without replacement.
        ranks = -(np.log(relevance) / 2 + rng.gumbel(size=(width, len(relevance))))
        columns = ranks.argsort(axis=1)[np.arange(len(relevance)) < sizes[:, None]]
        owners = np.arange(width).repeat(sizes)
        is_number = columns < len(numbers)
        weights = relevance[columns] ** 0.25
        weights /= np.sqrt(np.bincount(owners, weights**2))[owners]
        weights *= _WEIGHT_UNIT * np.where(is_number, rng.normal(size=len(columns)), _CATEGORY_GAIN)
        multipliers = np.where(is_number, 1, rng.integers(-(2**31), 2**31, len(columns)) | 1)
        offsets = rng.normal(size=width) * _OFFSET_SPREAD * _WEIGHT_UNIT * _INPUT_UNIT
        features = np.column_stack([offsets, sizes.cumsum()]).astype(np.int32)
        terms = np.column_stack([columns, multipliers, np.rint(weights)]).astype(np.int32)
        return cls(tuple(numbers), tuple(categories), FixedArray(features), FixedArray(terms))

    @property
    def reads(self) -> list[tuple[ColumnName, str]]:
        numbers: list[tuple[ColumnName, str]] = [(scaling.column, NUMBER) for scaling in self.numbers]
        return numbers + [(column, CATEGORY) for column in self.categories]

    @property
    def width(self) -> int:
        return len(self.features.values)

    @property
    def slots(self) -> int:
        return _SLOTS if self.categories else 0

    @property
    def gives(self) -> InputType:
        return vectors_type(self.width, self.slots)

    def encode(self, batch: Batch) -> RandomFeatures:
        numbers = batch.number_matrix(self._number_columns)
        keys = batch.category_matrix(self.categories).mapped(_key, np.int32)
        return RandomFeatures(self, np.ascontiguousarray(numbers.T), np.ascontiguousarray(keys.T))

    def feature_name(self, schema: Schema, feature: Feature) -> str:
        return feature if isinstance(feature, str) else self._names[feature]

    def summaries(self, schema: Schema) -> list[Summary]:
        return [{"name": f"columns together, {self.width:,} random features"}]

    def validate(self) -> None:
        features = self.features.values
        terms = self.terms.values
        is_sound = (
            features.dtype == terms.dtype == np.int32
            and (features.shape[1:], terms.shape[1:]) == ((2,), (3,))
            and ((features[:, 1] >= 0) & (features[:, 1] <= len(terms))).all()
            and (features[1:, 1] >= features[:-1, 1]).all()
            and ((terms[:, 0] >= 0) & (terms[:, 0] < len(self.reads))).all()
            and all(min(scaling.spread, scaling.deviation) > 0 for scaling in self.numbers)
        )
        require(is_sound, "the random features are not valid")

    def inputs(self, numbers: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Return columns × rows as the features read them: the standardised numbers, then the keys."""
        inputs = np.empty((len(numbers) + len(keys), keys.shape[1]), np.int32)
        inputs[len(numbers) :] = keys
        _standardise(4 * numbers.size, np.ascontiguousarray(numbers), self._scalings, inputs)
        return inputs

    @cached_property
    def _number_columns(self) -> tuple[str, ...]:
        return tuple(scaling.column for scaling in self.numbers)

    @cached_property
    def _names(self) -> list[str]:
        return [str(column) for column, _ in self.reads]

    @cached_property
    def _scalings(self) -> np.ndarray:
        return np.array([scaling[1:] for scaling in self.numbers]).reshape(-1, 4)


@dataclass(frozen=True)
class RandomFeatures(Vectors):
    merges_repeats = True

    encoder: RandomFeatureEncoder
    numbers: np.ndarray  # columns × rows
    keys: np.ndarray  # int32, columns × rows: a hash of each category, or 0 if it is missing

    @property
    def shape(self) -> tuple[int, int]:
        return self.keys.shape[1], self.encoder.width

    def values(self, rows: slice) -> np.ndarray:
        return self._expanded(self._inputs(rows))

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, numbers=self.numbers[:, rows], keys=self.keys[:, rows])

    @property
    def present(self) -> np.ndarray:
        has_category = np.any(self.keys, axis=0)
        return has_category if has_category.all() else np.any(self._filled, axis=0)

    def sources(self) -> list[Sources]:
        columns, rows = self.keys.shape
        return (
            [Sources(np.arange(rows + 1) * columns, self.keys.T.ravel() >> 8 & _SLOTS - 1)] if columns else []
        )

    def only(self, kept: Sequence[np.ndarray]) -> Self:
        if not kept or kept[0].all():
            return self
        return replace(self, keys=np.where(kept[0].reshape(-1, len(self.keys)).T, self.keys, 0))

    def hashes(self) -> np.ndarray:
        hashes = np.zeros(self.shape[0], np.uint64)
        numbers = np.where(self.numbers == self.numbers, self.numbers + 0.0, np.nan)  # one zero, and one NaN
        for column in (*numbers.view(np.uint64), *self.keys.view(np.uint32), np.uint64(1)):
            hashes += column
            hashes ^= hashes >> np.uint64(32)
            hashes *= _MULTIPLIER
        return hashes

    def contributions(self, slopes: np.ndarray, totals: np.ndarray) -> Contributions:
        """Credit each cell with what would change if it were missing, adjusted to add up."""
        inputs = self._inputs(slice(None))
        effects = np.empty(inputs.shape)
        whole = self._expanded(inputs)
        for column, cells in enumerate(inputs.copy()):
            inputs[column] = 0
            effects[column] = np.einsum("rd,rd->r", whole - self._expanded(inputs), slopes)
            inputs[column] = cells
        rows, columns = self._filled.T.nonzero()
        items = list(
            zip(columns.tolist(), summing_to(totals, effects[columns, rows], rows).tolist(), strict=True)
        )
        return [items[start:end] for start, end in pairwise(rows.searchsorted(np.arange(len(totals) + 1)))]

    @property
    def _filled(self) -> np.ndarray:
        return np.concatenate([self.numbers == self.numbers, self.keys != 0])

    def _inputs(self, rows: slice) -> np.ndarray:
        return self.encoder.inputs(self.numbers[:, rows], self.keys[:, rows])

    def _expanded(self, inputs: np.ndarray) -> np.ndarray:
        terms = self.encoder.terms.values
        out = np.empty((self.encoder.width, inputs.shape[1]), np.int8)
        _expand(
            len(terms) * inputs.shape[1], inputs, len(self.numbers), self.encoder.features.values, terms, out
        )
        return out.T


@lru_cache(1 << 16)
def _key(column: str, category: str) -> int:
    """Hash a category to an odd int32."""
    mixed = zlib.crc32(f"{column}\0{category}".encode(errors="replace")) * int(_MULTIPLIER) % 2**64
    return (mixed >> 32 | 1) - 2**31


@kernel
def _standardise(numbers: np.ndarray, scalings: np.ndarray, out: np.ndarray) -> None:
    for column in range(len(numbers)):
        median = scalings[column, 0]
        spread = scalings[column, 1]
        mean = scalings[column, 2]
        deviation = scalings[column, 3]
        for row in range(numbers.shape[1]):
            centred = (numbers[column, row] - median) / spread
            size = abs(centred)
            # This is asinh, less the care for tiny values that makes that slow. The result is rounded anyway.
            root = math.sqrt(size * size + 1) if size < 1e100 else size
            standard = (math.copysign(math.log(size + root), centred) - mean) / deviation
            standard = standard if standard == standard else 0.0  # a missing number is read as the mean
            out[column, row] = np.rint(min(max(standard, -_FARTHEST), _FARTHEST) * _INPUT_UNIT)


@kernel
def _expand(
    inputs: np.ndarray, numbers: int, features: np.ndarray, terms: np.ndarray, out: np.ndarray
) -> None:
    rows = inputs.shape[1]
    sums = np.empty(rows, np.int32)
    start = 0
    for feature in range(len(features)):
        offset = features[feature, 0]
        for row in range(rows):
            sums[row] = offset
        for term in range(start, features[feature, 1]):
            column = np.uint64(terms[term, 0])
            multiplier = terms[term, 1]
            weight = terms[term, 2]
            shift = I32(0 if terms[term, 0] < numbers else _CATEGORY_SHIFT)
            for row in range(rows):
                sums[row] += I32(I32(I32(inputs[column, row] * multiplier) >> shift) * weight)
        start = features[feature, 1]
        for row in range(rows):
            out[feature, row] = _PEAK - min(I32(abs(sums[row] >> _OUTPUT_SHIFT)), I32(_PEAK))
