"""Where the table is in a file's first rows: its separator, and its header under any titles."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from tallybayes.io.errors import ReadError
from tallybayes.io.options import ReadOptions
from tallybayes.io.reader import name_key

HEAD_ROWS = 200
_SEPARATORS = ",\t;| "
# A one-column file is read with a separator that text doesn't contain, so that its commas stay.
NO_SEPARATOR = "\x1f"


@dataclass(frozen=True)
class Layout:
    separator: str
    header: list[str]
    header_row: int
    body_start: int  # bytes of UTF-8 before the first row of data
    is_padded: bool  # a space follows each separator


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
        elif _has_row_names(header, body, head[0] == head[ends[at] : ends[at] + 1] == '"', separator):
            header = ["", *header]
        agreement = sum(len(row) == len(header) for row in body) / len(body) if body else 1
        fitting = sum(1 < len(row) <= len(header) for row in body) / len(body) if body else 1
        is_table = len(header) > 1 and fitting >= 0.9
        # Any text has spaces, so they separate cells only in a perfect table with names that are known or quoted.
        if (
            separator == " "
            and not fixed
            and not (body and agreement == 1 and (named or head[0] == '"') and not at)
        ):
            continue
        if not (named or is_table or options.header_row):  # too weak a table to believe in titles above it
            at = next(index for index, row in enumerate(rows) if _filled(row))
            header = rows[at]
        layout = Layout(
            separator if fixed or len(header) > 1 else NO_SEPARATOR,
            header,
            at + 1,
            len(head[: ends[at]].encode()),
            _is_padded(head[ends[at] : ends[min(at + 1, len(ends) - 1)]], separator),
        )
        candidates.append(
            ((named, is_table, len(header) > 1, separator != " ", -at, agreement, len(header)), layout)
        )
    if not candidates:
        raise no_header(name, options.header_row)
    return max(candidates, key=lambda candidate: candidate[0])[1]


def find_header(rows: Sequence[Sequence[str]], header_row: int | None, expected: Sequence[str]) -> int | None:
    """Return the index of the row that names the columns."""
    if header_row:
        return header_row - 1 if header_row <= len(rows) and _filled(rows[header_row - 1]) else None
    used = [index for index, row in enumerate(rows) if _filled(row)]
    if not used:
        return None
    width = _usual_width([_without_trailing_blanks(rows[index]) for index in used])
    first_full = next((index for index in used if not _is_title(rows[index], width)), used[0])
    best = max(used, key=lambda index: (count_expected(rows[index], expected), index == first_full))
    named = count_expected(rows[best], expected)
    # One matching cell in the midst of a table is a value, such as the label "spam", and not a name.
    if named > 1 or (named and (best <= first_full or best - 1 not in used)):
        return best
    return first_full


def count_expected(row: Sequence[str], expected: Sequence[str]) -> int:
    return len(set(map(name_key, expected)).intersection(map(name_key, row))) if expected else 0


def no_header(name: str, header_row: int | None) -> ReadError:
    if header_row:
        return ReadError(f"{name} has no column names in row {header_row:,}", "check {header_row}")
    return ReadError(f"{name} is empty")


def _has_row_names(header: list[str], body: list[list[str]], is_quoted: bool, separator: str) -> bool:
    """Whether each row starts with a name of its own that the header has no cell for, as R writes tables."""
    names = [row[0] for row in body]
    if not body or len(set(names)) < len(names) or any(len(row) != len(header) + 1 for row in body):
        return False
    # An unquoted decimal comma also makes a cell too many.
    return is_quoted or (separator != "," and len(header) > 1 and all(map(str.isdigit, names)))


def _is_padded(line: str, separator: str) -> bool:
    unquoted = re.sub(r'"[^"]*"', "", line)
    return separator not in " \t" and 0 < unquoted.count(separator) == unquoted.count(separator + " ")


def _split(head: str, separator: str, count: int) -> tuple[list[list[str]], list[int]]:
    """Return the first rows, and the position in `head` at which each ends."""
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
    return 2 * len(_without_trailing_blanks(row)) <= width or 3 * _filled(row) <= width


def _usual_width(rows: Sequence[Sequence[str]]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _without_trailing_blanks(row: Sequence[str]) -> Sequence[str]:
    end = len(row)
    while end and not row[end - 1].strip():
        end -= 1
    return row[:end]


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)
