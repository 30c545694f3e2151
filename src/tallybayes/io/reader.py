"""What the reader of every format provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tallybayes.io.keys import name_key as name_key
from tallybayes.io.notes import Note


class Rows(NamedTuple):
    columns: list[pa.Array]
    numbers: np.ndarray  # of each row, as `Reader.place` takes them
    position: int  # bytes of the file read so far
    notes: Sequence[Note] = ()


class Span(NamedTuple):
    """From one of a reader's `cuts` to another."""

    start: int = 0
    stop: int | None = None


WHOLE = Span()
EXCERPT_BYTES = 64 << 10


class Reader(ABC):
    """One file or folder, which can be read any number of times."""

    likely_decimal: str | None = "."
    # False where the format has just a label and a text, and no names for them.
    names_its_columns = True
    row_word = "row"
    span = WHOLE  # all that `read` gives

    def __init__(self, name: str, header: Sequence[str], encoding: str = "utf-8") -> None:
        self.name = name
        self.encodings = {encoding}
        self.columns = distinct_names([cell.strip() or f"column_{at}" for at, cell in enumerate(header, 1)])
        self.unnamed = [column for column, cell in zip(self.columns, header, strict=True) if not cell.strip()]

    @abstractmethod
    def read(self, positions: Sequence[int]) -> Iterator[Rows]:
        """Yield the columns at these positions, as stored, a few megabytes at a time."""

    def cuts(self, count: int) -> list[int]:
        """Return where to cut the file into about `count` spans, if its format allows.

        A cut may be a guess. A span that starts at a row and is read without an error ends at one too.
        """
        return []

    def excerpts(self, positions: Sequence[int], count: int) -> list[pa.Array] | None:
        """Return the columns of some rows from about `count` places in the file, if it can be entered anywhere."""
        return None

    @property
    def numbering(self) -> str:
        return f"{self.name}, {self.row_word}"

    def place(self, number: int) -> str:
        return f"{self.numbering} {number:,}"


def distinct_names(names: Sequence[str]) -> list[str]:
    """Number the repeats of a name as pandas does: a, a.1, a.2."""
    taken = set(names)
    repeats: dict[str, int] = {}
    distinct = []
    for name in names:
        numbered = name
        while name in repeats and numbered in taken:
            repeats[name] += 1
            numbered = f"{name}.{repeats[name]}"
        repeats.setdefault(name, 0)
        taken.add(numbered)
        distinct.append(numbered)
    return distinct
