"""What a user, or a model, can say about a data file where the file itself leaves it open."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass

from tallybayes.io.errors import ReadError
from tallybayes.records import require, stored

FORMATS = ("csv", "parquet", "jsonl", "excel", "fasttext")
OUTPUT_FORMATS = ("csv", "jsonl", "parquet")
DECIMAL_MARKS = (".", ",")
DATE_ORDERS = ("dmy", "mdy")
QUOTINGS = ("standard", "none")


@stored("conventions")
@dataclass(frozen=True)
class Conventions:
    """How a model's training data was read.

    Attributes
    ----------
    decimal, date_order : str or None
        For later data whose own cells don't settle the matter.
    version : int
        Of the rules for turning files into cells. A row can be forgotten only if it is read as when it was
        learnt. Version 1 keeps the quotes of a cell that has a space before them and the apostrophe that guards
        a formula, wraps Spark's times after 2262, and reads the numbers of a mixed column as text.
    """

    decimal: str | None = None
    date_order: str | None = None
    version: int = 2

    def validate(self) -> None:
        is_known = self.decimal in (None, *DECIMAL_MARKS) and self.date_order in (None, *DATE_ORDERS)
        require(is_known and self.version in (1, 2), "the way of reading data is unknown")


NO_CONVENTIONS = Conventions()


@dataclass(frozen=True)
class ReadOptions:
    """How to read data files. Each field that is None is detected, file by file."""

    format: str | None = None
    separator: str | None = None
    quoting: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    label_separator: str | None = None  # what to put between the labels of a fastText line
    rename: Sequence[
        tuple[str, str]
    ] = ()  # a column's name in any file that has it, and the name to read it by
    strict: bool = False  # refuse stray cells and short rows
    conventions: Conventions = NO_CONVENTIONS

    def __post_init__(self) -> None:
        check_choice("format", self.format, FORMATS)
        check_choice("quoting", self.quoting, QUOTINGS)
        check_choice("decimal", self.decimal, DECIMAL_MARKS)
        check_choice("date_order", self.date_order, DATE_ORDERS)
        if self.separator in ("tab", r"\t"):  # a real tab is hard to type in a shell
            object.__setattr__(self, "separator", "\t")
        mark = self.separator
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise ReadError(f"{mark!r} can't separate cells", "give {separator} one ASCII character or 'tab'")
        if self.header_row is not None and self.header_row < 1:
            raise ReadError(f"there is no row {self.header_row}", "{header_row} counts from 1")
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except LookupError, UnicodeError:
                raise ReadError(
                    f"{self.encoding!r} is not a known text encoding", "check {encoding}"
                ) from None
            object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)


def check_choice(option: str, value: str | None, choices: tuple[str, ...]) -> None:
    if value is not None and value not in choices:
        remedy = f"give {{{option}}} one of {', '.join(map(repr, choices))}"
        raise ReadError(f"{value!r} is not a known {option.replace('_', ' ')}", remedy)
