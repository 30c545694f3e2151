"""An account of the rows and cells that were not read just as they stand."""

from collections.abc import Iterable, Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np


class Oddity(Enum):
    """Each has the words that report it, with a place for a count and a plural ending."""

    BLANK_LINE = "skipped {count} blank line{s}"
    REPEATED_HEADER = "skipped {count} repeat{s} of the header"
    TOTALS = "skipped {count} row{s} of totals"
    EMPTY_ROW = "read {count} empty row{s} as missing cells"
    SHORT_ROW = "filled out {count} short row{s} with missing cells"
    STRAY_CELL = "read {count} cell{s} of column {column!r} as missing"


SKIPPED = (Oddity.BLANK_LINE, Oddity.REPEATED_HEADER, Oddity.TOTALS)


class Note(NamedTuple):
    """How often one oddity was met, and its first example."""

    oddity: Oddity
    times: int
    number: int  # of the first row that has it
    detail: str = ""
    column: str = ""
    numbering: str = "row"  # what `number` counts, such as "sales.csv, row"

    @property
    def example(self) -> str:
        place = f"{self.numbering} {self.number:,}"
        return f"{place}: {self.detail}" if self.detail else place

    def __str__(self) -> str:
        ending = "" if self.times == 1 else "s"
        summary = self.oddity.value.format(count=f"{self.times:,}", s=ending, column=self.column)
        return f"{summary} ({self.example})" if self.times == 1 else f"{summary} (first at {self.example})"


def noted(oddity: Oddity, numbers: Sequence[int] | np.ndarray) -> list[Note]:
    """Make a note of the rows with these numbers, if there are any."""
    return [Note(oddity, len(numbers), int(numbers[0]))] if len(numbers) else []


def combined(notes: Iterable[Note]) -> list[Note]:
    """Add up the notes of each oddity and column, keeping the first example."""
    found: dict[tuple[Oddity, str], Note] = {}
    for note in notes:
        key = (note.oddity, note.column)
        earlier = found.get(key, note._replace(times=0))
        first = note if note.numbering == earlier.numbering and note.number < earlier.number else earlier
        found[key] = first._replace(times=earlier.times + note.times)
    return list(found.values())
