"""Numbers as people write them: decimal commas, grouped thousands, currency and percent signs."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallybayes.io.arrays import from_numpy, matches, text_bytes, to_numpy
from tallybayes.io.notation import AmbiguousCellError, CellError, Notation, shown, without_missing

_SPACE = " \u00a0\u202f\u2009"
_CURRENCY = "[$€£¥￥₹]"


def _pattern(decimal: str, thousands: str) -> str:
    group = f"[{thousands}'’{_SPACE}]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?(,\d\d)+{thousands}\d{{3}})"  # the last is Indian
    digits = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?"
    sign = "[-+−]?"
    gap = f"[{_SPACE}]*"
    amount = f"({_CURRENCY}{gap}{digits}|{digits}({gap}({_CURRENCY}|%))?)"
    return rf"^({sign}{amount}|{_CURRENCY}{gap}{sign}{digits}|\({amount}\)|{amount}-)$"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def are_numbers(cells: pa.Array) -> np.ndarray:
    plain = matches(cells, r"^-?\d+([.,]\d+)?$")
    # Arrow compiles a pattern at each call, and for the long ones that adds up over thousands of columns.
    if plain.all() or not _has_any(cells, b"0123456789"):
        return plain
    return matches(cells, "|".join(_PATTERNS.values()))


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


def read_numbers(column: pa.Array, notation: Notation) -> pa.Array:
    decimal = notation.decimal or _decide_decimal(column, notation)
    with suppress(pa.ArrowInvalid):
        return _cast(column, decimal)
    cells = without_missing(column)
    with suppress(pa.ArrowInvalid):
        return _cast(cells, decimal)

    wrong = to_numpy(cells.is_valid()) & ~matches(cells, _PATTERNS[decimal])
    if wrong.any():
        row = int(wrong.argmax())
        message = f"{shown(cells[row])} is not a number"
        if notation.decimal and are_numbers(cells[row : row + 1])[0]:
            message += f" where the decimal mark is '{decimal}' (see --decimal)"
        raise CellError(message, row)
    bare = pc.replace_substring_regex(cells, "^(.+)-$", r"-\1")  # ledgers put the sign last, or use brackets
    bare = pc.replace_substring_regex(bare, "[(−]", "-")
    bare = pc.replace_substring_regex(bare, f"[^-0-9eE{decimal}]", "")
    # A percentage is its fraction, as in the workbook that the text was saved from.
    return from_numpy(to_numpy(_cast(bare, decimal)) / np.where(matches(cells, "%"), 100, 1))


def _decide_decimal(column: pa.Array, notation: Notation) -> str:
    settle_decimal([column], notation)
    if not notation.decimal and _has_any(column, b".,"):
        cells = without_missing(column)
        doubtful = are_numbers(cells) & matches(cells, "[.,]")
        if doubtful.any():
            row = int(doubtful.argmax())
            # Semicolons explain a comma in a number, but are written with decimal points too.
            likely = notation.likely_decimal
            if not likely or (likely == "," and "," not in cells[row].as_py()):
                raise AmbiguousCellError(
                    f"{shown(cells[row])} may have a decimal mark or a thousands separator: "
                    "give --decimal . or --decimal ,",
                    row,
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
