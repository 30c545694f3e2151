"""Naive Bayes on terms: any number of views of one term tally."""

import threading
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, cast

import numpy as np

from tallybayes.encoders.base import Contributions, InputType, Summary
from tallybayes.encoders.contributions import Cells
from tallybayes.encoders.terms import named_cells, validate_space
from tallybayes.models.base import MAX_VIEWS, Compacted, LeftOut, Likelihood, Scorer, blended, scoring
from tallybayes.models.term_scores import (
    EVENTS,
    NOT_DERIVED,
    View,
    absence_scores,
    blended_log_likelihood,
    derived_lifts,
    left_out_absence,
    term_log_likelihood,
    view_table,
)
from tallybayes.models.words import WordDensity
from tallybayes.options import MAX_NGRAMS, Options
from tallybayes.records import require, stored
from tallybayes.tally.arithmetic import compact_error
from tallybayes.tally.pruned_terms import PrunedTerms, pruned
from tallybayes.tally.term_counts import TermCounts, count_terms
from tallybayes.tally.term_table import TermTable
from tallybayes.tokens.terms import PRESENCE, TERMS, Bag, TermSpace, bag_of
from tallybayes.tokens.tokenizer import given_tokens

ABSENT_WORDS = "(absent words)"
_MANY_TERMS = 4000  # in a batch
_UNKNOWN_WORD = "0unknown0word0"


@stored("term_likelihood")
@dataclass(frozen=True)
class TermLikelihood(Likelihood[Bag, TermCounts]):
    space: TermSpace
    dictionary: tuple[tuple[str, ...], ...] | None  # the only terms that count, each as its tokens
    views: tuple[View, ...] = scoring()  # a Bernoulli view is always alone
    density: View | None = scoring()  # the reading that makes text, if this part has one
    is_pruned: bool = False

    @property
    def takes(self) -> InputType:
        return InputType(TERMS, self.space)

    @property
    def view_count(self) -> int:
        return len(self.views)

    @property
    def is_bernoulli(self) -> bool:
        return self.views[0].event == "bernoulli"

    @property
    def scored_measures(self) -> int:
        """How many of the space's measures, from the first, the views are estimated from."""
        return 1 + max(view.measure for view in self.views)

    def new_tally(self) -> TermTable:
        if self.is_pruned:
            return PrunedTerms(self.scored_measures)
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

    def scorer(self, table: TermTable, weights: tuple[float, ...]) -> TermScorer:
        return TermScorer(self, table, weights)

    def rescored(self, options: Options) -> Self:
        alpha = options.scalar_alpha
        density = self.density and self.density._replace(alpha=alpha)
        return replace(self, views=(self.views[0]._replace(alpha=alpha),), density=density)

    def taking(self, given: InputType) -> Self:
        return self if self.dictionary else replace(self, space=cast(TermSpace, given.size))

    def summaries(
        self, features: list[Summary], table: TermTable, weights: tuple[float, ...]
    ) -> list[Summary]:
        return [features[0] | {"weight": sum(weights), "terms": table.size}]

    def validate(self) -> None:
        validate_space(self.space, max([MAX_NGRAMS, *map(len, self.dictionary or ())]))
        require(
            self.dictionary is None or (self.dictionary and all(self.dictionary)), "the dictionary is empty"
        )
        require(0 < len(self.views) <= MAX_VIEWS, "a part has too many views, or none")
        measures = range(len(self.space.measures))
        for view in (*self.views, self.density or self.views[0]):
            require(view.event in EVENTS and view.alpha >= 0, "an event model is not valid")
            require(view.measure in measures and view.query in measures, "a view reads no measure")


class TermScorer(Scorer[Bag]):
    def __init__(self, likelihood: TermLikelihood, table: TermTable, weights: tuple[float, ...]) -> None:
        super().__init__(likelihood, table, weights)
        self.likelihood = likelihood
        self.table = table
        self._views = view_table(likelihood.views)
        self._weights = np.array(weights)
        self._absence = None
        self._terms_scored = 0
        self._derived: np.ndarray | None = None
        self._deriving = threading.Lock()
        if likelihood.is_bernoulli:
            classes, values = table.entries()
            self._entries = (classes, values[:, 0], table.rows, table.size, likelihood.views[0].alpha)
            self._absence = absence_scores(*self._entries) * weights[0]

    @cached_property
    def words(self) -> WordDensity:
        if self.likelihood.is_pruned:
            raise compact_error()
        return WordDensity(
            self.table, self.likelihood.density or self.likelihood.views[0], self.likelihood.space
        )

    @property
    def vocabulary(self) -> WordDensity | None:
        space = self.likelihood.space
        is_whole = space.shortest == 1 and not (space.word_slots or space.characters or space.max_tokens)
        return self.words if is_whole and not self.likelihood.is_pruned else None

    def compacted(self, max_bytes: float) -> Compacted:
        likelihood = self.likelihood
        if likelihood.dictionary:
            return super().compacted(max_bytes)
        used = [at for at, weight in enumerate(self.weights) if weight] or [0]
        likelihood = replace(
            likelihood, views=tuple(likelihood.views[at] for at in used), density=None, is_pruned=True
        )
        # A Bernoulli model scores every absent term, so its vocabulary is just the terms that are kept.
        arrays = pruned(
            self.table, likelihood.scored_measures, max_bytes, keep_size=not likelihood.is_bernoulli
        )
        return Compacted(likelihood, tuple(self.weights[at] for at in used), arrays)

    def view_log_likelihoods(self, bag: Bag) -> np.ndarray:
        scores = term_log_likelihood(bag, self.table.lookup(bag.keys), self._views)
        if self._absence is not None:
            scores[:, 0] += _if_any(bag, absence_scores(*self._entries))
        return scores

    def log_likelihood(self, bag: Bag, exact: bool) -> np.ndarray:
        derived = NOT_DERIVED if len(bag.keys) < _MANY_TERMS else self._derived_if_due(len(bag.keys))
        scores = blended_log_likelihood(
            bag, self.table.lookup(bag.keys), self._views, self._weights, False, derived
        )
        if self._absence is not None:
            scores += _if_any(bag, self._absence)
        return scores

    def left_out(self, bag: Bag, left_out: LeftOut, by_view: bool) -> tuple[np.ndarray, bool]:
        used = slice(None) if by_view or not any(self.weights) else self._weights.nonzero()[0]
        scores = term_log_likelihood(bag, self.table.lookup(bag.keys), self._views[used], left_out)
        if self._absence is not None:
            scores[:, 0] += left_out_absence(*self._entries, left_out)
            scores[:, 0] = _if_any(bag, scores[:, 0])
        return scores if by_view else blended(scores, tuple(self._weights[used].tolist())), False

    def contributions(self, bag: Bag, first: np.ndarray, second: np.ndarray) -> Contributions:
        lookup = self.table.lookup(bag.keys)
        by_term = blended_log_likelihood(bag, lookup, self._views, self._weights, by_term=True)
        cells = np.arange(len(by_term))
        lengths = np.diff(bag.indptr)
        firsts = first.repeat(lengths)
        seconds = second.repeat(lengths)
        amounts = by_term[cells, firsts] - by_term[cells, seconds]
        names, codes = named_cells(bag)
        known = (lookup.declared if len(lookup.declared) else lookup.runs[:, 1] > 0)[bag.terms]
        rows = np.arange(len(lengths))
        present = Cells(names, rows.repeat(lengths)[known], codes[known], amounts[known])
        if self._absence is None:
            return present
        absent = (self._absence[first] - self._absence[second]) * (lengths > 0)
        return Cells.joined([present, Cells([ABSENT_WORDS], rows, np.zeros_like(rows), absent)])

    def log_density(self, bag: Bag) -> tuple[np.ndarray, np.ndarray] | None:
        return None if self.likelihood.density is None else self.words.log_density(bag)

    def left_out_log_density(self, bag: Bag, left_out: LeftOut) -> tuple[np.ndarray, np.ndarray] | None:
        return None if self.likelihood.density is None else self.words.log_density(bag, left_out)

    def draw_unseen(self, labels: np.ndarray, rng: np.random.Generator) -> list[list[str]] | None:
        drawn = self.draw(labels, rng)
        share = self.words.unknown_share if drawn else 0.0
        for words in drawn or ():
            for place in (rng.random(len(words)) < share).nonzero()[0].tolist():
                words[place] = f"{_UNKNOWN_WORD}{place}"
        return drawn

    def draw(self, labels: np.ndarray, rng: np.random.Generator) -> list[list[str]] | None:
        return None if self.likelihood.density is None else self.words.draw(labels, rng)

    def _derived_if_due(self, terms: int) -> np.ndarray:
        """Each batch takes the logarithms of its own terms' counts, until taking them all would have been cheaper."""
        with self._deriving:
            self._terms_scored += terms
            if self._derived is None and self._terms_scored > self.table.size / 4:
                self._derived = derived_lifts(self.table.lookup_all(), self._views, self._weights)
            return NOT_DERIVED if self._derived is None else self._derived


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
