"""Text in any of mail's encodings, to UTF-8."""

import binascii
import functools
import re
from contextlib import suppress

import webencodings

# Mailers use these supersets under the narrower name.
_SUPERSETS = {"gbk": "gb18030", "iso-2022-jp": "iso2022_jp_ext"}
# Mailers' defaults, and charsets that are not 8-bit text, say nothing of the bytes beside them.
_UNTELLING = {"", "utf-8", "cp1252", "utf-16-le", "utf-16-be", "iso2022_jp_ext"}
_DETECTABLE = ["gb18030", "big5", "cp932", "euc_jp", "iso2022_jp", "cp949", "koi8_r", "cp1251", "cp1252"]
_DETECTOR_SAMPLE_BYTES = 128
_UTF_16 = ("utf-16-le", "utf-16-be")
# Bytes are searched for a number several times more quickly than for bytes.
_ESCAPE = 0x1B
_QUESTION_MARK = ord("?")
_JIS_ESCAPE = b"\x1b$"
_FOREIGN_RUN = re.compile(rb"[\x80-\xff]{4}|\x1b\$")

_BASE64_DIGITS = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
_NOT_BASE64 = bytes(set(range(256)) - set(_BASE64_DIGITS + b"="))
_WORD = rb"=\?([^?\s*]{1,40})(?:\*[\w-]{1,20})?\?([bqBQ])\?([^?\n]*+)\?="
_ENCODED_WORD = re.compile(_WORD)
_ENCODED_RUN = re.compile(rb"%s(?:\s*+%s)*" % ((_WORD.replace(b"([", b"(?:["),) * 2))


def to_utf8(data: bytes, label: bytes = b"", nearby: bytes = b"") -> bytes:
    """Recode `data` from the charset that its `label` names.

    Text with no usable label is taken to be like the rest of its message, which is labelled `nearby`.
    """
    codec = _codec(label)
    if codec in _UTF_16:
        if data.startswith((b"\xfe\xff", b"\xff\xfe")):
            codec = "utf-16"  # a byte-order mark outranks the label
    elif data.isascii() and (_ESCAPE not in data or _JIS_ESCAPE not in data):
        return data
    return data.decode(codec or _unlabelled_codec(data, nearby), "replace").encode("utf-8", "replace")


def decode_header(value: bytes, nearby: bytes = b"") -> bytes:
    """Recode raw 8-bit text, and undo encoded-words (RFC 2047)."""
    if not value.isascii() or _ESCAPE in value:
        value = to_utf8(value, b"", nearby)
    return _ENCODED_RUN.sub(_decode_run, value) if _QUESTION_MARK in value else value


def header_label(value: bytes) -> bytes:
    """The charset of a field's first encoded-word, if it has one."""
    word = _ENCODED_WORD.search(value)
    return word[1] if word else b""


def decode_base64(data: bytes) -> bytes:
    """Decode as much as is there, whatever is cut short or follows a list's footer rule."""
    with suppress(binascii.Error):
        return binascii.a2b_base64(data.translate(None, b"\n"), strict_mode=True)
    digits = data.partition(b"\n--")[0].partition(b"\n__")[0].translate(None, _NOT_BASE64)
    # Some mailers pad every line. A lone last digit holds no whole byte.
    runs = (run[:-1] if len(run) % 4 == 1 else run for run in digits.split(b"=") if run)
    return b"".join(binascii.a2b_base64(run + b"==") for run in runs)


def _decode_run(run: re.Match[bytes]) -> bytes:
    return _decode_words(run[0])


@functools.lru_cache(maxsize=1024)  # names recur, and the sender's is decoded twice
def _decode_words(run: bytes) -> bytes:
    # Adjacent words are joined before they are decoded, since a character may straddle two.
    pieces: list[tuple[bytes, bytearray]] = []
    for label, scheme, text in _ENCODED_WORD.findall(run):
        if not pieces or pieces[-1][0] != label.lower():
            pieces.append((label.lower(), bytearray()))
        pieces[-1][1].extend(decode_base64(text) if scheme in b"bB" else binascii.a2b_qp(text, header=True))
    return b"".join(to_utf8(bytes(data), label) for label, data in pieces)


@functools.lru_cache(maxsize=256)
def _codec(label: bytes) -> str:
    """Python's name for a WHATWG label, or nothing if the label is of no use."""
    encoding = webencodings.lookup(label.decode("latin-1"))
    if encoding is None or encoding.name in ("replacement", "x-user-defined"):
        return ""
    return _SUPERSETS.get(encoding.name, encoding.codec_info.name)


def _is_utf8(data: bytes) -> bool:
    if _JIS_ESCAPE in data:
        return False
    try:
        data.decode()
    except UnicodeDecodeError as error:
        return error.reason == "unexpected end of data" and not data[: error.start].isascii()  # cut at a cap
    return True


def _unlabelled_codec(data: bytes, nearby: bytes) -> str:
    if _is_utf8(data):
        return "utf-8"
    return _detect(data) if _codec(nearby) in _UNTELLING else _codec(nearby)


def _detect(data: bytes) -> str:
    # A stray £ or é gives a detector nothing to go on.
    if not (run := _FOREIGN_RUN.search(data)):
        return "cp1252"
    import chardet

    start = max(data.rfind(b" ", 0, run.start()), data.rfind(b"\n", 0, run.start())) + 1
    sample = data[start : run.start() + _DETECTOR_SAMPLE_BYTES]
    return chardet.detect(sample, include_encodings=_DETECTABLE, compat_names=False)["encoding"] or "cp1252"
