"""A short hash of each whole row. The hash is part of the model format."""

import zlib
from dataclasses import dataclass

import numpy as np

from tallybayes.data.schema import CATEGORY, NUMBER, TEXT, Batch, ColumnName, Schema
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
    def of(cls, schema: Schema) -> "FingerprintEncoder":
        readable = [(column, kind) for column, kind in schema.readable if kind in (NUMBER, CATEGORY, TEXT)]
        words_of_categories = {(column, TEXT) for column, kind in readable if kind == CATEGORY}
        return cls(tuple(sorted(set(readable) - words_of_categories, key=str)))

    @property
    def reads(self) -> list[tuple[ColumnName, str]]:
        return list(self.columns)

    @property
    def gives(self) -> InputType:
        return FINGERPRINTS

    def encode(self, batch: Batch) -> np.ndarray:
        keys = np.zeros(len(batch.rows), np.uint64)
        for position, (column, kind) in enumerate(self.columns, 1):
            if column is None or kind == TEXT:
                tokens = batch.tokens(column)
                _add_tokens(len(tokens.keys), tokens.keys, tokens.rows, position, keys)
                continue
            if kind == NUMBER:
                values = batch.numbers(column) + 0.0  # as floats, with one zero
                ignored = _IGNORED_BITS
            else:
                codes, categories = batch.categories(column)
                values = np.array([*map(_category_number, categories), np.nan]).take(codes)
                ignored = 0
            _add_numbers(len(keys), values, values.view(np.uint64), ignored, position, keys)
        return keys >> U(64 - FINGERPRINT_BITS)


def _category_number(category: str) -> float:
    spelling = category.encode(errors="replace")
    return float(zlib.crc32(spelling) << 20 ^ zlib.adler32(spelling))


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


@kernel
def _add_numbers(values: np.ndarray, bits: np.ndarray, ignored: int, position: int, keys: np.ndarray) -> None:
    half = (U(1) << U(ignored)) >> U(1)
    for row in range(len(keys)):
        if values[row] == values[row]:
            keys[row] = _extended(_extended(keys[row], U(position)), (bits[row] + half) >> U(ignored))
