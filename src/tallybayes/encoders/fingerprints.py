"""A short hash of each whole row. The hash is part of the model format."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from hashlib import blake2b

import numpy as np

from tallybayes.data.schema import CATEGORY, NUMBER, TEXT, VECTOR, Batch, ColumnName, Schema
from tallybayes.encoders.base import Encoder, InputType
from tallybayes.kernels import helper, kernel
from tallybayes.records import stored
from tallybayes.tally.fingerprints import FINGERPRINT_BITS

FINGERPRINTS = InputType("fingerprints", None)

U = np.uint64
_MULTIPLIER = U(0x9E3779B97F4A7C15)
# Two readers may parse one decimal into neighbouring floats, so only about nine digits are compared.
_IGNORED_BITS = 24


@stored("fingerprints")
@dataclass(frozen=True)
class FingerprintEncoder(Encoder[np.ndarray]):
    """Rows of the same tokens, categories and numbers get the same key. An empty row's is 0."""

    columns: tuple[tuple[ColumnName, str], ...]

    @classmethod
    def of(cls, schema: Schema) -> FingerprintEncoder:
        readable = [read for read in schema.readable if read[1] in (NUMBER, CATEGORY, TEXT, VECTOR)]
        words_of_categories = {(column, TEXT) for column, kind in readable if kind == CATEGORY}
        # In the schema's order, as other encoders have them, so that all share a batch's matrices.
        order: dict[ColumnName, int] = {column: at for at, column in enumerate(schema.kinds)}
        return cls(tuple(sorted(set(readable) - words_of_categories, key=lambda read: order.get(read[0], 0))))

    @property
    def reads(self) -> list[tuple[ColumnName, str]]:
        return list(self.columns)

    @property
    def gives(self) -> InputType:
        return FINGERPRINTS

    def encode(self, batch: Batch) -> np.ndarray:
        numbers, categories, texts = self._by_kind
        keys = np.zeros(len(batch.rows), np.uint64)
        if numbers:
            values = batch.number_matrix(numbers)
            _add_numbers(values.size, values, values.view(np.uint64), keys)
        if categories:
            keys += batch.category_matrix(categories).mapped(_category_hash, np.uint64).sum(axis=1)
        for position, column in enumerate(texts, 1):
            tokens = batch.tokens(column)
            _add_tokens(len(tokens.keys), tokens.keys, tokens.rows, position, keys)
        for column, kind in self.columns:
            if kind == VECTOR:
                from tallybayes.io.vectors import hash_vectors  # loads Arrow

                keys = keys * _MULTIPLIER + hash_vectors(batch.schema.vectors(batch.rows, str(column)))
        return keys >> U(64 - FINGERPRINT_BITS)

    @cached_property
    def _by_kind(self) -> tuple[tuple[str, ...], tuple[str, ...], list[ColumnName]]:
        numbers = tuple(str(column) for column, kind in self.columns if kind == NUMBER)
        categories = tuple(str(column) for column, kind in self.columns if kind == CATEGORY)
        return numbers, categories, [column for column, kind in self.columns if kind == TEXT]


@lru_cache(1 << 16)
def _category_hash(column: str, category: str) -> int:
    digest = blake2b(f"{column}\0{category}".encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, "little")


@helper
def _extended(key: np.uint64, value: np.uint64) -> np.uint64:
    key = (key ^ value) * _MULTIPLIER
    return (key ^ (key >> U(29))) * _MULTIPLIER


@kernel
def _add_tokens(token_keys: np.ndarray, rows: np.ndarray, position: int, keys: np.ndarray) -> None:
    for row in range(len(keys)):
        key = keys[row]
        for token in range(rows[row, 0], rows[row, 1]):
            key = _extended(key + U(position), token_keys[U(token)])
        keys[row] = key


# A row's cells are hashed apart and summed, so that the processor can work on several at once.


@kernel
def _add_numbers(values: np.ndarray, bits: np.ndarray, keys: np.ndarray) -> None:
    half = U(1) << U(_IGNORED_BITS - 1)
    for row in range(len(keys)):
        key = U(0)
        for column in range(values.shape[1]):
            value = values[row, column]
            rounded = (bits[row, column] + half) >> U(_IGNORED_BITS) if value != 0 else U(0)  # one zero
            key += _extended(U(column + 1) << U(40), rounded) if value == value else U(0)
        keys[row] += key
