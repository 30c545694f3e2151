"""Characters that make text look other than it is: invisible ones, and look-alikes of Latin letters."""

import re

# Soft hyphen, grapheme joiner, zero-width and directional marks, word joiners and the byte-order mark.
_INVISIBLE = re.compile("[\u00ad\u034f\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufeff]")
_BLANK = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u2800\u3164\uffa0]")

_CYRILLIC = "аеорсухіјѕԁһԛԝӏкАВЕКМНОРСТУХІЈЅ"
_CYRILLIC_AS_LATIN = "aeopcyxijsdhqwlkABEKMHOPCTYXIJS"
_GREEK = "αικνορτυΑΒΕΖΗΙΚΜΝΟΡΤΥΧ"
_GREEK_AS_LATIN = "aikvoptuABEZHIKMNOPTYX"
_LOOK_ALIKES = _CYRILLIC + _GREEK
_TO_LATIN = str.maketrans(_LOOK_ALIKES, _CYRILLIC_AS_LATIN + _GREEK_AS_LATIN)
_LOOK_ALIKE_LEADS = sorted({letter.encode()[:1] for letter in _LOOK_ALIKES})
_MIXED = re.compile(f"[A-Za-z][{_LOOK_ALIKES}]|[{_LOOK_ALIKES}][A-Za-z]")
_WORD_OF_LATIN_SHAPES = re.compile(rf"\b[A-Za-z0-9{_LOOK_ALIKES}]++\b")


def without_invisible(text: bytes) -> bytes:
    """Drop characters that take no room, and turn blank ones into spaces. UTF-8 in and out."""
    if text.isascii():
        return text
    decoded = text.decode(errors="replace")
    return _BLANK.sub(" ", _INVISIBLE.sub("", decoded)).encode()


def unmasked(text: bytes) -> bytes:
    """Spell in Latin letters each word that mixes them with Cyrillic or Greek look-alikes."""
    if text.isascii() or not any(lead in text for lead in _LOOK_ALIKE_LEADS):
        return text
    decoded = text.decode(errors="replace")
    if not _MIXED.search(decoded):
        return text
    return _WORD_OF_LATIN_SHAPES.sub(_latin_if_mixed, decoded).encode()


def _latin_if_mixed(word: re.Match[str]) -> str:
    return word[0].translate(_TO_LATIN) if _MIXED.search(word[0]) else word[0]
