"""The spamd protocol: the bytes of a request in, the bytes of its reply out."""

import re
import zlib
from typing import NamedTuple

from tallybayes.mail.spam_filter import SpamFilter
from tallybayes.mail.stamping import stamp, stamp_apart
from tallybayes.mail.verdicts import REQUIRED_SCORE

UNAVAILABLE = 69
PROTOCOL = 76
TIMEOUT = 79
MAX_HEAD_BYTES = 8192

_VERBS = {"PING", "SKIP", "CHECK", "SYMBOLS", "REPORT", "REPORT_IFSPAM", "PROCESS", "HEADERS", "TELL"}
_REQUEST_LINE = re.compile(rb"([A-Z_]+) SPAMC/(\d{1,3})\.(\d{1,3})\r?\n")
_BLANK_LINE = re.compile(rb"\n\r?\n")
_REPORTED_CLUES = 10


class Refusal(Exception):
    """A request that gets an error. The text is ours: nothing that the client sent is echoed."""

    def __init__(self, code: int, text: str) -> None:
        # One line only: after a blank line, spamc takes a failed TELL for "already learned".
        self.reply = f"SPAMD/1.0 {code} {text}\r\n".encode()


class Request(NamedTuple):
    verb: str
    version: tuple[int, int]
    headers: dict[str, str]
    message: bytes


def parse_request(received: bytearray, closed: bool, max_bytes: int) -> Request | None:
    """The request, or None if more is to come. `closed` says that the client has finished sending."""
    line = _REQUEST_LINE.match(received)
    if b"\n" in received and (line is None or line[1].decode() not in _VERBS):
        raise Refusal(PROTOCOL, "Bad request line")
    if line and line[1] in (b"PING", b"SKIP"):
        return Request(line[1].decode(), (1, 5), {}, b"")
    blank = _BLANK_LINE.search(received, 0, MAX_HEAD_BYTES)
    if line is None or blank is None:
        if closed or len(received) >= MAX_HEAD_BYTES:
            raise Refusal(PROTOCOL, "Request headers do not end")
        return None
    rows = received[line.end() : blank.start()].decode("latin-1").lower().split("\n")
    headers = {name.strip(): value.strip() for name, _, value in (row.partition(":") for row in rows)}
    arrived = len(received) - blank.end()
    declared = headers.get("content-length")
    if declared is not None and not re.fullmatch("[0-9]{1,12}", declared):
        raise Refusal(PROTOCOL, "Bad Content-length")
    length = arrived if declared is None else int(declared)
    if length > max_bytes:
        raise Refusal(PROTOCOL, f"Message is over {max_bytes} bytes")
    if not closed and (declared is None or arrived < length):
        return None
    if arrived < length or received[blank.end() + length :].strip():
        raise Refusal(PROTOCOL, "Content-length mismatch")
    message = bytes(received[blank.end() : blank.end() + length])
    if "compress" in headers:
        message = _inflate(message, max_bytes)
    return Request(line[1].decode(), (int(line[2]), int(line[3])), headers, message)


def answer(request: Request, spam_filter: SpamFilter, allow_tell: bool) -> bytes:
    verb = request.verb
    message = request.message
    if verb == "PING":
        return b"SPAMD/1.5 0 PONG\r\n"
    if verb == "SKIP":
        return b""
    if verb == "TELL":
        if not allow_tell:
            raise Refusal(UNAVAILABLE, "TELL is off: start the server with --allow-tell")
        return _success(_tell(request, spam_filter))
    if verb.startswith("REPORT"):
        explanation = spam_filter.explain(message, _REPORTED_CLUES)
        verdict = explanation.verdict
        body = f"{explanation}\n".encode() if verb == "REPORT" or verdict.is_spam else b""
    else:
        verdict = spam_filter.check(message)
        if verb == "PROCESS":
            body = stamp(message, verdict)
        else:
            body = stamp_apart(message, verdict)[0] if verb == "HEADERS" else verdict.symbol.encode()
    word = ("No", "Yes")[verdict.is_spam] if verb == "REPORT_IFSPAM" else str(verdict.is_spam)
    spam = f"Spam: {word} ; {verdict.score:.1f} / {REQUIRED_SCORE}"
    if verb == "CHECK":
        return _success([spam])
    if verb.startswith("REPORT") and request.version < (1, 3):  # Exim can't read a length
        return _success([spam], body)
    return _success([f"Content-length: {len(body)}", spam], body)


def _tell(request: Request, spam_filter: SpamFilter) -> list[str]:
    learn, forget = ("local" in request.headers.get(name, "") for name in ("set", "remove"))
    label = request.headers.get("message-class")
    if learn and (forget or label not in ("spam", "ham")):
        raise Refusal(PROTOCOL, "Set: local needs a Message-class of spam or ham, and no Remove: local")
    if learn:
        changes = spam_filter.learn(request.message, spam=label == "spam")
        return [] if changes.unchanged else ["DidSet: local"]
    return ["DidRemove: local"] if forget and spam_filter.forget(request.message).forgotten else []


def _success(headers: list[str], body: bytes = b"") -> bytes:
    return "\r\n".join(["SPAMD/1.1 0 EX_OK", *headers, "\r\n"]).encode() + body


def _inflate(data: bytes, max_bytes: int) -> bytes:
    inflater = zlib.decompressobj()
    try:
        message = inflater.decompress(data, max_bytes)
    except zlib.error:
        raise Refusal(PROTOCOL, "Message is not in zlib format") from None
    if not inflater.eof:
        raise Refusal(PROTOCOL, f"Compressed message is cut short or over {max_bytes} bytes")
    return message
