"""Numbers as people write them: decimal commas, grouped thousands, signs, units and durations."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallybayes.io.arrays import NO_ROWS, NO_TEXT, from_numpy, matches, text_bytes, to_numpy
from tallybayes.io.errors import AmbiguousCellError, CellError, shown
from tallybayes.io.notation import Notation, without_missing

_SPACE = " \u00a0\u202f\u2009"
_CURRENCY = "[$€£¥￥₹]"
INFINITY = "[-+]?inf(inity)?"
BOUND = "[<>≤≥~≈]=?"  # a measurement past an instrument's range is read as the end of that range
# Any word may follow a number as its unit. Only a currency may lead it, or "Store 12" would be a number.
_LEADING_UNIT = (
    r"[A-Z]{1,2}\$|\p{Sc}|Rs\.?|Rp|kr\.?|USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD|HKD|TWD|SGD|INR|KRW|BRL|MXN"
    "|RUB|SEK|NOK|DKK|PLN|CZK|HUF|TRY|ZAR|AED|SAR|ILS|THB|IDR|MYR|PHP|VND"
)
_UNITS = (
    rf"^[-+(]?(?P<unit>{_LEADING_UNIT})[{_SPACE}]*[-+]?\d",
    rf"^[-+−<>≤≥]?[\d.,'{_SPACE}]*\d[{_SPACE}]*(?P<unit>[\pL\p{{Sc}}\p{{So}}][^\d\s]{{0,11}}[23]?)$",
)
# As spreadsheets, pandas and Python write them. A time of day is the time since midnight.
_DURATION = (
    r"^(?:(?P<days>-?\d+) days?,? ?\+?)?"
    r"(?:(?P<hours>\d+):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?)?$"
)


def _pattern(decimal: str, thousands: str) -> str:
    group = f"[{thousands}'’{_SPACE}]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?(,\d\d)+{thousands}\d{{3}})"  # the last is Indian
    digits = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?"
    sign = "[-+−]?"
    spaces = f"[{_SPACE}]*"
    amount = f"({_CURRENCY}{spaces}{digits}|{digits}({spaces}({_CURRENCY}|%))?)"
    return rf"^(({BOUND}{spaces})?{sign}{amount}|{_CURRENCY}{spaces}{sign}{digits}|\({amount}\)|{amount}-)$"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def are_numbers(cells: pa.Array) -> np.ndarray:
    plain = matches(cells, r"^-?\d+([.,]\d+)?$")
    # Arrow compiles a pattern at each call, and for the long ones that adds up over thousands of columns.
    if plain.all() or not _has_any(cells, b"0123456789"):
        return plain
    return matches(cells, "|".join(_PATTERNS.values()))


def are_durations(cells: pa.Array) -> np.ndarray:
    return matches(cells, _DURATION)


def commonest_unit(cells: pa.Array) -> str:
    """Return the unit that most of these cells have, or nothing."""
    found = pa.concat_arrays([pc.extract_regex(cells, pattern).flatten()[0] for pattern in _UNITS])
    units, counts = found.drop_null().value_counts().flatten()
    return max(zip(counts.to_pylist(), units.to_pylist(), strict=True), default=(0, ""))[1]


def without_unit(cells: pa.Array, unit: str) -> pa.Array:
    unit = re.escape(unit)
    return pc.replace_substring_regex(
        cells, rf"(?i)^\s*([-+(]?){unit}[{_SPACE}]*|[{_SPACE}]*{unit}\s*$", r"\1"
    )


def settle_decimal(columns: Sequence[pa.Array], notation: Notation) -> None:
    """Fix the decimal mark, if any of these cells can be read with only one of the two."""
    if notation.decimal:
        return
    marked = [column for column in columns if _has_any(column, b".,")]
    for length in (100, None) if marked else ():  # the first few rows nearly always tell
        cells = without_missing(pa.concat_arrays([column[:length] for column in marked]))
        lead = int(matches(cells, _PATTERNS["."]).sum()) - int(matches(cells, _PATTERNS[","]).sum())
        if lead:
            notation.decimal = "." if lead > 0 else ","
            return


def read_numbers(column: pa.Array, notation: Notation) -> tuple[pa.Array, np.ndarray]:
    """Return the numbers, and the rows whose cell is neither a number nor a mark for a missing one."""
    decimal = notation.decimal or _decide_decimal(column, notation)
    with suppress(pa.ArrowInvalid):
        return _cast(column, decimal), NO_ROWS
    cells = without_missing(column)
    with suppress(pa.ArrowInvalid):
        return _cast(cells, decimal), NO_ROWS

    fits = matches(cells, _PATTERNS[decimal])
    bare = pc.if_else(from_numpy(fits), cells, NO_TEXT)
    bare = pc.replace_substring_regex(bare, "^(.+)-$", r"-\1")  # ledgers put the sign last, or use brackets
    bare = pc.replace_substring_regex(bare, "[(−]", "-")
    bare = pc.replace_substring_regex(bare, f"[^-0-9eE{decimal}]", "")
    # A percentage is its fraction, as in the workbook that the text was saved from.
    values = to_numpy(_cast(bare, decimal)) / np.where(matches(cells, "%"), 100, 1)
    rest = np.flatnonzero(to_numpy(cells.is_valid()) & ~fits)
    if len(rest):
        others = cells.take(from_numpy(rest))
        # With both marks in one file, any cell such as 1.234 may have been misread.
        if (clashing := are_numbers(others)).any():
            row = int(rest[clashing.argmax()])
            cause = f"{shown(cells[row])} is not a number where the decimal mark is '{decimal}'"
            raise CellError(cause, row, "check {decimal}")
        values[rest] = _read_others(others)
    return from_numpy(values, np.isnan(values)), rest[np.isnan(values[rest])]


def _read_others(cells: pa.Array) -> np.ndarray:
    """Read durations as seconds, and booleans and infinity as themselves. All else is NaN."""
    values = np.zeros(len(cells))
    for field, seconds in zip(
        pc.extract_regex(cells, _DURATION).flatten(), (86_400, 3600, 60, 1), strict=True
    ):
        values += seconds * to_numpy(pc.utf8_lpad(field, 1, "0").cast(pa.float64()))
    for pattern, value in (("true", 1), ("false", 0), (INFINITY, np.inf)):
        values[matches(cells, f"(?i)^{pattern}$")] = value
    return values


def _decide_decimal(column: pa.Array, notation: Notation) -> str:
    settle_decimal([column], notation)
    if not notation.decimal and _has_any(column, b".,"):
        cells = without_missing(column)
        doubtful = are_numbers(cells) & matches(cells, "[.,]")
        if doubtful.any():
            row = int(doubtful.argmax())
            # Semicolons explain a comma in a number, but are written with decimal points too.
            likely = None if notation.conventions.decimal else notation.likely_decimal
            if not likely or (likely == "," and "," not in cells[row].as_py()):
                raise AmbiguousCellError(
                    f"{shown(cells[row])} may have a decimal mark or a thousands separator",
                    row,
                    "give {decimal} . or {decimal} ,",
                )
            notation.decimal = likely
    return notation.decimal or "."


def _cast(column: pa.Array, decimal: str) -> pa.Array:
    if decimal == ",":
        if _has_any(column, b"."):
            raise pa.ArrowInvalid("points group thousands here")
        column = pc.replace_substring(column, ",", ".")
    column[:100].cast(pa.float64())  # a cast that fails on every row is slow, so fail early
    return column.cast(pa.float64())


def _has_any(column: pa.Array, characters: bytes) -> bool:
    data = text_bytes(column)
    return any(character in data for character in characters)
