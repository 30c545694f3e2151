"""A fixed set of sparse term-by-class counts: what a chunk of rows adds, and what a row is scored from."""

from typing import NamedTuple

import numpy as np

from tallybayes.tally import term_kernels
from tallybayes.tally.arithmetic import by_label, renumbered
from tallybayes.tally.term_kernels import LENGTH, START


class TermCounts(NamedTuple):
    """Term t has the entries from `runs[t, 0]`, `runs[t, 1]` of them, in ascending class. Kernels trust this."""

    keys: np.ndarray  # uint64
    runs: np.ndarray  # int32, terms × 3: start, length, and a column that only tables use
    classes: np.ndarray  # int32: each entry's class
    values: np.ndarray  # float64, entries × measures
    rows: np.ndarray  # float64: the weight of each class's rows
    spellings: np.ndarray  # int64: each term's start and length in `text`
    text: np.ndarray  # uint8

    def renumbered(self, places: np.ndarray, classes: int) -> TermCounts:
        rows = renumbered(self.rows, places, classes)
        return self._replace(classes=places.astype(np.int32)[self.classes], rows=rows)

    def take(self, terms: np.ndarray) -> TermCounts:
        """Return the counts of some terms, with their entries end to end."""
        runs = self.runs[terms]
        entries = run_entries(runs)
        runs[:, START] = packed(runs[:, LENGTH])
        return TermCounts(
            self.keys[terms],
            runs,
            self.classes[entries],
            self.values[entries],
            self.rows,
            self.spellings[terms],
            self.text,
        )


class Lookup(NamedTuple):
    """All that scoring needs: the counts of a bag's own terms, in its order, and the class totals."""

    runs: np.ndarray  # as in TermCounts; an unknown term has length 0
    classes: np.ndarray
    values: np.ndarray
    rows: np.ndarray
    totals: np.ndarray  # float64, classes × measures: the sums over the whole vocabulary
    size: int  # of the whole vocabulary
    declared: np.ndarray  # bool: terms that are known even if never seen. Empty if there is no dictionary.


def count_terms(
    indptr: np.ndarray,
    terms: np.ndarray,
    amounts: np.ndarray,
    keys: np.ndarray,
    spellings: np.ndarray,
    text: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    classes: int,
) -> TermCounts:
    """Sum a bag's rows by class: `count_terms(*bag, labels, weights, classes)`, with int32 labels."""
    order = by_label(labels, classes)
    order = order[weights[order] > 0]
    runs = np.zeros((len(keys), 3), np.int32)
    cursor = np.zeros(len(keys), np.int32)
    entries = int(term_kernels.measure_runs(len(terms), indptr, terms, order, labels, cursor, runs))
    entry_classes = np.empty(entries, np.int32)
    values = np.zeros((entries, amounts.shape[1]))
    term_kernels.fill_runs(
        2 * amounts.size,
        indptr,
        terms,
        amounts,
        order,
        labels,
        weights,
        cursor,
        np.zeros(len(keys), np.int32),
        entry_classes,
        values,
    )
    return TermCounts(
        keys, runs, entry_classes, values, np.bincount(labels, weights, classes), spellings, text
    )


def spell(spellings: np.ndarray, text: np.ndarray) -> list[str]:
    """Terms as strings."""
    data = text.data
    return [str(data[start : start + length], "utf-8", "replace") for start, length in spellings.tolist()]


def copy_runs(source: np.ndarray, runs: np.ndarray, target: np.ndarray, places: np.ndarray) -> None:
    """Copy each run of rows of `source` to its place in `target`."""
    # As bytes, so that one compiled loop serves every type.
    width = np.int64(source.itemsize * (source.shape[1] if source.ndim > 1 else 1))
    starts = runs[:, START] * width
    lengths = runs[:, LENGTH] * width
    source_bytes = source.reshape(-1).view(np.uint8)
    target_bytes = target.reshape(-1).view(np.uint8)
    term_kernels.copy_runs(int(lengths.sum()), source_bytes, starts, lengths, target_bytes, places * width)


def packed(lengths: np.ndarray) -> np.ndarray:
    """Where runs of these lengths start when they lie end to end."""
    return lengths.cumsum(dtype=np.int64) - lengths


def run_entries(runs: np.ndarray) -> np.ndarray:
    """Return the positions that runs cover, run by run."""
    lengths = runs[:, LENGTH]
    return np.arange(lengths.sum()) + np.repeat(runs[:, START] - packed(lengths), lengths)
