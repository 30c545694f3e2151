"""Where the table is in a file's first rows: its separator, and its header under any titles."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from tallybayes.errors import DataError
from tallybayes.io.options import ReadOptions
from tallybayes.io.reader import name_key

HEAD_ROWS = 200
_SEPARATORS = ",\t;|"
# A one-column file is read with a separator that text doesn't contain, so that its commas stay.
_NO_SEPARATOR = "\x1f"


@dataclass(frozen=True)
class Layout:
    separator: str
    header: list[str]
    header_row: int
    body_start: int  # bytes of UTF-8 before the first row of data


def find_layout(
    head: str, head_is_all: bool, name: str, options: ReadOptions, expected: Sequence[str]
) -> Layout:
    declared = re.match(r'"?sep=([\t -~])"?[,;]*[\r\n]', head, re.IGNORECASE)
    fixed = options.separator or (declared[1] if declared else None)
    candidates = []
    for separator in fixed or _SEPARATORS:
        rows, ends = _split(head, separator, HEAD_ROWS + (options.header_row or 0))
        if declared:
            rows[0] = []
        whole_rows = rows if head_is_all or ends[-1:] != [len(head)] else rows[:-1] or rows
        if (at := find_header(whole_rows, options.header_row, expected)) is None:
            continue
        header = rows[at]
        body = [row for row in whole_rows[at + 1 :] if _filled(row)]
        named = count_expected(header, expected)
        width = _usual_width(body) or len(header)
        # A separator may end each row but not the header, or the other way round.
        if len(header) > 1 and not any(_filled(row[min(width, len(header)) :]) for row in [header, *body]):
            header = (header + [""] * width)[:width]
        agreement = sum(len(row) == len(header) for row in body) / len(body) if body else 1
        is_table = len(header) > 1 and agreement >= 0.9
        if not (named or is_table or options.header_row):  # too weak a table to believe in titles above it
            at = next(index for index, row in enumerate(rows) if _filled(row))
            header = rows[at]
        layout = Layout(
            separator if fixed or len(header) > 1 else _NO_SEPARATOR,
            header,
            at + 1,
            len(head[: ends[at]].encode()),
        )
        candidates.append(((named, is_table, len(header) > 1, -at, agreement, len(header)), layout))
    if not candidates:
        raise no_header(name, options.header_row)
    return max(candidates, key=lambda candidate: candidate[0])[1]


def find_header(rows: Sequence[Sequence[str]], header_row: int | None, expected: Sequence[str]) -> int | None:
    """The index of the row that names the columns."""
    if header_row:
        return header_row - 1 if header_row <= len(rows) and _filled(rows[header_row - 1]) else None
    used = [index for index, row in enumerate(rows) if _filled(row)]
    if not used:
        return None
    width = _usual_width([_without_trailing_gaps(rows[index]) for index in used])
    first_full = next((index for index in used if not _is_title(rows[index], width)), used[0])
    best = max(used, key=lambda index: (count_expected(rows[index], expected), index == first_full))
    named = count_expected(rows[best], expected)
    # One matching cell in the midst of a table is a value, such as the label "spam", and not a name.
    if named > 1 or (named and (best <= first_full or best - 1 not in used)):
        return best
    return first_full


def uses_quotes(head: str, head_is_all: bool, layout: Layout) -> bool:
    """False for tab-separated or one-column text with no quoting, where a quote is just a character."""
    if layout.separator not in ("\t", _NO_SEPARATOR) or '"' not in head:
        return True
    lines = io.StringIO(head, newline="").readlines()[layout.header_row : None if head_is_all else -1]
    if any(line.count(layout.separator) != len(layout.header) - 1 for line in lines if line.strip()):
        return True
    unpadded = (re.sub(r'" +(?=[\t\r\n])', '"', line) for line in lines)
    try:
        deque(csv.reader(unpadded, delimiter=layout.separator, strict=True), maxlen=0)
    except csv.Error as error:
        # The other errors are a huge cell, and a head that stops inside quotes.
        return not ("expected after" in str(error) or (head_is_all and "end of data" in str(error)))
    return True


def count_expected(row: Sequence[str], expected: Sequence[str]) -> int:
    return len(set(map(name_key, expected)).intersection(map(name_key, row))) if expected else 0


def no_header(name: str, header_row: int | None) -> DataError:
    if header_row:
        return DataError(f"{name} has no column names in row {header_row:,} (see --header-row)")
    return DataError(f"{name} is empty")


def _split(head: str, separator: str, count: int) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the position in `head` at which each ends."""
    stream = io.StringIO(head, newline="")
    rows = []
    ends = []
    with suppress(csv.Error):  # a huge cell ends the sample
        for row in islice(csv.reader(stream, delimiter=separator, skipinitialspace=True), count):
            rows.append(row)
            ends.append(stream.tell())
    return rows, ends


def _is_title(row: Sequence[str], width: int) -> bool:
    if width > 1 and row[0].startswith("# "):
        return True
    # A header may leave cells empty, as over an index column, but it reaches the table's right side.
    return 2 * len(_without_trailing_gaps(row)) <= width or 3 * _filled(row) <= width


def _usual_width(rows: Sequence[Sequence[str]]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _without_trailing_gaps(row: Sequence[str]) -> Sequence[str]:
    end = len(row)
    while end and not row[end - 1].strip():
        end -= 1
    return row[:end]


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)
