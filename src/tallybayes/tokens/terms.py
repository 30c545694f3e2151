"""Tokens to bags of terms. A term is a word or an n-gram, known by a 64-bit key."""

import math
from typing import NamedTuple

import numpy as np

from tallybayes.kernels import kernel
from tallybayes.tokens import scan
from tallybayes.tokens.tokenizer import Tokens

TERMS = "terms"
# How much of a term a row holds: its occurrences; 1; or 1 + log(occurrences), the row scaled to length 1.
COUNT = "count"
PRESENCE = "presence"
UNIT = "unit"
_UNIT_GRID = float(1 << 20)  # on a grid, so that sums are exact in any order
_DAMPED = np.array([0.0, *(1.0 + math.log(count) for count in range(1, 64))])

U = np.uint64  # an unsigned index spares Numba its test for negative ones


class TermSpace(NamedTuple):
    """Counting settings: which terms are taken from a row, and what is recorded of each."""

    shortest: int = 1
    longest: int = 1
    measures: tuple[str, ...] = (COUNT,)
    word_slots: int = 0  # above 0, words share this many hashed slots, and are stored without spelling
    ngram_slots: int = 0  # the same for n-grams
    max_tokens: int = 0  # above 0, only this many of a row's tokens are read
    characters: int = 0  # above 0, terms are runs of this many characters inside words

    @property
    def shares_keys(self) -> bool:
        """Whether differently spelt terms may have one key."""
        return bool(self.word_slots or self.ngram_slots or self.characters)


class Bag(NamedTuple):
    """A sparse rows × terms matrix, whose columns are the distinct terms of these rows alone."""

    indptr: np.ndarray  # int64: row i has the cells indptr[i] to indptr[i + 1]
    terms: np.ndarray  # int32: each cell's column
    amounts: np.ndarray  # float64, cells × measures
    keys: np.ndarray  # uint64: each column's key
    spellings: np.ndarray  # int64: each column's start and length in `text`
    text: np.ndarray  # uint8

    def take(self, rows: np.ndarray) -> Bag:
        lengths = self.indptr[rows + 1] - self.indptr[rows]
        indptr = np.append(0, lengths.cumsum())
        cells = np.arange(indptr[-1]) + np.repeat(self.indptr[rows] - indptr[:-1], lengths)
        terms = self.terms[cells]
        used = np.zeros(len(self.keys), bool)
        used[terms] = True
        kept = used.nonzero()[0]
        renumbered = np.empty(len(used), np.int32)
        renumbered[kept] = np.arange(len(kept))
        amounts = self.amounts.take(cells, axis=0)
        spellings = self.spellings.take(kept, axis=0)
        return Bag(indptr, renumbered[terms], amounts, self.keys[kept], spellings, self.text)


def bag_of(tokens: Tokens, space: TermSpace, rows_apart: bool = False) -> Bag:
    """Collect rows' terms. A slot or a run of characters is spelt as the first word or n-gram that it was found in.

    With `rows_apart`, each row has columns of its own, and so its own spellings. Such a bag can't be counted.
    """
    if 0 < space.max_tokens < len(tokens.keys):
        first, last = tokens.rows.T
        tokens = tokens._replace(rows=np.column_stack([first, np.minimum(last, first + space.max_tokens)]))
    if not space.characters:
        return _collect(tokens, space, rows_apart)
    bounds = tokens.starts[tokens.rows]
    room = int((bounds[:, 1] - bounds[:, 0]).sum())
    keys = np.empty(room, np.uint64)
    owners = np.empty(room, np.int64)
    rows = np.empty_like(tokens.rows)
    found = scan.hash_character_grams(
        8 * room, tokens.text, tokens.starts, tokens.rows, space.characters, keys, owners, rows
    )
    bag = _collect(Tokens(tokens.text, np.arange(found + 1), keys[:found], rows), space, rows_apart)
    _spell_as_words(len(bag.keys), owners, tokens.starts, bag.spellings)
    return bag


def _collect(tokens: Tokens, space: TermSpace, rows_apart: bool) -> Bag:
    cells = len(tokens.keys) * (space.longest - space.shortest + 1)
    indptr = np.empty(len(tokens.rows) + 1, np.int64)
    terms = np.empty(cells, np.int32)
    counts = np.empty(cells + 1)
    # Words repeat a lot, and a small index stays in the processor's cache: try one first.
    room = cells // 6 if space.longest == 1 and cells > 50_000 and not rows_apart else cells
    while True:
        index = np.zeros(2 << room.bit_length(), np.int32)
        keys = np.empty(room, np.uint64)
        spellings = np.empty((room, 2), np.int64)
        distinct = scan.collect_terms(
            5 * cells,
            tokens.keys,
            tokens.starts,
            tokens.rows,
            space.shortest,
            space.longest,
            space.word_slots,
            space.ngram_slots,
            rows_apart,
            index,
            keys,
            spellings,
            np.empty(room, np.int64),
            indptr,
            terms,
            counts,
        )
        if distinct >= 0:
            break
        room = cells
    filled = int(indptr[-1])
    amounts = _measure(indptr, counts[:filled], space.measures)
    return Bag(indptr, terms[:filled], amounts, keys[:distinct], spellings[:distinct], tokens.text)


def _measure(indptr: np.ndarray, counts: np.ndarray, measures: tuple[str, ...]) -> np.ndarray:
    if measures == (COUNT,):
        return counts.reshape(-1, 1)
    amounts = np.empty((len(counts), len(measures)))
    for column, measure in enumerate(measures):
        if measure == UNIT:
            _unit_amounts(2 * len(counts), indptr, counts, amounts, column)
        else:
            amounts[:, column] = counts if measure == COUNT else 1.0
    return amounts


@kernel
def _spell_as_words(owners: np.ndarray, starts: np.ndarray, spellings: np.ndarray) -> None:
    """Replace each run's position among the runs with the start and length of the word that owns it."""
    for term in range(len(spellings)):
        word = owners[spellings[term, 0]]
        spellings[term, 0] = starts[word]
        spellings[term, 1] = starts[word + 1] - starts[word] - 1


@kernel
def _unit_amounts(indptr: np.ndarray, counts: np.ndarray, amounts: np.ndarray, column: int) -> None:
    for row in range(len(indptr) - 1):
        square = 0.0
        for cell in range(indptr[row], indptr[row + 1]):
            count = counts[U(cell)]
            damped = _DAMPED[U(count)] if count < len(_DAMPED) else 1.0 + math.log(count)
            amounts[U(cell), U(column)] = damped
            square += damped * damped
        scale = _UNIT_GRID / math.sqrt(max(square, 1.0))
        for cell in range(indptr[row], indptr[row + 1]):
            amounts[U(cell), U(column)] = np.ceil(amounts[U(cell), U(column)] * scale - 0.25) / _UNIT_GRID
