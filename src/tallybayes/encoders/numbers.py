"""A table's columns of numbers and dates, side by side."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tallybayes.data.matrices import NUMBERS
from tallybayes.data.schema import DATE, NUMBER, Batch, ColumnName, Schema
from tallybayes.encoders.base import Encoder, Feature, InputType, Summary
from tallybayes.kernels import kernel
from tallybayes.records import FixedArray, require, stored

_REACH = 100.0  # times the range of the middle four fifths of the distinct values
_A_CENTURY = 36_525.0
_LARGEST = 1e150


@stored("numbers")
@dataclass(frozen=True)
class NumberEncoder(Encoder[np.ndarray]):
    columns: tuple[str, ...]
    holds: str = NUMBERS  # or counts
    # Each column's least and greatest plausible value. A cell beyond them counts by the logarithm of its excess,
    # so that a mistyped one can't drown the others' spread, and can be forgotten.
    limits: FixedArray | None = None  # columns × 2

    @classmethod
    def limited(cls, columns: Sequence[str], sample: Batch) -> Self:
        """Make an encoder whose limits lie far outside the sample's usual values."""
        kinds = sample.schema.kinds
        limits = np.array([_limits(sample.numbers(name), kinds[name]) for name in columns])
        return cls(tuple(columns), NUMBERS, FixedArray(limits))

    @property
    def reads(self) -> list[tuple[ColumnName, str]]:
        return [(column, NUMBER) for column in self.columns]

    @property
    def gives(self) -> InputType:
        return InputType(self.holds, len(self.columns))

    def encode(self, batch: Batch) -> np.ndarray:
        values = batch.number_matrix(self.columns)
        if self.limits is not None:
            _compress(values.size, values, self.limits.values)
        return values

    def validate(self) -> None:
        if self.limits is not None:
            limits = self.limits.values
            fits = limits.shape == (len(self.columns), 2) and limits.dtype == float
            require(fits and (limits[:, 0] < limits[:, 1]).all(), "the numbers' limits are not valid")

    def feature_name(self, schema: Schema, feature: Feature) -> str:
        return feature if isinstance(feature, str) else self.columns[feature]

    def decode(self, schema: Schema, drawn: Any) -> dict[ColumnName, np.ndarray]:
        return dict(zip(self.columns, (drawn if self.holds == NUMBERS else drawn.toarray()).T, strict=True))

    def summaries(self, schema: Schema) -> list[Summary]:
        return [{"name": self.holds}]


def _limits(values: np.ndarray, kind: str) -> tuple[float, float]:
    values = np.sort(values[np.abs(values) < _LARGEST])
    distinct = np.unique(values)
    middle = float(values[(len(values) - 1) // 2]) if len(values) else 0.0
    outer = -(-len(distinct) // 10)
    inner = distinct[outer : len(distinct) - outer]
    spread = float(np.ptp(inner)) if len(inner) > 1 else max(abs(middle), 1.0)
    reach = _A_CENTURY if kind == DATE else max(_REACH * spread, 1e-9 * abs(middle))
    return middle - reach, middle + reach


@kernel
def _compress(values: np.ndarray, limits: np.ndarray) -> None:
    for row in range(len(values)):
        for column in range(values.shape[1]):
            value = values[row, column]
            excess = max(value - limits[column, 1], limits[column, 0] - value)
            if 0 < excess < _LARGEST:  # infinity is left for the likelihood to refuse
                unit = (limits[column, 1] - limits[column, 0]) / 2
                limit = limits[column, 1] if value > limits[column, 1] else limits[column, 0]
                values[row, column] = limit + math.copysign(unit * math.log1p(excess / unit), value - limit)
