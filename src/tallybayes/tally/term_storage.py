"""Term counts in a model file: small, and read by NumPy alone, so that loading waits for no compiler.

Each distinct word is stored once, with its key. A term is the numbers of its words, from which its key and
its spelling are derived. Counts are whole numbers of 2⁻²⁰ wherever that is exact.
"""

from typing import NamedTuple

import numpy as np

from tallybayes.records import require
from tallybayes.tally import term_kernels
from tallybayes.tally.stored import Arrays, check_rows, pack_integers, unpack_integers
from tallybayes.tally.term_counts import TermCounts, copy_runs, packed
from tallybayes.tally.term_kernels import LENGTH
from tallybayes.tokens import scan

_GRID_BITS = 20
_MOST_WORDS = 255  # in a term that is stored as words
_MOST_EXPANSION = 1000  # of the stored words into spellings


class Spelling(NamedTuple):
    """Terms as runs of numbered words."""

    keys: np.ndarray  # uint64: each word's
    lengths: np.ndarray  # each word's bytes
    text: np.ndarray  # uint8: the words, end to end
    orders: np.ndarray  # how many words each term has
    words: np.ndarray  # each term's words, end to end

    @classmethod
    def whole(cls, keys: np.ndarray, lengths: np.ndarray, text: np.ndarray) -> Spelling:
        """Take each term for one word."""
        return cls(keys, lengths, text, np.ones(len(keys), np.int64), np.arange(len(keys)))

    def term_keys(self) -> np.ndarray:
        return _joined_keys(self.keys[self.words], self.orders)

    def expanded(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each term's start and length, and the text that they are in."""
        runs = np.column_stack([packed(self.lengths), self.lengths])[self.words]
        bounds = np.append(0, (runs[:, LENGTH] + 1).cumsum())
        text = np.full(bounds[-1], scan.SPACE, np.uint8)
        copy_runs(self.text, runs, text, bounds[:-1])
        starts = bounds[np.append(0, self.orders.cumsum())]
        return np.column_stack([starts[:-1], np.diff(starts) - 1]), text

    @property
    def is_in_proportion(self) -> bool:
        return bool(self.lengths[self.words].sum() <= _MOST_EXPANSION * (len(self.text) + len(self.words)))


def terms_to_arrays(terms: TermCounts, spelling: Spelling | None = None) -> dict[str, np.ndarray]:
    """Return what a model file holds of a table's snapshot."""
    spelling = spelling or _split(terms)
    integers = {
        "word_keys": spelling.keys,
        "word_lengths": spelling.lengths,
        "orders": spelling.orders,
        "words": spelling.words,
    }
    arrays = entries_to_arrays(terms) | {"text": spelling.text}
    for measure, values in enumerate(terms.values.T):
        for name, scaled in ((f"counts{measure}", values), (f"units{measure}", values * 2.0**_GRID_BITS)):
            if scaled.max(initial=0) < 2**53 and (scaled == np.rint(scaled)).all():
                integers[name] = scaled
                break
        else:
            arrays[f"values{measure}"] = values
    for name, values in integers.items():
        arrays |= pack_integers(name, values)
    return arrays


def entries_to_arrays(terms: TermCounts) -> dict[str, np.ndarray]:
    """Return which classes each term has, and each class's rows."""
    return (
        {"rows": terms.rows}
        | pack_integers("entries", terms.runs[:, LENGTH])
        | pack_integers("classes", terms.classes)
    )


def terms_from_arrays(
    arrays: Arrays, measures: int, class_weights: np.ndarray
) -> tuple[TermCounts, Spelling]:
    """Read what `terms_to_arrays` gave, or raise ValueError. The terms are spelt out only if someone asks."""
    spelling = _read_spelling(arrays)
    values = np.column_stack([_read_values(arrays, measure) for measure in range(measures)]).astype(
        float, copy=False
    )
    return unspelt_terms(arrays, spelling.term_keys(), values, class_weights), spelling


def unspelt_terms(
    arrays: Arrays, keys: np.ndarray, values: np.ndarray, class_weights: np.ndarray
) -> TermCounts:
    """Join keys and values with what `entries_to_arrays` gave, or raise ValueError unless a kernel can trust them."""
    rows = arrays["rows"]
    require(rows.dtype == float, "rows has the wrong type")
    check_rows(rows, class_weights)
    lengths = unpack_integers(arrays, "entries", len(rows) + 1)
    classes = unpack_integers(arrays, "classes", len(rows)).astype(np.int32)
    require(
        len(lengths) == len(keys) and lengths.sum() == len(classes) == len(values) < 2**31,
        "the terms overrun",
    )
    runs = np.empty((len(lengths), 3), np.int32)
    runs[:, 0] = packed(lengths)
    runs[:, 1] = runs[:, 2] = lengths
    rising = np.ones(len(classes) + 1, bool)
    rising[1:-1] = classes[1:] > classes[:-1]
    rising[runs[:, 0]] = True
    require(rising.all(), "a term's classes are out of order")
    # Keys are hashes, so they spread evenly. Ones that didn't would make the index take quadratic time.
    buckets = (keys >> np.uint64(7)) & np.uint64((1 << max(len(runs).bit_length() - 5, 0)) - 1)
    require(np.bincount(buckets.view(np.int64)).max(initial=0) < 1000, "the terms' keys are not hashes")
    return TermCounts(
        keys, runs, classes, values, rows, np.zeros((len(runs), 2), np.int64), np.zeros(0, np.uint8)
    )


def _read_spelling(arrays: Arrays) -> Spelling:
    keys = unpack_integers(arrays, "word_keys").view(np.uint64)
    text = arrays["text"]
    lengths = unpack_integers(arrays, "word_lengths", text.size + 1)
    orders = unpack_integers(arrays, "orders", _MOST_WORDS + 1)
    words = unpack_integers(arrays, "words", len(keys))
    require(text.dtype == np.uint8 and text.shape == (lengths.sum(),), "the words overrun")
    require(len(lengths) == len(keys) and orders.sum() == len(words) and orders.all(), "the words disagree")
    spelling = Spelling(keys, lengths, text, orders, words)
    require(
        lengths.max(initial=0) < _MOST_EXPANSION or spelling.is_in_proportion, "it claims more than it holds"
    )
    return spelling


def _read_values(arrays: Arrays, measure: int) -> np.ndarray:
    if f"values{measure}" in arrays:
        values = arrays[f"values{measure}"]
        require(((values >= 0) & (values < 1e300)).all(), "a count is out of range")
    elif f"counts{measure}" in arrays:
        values = unpack_integers(arrays, f"counts{measure}", 2**53)
    else:
        values = unpack_integers(arrays, f"units{measure}", 2**53) * 2.0**-_GRID_BITS
    require(values.ndim == 1, "the counts have the wrong shape")
    return values


def _split(terms: TermCounts) -> Spelling:
    """Cut n-grams into their words, if their keys can all be derived from those."""
    lengths = terms.spellings[:, LENGTH]
    whole = Spelling.whole(terms.keys, lengths, terms.text)
    if not (terms.text == scan.SPACE).any():
        return whole
    bounds = np.append(0, (lengths + 1).cumsum())
    text = np.full((bounds[-1] // 8 + 3) * 8, scan.SPACE, np.uint8)  # the hash reads whole lanes, and ahead
    copy_runs(terms.text, terms.spellings, text, bounds[:-1])
    starts = np.append(0, (text[: bounds[-1]] == scan.SPACE).nonzero()[0] + 1)
    firsts = starts.searchsorted(bounds)
    orders = np.diff(firsts)
    keys = np.empty(len(starts) - 1, np.uint64)
    scan.hash_tokens(4 * len(keys), text.view(np.uint64), starts, keys)
    keys[firsts[:-1][orders == 1]] = terms.keys[orders == 1]  # a hashed slot has a key of its own
    if orders.max() > _MOST_WORDS or not np.array_equal(_joined_keys(keys, orders), terms.keys):
        return whole  # the user's own tokens hold spaces
    # Numbered as they come, so that common words get small numbers.
    distinct = np.zeros(len(keys) + 1, np.uint64)
    numbers = np.empty(len(keys), np.int64)
    index = np.zeros(2 << len(keys).bit_length(), np.int32)
    size = term_kernels.number_keys(2 * len(keys), index, distinct, 1, keys, True, numbers)
    places = np.empty(size - 1, np.int64)
    places[numbers - 1] = np.arange(len(keys))
    runs = np.column_stack([starts[places], starts[places + 1] - starts[places] - 1])
    words = np.empty(runs[:, LENGTH].sum(), np.uint8)
    copy_runs(text, runs, words, packed(runs[:, LENGTH]))
    spelling = Spelling(distinct[1:size], runs[:, LENGTH], words, orders, numbers - 1)
    return spelling if spelling.is_in_proportion else whole


def _joined_keys(word_keys: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """Return the keys of terms whose words' keys lie end to end."""
    longest = int(orders.max(initial=1))
    if len(word_keys) == longest * len(orders):
        return scan.ngram_keys(word_keys.reshape(-1, longest))
    keys = np.empty(len(orders), np.uint64)
    firsts = packed(orders)
    for order in np.bincount(orders).nonzero()[0]:
        keys[orders == order] = scan.ngram_keys(word_keys[firsts[orders == order, None] + np.arange(order)])
    return keys
