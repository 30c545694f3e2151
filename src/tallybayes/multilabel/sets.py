"""Rows that each have a set of labels.

They are `Examples` whose "labels" are the distinct sets, as sorted tuples, so they are cut and sampled like any.
"""

import zlib
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, cast

import numpy as np

from tallybayes.data.examples import Examples, Label, encode_labels, places_in, sorted_labels
from tallybayes.data.rows import Rows, is_arrow, is_from
from tallybayes.errors import DataError

LabelSet = tuple[Label, ...]


def sets_of(examples: Examples) -> list[LabelSet]:
    """Return the sets that the examples' codes stand for."""
    return cast(list[LabelSet], examples.labels)


def with_sets(rows: Rows, sets: Sequence[LabelSet], codes: np.ndarray, weights: np.ndarray) -> Examples:
    """Make examples in which row i has the labels `sets[codes[i]]`. Sets that no row has are dropped."""
    used, codes = np.unique(codes, return_inverse=True)
    kept: list[Any] = [sets[code] for code in used.tolist()]
    distinct = sorted(set(kept))
    return Examples(rows, distinct, places_in(distinct, kept)[codes], weights)


def labelled_with_sets(rows: Rows, y: object, weights: object = None) -> Examples:
    """Check what a user gave: a collection of labels for each row, or an indicator matrix."""
    lists = _lists(y)
    # As one label a row, which checks the number of rows and their weights.
    numbered = Examples.of(rows, np.zeros(len(lists), int), weights)
    if len(numbered.codes) < len(lists):
        given = np.broadcast_to(np.array(weights, float), len(lists))
        lists = [lists[row] for row in given.nonzero()[0].tolist()]
    try:
        places = {labels: place for place, labels in enumerate(dict.fromkeys(lists))}
        distinct = list(dict.fromkeys(chain.from_iterable(places)))
    except TypeError:
        raise DataError(
            "a label is a string or a whole number, but y has lists within a row's list"
        ) from None
    if blank := [label for label in distinct if _is_blank(label)]:
        row = next(row for row, labels in enumerate(lists) if any(label is blank[0] for label in labels))
        raise DataError(f"row {row} has {blank[0]} among its labels: for no labels, give an empty list")
    labels, codes = encode_labels(distinct)
    code_of = dict(zip(distinct, codes.tolist(), strict=True))
    sets = [tuple(labels[code] for code in sorted(set(map(code_of.__getitem__, given)))) for given in places]
    codes = np.fromiter(map(places.__getitem__, lists), np.int32, len(lists))
    return with_sets(numbered.rows, sets, codes, numbered.weights)


def memberships(examples: Examples) -> tuple[list[Label], np.ndarray, np.ndarray]:
    """Return the labels that the rows have and, for each (row, label) pair, the row and the label's place."""
    used, codes = np.unique(examples.codes, return_inverse=True)
    sets = [sets_of(examples)[code] for code in used.tolist()]
    labels = sorted_labels(chain.from_iterable(sets))
    places = places_in(labels, chain.from_iterable(sets))
    sizes = np.array(list(map(len, sets)), np.int64)
    lengths = sizes[codes]
    rows = np.arange(len(codes)).repeat(lengths)
    shifts = (sizes.cumsum() - sizes)[codes] - (lengths.cumsum() - lengths)
    return labels, rows, places[np.arange(len(rows)) + shifts[rows]]


def set_keys(sets: Sequence[LabelSet]) -> np.ndarray:
    """Return a hash of each set, as a uint64 below 2³²."""
    spelt = (repr([label if isinstance(label, str) else int(label) for label in labels]) for labels in sets)
    return np.array([zlib.crc32(text.encode()) for text in spelt], np.uint64)


def indicators(examples: Examples, labels: list[Label]) -> np.ndarray:
    """Return whether each row has each of these labels."""
    present, rows, codes = memberships(examples)
    places = places_in(labels, present)[codes]
    matrix = np.zeros((len(examples.codes), len(labels)), bool)
    matrix[rows[places >= 0], places[places >= 0]] = True
    return matrix


def indicator_columns(y: Any) -> list[Label] | None:
    """If `y` is an indicator matrix, return the label that each column stands for: its name, or its position."""
    shape: tuple[int, ...] = getattr(y, "shape", ())
    if len(shape) != 2 or (isinstance(y, np.ndarray) and y.dtype.kind in "US"):
        return None
    return list(y.column_names if is_arrow(y) else getattr(y, "columns", range(shape[1])))


def _is_blank(label: object) -> bool:
    return label is None or type(label).__name__ == "NAType" or label != label


def _lists(y: Any) -> list[tuple[object, ...]]:
    if y is None or isinstance(y, str | bytes) or not (isinstance(y, Iterable) or hasattr(y, "shape")):
        raise DataError(f"y should have a list of labels for each row, but is {y!r:.40}")
    if (columns := indicator_columns(y)) is not None:
        return _marked(y, columns)
    if is_from(y, "polars", "Series"):
        y = y.to_arrow()
    lists = y.to_pylist() if is_arrow(y) else list(y)
    for row, labels in enumerate(lists):
        if type(labels) is not list and (
            isinstance(labels, str | bytes | dict) or not isinstance(labels, Iterable)
        ):
            raise DataError(
                f"y should have a list of labels for each row, but row {row} has {labels!r:.60}. Give [] for none,"
                " and split joined labels first"
            )
    found = list(map(tuple, lists))
    if _are_indicators(found):
        return _marked(np.array(found), list(range(len(found[0]))))
    return found


def _are_indicators(lists: list[tuple[object, ...]]) -> bool:
    """Whether nested lists are a matrix of 0 and 1. Lists of labels would not repeat one."""
    if len(set(map(len, lists))) != 1 or len(lists[0]) < 2:
        return False
    is_binary = all(
        isinstance(cell, int | float | np.number | np.bool_) and cell in (0, 1) for cell in chain(*lists)
    )
    return is_binary and any(len(set(cells)) < len(cells) or cells == (1, 0) for cells in lists)


def _marked(y: Any, columns: list[Label]) -> list[tuple[object, ...]]:
    if hasattr(y, "tocsr"):
        matrix = y.tocsr(copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        rows = np.arange(y.shape[0]).repeat(np.diff(matrix.indptr))
        places = matrix.indices
        cells = matrix.data
    else:
        matrix = np.asarray(y)
        rows, places = (matrix != 0).nonzero()
        cells = matrix[rows, places]
    if (wrong := cells != 1).any():
        at = int(wrong.argmax())
        raise DataError(
            f"an indicator matrix holds only 0 and 1, but y has {cells[at]} in row {rows[at]}, column"
            f" {columns[places[at]]!r}. Give labels themselves as a list of lists"
        )
    labels = [columns[place] for place in places.tolist()]
    bounds = rows.searchsorted(np.arange(y.shape[0] + 1)).tolist()
    return [tuple(labels[bounds[row] : bounds[row + 1]]) for row in range(y.shape[0])]
