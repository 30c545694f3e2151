"""What a user can say about a data file, where the file itself leaves it open."""

import codecs
from dataclasses import dataclass

from tallybayes.errors import DataError

FORMATS = ("csv", "parquet", "jsonl", "excel", "fasttext")
OUTPUT_FORMATS = ("csv", "jsonl", "parquet")
DECIMAL_MARKS = (".", ",")
DATE_ORDERS = ("dmy", "mdy")


@dataclass(frozen=True)
class ReadOptions:
    """Each field that is None is detected, file by file."""

    format: str | None = None
    separator: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    sheet: str | None = None
    header_row: int | None = None

    def __post_init__(self) -> None:
        check_choice("--format", self.format, FORMATS)
        check_choice("--decimal", self.decimal, DECIMAL_MARKS)
        check_choice("--date-order", self.date_order, DATE_ORDERS)
        if self.separator in ("tab", r"\t"):  # a real tab is hard to type in a shell
            object.__setattr__(self, "separator", "\t")
        mark = self.separator
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise DataError(f"--separator must be one ASCII character or 'tab', not {mark!r}")
        if self.header_row is not None and self.header_row < 1:
            raise DataError(f"--header-row counts from 1, so it can't be {self.header_row}")
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, UnicodeError):
                raise DataError(f"--encoding {self.encoding!r} is not a known text encoding") from None
            object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)


def check_choice(flag: str, value: str | None, choices: tuple[str, ...]) -> None:
    if value is not None and value not in choices:
        raise DataError(f"{flag} must be one of {', '.join(map(repr, choices))}, not {value!r}")
