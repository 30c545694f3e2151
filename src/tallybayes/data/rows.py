"""Rows in whichever container holds them: a list, a NumPy array, a `Sparse` matrix or anything of Arrow's."""

import sys
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

Rows = Any


def is_arrow(data: object) -> bool:
    """Asks without importing Arrow."""
    return type(data).__module__ == "pyarrow.lib"


def is_from(data: object, library: str, *kinds: str) -> bool:
    """Whether `data` is one of an optional library's types, without importing the library."""
    module = sys.modules.get(library)
    # It lacks its types while another thread is importing it.
    return module is not None and isinstance(data, tuple(getattr(module, kind, ()) for kind in kinds))


def take(rows: Rows, positions: np.ndarray) -> Rows:
    """Works on encoded rows too."""
    if isinstance(rows, list):
        return [rows[position] for position in positions.tolist()]
    if isinstance(rows, np.ndarray):
        return rows[positions]
    if is_arrow(rows):
        from tallybayes.io.arrays import from_numpy

        return rows.take(from_numpy(positions))
    return rows.take(positions)


def concatenate(pieces: Sequence[Rows]) -> Rows:
    """Joins texts, arrays, sparse matrices or tables."""
    if isinstance(pieces[0], np.ndarray):
        return np.concatenate(pieces)
    if isinstance(pieces[0], list):
        return list(chain.from_iterable(pieces))
    if not is_arrow(pieces[0]):
        return pieces[0].joined(list(pieces))
    import pyarrow as pa

    if isinstance(pieces[0], pa.Table):
        return pa.concat_tables(pieces).combine_chunks()
    return pa.concat_arrays([piece.cast(pa.large_string()) for piece in pieces])


def even_slices(count: int, most: int) -> list[slice]:
    """Cut `count` rows into equal pieces of at most `most`: one, or an even number, to suit two threads."""
    if count <= most:
        return [slice(0, count)]
    pieces = min(-(-count // (2 * most)) * 2, count)
    return [slice(count * piece // pieces, count * (piece + 1) // pieces) for piece in range(pieces)]
