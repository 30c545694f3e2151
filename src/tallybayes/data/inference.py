"""Inferring what each column of a table is: first from its type, then from a sample of its values."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tallybayes.data.frames import Frame
from tallybayes.data.table import (
    CATEGORY,
    IDENTIFIER,
    NUMBER,
    TEXT,
    Column,
    TableSchema,
    category_key,
    numbers_of,
)
from tallybayes.data.text import tokens_of
from tallybayes.errors import DataError
from tallybayes.io.arrays import from_python, one_chunk
from tallybayes.io.cells import infer_type, unpacked
from tallybayes.io.reader import name_key

MAX_CATEGORIES = 5_000  # with more, the tally must be sparse, as text's is
_INFERENCE_ROWS = 50_000
_IDENTIFIER_NAME = re.compile(r"(?i:(^|[^a-z])(u?u?id|key|index|no)$|^unnamed: \d+$)|[a-z]I[Dd]$|编号|序号")
_FEWEST_SERIALS = 50


def table_outline(data: Any, given: Mapping[str, str]) -> TableSchema:
    """Enough to read a table in Python by."""
    frame = Frame(data)
    given = matched(given, frame.names, "columns")
    kinds = {name: given.get(name) or _kind_by_type(frame.column(name)) for name in frame.names}
    return outline_of(kinds, frame.form)


def outline_of(kinds: Mapping[str, str], form: str) -> TableSchema:
    if all(kind == IDENTIFIER for kind in kinds.values()):
        raise DataError("the table has no column to learn from")
    columns = [Column(name, CATEGORY if kind == "string" else kind) for name, kind in kinds.items()]
    return TableSchema(tuple(columns), form=form)


def matched(given: Mapping[str, Any], names: Sequence[str], option: str) -> dict[str, Any]:
    """An option's entries under the table's own spelling of each name."""
    spelt = {name_key(name): name for name in names}
    for name in given:
        if name_key(name) not in spelt:
            raise DataError(
                f"{option} names {name!r}, but the columns are {', '.join(map(repr, names[:30]))}"
            )
    return {name if name in names else spelt[name_key(name)]: value for name, value in given.items()}


def refined(schema: TableSchema, sample: pa.Table, rows_seen: int, given: Sequence[str]) -> TableSchema:
    """Tells identifiers from numbers, and text and identifiers from categories, unless the kind was `given`."""
    columns = []
    spellings = []
    padded = []
    for column in schema.columns:
        name, kind, _ = column
        if kind == NUMBER and name not in given and _is_serial(name, numbers_of(sample[name]), rows_seen):
            column = Column(name, IDENTIFIER)
        elif kind == CATEGORY:
            counts = _value_counts(sample[name])
            column = Column(name, kind if name in given else _kind_of_strings(name, counts))
            if column.kind == CATEGORY:
                column = column._replace(cased=_is_cased(counts))
                commonest_last = sorted(counts, key=lambda cell: (counts[cell], cell))
                shown = {category_key(cell, column.cased): cell for cell in commonest_last}
                spellings += [(name, key, cell) for key, cell in sorted(shown.items()) if key != cell]
                padded += [(name, width)] if (width := _padded_width(counts)) else []
        columns.append(column)
    if all(column.kind == IDENTIFIER for column in columns):  # better a doubtful column than none
        columns = [Column(name, TEXT if kind == CATEGORY else kind) for name, kind, _ in schema.columns]
    return TableSchema(tuple(columns), form=schema.form, spellings=tuple(spellings), padded=tuple(padded))


def _kind_by_type(column: Any) -> str:
    if pa.types.is_dictionary(column.type):
        return CATEGORY
    return infer_type(unpacked(column.drop_null()[:_INFERENCE_ROWS]))


def _value_counts(column: Any) -> Counter[str]:
    cells, counts = one_chunk(column).drop_null().value_counts().flatten()
    trimmed = Counter[str]()
    for cell, count in zip(cells.to_pylist(), counts.to_pylist(), strict=True):
        trimmed[cell.strip()] += count
    del trimmed[""]
    return trimmed


def _is_serial(name: str, values: np.ndarray, rows_seen: int) -> bool:
    """Whole numbers that never repeat, under a name that says so or with hardly a gap."""
    if len(values) < 2 or (values != np.floor(values)).any():
        return False
    consecutive = len(values) >= _FEWEST_SERIALS and np.ptp(values) < 2 * rows_seen
    return bool(consecutive or _IDENTIFIER_NAME.search(name)) and len(np.unique(values)) == len(values)


def _kind_of_strings(name: str, counts: Counter[str]) -> str:
    cells = sorted(counts)
    cells = cells[:: len(cells) // 1000 + 1]
    distinct = len(counts) / max(counts.total(), 1)
    if not cells:
        return CATEGORY
    if distinct == 1 and len(counts) > 1 and not any(" " in cell for cell in cells):
        has_digits = all(cell.isascii() and re.search(r"\d", cell) for cell in cells)
        if _IDENTIFIER_NAME.search(name) or (has_digits and len(counts) >= 20):
            return IDENTIFIER
    length = len(tokens_of(from_python(cells)).keys) / len(cells)
    # Values that seldom repeat can only be matched by their words.
    wordy = length >= 6 or (distinct > 0.5 and length >= (2 if len(counts) >= 20 else 3))
    return TEXT if wordy or len(counts) > MAX_CATEGORIES else CATEGORY


def _padded_width(counts: Counter[str]) -> int:
    """Of codes such as 007, if they all have one."""
    widths = {len(cell) for cell in counts if re.fullmatch(r"[0-9]{1,19}", cell)}
    return widths.pop() if len(widths) == 1 and any(re.fullmatch(r"0[0-9]+", cell) for cell in counts) else 0


def _is_cased(counts: Counter[str]) -> bool:
    """Among short codes, `a` and `A` differ on purpose. Among words, or yes and no, it is a slip."""
    folded = {cell.casefold() for cell in counts}
    is_answer = folded <= {"y", "n", "no", "t", "f", "m", "?"}
    return len(folded) < len(counts) and max(map(len, folded)) <= 2 and not is_answer
