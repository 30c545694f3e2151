"""What every encoder does."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from tallybayes.data.schema import Batch, ColumnName, Schema
from tallybayes.encoders.contributions import Cells, Contributions, Feature

if TYPE_CHECKING:
    from tallybayes.embedding.source import Source

Summary = dict[str, object]  # a line of `inspect`, with at least a "name"


class InputType(NamedTuple):
    """What passes from an encoder to a likelihood."""

    sort: str  # numbers, counts, categories or terms
    size: object  # the number of columns, or whatever else the two must agree on


class Encoder[Input](ABC):
    """Frozen counting settings that turn a batch into one part's input.

    A subclass is a frozen dataclass, registered with `records.stored`. A row's encoding must not depend on
    the rest of its batch, or it could not be forgotten.
    """

    @property
    @abstractmethod
    def reads(self) -> list[tuple[ColumnName, str]]:
        """The columns that it reads, each with the kind that it reads it as."""

    @property
    @abstractmethod
    def gives(self) -> InputType: ...

    @abstractmethod
    def encode(self, batch: Batch, /) -> Input:
        """Return an array with a row for each row, or anything else that has a `take(rows)` method."""

    @property
    def most_chunk_rows(self) -> int | None:
        """The most rows to encode at once, if it is so slow that the schema's chunks would take too long."""
        return None

    @property
    def sentence_encoder(self) -> Source | None:
        """The sentence encoder that it runs, if any."""
        return None

    def using(self, source: Source, /) -> Self:
        """Return the encoder with its sentence encoder, if it has one, taken from `source`."""
        return self

    def feature_name(self, schema: Schema, feature: Feature, /) -> str:
        """Return what the user calls a feature. Features of one name are added up in an explanation."""
        return (
            feature
            if isinstance(feature, str)
            else ", ".join(str(column or "text") for column, _ in self.reads)
        )

    def attribute(self, batch: Batch, contributions: Contributions, /) -> Cells:
        """Credit each feature's contribution to the user's columns or words, keeping each row's sum."""
        return Cells.of(contributions).renamed(partial(self.feature_name, batch.schema))

    def cell_notes(self, batch: Batch, /) -> dict[str, list[str]]:
        """Return what to show after each cell of some columns in an explanation."""
        return {}

    def decode(self, schema: Schema, drawn: Any, /) -> dict[ColumnName, Any]:
        """Turn what the likelihood drew into cells, by column."""
        return {}

    def held_categories(self, tally: Any, /) -> Iterable[tuple[str, object]]:
        """Return the categories that its part's tally holds, each as a column and a value."""
        return ()

    def summaries(self, schema: Schema, /) -> list[Summary]:
        """Describe its features: all in one line, or each in its own."""
        return [{"name": self.feature_name(schema, 0)}]

    def hashed(self, word_slots: int, ngram_slots: int, /) -> Self:
        """Return the encoder with its vocabulary, if it has one, hashed into so many slots."""
        return self
