"""Text as a density over single words, and the words that tell classes apart.

A multinomial text has a negative binomial length of shape 3, the same for every class: widely spread, but
seldom empty. N-grams overlap, so they can't be part of a density.
"""

import math
from functools import cached_property

import numpy as np

from tallybayes.errors import TallyBayesError
from tallybayes.models.base import by_class, draw_indices
from tallybayes.models.term_scores import (
    SMALLEST_ALPHA,
    View,
    absence_scores,
    term_log_likelihood,
    view_table,
)
from tallybayes.tally.term_counts import spell
from tallybayes.tally.term_table import TermTable
from tallybayes.tokens.terms import Bag, TermSpace

UNKNOWN_WORD = 1e-10  # below any known word's probability, so that foreign text scores lowest


class WordDensity:
    def __init__(self, table: TermTable, view: View, space: TermSpace) -> None:
        self._table = table
        self._view = view
        self._hashed = space.word_slots > 0
        self._alpha = max(view.alpha, SMALLEST_ALPHA)
        self._terms = terms = table.snapshot()
        self._is_word = _are_words(terms.keys)
        self.size = int(self._is_word.sum())
        lengths = terms.runs[:, 1]
        entries = self._is_word.repeat(lengths)
        self._owners = np.arange(self.size).repeat(lengths[self._is_word])
        self._classes = terms.classes[entries]
        self._counts = terms.values[entries, view.measure]
        self._totals = np.bincount(self._classes, self._counts, len(table.rows))
        self._ending = 3 / (3 + max(self._totals.sum() / table.rows.sum(), UNKNOWN_WORD))

    @cached_property
    def spellings(self) -> list[str]:
        if self._hashed:
            raise TallyBayesError("this model's words are hashed, so it can't spell them")
        return spell(self._terms.spellings[self._is_word], self._terms.text)

    @cached_property
    def overall(self) -> np.ndarray:
        """Each word's count over all classes."""
        return np.bincount(self._owners, self._counts, self.size)

    @property
    def unknown_share(self) -> float:
        """Good and Turing's estimate of how many of a new text's words will be unknown."""
        return float((self.overall == 1).sum() / max(self._totals.sum(), 1))

    def counts(self, label: int) -> np.ndarray:
        own = self._classes == label
        return np.bincount(self._owners[own], self._counts[own], self.size)

    def top_words(self, label: int, most: int) -> list[tuple[str, float]]:
        """A class's most telling words, each with its log-ratio against the other classes."""
        own = self.counts(label)
        rest = self.overall - own
        ratios = np.log((own + 0.5) / (own + 0.5).sum()) - np.log((rest + 0.5) / (rest + 0.5).sum())
        merit = ratios * np.log1p(own)  # a ratio alone would favour words seen once
        chosen = np.argpartition(-merit, min(most, self.size - 1))[:most] if self.size else np.zeros(0, int)
        chosen = chosen[merit[chosen] > 0]
        chosen = chosen[np.argsort(-ratios[chosen], kind="stable")]
        return [(self.spellings[word], float(ratios[word])) for word in chosen.tolist()]

    def log_density(self, bag: Bag) -> tuple[np.ndarray, np.ndarray]:
        lookup = self._table.lookup(bag.keys)
        is_word = _are_words(bag.keys)
        known = is_word & (lookup.declared if len(lookup.declared) else lookup.runs[:, 1] > 0)
        totals = np.repeat(self._totals[:, None], lookup.totals.shape[1], axis=1)
        lookup = lookup._replace(totals=totals, size=self.size, declared=known)
        density = term_log_likelihood(bag, lookup, view_table([self._view]))[:, 0]
        rows = np.arange(len(density)).repeat(np.diff(bag.indptr))
        amounts = bag.amounts[:, self._view.query]
        lengths = np.bincount(rows, amounts * is_word[bag.terms], len(density))
        unknown = lengths - np.bincount(rows, amounts * known[bag.terms], len(density))
        density += unknown[:, None] * math.log(UNKNOWN_WORD)
        if self._view.event == "bernoulli":
            density += absence_scores(self._classes, self._counts, lookup.rows, self.size, self._alpha)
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


def _are_words(keys: np.ndarray) -> np.ndarray:
    return keys & np.uint64(1) == 0
