"""How one file writes its numbers and dates, and the errors for cells that don't fit."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from tallybayes.errors import DataError
from tallybayes.io.arrays import NO_TEXT, from_python, matches

MISSING_MARKS = frozenset(
    {"", "?", "-", "--", "–", "—", ".", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", r"\n"}
    | {"#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!"}  # a workbook's own errors read as empty
)
_MISSING = from_python(sorted(MISSING_MARKS))


@dataclass
class Notation:
    """A field is None until an option or the cells settle it. After that it never changes."""

    decimal: str | None = None
    date_order: str | None = None
    # What the kind of file suggests, for when every number looks like 1.234 or 1,234.
    likely_decimal: str | None = "."

    def follow(self, later: "Notation") -> bool:
        """Take on what later rows settled when read apart, unless these rows would have them read otherwise."""
        pairs = (self.decimal, later.decimal), (self.date_order, later.date_order)
        if any(ours and theirs and ours != theirs for ours, theirs in pairs):
            return False
        self.decimal, self.date_order = (ours or theirs for ours, theirs in pairs)
        return True


class CellError(DataError):
    """The cell at index `row` of an array can't be read."""

    def __init__(self, message: str, row: int) -> None:
        super().__init__(message, row)
        self.row = row

    def __str__(self) -> str:
        return str(self.args[0])


class AmbiguousCellError(CellError):
    """A cell has two readings. Other cells of the same file may yet settle which."""


def shown(value: object) -> str:
    """A value, quoted and short enough for a one-line message."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def without_missing(column: pa.Array) -> pa.Array:
    """Trimmed text with plain digits, null wherever a mark stands for a missing number or date."""
    column = pc.utf8_trim_whitespace(column)
    if not pc.all(pc.string_is_ascii(column)).as_py() and matches(column, "^[０-９－]").any():
        for wide, plain in zip("０１２３４５６７８９．，－", "0123456789.,-", strict=True):
            column = pc.replace_substring(column, wide, plain)
    return pc.if_else(pc.is_in(pc.ascii_lower(column), value_set=_MISSING), NO_TEXT, column)
