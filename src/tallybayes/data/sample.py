"""A seeded sample of the whole input: the distinct rows whose content hashes lowest.

So it doesn't depend on order or chunking, samples of parts combine into the sample of the whole, and every
copy of a sampled row is found.
"""

import zlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tallybayes.data.examples import Examples
from tallybayes.data.rows import Rows, is_arrow
from tallybayes.data.text import hash_texts

SAMPLE_ROWS = 50_000
SAMPLE_BYTES = 32 << 20
_NO_BOUND = 2**64 - 1
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Sample(NamedTuple):
    examples: Examples  # in order of key, each with the weight of all its copies
    keys: np.ndarray
    copies: np.ndarray
    sizes: np.ndarray
    bound: int  # rows above this key were dropped
    rows_seen: int

    @classmethod
    def of(cls, examples: Examples, bound: int = _NO_BOUND) -> Sample:
        keys, sizes = row_keys(examples)
        return cls(examples, keys, np.ones(len(keys)), sizes, bound, len(keys))._compacted()

    @classmethod
    def joined(cls, samples: list[Sample]) -> Sample:
        if len(samples) == 1:
            return samples[0]
        examples, keys, copies, sizes, bounds, seen = zip(*samples, strict=True)
        arrays = np.concatenate(keys), np.concatenate(copies), np.concatenate(sizes)
        return cls(Examples.joined(examples), *arrays, min(bounds), sum(seen))._compacted()

    @property
    def is_whole(self) -> bool:
        """Whether it has every row of the input."""
        return bool(self.copies.sum() == self.rows_seen)

    def first(self, count: int) -> Sample:
        """A smaller sample."""
        rows = slice(0, count)
        return Sample(
            self.examples.cut(rows), self.keys[rows], self.copies[rows], self.sizes[rows], *self[4:]
        )

    def _compacted(self) -> Sample:
        rows = (self.keys <= np.uint64(self.bound)).nonzero()[0]
        rows = rows[self.keys[rows].argsort()]
        keys = self.keys[rows]
        starts = np.append(True, keys[1:] != keys[:-1])[: len(keys)].nonzero()[0]
        weights, copies = (
            np.add.reduceat(array[rows], starts) for array in (self.examples.weights, self.copies)
        )
        rows = rows[starts]
        kept = min(SAMPLE_ROWS, int(self.sizes[rows].cumsum().searchsorted(SAMPLE_BYTES)) + 1)
        bound = int(self.keys[rows[kept - 1]]) if kept <= len(rows) else self.bound
        rows = rows[:kept]
        examples = self.examples.take(rows)._replace(weights=weights[:kept])
        return Sample(examples, self.keys[rows], copies[:kept], self.sizes[rows], bound, self.rows_seen)


class Sampler:
    """Draws a sample from batches as they go by, in bounded memory."""

    def __init__(self) -> None:
        self._pieces: list[Sample] = []

    def add(self, batch: Examples) -> Examples:
        """Take note of a batch, and hand it on."""
        pieces = self._pieces
        pieces.append(Sample.of(batch, pieces[0].bound if pieces else _NO_BOUND))
        waiting = pieces[1:]
        rows = sum(len(piece.keys) for piece in waiting)
        size = sum(piece.sizes.sum() for piece in waiting)
        if rows > SAMPLE_ROWS // 2 or size > SAMPLE_BYTES // 2 or len(waiting) > 200:
            self._pieces = [self.sample()]
        return batch

    def sample(self) -> Sample:
        return Sample.joined(self._pieces)


def draw_sample(batches: Iterable[Examples]) -> Sample:
    sampler = Sampler()
    for batch in batches:
        sampler.add(batch)
    return sampler.sample()


def row_keys(examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """Return a hash of each row with its label, and the rows' sizes in bytes."""
    by_label = [zlib.crc32(str(label).encode(errors="replace")) for label in examples.labels]
    keys = np.array(by_label, np.uint64)[examples.codes]
    return keys, _hash(examples.rows, keys)


def _hash(rows: Rows, keys: np.ndarray) -> np.ndarray:
    """Fold each row into its key. Returns their sizes in bytes."""
    if not (is_arrow(rows) and hasattr(rows, "columns")):
        return hash_texts(rows, keys)
    from tallybayes.data.table import numbers_of
    from tallybayes.io.arrays import one_chunk
    from tallybayes.io.cells import is_text
    from tallybayes.io.vectors import hash_vectors, vectors_of

    sizes = np.full(len(keys), 8 * len(rows.columns))
    for name in sorted(rows.column_names):
        column = one_chunk(rows[name])
        if is_text(column.type):
            sizes += hash_texts(column, keys)
            continue
        if hasattr(column.type, "list_size"):
            sizes += 4 * column.type.list_size
            keys ^= hash_vectors(vectors_of(column))
        else:
            values = numbers_of(column)
            keys ^= np.where(values == values, values + 0.0, np.nan).view(np.uint64)  # one zero, and one NaN
        for _ in range(2):
            keys ^= keys >> np.uint64(32)
            keys *= _MULTIPLIER
    return sizes
