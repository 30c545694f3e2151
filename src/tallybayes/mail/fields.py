"""A message reduced to the few texts that are tokenized, and to an identity."""

import re
from typing import NamedTuple

from tallybayes.mail import mime
from tallybayes.mail.charsets import decode_header, header_label, to_utf8
from tallybayes.mail.markup import html_to_text

MAX_ENCODED_BYTES = 256 << 10  # of text parts as they are sent, HTML included, in one message
MAX_FIELD_BYTES = 1 << 10
# Both ends of a long text are kept, so that padding at either can't push the rest out.
BODY_START_BYTES = 5 << 10
BODY_END_BYTES = 1 << 10

FIELDS = ("subject", "from", "to", "route", "mailer", "subject-shape", "header-shape", "link", "part", "body")

# Only headers that a sender or a relay writes are read. A list of what to leave out would miss the next
# filter or mail client, whose verdict would then be learnt as evidence.
_FROM = b"from reply-to sender organization list-id".split()
_TO = b"to cc".split()
_MAILER = b"""x-mailer user-agent x-mimeole x-priority x-msmail-priority importance x-accept-language
    mime-version content-type content-transfer-encoding content-disposition precedence""".split()
_SHAPED = b"message-id date from to".split()
_IDENTIFYING = b"message-id date from to subject".split()
_IDENTIFYING_BYTES = 8 << 20  # far below the cap on size, where added headers would move the cut

_RELAY = re.compile(rb"\n[Rr](?i:eceived):([^;\n]*+(?:\n[ \t][^;\n]*+)*)")  # without its date
_LINK_HOST = re.compile(rb"://(?:[^\s/@<>\"']{1,100}+@)?([\w.%\x80-\xff-]{1,100}+)")
_QUOTED_FROM = re.compile(rb"\n>++From ")

# The tokenizer drops case and punctuation, which tell a lot. A shape spells them in letters:
# "FREE $50!" is "uuuu d99x".
_SHAPE_OF = {
    bytes(range(ord("a"), ord("z") + 1)): b"a",
    bytes(range(ord("A"), ord("Z") + 1)): b"u",
    b"0123456789": b"9",
    bytes(range(128, 256)): b"h",
    b"!": b"x",
    b"$": b"d",
    b"%": b"p",
    b"*": b"s",
    b".": b"o",
    b",": b"c",
    b":": b"n",
    b"-_": b"m",
    b"=+": b"e",
    b"@": b"t",
    b"?": b"q",
    b"\"'": b"y",
    b"<>": b"l",
    b"()": b"b",
    b"[]": b"r",
    b"#&/": b"z",
}
_SHAPES = bytes.maketrans(b"".join(_SHAPE_OF), b"".join(to * len(group) for group, to in _SHAPE_OF.items()))


class Extract(NamedTuple):
    """All that the filter needs of a message."""

    source: str
    identity: bytes
    """Empty unless it was asked for."""
    texts: list[bytes]
    """UTF-8, one for each of FIELDS."""


def extract(message: bytes, source: str = "", identify: bool = False) -> Extract:
    """`identify` is for learning. Only then is a wrapper removed, or spam could hide outside a forged one."""
    entity = mime.parse(message)
    if not identify:
        return Extract(source, b"", _texts(entity))
    entity = mime.unwrapped(entity)
    return Extract(source, _identity(entity), _texts(entity))


def _texts(message: mime.Entity) -> list[bytes]:
    bodies = []
    links = []
    parts = []
    subject = message.named.get(b"subject", b"")[:MAX_FIELD_BYTES]
    charset = header_label(subject)
    budget = MAX_ENCODED_BYTES
    for part in mime.leaves(message):
        parts += [part.media_type, part.charset, part.filename]
        if part.media_type.startswith(b"text/") and budget > 0:
            text = to_utf8(part.content(budget), part.charset, charset)
            budget -= len(part.body)
            charset = charset or part.charset
            links += _LINK_HOST.findall(text)
            bodies.append(html_to_text(text) if part.media_type == b"text/html" else text)
    body = b"\n".join(bodies).strip()
    if len(body) > BODY_START_BYTES + BODY_END_BYTES:
        body = b" ".join(body.split())
        body = body[:BODY_START_BYTES] + b" " + body[BODY_START_BYTES:][-BODY_END_BYTES:]
    subject = decode_header(subject, charset)
    return [
        subject,
        decode_header(_values(message, _FROM), charset),
        decode_header(_values(message, _TO), charset),
        b" ".join(_RELAY.findall(message.head))[:MAX_FIELD_BYTES],
        _values(message, _MAILER),
        subject.translate(_SHAPES),
        _values(message, _SHAPED).translate(_SHAPES),
        b" ".join(dict.fromkeys(links))[:MAX_FIELD_BYTES],
        b" ".join(parts)[:MAX_FIELD_BYTES],
        body,
    ]


def _values(message: mime.Entity, names: list[bytes]) -> bytes:
    return b" ; ".join(filter(None, map(message.named.get, names)))[:MAX_FIELD_BYTES]


def _identity(message: mime.Entity) -> bytes:
    """A digest that survives added headers, other line ends and a stay in an mbox.

    Stores hold these, so changing the recipe would leave their messages impossible to forget.
    """
    import hashlib  # here, because `filter` has no use for it

    headers = b"\n".join([b" ".join(message.named.get(name, b"").split()) for name in _IDENTIFYING])
    body = _QUOTED_FROM.sub(b"\nFrom ", b"\n" + message.body).strip()[:_IDENTIFYING_BYTES]
    return hashlib.sha256(headers + b"\n\n" + body).digest()[:16]
