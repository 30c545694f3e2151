"""A table's columns as categories: their own values, their bins, or their days of the week."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tallybayes.data.levels import Level, Levels, levels_in
from tallybayes.data.matrices import CATEGORIES, shown_date, shown_value
from tallybayes.data.schema import CATEGORY, DATE, NUMBER, Batch, ColumnName, Schema
from tallybayes.encoders.base import Encoder, Feature, InputType, Summary
from tallybayes.encoders.bins import bin_codes, bin_range
from tallybayes.records import stored
from tallybayes.tally.dense import DenseTally
from tallybayes.tally.levels import LevelCounts

WEEKDAYS = ("Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday")  # from 1970-01-01


@stored("discrete_column")
class Discrete(NamedTuple):
    """One way to read a column as categories."""

    column: str
    edges: tuple[float, ...] | None = None
    weekday: bool = False

    @property
    def declared(self) -> tuple[str | int, ...]:
        """The values that are known without being seen."""
        if self.weekday:
            return WEEKDAYS
        return () if self.edges is None else tuple(range(len(self.edges) + 1))


@stored("categories")
@dataclass(frozen=True)
class CategoryEncoder(Encoder[Levels]):
    entries: tuple[Discrete, ...]

    @property
    def reads(self) -> list[tuple[ColumnName, str]]:
        return [(entry.column, NUMBER if entry.declared else CATEGORY) for entry in self.entries]

    @property
    def gives(self) -> InputType:
        return InputType(CATEGORIES, len(self.entries))

    def encode(self, batch: Batch) -> Levels:
        codes, levels = zip(*(self._codes(batch, at) for at in range(len(self.entries))), strict=True)
        return Levels.of(np.ascontiguousarray(np.array(codes, np.int32).T), levels)

    def feature_name(self, schema: Schema, feature: Feature) -> str:
        return feature if isinstance(feature, str) else self.entries[feature].column

    def cell_notes(self, batch: Batch) -> dict[str, list[str]]:
        notes = {}
        kinds = batch.schema.kinds
        for column, edges, _ in self.entries:
            if edges and column not in notes:
                show = shown_date if kinds[column] == DATE else shown_value
                ranges = [f", bin {bin_range(edges, code, show)}" for code in range(len(edges) + 1)] + [""]
                notes[column] = [ranges[code] for code in bin_codes(batch.numbers(column), edges).tolist()]
        return notes

    def decode(self, schema: Schema, drawn: list[list[Any] | None]) -> dict[ColumnName, Any]:
        return {
            column: values if edges is None else _inside(edges, values)
            for (column, edges, _), values in zip(self.entries, drawn, strict=True)
            if values is not None
        }

    def held_categories(self, tally: DenseTally[LevelCounts]) -> list[tuple[str, object]]:
        return [(self.entries[entry].column, value) for entry, value in tally.value.positions]

    def summaries(self, schema: Schema) -> list[Summary]:
        summaries: list[Summary] = []
        for column, edges, weekday in self.entries:
            if edges is None:
                summaries.append({"name": f"{column}, day of the week" if weekday else column})
            else:
                summaries.append({"name": f"{column}, {len(edges) + 1} bins"})
            if edges:
                summaries[-1]["edges"] = list(edges)
        return summaries

    @cached_property
    def _declared(self) -> list[tuple[np.ndarray, list[Level]]]:
        """Each entry's edges and declared levels."""
        return [
            (np.array(entry.edges or ()), levels_in(at, entry.declared))
            for at, entry in enumerate(self.entries)
        ]

    def _codes(self, batch: Batch, at: int) -> tuple[np.ndarray, list[Level]]:
        entry = self.entries[at]
        edges, levels = self._declared[at]
        if entry.weekday:
            return np.nan_to_num(np.floor(batch.numbers(entry.column)) % 7, nan=-1), levels
        if entry.edges is not None:
            return bin_codes(batch.numbers(entry.column), edges), levels
        codes, values = batch.categories(entry.column)
        return codes, levels_in(at, values)


def _inside(edges: tuple[float, ...], codes: list[int]) -> np.ndarray:
    """Return a value in each bin: its lower edge, which for quantiles is one that the data had."""
    below = edges[0] - (edges[1] - edges[0] if len(edges) > 1 else max(abs(edges[0]), 1)) if edges else np.nan
    return np.array([below, *edges])[codes]
