"""Rows with their labels and weights."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tallybayes.data.rows import Rows, concatenate, is_arrow, is_from, take
from tallybayes.errors import DataError, warn
from tallybayes.io.keys import is_integer, label_key

Label = str | int | float | bool
MAX_CLASSES = 100_000
_SMALL_RANGE = 64
_MANY_STRINGS = 10_000


class Examples(NamedTuple):
    rows: Rows
    labels: list[Label]  # sorted and distinct; some may have no row
    codes: np.ndarray  # int32: each row's place in `labels`
    weights: np.ndarray  # float64, all above zero

    @classmethod
    def of(cls, rows: Rows, y: object, weights: object = None) -> Examples:
        labels, codes = encode_labels(y)
        if len(codes) != len(rows):
            raise DataError(f"inconsistent numbers of samples: {len(rows):,} rows, but {len(codes):,} labels")
        if weights is None:
            return cls(rows, labels, codes, np.ones(len(codes)))
        weights = _checked_weights(weights, len(codes))
        examples = cls(rows, labels, codes, weights)
        return examples if weights.all() else examples.take(weights.nonzero()[0])

    @classmethod
    def joined(cls, pieces: Sequence[Examples]) -> Examples:
        labels = sorted_labels(label for piece in pieces for label in piece.labels)
        codes = np.concatenate([places_in(labels, piece.labels)[piece.codes] for piece in pieces])
        weights = np.concatenate([piece.weights for piece in pieces])
        return cls(concatenate([piece.rows for piece in pieces]), labels, codes, weights)

    @property
    def present(self) -> list[Label]:
        return [self.labels[code] for code in np.bincount(self.codes).nonzero()[0]]

    def labelled_like(self, classes: Sequence[Label]) -> Examples:
        """Return these rows with their labels as `as_classes` gives them."""
        labels = as_classes(self.labels, classes)
        if labels is self.labels:
            return self
        ordered = sorted_labels(labels)
        return self._replace(labels=ordered, codes=places_in(ordered, labels)[self.codes])

    def cut(self, rows: slice) -> Examples:
        return Examples(self.rows[rows], self.labels, self.codes[rows], self.weights[rows])

    def take(self, positions: np.ndarray) -> Examples:
        return Examples(
            take(self.rows, positions), self.labels, self.codes[positions], self.weights[positions]
        )


def as_classes(labels: list[Label], classes: Sequence[Label]) -> list[Label]:
    """Return the labels, as numbers if they spell whole numbers and `classes` are such numbers."""
    if classes and type(classes[0]) is int and labels and all(map(is_integer, labels)):
        return list(map(int, labels))
    return labels


def warn_of_twins(classes: Sequence[Label]) -> None:
    """Warn if two classes would be one in a data file."""
    first_by_key: dict[str, Label] = {}
    for label in classes:
        if isinstance(label, str) and (first := first_by_key.setdefault(label_key(label), label)) != label:
            return warn(f"the labels {first!r} and {label!r} are separate classes: is one misspelt?")
    return None


def sorted_labels(labels: Iterable[Label]) -> list[Label]:
    distinct = set(labels)
    if len(distinct) > MAX_CLASSES:
        raise DataError(f"there are {len(distinct):,} different labels, over the limit of {MAX_CLASSES:,}")
    try:
        return sorted(distinct)
    except TypeError:
        examples = {isinstance(label, str): label for label in distinct}
        raise DataError(
            f"labels mix strings and numbers, such as {examples[True]!r} and {examples[False]!r}: use one type"
        ) from None


def places_in(labels: Sequence[Label], wanted: Iterable[Label]) -> np.ndarray:
    """Each wanted label's place, or -1."""
    places = {label: place for place, label in enumerate(labels)}
    return np.array([places.get(label, -1) for label in wanted], np.int32)


def encode_labels(y: Any) -> tuple[list[Label], np.ndarray]:
    """The sorted labels, and each row's place among them."""
    if is_from(y, "polars", "Series"):
        y = y.to_arrow()
    elif is_from(y, "pandas", "Series") and not isinstance(y.dtype, np.dtype):
        codes, distinct = y.factorize(use_na_sentinel=False)
        return _sorted_codes(list(distinct), codes)
    if is_arrow(y):
        from tallybayes.io.arrays import to_numpy
        from tallybayes.io.cells import unpacked

        encoded = unpacked(y).dictionary_encode(null_encoding="encode")
        return _sorted_codes(encoded.dictionary.to_pylist(), to_numpy(encoded.indices))
    if not isinstance(y, list | tuple):
        y = np.asarray(y)
        if y.ndim != 1:
            raise DataError(f"y should be a 1d array, got an array of shape {y.shape} instead")
        if y.dtype.kind in "iufb" and len(y) > _SMALL_RANGE:
            return _encode_numbers(y)
        if y.dtype.kind == "U" and y.itemsize and len(y) > _MANY_STRINGS:
            return _encode_strings(y)
        y = y.tolist()
    try:
        places = {label: place for place, label in enumerate(dict.fromkeys(y))}
    except TypeError:
        raise DataError(
            "y should be a 1d array, with one label a row: for several, use MultiLabelClassifier"
        ) from None
    return _sorted_codes(list(places), np.fromiter(map(places.__getitem__, y), np.int32, len(y)))


def _encode_strings(y: np.ndarray) -> tuple[list[Label], np.ndarray]:
    """Let Arrow number a NumPy array's strings by their bytes, which spares making an object of each."""
    import pyarrow as pa

    from tallybayes.io.arrays import to_numpy

    data = pa.py_buffer(np.ascontiguousarray(y).view(np.uint8))
    encoded = pa.Array.from_buffers(pa.binary(y.itemsize), len(y), [None, data]).dictionary_encode()
    distinct = np.frombuffer(encoded.dictionary.buffers()[1], y.dtype, len(encoded.dictionary))
    return _sorted_codes(distinct.tolist(), to_numpy(encoded.indices).copy())


def _encode_numbers(y: np.ndarray) -> tuple[list[Label], np.ndarray]:
    low = y.min().item()
    high = y.max().item()
    if y.dtype.kind != "f" and low >= 0 and high < _SMALL_RANGE:  # no need to find out which occur
        return [type(low)(label) for label in range(high + 1)], y.astype(np.int32)
    distinct = np.unique(y)
    return _sorted_codes(distinct.tolist(), distinct.searchsorted(y))


def _sorted_codes(distinct: list[Label], codes: np.ndarray) -> tuple[list[Label], np.ndarray]:
    plain = [label.item() if isinstance(label, np.generic) else label for label in distinct]
    for place, label in enumerate(plain):
        if type(label) in (str, int):
            continue
        if label is None or type(label).__name__ == "NAType" or label != label:
            raise DataError(f"y contains NaN or None: row {int((codes == place).argmax())} has no label")
        if isinstance(label, float) and abs(label) == np.inf:
            raise DataError(f"y contains infinity, in row {int((codes == place).argmax())}")
        if not isinstance(label, Label) or (isinstance(label, float) and not label.is_integer()):
            sort = "continuous" if isinstance(label, float) else type(label).__name__
            raise DataError(
                f"Unknown label type: {sort}. A label is a string or a whole number, not {label!r}"
            )
    labels = sorted_labels(plain)
    return labels, codes.astype(np.int32, copy=False) if labels == plain else places_in(labels, plain)[codes]


def _checked_weights(weights: object, rows: int) -> np.ndarray:
    try:
        checked = np.array(weights, float)
    except TypeError, ValueError:
        raise DataError("sample_weight must hold numbers") from None
    checked = np.full(rows, checked) if checked.ndim == 0 else checked
    if checked.shape != (rows,):
        raise DataError(f"sample_weight has the shape {checked.shape}, but there are {rows:,} rows")
    if (wrong := ~((checked >= 0) & (checked < 1e100))).any():
        row = int(wrong.argmax())
        raise DataError(f"sample_weight must be finite and not negative, but is {checked[row]} in row {row}")
    return checked
