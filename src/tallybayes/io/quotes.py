"""What a CSV parser can't know about quotes: whether a file uses them, and whether one has swallowed rows."""

import csv
import io
import re
from collections import deque
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tallybayes.io.arrays import matches, text_bytes, text_offsets
from tallybayes.io.layout import NO_SEPARATOR, Layout
from tallybayes.io.streams import one_string

# A few lines of a real cell may each have just as many commas as a row, by chance.
_FEWEST_LINES_THAT_TELL = 4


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
    for column in columns:
        lines = _count_in_cells(column, "\n")
        if not lines.any():
            continue
        separators = _count_in_cells(column, separator)
        expected = lines * (len(columns) - 1)
        suspects = (lines > 0) & (separators <= expected) & (separators >= 0.9 * expected)
        if not suspects.any():
            continue
        if _has_sound_quotes(data, separator):
            suspects &= (separators > 0) & ~matches(column, '"')
            if separator != "\t":
                suspects &= (lines >= _FEWEST_LINES_THAT_TELL) & (separator != " ")
                suspects &= matches(column, rf"{re.escape(separator)}\S")
        for row in np.flatnonzero(suspects).tolist():
            whole_lines = column[row].as_py().split("\n")[1:-1]
            if all(line.count(separator) == len(columns) - 1 for line in whole_lines if line.strip()):
                return row
    return None


def _count_in_cells(column: pa.Array, character: str) -> np.ndarray:
    offsets = text_offsets(column)
    places = np.flatnonzero(np.frombuffer(text_bytes(column), np.uint8) == ord(character))
    return np.diff(places.searchsorted(offsets - offsets[0])) if len(places) else np.zeros(len(column), int)


def _has_sound_quotes(data: bytes, separator: str) -> bool:
    """Whether every cell that starts with a quote ends with one. The last may be unfinished."""
    ends = rf"{re.escape(separator)}\r\n"
    quoted = '"([^"]|"")*'
    unquoted = f'([^"{ends}][^{ends}]*)?'
    return bool(matches(one_string(data), rf'^(({quoted}" *|{unquoted})[{ends}])*({quoted}|{unquoted})$')[0])
