"""A table's columns of numbers and dates, side by side."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tallybayes.data.matrices import NUMBERS
from tallybayes.data.schema import NUMBER, Batch, ColumnName, Schema
from tallybayes.encoders.base import Encoder, Feature, InputType, Summary
from tallybayes.records import stored


@stored("numbers")
@dataclass(frozen=True)
class NumberEncoder(Encoder[np.ndarray]):
    columns: tuple[str, ...]
    holds: str = NUMBERS  # or counts

    @property
    def reads(self) -> list[tuple[ColumnName, str]]:
        return [(column, NUMBER) for column in self.columns]

    @property
    def gives(self) -> InputType:
        return InputType(self.holds, len(self.columns))

    def encode(self, batch: Batch) -> np.ndarray:
        return np.ascontiguousarray(np.array([batch.numbers(column) for column in self.columns]).T)

    def feature_name(self, schema: Schema, feature: Feature) -> str:
        return feature if isinstance(feature, str) else self.columns[feature]

    def decode(self, schema: Schema, drawn: Any) -> dict[ColumnName, np.ndarray]:
        return dict(zip(self.columns, (drawn if self.holds == NUMBERS else drawn.toarray()).T, strict=True))

    def summaries(self, schema: Schema) -> list[Summary]:
        return [{"name": self.holds}]
