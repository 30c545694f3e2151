"""Writing a verdict into a message's header, by splicing bytes: re-serialising would change others."""

import re

from tallybayes import __version__
from tallybayes.mail.verdicts import REQUIRED_SCORE, Verdict

_MAX_STARS = 50

# Our fields go first, but after an mbox separator, and after stray indented lines, which would continue them.
_PREAMBLE = re.compile(rb"(?:\xef\xbb\xbf)?(?:(?:>?From (?![ \t]*:)|[ \t]).*?\n(?![ \t]))?", re.S)
# A lone CR after an LF line is not blank to procmail, so a forged field could hide behind it.
_BLANK_LINE = re.compile(rb"\A\r?\n|\n\n|\r\n\r\n")
_VERDICT_FIELD = re.compile(rb"^X-Spam-(?!Prev-)[!-9;-~]*+[ \t]*+:.*?(?:\n(?![ \t])|\Z)", re.I | re.M | re.S)


def stamp(message: bytes, verdict: Verdict) -> bytes:
    """The message with our `X-Spam-*` fields in place of any that it came with."""
    return b"".join(stamp_apart(message, verdict))


def stamp_apart(message: bytes, verdict: Verdict) -> tuple[bytes, bytes]:
    """The stamped header with its blank line, and the body."""
    preamble = _PREAMBLE.match(message)
    start = preamble.end() if preamble else 0
    rest = message[start:]
    blank = _BLANK_LINE.search(rest)
    end = blank.end() if blank else len(rest)
    fields = ["X-Spam-Flag: YES"] if verdict.is_spam else []
    fields.append(
        f"X-Spam-Status: {'Yes' if verdict.is_spam else 'No'}, score={verdict.score:.1f}"
        f" required={REQUIRED_SCORE} tests={verdict.symbol} autolearn=no version={__version__}"
    )
    fields.append(f"X-Spam-Level: {'*' * min(int(verdict.score), _MAX_STARS)}")
    line_end = "\r\n" if rest[: rest.find(b"\n") + 1].endswith(b"\r\n") else "\n"
    ours = "".join(field + line_end for field in fields).encode()
    return message[:start] + ours + _VERDICT_FIELD.sub(b"", rest[:end]), rest[end:]
