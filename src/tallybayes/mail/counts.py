"""How many ham and spam hold each slot, as a sorted table cut into buckets by the slots' high bits."""

from typing import NamedTuple

import numpy as np

from tallybayes.kernels import kernel
from tallybayes.tally.arithmetic import impossible_removal
from tallybayes.tally.term_counts import Lookup

HAM = 0
SPAM = 1
BUCKET_SHIFT = 17
BUCKETS = 1 << (32 - BUCKET_SHIFT)
ENTRY_BYTES = 12

_ENTRY = np.dtype(f"V{ENTRY_BYTES}")  # NumPy moves these faster than rows of three
_NO_DICTIONARY = np.zeros(0, bool)
_EQUAL_TOTALS = np.ones((2, 1))


class Counts(NamedTuple):
    """Some or all of the buckets."""

    messages: tuple[int, int]  # ham and spam learnt
    entries: np.ndarray  # uint32, entries × 3: slot (ascending), ham, spam
    bounds: np.ndarray  # int64: bucket b is `entries[bounds[b]:bounds[b + 1]]`. The kernel trusts this.

    @classmethod
    def of(cls, messages: tuple[int, int], buckets: dict[int, bytes]) -> "Counts":
        """From whole entries, by ascending bucket number."""
        sizes = np.zeros(BUCKETS + 1, np.int64)
        sizes[1:][list(buckets)] = [len(blob) // ENTRY_BYTES for blob in buckets.values()]
        entries = np.frombuffer(b"".join(buckets.values()), "<u4").astype(np.uint32, copy=False)
        return cls(messages, entries.reshape(-1, 3), sizes.cumsum())

    def lookup(self, slots: np.ndarray) -> Lookup:
        """The slots' counts, with the larger class scaled down to the size of the smaller.

        So a term is evidence by how its rates differ, however lopsided the mail that was learnt.
        """
        smaller = min(self.messages)
        runs = np.empty((len(slots), 3), np.int32)
        classes = np.empty(2 * len(slots), np.int32)
        values = np.empty((2 * len(slots), 1))
        scales = np.array([smaller / max(count, 1) for count in self.messages])
        _find(3 * len(slots), self.entries, self.bounds, slots, scales, runs, classes, values)
        return Lookup(runs, classes, values, np.full(2, float(smaller)), _EQUAL_TOTALS, 1, _NO_DICTIONARY)


def tallied(messages: list[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """The messages' distinct slots in ascending order, and how often each occurs."""
    slots = np.frombuffer(bytearray().join(messages), "<u4")
    slots.sort()  # in place: `np.unique` would copy what is a learner's largest array
    firsts = np.ones(len(slots) + 1, bool)
    np.not_equal(slots[1:], slots[:-1], out=firsts[1:-1])
    bounds = firsts.nonzero()[0]
    return slots[bounds[:-1]], np.diff(bounds)


def changed(entries: np.ndarray, label: int, slots: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """A copy of `entries` with `amounts`, all of one sign, added to one class's count of each slot."""
    held = np.append(entries[:, 0], np.uint32(0))
    places = held[:-1].searchsorted(slots)
    new = (held[places] != slots) | (places == len(entries))
    places += new.cumsum() - new
    old = np.ones(len(entries) + np.count_nonzero(new), bool)
    old[places[new]] = False
    merged = np.zeros((len(old), 3), np.uint32)
    merged.view(_ENTRY)[:, 0][old] = entries.view(_ENTRY)[:, 0]
    counts = merged[:, 1 + label][places] + amounts
    if (counts < 0).any():
        raise impossible_removal()
    merged[:, 0][places] = slots
    merged[:, 1 + label][places] = counts
    return merged if counts.all() else merged[(merged[:, 1] | merged[:, 2]) > 0]


@kernel
def _find(
    entries: np.ndarray,
    bounds: np.ndarray,
    slots: np.ndarray,
    scales: np.ndarray,
    runs: np.ndarray,
    classes: np.ndarray,
    values: np.ndarray,
) -> None:
    # Slots are uniform, so where one lies in its bucket can be guessed to within a few entries.
    # The guesses are read in a loop of their own, where their cache misses overlap.
    for term in range(len(slots)):
        slot = int(slots[term])
        low = int(bounds[slot >> BUCKET_SHIFT])
        high = int(bounds[(slot >> BUCKET_SHIFT) + 1])
        guess = low + ((slot & ((1 << BUCKET_SHIFT) - 1)) * (high - low) >> BUCKET_SHIFT)
        runs[term, 0] = guess
        runs[term, 1] = int(entries[guess, 0] < slot) if high > low else -1
    filled = 0
    for term in range(len(slots)):
        slot = slots[term]
        place = int(runs[term, 0])
        below = runs[term, 1]
        first = filled
        if below >= 0:
            if below:
                while place + 1 < len(entries) and entries[place, 0] < slot:
                    place += 1
            else:
                while place > 0 and entries[place, 0] > slot:
                    place -= 1
            if entries[place, 0] == slot:
                for label in range(2):
                    classes[filled] = label
                    values[filled, 0] = entries[place, 1 + label] * scales[label]
                    filled += int(entries[place, 1 + label] > 0)
        runs[term, 0] = first
        runs[term, 1] = filled - first
