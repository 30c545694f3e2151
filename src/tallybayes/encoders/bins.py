"""Discretising. Edges e make the intervals x < e[0], e[0] ≤ x < e[1], ..., e[-1] ≤ x."""

from collections.abc import Callable, Sequence

import numpy as np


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


def bin_codes(values: np.ndarray, edges: Sequence[float] | np.ndarray) -> np.ndarray:
    """Each value's interval, or -1 where it is NaN."""
    codes = np.asarray(edges).searchsorted(values, side="right")
    codes[values != values] = -1
    return codes


def bin_range(edges: Sequence[float], code: int, show: Callable[[float], str]) -> str:
    if not edges:
        return "any"
    if code == 0:
        return f"< {show(edges[0])}"
    return f"≥ {show(edges[-1])}" if code == len(edges) else f"[{show(edges[code - 1])}, {show(edges[code])})"
