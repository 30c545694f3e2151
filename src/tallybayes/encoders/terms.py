"""A text as a bag of words, n-grams or runs of characters."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tallybayes.data.schema import TEXT, Batch, ColumnName, Schema
from tallybayes.data.text import shown_term
from tallybayes.encoders.base import Encoder, Feature, InputType, Summary
from tallybayes.options import MAX_NGRAMS
from tallybayes.records import require, stored
from tallybayes.tally.term_counts import spell
from tallybayes.tokens.terms import COUNT, PRESENCE, TERMS, UNIT, Bag, TermSpace, bag_of

_NGRAM_NAMES = {1: "words", 2: "pairs", 3: "triples"}

stored("term_space")(TermSpace)


@stored("terms")
@dataclass(frozen=True)
class TermEncoder(Encoder[Bag]):
    column: ColumnName
    space: TermSpace

    @property
    def reads(self) -> list[tuple[ColumnName, str]]:
        return [(self.column, TEXT)]

    @property
    def gives(self) -> InputType:
        return InputType(TERMS, self.space)

    def encode(self, batch: Batch) -> Bag:
        # Otherwise a shared key would be spelt as the batch's first word that has it.
        rows_apart = batch.to_explain and self.space.shares_keys
        return batch.shared(self, lambda: bag_of(batch.tokens(self.column), self.space, rows_apart))

    def feature_name(self, schema: Schema, feature: Feature) -> str:
        return str(feature) if self.column is None else f"{self.column}: {feature}"

    def decode(self, schema: Schema, drawn: list[list[str]]) -> dict[ColumnName, list[list[str]]]:
        return {self.column: drawn}

    def summaries(self, schema: Schema) -> list[Summary]:
        summary: Summary = {"name": self.feature_name(schema, _space_name(self.space))}
        if slots := self.space.word_slots or self.space.ngram_slots:
            summary["hashed_slots"] = slots
        return [summary]

    def hashed(self, word_slots: int, ngram_slots: int) -> Self:
        return replace(self, space=hashed_space(self.space, word_slots, ngram_slots))


def named_cells(bag: Bag) -> tuple[list[str], np.ndarray]:
    """Return what the user calls a bag's terms, and each cell's place among those names."""
    # A word's runs of characters are all spelt as the word, which is decoded only once.
    starts, lengths = bag.spellings.T
    _, firsts, codes = np.unique(starts * (lengths.max(initial=0) + 1) + lengths, True, True)
    return list(map(shown_term, spell(bag.spellings[firsts], bag.text))), codes[bag.terms]


def hashed_space(space: TermSpace, word_slots: int, ngram_slots: int) -> TermSpace:
    """Return the space with slots for those of words and n-grams that it has."""
    if space.characters:
        word_slots = ngram_slots
    return space._replace(
        word_slots=word_slots if space.shortest == 1 else 0,
        ngram_slots=ngram_slots if space.longest > 1 else 0,
    )


def validate_space(space: TermSpace, longest: int = MAX_NGRAMS) -> None:
    require(1 <= space.shortest <= space.longest <= longest, "the n-grams' lengths are out of range")
    require(all(0 <= number <= 2**31 for number in space[3:]), "a term setting is out of range")
    known = {*space.measures} & {COUNT, PRESENCE, UNIT}
    require(0 < len(space.measures) == len(known), "the terms' measures are unknown")


def _space_name(space: TermSpace) -> str:
    if space.characters:
        return f"runs of {space.characters} characters"
    if space.max_tokens and space.longest == 1:
        return f"first {space.max_tokens} words"
    if space.shortest == space.longest:
        return _NGRAM_NAMES[space.longest]
    return f"words and runs of up to {space.longest}"
