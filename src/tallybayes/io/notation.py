"""How one file writes its numbers and dates, and what stands for a missing one."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from tallybayes.io.arrays import NO_TEXT, from_python, matches
from tallybayes.io.options import NO_CONVENTIONS, Conventions

MISSING_MARKS = frozenset(
    {"", "?", "-", "--", "–", "—", ".", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", r"\n"}
    | {"#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!"}  # a workbook's own errors read as empty
)
_MISSING = from_python(sorted(MISSING_MARKS))


@dataclass
class Notation:
    """A decimal mark and a date order. Each is None until something settles it, and then never changes."""

    decimal: str | None = None
    date_order: str | None = None
    # What the kind of file suggests, for when every number looks like 1.234 or 1,234.
    likely_decimal: str | None = "."
    # A model's, which count for more than that, but for less than any cell of the file.
    conventions: Conventions = NO_CONVENTIONS

    def follow(self, later: Notation) -> bool:
        """Take on what later rows settled when read apart, unless these rows would have them read otherwise."""
        pairs = (self.decimal, later.decimal), (self.date_order, later.date_order)
        if any(ours and theirs and ours != theirs for ours, theirs in pairs):
            return False
        self.decimal = self.decimal or later.decimal
        self.date_order = self.date_order or later.date_order
        return True


def conventions_of(notations: Sequence[Notation]) -> Conventions:
    """Return what the files that were read in these notations agree on."""
    decimals = {notation.decimal for notation in notations} - {None}
    orders = {notation.date_order for notation in notations} - {None}
    return Conventions(
        decimals.pop() if len(decimals) == 1 else None, orders.pop() if len(orders) == 1 else None
    )


def without_missing(column: pa.Array) -> pa.Array:
    """Return trimmed text with plain digits, null wherever a mark stands for a missing number or date."""
    column = pc.utf8_trim_whitespace(column)
    if not pc.all(pc.string_is_ascii(column)).as_py() and matches(column, "^[０-９－]").any():
        for wide, plain in zip("０１２３４５６７８９．，－", "0123456789.,-", strict=True):
            column = pc.replace_substring(column, wide, plain)
    return pc.if_else(pc.is_in(pc.ascii_lower(column), value_set=_MISSING), NO_TEXT, column)
