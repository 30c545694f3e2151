"""Characters that make text look other than it is: invisible ones, and look-alikes of Latin letters."""

import re

# In UTF-8, by first byte, since a text is quickly seen to lack that. Invisible are the soft hyphen, the
# grapheme joiner, zero-width and directional marks, word joiners and the byte-order mark.
_ODD_CHARACTERS = [
    (pattern[0], re.compile(pattern), replacement)
    for pattern, replacement in (
        (b"\xc2\xad", b""),
        (b"\xcd\x8f", b""),
        (b"\xe1\xa0\x8e", b""),
        (b"\xe2(?:\x80[\x8b-\x8f\xaa-\xae]|\x81[\xa0-\xa4\xa6-\xa9])", b""),
        (b"\xef\xbb\xbf", b""),
        (b"\xc2\xa0", b" "),
        (b"\xe2(?:\x80[\x80-\x8a\xaf]|\x81\x9f|\xa0\x80)", b" "),
        (b"\xe3\x85\xa4", b" "),
        (b"\xef\xbe\xa0", b" "),
    )
]

_CYRILLIC = "аеорсухіјѕԁһԛԝӏкАВЕКМНОРСТУХІЈЅ"
_CYRILLIC_AS_LATIN = "aeopcyxijsdhqwlkABEKMHOPCTYXIJS"
_GREEK = "αικνορτυΑΒΕΖΗΙΚΜΝΟΡΤΥΧ"
_GREEK_AS_LATIN = "aikvoptuABEZHIKMNOPTYX"
_LOOK_ALIKES = _CYRILLIC + _GREEK
_TO_LATIN = str.maketrans(_LOOK_ALIKES, _CYRILLIC_AS_LATIN + _GREEK_AS_LATIN)
_LOOK_ALIKE_LEADS = sorted({letter.encode()[0] for letter in _LOOK_ALIKES})
_MIXED = re.compile(f"[A-Za-z][{_LOOK_ALIKES}]|[{_LOOK_ALIKES}][A-Za-z]")
_WORD_OF_LATIN_SHAPES = re.compile(rf"\b[A-Za-z0-9{_LOOK_ALIKES}]++\b")


def without_invisible(text: bytes) -> bytes:
    """Drop characters that take no room, and turn blank ones into spaces. UTF-8 in and out."""
    if not text.isascii():
        for first_byte, pattern, replacement in _ODD_CHARACTERS:
            if first_byte in text:
                text = pattern.sub(replacement, text)
    return text


def unmasked(text: bytes) -> bytes:
    """Spell in Latin letters each word that mixes them with Cyrillic or Greek look-alikes."""
    if text.isascii() or not any(map(text.__contains__, _LOOK_ALIKE_LEADS)):
        return text
    decoded = text.decode(errors="replace")
    if not _MIXED.search(decoded):
        return text
    return _WORD_OF_LATIN_SHAPES.sub(_latin_if_mixed, decoded).encode()


def _latin_if_mixed(word: re.Match[str]) -> str:
    return word[0].translate(_TO_LATIN) if _MIXED.search(word[0]) else word[0]
