"""An array or sparse matrix, as it is."""

from dataclasses import dataclass

import numpy as np

from tallybayes.data.levels import Levels, encode_levels
from tallybayes.data.matrices import CATEGORIES, COUNTS, Sparse
from tallybayes.data.schema import Batch, ColumnName, Schema
from tallybayes.encoders.base import Encoder, Feature, InputType, Summary
from tallybayes.records import stored

_NUMBER_TYPES = (np.dtype(np.float64), np.dtype(np.float32))
_COUNT_TYPES = (*_NUMBER_TYPES, np.dtype(np.int64))
_INDEX_TYPES = (np.dtype(np.int64), np.dtype(np.int32))


@stored("matrix")
@dataclass(frozen=True)
class MatrixEncoder(Encoder[np.ndarray | Sparse | Levels]):
    holds: str  # numbers, counts or categories
    width: int

    @property
    def reads(self) -> list[tuple[ColumnName, str]]:
        return [(None, f"{self.width} {self.holds}")]

    @property
    def gives(self) -> InputType:
        return InputType(self.holds, self.width)

    def encode(self, batch: Batch) -> np.ndarray | Sparse | Levels:
        rows = batch.rows
        if type(rows) is Sparse:
            if self.holds == COUNTS:
                indices = _typed(rows.indices, _INDEX_TYPES)
                return Sparse(rows.indptr, indices, _typed(rows.data, _COUNT_TYPES), self.width)
            rows = rows.to_scipy().toarray()  # a chunk at a time, never the whole
        return encode_levels(rows) if self.holds == CATEGORIES else _typed(rows, _NUMBER_TYPES)

    def feature_name(self, schema: Schema, feature: Feature) -> str:
        return feature if isinstance(feature, str) else schema.column_name(feature)

    def decode(self, schema: Schema, drawn: object) -> dict[ColumnName, object]:
        return {None: drawn}

    def summaries(self, schema: Schema) -> list[Summary]:
        return [{"name": name} for name in (schema.kinds if self.holds == CATEGORIES else [self.holds])]


def _typed(values: np.ndarray, types: tuple[np.dtype, ...]) -> np.ndarray:
    """Make an array C-ordered, and of one of the types that loops are compiled for."""
    return np.ascontiguousarray(values, values.dtype if values.dtype in types else types[0])
