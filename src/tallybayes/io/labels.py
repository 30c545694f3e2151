"""Class labels: one class however its label is spelt."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tallybayes.io.arrays import to_numpy
from tallybayes.io.cells import convert, unpacked
from tallybayes.io.formulas import unguarded_text
from tallybayes.io.keys import Label, label_key, without_zero_fraction


class Labels:
    """The classes met so far, starting with those that a model already knows."""

    def __init__(self, known: Sequence[Label] = ()) -> None:
        self.respelt: dict[str, Label] = {}
        self._by_key = {label_key(label): label for label in reversed(known)}
        self._by_spelling = {str(label).strip(): label for label in known} | {
            str(label): label for label in known
        }

    def read(self, column: pa.Array) -> tuple[list[Label], np.ndarray]:
        """Return the distinct labels of a column, and each row's index among them: -1 where it has no label."""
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

    def follow(self, later: Labels) -> bool:
        """Meet the labels of later rows that were read apart. False if those spelt some class another way."""
        return all(self.label(spelling) == label for spelling, label in later._by_spelling.items())

    def label(self, spelling: str) -> Label:
        if spelling not in self._by_spelling:
            key = label_key(spelling)
            if key not in self._by_key and (bare := label_key(unguarded_text(spelling))) in self._by_key:
                key = bare  # the first version of the reading rules leaves a formula's guard on
            label = self._by_key.setdefault(key, without_zero_fraction(spelling))
            self._by_spelling[spelling] = label
            if isinstance(label, str) and label != spelling:
                self.respelt[spelling] = label
        return self._by_spelling[spelling]
