"""Finding messages in files, mboxes, Maildirs, folders and standard input.

`locate` cuts the sources into stretches without reading much, so that other processes can do the reading.
"""

import mmap
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tallybayes.errors import DataError
from tallybayes.mail import folders, packing

Path = str | os.PathLike[str]

STRETCH_BYTES = 1 << 21
MAX_UNPACKED_BYTES = 64 << 20

_MBOX_START = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,100}(?=From (?![ \t]*:))")
# Dates come in many styles, and a sentence may start with "From". So a separator is known by having
# a year and a time before any field, or else by standing between a blank line and a usual first field.
_SEPARATOR = re.compile(
    rb"\nFrom (?:(?=[^\n]{0,200}\d:\d\d)(?=[^\n]{0,200}\d{4})[^\n]*+\n>?[!-9;-~]++[ :]"
    rb"|(?:(?<=\n\nFrom )|(?<=\n\r\nFrom ))[^\n]*+\n"
    rb"(?i:return-path|received|delivered-to|from|to|date|subject|message-id|mime-version|x-[\w-]++):)"
)
_BLANK_LINE = re.compile(rb"\n\r?\n")
_CONTENT_LENGTH = re.compile(rb"\nContent-Length: *(\d{1,12})\r?\n", re.I)
_AFTER_BODY = re.compile(rb"(?:\r?\n){0,2}(?:(?<=\n)(?=From )|\Z)")
_FROM_ESCAPE = re.compile(rb"\n>(?=>*+From )")
# Thunderbird's "expunged" bit, and the placeholder that IMAP servers keep first in an mbox.
_NOT_A_MESSAGE = re.compile(rb"\nX-(?:Mozilla-Status: *[0-9a-fA-F]{3}[89a-fA-F]\b|IMAP: \d)")
_GMAIL_LABELS = re.compile(rb"\nX-Gmail-Labels:(.*?)(?:\n(?![ \t])|\Z)", re.S)
_FIELD_START = re.compile(rb"^(?:\xef\xbb\xbf)?[A-Za-z][\w-]*+[ \t]*+:", re.M)
_DELIVERED = ("cur", "new")
_TRASHED = re.compile(r"[:;!]2,[A-Z]*T")
_BINARY = re.compile(rb"[\x00-\x08]")


class Message(NamedTuple):
    source: str
    """The file's path, followed by ":" and the message's number if the file holds several."""
    data: bytes


class FiledMessage(Message):
    """A message that was found in an inbox, Junk or Trash, somewhere below the path that was given."""

    folder: str
    """That folder's role, from `folders`."""


class Stretch(NamedTuple):
    """Whole messages within one file."""

    path: str
    size: int
    kind: str
    """"message" is never split, "named" must be mail, and "found" (in a folder) is skipped if it isn't."""
    start: int = 0
    messages_before: int | None = None
    """Set only if the stretch is a piece of an mbox."""
    data: bytes | None = None
    """Set only if the file can't be read twice."""
    folder: str = ""
    """As in FiledMessage."""


def read_messages(*paths: Path, gmail_label: str | None = None) -> Iterator[Message]:
    """Read each message in the files, mboxes, Maildirs and folders at `paths`; "-" is standard input.

    Parameters
    ----------
    *paths : str or path
        Where to look. A path with no messages is an error.
    gmail_label : str, optional
        Read only this label of a Google Takeout export.

    Yields
    ------
    Message
        A pair of the message's source and its bytes.

    Examples
    --------
    >>> import pathlib
    >>> _ = pathlib.Path("lunch.eml").write_bytes(b"Subject: Lunch?")
    >>> list(read_messages("lunch.eml"))
    [Message(source='lunch.eml', data=b'Subject: Lunch?')]
    """
    for path in paths:
        found = False
        for stretch in locate(path):
            for message in read_stretch(stretch, gmail_label):
                found = True
                yield message
        if not found:
            raise no_messages(path, gmail_label)


def no_messages(path: Path, gmail_label: str | None) -> DataError:
    labelled = f" with the Gmail label {gmail_label!r}" if gmail_label else ""
    return DataError(f"{'standard input' if path == '-' else path}: no messages{labelled} found")


def locate(path: Path) -> Iterable[Stretch]:
    path = os.fspath(path)
    if path == "-":
        return _cut_stream(path, sys.stdin.buffer.read())
    status = os.stat(path)
    if stat.S_ISDIR(status.st_mode):
        return _walk(path)
    if stat.S_ISREG(status.st_mode):
        return _cut_file(path, status.st_size, "named")
    with open(path, "rb") as pipe:
        return _cut_stream(path, pipe.read())


def read_stretch(stretch: Stretch, gmail_label: str | None = None) -> list[Message]:
    data = _read(stretch) if stretch.data is None else stretch.data
    if data.startswith(packing.SIGNATURES):
        data = _unpacked(stretch, data)
    if stretch.kind != "message" and _MBOX_START.match(data):
        if ord("\n") not in data:  # the line ends of classic Mac OS
            data = data.replace(b"\r", b"\n")
        spans = list(_mbox_spans(data))
        numbered = len(spans) > 1 or stretch.messages_before is not None
        messages = [
            Message(
                f"{stretch.path}:{number}" if numbered else stretch.path,
                _FROM_ESCAPE.sub(b"\n", data[start:end]) if escaped else data[start:end],
            )
            for number, (start, body, end, escaped) in enumerate(spans, (stretch.messages_before or 0) + 1)
            if not _NOT_A_MESSAGE.search(data, start, body)
        ]
    else:
        messages = [Message(stretch.path, data)] if _is_mail(stretch, data) else []
    if gmail_label:
        messages = [message for message in messages if _has_label(message.data, gmail_label)]
    return [_filed(message, stretch.folder) for message in messages] if stretch.folder else messages


def _filed(message: Message, folder: str) -> FiledMessage:
    filed = FiledMessage(*message)
    filed.folder = folder
    return filed


def _unpacked(stretch: Stretch, data: bytes) -> bytes:
    try:
        data = packing.unpacked(data, stretch.path, MAX_UNPACKED_BYTES)
    except DataError:
        if stretch.kind == "found":  # a folder may hold files of any kind
            return b""
        raise
    if len(data) == MAX_UNPACKED_BYTES and _MBOX_START.match(data) and stretch.kind != "message":
        raise DataError(f"{stretch.path}: an mbox of over {MAX_UNPACKED_BYTES >> 20} MiB: unpack it first")
    return data


def _walk(folder: str, role: str = "") -> Iterator[Stretch]:
    entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    # A Maildir's own subfolders are left out, or learning an inbox as ham would take in its .Junk.
    subfolders = {entry.name for entry in entries if entry.is_dir()}
    if "cur" in subfolders or {"new", "tmp"} <= subfolders:
        for name in sorted(subfolders.intersection(_DELIVERED)):
            yield from _walk(os.path.join(folder, name), role)
        return
    delivered = os.path.basename(folder.rstrip(os.sep)) in _DELIVERED
    for entry in entries:
        if entry.name.startswith(".") or (delivered and _TRASHED.search(entry.name)):
            continue
        inner_role = role if delivered else folders.role_of_file(entry.name) or role
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(entry.path, inner_role)
        elif entry.is_file():
            try:
                size = entry.stat().st_size
            except FileNotFoundError:  # a mail client has moved it
                continue
            yield from _cut_file(entry.path, size, "message" if delivered else "found", inner_role)


def _cut_file(path: str, size: int, kind: str, folder: str = "") -> list[Stretch]:
    whole = Stretch(path, size, "message" if path.endswith(".eml") else kind, folder=folder)
    if size <= STRETCH_BYTES or whole.kind == "message":
        return [whole]
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return _cut(whole, data)


def _cut_stream(path: str, data: bytes) -> Iterator[Stretch]:
    for stretch in _cut(Stretch(path, len(data), "named"), data):
        yield stretch._replace(data=data[stretch.start : stretch.start + stretch.size])


def _cut(whole: Stretch, data: bytes | mmap.mmap) -> list[Stretch]:
    stretches = []
    first = before = 0
    if _MBOX_START.match(data):
        for number, (start, *_) in enumerate(_mbox_spans(data)):
            if start - first >= STRETCH_BYTES:
                stretches.append(whole._replace(start=first, size=start - first, messages_before=before))
                first = start
                before = number
    return [*stretches, whole._replace(start=first, size=len(data) - first, messages_before=before or None)]


def _read(stretch: Stretch) -> bytes:
    try:
        with open(stretch.path, "rb", buffering=0) as file:
            if stretch.messages_before is None:
                # Asking for the known size spares two system calls. More comes only if the file has grown.
                data = file.read(stretch.size + 1)
                return data if len(data) == stretch.size else data + file.readall()
            file.seek(stretch.start)
            return file.read(stretch.size)
    except FileNotFoundError:
        if stretch.kind == "named":
            raise
        return b""  # a mail client has moved it


def _mbox_spans(data: bytes | mmap.mmap) -> Iterator[tuple[int, int, int, bool]]:
    """Where each message starts, has its body and ends, and whether its "From " lines were escaped."""
    first_line = _MBOX_START.match(data)
    start = first_line.end() if first_line else 0
    while start < len(data):
        separator = _SEPARATOR.search(data, start)
        end = separator.start() + 1 if separator else len(data)
        body = _header_end(data, start, end)
        # Dovecot escapes nothing and gives a length instead, which is trusted if it lands on a separator.
        length = _CONTENT_LENGTH.search(data, start, body)
        landing = None
        if length and body + int(length[1]) <= len(data):
            landing = _AFTER_BODY.match(data, body + int(length[1]))
        if landing and landing.end() >= end:
            end = landing.end()
        yield start, body, end, landing is None
        start = end


def _header_end(data: bytes | mmap.mmap, start: int, end: int) -> int:
    blank = _BLANK_LINE.search(data, start, end)
    return blank.end() if blank else end


def _is_mail(stretch: Stretch, data: bytes) -> bool:
    if not data or data.isspace():
        return False
    if stretch.kind == "message" or _FIELD_START.match(data):
        return True
    binary = _BINARY.search(data, 0, 256)
    if stretch.kind == "found":
        return not binary and bool(_FIELD_START.search(data, 0, _header_end(data, 0, 1024)))
    if binary:
        raise DataError(f"{stretch.path}: not a message or an mbox; unpack or export it first")
    return True


def _has_label(message: bytes, label: str) -> bool:
    from tallybayes.mail.charsets import decode_header

    field = _GMAIL_LABELS.search(message, 0, _header_end(message, 0, len(message)))
    labels = decode_header(b" ".join(field[1].split())).decode(errors="replace") if field else ""
    return label.casefold() in (name.strip(' "') for name in labels.casefold().split(","))
