"""How many ham and spam hold each slot, as a sorted table cut into buckets by the slots' high bits."""

from typing import NamedTuple

import numpy as np

from tallybayes.kernels import kernel, prefetch
from tallybayes.tally.arithmetic import impossible_removal

HAM = 0
SPAM = 1
BUCKET_SHIFT = 17
BUCKETS = 1 << (32 - BUCKET_SHIFT)
ENTRY_BYTES = 12

_ENTRY = np.dtype(f"V{ENTRY_BYTES}")  # NumPy moves these faster than rows of three


class Sizes(NamedTuple):
    """How many ham and spam a store holds."""

    all: tuple[int, int] = (0, 0)
    current: tuple[int, int] = (0, 0)
    """Those that were learnt under the current rules, and so are counted in every view."""

    def changed(self, label: int, change: int, current_change: int) -> Sizes:
        every = list(self.all)
        current = list(self.current)
        every[label] += change
        current[label] += current_change
        return Sizes((every[HAM], every[SPAM]), (current[HAM], current[SPAM]))


class Counts(NamedTuple):
    """Some or all of the buckets."""

    entries: np.ndarray  # uint32, entries × 3: slot (ascending), ham, spam
    bounds: np.ndarray  # int64: bucket b is `entries[bounds[b]:bounds[b + 1]]`. The kernel trusts this.

    @classmethod
    def of(cls, buckets: dict[int, bytes]) -> Counts:
        """Join buckets of whole entries, given by ascending number."""
        sizes = np.zeros(BUCKETS + 1, np.int64)
        sizes[1:][list(buckets)] = [len(blob) // ENTRY_BYTES for blob in buckets.values()]
        entries = np.frombuffer(b"".join(buckets.values()), "<u4").astype(np.uint32, copy=False)
        return cls(entries.reshape(-1, 3), sizes.cumsum())

    @classmethod
    def of_entries(cls, entries: np.ndarray) -> Counts:
        starts = entries[:, 0].searchsorted(np.arange(BUCKETS, dtype=np.uint32) << BUCKET_SHIFT)
        return cls(entries, np.append(starts, len(entries)))

    def find(self, slots: np.ndarray) -> np.ndarray:
        """Return how many ham and how many spam hold each slot: 2 × slots."""
        held = np.zeros((2, len(slots)))
        _find(3 * len(slots), self.entries, self.bounds, slots, np.empty(len(slots), np.int64), held)
        return held

    def find_learnt(self, slots: np.ndarray) -> np.ndarray:
        """Do as `find` for slots that must be there. Learning one message is quicker without loading Numba."""
        order = slots.argsort()
        places = np.empty(len(slots), np.int64)
        places[order] = self.entries[:, 0].searchsorted(slots[order])
        if (places == len(self.entries)).any():
            raise impossible_removal()
        found = self.entries.take(places, axis=0)
        if (found[:, 0] != slots).any():
            raise impossible_removal()
        return found[:, 1:].T.astype(float, order="C")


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
    entries: np.ndarray, bounds: np.ndarray, slots: np.ndarray, guesses: np.ndarray, held: np.ndarray
) -> None:
    # Slots are uniform, so where one lies in its bucket can be guessed to within a few entries.
    # The guesses are fetched ahead, so that their cache misses overlap.
    for term in range(len(slots)):
        slot = int(slots[term])
        low = int(bounds[slot >> BUCKET_SHIFT])
        high = int(bounds[(slot >> BUCKET_SHIFT) + 1])
        guess = low + ((slot & ((1 << BUCKET_SHIFT) - 1)) * (high - low) >> BUCKET_SHIFT)
        guesses[term] = guess if high > low else -1
    for term in range(len(slots)):
        prefetch(entries, guesses[min(term + 16, len(slots) - 1)])
        slot = slots[term]
        place = int(guesses[term])
        if place >= 0:
            while place + 1 < len(entries) and entries[place, 0] < slot:
                place += 1
            while place > 0 and entries[place, 0] > slot:
                place -= 1
            if entries[place, 0] == slot:
                held[0, term] = entries[place, 1]
                held[1, term] = entries[place, 2]
