"""What the reader of every format provides."""

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa


class Rows(NamedTuple):
    columns: list[pa.Array]
    numbers: np.ndarray  # of each row, as `Reader.place` takes them
    position: int  # bytes of the file read so far


class Span(NamedTuple):
    """From one of a reader's `cuts` to another."""

    start: int = 0
    stop: int | None = None


WHOLE = Span()


class Reader(ABC):
    """One file or folder, which can be read any number of times."""

    likely_decimal: str | None = "."
    # False where the format has just a label and a text, and no names for them.
    names_its_columns = True
    row_word = "row"
    span = WHOLE  # all that `read` gives

    def __init__(self, name: str, header: Sequence[str]) -> None:
        self.name = name
        self.columns = [cell.strip() or f"column_{at}" for at, cell in enumerate(header, 1)]

    @abstractmethod
    def read(self, positions: Sequence[int]) -> Iterator[Rows]:
        """The columns at these positions, as stored, a few megabytes at a time."""

    def cuts(self, count: int) -> list[int]:
        """Where to cut the file into about `count` spans, if its format allows.

        A cut may be a guess. A span that starts at a row and is read without an error ends at one too.
        """
        return []

    def place(self, number: int) -> str:
        return f"{self.name}, {self.row_word} {number:,}"


def name_key(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split()).casefold())
