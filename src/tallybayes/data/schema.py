"""What a model's input is: its columns, their kinds, and how their cells are read."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from itertools import starmap
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from tallybayes.data.rows import Rows
from tallybayes.io.options import Conventions
from tallybayes.tokens.tokenizer import Tokens

NUMBER = "number"
CATEGORY = "category"
DATE = "date"
TEXT = "text"
VECTOR = "vector"
IDENTIFIER = "identifier"
KINDS = (NUMBER, CATEGORY, DATE, TEXT, VECTOR, IDENTIFIER)
ColumnName = str | None  # None is the whole input, when it is a text or a matrix and not a table


class Workload(NamedTuple):
    """What a classifier's parts do with each row, from which chunks are sized."""

    cells: int  # numbers and categories that are encoded
    texts: tuple[ColumnName, ...]  # a text column, once for each part that reads it


class Categories(NamedTuple):
    """Several columns of categories. Cell (i, j) is `levels[codes[i, j]]`, or missing if its code is -1."""

    codes: np.ndarray  # int32, rows × columns
    levels: list[tuple[str, str]]  # each a column and one of its categories

    def mapped(self, function: Callable[[str, str], int], dtype: type) -> np.ndarray:
        """Return the function of each cell's column and category, or 0 where it is missing."""
        return np.array([*starmap(function, self.levels), 0], dtype).take(self.codes)


class Schema(ABC):
    """The input's columns and kinds. Subclasses are frozen dataclasses, equal if they read rows alike."""

    input: ClassVar[str]  # "text", "table" or "matrix"
    conventions: Conventions  # how the training data was read

    @property
    @abstractmethod
    def kinds(self) -> dict[str, str]:
        """Each column's kind, ignored columns included."""

    @property
    @abstractmethod
    def readable(self) -> set[tuple[ColumnName, str]]:
        """The columns that an encoder may read, each with a kind that it may be read as."""

    @property
    def text_prefixes(self) -> dict[str, str]:
        """For each text column, what the names of its terms start with."""
        return {}

    @abstractmethod
    def prepare(self, data: object, /) -> Rows:
        """Check what the user gave, without copying it where that can be helped."""

    def prepare_to_score(self, data: object, /) -> Rows:
        """Like `prepare`, for rows that will only be sliced and encoded. That may spare some conversion."""
        return self.prepare(data)

    @abstractmethod
    def chunk_rows(self, rows: Rows, classes: int, workload: Workload, /) -> int:
        """Return how many rows make a good piece of work for one thread."""

    @abstractmethod
    def describe(self, rows: Rows, /) -> list[dict[str, str]]:
        """Return each row's cells, as they are shown beside an explanation."""

    @abstractmethod
    def decode(self, cells: Mapping[ColumnName, Any], /) -> Rows:
        """Assemble drawn columns into rows of the form that the user gave."""

    def only_spelling(self, categories: set[tuple[str, object]], /) -> Self:
        """Return the schema without the spelling of any category but these, each a column and a value."""
        return self

    def column_name(self, position: int, /) -> str:
        return list(self.kinds)[position]

    def categories(self, rows: Rows, column: str, /) -> tuple[np.ndarray, list[str]]:
        """Return each cell's code, or -1 if it is missing, and the category that each code stands for."""
        raise NotImplementedError

    def tokens(self, rows: Rows, column: ColumnName, /) -> Tokens:
        """Tokenise a text column."""
        raise NotImplementedError

    def texts(self, rows: Rows, column: ColumnName, /) -> list[str]:
        """Return a text column as strings, which are empty where missing."""
        raise NotImplementedError

    def vectors(self, rows: Rows, column: str, /) -> np.ndarray:
        """Return a column of vectors as rows × numbers, with NaN where missing."""
        raise NotImplementedError

    def numbers(self, rows: Rows, column: str, /) -> np.ndarray:
        """Return a column of numbers, or of dates as days since 1970, with NaN where missing."""
        raise NotImplementedError

    def number_matrix(self, rows: Rows, columns: tuple[str, ...], /) -> np.ndarray:
        """Return several columns' `numbers` as rows × columns, in C order."""
        numbers = np.array([self.numbers(rows, column) for column in columns])
        return np.ascontiguousarray(numbers.reshape(len(columns), len(rows)).T)

    def category_matrix(self, rows: Rows, columns: tuple[str, ...], /) -> Categories:
        """Return several columns' `categories`."""
        codes = np.empty((len(columns), len(rows)), np.int32)
        levels: list[tuple[str, str]] = []
        for at, column in enumerate(columns):
            own_codes, values = self.categories(rows, column)
            codes[at] = np.where(own_codes < 0, -1, own_codes + len(levels))
            levels += [(column, value) for value in values]
        return Categories(np.ascontiguousarray(codes.T), levels)


class Batch:
    """Prepared rows, with what several encoders share, so that each text is tokenised once.

    If it is `to_explain`, no feature's name may depend on the batch's other rows.
    """

    __slots__ = ("_shared", "rows", "schema", "to_explain")

    def __init__(self, schema: Schema, rows: Rows, to_explain: bool = False) -> None:
        self.schema = schema
        self.rows = rows
        self.to_explain = to_explain
        self._shared: dict[Hashable, Any] = {}

    def shared[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Compute a value once for this batch, however many encoders ask for it."""
        if key not in self._shared:
            self._shared[key] = compute()
        return self._shared[key]

    def tokens(self, column: ColumnName) -> Tokens:
        return self.shared((TEXT, column), lambda: self.schema.tokens(self.rows, column))

    def numbers(self, column: str) -> np.ndarray:
        return self.shared((NUMBER, column), lambda: self.schema.numbers(self.rows, column))

    def number_matrix(self, columns: tuple[str, ...]) -> np.ndarray:
        """Encoders that ask for the same columns in the same order share one matrix, and must not change it."""
        return self.shared((NUMBER, columns), lambda: self.schema.number_matrix(self.rows, columns))

    def category_matrix(self, columns: tuple[str, ...]) -> Categories:
        return self.shared((CATEGORY, columns), lambda: self.schema.category_matrix(self.rows, columns))

    def categories(self, column: str) -> tuple[np.ndarray, list[str]]:
        return self.shared((CATEGORY, column), lambda: self.schema.categories(self.rows, column))
