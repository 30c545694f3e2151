"""Tallies as named arrays, and back. Kernels trust a tally, so all that is read is checked here."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tallybayes.tally.columns import ColumnCounts
from tallybayes.tally.levels import Level, LevelCounts
from tallybayes.tally.moments import DIAGONAL, POOLED, Moments
from tallybayes.tally.term_counts import TermCounts, packed

_LARGEST = 1e300


def arrays_of(stats: Any) -> dict[str, np.ndarray]:
    return {name: value for name, value in stats._asdict().items() if isinstance(value, np.ndarray)}


def levels_of(stats: Any) -> list[Level]:
    return list(stats.positions) if isinstance(stats, LevelCounts) else []


def portion_from(
    empty: Any, arrays: Mapping[str, np.ndarray], levels: tuple[Level, ...], weights: np.ndarray
) -> Any:
    """A portion of the same sort as `empty`, for classes of these weights. Raises ValueError if it is unsound."""
    expected = arrays_of(empty)
    require(arrays.keys() == expected.keys(), "a tally lacks an array")
    for name, array in arrays.items():
        require(
            (array.dtype, array.ndim) == (expected[name].dtype, expected[name].ndim),
            f"{name} has the wrong type",
        )
        if array.size and array.dtype.kind != "u":
            lowest = -_LARGEST if name in ("mean", "scatter") else 0
            require(lowest <= array.min() and array.max() < _LARGEST, f"{name} is out of range")
    stats = empty._replace(**arrays)
    classes = len(weights)
    if isinstance(stats, Moments):
        _check_moments(stats, classes, empty.peak.shape[1])
        return stats
    require(stats.rows.shape == (classes,) and np.allclose(stats.rows, weights), "the tallies disagree")
    if isinstance(stats, TermCounts):
        _check_terms(stats, classes, empty.values.shape[1])
    elif isinstance(stats, ColumnCounts):
        width = empty.counts.shape[1]
        gaps_fit = stats.missing is None or stats.missing.shape in ((classes, 1), (classes, width))
        require(stats.counts.shape == (classes, width) and gaps_fit, "the counts have the wrong shape")
    else:
        stats = stats._replace(positions={level: place for place, level in enumerate(levels)})
        require(
            stats.counts.shape == (classes, len(levels)) == (classes, len(stats.positions)),
            "the levels are wrong",
        )
    return stats


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _check_moments(moments: Moments, classes: int, width: int) -> None:
    shapes = [array.shape for array in moments[1:]]
    groups = 1 if moments.layout == POOLED else classes
    rest = [(groups, width, width), (groups, width)]
    full = [[(classes, 1, 1), (classes, width, 1), *rest], [(classes, width, width)] * 2 + rest]
    allowed = [[(classes, width)] * 4] if moments.layout == DIAGONAL else full
    require(shapes in allowed, "the moments have the wrong shape")


def _check_terms(terms: TermCounts, classes: int, measures: int) -> None:
    count = len(terms.keys)
    entries = len(terms.classes)
    shapes = terms.runs.shape, terms.spellings.shape, terms.values.shape
    require(shapes == ((count, 3), (count, 2), (entries, measures)), "the terms have the wrong shape")
    for bounds, size in ((terms.runs, entries), (terms.spellings, len(terms.text))):
        lengths = bounds[:, 1]
        fits = lengths.max(initial=0) <= size == lengths.sum(dtype=np.int64)
        require(fits and np.array_equal(bounds[:, 0], packed(lengths)), "the terms overlap or overrun")
    rising = np.ones(entries + 1, bool)
    rising[1:-1] = terms.classes[1:] > terms.classes[:-1]
    rising[terms.runs[:, 0]] = True
    require(rising.all() and terms.classes.max(initial=-1) < classes, "a term's classes are out of order")
    # Keys are hashes, so they spread evenly. Ones that didn't would make the index take quadratic time.
    buckets = (terms.keys >> np.uint64(7)) % np.uint64(1 << max(count.bit_length() - 5, 0))
    require(np.bincount(buckets.astype(np.int64)).max(initial=0) < 1000, "the terms' keys are not hashes")
