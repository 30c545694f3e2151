"""Rows as JSON gives them, checked strictly, with each fault traced to its row and column."""

import json
import math
import re
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from tallybayes.classifier.settings import Settings
from tallybayes.data import matrices
from tallybayes.data.rows import Rows
from tallybayes.data.schema import CATEGORY, DATE, IDENTIFIER, NUMBER, TEXT
from tallybayes.errors import DataError
from tallybayes.options import TABLE

if TYPE_CHECKING:
    from tallybayes.data.table import TableSchema

Json = Any

_EXAMPLES = {TEXT: "An example text", NUMBER: 1, DATE: "2025-01-31", CATEGORY: "example"}
_MOST_EXAMPLE_COUNTS = 10
_NAMES = {dict: "an object", list: "a list", str: "a string", bool: "true or false", type(None): "null"}


class RowError(DataError):
    """A fault in one row, which is counted from 0."""

    def __init__(self, row: int, column: str | None, problem: str) -> None:
        self.row = row
        self.column = column
        self.problem = problem
        super().__init__(self.at(f"row {row}"))

    def at(self, place: str) -> str:
        """Return the message, with another name for the row."""
        return (
            f"{place}: {self.problem}"
            if self.column is None
            else f"{place}, column {self.column!r:.80}: {self.problem}"
        )


def _number(text: str) -> float | None:
    """Python's own `json` writes NaN for a missing cell, which JSON lacks."""
    return None if text == "NaN" else float(text)


_DECODER = json.JSONDecoder(parse_constant=_number)


def parse_json(text: str) -> Json:
    """Parse JSON, or raise a DataError that says where it is malformed."""
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise DataError("the JSON is nested too deeply") from None
    except json.JSONDecodeError as error:
        raise DataError(f"this is not valid JSON: {error.msg}: character {error.pos + 1}") from None
    except ValueError:
        raise DataError("the JSON has a number with too many digits") from None


def json_type(value: Json) -> str:
    """Name a value's type as JSON does."""
    return _NAMES.get(type(value), "a number")


class RowReader:
    """Turns JSON rows into a model's prepared rows."""

    def __init__(self, settings: Settings) -> None:
        self._schema = settings.schema
        self._label = settings.label_column
        self.kinds = {name: kind for name, kind in self._schema.kinds.items() if kind != IDENTIFIER}

    def apply[Result](
        self, work: Callable[[Rows], Result], rows: list[Json], only_scores: bool = False
    ) -> Result:
        """Call `work` on the prepared rows. A fault, even one that only scoring finds, is raised as a RowError."""
        try:
            return work(self.prepare(rows, only_scores))
        except RowError:
            raise
        except DataError as error:
            raise self._traced(work, rows) or error from None

    def prepare(self, rows: list[Json], only_scores: bool = False) -> Rows:
        """Check the rows, and convert them for the classifier: with less work, if it `only_scores` them."""
        if self._schema.input == TEXT:
            return self._texts(rows)
        if self._schema.input == TABLE:
            cells = [self._table_row(at, row) for at, row in enumerate(rows)]
            schema = cast("TableSchema", self._schema)
            return (schema.prepare_to_score if only_scores else schema.prepare)(cells, strict=True)
        return self._schema.prepare(self._matrix(rows))

    def example(self) -> Json:
        """Return a row that the model takes. Nothing in it comes from the training data."""
        if self._schema.input == TEXT:
            return _EXAMPLES[TEXT]
        if self._schema.input == TABLE:
            return {name: _EXAMPLES.get(kind) for name, kind in self.kinds.items()}
        most = _MOST_EXAMPLE_COUNTS if self._holds == matrices.COUNTS else None
        return dict.fromkeys(list(self.kinds)[:most], 1)

    def json_schema(self) -> dict[str, Json]:
        """Describe a row in JSON Schema."""
        text = {"type": ["string", "null"]}
        if self._schema.input == TEXT:
            tokens = {"type": "array", "items": {"type": ["string", "integer"]}}
            return {
                "anyOf": [text, tokens, {"type": "object", "properties": dict.fromkeys(self.kinds, text)}]
            }
        scalar = {"type": ["string", "number", "boolean", "null"]}
        number = {"type": ["number", "null"]}
        if self._schema.input == TABLE:
            types = {NUMBER: number, TEXT: text, DATE: text, CATEGORY: scalar}
            properties = {
                name: types.get(kind, {}) | {"description": kind} for name, kind in self.kinds.items()
            }
            return {"type": "object", "properties": properties}
        cell = scalar if self._holds == matrices.CATEGORIES else number
        width = len(self.kinds)
        cells = {"type": "array", "items": cell, "minItems": width, "maxItems": width}
        return {"anyOf": [cells, {"type": "object", "additionalProperties": cell}]}

    def _texts(self, rows: list[Json]) -> list[Json]:
        [column] = self.kinds
        texts = []
        form = None
        for at, row in enumerate(rows):
            text = row
            if type(row) is dict:
                cells = self._cells(at, row)
                if column not in cells:
                    raise RowError(at, column, "the row has no such key")
                text = cells[column]
            if type(text) not in (str, list) and text is not None:
                raise RowError(at, column, f"expected a string, not {json_type(text)}")
            if type(text) is list and not all(type(token) in (str, int) for token in text):
                raise RowError(at, column, "a list must hold tokens: strings or whole numbers")
            if text is not None and (form := form or type(text)) is not type(text):
                raise RowError(
                    at, column, "some rows are strings and some are lists of tokens: give all in one form"
                )
            texts.append(text)
        return texts

    def _table_row(self, at: int, row: Json) -> dict[str, Json]:
        if type(row) is not dict:
            raise RowError(
                at,
                None,
                f"expected an object with keys such as {next(iter(self.kinds))!r}, not {json_type(row)}",
            )
        cells = self._cells(at, row)
        for name, cell in cells.items():
            if type(cell) in (dict, list) and self.kinds[name] in _EXAMPLES:
                raise RowError(at, name, f"expected a {self.kinds[name]}, not {json_type(cell)}")
        return cells if len(cells) == len(self.kinds) else dict.fromkeys(self.kinds) | cells

    def _matrix(self, rows: list[Json]) -> np.ndarray:
        are_categories = self._holds == matrices.CATEGORIES
        absent = 0.0 if self._holds == matrices.COUNTS else np.nan
        matrix = np.full((len(rows), len(self.kinds)), absent, object if are_categories else float)
        for at, row in enumerate(rows):
            if type(row) is dict:
                cells = self._cells(at, row).items()
            elif type(row) is list and len(row) == len(self.kinds):
                cells = dict(zip(self.kinds, row, strict=True)).items()
            else:
                given = f"{len(row)} values" if type(row) is list else json_type(row)
                raise RowError(
                    at, None, f"expected an object or a list of {len(self.kinds)} values, not {given}"
                )
            for name, cell in cells:
                if type(cell) in (dict, list) or (type(cell) is str and not are_categories):
                    expected = CATEGORY if are_categories else NUMBER
                    raise RowError(at, name, f"expected a {expected}, not {json_type(cell)}")
                if type(cell) in (int, float) and not abs(cell) < 1e308:
                    raise RowError(at, name, "the number is too large")
                matrix[at, self._positions[name]] = math.nan if cell is None else cell
        return matrix

    def _cells(self, at: int, row: dict[str, Json]) -> dict[str, Json]:
        """Return the cells that the model reads. Other keys may ride along, unless one could be a misspelling."""
        if row.keys() <= self.kinds.keys():
            return row
        cells = {name: cell for name, cell in row.items() if name in self.kinds}
        unknown = []
        for key in row if len(cells) < len(self.kinds) else ():
            name = self._spellings.get(_name_key(key))
            if name is None:
                unknown.append(key)
            elif name in self.kinds:
                cells.setdefault(name, row[key])
        if unknown and (lacking := next((name for name in self.kinds if name not in cells), None)):
            raise RowError(
                at,
                unknown[0],
                f"the model has no such column, and the row lacks {lacking!r}. Give null for a missing cell",
            )
        return cells

    def _traced(self, work: Callable[[Rows], object], rows: list[Json]) -> RowError | None:
        """Find the first row that fails by itself, by halving."""

        def fault(start: int, stop: int) -> str | None:
            try:
                work(self.prepare(rows[start:stop]))
            except DataError as error:
                return str(error)
            return None

        start = 0
        stop = len(rows)
        while stop - start > 1:
            middle = (start + stop) // 2
            if fault(start, middle):
                stop = middle
            else:
                start = middle
        if not (problem := fault(start, stop)):
            return None
        column = next((name for name in self.kinds if f"column {name!r}" in problem), None)
        return RowError(
            start, column, re.sub(rf"^(row 0, )?column {re.escape(repr(column))}:? ", "", problem)
        )

    @property
    def _holds(self) -> str:
        return cast(matrices.MatrixSchema, self._schema).holds

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.kinds)}

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {_name_key(name): name for name in [self._label, *self._schema.kinds]}


def _name_key(name: str) -> str:
    from tallybayes.io.reader import name_key  # loads Arrow, which exact names don't need

    return name_key(name)
