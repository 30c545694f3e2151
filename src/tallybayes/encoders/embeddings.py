"""Dense vectors as a discriminant's input: a text's embedding, or a table's column of vectors.

Beside a vector's own numbers stand the sizes of its projections on fixed directions, which let a linear model
tell how far apart two vectors are. All is rounded to whole numbers, so that tallies are exact.
"""

import hashlib
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from tallybayes.data.matrices import NUMBERS
from tallybayes.data.schema import TEXT, VECTOR, Batch, ColumnName, Schema
from tallybayes.embedding.source import MAX_WIDTH, Source
from tallybayes.encoders.base import Encoder, Feature, InputType, Summary
from tallybayes.encoders.vectors import DenseVectors, Vectors, vectors_type
from tallybayes.errors import ModelFileError
from tallybayes.records import FixedArray, require, stored

MEANING = "(meaning)"
_LARGEST = 127
_NUMBER_SPREAD = 24.0  # the standard deviation of a rounded number, up to the width below
_FULL_WIDTH = 384
_PROJECTION_SPREAD = 28.0
_FOLDED_VARIANCE = 1 - 2 / np.pi  # of the size of a standard normal number
_FEWEST_PROJECTIONS = 96
_STEADYING_ROWS = 5.0
_CHUNK_ROWS = 1024  # a few seconds of embedding, after which an interrupt is heard


def feature_count(width: int) -> int:
    """Return how many features vectors of so many numbers get."""
    return width + _projection_count(width)


def total_variance(width: int) -> float:
    """Return about what the variances of those features add up to."""
    return _length(width) ** 2 + _projection_count(width) * _FOLDED_VARIANCE * _PROJECTION_SPREAD**2


class KernelVectors(DenseVectors):
    """Rounded vectors, whose projections are made when they are needed."""

    @classmethod
    def of(cls, vectors: np.ndarray) -> Self:
        """Round vectors whose length is about 1."""
        rounded = np.rint(vectors * _length(vectors.shape[1]))
        return cls(rounded.clip(-_LARGEST, _LARGEST).astype(np.int8))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.array), feature_count(self.array.shape[1])

    def values(self, rows: slice) -> np.ndarray:
        numbers = self.array[rows]
        width = numbers.shape[1]
        # Whole numbers this small add up exactly in float32, in whichever order.
        sizes = np.abs(numbers.astype(np.float32) @ _directions(width))
        sizes *= np.float32(_PROJECTION_SPREAD / _length(width))
        return np.hstack([numbers, np.rint(np.minimum(sizes, _LARGEST)).astype(np.int8)])


@stored("embeddings")
@dataclass(frozen=True)
class EmbeddingEncoder(Encoder[Vectors]):
    """A text, as a sentence encoder's vector."""

    column: ColumnName
    source: Source

    @property
    def reads(self) -> list[tuple[ColumnName, str]]:
        return [(self.column, TEXT)]

    @property
    def gives(self) -> InputType:
        return vectors_type(feature_count(self.source.width))

    @property
    def most_chunk_rows(self) -> int:
        return _CHUNK_ROWS

    @property
    def sentence_encoder(self) -> Source:
        return self.source

    def using(self, source: Source) -> Self:
        return replace(self, source=source)

    def encode(self, batch: Batch) -> KernelVectors:
        return KernelVectors.of(self.source.embed(batch.schema.texts(batch.rows, self.column)))

    def feature_name(self, schema: Schema, feature: Feature) -> str:
        return MEANING if self.column is None else f"{self.column}: {MEANING}"

    def summaries(self, schema: Schema) -> list[Summary]:
        prefix = "" if self.column is None else f"{self.column}: "
        return [{"name": f"{prefix}meaning, by {self.source.description}"}]


@stored("embeddings_column")
@dataclass(frozen=True)
class VectorEncoder(Encoder[Vectors]):
    """A table's column of vectors, each number standardised."""

    column: str
    scaling: FixedArray  # each number's centre, and then its spread

    @classmethod
    def of(cls, column: str, vectors: np.ndarray) -> Self:
        """Choose the scaling that standardises these vectors."""
        known = np.ma.masked_invalid(vectors)
        rows = known.count(axis=0)
        centres = known.mean(axis=0).filled(0.0)
        variances = known.var(axis=0).filled(0.0)
        # A few rows say little of a number's own spread, and one that is constant now may vary later.
        usual = np.median(variances[variances > 0]) if variances.any() else np.mean(centres**2) or 1.0
        steadying = np.where(variances > 0, np.minimum(usual, 100 * variances), usual)
        variances = (rows * variances + _STEADYING_ROWS * steadying) / (rows + _STEADYING_ROWS)
        return cls(column, FixedArray(np.array([centres, np.sqrt(variances)])))

    @property
    def width(self) -> int:
        return self.scaling.values.shape[1]

    @property
    def reads(self) -> list[tuple[ColumnName, str]]:
        return [(self.column, VECTOR)]

    @property
    def gives(self) -> InputType:
        return vectors_type(feature_count(self.width))

    def encode(self, batch: Batch) -> KernelVectors:
        centres, spreads = self.scaling.values
        standard = (_vectors(batch, self.column, self.width) - centres) / (spreads * self.width**0.5)
        return KernelVectors.of(np.nan_to_num(standard, posinf=1e9, neginf=-1e9))

    def summaries(self, schema: Schema) -> list[Summary]:
        return [{"name": f"{self.column}: vectors of {self.width:,} numbers"}]

    def validate(self) -> None:
        scaling = self.scaling.values
        is_sound = scaling.ndim == 2 and len(scaling) == 2 and 0 < self.width <= MAX_WIDTH
        require(is_sound and (scaling[1] > 0).all(), "the vectors' scaling is not valid")


@stored("embeddings_numbers")
@dataclass(frozen=True)
class VectorNumberEncoder(Encoder[np.ndarray]):
    """A table's column of vectors, as plain numbers."""

    column: str
    width: int

    @property
    def reads(self) -> list[tuple[ColumnName, str]]:
        return [(self.column, VECTOR)]

    @property
    def gives(self) -> InputType:
        return InputType(NUMBERS, self.width)

    def encode(self, batch: Batch) -> np.ndarray:
        return _vectors(batch, self.column, self.width).astype(float)

    def decode(self, schema: Schema, drawn: np.ndarray) -> dict[ColumnName, np.ndarray]:
        return {self.column: drawn}

    def summaries(self, schema: Schema) -> list[Summary]:
        return [{"name": f"{self.column}: each number alone"}]


def _vectors(batch: Batch, column: str, width: int) -> np.ndarray:
    vectors = batch.schema.vectors(batch.rows, column)
    if vectors.shape[1] != width:  # compiled loops would read past the end
        raise ModelFileError(f"the model is damaged: its parts disagree on the length of column {column!r}")
    return vectors


def _length(width: int) -> float:
    return _NUMBER_SPREAD * min(width, _FULL_WIDTH) ** 0.5


def _projection_count(width: int) -> int:
    return max(3 * min(width, _FULL_WIDTH), _FEWEST_PROJECTIONS)


@lru_cache(8)
def _directions(width: int) -> np.ndarray:
    """Return width × projections of ±1: Hadamard matrices, whose columns are orthogonal, with rows flipped by a hash.

    Nothing is drawn or stored, so any two models with vectors of one width can merge.
    """
    size = 1 << (width - 1).bit_length()
    blocks, columns = np.divmod(np.arange(_projection_count(width)), size)
    digest = hashlib.shake_128(b"directions").digest(width * (int(blocks[-1]) + 1))
    flips = np.frombuffer(digest, np.uint8).reshape(width, -1)[:, blocks]
    parities = (np.bitwise_count(np.arange(width)[:, None] & columns) ^ flips) & 1
    return 1 - 2 * parities.astype(np.float32)
