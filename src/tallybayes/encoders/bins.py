"""Discretising. Edges e make the intervals x < e[0], e[0] ≤ x < e[1], ..., e[-1] ≤ x."""

from collections.abc import Callable, Sequence

import numpy as np

from tallybayes.kernels import kernel

U = np.uint64  # an unsigned index spares Numba its test for negative ones
_TILE = 32  # rows


def quantile_edges(values: np.ndarray, weights: np.ndarray, bins: int) -> tuple[float, ...]:
    """At most `bins` intervals of about equal weight.

    Edges are values of the data, so no unit or offset changes a row's bin. Equal values are never split,
    and a value that fills a bin by itself gets one, leaving the other bins to the other values.
    """
    observed = values == values
    distinct, which = np.unique(values[observed], return_inverse=True)
    if len(distinct) <= bins:
        return tuple(distinct[1:].tolist())
    masses = np.bincount(which, weights[observed])
    # Capped at one bin's worth, where that worth is itself the capped total over the bins.
    heaviest = np.sort(masses)[::-1][:bins]
    worth = (masses.sum() - (heaviest.cumsum() - heaviest)) / np.arange(bins, 0, -1)
    masses = np.minimum(masses, worth[(heaviest <= worth).argmax()])
    middles = (masses.cumsum() - masses / 2) / masses.sum()
    index = np.floor(middles * bins + 1e-9)
    return tuple(distinct[1:][index[1:] > index[:-1]].tolist())


def equal_width_edges(values: np.ndarray, weights: np.ndarray, bins: int) -> tuple[float, ...]:
    observed = values[values == values]
    if not len(observed) or observed.min() == observed.max():
        return ()
    edges = np.linspace(observed.min(), observed.max(), bins + 1)
    # A hair lower, so that a value on an edge falls on the same side in any unit.
    return tuple((edges[1:-1] - 1e-9 * (edges[1] - edges[0])).tolist())


BINNINGS = {"quantile": quantile_edges, "uniform": equal_width_edges}


class Bins:
    """The edges of many binned columns, laid out for one loop over a matrix."""

    def __init__(
        self, edges: Sequence[Sequence[float]], sources: Sequence[int], targets: Sequence[int]
    ) -> None:
        """Each set of edges bins one of the matrix's `sources` columns into one of the codes' `targets`."""
        # Filled out to a power of two, so that a search takes a fixed number of steps, with no branch.
        sizes = [1 << len(cuts).bit_length() for cuts in edges]
        filled = (
            edge
            for cuts, size in zip(edges, sizes, strict=True)
            for edge in [*cuts, *[np.nan] * (size - len(cuts))]
        )
        self._edges = np.fromiter(filled, float)
        self._plan = np.array([np.cumsum([0, *sizes])[:-1], sizes, sources, targets], np.int64).T.copy()

    def write(self, numbers: np.ndarray, codes: np.ndarray) -> None:
        """Write each value's interval, or -1 where it is NaN."""
        _write_bins(6 * len(numbers) * len(self._plan), numbers, self._edges, self._plan, codes)


def bin_codes(values: np.ndarray, edges: Sequence[float]) -> np.ndarray:
    """Return each value's interval, or -1 where it is NaN."""
    codes = np.empty((len(values), 1), np.int32)
    Bins([edges], [0], [0]).write(np.array(values, float).reshape(-1, 1), codes)
    return codes[:, 0]


@kernel
def _write_bins(numbers: np.ndarray, edges: np.ndarray, plan: np.ndarray, codes: np.ndarray) -> None:
    values = np.empty(_TILE)
    found = np.empty(_TILE, np.int64)
    for first in range(0, len(numbers), _TILE):
        rows = min(_TILE, len(numbers) - first)
        for entry in range(len(plan)):
            start = plan[entry, 0]
            source = U(plan[entry, 2])
            target = U(plan[entry, 3])
            for row in range(rows):
                values[row] = numbers[U(first + row), source]
                found[row] = start
            step = plan[entry, 1] >> 1
            while step:  # the rows' searches advance together, so that none waits for its own last step
                for row in range(rows):
                    found[row] += step * (edges[U(found[row] + step - 1)] <= values[row])
                step >>= 1
            for row in range(rows):
                codes[U(first + row), target] = found[row] - start if values[row] == values[row] else -1


def bin_range(edges: Sequence[float], code: int, show: Callable[[float], str]) -> str:
    if not edges:
        return "any"
    if code == 0:
        return f"< {show(edges[0])}"
    return f"≥ {show(edges[-1])}" if code == len(edges) else f"[{show(edges[code - 1])}, {show(edges[code])})"
