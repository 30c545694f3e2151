"""The tally of text: a growing vocabulary with sparse counts by class.

It is changed in place, so learning a row costs that row and not the model. Memory follows the
(term, class) pairs seen.
"""

import threading

import numpy as np

from tallybayes.errors import TallyError
from tallybayes.records import require
from tallybayes.tally import term_kernels
from tallybayes.tally.arithmetic import Commit, Tally, impossible_removal, remainder, renumbered
from tallybayes.tally.stored import Arrays
from tallybayes.tally.term_counts import Lookup, TermCounts, copy_runs, packed, run_entries
from tallybayes.tally.term_kernels import LENGTH, ROOM, START
from tallybayes.tally.term_storage import Spelling, terms_from_arrays, terms_to_arrays

MAX_ENTRIES = 2**31 - 1
_NO_DICTIONARY = np.zeros(0, bool)
_BYTES_PER_TERM = 48  # key, run, spelling bounds and index


class TermTable(Tally[TermCounts]):
    """Terms are numbered from 1; number 0 is an empty run that stands for any absent term."""

    def __init__(
        self, classes: int, measures: int, dictionary: TermCounts | None = None, bounded: bool = False
    ) -> None:
        """With a `dictionary`, the vocabulary is those terms for good, seen or not.

        If `bounded`, the first measure counts rows, so no term can have more of it than its class has rows.
        """
        self.rows = np.zeros(classes)
        self.totals = np.zeros((classes, measures))
        self._index = np.zeros(2, np.int32)
        self._keys = np.zeros(1, np.uint64)
        self._runs = np.zeros((1, 3), np.int32)
        self._spellings = np.zeros((1, 2), np.int64)
        self._text = np.zeros(0, np.uint8)
        self._classes = np.zeros(0, np.int32)
        self._values = np.zeros((0, measures))
        self._numbered = 1
        self._alive = 0
        self._pool_used = 0
        self._text_used = 0
        self._lock = threading.Lock()  # a reader must never pair old arrays with new ones
        self._unexpanded: Spelling | None = None  # a loaded table's, until it needs them spelt out
        self._dictionary = dictionary
        self._bounded = bounded
        if dictionary is not None:
            self._admit(dictionary)

    @property
    def size(self) -> int:
        """|V|, the number of known terms."""
        return self._alive if self._dictionary is None else self._numbered - 1

    @property
    def bytes_used(self) -> int:
        entry_bytes = 4 + 8 * self.totals.shape[1]
        return self._numbered * _BYTES_PER_TERM + self._text_used + self._pool_used * entry_bytes

    def lookup(self, keys: np.ndarray) -> Lookup:
        with self._lock:
            numbers = self._find(keys)
            declared = _NO_DICTIONARY if self._dictionary is None else numbers > 0
            runs = self._runs.take(numbers, axis=0)
            return Lookup(runs, self._classes, self._values, self.rows, self.totals, self.size, declared)

    def lookup_all(self) -> Lookup:
        with self._lock:
            declared = _NO_DICTIONARY if self._dictionary is None else np.ones(self._numbered, bool)
            runs = self._runs[: self._numbered]
            return Lookup(runs, self._classes, self._values, self.rows, self.totals, self.size, declared)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return terms_to_arrays(self.snapshot())

    def restore(self, arrays: Arrays, class_weights: np.ndarray) -> None:
        terms, spelling = terms_from_arrays(arrays, self.totals.shape[1], class_weights)
        if self._dictionary is not None:
            self.add(terms)
            return
        self._adopt(terms)
        self._unexpanded = spelling
        for measure, values in enumerate(terms.values.T):
            self.totals[:, measure] = np.bincount(terms.classes, values, len(terms.rows))

    def _adopt(self, terms: TermCounts) -> None:
        """Make packed terms the contents of an empty table, without copying their entries."""
        require(terms.runs[:, LENGTH].all(), "a term has no count")
        self._keys = np.concatenate([self._keys, terms.keys])
        self._runs = np.concatenate([self._runs, terms.runs])
        self._index = _index_of(terms.keys)
        self._classes = terms.classes
        self._values = terms.values
        self._numbered = len(self._keys)
        self._alive = len(terms.keys)
        self._pool_used = len(terms.classes)
        self.rows = terms.rows

    def add(self, more: TermCounts) -> None:
        with self._lock:
            numbers = self._admit(more) if self._dictionary is None else self._find(more.keys)
            done = 0
            while True:
                done, self._pool_used, born = term_kernels.merge_runs(
                    4 * more.values.size,
                    done,
                    numbers,
                    more.runs,
                    more.classes,
                    more.values,
                    self._runs,
                    self._classes,
                    self._values,
                    self.totals,
                    self._pool_used,
                )
                self._alive += int(born)
                if done == len(numbers):
                    break
                self._repack(int(more.runs[done:, LENGTH].sum()) + 2 * len(self.rows))
            self.rows = self.rows + more.rows

    def prepare_subtraction(self, less: TermCounts) -> Commit:
        numbers = self._find(less.keys)
        places = np.full(len(less.classes), -1)
        found = term_kernels.locate_entries(
            3 * len(places), numbers, less.runs, less.classes, self._runs, self._classes, places
        )
        counted = places >= 0
        if not found or (self._dictionary is None and not counted.all()):
            raise impossible_removal()
        places = places[counted]
        classes = less.classes[counted]
        removed = less.values[counted]
        values = remainder(self._values[places], removed)
        rows = remainder(self.rows, less.rows)
        sums = np.column_stack([np.bincount(classes, measure, len(rows)) for measure in removed.T])
        totals = remainder(self.totals, sums)
        if totals[rows == 0].any() or ((values == 0) != (values[:, :1] == 0)).any():
            raise impossible_removal()
        if self._bounded:
            present = self._values[:, 0].copy()
            present[places] = values[:, 0]
            live = run_entries(self._runs[: self._numbered])
            remainder(rows[self._classes[live]], present[live])

        def commit() -> None:
            with self._lock:
                self._values[places] = values
                self._alive -= int(
                    term_kernels.drop_empty_entries(
                        3 * len(places), numbers, self._runs, self._classes, self._values
                    )
                )
                self.rows = rows
                self.totals = totals

        return commit

    def renumber(self, places: np.ndarray, classes: int) -> None:
        with self._lock:
            if len(places):
                self._classes = np.maximum(places, 0).astype(np.int32)[self._classes]
            self.rows = renumbered(self.rows, places, classes)
            self.totals = renumbered(self.totals, places, classes)

    def snapshot(self) -> TermCounts:
        """A packed copy of the known terms, with no trace of forgotten ones."""
        with self._lock:
            self._expand_spellings()
            numbers = np.arange(1, self._numbered)
            if self._dictionary is None:
                numbers = numbers[self._runs[1 : self._numbered, LENGTH] > 0]
            runs = self._runs[numbers]
            spellings = self._spellings[numbers]
            classes, values = self._moved_pool(runs, runs[:, LENGTH], 0)
            text = np.empty(spellings[:, LENGTH].sum(), np.uint8)
            starts = packed(spellings[:, LENGTH])
            copy_runs(self._text, spellings, text, starts)
            spellings[:, START] = starts
            return TermCounts(self._keys[numbers], runs, classes, values, self.rows, spellings, text)

    def entries(self) -> tuple[np.ndarray, np.ndarray]:
        """Every entry's class and values, in no set order."""
        live = run_entries(self._runs[: self._numbered])
        return self._classes[live], self._values[live]

    def __reduce__(self) -> tuple[object, ...]:
        return TermTable, (*self.totals.shape, self._dictionary, self._bounded), self.snapshot()

    def __setstate__(self, state: TermCounts) -> None:
        # Copied because joblib may hand over read-only memory maps.
        self.add(TermCounts(*(np.require(array, requirements="W") for array in state)))

    def _find(self, keys: np.ndarray, grow: bool = False) -> np.ndarray:
        numbers = np.empty(len(keys), np.int64)
        numbered = term_kernels.number_keys(
            2 * len(keys), self._index, self._keys, self._numbered, keys, grow, numbers
        )
        if grow:
            self._numbered = numbered
        return numbers

    def _admit(self, terms: TermCounts) -> np.ndarray:
        """Number the terms, adding the new ones. Their keys must be distinct."""
        numbers = self._find(terms.keys)
        new = (numbers == 0).nonzero()[0]
        if not len(new):
            return numbers
        self._expand_spellings()
        first = self._numbered
        last = self._numbered + len(new)
        spellings = terms.spellings.take(new, axis=0)
        starts = self._text_used + packed(spellings[:, LENGTH])
        self._text_used = int(starts[-1] + spellings[-1, LENGTH])
        self._text = _with_room(self._text, self._text_used)
        copy_runs(terms.text, spellings, self._text, starts)
        self._keys = _with_room(self._keys, last)
        self._runs = _with_room(self._runs, last)
        self._spellings = _with_room(self._spellings, last)
        spellings[:, START] = starts
        self._spellings[first:last] = spellings
        if 2 * last > len(self._index):
            self._index = np.zeros(2 << last.bit_length(), np.int32)
            self._numbered = 1
            self._find(self._keys[1:first], grow=True)
        numbers[new] = self._find(terms.keys[new], grow=True)
        return numbers

    def _expand_spellings(self) -> None:
        if self._unexpanded is not None:
            spellings, self._text = self._unexpanded.expanded()
            self._spellings = np.concatenate([self._spellings, spellings])
            self._text_used = len(self._text)
            self._unexpanded = None

    def _repack(self, needed: int) -> None:
        """Move to a larger pool, leaving behind the gaps where runs used to lie."""
        runs = self._runs[: self._numbered]
        self._pool_used = int(runs[:, ROOM].sum())
        spare = min(4 * needed + self._pool_used, MAX_ENTRIES - self._pool_used)
        if spare < needed:
            raise TallyError(f"a model holds at most {MAX_ENTRIES:,} (term, class) pairs: hash the terms")
        self._classes, self._values = self._moved_pool(runs, runs[:, ROOM], spare)

    def _moved_pool(self, runs: np.ndarray, room: np.ndarray, spare: int) -> tuple[np.ndarray, np.ndarray]:
        """A new pool that holds `runs`, which are updated to point into it."""
        size = int(room.sum()) + spare
        starts = packed(room)
        classes = np.zeros(size, np.int32)
        values = np.zeros((size, self.totals.shape[1]))
        copy_runs(self._classes, runs, classes, starts)
        copy_runs(self._values, runs, values, starts)
        runs[:, START] = starts
        return classes, values


def _index_of(keys: np.ndarray) -> np.ndarray:
    """Lay out, by sorting, the open-addressed index that `number_keys` searches."""
    size = 2 << (len(keys) + 1).bit_length()
    slots = (keys >> np.uint64(1)) & np.uint64(size - 1)
    numbers = np.arange(1, len(keys) + 1)
    ordered = np.sort(slots << np.uint64(32) | numbers.view(np.uint64))
    # Each key takes its own slot, or the one after the key before it.
    places = np.maximum.accumulate((ordered >> np.uint64(32)).view(np.int64) - numbers) + numbers
    inside = places.searchsorted(size)
    index = np.zeros(size, np.int32)
    index[places[:inside]] = ordered[:inside].astype(np.int32)
    if inside < len(keys):  # the last few wrap round
        index[(index == 0).nonzero()[0][: len(keys) - inside]] = ordered[inside:].astype(np.int32)
    return index


def _with_room(array: np.ndarray, length: int) -> np.ndarray:
    if length <= len(array):
        return array
    larger = np.zeros((2 * length, *array.shape[1:]), array.dtype)  # untouched pages cost no memory
    larger[: len(array)] = array
    return larger
