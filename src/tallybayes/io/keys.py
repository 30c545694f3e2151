"""One key for all the spellings of a column's name, or of a label. Nothing here loads Arrow."""

import re
import unicodedata

Label = str | int | float | bool

# 1,000 is left alone, since it may be a thousand. So is 007, which is a code.
_WHOLE_NUMBER = re.compile(r"([-+]?(?:0|[1-9]\d*))(?:\.0+|,(?!000$)0+)")
_NUMBER = re.compile(r"[-+]?(?:0|[1-9]\d*)(?:[.,]\d+)?")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")


def name_key(name: str) -> str:
    """Return a key that is equal for names that differ only in spacing or letter case."""
    return unicodedata.normalize("NFC", " ".join(name.split()).casefold())


def label_key(label: Label) -> str:
    """Return a key that also ignores a full stop, and the way that a number is written.

    Examples
    --------
    >>> label_key(" Spam."), label_key("+1,0")
    ('spam', '1')
    """
    text = " ".join(unicodedata.normalize("NFKC", str(label)).split())
    text = without_zero_fraction(text[:-1] if text.endswith(".") and text[-2:-1].isalnum() else text)
    if _NUMBER.fullmatch(text):
        return text.removeprefix("+").replace(",", ".")
    return text.casefold()


def without_zero_fraction(text: str) -> str:
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


def is_integer(label: object) -> bool:
    """Whether a label is a string that spells a whole number just as Python would."""
    return isinstance(label, str) and bool(_INTEGER.fullmatch(label))
