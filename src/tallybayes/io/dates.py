"""Dates and times as people write them."""

import datetime
import re
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallybayes.io.arrays import NO_ROWS, from_numpy, matches, to_numpy
from tallybayes.io.errors import AmbiguousCellError, CellError, shown
from tallybayes.io.notation import Notation, without_missing

TIMESTAMP = pa.timestamp("us")

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_LONG_MONTHS = "january|february|march|april|june|july|august|september|october|november|december"
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_YEAR = r"(?:\d{4}|\d\d)"
_YEAR_FIRST = r"\d{4}[-/.年]\d\d?[-/.月]\d\d?日?"
# With points, a short year needs a padded day and month, or version 1.2.10 would be a date.
_YEAR_LAST = rf"\d\d?[-/]\d\d?[-/]{_YEAR}|\d\d?\.\d\d?\.\d{{4}}|\d\d\.\d\d\.\d\d"
_WITH_NAME = rf"(?:{_DAY}[- /]?{_MONTH}|{_MONTH}[- ]\d\d?(?:st|nd|rd|th|[-., /])),?[- /]?{_YEAR}"
# A month or a quarter is read as its first day. The patterns are narrow, because many codes look like them.
_RECENT_YEAR = r"(?:19|20)\d\d"
_MONTH_NUMBER = "(?:0?[1-9]|1[0-2])"
_MONTH_NAME = rf"(?:{'|'.join(_MONTHS)}|sept|{_LONG_MONTHS})\.?"
_PERIOD = (
    rf"{_RECENT_YEAR}(?:[-/年]{_MONTH_NUMBER}月?|[- ]?q[1-4])"
    rf"|(?:{_MONTH_NUMBER}/|{_MONTH_NAME},?[- ]?|q[1-4][- ]){_RECENT_YEAR}"
)
_DATE = f"{_YEAR_FIRST}|{_YEAR_LAST}|{_WITH_NAME}|{_PERIOD}"
_ZONE = r"(z|utc|gmt)?(?:([-+])(\d\d):?(\d\d)?)?"
_CLOCK = rf"(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?(?:([ap])\.?m\.?)? ?{_ZONE}"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_LAST_DAY = r"(?:/\d{4}-\d\d-\d\d)?"  # of a week, as pandas writes one
_PARTS = rf"^{_WEEKDAY}(?P<day>{_DATE}|\d{{8}}|{_RECENT_YEAR}){_LAST_DAY}(?:[t, ]+(?P<clock>\d.*))?$"
# A spreadsheet's count of days, which shows where a date's cell has lost its format. These are 1927 to 2173.
_SERIAL = r"^[1-9]\d{4}([.,]\d+)?$"
_SERIAL_OF_1970 = 25_569
_OVER_TWELVE = "(1[3-9]|2[0-9]|3[01])"
_NO_VALUE = np.iinfo(np.int64).min
_MINUTE = 60 * 10**6  # microseconds


def are_dates(cells: pa.Array) -> np.ndarray:
    if not matches(cells, r"\d\d").any():  # spares compiling the long pattern for each column of words
        return np.zeros(len(cells), bool)
    return matches(_plain(cells), rf"^{_WEEKDAY}({_DATE}){_LAST_DAY}([t, ]+{_CLOCK})?$")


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


def common_time_zone(cells: pa.Array) -> str:
    """Return the offset from UTC, such as +09:00, if all the times that have one agree on it. Else nothing."""
    endings = pc.extract_regex(_plain(cells), r":\d\d[ apm.\d]*(?P<zone>[-+zug].*)$").flatten()[0]
    offsets = {_read_offset("0:00" + ending) for ending in endings.drop_null().unique().to_pylist()}
    offsets.discard(_NO_VALUE)
    if len(offsets) != 1:
        return ""
    minutes = offsets.pop() // _MINUTE
    sign = "-" if minutes < 0 else "+"
    return f"{sign}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}" if minutes else "UTC"


def local_times(column: pa.Array, time_zone: str) -> pa.Array:
    """Return what a clock in `time_zone`, or else in the column's own zone, shows at each of its times."""
    if not getattr(column.type, "tz", None) or time_zone == "UTC":
        return column.cast(TIMESTAMP, safe=False)
    time_zone = time_zone or column.type.tz
    try:
        return pc.local_timestamp(column.cast(pa.timestamp("us", time_zone), safe=False))
    except pa.ArrowInvalid:
        raise CellError(f"the time zone {time_zone!r} is unknown on this machine") from None


def read_dates(column: pa.Array, notation: Notation, time_zone: str) -> tuple[pa.Array, np.ndarray]:
    """Return timestamps without a zone, and the rows whose cell is neither a date nor a mark for a missing one.

    A time with an offset is moved to `time_zone`. If that is empty, every time stays as it is written.
    """
    for iso_type in (TIMESTAMP, pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            column[:100].cast(iso_type)  # a cast that fails on every row is slow, so fail early
            if iso_type.tz and not time_zone:
                return pc.replace_substring_regex(column, r"(Z|[-+][\d:]+)$", "").cast(TIMESTAMP), NO_ROWS
            return local_times(column.cast(iso_type), time_zone), NO_ROWS

    cells = without_missing(column)
    settle_date_order([cells], notation)
    present = to_numpy(cells.is_valid()).copy()
    microseconds = np.zeros(len(cells), np.int64)
    serials = are_serials(cells)
    counts = pc.replace_substring(cells.filter(from_numpy(serials)), ",", ".").cast(pa.float64())
    microseconds[serials] = np.round((to_numpy(counts) - _SERIAL_OF_1970) * 86_400).astype(np.int64) * 10**6
    rows = np.flatnonzero(present & ~serials)
    day_cells, clock_cells = pc.extract_regex(_plain(cells.take(from_numpy(rows))), _PARTS).flatten()
    try:
        days = _read_distinct(day_cells, lambda day: _read_day(day, notation))
    except CellError as error:
        row = int(rows[error.row])
        raise type(error)(f"{shown(cells[row])} {error}", row, error.remedy) from None
    clocks = _read_distinct(clock_cells, _read_clock)
    is_stray = (days == _NO_VALUE) | (clocks == _NO_VALUE)
    microseconds[rows] = np.where(is_stray, 0, days + clocks)
    present[rows[is_stray]] = False
    if time_zone and matches(clock_cells, "[-+zug]").any():
        offsets = _read_distinct(clock_cells, _read_offset)
        zoned = (offsets != _NO_VALUE) & ~is_stray
        instants = from_numpy(microseconds[rows[zoned]] - offsets[zoned]).view(pa.timestamp("us", "UTC"))
        microseconds[rows[zoned]] = to_numpy(local_times(instants, time_zone)).view(np.int64)
    return from_numpy(microseconds.view("datetime64[us]"), ~present), rows[is_stray]


def _plain(cells: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(pc.ascii_lower(cells), r"[\s\pZ]{2,}|[\t\x{a0}\x{202f}]", " ")


def _read_distinct(part: pa.Array, read: Callable[[str], int]) -> np.ndarray:
    """Days repeat, and so do times of day, so each is parsed only once."""
    encoded = part.dictionary_encode(null_encoding="encode")
    codes = to_numpy(encoded.indices)
    values = np.full(len(encoded.dictionary), _NO_VALUE)
    for code, text in enumerate(encoded.dictionary.to_pylist()):
        try:
            values[code] = _NO_VALUE if text is None else read(text)
        except CellError as error:
            error.row = int((codes == code).argmax())
            raise
        except ValueError:  # such as 30 February
            continue
    return values[codes]


def _read_day(text: str, notation: Notation) -> int:
    fields = re.findall(r"\d+", text)
    if name := re.search("|".join(_MONTHS), text):
        day, year = ["1", *fields][-2:]
        month = str(_MONTHS.index(name[0]) + 1)
    elif text.isdigit():
        year, month, day = re.findall(r"^\d{4}|\d\d", text + "0101")[:3]
    elif len(fields) == 2:
        month, year = sorted(fields, key=len)
        month = str(3 * int(month) - 2) if "q" in text else month
        day = "1"
    elif len(fields[0]) == 4:
        year, month, day = fields
    else:
        day, month, year = fields
        if not notation.date_order and int(day) != int(month) and max(int(day), int(month)) <= 12:
            if "." not in text or notation.conventions.date_order:
                remedy = "give {date_order} dmy or {date_order} mdy"
                raise AmbiguousCellError("may have the day or the month first", remedy=remedy)
            notation.date_order = "dmy"  # no country writes the month first with points
        if notation.date_order == "mdy":
            month, day, year = fields
        if (
            int(day) <= 12 < int(month) <= 31
        ):  # with both orders in one file, other dates may have been misread
            raise CellError(
                f"is not a date where the order is {notation.date_order}", remedy="check {date_order}"
            )
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000  # as POSIX has it
    date = datetime.date(century + int(year), int(month), int(day))
    return (date - datetime.date(1970, 1, 1)).days * 24 * 60 * _MINUTE


def _read_clock(text: str) -> int:
    if not text:
        return 0
    if not (match := re.fullmatch(_CLOCK, text)):
        return _NO_VALUE
    hour, minute, second, fraction, half = match.groups("0")[:5]
    clock = datetime.time(int(hour), int(minute), int(second))
    hours = clock.hour if half == "0" else clock.hour % 12 + (12 if half == "p" else 0)
    return (hours * 60 + clock.minute) * _MINUTE + clock.second * 10**6 + int(fraction[:6].ljust(6, "0"))


def _read_offset(text: str) -> int:
    match = re.fullmatch(_CLOCK, text)
    if not match or not any(match.groups()[5:]):
        return _NO_VALUE
    sign, hours, minutes = match.groups("0")[6:]
    return (int(hours) * 60 + int(minutes)) * (-_MINUTE if sign == "-" else _MINUTE)
