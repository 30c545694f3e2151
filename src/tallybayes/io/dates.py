"""Dates and times as people write them."""

import datetime
import re
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallybayes.io.arrays import from_numpy, matches, to_numpy
from tallybayes.io.notation import AmbiguousCellError, CellError, Notation, shown, without_missing

TIMESTAMP = pa.timestamp("us")

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_YEAR = r"(?:\d{4}|\d\d)"
_YEAR_FIRST = r"\d{4}[-/.年]\d\d?[-/.月]\d\d?日?"
# With points, a short year needs a padded day and month, or version 1.2.10 would be a date.
_YEAR_LAST = rf"\d\d?[-/]\d\d?[-/]{_YEAR}|\d\d?\.\d\d?\.\d{{4}}|\d\d\.\d\d\.\d\d"
_WITH_NAME = rf"(?:{_DAY}[- /]?{_MONTH}|{_MONTH}[- ]{_DAY}),?[- /]?{_YEAR}"
_CLOCK = (
    r"(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?(?:([ap])\.?m\.?)? ?(?:z|utc|gmt)?(?:([-+])(\d\d):?(\d\d)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_PARTS = rf"^{_WEEKDAY}(?P<day>{_YEAR_FIRST}|{_YEAR_LAST}|{_WITH_NAME}|\d{{8}})(?:[t, ]+(?P<clock>\d.*))?$"
# A spreadsheet's count of days, which shows where a date's cell has lost its format. These are 1927 to 2173.
_SERIAL = r"^[1-9]\d{4}([.,]\d+)?$"
_SERIAL_OF_1970 = 25_569
_OVER_TWELVE = "(1[3-9]|2[0-9]|3[01])"


def are_dates(cells: pa.Array) -> np.ndarray:
    if not matches(cells, r"\d\d").any():  # spares compiling the long pattern for each column of words
        return np.zeros(len(cells), bool)
    return matches(_plain(cells), rf"^{_WEEKDAY}({_YEAR_FIRST}|{_YEAR_LAST}|{_WITH_NAME})([t, ]+{_CLOCK})?$")


def are_serials(cells: pa.Array) -> np.ndarray:
    return matches(cells, _SERIAL)


def settle_date_order(columns: Sequence[pa.Array], notation: Notation) -> None:
    """Fix the order of day and month, if any of these cells can be read in only one."""
    if notation.date_order:
        return
    lead = 0
    for column in columns:
        lead += int(matches(column, rf"^\D*{_OVER_TWELVE}[-/.]\d\d?[-/.]\d\d").sum())
        lead -= int(matches(column, rf"^\D*\d\d?[-/.]{_OVER_TWELVE}[-/.]\d\d").sum())
    if lead:
        notation.date_order = "dmy" if lead > 0 else "mdy"


def read_dates(column: pa.Array, notation: Notation) -> pa.Array:
    """Timestamps without a zone. Times that have one are moved to UTC."""
    for iso_type in (TIMESTAMP, pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            column[:100].cast(iso_type)  # a cast that fails on every row is slow, so fail early
            return column.cast(iso_type).cast(TIMESTAMP)

    cells = without_missing(column)
    settle_date_order([cells], notation)
    present = to_numpy(cells.is_valid())
    microseconds = np.zeros(len(cells), np.int64)
    serials = are_serials(cells)
    counts = pc.replace_substring(cells.filter(from_numpy(serials)), ",", ".").cast(pa.float64())
    microseconds[serials] = np.round((to_numpy(counts) - _SERIAL_OF_1970) * 86_400).astype(np.int64) * 10**6
    rows = np.flatnonzero(present & ~serials)
    days, clocks = pc.extract_regex(_plain(cells.take(from_numpy(rows))), _PARTS).flatten()
    for part, read in ((days, lambda day: _read_day(day, notation)), (clocks, _read_clock)):
        microseconds[rows] += _read_distinct(part, read, cells, rows)
    return from_numpy(microseconds.view("datetime64[us]"), ~present)


def _plain(cells: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(pc.ascii_lower(cells), r"[\s\pZ]{2,}|[\t\x{a0}\x{202f}]", " ")


def _read_distinct(
    part: pa.Array, read: Callable[[str], int], cells: pa.Array, rows: np.ndarray
) -> np.ndarray:
    """Days repeat, and so do times of day, so each is parsed only once."""
    encoded = part.dictionary_encode(null_encoding="encode")
    codes = to_numpy(encoded.indices)
    values = np.zeros(len(encoded.dictionary), np.int64)
    for code, text in enumerate(encoded.dictionary.to_pylist()):
        try:
            values[code] = read("?" if text is None else text)
        except ValueError as error:
            row = int(rows[(codes == code).argmax()])
            if isinstance(error, CellError):
                raise type(error)(f"{shown(cells[row])} {error}", row) from None
            raise CellError(f"{shown(cells[row])} is not a date", row) from None
    return values[codes]


def _read_day(text: str, notation: Notation) -> int:
    fields = re.findall(r"\d+", text)
    if name := re.search("|".join(_MONTHS), text):
        (day, year) = fields
        month = str(_MONTHS.index(name[0]) + 1)
    elif text.isdigit():
        year = text[:4]
        month = text[4:6]
        day = text[6:]
    elif fields and len(fields[0]) == 4:
        year, month, day = fields
    else:
        day, month, year = fields
        if not notation.date_order and int(day) != int(month) and max(int(day), int(month)) <= 12:
            if "." not in text:
                raise AmbiguousCellError(
                    "may have the day or the month first: give --date-order dmy or --date-order mdy", 0
                )
            notation.date_order = "dmy"  # no country writes the month first with points
        if notation.date_order == "mdy":
            day, month = month, day
        if int(day) <= 12 < int(month):
            raise CellError(f"is not a date where the order is {notation.date_order} (see --date-order)", 0)
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000  # as POSIX has it
    date = datetime.date(century + int(year), int(month), int(day))
    return (date - datetime.date(1970, 1, 1)).days * 86_400_000_000


def _read_clock(text: str) -> int:
    if not text:
        return 0
    if not (match := re.fullmatch(_CLOCK, text)):
        raise ValueError(text)
    hour, minute, second, fraction, half, sign, zone_hours, zone_minutes = match.groups("0")
    clock = datetime.time(int(hour), int(minute), int(second))
    hours = clock.hour if half == "0" else clock.hour % 12 + 12 * (half == "p")
    zone = (int(zone_hours) * 60 + int(zone_minutes)) * (-1 if sign == "-" else 1)
    return ((hours * 60 + clock.minute - zone) * 60 + clock.second) * 10**6 + int(fraction[:6].ljust(6, "0"))
