"""Sums and products of a matrix that may be sparse. These loops check its column numbers."""

from typing import TYPE_CHECKING

import numpy as np

from tallybayes.data.matrices import Sparse, malformed_sparse
from tallybayes.kernels import kernel, prefetch
from tallybayes.tally.arithmetic import add_rows, by_label

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_AHEAD = 16  # cells: a large table is slow to reach, so its rows are asked for early
U = np.uint64  # an unsigned index spares Numba its test for negative ones


def sum_by_class(
    x: np.ndarray | csr_array, labels: np.ndarray, weights: np.ndarray, classes: int
) -> np.ndarray:
    sums = np.zeros((classes, x.shape[1]))
    if type(x) is not Sparse:
        add_rows(x.size, x, labels, weights, sums)
    # A class at a time, so that the sums being added to stay in the processor's cache.
    elif not _add_cells(
        len(x.data), x.indptr, x.indices, x.data, by_label(labels, classes), labels, weights, sums
    ):
        raise malformed_sparse()
    return sums


def times(x: np.ndarray | csr_array, table: np.ndarray) -> np.ndarray:
    """`x @ table`, for a C-ordered table."""
    if type(x) is not Sparse:
        with np.errstate(invalid="ignore", over="ignore"):
            return x.astype(float, copy=False) @ table
    product = np.zeros((len(x), table.shape[1]))
    if not _multiply(len(x.data) * table.shape[1], x.indptr, x.indices, x.data, table, product):
        raise malformed_sparse()
    return product


def has_repeats(x: Sparse) -> bool:
    if _is_ascending(len(x.data), x.indptr, x.indices, x.shape[1]):  # the usual case, and far quicker to see
        return False
    found = _find_repeat(len(x.data), x.indptr, x.indices, np.zeros(x.shape[1], np.int32))
    if found < 0:
        raise malformed_sparse()
    return bool(found)


@kernel
def _add_cells(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    order: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> bool:
    last = len(order) - 1
    for at, row in enumerate(order):
        later = order[min(at + 6, last)]
        coming = order[min(at + 2, last)]
        prefetch(indptr, later)
        prefetch(labels, later)
        prefetch(weights, later)
        for cell in range(indptr[coming], min(indptr[coming + 1], indptr[coming] + 256), 8):
            prefetch(indices, cell)
            prefetch(data, cell)
        label = U(labels[row])
        weight = weights[row]
        for cell in range(indptr[row], indptr[row + 1]):
            column = indices[U(cell)]
            if not 0 <= column < sums.shape[1]:
                return False
            sums[label, U(column)] += weight * data[U(cell)]
    return True


@kernel
def _multiply(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, table: np.ndarray, product: np.ndarray
) -> bool:
    for cell in range(indptr[-1]):
        if not 0 <= indices[U(cell)] < len(table):
            return False
    cells = table.reshape(-1)
    for row in range(len(product)):
        cell = indptr[row]
        end = indptr[row + 1]
        while cell + 4 <= end:  # four at a time, so that the sums are loaded and stored less often
            for later in range(cell + _AHEAD, min(cell + _AHEAD + 4, len(indices))):
                for at in range(0, min(table.shape[1], 24) + 7, 8):
                    prefetch(cells, np.int64(indices[U(later)]) * table.shape[1] + at)
            a = U(indices[U(cell)])
            b = U(indices[U(cell + 1)])
            c = U(indices[U(cell + 2)])
            d = U(indices[U(cell + 3)])
            p = data[U(cell)]
            q = data[U(cell + 1)]
            r = data[U(cell + 2)]
            s = data[U(cell + 3)]
            for at in range(table.shape[1]):
                product[row, at] += (p * table[a, at] + q * table[b, at]) + (
                    r * table[c, at] + s * table[d, at]
                )
            cell += 4
        for last in range(cell, end):
            column = U(indices[U(last)])
            amount = data[U(last)]
            for at in range(table.shape[1]):
                product[row, at] += amount * table[column, at]
    return True


@kernel
def _is_ascending(indptr: np.ndarray, indices: np.ndarray, width: int) -> bool:
    """Whether each row's columns rise, and are all in range."""
    for row in range(len(indptr) - 1):
        start = indptr[row]
        end = indptr[row + 1]
        falls = 0
        for cell in range(start + 1, end):
            falls += indices[U(cell)] <= indices[U(cell - 1)]
        if falls or (start < end and (indices[start] < 0 or indices[end - 1] >= width)):
            return False
    return True


@kernel
def _find_repeat(indptr: np.ndarray, indices: np.ndarray, latest: np.ndarray) -> int:
    """1 if a row lists a column twice, -1 if a column is out of range."""
    found = 0
    for row in range(len(indptr) - 1):
        for cell in range(indptr[row], indptr[row + 1]):
            column = indices[U(cell)]
            if not 0 <= column < len(latest):
                return -1
            found |= latest[U(column)] == row + 1
            latest[U(column)] = row + 1
    return found
