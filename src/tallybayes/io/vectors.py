"""Columns whose cells are equal-length lists of numbers, stored as lists or written out like `[0.5, 1]`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallybayes.io.arrays import NO_TEXT, from_numpy, matches, one_chunk, to_numpy
from tallybayes.io.errors import CellError, shown

_NUMBER = r"([-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|null|none)"
_WRITTEN = rf"(?i)^\[\s*({_NUMBER}([,\s]+{_NUMBER})*\s*)?\]$"
_BLANK = r"^(\[\s*\])?$"
_USUAL_SHARE = 0.9  # of the lists, that must have one length for the others to be mistakes
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def vector_length(column: pa.Array) -> int:
    """Return how many numbers a column's vectors have, or 0 if it doesn't hold vectors."""
    cells = column.drop_null()
    if _is_text(cells.type):
        if not matches(cells[:20], r"^\s*\[").any():  # the usual answer, quickly
            return 0
        cells = pc.utf8_trim_whitespace(cells)
        cells = cells.filter(from_numpy(~matches(cells, _BLANK)))
        is_written = matches(cells, _WRITTEN)
        if not len(cells) or is_written.mean() < _USUAL_SHARE:
            return 0
        cells = _parsed(cells.filter(from_numpy(is_written)))
    if not _is_list_of_numbers(cells.type):
        return 0
    counts = np.bincount(to_numpy(pc.list_value_length(cells)), minlength=2)
    counts[0] = 0
    return int(counts.argmax()) if counts.max() >= _USUAL_SHARE * counts.sum() else 0


def read_vectors(column: pa.Array, length: int) -> pa.Array:
    """Return lists of so many float32, with NaN for missing numbers. An empty list is a missing vector."""
    if _is_text(column.type):
        column = _parsed(column)
    values = np.full((len(column), length), np.nan, np.float32)
    if column.null_count < len(column):
        if not _is_list_of_numbers(column.type):
            row = int(to_numpy(column.is_valid()).argmax())
            raise CellError(f"{shown(column[row])} is not a list of numbers", row)
        lengths = np.nan_to_num(to_numpy(pc.list_value_length(column)))
        if (wrong := (lengths != 0) & (lengths != length)).any():
            row = int(wrong.argmax())
            raise CellError(
                f"the list has {int(lengths[row]):,} numbers, but the column's have {length:,}", row
            )
        numbers = column.flatten().cast(pa.float32(), safe=False)
        values[lengths != 0] = to_numpy(numbers).reshape(-1, length)
    if (infinite := np.isinf(values).any(axis=1)).any():
        raise CellError("the list has a number that is infinite, or too large", int(infinite.argmax()))
    return pa.FixedSizeListArray.from_arrays(from_numpy(values.ravel()), length)


def vectors_of(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Return what `read_vectors` made, as rows × numbers."""
    return to_numpy(one_chunk(column).flatten()).reshape(len(column), column.type.list_size)


def hash_vectors(vectors: np.ndarray) -> np.ndarray:
    """Return 64 bits for each row of float32, which are 0 if all its numbers are missing."""
    bits = (vectors + np.float32(0)).view(np.uint32).astype(np.uint64)  # adding makes -0.0 zero
    mixed = (bits + (np.arange(1, vectors.shape[1] + 1, dtype=np.uint64) << np.uint64(32))) * _MULTIPLIER
    mixed = (mixed ^ mixed >> np.uint64(29)) * _MULTIPLIER
    return mixed.sum(axis=1, where=vectors == vectors)


def _parsed(column: pa.Array) -> pa.Array:
    cells = pc.utf8_trim_whitespace(column)
    cells = pc.if_else(from_numpy(matches(cells, _BLANK)), NO_TEXT, cells)
    if (wrong := to_numpy(cells.is_valid()) & ~matches(cells, _WRITTEN)).any():
        row = int(wrong.argmax())
        raise CellError(f"{shown(column[row])} is not a list of numbers", row)
    cells = pc.replace_substring_regex(pc.utf8_trim(cells, "[] \t\r\n"), r"(?i)null|none", "nan")
    cells = pc.replace_substring(cells, ",", " ")
    return pc.ascii_split_whitespace(cells).cast(pa.list_(pa.float64()))


def _is_text(arrow_type: pa.DataType) -> bool:
    return arrow_type in (pa.string(), pa.large_string())


def _is_list_of_numbers(arrow_type: pa.DataType) -> bool:
    is_list = isinstance(arrow_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_null)
    return is_list and any(is_kind(arrow_type.value_type) for is_kind in kinds)
