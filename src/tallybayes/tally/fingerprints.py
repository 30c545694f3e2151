"""The tally of whole rows: how often each class has each fingerprint.

Past a bound it keeps a half, then a quarter and so on of the fingerprints, chosen by their own first bits.
So the same rows are kept in any order of learning, and a kept row's count is whole.
"""

from typing import NamedTuple

import numpy as np

from tallybayes.records import require
from tallybayes.tally.arithmetic import Commit, Tally, impossible_removal
from tallybayes.tally.stored import Arrays
from tallybayes.tally.term_counts import TermCounts, count_terms, run_entries
from tallybayes.tally.term_kernels import LENGTH
from tallybayes.tally.term_table import TermTable

FINGERPRINT_BITS = 48
MAX_FINGERPRINTS = 250_000


class FingerprintCounts(NamedTuple):
    counts: TermCounts  # each fingerprint is a term without a spelling
    halvings: int

    @classmethod
    def of(cls, keys: np.ndarray, labels: np.ndarray, weights: np.ndarray, classes: int) -> FingerprintCounts:
        distinct, terms = np.unique(keys, return_inverse=True)
        cells = np.arange(len(keys) + 1), terms.astype(np.int32), np.ones((len(keys), 1))
        unspelt = np.zeros((len(distinct), 2), np.int64), np.zeros(0, np.uint8)
        return cls(count_terms(*cells, distinct, *unspelt, labels, weights, classes), 0)

    def halved(self, halvings: int) -> TermCounts:
        """Return the counts that a tally keeps after so many halvings."""
        if halvings <= self.halvings:
            return self.counts
        return self.counts.take(is_kept(self.counts.keys, halvings).nonzero()[0])

    def renumbered(self, places: np.ndarray, classes: int) -> FingerprintCounts:
        return self._replace(counts=self.counts.renumbered(places, classes))


class FingerprintTable(Tally[FingerprintCounts]):
    def __init__(self) -> None:
        self.table = TermTable(0, 1)
        self.halvings = 0

    def add(self, more: FingerprintCounts) -> None:
        self._halve(more.halvings)
        self.table.add(more.halved(self.halvings))
        while self.table.size > MAX_FINGERPRINTS:
            self._halve(self.halvings + 1)

    def prepare_subtraction(self, less: FingerprintCounts) -> Commit:
        if less.halvings <= self.halvings:
            return self.table.prepare_subtraction(less.halved(self.halvings))
        raise impossible_removal()  # they are more different rows than this tally has ever held

    def renumber(self, places: np.ndarray, classes: int) -> None:
        self.table.renumber(places, classes)

    def snapshot(self) -> FingerprintCounts:
        return FingerprintCounts(self.table.snapshot(), self.halvings)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return self.table.to_arrays() | {"halvings": np.array([self.halvings], np.uint8)}

    def restore(self, arrays: Arrays, class_weights: np.ndarray) -> None:
        halvings = arrays["halvings"]
        require(halvings.dtype == np.uint8 and halvings.shape == (1,), "halvings is malformed")
        require(halvings[0] < FINGERPRINT_BITS, "halvings is out of range")
        self.table.restore(arrays, class_weights)
        self.halvings = int(halvings[0])

    def entries(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each held (key, class) pair as the key's position, the class and the count."""
        lookup = self.table.lookup(keys)
        positions = np.arange(len(keys)).repeat(lookup.runs[:, LENGTH])
        entries = run_entries(lookup.runs) if len(positions) else positions
        return positions, lookup.classes[entries], lookup.values[entries, 0]

    def counts_at(self, keys: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Return each key's count in its class."""
        positions, held_classes, counts = self.entries(keys)
        return np.bincount(positions, counts * (held_classes == classes[positions]), len(keys))

    def _halve(self, halvings: int) -> None:
        if halvings > self.halvings:
            kept = self.snapshot().halved(halvings)
            self.table = TermTable(len(kept.rows), 1)
            self.table.add(kept)
            self.halvings = halvings


def is_kept(keys: np.ndarray, halvings: int) -> np.ndarray:
    return keys >> np.uint64(FINGERPRINT_BITS - halvings) == 0
