"""What each Unicode character is to the tokenizer, in tables filled as characters are met.

Stored tallies depend on these rules, so a version never changes: a new rule makes a new version.
"""

import functools
import unicodedata
from collections.abc import Iterable

import numpy as np

from tallybayes.tokens import scan
from tallybayes.tokens.scan import ALONE, IGNORED, LETTER, MARK, SEPARATOR, SUFFIX

_COMMON_HAN = range(0x4E00, 0xA000)
_HANGUL_SYLLABLES = range(0xAC00, 0xD7A4)
# Blocks of scripts written without spaces, whose letters each make a token.
_UNSPACED = (
    range(0x0E00, 0x1000),  # Thai, Lao, Tibetan
    range(0x1000, 0x10A0),  # Myanmar
    range(0x1780, 0x1800),  # Khmer
    range(0x1950, 0x1A00),  # Tai Le, New Tai Lue
    range(0x1A20, 0x1AB0),  # Tai Tham
    range(0x1B00, 0x1B80),  # Balinese
    range(0x3000, 0x3130),  # ideographic marks, kana, Bopomofo
    range(0x31A0, 0x3200),
    range(0x3400, 0xA4D0),  # Han, Yi
    range(0xA980, 0xAA00),  # Javanese, Myanmar
    range(0xAA60, 0xAAE0),  # Myanmar, Tai Viet
    range(0xF900, 0xFB00),  # Han
    range(0x1AFF0, 0x1B170),  # kana
)
# Emoji and rare Han, taken by block so that a Python with older Unicode tables cuts them alike.
_ALWAYS_ALONE = (range(0x1F000, 0x1FB00), range(0x20000, 0x40000))
# Variation selectors and skin tones change how a character looks, not what it says.
_DECORATIONS = (range(0xFE00, 0xFE10), range(0x1F3FB, 0x1F400), range(0xE0100, 0xE01F0))
# From version 2: marks that writers may leave out, and the invisible characters that aren't format controls.
_OPTIONAL_MARKS = (range(0x0591, 0x05C8), range(0x0610, 0x06EE))  # Hebrew and Arabic
_FILLERS = "\u034f\u0640\u115f\u1160\u17b4\u17b5\u180b\u180c\u180d\u180f"  # U+0640 stretches an Arabic word
_JOINING_JAMO = range(0x1160, 0x1200)
_ZERO_WIDTH_SPACE = "\u200b"
_REPLACEMENT = "\ufffd"


def fold(text: str, version: int) -> str:
    """Apply NFKC and case folding. The second NFKC recomposes what folding took apart."""
    text = unicodedata.normalize("NFKC", text).casefold()
    if (
        version > 1
    ):  # Turkish pairs I with ı and İ with i, so only one letter for all four suits every language
        text = text.replace("ı", "i").replace("i\u0307", "i")
    return unicodedata.normalize("NFKC", text)


def is_unspaced(character: str, version: int = 1) -> bool:
    """Whether a character's script is cut letter by letter.

    Korean has spaces, but joins particles to its words, so from version 2 it is cut by syllable.
    """
    point = ord(character)
    return _within(point, _UNSPACED) or (version > 1 and point in _HANGUL_SYLLABLES)


def kind_of(character: str, version: int) -> int:
    """Return the part that a folded character plays."""
    point = ord(character)
    category = unicodedata.category(character)
    if version > 1:
        if character in "+#":
            return SUFFIX
        if character in _FILLERS or (category == "Mn" and _within(point, _OPTIONAL_MARKS)):
            return IGNORED
    if character == _REPLACEMENT or (character == _ZERO_WIDTH_SPACE and version == 1):
        return SEPARATOR
    if category == "Cf" or _within(point, _DECORATIONS):
        return IGNORED
    if category[0] == "M":
        return MARK
    if category in ("Sc", "So") or _within(point, _ALWAYS_ALONE):
        return ALONE
    if category[0] in "LN":
        return ALONE if category != "Nd" and is_unspaced(character, version) else LETTER
    return SEPARATOR


class CharacterTable:
    """One version's rules, as the arrays that `scan.scan` reads.

    Attributes
    ----------
    ascii_folds : ndarray of uint8
        For each byte, the byte to write, or 0 if `entries` must be asked.
    entries : ndarray of int64
        For each code point, its packed kind and folded spelling, or 0 until it has been added.
    """

    def __init__(self, version: int) -> None:
        self._version = version
        self.ascii_folds = np.zeros(256, np.uint8)
        for byte in range(128):
            kind = kind_of(chr(byte), version)
            if kind in (LETTER, SEPARATOR):
                self.ascii_folds[byte] = ord(chr(byte).lower()) if kind == LETTER else scan.SPACE
        self.entries = np.zeros(0x110000, np.int64)
        # Common Han folds to itself, so the block is filled at once, not a character at a time.
        points = np.arange(_COMMON_HAN.start, _COMMON_HAN.stop)
        spelling = (0xE0 | points >> 12) | (0x80 | points >> 6 & 0x3F) << 8 | (0x80 | points & 0x3F) << 16
        self.entries[points] = ALONE << scan.KIND_SHIFT | 3 << scan.LENGTH_SHIFT | spelling
        self.add(np.flatnonzero(self.ascii_folds[:128] == 0).tolist())

    def add(self, points: Iterable[int]) -> None:
        """Fill in the entries of these code points. Threads may race here: all write the same values."""
        for point in set(points):
            self.entries[point] = _entry(chr(point), self._version)


@functools.cache
def table_for(version: int) -> CharacterTable:
    """Return the process's one table for a version of the rules."""
    return CharacterTable(version)


def _within(point: int, blocks: tuple[range, ...]) -> bool:
    return any(point in block for block in blocks)


def _entry(character: str, version: int) -> int:
    folded = fold(character, version)
    kinds = {kind_of(part, version) for part in folded}
    kind = kind_of(folded[0], version)
    spelling = folded.encode() if kind not in (SEPARATOR, IGNORED) else b""
    is_several = len(kinds) > 1 or (kind == ALONE and len(folded) > 1)
    # The scan looks for the second sign of "++" among the raw bytes.
    if is_several or len(spelling) > scan.MAX_FOLDED_BYTES or (kind == SUFFIX and folded != character):
        return SEPARATOR << scan.KIND_SHIFT | scan.NEEDS_CONTEXT
    entry = kind << scan.KIND_SHIFT | len(spelling) << scan.LENGTH_SHIFT | int.from_bytes(spelling, "little")
    first = unicodedata.normalize("NFKD", character)[0]
    may_compose = kind_of(first, 1) == MARK or ord(first) in _JOINING_JAMO  # even a mark that is then ignored
    return entry | scan.NEEDS_CONTEXT if may_compose else entry
