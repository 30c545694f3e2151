"""HTML reduced to the text that a reader sees.

Every pattern consumes what it scans, even when a tag is never closed, so time is linear in the input.
"""

import functools
import re

_UNSEEN = re.compile(rb"<(?:!--.*?(?:--!?>|\Z)|(style|script)\b.*?(?:</\1[^>]*+>?|\Z))", re.I | re.S)
_BREAK = re.compile(
    rb"</?(?:t[dhr]|p|br|div|table|li|[dou]l|d[dt]|h[1-6r]|img|center|option|title|body|blockquote|pre"
    rb"|section|article|header|footer|button)\b[^>]*+>?",
    re.I,
)
_TAG = re.compile(rb"<[a-zA-Z/!?][^>]*+>?")
_ENTITY = re.compile(rb"&#?\w{1,32};?")


def html_to_text(html: bytes) -> bytes:
    """Blocks become spaces. Comments and inline tags vanish without splitting a word. UTF-8 in and out."""
    text = _TAG.sub(b"", _BREAK.sub(b" ", _UNSEEN.sub(b"", html))).replace(b"&nbsp;", b" ")
    return b" ".join(_ENTITY.sub(lambda entity: _character(entity[0]), text).split())


@functools.lru_cache(maxsize=1024)
def _character(entity: bytes) -> bytes:
    from html import unescape

    return unescape(entity.decode()).encode()
