"""Statistics as named arrays, and back. Kernels trust a tally, so all that is read must be checked."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tallybayes.records import require

Arrays = Mapping[str, np.ndarray]
_LARGEST = 1e300


def array_fields(stats: NamedTuple) -> dict[str, np.ndarray]:
    """Return the fields that are arrays, by name."""
    return {name: value for name, value in stats._asdict().items() if isinstance(value, np.ndarray)}


def check_arrays(arrays: Arrays, like: Arrays, signed: Sequence[str] = ()) -> None:
    """Require the names, types and dimensions of `like`, and finite values, negative only if `signed`."""
    require(arrays.keys() == like.keys(), "a tally lacks an array")
    for name, array in arrays.items():
        require(
            (array.dtype, array.ndim) == (like[name].dtype, like[name].ndim), f"{name} has the wrong type"
        )
        if array.size and array.dtype.kind != "u":
            lowest = -_LARGEST if name in signed else 0
            require(lowest <= float(array.min()) and float(array.max()) < _LARGEST, f"{name} is out of range")


def check_rows(rows: np.ndarray, class_weights: np.ndarray) -> None:
    """Require that a tally has counted the classifier's own rows."""
    require(rows.shape == class_weights.shape and np.allclose(rows, class_weights), "the tallies disagree")


def pack_integers(name: str, values: np.ndarray) -> dict[str, np.ndarray]:
    """Store whole numbers, 0 or more, in the bytes that most of them need.

    A number that doesn't fit is marked by the largest that does, and follows whole in a second array.
    """
    values = np.ascontiguousarray(values, "<u8")
    largest = int(values.max(initial=0))
    widths = range(1, min((largest + 1).bit_length() // 8 + 1, 8) + 1)
    width = min(
        widths, key=lambda width: width * len(values) + 8 * np.count_nonzero(values >= 256**width - 1)
    )
    mark = np.uint64(256**width - 1)
    low_bytes = np.minimum(values, mark).view(np.uint8).reshape(-1, 8)[:, :width]
    return {name: low_bytes, f"{name}_large": values[values >= mark]}


def unpack_integers(arrays: Arrays, name: str, below: int | None = None) -> np.ndarray:
    """Read what `pack_integers` stored, as int64, requiring each number to be `below` a bound."""
    low_bytes = arrays[name]
    large = arrays[f"{name}_large"]
    require(
        low_bytes.dtype == np.uint8 and low_bytes.ndim == 2 and 1 <= low_bytes.shape[1] <= 8,
        f"{name} is malformed",
    )
    count, width = low_bytes.shape
    mark = np.uint64(256**width - 1)
    padded = np.append(low_bytes, np.zeros(8, np.uint8))
    values = np.ndarray(count, "<u8", padded, strides=width) & mark
    marked = (values == mark).nonzero()[0]
    require(large.dtype == np.uint64 and large.shape == marked.shape, f"{name} is malformed")
    values[marked] = large
    require(below is None or not count or values.max() < below, f"{name} is out of range")
    return values.view(np.int64)
