"""What a CSV parser can't know about quotes: whether a file uses them, and whether one has swallowed rows."""

import csv
import io
import re
from collections import deque
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallybayes.io.arrays import from_numpy, matches, text_buffer, to_numpy
from tallybayes.io.layout import NO_SEPARATOR, Layout
from tallybayes.io.streams import one_string

# A few lines of a real cell may each have just as many commas as a row, by chance.
_FEWEST_LINES_THAT_TELL = 4
_MOST_REPEATS = 100  # in a regular expression


def uses_quotes(head: str, head_is_all: bool, layout: Layout) -> bool:
    """False for tab-separated or one-column text with no quoting, where a quote is just a character."""
    if layout.separator not in ("\t", NO_SEPARATOR) or '"' not in head:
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


def without_padding(data: bytes, separator: str) -> bytes:
    """Drop the spaces before each quoted cell, which Arrow would take for the start of an unquoted one."""
    if b' "' not in data:
        return data
    return re.sub(rf'(?<![^{re.escape(separator)}\r\n]) *+("(?:[^"]++|"")*+"?)'.encode(), rb"\1", data)


def swallowing_row(data: bytes, columns: Sequence[pa.Array], separator: str) -> int | None:
    """Return the index of a row in which a stray quote has made one cell of the rows that follow.

    Such a cell has a row's worth of separators for each of its line breaks. That proves it if the quotes in
    `data` also break CSV's rules, or if it goes on for long and doesn't read like prose.
    """
    if b'"' not in data:
        return None
    each_row = len(columns) - 1
    mark = re.escape(separator)
    repeats = f"{{{each_row}}}" if each_row <= _MOST_REPEATS else "+"
    line = rf"[^\n{mark}]*({mark}[^\n{mark}]*){repeats}"
    for column in columns:
        if np.frombuffer(text_buffer(column), np.uint8).min(initial=255) > ord("\n"):  # quick, with no copy
            continue
        # The search gives up on a cell at its first whole line that is no row, so long texts cost little.
        rows = np.flatnonzero(matches(column, rf"^[^\n]*\n(({line}|\r?)\n)*[^\n]*$"))
        if not len(rows):
            continue
        cells = column.take(from_numpy(rows))
        lines = to_numpy(pc.count_substring_regex(cells, r"\n[\r\n]*"))
        suspects = to_numpy(pc.count_substring(cells, separator)) == lines * each_row
        if suspects.any() and _has_sound_quotes(data, separator):
            suspects &= (each_row > 0 and separator != " ") & ~matches(cells, '"')
            if separator != "\t":
                suspects &= (lines >= _FEWEST_LINES_THAT_TELL) & matches(cells, rf"{mark}\S")
        if suspects.any():
            return int(rows[suspects.argmax()])
    return None


def row_starts(data: bytes) -> list[int]:
    """Return where the first whole row of some lines starts: if they begin outside quotes, or inside."""
    rest_of_row = re.match(rb'[^"]*+"(?:[^"\n]++|"[^"]*+")*+\n', data)
    return [0, rest_of_row.end()] if rest_of_row else [0]


def _has_sound_quotes(data: bytes, separator: str) -> bool:
    """Whether every cell that starts with a quote ends with one. The last may be unfinished."""
    ends = rf"{re.escape(separator)}\r\n"
    quoted = '"([^"]|"")*'
    unquoted = f'([^"{ends}][^{ends}]*)?'
    return bool(matches(one_string(data), rf'^(({quoted}" *|{unquoted})[{ends}])*({quoted}|{unquoted})$')[0])
