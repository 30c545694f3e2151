"""A table's columns as categories: their own values, their bins, or their days of the week."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tallybayes.data.levels import Level, Levels, levels_in
from tallybayes.data.matrices import CATEGORIES, shown_date, shown_value
from tallybayes.data.schema import CATEGORY, DATE, NUMBER, Batch, ColumnName, Schema
from tallybayes.encoders.base import Encoder, Feature, InputType, Summary
from tallybayes.encoders.bins import Bins, bin_codes, bin_range
from tallybayes.records import require, stored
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
    def reads_numbers(self) -> bool:
        return self.weekday or self.edges is not None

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
        return [(entry.column, NUMBER if entry.reads_numbers else CATEGORY) for entry in self.entries]

    @property
    def gives(self) -> InputType:
        return InputType(CATEGORIES, len(self.entries))

    def encode(self, batch: Batch) -> Levels:
        layout = self._layout
        codes = np.empty((len(batch.rows), len(self.entries)), np.int32)
        if layout.numbers:
            numbers = batch.number_matrix(layout.numbers)
            layout.bins.write(numbers, codes)
            for source, target in layout.weekdays:
                codes[:, target] = np.nan_to_num(np.floor(numbers[:, source]) % 7, nan=-1)
        found: list[Level] = []
        if layout.categories:
            categories = batch.category_matrix(layout.categories)
            codes[:, layout.category_targets] = categories.codes
            found = [(layout.target_of[column], value) for column, value in categories.levels]
        if len(codes) != 1:
            return Levels(
                codes, layout.offsets, layout.declared_levels + found if found else layout.declared_levels
            )
        # One row has few of the declared levels, and whatever takes it would look them all up.
        row = codes[0].tolist()
        for at, levels in layout.declared_by_entry:
            if row[at] >= 0:
                found.append(levels[row[at]])
                row[at] = len(found) - 1
        return Levels(np.array([row], np.int32), np.zeros(len(row), np.int64), found)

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

    def decode(self, schema: Schema, drawn: list[list[Any] | None]) -> dict[ColumnName, object]:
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

    def validate(self) -> None:
        own_values = [entry.column for entry in self.entries if not entry.reads_numbers]
        require(len(set(own_values)) == len(own_values), "a column of categories is read twice")

    @cached_property
    def _layout(self) -> _Layout:
        return _Layout(self.entries)


class _Layout:
    """Where each entry's cells come from, worked out once. The declared levels come first among all."""

    def __init__(self, entries: tuple[Discrete, ...]) -> None:
        self.numbers = tuple(dict.fromkeys(entry.column for entry in entries if entry.reads_numbers))
        sources = {column: at for at, column in enumerate(self.numbers)}
        binned = {at: entry for at, entry in enumerate(entries) if entry.reads_numbers and not entry.weekday}
        self.bins = Bins(
            [entry.edges or () for entry in binned.values()],
            [sources[entry.column] for entry in binned.values()],
            list(binned),
        )
        self.weekdays = [(sources[entry.column], at) for at, entry in enumerate(entries) if entry.weekday]
        self.target_of = {entry.column: at for at, entry in enumerate(entries) if not entry.reads_numbers}
        self.categories = tuple(self.target_of)
        self.category_targets = np.array(list(self.target_of.values()), np.int64)
        self.declared_by_entry = [
            (at, levels_in(at, entry.declared)) for at, entry in enumerate(entries) if entry.reads_numbers
        ]
        self.offsets = np.empty(len(entries), np.int64)
        self.declared_levels: list[Level] = []
        for at, levels in self.declared_by_entry:
            self.offsets[at] = len(self.declared_levels)
            self.declared_levels += levels
        self.offsets[self.category_targets] = len(self.declared_levels)


def _inside(edges: tuple[float, ...], codes: list[int]) -> np.ndarray:
    """Return a value in each bin: its lower edge, which for quantiles is one that the data had."""
    below = edges[0] - (edges[1] - edges[0] if len(edges) > 1 else max(abs(edges[0]), 1)) if edges else np.nan
    return np.array([below, *edges])[codes]
