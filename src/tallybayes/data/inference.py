"""Inferring a table's schema from a sample of its cells, for Python, files and Dask alike."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from tallybayes.data.frames import Frame
from tallybayes.data.schema import CATEGORY, DATE, IDENTIFIER, NUMBER, TEXT, VECTOR
from tallybayes.data.table import Column, TableSchema
from tallybayes.data.text import tokens_of
from tallybayes.embedding.source import MAX_WIDTH
from tallybayes.errors import DataError
from tallybayes.io.arrays import from_numpy, from_python, to_numpy
from tallybayes.io.cell_formats import format_as, infer_format
from tallybayes.io.cells import convert, is_duration, is_text, settle_notation, unpacked
from tallybayes.io.errors import CellError
from tallybayes.io.keys import name_key
from tallybayes.io.notation import Notation, conventions_of
from tallybayes.io.numerals import are_durations
from tallybayes.io.sampling import CellSample
from tallybayes.io.vectors import vector_length
from tallybayes.tokens.tokenizer import LATEST_VERSION

GivenKinds = Sequence[tuple[str, str]] | None

MAX_CATEGORIES = 5_000  # with more, the tally must be sparse, as text's is
_IDENTIFIER_NAME = re.compile(r"(?i:(^|[^a-z])(u?u?id|key|index|no)$|^unnamed: \d+$)|[a-z]I[Dd]$|编号|序号")
_INDEX_NAME = re.compile(r"|Unnamed: 0(\.\d+)?|__null_dask_index__|__index_level_\d+__")
_FEWEST_SERIALS = 50
_YEARS = range(1500, 2101)
_FEW_CELLS = 100
_FEWEST_NAMES = 10
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def infer_schema(sample: CellSample, kinds: GivenKinds, bins: object, form: str) -> TableSchema:
    """Infer each column's kind, and how its cells are written.

    Parameters
    ----------
    sample : CellSample
        Cells from all over the data. Their order makes no difference, and nor do repeats of a whole row.
    kinds, bins
        The options `columns` and `bins`. A column that either names is never taken for an identifier.
    form : str
        What held the table.
    """
    names = list(sample.columns)
    given = matched(dict(kinds or ()), names, "columns")
    binned = matched(dict(bins), names, "bins") if isinstance(bins, tuple) else {}
    columns = []
    identifiers = set()
    spellings = []
    cells_of = _distinct_rows(
        {name: cells for name, cells in sample.columns.items() if given.get(name) != IDENTIFIER}
    )
    for name in names:
        if given.get(name) == IDENTIFIER:
            columns.append(Column(name, IDENTIFIER))
            continue
        try:
            column, counts = _infer_column(name, cells_of[name], given.get(name))
        except CellError as error:
            raise DataError(f"column {name!r}: {error}") from None
        is_index = bool(_INDEX_NAME.fullmatch(name)) or (name == names[0] and name in sample.unnamed)
        if name not in given and name not in binned:
            if (
                column.kind == NUMBER
                and not column.unit
                and _is_serial(name, cells_of[name], sample.rows, is_index)
            ):
                identifiers.add(name)
            if _are_codes(name, counts, is_index):
                identifiers.add(name)
        columns.append(column)
        if column.kind == CATEGORY:
            spellings += _spellings(column, counts)
    if all(column.kind == IDENTIFIER for column in columns):
        raise DataError("the table has no column to learn from")
    if any(column.kind != IDENTIFIER and column.name not in identifiers for column in columns):
        columns = [
            Column(column.name, IDENTIFIER) if column.name in identifiers else column for column in columns
        ]
    else:  # better a doubtful column than none
        columns = [Column(column.name, TEXT) if column.kind == CATEGORY else column for column in columns]

    formats = {column.name: column.cell_format for column in columns}
    notation = Notation()
    settle_notation([sample.columns], formats, "number", notation)
    settle_notation([sample.columns], formats, "date", notation)
    return TableSchema(
        tuple(columns),
        # Where no text is read, any version would do, and the first lets the model merge with older ones.
        LATEST_VERSION if any(column.kind in (TEXT, CATEGORY) for column in columns) else 1,
        form=form,
        spellings=tuple(entry for entry in spellings if entry[0] not in identifiers),
        conventions=conventions_of([notation]),
    )


def infer_and_prepare(data: object, kinds: GivenKinds, bins: object) -> tuple[TableSchema, pa.Table]:
    """Return the schema of a table in memory, and its rows as that schema reads them."""
    frame = Frame(data)
    schema = infer_schema(frame.sample(), kinds, bins, frame.form)
    return schema, schema.prepare(frame)


def matched[Value](given: Mapping[str, Value], names: Sequence[str], option: str) -> dict[str, Value]:
    """Return an option's entries under the table's own spelling of each name."""
    spelt = {name_key(name): name for name in names}
    for name in given:
        if name_key(name) not in spelt:
            raise DataError(
                f"{option} names {name!r}, but the columns are {', '.join(map(repr, names[:30]))}"
            )
    return {name if name in names else spelt[name_key(name)]: value for name, value in given.items()}


def _distinct_rows(columns: dict[str, pa.Array]) -> dict[str, pa.Array]:
    rows = max(map(len, columns.values()), default=0)
    keys = np.zeros(rows, np.uint64)
    firsts = np.arange(rows)
    for cells in columns.values():
        if len(cells) == rows:
            with suppress(pa.ArrowNotImplementedError):  # lists can't be compared
                codes = unpacked(cells).dictionary_encode(null_encoding="encode").indices
                keys = (keys ^ keys >> np.uint64(32)) * _MULTIPLIER + to_numpy(codes).astype(np.uint64)
                firsts = np.unique(keys, return_index=True)[1]
                if len(firsts) == rows:  # usually after a column or two
                    return columns
    chosen = from_numpy(firsts)
    return {name: cells.take(chosen) if len(cells) == rows else cells for name, cells in columns.items()}


def _infer_column(name: str, cells: pa.Array, kind: str | None) -> tuple[Column, Counter[str]]:
    """Return a column and, if it is of strings, how often each occurs."""
    if kind in (None, VECTOR) and (length := vector_length(unpacked(cells))):
        if length > MAX_WIDTH:
            raise CellError(f"its lists have {length:,} numbers, over the limit of {MAX_WIDTH:,}")
        return Column(name, VECTOR, length=length), Counter()
    if kind == VECTOR:
        raise CellError("its cells are not lists of numbers, all of one length")
    if kind in (None, NUMBER, DATE):
        cell_format = (
            infer_format(cells) if kind is None else format_as(cells, "date" if kind == DATE else "number")
        )
        if cell_format.type == "number":
            return Column(name, NUMBER, unit=cell_format.unit), Counter()
        if cell_format.type == "date":
            return Column(name, DATE, time_zone=cell_format.time_zone), Counter()
    if kind == TEXT:
        return Column(name, TEXT), Counter()
    values, times = convert(cells, "string").drop_null().value_counts().flatten()
    counts = Counter(dict(zip(values.to_pylist(), times.to_pylist(), strict=True)))
    if not counts and kind is None:
        return Column(name, IDENTIFIER), counts
    words = _mean_words(counts)
    # Values that seldom repeat can only be matched by their words.
    seldom_repeat = len(counts) > counts.total() / 2
    is_wordy = words >= 6 or (seldom_repeat and words >= (2 if len(counts) >= 20 else 3))
    if kind is None and (is_wordy or len(counts) > MAX_CATEGORIES):
        return Column(name, TEXT), counts
    return Column(name, CATEGORY, _is_cased(counts), exact_codes=_has_twin_codes(counts)), counts


def are_names(values: Collection[str]) -> bool:
    """Whether categories are many and of several words, so that a new one may share words with the known."""
    phrases = [value for value in values if " " in value or not value.isascii()]  # unlike Exec-managerial
    return len(values) >= _FEWEST_NAMES and 3 * len(phrases) >= len(values) and _mean_words(phrases) >= 1.5


def _mean_words(values: Collection[str]) -> float:
    cells = sorted(values)[:: len(values) // 1000 + 1]
    # By the first rules, so that a Korean name is one word and not several syllables.
    return len(tokens_of(from_python(cells), 1).keys) / len(cells) if cells else 0.0


def _is_serial(name: str, cells: pa.Array, rows: int, is_index: bool) -> bool:
    """Whole numbers that are a frame's index, or that never repeat and have hardly a gap or a telling name."""
    if is_duration(cells.type) or (is_text(cells.type) and are_durations(cells[:_FEW_CELLS]).any()):
        return False
    for part in (cells[:_FEW_CELLS], cells):  # the first few nearly always say no
        try:
            values = to_numpy(convert(part, "number").drop_null())
        except CellError:
            return False
        if (values != np.floor(values)).any() or (len(np.unique(values)) < len(values) and not is_index):
            return False
    if len(values) < 2:
        return False
    if is_index or _IDENTIFIER_NAME.search(name):
        return True
    are_years = _YEARS.start <= values.min() and values.max() < _YEARS.stop
    return len(values) >= _FEWEST_SERIALS and np.ptp(values) < 2 * rows and not are_years


def _are_codes(name: str, counts: Counter[str], is_index: bool) -> bool:
    """Strings that never repeat, and are a frame's index or single words with digits or a telling name."""
    if not 1 < len(counts) == counts.total():
        return False
    if is_index or any(" " in cell for cell in counts):
        return is_index
    has_digits = len(counts) >= 20 and all(cell.isascii() and re.search(r"\d", cell) for cell in counts)
    return has_digits or bool(_IDENTIFIER_NAME.search(name))


def _spellings(column: Column, counts: Counter[str]) -> list[tuple[str, str, str]]:
    commonest_last = sorted(counts, key=lambda cell: (counts[cell], cell))
    shown = {column.category(cell): cell for cell in commonest_last}
    return [(column.name, key, cell) for key, cell in sorted(shown.items()) if key != cell]


def _has_twin_codes(counts: Counter[str]) -> bool:
    """Whether codes such as 007 and 7 both occur, and so must differ."""
    codes = [cell for cell in counts if cell.isdigit()]
    return len({code.lstrip("0") for code in codes}) < len(codes)


def _is_cased(counts: Counter[str]) -> bool:
    """Among short codes, `a` and `A` differ on purpose. Among words, or yes and no, it is a slip."""
    folded = {cell.casefold() for cell in counts}
    is_answer = folded <= {"y", "n", "no", "t", "f", "m", "?"}
    return len(folded) < len(counts) and max(map(len, folded)) <= 2 and not is_answer
