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
_QUOTED_OR_COMMENT = re.compile(rb'("(?:[^"\\]|\\.)*+"?)|\((?:[^()\\]|\\.|\([^()]*+\))*+\)', re.S)
_PADDED_SOFT_BREAK = re.compile(rb"=[ \t]++\n")
_MAX_TYPE_BYTES = 4096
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
    deletes_spaces: bool = False
    """Whether the text is flowed with `delsp=yes`, so that a space before a line end joins the lines."""
    attached: bool = False
    superseded: bool = False
    """Whether a later alternative is shown in its place."""

    def content(self, limit: int) -> bytes:
        """What the first `limit` bytes of the body decode to."""
        data = self.body[:limit]
        if self.transfer_encoding == b"base64":
            return decode_base64(data)
        if self.transfer_encoding == b"quoted-printable":
            return binascii.a2b_qp(_PADDED_SOFT_BREAK.sub(b"=\n", data))
        return data


def without_comments(value: bytes) -> bytes:
    """Remove a structured field's comments, which stand in brackets outside quoted strings."""
    if ord("(") not in value:
        return value
    return _QUOTED_OR_COMMENT.sub(lambda found: found[1] or b" ", value[:_MAX_TYPE_BYTES])


def parse(message: bytes) -> Entity:
    message = message[:MAX_MESSAGE_BYTES]
    if ord("\r") in message:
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
    """List the parts that hold content, in order, as far as the caps on parts and depth allow."""
    return _descend(message, 0, b"text/plain", MAX_PARTS)[0]


def _descend(entity: Entity, depth: int, default_type: bytes, parts_left: int) -> tuple[list[Part], int]:
    """Return the entity's leaves, and how many more parts may be read."""
    part, boundary = _describe(entity, default_type)
    children = []
    if depth < MAX_DEPTH and parts_left > 0:
        if boundary:
            children = list(map(_split_entity, _split_multipart(entity.body, boundary, parts_left)))
        elif part.media_type in (b"message/rfc822", b"message/global"):
            children = [parse(part.content(MAX_ATTACHED_BYTES))]
    if not children:
        if part.media_type.startswith(b"multipart/"):  # with no usable boundary, it is text
            part = part._replace(media_type=b"text/plain")
        return [part], parts_left
    parts_left -= len(children)
    inner_type = b"message/rfc822" if part.media_type == b"multipart/digest" else b"text/plain"
    branches = []
    for child in children:
        branch, parts_left = _descend(child, depth + 1, inner_type, parts_left)
        branches.append(branch)
    if part.media_type == b"multipart/alternative":
        branches = _mark_superseded(branches)
    found = [leaf for branch in branches for leaf in branch]
    if part.attached:
        found = [leaf._replace(attached=True) for leaf in found]
    return found, parts_left


def _mark_superseded(alternatives: list[list[Part]]) -> list[list[Part]]:
    """Mark all but the alternative that mail programs show: the last with HTML, or else with plain text."""

    def preference(position: int) -> tuple[bool, bool, int]:
        types = [leaf.media_type for leaf in alternatives[position] if leaf.body and not leaf.body.isspace()]
        return b"text/html" in types, b"text/plain" in types, position

    shown = max(range(len(alternatives)), key=preference)
    return [
        branch if position == shown else [leaf._replace(superseded=True) for leaf in branch]
        for position, branch in enumerate(alternatives)
    ]


def _describe(entity: Entity, default_type: bytes) -> tuple[Part, bytes]:
    """Return the entity as a part, and its boundary if it is a multipart."""
    named = entity.named
    content_type = without_comments(named.get(b"content-type", b""))
    disposition = named.get(b"content-disposition", b"")
    declared = _MEDIA_TYPE.match(content_type)
    media_type = declared[1].lower() if declared else default_type
    parameters = _parameters(content_type + b";" + disposition)
    filename = parameters.get(b"filename") or parameters.get(b"name", b"")
    part = Part(
        media_type,
        parameters.get(b"charset", b"").strip(b"'")[:40],
        filename and decode_header(filename[:500]),
        without_comments(named.get(b"content-transfer-encoding", b"")).strip(b' \t\n;"').lower(),
        entity.body,
        parameters.get(b"delsp", b"").lower() == b"yes"
        and parameters.get(b"format", b"").lower() == b"flowed",
        disposition.lstrip()[:10].lower() == b"attachment",
    )
    return part, parameters.get(b"boundary", b"").rstrip() if media_type.startswith(b"multipart/") else b""


def _parameters(value: bytes) -> dict[bytes, bytes]:
    """Parse a field's parameters, undoing continuations and charsets (RFC 2231)."""
    plain: dict[bytes, bytes] = {}
    sections: dict[bytes, dict[int, bytes]] = {}
    for name, star, quoted, bare in _PARAMETER.findall(value, 0, _MAX_TYPE_BYTES):
        if not star:
            plain.setdefault(name.lower(), quoted or bare)
        elif name.lower() in _EXTENDABLE:
            sections.setdefault(name.lower(), {}).setdefault(int(star.strip(b"*") or 0), quoted or bare)
    for name, numbered in sections.items():
        text = b"".join(numbered[number] for number in sorted(numbered))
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
