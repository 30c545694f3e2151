"""A bounded MIME splitter. It accepts any bytes, and never raises."""

import binascii
import re
from typing import NamedTuple

from tallybayes.mail.charsets import decode_base64, decode_header, to_utf8

MAX_MESSAGE_BYTES = 32 << 20
MAX_HEADER_BYTES = 64 << 10
MAX_ATTACHED_BYTES = 1 << 20  # of a message within a message
MAX_PARTS = 200
MAX_DEPTH = 16

_ENVELOPE = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:>?From (?![ \t]*:)[^\n]*\n)?"
)  # byte-order mark, mbox separator
_FIELD = re.compile(rb"\n([!-9;-~]++)[ \t]*+:([^\n]*+(?:\n[ \t][^\n]*+)*)")
_LOOSE_LINE = re.compile(rb"\n(?![!-9;-~]++[ \t]*+:|[ \t])[^\n]++")
_MEDIA_TYPE = re.compile(rb"\s*+([\w.+-]++/[\w.+-]++)")
_PARAMETER = re.compile(rb'[;\s]([\w-]++)(\*\d{0,3}\*?)?\s*+=\s*+(?:"([^"]*+)"?|([^;\s]*+))')
_EXTENDABLE = (b"filename", b"name", b"boundary", b"charset")
_WRAPPED = b"message/rfc822; x-spam-type=original"
_PERCENT_ESCAPE = re.compile(rb"%([0-9a-fA-F]{2})")


class Entity(NamedTuple):
    """A message or a part of one."""

    head: bytes
    named: dict[bytes, bytes]
    """Each field's name in lower case, and its first value, undecoded."""
    body: bytes


class Part(NamedTuple):
    """A leaf of the MIME tree."""

    media_type: bytes
    charset: bytes
    filename: bytes
    transfer_encoding: bytes
    body: bytes

    def content(self, limit: int) -> bytes:
        """What the first `limit` bytes of the body decode to."""
        data = self.body[:limit]
        if self.transfer_encoding == b"base64":
            return decode_base64(data)
        return binascii.a2b_qp(data) if self.transfer_encoding == b"quoted-printable" else data


def parse(message: bytes) -> Entity:
    message = message[:MAX_MESSAGE_BYTES]
    if b"\r" in message:
        message = message.replace(b"\r\n", b"\n") if b"\n" in message else message.replace(b"\r", b"\n")
    envelope = _ENVELOPE.match(message)
    return _split_entity(b"\n" + message[envelope.end() if envelope else 0 :])


def unwrapped(message: Entity) -> Entity:
    """The original, if the message is the report that SpamAssassin wraps spam in."""
    if message.body.find(_WRAPPED, 0, MAX_HEADER_BYTES) >= 0:
        _, boundary = _describe(message, b"")
        for part in map(_split_entity, _split_multipart(message.body, boundary, 2) if boundary else []):
            if _WRAPPED in part.named.get(b"content-type", b""):
                return parse(part.body)
    return message


def _split_entity(data: bytes) -> Entity:
    """Part the header from the body. `data` starts with the line end before its first line."""
    head, _, body = data.partition(b"\n\n")
    head = head[:MAX_HEADER_BYTES]
    named = {name.lower(): value for name, value in reversed(_FIELD.findall(head))}
    # Without the blank line, lines that are no header fields are the start of the text.
    if (not body or b"content-type" not in named) and (loose := _LOOSE_LINE.findall(head)):
        body = b"".join(loose) + b"\n\n" + body
    return Entity(head, named, body)


def leaves(message: Entity) -> list[Part]:
    """The parts that hold content, in order, as far as the caps on parts and depth allow."""
    found = []
    pending = [(message, 0, b"text/plain")]
    parts_left = MAX_PARTS
    while pending:
        entity, depth, default_type = pending.pop()
        part, boundary = _describe(entity, default_type)
        children = []
        if depth < MAX_DEPTH and parts_left > 0:
            if boundary:
                children = list(map(_split_entity, _split_multipart(entity.body, boundary, parts_left)))
            elif part.media_type in (b"message/rfc822", b"message/global"):
                children = [parse(part.content(MAX_ATTACHED_BYTES))]
        if children:
            parts_left -= len(children)
            inner_type = b"message/rfc822" if part.media_type == b"multipart/digest" else b"text/plain"
            pending += [(child, depth + 1, inner_type) for child in reversed(children)]
        elif part.media_type.startswith(b"multipart/"):  # with no usable boundary, it is text
            found.append(part._replace(media_type=b"text/plain"))
        else:
            found.append(part)
    return found


def _describe(entity: Entity, default_type: bytes) -> tuple[Part, bytes]:
    """The entity as a part, and its boundary if it is a multipart."""
    named = entity.named
    content_type = named.get(b"content-type", b"")
    declared = _MEDIA_TYPE.match(content_type)
    media_type = declared[1].lower() if declared else default_type
    parameters = _parameters(content_type + b";" + named.get(b"content-disposition", b""))
    filename = parameters.get(b"filename") or parameters.get(b"name", b"")
    part = Part(
        media_type,
        parameters.get(b"charset", b"").strip(b"'")[:40],
        filename and decode_header(filename[:500]),
        named.get(b"content-transfer-encoding", b"").strip(b' \t\n;"').lower(),
        entity.body,
    )
    return part, parameters.get(b"boundary", b"").rstrip() if media_type.startswith(b"multipart/") else b""


def _parameters(value: bytes) -> dict[bytes, bytes]:
    """A field's parameters, with continuations and charsets (RFC 2231) undone."""
    plain: dict[bytes, bytes] = {}
    extended: dict[bytes, bytes] = {}
    for name, star, quoted, bare in _PARAMETER.findall(value, 0, 4096):
        if not star:
            plain.setdefault(name.lower(), quoted or bare)
        elif name.lower() in _EXTENDABLE:
            extended[name.lower()] = extended.get(name.lower(), b"") + (quoted or bare)
    for name, text in extended.items():
        if text.count(b"'") >= 2:
            label, _language, escaped = text.split(b"'", 2)
            text = to_utf8(_PERCENT_ESCAPE.sub(lambda escape: binascii.a2b_hex(escape[1]), escaped), label)
        plain[name] = text
    return plain


def _split_multipart(body: bytes, boundary: bytes, most: int) -> list[bytes]:
    """Up to `most` parts, each starting with a line end. The last needs no closing boundary."""
    # The spare splits are for longer boundaries that start with this one.
    pieces = (b"\n" + body).split(b"\n--" + boundary, most + MAX_PARTS)
    parts: list[list[bytes]] = []
    for piece in pieces[1:]:
        rest_of_line = piece[:80].partition(b"\n")[0]
        if rest_of_line.rstrip() == b"--":
            break
        if not rest_of_line.strip():
            parts.append([piece[len(rest_of_line) :]])
        elif parts:
            parts[-1].append(piece)
    return [(b"\n--" + boundary).join(part) for part in parts[:most]]
