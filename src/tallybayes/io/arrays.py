"""Moving values in and out of Arrow through its buffers.

`pa.array`, `pa.scalar` and any compute call given a Python value import pandas where it is installed, which
takes longer than reading a small file. These helpers don't.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

NO_TEXT = pa.nulls(1, pa.string())[0]
NO_ROWS = np.empty(0, np.int64)


def from_python(values: Sequence[str | None]) -> pa.Array:
    encoded = [value.encode(errors="replace") if value else b"" for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    validity = _bitmap(np.array([value is not None for value in values], bool)) if None in values else None
    buffers = [validity, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    column = pa.Array.from_buffers(pa.large_string(), len(values), buffers)
    return column.cast(pa.string()) if offsets[-1] < 2**31 else column


def from_numpy(array: np.ndarray, missing: np.ndarray | None = None) -> pa.Array:
    """A one-dimensional array of numbers, booleans or times, null where `missing` is true."""
    data = _bitmap(array) if array.dtype == bool else pa.py_buffer(np.ascontiguousarray(array).view(np.uint8))
    validity = None if missing is None else _bitmap(~missing)
    return pa.Array.from_buffers(pa.from_numpy_dtype(array.dtype), len(array), [validity, data])


def mixed_array(texts: Sequence[str | None], values: Sequence[object]) -> pa.Array:
    """Make an array of `texts` in which the cells that were floats among `values` also keep their value.

    Spelt out, such a cell could be misread by the decimal mark of the strings around it.
    """
    numbers = np.array([value if isinstance(value, float) else np.nan for value in values], np.float64)
    if np.isnan(numbers).all():
        return from_python(texts)
    is_number = from_numpy((~np.isnan(numbers)).astype(np.int8))
    return pa.UnionArray.from_sparse(is_number, [from_python(texts), from_numpy(numbers)])


def to_numpy(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Numbers, booleans or timestamps, perhaps as a read-only view.

    A null becomes NaN (so integers with nulls become floats), False or NaT.
    """
    column = one_chunk(column)
    if pa.types.is_boolean(column.type):
        return to_numpy(pc.and_kleene(column, column.is_valid()).cast(pa.uint8())).view(bool)
    if pa.types.is_timestamp(column.type):
        dtype = np.dtype(f"datetime64[{column.type.unit}]")
        missing = np.array("NaT", "datetime64[s]")
    else:
        kind = "f" if pa.types.is_floating(column.type) else "i"
        kind = "u" if pa.types.is_unsigned_integer(column.type) else kind
        dtype = np.dtype(f"{kind}{column.type.byte_width}")
        missing = np.array(np.nan)
    if not len(column):
        return np.empty(0, dtype)
    values = np.frombuffer(column.buffers()[1], dtype, len(column), column.offset * dtype.itemsize)
    values.flags.writeable = False
    return np.where(to_numpy(column.is_valid()), values, missing) if column.null_count else values


def text_scalar(value: str) -> pa.Scalar:
    return from_python([value])[0]


def one_chunk(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    if column.num_chunks == 0:
        return pa.nulls(0, column.type)
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def text_offsets(column: pa.Array) -> np.ndarray:
    """Return where each cell of a `string` array starts in its buffer, and where the last ends."""
    if not len(column):
        return np.zeros(1, np.int32)
    return np.frombuffer(column.buffers()[1], np.int32, len(column) + 1, 4 * column.offset)


def text_buffer(column: pa.Array) -> pa.Buffer:
    """Return the cells of a `string` array, end to end."""
    data = column.buffers()[2]
    offsets = text_offsets(column)
    return pa.py_buffer(b"") if data is None else data[int(offsets[0]) : int(offsets[-1])]


def text_bytes(column: pa.Array) -> bytes:
    return text_buffer(column).to_pybytes()


def matches(column: pa.Array, pattern: str) -> np.ndarray:
    return to_numpy(pc.match_substring_regex(column, pattern))


def _bitmap(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))
