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
            require(lowest <= array.min() and array.max() < _LARGEST, f"{name} is out of range")


def check_rows(rows: np.ndarray, class_weights: np.ndarray) -> None:
    """Require that a tally has counted the classifier's own rows."""
    require(rows.shape == class_weights.shape and np.allclose(rows, class_weights), "the tallies disagree")
