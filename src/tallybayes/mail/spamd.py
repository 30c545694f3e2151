"""The spamd protocol: the bytes of a request in, the bytes of its reply out."""

import re
import zlib
from typing import NamedTuple

from tallybayes.mail import mime
from tallybayes.mail.spam_filter import SpamFilter
from tallybayes.mail.stamping import stamp, stamp_apart
from tallybayes.mail.users import Filters
from tallybayes.mail.verdicts import REQUIRED_SCORE

UNAVAILABLE = 69
PROTOCOL = 76
TIMEOUT = 79
MAX_HEAD_BYTES = 8192

_VERBS = {"PING", "SKIP", "CHECK", "SYMBOLS", "REPORT", "REPORT_IFSPAM", "PROCESS", "HEADERS", "TELL"}
_REQUEST_LINE = re.compile(rb"([A-Z_]+) SPAMC/(\d{1,3})\.(\d{1,3})\r?\n")
_BLANK_LINE = re.compile(rb"\n\r?\n")
_MESSAGE_ID = re.compile(rb"(?im)^message-id:\s*+(\S*)")
_DID_SET = "DidSet: local"
_REPORTED_CLUES = 10
_LOGGED_CHARACTERS = 200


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


class Answer(NamedTuple):
    reply: bytes
    log_line: str = ""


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
    rows = received[line.end() : blank.start()].lower().decode("latin-1").split("\n")
    headers = {name.strip(): value.strip(" \t\r") for name, _, value in (row.partition(":") for row in rows)}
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


def answer(request: Request, filters: Filters, allow_tell: bool) -> Answer:
    verb = request.verb
    message = request.message
    user = request.headers.get("user", "")
    if verb == "PING":
        return Answer(b"SPAMD/1.5 0 PONG\r\n")
    if verb == "SKIP":
        return Answer(b"")
    if verb == "TELL":
        if not allow_tell:
            raise Refusal(UNAVAILABLE, "TELL is off: start the server with --allow-tell")
        done = _tell(request, filters.for_learning(user))
        outcome = f"learnt {request.headers['message-class']}" if done == [_DID_SET] else "forgot"
        return Answer(_success(done), _log_line(outcome if done else "unchanged", request))
    spam_filter = filters.for_judging(user)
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
    word = str(verdict.is_spam)
    if verb == "REPORT_IFSPAM":
        word = "Yes" if verdict.is_spam else "No"
    headers = [f"Spam: {word} ; {verdict.score:.1f} / {REQUIRED_SCORE}"]
    if verb == "CHECK":
        body = b""
    elif not verb.startswith("REPORT") or request.version >= (1, 3):  # Exim can't read a length
        headers.insert(0, f"Content-length: {len(body)}")
    return Answer(_success(headers, body), _log_line(f"{verdict.label} score={verdict.score:.1f}", request))


def _log_line(outcome: str, request: Request) -> str:
    """Describe a request without its text. What the client chose is quoted, so it can't forge a line."""
    found = _MESSAGE_ID.search(request.message, 0, mime.MAX_HEADER_BYTES)
    message_id = found[1].decode("latin-1") if found else ""
    user = request.headers.get("user", "")[:_LOGGED_CHARACTERS]
    return f"{outcome} user={user!a} bytes={len(request.message)} id={message_id[:_LOGGED_CHARACTERS]!a}"


def _tell(request: Request, spam_filter: SpamFilter) -> list[str]:
    learn, forget = ("local" in request.headers.get(name, "") for name in ("set", "remove"))
    label = request.headers.get("message-class")
    if learn and (forget or label not in ("spam", "ham")):
        raise Refusal(PROTOCOL, "Set: local needs a Message-class of spam or ham, and no Remove: local")
    if learn:
        changes = spam_filter.learn(request.message, spam=label == "spam")
        return [] if changes.unchanged else [_DID_SET]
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
