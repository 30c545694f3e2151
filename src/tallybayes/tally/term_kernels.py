"""The loops behind sparse term-by-class counts.

A term's entries are a run in two parallel arrays, `classes` (ascending) and `values`. Row t of `runs`
gives the run's start and length and, in a table that grows, the room it has.
"""

import numpy as np

from tallybayes.kernels import helper, kernel, prefetch

START, LENGTH, ROOM = range(3)
_AHEAD = 8  # terms or rows: scattered memory is slow to reach, so it is asked for early
U = np.uint64  # an unsigned index spares Numba its test for negative ones


@helper
def _coming_cell(indptr: np.ndarray, order: np.ndarray, labels: np.ndarray, at: int) -> int:
    """Where a row that is soon to be read starts."""
    later = order[min(at + _AHEAD, len(order) - 1)]
    prefetch(indptr, later)
    prefetch(labels, later)
    return indptr[order[min(at + _AHEAD // 2, len(order) - 1)]]


@kernel
def measure_runs(
    indptr: np.ndarray,
    terms: np.ndarray,
    order: np.ndarray,
    labels: np.ndarray,
    latest: np.ndarray,
    runs: np.ndarray,
) -> int:
    """Lay out a run for each term, of one entry for each class that has it. `order` sorts rows by class."""
    for at, row in enumerate(order):
        coming = _coming_cell(indptr, order, labels, at)
        label = labels[row]
        prefetch(terms, coming)
        prefetch(terms, coming + 16)
        for cell in range(indptr[row], indptr[row + 1]):
            term = U(terms[U(cell)])
            runs[term, LENGTH] += latest[term] != label + 1
            latest[term] = label + 1
    entries = 0
    for index in range(len(runs)):
        runs[index, START] = entries
        latest[index] = entries - 1
        entries += runs[index, LENGTH]
    return entries


@kernel
def fill_runs(
    indptr: np.ndarray,
    terms: np.ndarray,
    amounts: np.ndarray,
    order: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    cursor: np.ndarray,
    latest: np.ndarray,
    classes: np.ndarray,
    values: np.ndarray,
) -> None:
    for at, row in enumerate(order):
        coming = _coming_cell(indptr, order, labels, at)
        label = labels[row]
        weight = weights[row]
        for ahead in (0, 8, 16):
            prefetch(terms, coming + ahead)
            prefetch(amounts, coming + ahead)
        for cell in range(indptr[row], indptr[row + 1]):
            term = U(terms[U(cell)])
            entry = cursor[term] + (latest[term] != label + 1)
            cursor[term] = entry
            latest[term] = label + 1
            classes[U(entry)] = label
            values[U(entry), 0] += weight * amounts[U(cell), 0]
            for measure in range(1, values.shape[1]):
                values[U(entry), measure] += weight * amounts[U(cell), measure]


@kernel
def number_keys(
    index: np.ndarray, keys: np.ndarray, size: int, wanted: np.ndarray, grow: bool, numbers: np.ndarray
) -> int:
    """Find each wanted key's number, 0 if it is absent, or add it. Returns the new size."""
    mask = U(len(index) - 1)
    for item in range(len(wanted)):
        prefetch(index, (wanted[min(item + 2 * _AHEAD, len(wanted) - 1)] >> U(1)) & mask)
        prefetch(keys, index[(wanted[min(item + _AHEAD, len(wanted) - 1)] >> U(1)) & mask])
        key = wanted[item]
        probe = (key >> U(1)) & mask
        while index[probe] and keys[U(index[probe])] != key:
            probe = (probe + U(1)) & mask
        if grow and not index[probe]:
            keys[size] = key
            index[probe] = size
            size += 1
        numbers[item] = index[probe]
    return size


@kernel
def merge_runs(
    first: int,
    numbers: np.ndarray,
    new_runs: np.ndarray,
    new_classes: np.ndarray,
    new_values: np.ndarray,
    runs: np.ndarray,
    classes: np.ndarray,
    values: np.ndarray,
    totals: np.ndarray,
    used: int,
) -> tuple[int, int, int]:
    """Add runs in place, from `first` on, until the pool is full.

    Returns where it stopped, how much of the pool is used, and how many empty terms came alive.
    """
    born = 0
    last = len(numbers) - 1
    for item in range(first, len(numbers)):
        prefetch(runs, numbers[U(min(item + 2 * _AHEAD, last))])
        coming = runs[U(numbers[U(min(item + _AHEAD, last))]), START]
        prefetch(classes, coming)
        prefetch(values, coming)
        prefetch(values, coming + 7)
        term = U(numbers[U(item)])
        low = new_runs[U(item), START]
        added = new_runs[U(item), LENGTH]
        if term == 0 or added == 0:
            continue
        start = runs[term, START]
        length = runs[term, LENGTH]
        if used + 2 * length + added > len(classes):
            return item, used, born
        # First the classes that the term has already, which in a large table is nearly all.
        place = start
        lacking = 0
        for entry in range(low, low + added):
            label = new_classes[U(entry)]
            if length == len(totals):
                place = start + label
            while place < start + length and classes[U(place)] < label:
                place += 1
            found = place < start + length and classes[U(place)] == label
            lacking += not found
            for measure in range(values.shape[1]):
                totals[U(label), measure] += new_values[U(entry), measure]
                if found:
                    values[U(place), measure] += new_values[U(entry), measure]
        if not lacking:
            continue
        target = start
        merged = length + lacking
        if merged > runs[term, ROOM]:
            room = max(merged, min(2 * length, len(totals)))
            runs[term, START] = used
            runs[term, ROOM] = room
            target = used
            used += room
        runs[term, LENGTH] = merged
        born += length == 0
        # From the top down, so that a run can grow where it lies.
        old = start + length - 1
        new = low + added - 1
        for place in range(target + merged - 1, target - 1, -1):
            ours = classes[U(old)] if old >= start else -1
            theirs = new_classes[U(new)] if new >= low else -1
            for measure in range(values.shape[1]):
                values[U(place), measure] = (
                    values[U(old), measure] if ours >= theirs else new_values[U(new), measure]
                )
            classes[U(place)] = max(ours, theirs)
            old -= ours >= theirs
            new -= theirs >= ours
    return len(numbers), used, born


@kernel
def locate_entries(
    numbers: np.ndarray,
    wanted_runs: np.ndarray,
    wanted_classes: np.ndarray,
    runs: np.ndarray,
    classes: np.ndarray,
    places: np.ndarray,
) -> bool:
    """Find where the table keeps each wanted entry. False if it lacks one. Term 0 is passed over."""
    for item in range(len(numbers)):
        if numbers[item] == 0:
            continue
        place = runs[numbers[item], START]
        end = place + runs[numbers[item], LENGTH]
        for entry in range(wanted_runs[item, START], wanted_runs[item, START] + wanted_runs[item, LENGTH]):
            while place < end and classes[place] < wanted_classes[entry]:
                place += 1
            if place == end or classes[place] != wanted_classes[entry]:
                return False
            places[entry] = place
    return True


@kernel
def drop_empty_entries(numbers: np.ndarray, runs: np.ndarray, classes: np.ndarray, values: np.ndarray) -> int:
    """Close the gaps in these terms' runs. Returns how many terms were left with nothing."""
    died = 0
    for term in numbers:
        start = runs[term, START]
        length = runs[term, LENGTH]
        kept = start
        for place in range(start, start + length):
            classes[kept] = classes[place]
            for measure in range(values.shape[1]):
                values[kept, measure] = values[place, measure]
            kept += values[kept, 0] > 0
        runs[term, LENGTH] = kept - start
        died += length > 0 and kept == start
    return died


@kernel
def copy_runs(
    source: np.ndarray, starts: np.ndarray, lengths: np.ndarray, target: np.ndarray, places: np.ndarray
) -> None:
    for run in range(len(starts)):
        start = starts[run]
        place = places[run]
        for offset in range(lengths[run]):
            target[U(place + offset)] = source[U(start + offset)]
