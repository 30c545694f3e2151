"""Errors in reading data. Each keeps its remedy apart from its cause, for the caller to put in its own terms."""

import re
from collections.abc import Callable, Sequence

from tallybayes.errors import DataError

_MOST_LISTED = 30


class ReadError(DataError):
    """Data can't be read as it is. As a string, it is the cause alone.

    Parameters
    ----------
    cause : str
        What is wrong, and where.
    remedy : str
        What would put it right, with each field of `ReadOptions` in braces.

    Examples
    --------
    >>> ReadError("a.xlsx has several sheets", "choose one with {sheet}").with_remedy(str.upper)
    'a.xlsx has several sheets: choose one with SHEET'
    """

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause)
        self.remedy = remedy

    def with_remedy(self, spell_option: Callable[[str], str]) -> str:
        """Return the cause and the remedy, with each option as `spell_option` names it."""
        remedy = re.sub(r"\{(\w+)\}", lambda field: spell_option(field[1]), self.remedy)
        return f"{self}: {remedy}" if remedy else str(self)


class CellError(ReadError):
    """The cell at index `row` of an array can't be read."""

    def __init__(self, cause: str, row: int = 0, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.row = row


class AmbiguousCellError(CellError):
    """A cell has two readings. Other cells of the same file may yet settle which."""


def shown(value: object) -> str:
    """Quote a value, short enough for a one-line message."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def no_such_column(owner: str, name: str, columns: Sequence[str], remedy: str = "") -> ReadError:
    listed = ", ".join(map(shown, columns[:_MOST_LISTED])) or "none"
    more = ", ..." if len(columns) > _MOST_LISTED else ""
    return ReadError(f"{owner} has no column {name!r}; its columns are {listed}{more}", remedy)
