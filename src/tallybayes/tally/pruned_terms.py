"""The most telling terms of a table, for prediction only: short keys, no spellings, and a byte for each count."""

import numpy as np

from tallybayes.records import require
from tallybayes.tally.stored import Arrays, pack_integers, unpack_integers
from tallybayes.tally.term_counts import Lookup, TermCounts
from tallybayes.tally.term_kernels import LENGTH
from tallybayes.tally.term_storage import entries_to_arrays, unspelt_terms
from tallybayes.tally.term_table import TermTable

_LEVELS = 256
_BYTES_PER_TERM = 3.1  # the gap to the key before, and the number of entries


class PrunedTerms(TermTable):
    """It keeps the whole table's totals, so that a term which is kept scores as it did."""

    def __init__(self, measures: int) -> None:
        super().__init__(0, measures)
        self._arrays: dict[str, np.ndarray] = {}

    @property
    def size(self) -> int:
        return int(self._arrays["size"][0])

    def lookup(self, keys: np.ndarray) -> Lookup:
        return super().lookup(_shortened(keys) << np.uint64(1))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return self._arrays

    def restore(self, arrays: Arrays, class_weights: np.ndarray) -> None:
        keys = unpack_integers(arrays, "key_gaps", 2**32).cumsum().view(np.uint64) << np.uint64(1)
        levels = arrays["levels"]
        codes = arrays["codes"]
        totals = arrays["totals"]
        measures = self.totals.shape[1]
        require(codes.dtype == np.uint8 and codes.shape[1:] == (measures,), "the counts have the wrong shape")
        require(
            levels.shape == (_LEVELS, measures) and totals.shape == (len(class_weights), measures),
            "the totals disagree",
        )
        for array in (levels, totals, arrays["size"].reshape(1)):
            require(array.dtype == float and ((array >= 0) & (array < 1e18)).all(), "a count is out of range")
        self._adopt(
            unspelt_terms(arrays, keys, np.take_along_axis(levels, codes.astype(int), axis=0), class_weights)
        )
        self.totals = totals
        self._arrays = dict(arrays)

    def __reduce__(self) -> tuple[object, ...]:
        return _restored, (self._arrays, self.totals.shape[1])


def pruned(table: TermTable, measures: int, max_bytes: float, keep_size: bool) -> dict[str, np.ndarray]:
    """Return the arrays of a `PrunedTerms` of about so many bytes at most, with a table's first few measures."""
    terms = table.snapshot()
    order = np.argsort(-_information(terms, table.totals[:, 0]), kind="stable")
    entry_bytes = measures + (len(table.rows).bit_length() + 7) // 8
    costs = (_BYTES_PER_TERM + entry_bytes * terms.runs[order, LENGTH]).cumsum()
    kept = order[: costs.searchsorted(max_bytes)]
    keys, firsts = np.unique(_shortened(terms.keys[kept]), return_index=True)
    terms = terms.take(kept[firsts])
    levels, codes = zip(*map(_quantised, terms.values.T[:measures]), strict=True)
    return (
        entries_to_arrays(terms)
        | pack_integers("key_gaps", np.diff(keys, prepend=np.uint64(0)))
        | {"levels": np.column_stack(levels), "codes": np.column_stack(codes)}
        | {
            "totals": table.totals[:, :measures].copy(),
            "size": np.array([table.size if keep_size else len(keys)], float),
        }
    )


def _information(terms: TermCounts, totals: np.ndarray) -> np.ndarray:
    """Return each term's part of the mutual information of term and class: Σ_c n_c log(p(c|term) / p(c))."""
    owners = np.arange(len(terms.keys)).repeat(terms.runs[:, LENGTH])
    counts = terms.values[:, 0]
    expected = np.bincount(owners, counts)[owners] * totals[terms.classes] / totals.sum()
    return np.bincount(owners, counts * np.log(counts / expected), len(terms.keys))


def _quantised(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return 256 levels and each value's nearest. They are the values themselves if those are few enough."""
    levels = np.unique(values)
    if len(levels) > _LEVELS:
        levels = np.geomspace(levels[0], levels[-1], _LEVELS)
    codes = np.sqrt(levels[:-1] * levels[1:]).searchsorted(values)
    return np.pad(levels, (0, _LEVELS - len(levels))), codes.astype(np.uint8)


def _shortened(keys: np.ndarray) -> np.ndarray:
    return (keys >> np.uint64(32)) ^ (
        keys & np.uint64(1)
    )  # a word and an n-gram in one slot differ in the last bit


def _restored(arrays: Arrays, measures: int) -> PrunedTerms:
    table = PrunedTerms(measures)
    table.restore({name: np.array(array) for name, array in arrays.items()}, arrays["rows"])
    return table
