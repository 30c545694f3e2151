"""Class labels: one class however its label is spelt."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tallybayes.io.arrays import to_numpy
from tallybayes.io.cells import convert, unpacked
from tallybayes.io.formulas import unguarded_text

Label = str | int | float | bool

# 1,000 is left alone, since it may be a thousand. So is 007, which is a code.
_WHOLE_NUMBER = re.compile(r"([-+]?(?:0|[1-9]\d*))(?:\.0+|,(?!000$)0+)")
_NUMBER = re.compile(r"[-+]?(?:0|[1-9]\d*)(?:[.,]\d+)?")


def label_key(label: Label) -> str:
    """Equal for labels that differ only in spacing, letter case, a full stop or the way a number is written."""
    text = " ".join(unicodedata.normalize("NFKC", str(label)).split())
    text = _without_zero_fraction(text[:-1] if text.endswith(".") and text[-2:-1].isalnum() else text)
    if _NUMBER.fullmatch(text):
        return text.removeprefix("+").replace(",", ".")
    return text.casefold()


class Labels:
    """The classes met so far, starting with those that a model already knows."""

    def __init__(self, known: Sequence[Label] = ()) -> None:
        self.respelt: dict[str, Label] = {}
        self._by_key = {label_key(label): label for label in reversed(known)}
        self._by_spelling = {str(label).strip(): label for label in known} | {
            str(label): label for label in known
        }

    def read(self, column: pa.Array) -> tuple[list[Label], np.ndarray]:
        """The distinct labels of a column, and each row's index among them: -1 where it has no label."""
        encoded = unpacked(column)
        if pa.types.is_nested(encoded.type) or pa.types.is_null(encoded.type):
            encoded = convert(encoded, "string")
        encoded = encoded.dictionary_encode(null_encoding="encode")
        places: dict[Label, int] = {}
        codes = [
            -1 if spelling is None else places.setdefault(self.label(spelling), len(places))
            for spelling in convert(encoded.dictionary, "string").to_pylist()
        ]
        return list(places), np.array(codes, np.int32)[to_numpy(encoded.indices)]

    @property
    def known(self) -> list[Label]:
        return list(dict.fromkeys(self._by_spelling.values()))

    def follow(self, later: "Labels") -> bool:
        """Meet the labels of later rows that were read apart. False if those spelt some class another way."""
        return all(self.label(spelling) == label for spelling, label in later._by_spelling.items())

    def label(self, spelling: str) -> Label:
        if spelling not in self._by_spelling:
            key = label_key(spelling)
            if key not in self._by_key and (bare := label_key(unguarded_text(spelling))) in self._by_key:
                key = bare  # the first version of the reading rules leaves a formula's guard on
            label = self._by_key.setdefault(key, _without_zero_fraction(spelling))
            self._by_spelling[spelling] = label
            if isinstance(label, str) and label != spelling:
                self.respelt[spelling] = label
        return self._by_spelling[spelling]


def _without_zero_fraction(text: str) -> str:
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text
