"""Messages that a mail server keeps compressed."""

import importlib
import io

from tallybayes.errors import DataError

_MODULES = {b"\x1f\x8b\x08": "gzip", b"\xfd7zXZ\0": "lzma", b"\x28\xb5\x2f\xfd": "zstd"} | {
    b"BZh%d1AY&SY" % n: "bz2" for n in range(1, 10)
}
_READABLE = tuple(_MODULES)
_UNREADABLE = (b"Dovecot-LZ4", b"CRYPTED\x03\x07")
SIGNATURES = _READABLE + _UNREADABLE


def unpacked(data: bytes, path: str, limit: int) -> bytes:
    """Return up to `limit` bytes of what gzip, bzip2, xz or zstd data holds, and other data as it is."""
    if not data.startswith(SIGNATURES):
        return data
    if data.startswith(_UNREADABLE):
        raise DataError(f"{path}: encrypted, or packed with LZ4: read this mail over IMAP, or unpack it")
    module = next(name for signature, name in _MODULES.items() if data.startswith(signature))
    try:
        with importlib.import_module(f"compression.{module}").open(io.BytesIO(data)) as file:
            return file.read(limit)
    except Exception as error:  # each decompressor has errors of its own, with no common base
        raise DataError(f"{path}: can't unpack it: {error}") from None
