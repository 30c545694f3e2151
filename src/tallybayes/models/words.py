"""Text as a density over single words, and the words that tell classes apart.

A multinomial text has a negative binomial length of shape 3, the same for every class: widely spread, but
seldom empty. N-grams overlap, so they can't be part of a density.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tallybayes.errors import TallyBayesError
from tallybayes.models.base import LeftOut, by_class, draw_indices
from tallybayes.models.term_scores import (
    SMALLEST_ALPHA,
    View,
    absence_scores,
    left_out_absence,
    term_log_likelihood,
    view_table,
)
from tallybayes.tally.term_counts import Lookup, run_entries, spell
from tallybayes.tally.term_table import TermTable
from tallybayes.tokens.terms import Bag, TermSpace

UNKNOWN_WORD = 1e-10  # below any known word's probability, so that foreign text scores lowest


class _Words(NamedTuple):
    """A table's single words, and their entries."""

    spellings: np.ndarray
    text: np.ndarray
    owners: np.ndarray  # each entry's word
    classes: np.ndarray
    counts: np.ndarray


class WordDensity:
    def __init__(self, table: TermTable, view: View, space: TermSpace) -> None:
        self._table = table
        self._view = view
        self._hashed = space.word_slots > 0
        self._alpha = max(view.alpha, SMALLEST_ALPHA)
        self._has_ngrams = space.longest > 1

    @cached_property
    def _words(self) -> _Words:
        terms = self._table.snapshot()
        is_word = _are_words(terms.keys)
        lengths = terms.runs[:, 1]
        entries = is_word.repeat(lengths)
        owners = np.arange(is_word.sum()).repeat(lengths[is_word])
        counts = terms.values[entries, self._view.measure]
        return _Words(terms.spellings[is_word], terms.text, owners, terms.classes[entries], counts)

    @property
    def size(self) -> int:
        return len(self._words.spellings) if self._has_ngrams else self._table.size

    @cached_property
    def _totals(self) -> np.ndarray:
        if self._has_ngrams:
            return np.bincount(self._words.classes, self._words.counts, len(self._table.rows))
        # The table's own, so that scoring one row doesn't read the whole vocabulary.
        return self._table.lookup(np.zeros(0, np.uint64)).totals[:, self._view.measure].copy()

    @property
    def _ending(self) -> float:
        return 3 / (3 + max(self._totals.sum() / self._table.rows.sum(), UNKNOWN_WORD))

    @cached_property
    def spellings(self) -> list[str]:
        if self._hashed:
            raise TallyBayesError("this model's words are hashed, so it can't spell them")
        return spell(self._words.spellings, self._words.text)

    @cached_property
    def overall(self) -> np.ndarray:
        """Each word's count over all classes."""
        return np.bincount(self._words.owners, self._words.counts, self.size)

    @property
    def unknown_share(self) -> float:
        """Good and Turing's estimate of how many of a new text's words will be unknown."""
        return float((self.overall == 1).sum() / max(self._totals.sum(), 1))

    def counts(self, label: int) -> np.ndarray:
        is_of_class = self._words.classes == label
        return np.bincount(self._words.owners[is_of_class], self._words.counts[is_of_class], self.size)

    def top_words(self, label: int, most: int) -> list[tuple[str, float]]:
        """A class's most telling words, each with its log-ratio against the other classes."""
        in_class = self.counts(label)
        rest = self.overall - in_class
        ratios = np.log((in_class + 0.5) / (in_class + 0.5).sum()) - np.log((rest + 0.5) / (rest + 0.5).sum())
        merit = ratios * np.log1p(in_class)  # a ratio alone would favour words seen once
        chosen = np.argpartition(-merit, min(most, self.size - 1))[:most] if self.size else np.zeros(0, int)
        chosen = chosen[merit[chosen] > 0]
        chosen = chosen[np.argsort(-ratios[chosen], kind="stable")]
        return [(self.spellings[word], float(ratios[word])) for word in chosen.tolist()]

    def log_density(self, bag: Bag, left_out: LeftOut | None = None) -> tuple[np.ndarray, np.ndarray]:
        lookup = self._table.lookup(bag.keys)
        is_word = _are_words(bag.keys)
        known = is_word & (lookup.declared if len(lookup.declared) else lookup.runs[:, 1] > 0)
        totals = np.repeat(self._totals[:, None], lookup.totals.shape[1], axis=1)
        rows = np.arange(len(bag.indptr) - 1).repeat(np.diff(bag.indptr))
        amounts = bag.amounts[:, self._view.query]
        is_known = known[bag.terms]
        lookup = lookup._replace(totals=totals, size=self.size)
        if left_out is None:
            lookup = lookup._replace(declared=known)
        else:
            lookup = lookup._replace(runs=np.where(is_word[:, None], lookup.runs, 0))
            if not len(lookup.declared):  # a word that only this row has is unknown without it
                taken = left_out.weights[rows] * bag.amounts[:, self._view.measure]
                is_known &= _term_totals(lookup, self._view.measure)[bag.terms] * (1 - 1e-9) > taken
        density = term_log_likelihood(bag, lookup, view_table([self._view]), left_out)[:, 0]
        lengths = np.bincount(rows, amounts * is_word[bag.terms], len(density))
        unknown = lengths - np.bincount(rows, amounts * is_known, len(density))
        density += unknown[:, None] * math.log(UNKNOWN_WORD)
        if self._view.event == "bernoulli":
            entries = self._words.classes, self._words.counts, lookup.rows, self.size, self._alpha
            density += absence_scores(*entries) if left_out is None else left_out_absence(*entries, left_out)
        else:
            ways = (lengths + 1) * (lengths + 2) / 2
            density += (np.log(ways * self._ending**3) + lengths * math.log1p(-self._ending))[:, None]
        return density, lengths

    def draw(self, labels: np.ndarray, rng: np.random.Generator) -> list[list[str]]:
        spellings = np.array(self.spellings, object)
        texts: list[list[str]] = [[] for _ in labels]
        for label, rows in by_class(labels) if self.size else ():
            smoothed = self.counts(label) + self._alpha
            if self._view.event == "bernoulli":
                chances = smoothed / (self._table.rows[label] + 2 * self._alpha)
                owners, words = draw_presences(chances, len(rows), rng)
                lengths = np.bincount(owners, minlength=len(rows))
            else:
                lengths = rng.negative_binomial(3, self._ending, len(rows))
                words = draw_indices(smoothed, int(lengths.sum()), rng)
            for row, drawn in zip(rows.tolist(), np.split(spellings[words], lengths.cumsum()), strict=False):
                texts[row] = drawn.tolist()
        return texts


def draw_presences(chances: np.ndarray, rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Independent coin flips as sorted (row, column) pairs, at the cost of the heads alone."""
    # A cell is hit by a Poisson process at least once with just its chance.
    hits = rng.poisson(-rows * np.log1p(-np.minimum(chances, 1 - 1e-15)))
    cells = rng.integers(rows, size=hits.sum()) * len(chances) + np.arange(len(chances)).repeat(hits)
    return np.divmod(np.unique(cells), len(chances))


def _term_totals(lookup: Lookup, measure: int) -> np.ndarray:
    """Return each of a bag's terms' count over all classes."""
    terms = np.arange(len(lookup.runs)).repeat(lookup.runs[:, 1])
    return np.bincount(terms, lookup.values[run_entries(lookup.runs), measure], len(lookup.runs))


def _are_words(keys: np.ndarray) -> np.ndarray:
    return keys & np.uint64(1) == 0
