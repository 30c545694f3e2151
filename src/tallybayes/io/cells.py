"""Turning any Arrow column into numbers, dates or strings."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallybayes.io.arrays import NO_ROWS, NO_TEXT, from_numpy, from_python, one_chunk, text_scalar, to_numpy
from tallybayes.io.dates import TIMESTAMP, local_times, read_dates, settle_date_order
from tallybayes.io.errors import AmbiguousCellError, CellError, ReadError, shown
from tallybayes.io.notation import Notation
from tallybayes.io.notes import Note, Oddity
from tallybayes.io.numerals import read_numbers, settle_decimal, without_unit
from tallybayes.io.vectors import read_vectors

CellType = Literal["number", "date", "string", "vector", "raw"]

_EMPTY = text_scalar("")
_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_FEW_STRAYS = 10


class CellFormat(NamedTuple):
    """What a column's cells are read as. "raw" leaves them as they are stored."""

    type: CellType
    unit: str = ""  # may stand beside a number
    time_zone: str = ""  # where times that have a zone are moved to; if empty, each keeps its local time
    length: int = 0  # of a vector


NUMBERS = CellFormat("number")
STRINGS = CellFormat("string")
RAW = CellFormat("raw")
Columns = Mapping[str, pa.Array]


def read_columns(
    columns: Columns,
    formats: Mapping[str, CellFormat],
    notation: Notation,
    place: Callable[[int], str],
    whole_file: Callable[[], Iterable[Columns]] = tuple,
) -> tuple[dict[str, pa.Array], list[Note]]:
    """Convert the columns of one batch of rows.

    Parameters
    ----------
    columns, formats : mapping
        Each column's cells, and what to read them as.
    notation : Notation
        One for all the batches of a file, so that they are read alike.
    place : callable
        Names a row of the batch, for an error.
    whole_file : callable
        Gives every batch, in case only another can settle the notation.

    Returns
    -------
    columns : dict of Arrow arrays
    notes : list of Note
        The stray cells, now missing. Their `number` is an index into the batch.
    """
    settle_notation([columns], formats, "number", notation)
    converted = {}
    notes = []
    for name, cell_format in formats.items():
        column = columns[name]
        try:
            try:
                converted[name], strays = read_cells(column, cell_format, notation)
            except AmbiguousCellError:
                settle_notation([columns], formats, cell_format.type, notation)
                settle_notation(whole_file(), formats, cell_format.type, notation)
                if cell_format.type == "number":
                    notation.decimal = notation.decimal or notation.conventions.decimal
                else:
                    notation.date_order = notation.date_order or notation.conventions.date_order
                converted[name], strays = read_cells(column, cell_format, notation)
        except CellError as error:
            raise ReadError(f"{place(error.row)}, column {name!r}: {error}", error.remedy) from None
        if len(strays):
            first = int(strays[0])
            cell = as_text(column[first : first + 1])[0].as_py().strip()
            notes.append(
                Note(
                    Oddity.STRAY_CELL, len(strays), first, f"{shown(cell)} is not a {cell_format.type}", name
                )
            )
    return converted, notes


def refuse_strays(notes: Iterable[Note], values_read: Mapping[str, int] | None = None) -> None:
    """Raise for any stray cell or, given how many values each column had, only where most cells are strays."""
    for note in notes:
        if note.oddity is Oddity.STRAY_CELL:
            cause = f"{note.numbering} {note.number:,}, column {note.column!r}: {note.detail}"
            if values_read is None:
                raise ReadError(cause)
            if note.times > max(_FEW_STRAYS, values_read[note.column]):
                raise ReadError(f"{cause}, and nor are most of the column's cells")


def read_cells(column: pa.Array, cell_format: CellFormat, notation: Notation) -> tuple[pa.Array, np.ndarray]:
    """Return float64, timestamp[us] or trimmed strings, null where missing; and the rows of the stray cells."""
    if cell_format.type == "raw":
        return column, NO_ROWS
    if cell_format.type == "number":
        return _as_numbers(column, cell_format, notation)
    column = unpacked(column)
    if cell_format.type == "vector":
        return read_vectors(column, cell_format.length), NO_ROWS
    if cell_format.type == "string":
        cells = pc.utf8_trim_whitespace(as_text(column))
        empty = pc.equal(cells, _EMPTY)
        return pc.if_else(empty, NO_TEXT, cells) if empty.true_count else cells, NO_ROWS
    if is_period(column.type):
        column = pa.array(column.to_pandas().dt.start_time)
    if is_date(column.type):
        return local_times(column, cell_format.time_zone), NO_ROWS
    return read_dates(as_text(column), notation, cell_format.time_zone)


def convert(column: pa.Array, cell_type: CellType, notation: Notation | None = None) -> pa.Array:
    """Read one column as `read_cells` does, but refuse a stray cell."""
    values, strays = read_cells(column, CellFormat(cell_type), notation or Notation())
    if len(strays):
        row = int(strays[0])
        raise CellError(f"{shown(as_text(column)[row])} is not a {cell_type}", row)
    return values


def settle_notation(
    batches: Iterable[Columns], formats: Mapping[str, CellFormat], cell_type: CellType, notation: Notation
) -> None:
    """Search for a cell that shows how numbers, or dates, are written."""
    settle = settle_decimal if cell_type == "number" else settle_date_order
    remaining = iter(batches)
    while not (notation.decimal if cell_type == "number" else notation.date_order):
        if (columns := next(remaining, None)) is None:
            return
        written = [
            _written_cells(columns[name], cell_format, notation)
            for name, cell_format in formats.items()
            if cell_format.type == cell_type
        ]
        settle([cells for cells in written if is_text(cells.type)], notation)


def _written_cells(column: pa.Array, cell_format: CellFormat, notation: Notation) -> pa.Array:
    """Return a column without its unit and, if it is mixed, without the cells that are numbers already."""
    if pa.types.is_union(column.type) and notation.conventions.version > 1:
        column = one_chunk(column)
        column = pc.if_else(pc.is_nan(column.field(1)), column.field(0), NO_TEXT)
    column = unpacked(column)
    if not is_text(column.type):
        return column
    return without_unit(as_text(column), cell_format.unit) if cell_format.unit else as_text(column)


def _as_numbers(stored: pa.Array, cell_format: CellFormat, notation: Notation) -> tuple[pa.Array, np.ndarray]:
    column = _written_cells(stored, cell_format, notation)
    strays = NO_ROWS
    if is_text(column.type):
        numbers, strays = read_numbers(column, notation)
    elif pa.types.is_decimal(column.type):  # through text, as the direct cast can be off in the last digit
        numbers = column.cast(pa.string()).cast(pa.float64())
    elif is_duration(column.type):
        ticks = column.view(pa.int64() if column.type.bit_width == 64 else pa.int32())
        numbers = from_numpy(to_numpy(ticks) / _TICKS_A_SECOND[column.type.unit])
    elif is_number(column.type) or pa.types.is_boolean(column.type):
        numbers = column.cast(pa.float64(), safe=False)
    else:
        numbers, strays = read_numbers(as_text(column), notation)
    if pa.types.is_union(stored.type):
        numbers = pc.coalesce(numbers, one_chunk(stored).field(1)) if numbers.null_count else numbers
    if not pc.is_finite(numbers).false_count:
        return numbers, strays
    values = to_numpy(numbers)
    if (infinite := np.isinf(values)).any():
        row = int(infinite.argmax())
        raise CellError(f"{shown(unpacked(stored)[row])} is not a finite number", row)
    return from_numpy(values, np.isnan(values)), strays


def as_text(column: pa.Array) -> pa.Array:
    """Return the text that a CSV file would hold, untrimmed."""
    column = unpacked(column)
    if isinstance(column, pa.StringArray):
        return column
    if pa.types.is_floating(column.type):
        values = to_numpy(column).astype(np.float64, copy=False)
        whole = (np.abs(values) < 2**63) & (values == np.floor(values))
        integers = from_numpy(np.where(whole, values, 0).astype(np.int64)).cast(pa.string())
        text = pc.if_else(from_numpy(whole), integers, column.cast(pa.string()))
        return pc.if_else(from_numpy(np.isnan(values)), NO_TEXT, text)
    if pa.types.is_timestamp(column.type):
        text = column.cast(TIMESTAMP, safe=False).cast(pa.string())
        return pc.replace_substring_regex(text, r"( 00:00:00)?\.0+$", "")
    if pa.types.is_nested(column.type):
        return from_python([None if cell is None else json_text(cell) for cell in column.to_pylist()])
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        raise CellError(f"values of type {column.type} can't be read as text") from None


def json_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def unpacked(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return one plain array, whichever way Arrow had stored the values."""
    column = one_chunk(column)
    if isinstance(column, pa.StringArray | pa.DoubleArray):
        return column
    if pa.types.is_dictionary(column.type):
        return unpacked(column.dictionary).take(column.indices)
    if pa.types.is_union(column.type):  # see `mixed_array`
        return column.field(0)
    if isinstance(column.type, pa.BaseExtensionType) and not is_period(column.type):
        if column.type.extension_name == "pandas.interval":
            return from_python([str(cell) if cell == cell else None for cell in column.to_pandas()])
        if column.type.extension_name == "arrow.uuid":
            return from_python([cell and str(cell) for cell in column.to_pylist()])
        return unpacked(column.storage)
    if pa.types.is_string_view(column.type):
        return column.cast(pa.large_string())
    return column.cast(pa.float32()) if pa.types.is_float16(column.type) else column


def is_text(arrow_type: pa.DataType) -> bool:
    return arrow_type in (pa.string(), pa.large_string())


def is_number(arrow_type: pa.DataType) -> bool:
    return (
        pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type) or pa.types.is_decimal(arrow_type)
    )


def is_date(arrow_type: pa.DataType) -> bool:
    return pa.types.is_timestamp(arrow_type) or pa.types.is_date(arrow_type)


def is_duration(arrow_type: pa.DataType) -> bool:
    return pa.types.is_duration(arrow_type) or pa.types.is_time(arrow_type)


def is_period(arrow_type: pa.DataType) -> bool:
    return getattr(arrow_type, "extension_name", "") == "pandas.period"
