"""Naive Bayes on terms: any number of views of one term tally."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tallybayes.data.text import shown_term
from tallybayes.models.parts import Contributions, blended, scoring
from tallybayes.models.term_scores import (
    LeftOut,
    View,
    absence_scores,
    blended_log_likelihood,
    left_out_absence,
    term_log_likelihood,
    view_table,
)
from tallybayes.models.words import WordDensity
from tallybayes.tally.term_counts import TermCounts, count_terms, spell
from tallybayes.tally.term_table import TermTable
from tallybayes.tokens.terms import PRESENCE, TERMS, Bag, TermSpace, bag_of
from tallybayes.tokens.tokenizer import given_tokens

ABSENT_WORDS = "(absent words)"


@dataclass(frozen=True)
class TermModel:
    space: TermSpace
    dictionary: tuple[tuple[str, ...], ...] | None  # the only terms that count, each as its tokens
    views: tuple[View, ...] = scoring()  # a Bernoulli view is always alone
    weights: tuple[float, ...] = scoring()
    density: View | None = scoring()  # the reading that makes text, if this part has one

    @property
    def takes(self) -> tuple[str, TermSpace]:
        return TERMS, self.space

    @property
    def is_bernoulli(self) -> bool:
        return self.views[0].event == "bernoulli"

    def new_tally(self) -> TermTable:
        dictionary = None if self.dictionary is None else _declared_terms(self.dictionary)
        return TermTable(0, len(self.space.measures), dictionary, self.space.measures == (PRESENCE,))

    def count(self, bag: Bag, labels: np.ndarray, weights: np.ndarray, classes: int) -> TermCounts:
        space = self.space
        if space.shares_keys:
            # A shared key has no one spelling, and keeping the first would outlive a forget.
            is_word = bag.keys & np.uint64(1) == 0
            exact = np.where(is_word, not (space.word_slots or space.characters), not space.ngram_slots)
            bag = bag._replace(spellings=bag.spellings * exact[:, None])
        return count_terms(*bag, labels, weights, classes)

    def scorer(self, table: TermTable) -> "TermScorer":
        return TermScorer(self, table)


class TermScorer:
    def __init__(self, model: TermModel, table: TermTable) -> None:
        self.model = model
        self.table = table
        self._views = view_table(model.views)
        self._weights = np.array(model.weights)
        self._absence = None
        if model.is_bernoulli:
            classes, values = table.entries()
            self._entries = (classes, values[:, 0], table.rows, table.size, model.views[0].alpha)
            self._absence = absence_scores(*self._entries) * model.weights[0]

    @cached_property
    def words(self) -> WordDensity:
        return WordDensity(self.table, self.model.density or self.model.views[0], self.model.space)

    def evidence(self, bag: Bag, whole: bool) -> np.ndarray:
        evidence = blended_log_likelihood(bag, self.table.lookup(bag.keys), self._views, self._weights)
        if self._absence is not None:
            evidence += _if_any(bag, self._absence)
        return evidence

    def left_out(self, bag: Bag, left_out: LeftOut, by_view: bool) -> tuple[np.ndarray, bool]:
        evidence = term_log_likelihood(bag, self.table.lookup(bag.keys), self._views, left_out)
        if self._absence is not None:
            evidence[:, 0] += left_out_absence(*self._entries, left_out)
            evidence[:, 0] = _if_any(bag, evidence[:, 0])
        return evidence if by_view else blended(evidence, self.model.weights), False

    def contributions(self, bag: Bag, first: np.ndarray, second: np.ndarray) -> Contributions:
        lookup = self.table.lookup(bag.keys)
        by_term = blended_log_likelihood(bag, lookup, self._views, self._weights, by_term=True)
        cells = np.arange(len(by_term))
        lengths = np.diff(bag.indptr)
        firsts = first.repeat(lengths)
        seconds = second.repeat(lengths)
        amounts = by_term[cells, firsts] - by_term[cells, seconds]
        names = [shown_term(term) for term in spell(bag.spellings, bag.text)]
        known = (lookup.declared if len(lookup.declared) else lookup.runs[:, 1] > 0)[bag.terms]
        items = list(
            zip(map(names.__getitem__, bag.terms[known].tolist()), amounts[known].tolist(), strict=True)
        )
        bounds = np.append(0, known.cumsum())[bag.indptr].tolist()
        rows = [items[start:end] for start, end in itertools.pairwise(bounds)]
        if self._absence is not None:
            for row, gap in zip(
                rows, (self._absence[first] - self._absence[second]) * (lengths > 0), strict=True
            ):
                row.append((ABSENT_WORDS, float(gap)))
        return list(rows)

    def log_density(self, bag: Bag) -> tuple[np.ndarray, np.ndarray]:
        if self.model.density is None:
            return np.zeros((len(bag.indptr) - 1, 1)), np.zeros(1)
        return self.words.log_density(bag)

    def draw(self, labels: np.ndarray, rng: np.random.Generator) -> list[list[str]] | None:
        return None if self.model.density is None else self.words.draw(labels, rng)


def _if_any(bag: Bag, scores: np.ndarray) -> np.ndarray:
    """An empty text is a missing one, and so gets the prior."""
    return scores * (bag.indptr[1:] > bag.indptr[:-1])[:, None]


def _declared_terms(dictionary: tuple[tuple[str, ...], ...]) -> TermCounts:
    tokens = given_tokens(dictionary)
    lengths = tokens.rows[:, 1] - tokens.rows[:, 0]
    bags = [
        bag_of(tokens._replace(rows=tokens.rows[lengths == length]), TermSpace(length, length))
        for length in np.unique(lengths).tolist()
    ]
    keys = np.concatenate([bag.keys for bag in bags])
    spellings = np.concatenate([bag.spellings for bag in bags])
    no_entries = np.zeros((len(keys), 3), np.int32), np.zeros(0, np.int32), np.zeros((0, 1)), np.zeros(0)
    return TermCounts(keys, *no_entries, spellings, tokens.text)
