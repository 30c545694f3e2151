"""What each Unicode character is to the tokenizer, in a table filled as characters are met."""

import unicodedata
from collections.abc import Iterable

import numpy as np

from tallybayes.tokens import scan
from tallybayes.tokens.scan import ALONE, IGNORED, LETTER, MARK, SEPARATOR

_COMMON_HAN = range(0x4E00, 0xA000)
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
_JOINING_JAMO = range(0x1160, 0x1200)
_ZERO_WIDTH_SPACE = "\u200b"
_REPLACEMENT = "\ufffd"


def fold(text: str) -> str:
    """NFKC and case folding. The second NFKC recomposes what folding took apart."""
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def is_unspaced(character: str) -> bool:
    return _within(ord(character), _UNSPACED)


def kind_of(character: str) -> int:
    """The part that a folded character plays."""
    point = ord(character)
    category = unicodedata.category(character)
    if character in (_ZERO_WIDTH_SPACE, _REPLACEMENT):
        return SEPARATOR
    if category == "Cf" or _within(point, _DECORATIONS):
        return IGNORED
    if category[0] == "M":
        return MARK
    if category in ("Sc", "So") or _within(point, _ALWAYS_ALONE):
        return ALONE
    if category[0] in "LN":
        return ALONE if category != "Nd" and is_unspaced(character) else LETTER
    return SEPARATOR


def list_characters(points: Iterable[int]) -> None:
    """Fill in the table for these code points. Threads may race here: all write the same values."""
    for point in set(points):
        TABLE[point] = _entry(chr(point))


def _within(point: int, blocks: tuple[range, ...]) -> bool:
    return any(point in block for block in blocks)


def _entry(character: str) -> int:
    folded = fold(character)
    kinds = {kind_of(part) for part in folded}
    kind = kind_of(folded[0])
    spelling = folded.encode() if kind != SEPARATOR else b""
    if len(kinds) > 1 or len(spelling) > scan.MAX_FOLDED_BYTES or (kind == ALONE and len(folded) > 1):
        return SEPARATOR << scan.KIND_SHIFT | scan.NEEDS_CONTEXT
    entry = kind << scan.KIND_SHIFT | len(spelling) << scan.LENGTH_SHIFT | int.from_bytes(spelling, "little")
    first = unicodedata.normalize("NFKD", character)[0]
    may_compose = kind_of(first) == MARK or ord(first) in _JOINING_JAMO
    return entry | scan.NEEDS_CONTEXT if may_compose else entry


def _starting_table() -> np.ndarray:
    table = np.zeros(0x110000, np.int64)
    # Common Han folds to itself, so the block is filled at once, not a character at a time.
    points = np.arange(_COMMON_HAN.start, _COMMON_HAN.stop)
    spelling = (0xE0 | points >> 12) | (0x80 | points >> 6 & 0x3F) << 8 | (0x80 | points & 0x3F) << 16
    table[points] = ALONE << scan.KIND_SHIFT | 3 << scan.LENGTH_SHIFT | spelling
    return table


def _ascii_fold(character: str) -> int:
    """The byte written for an ASCII character, or 0 if the table must be asked."""
    return 0 if character == "$" else ord(character.lower()) if character.isalnum() else scan.SPACE


TABLE = _starting_table()
ASCII_FOLDS = np.array([_ascii_fold(chr(byte)) for byte in range(128)] + [0] * 128, np.uint8)
