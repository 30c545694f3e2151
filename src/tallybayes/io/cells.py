"""What a column holds, and turning any Arrow column into numbers, dates or strings."""

import json
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallybayes.io.arrays import NO_TEXT, from_numpy, from_python, matches, one_chunk, text_scalar, to_numpy
from tallybayes.io.dates import TIMESTAMP, are_dates, are_serials, read_dates
from tallybayes.io.notation import MISSING_MARKS, CellError, Notation, shown, without_missing
from tallybayes.io.numerals import are_numbers, read_numbers

__all__ = [
    "MISSING_MARKS",
    "CellError",
    "CellType",
    "as_text",
    "convert",
    "from_numpy",
    "from_python",
    "infer_type",
    "is_text",
    "json_text",
    "to_numpy",
    "unpacked",
]

CellType = Literal["number", "date", "string"]

# Up to this share of other cells, a column is numbers or dates with mistakes in it, and not a category.
STRAY_SHARE = 0.05
_LARGEST_EXACT_INTEGER = 2**53
_PLAIN_NUMBER = r"^-?(0|[1-9]\d{0,14})(\.\d+)?$"
_EMPTY = text_scalar("")


def infer_type(column: pa.Array) -> CellType:
    column = unpacked(column)
    if pa.types.is_integer(column.type):
        return "string" if _has_long_integers(column) else "number"
    if _is_number(column.type):
        return "number"
    if _is_date(column.type):
        return "date"
    if not is_text(column.type):
        return "string"

    # The usual case in one call, for tables of many columns.
    if pc.all(pc.match_substring_regex(column, _PLAIN_NUMBER)).as_py():
        return "number"

    values, counts = without_missing(as_text(column)).drop_null().value_counts().flatten()
    weights = to_numpy(counts)
    if _nearly_all(are_numbers(values) | matches(values, "(?i)^[-+]?inf(inity)?$"), weights):
        long_integers = values.filter(pc.match_substring_regex(values, r"^-?\d{16,}$"))
        is_code = matches(values, r"^0\d+$").any() or any(
            len(digits) > 17 or abs(int(digits)) > _LARGEST_EXACT_INTEGER
            for digits in long_integers.to_pylist()
        )
        return "string" if is_code else "number"
    dates = are_dates(pc.utf8_slice_codeunits(values, 0, 80))
    return "date" if dates.any() and _nearly_all(dates | are_serials(values), weights) else "string"


def convert(column: pa.Array, cell_type: CellType, notation: Notation | None = None) -> pa.Array:
    """float64, timestamp[us] or trimmed strings, null where missing.

    Pass one `notation` for all the pieces of a file, so that they are read alike.
    """
    column = unpacked(column)
    if cell_type == "string":
        cells = pc.utf8_trim_whitespace(as_text(column))
        empty = pc.equal(cells, _EMPTY)
        return pc.if_else(empty, NO_TEXT, cells) if empty.true_count else cells
    if cell_type == "date":
        if _is_date(column.type):
            return column.cast(TIMESTAMP, safe=False)
        return read_dates(as_text(column), notation or Notation())

    if pa.types.is_decimal(column.type):  # through text, as the direct cast can be off in the last digit
        numbers = column.cast(pa.string()).cast(pa.float64())
    elif _is_number(column.type) or pa.types.is_boolean(column.type):
        numbers = column.cast(pa.float64(), safe=False)
    else:
        numbers = read_numbers(as_text(column), notation or Notation())
    if not pc.is_finite(numbers).false_count:
        return numbers
    values = to_numpy(numbers)
    if (infinite := np.isinf(values)).any():
        row = int(infinite.argmax())
        raise CellError(f"{shown(column[row])} is not a finite number", row)
    return from_numpy(values, np.isnan(values))


def as_text(column: pa.Array) -> pa.Array:
    """The text that a CSV file would hold, untrimmed."""
    column = unpacked(column)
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
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise CellError(f"values of type {column.type} can't be read as text", 0) from None


def json_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def unpacked(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One plain array, whichever way Arrow had stored the values."""
    column = one_chunk(column)
    if pa.types.is_dictionary(column.type):
        return unpacked(column.dictionary).take(column.indices)
    if pa.types.is_string_view(column.type):
        return column.cast(pa.large_string())
    return column.cast(pa.float32()) if pa.types.is_float16(column.type) else column


def is_text(arrow_type: pa.DataType) -> bool:
    return arrow_type in (pa.string(), pa.large_string())


def _is_number(arrow_type: pa.DataType) -> bool:
    return (
        pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type) or pa.types.is_decimal(arrow_type)
    )


def _is_date(arrow_type: pa.DataType) -> bool:
    return pa.types.is_timestamp(arrow_type) or pa.types.is_date(arrow_type)


def _has_long_integers(column: pa.Array) -> bool:
    return any(abs(end or 0) > _LARGEST_EXACT_INTEGER for end in pc.min_max(column).as_py().values())


def _nearly_all(fits: np.ndarray, weights: np.ndarray) -> bool:
    fitting = int(weights[fits].sum())
    strays = int(weights[~fits].sum())
    return fitting >= max(1, 3 * strays) and strays <= max(1, STRAY_SHARE * (fitting + strays))
