"""From a file's bytes, perhaps compressed and in any common encoding, to blocks of UTF-8."""

import codecs
import importlib
import os
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO

import numpy as np
import pyarrow as pa

from tallybayes.errors import DataError
from tallybayes.io.errors import ReadError

HEAD_BYTES = 1 << 20
BLOCK_BYTES = 2 << 20
MAX_ROW_BYTES = 64 << 20

ZIP_MAGIC = b"PK\x03\x04"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_MODULE_BY_MAGIC = {b"\x1f\x8b": "gzip", b"\xfd7zXZ\0": "lzma"} | {
    b"BZh%d1AY" % n: "bz2" for n in range(1, 10)
}


def detect_encoding(head: bytes, name: str) -> str:
    """Return "utf-8" for what is valid as such, and otherwise the encoding that chardet names."""
    with suppress(UnicodeError):
        if "\0" not in codecs.getincrementaldecoder("utf-8")().decode(head, final=len(head) < HEAD_BYTES):
            return "utf-8"
    import chardet

    era = chardet.EncodingEra.MODERN_WEB
    encoding = chardet.detect(head, encoding_era=era, max_bytes=HEAD_BYTES, prefer_superset=True)["encoding"]
    if encoding is None:
        raise ReadError(f"{name} is not text in a common encoding", "if it is text, give {encoding}")
    return codecs.lookup(encoding).name


def undecodable(name: str, encoding: str) -> ReadError:
    return ReadError(f"{name} has bytes that are not {encoding} text", "name its encoding with {encoding}")


def one_string(data: bytes) -> pa.Array:
    """Make an array of one cell that shares the memory of `data`."""
    offsets = np.array([0, len(data)], np.int32)
    return pa.Array.from_buffers(pa.string(), 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])


class TextFile:
    def __init__(self, path: str, name: str, encoding: str | None) -> None:
        self.path = path
        self.name = name
        with self._open() as (stream, file):
            start = self._read(stream, HEAD_BYTES)
        self.encoding = encoding or detect_encoding(start, name)
        self.is_seekable = stream is file and self.encoding == "utf-8"
        self.head_is_all = len(start) < HEAD_BYTES
        try:
            self.head = codecs.getincrementaldecoder(self.encoding)().decode(start).removeprefix("\ufeff")
        except UnicodeError:
            raise undecodable(name, self.encoding) from None

    def stretches(self, count: int, length: int, start: int = 0) -> Iterator[tuple[bytes, int]]:
        """Yield about `length` bytes of whole lines at even steps through a seekable file, and where each ends."""
        size = os.path.getsize(self.path)
        for step in range(1, count) if self.is_seekable else ():
            position = start + (size - start) * step // count
            stop = self._line_after(position + length)
            yield b"".join(block for block, _ in self.blocks(self._line_after(position), stop)), stop

    def _line_after(self, position: int) -> int:
        """Return where the next line starts, or failing that, where the file ends."""
        with open(self.path, "rb") as file:
            file.seek(position)
            return file.tell() if file.readline(MAX_ROW_BYTES).endswith(b"\n") else file.seek(0, os.SEEK_END)

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[tuple[bytes, int]]:
        """Yield whole lines in UTF-8, each block with the position reached on disk. Bounds need a seekable file."""
        decoder = codecs.getincrementaldecoder(self.encoding)()
        with self._open() as (stream, file):
            rest = b""
            mark = b"" if start else codecs.BOM_UTF8
            if start:
                stream.seek(start)
            while True:
                fresh = self._read(
                    stream, BLOCK_BYTES if stop is None else min(BLOCK_BYTES, stop - file.tell())
                )
                is_last = len(fresh) < BLOCK_BYTES
                try:
                    if self.encoding != "utf-8":
                        fresh = decoder.decode(fresh, is_last).encode()
                    fresh = fresh.removeprefix(mark)
                    mark = b""
                    if is_last:
                        block = (rest + fresh).removesuffix(b"\x1a")  # DOS marks the end of a file
                        block += b"\n" if block and not block.endswith(b"\n") else b""
                    elif end := fresh.rfind(b"\n") + 1 or fresh.rfind(b"\r", 0, -1) + 1:
                        block = rest + memoryview(fresh)[:end]
                        rest = fresh[end:]
                    else:
                        block = b""
                        rest = rest + fresh
                    one_string(block).validate(full=True)
                except UnicodeError, pa.ArrowInvalid:
                    raise undecodable(self.name, self.encoding) from None
                if len(rest) > MAX_ROW_BYTES:
                    raise DataError(
                        f"{self.name} has a line longer than the limit of {MAX_ROW_BYTES >> 20} MB"
                    )
                if block:
                    yield block, file.tell()
                if is_last:
                    return

    @contextmanager
    def _open(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """Open the decompressed stream, and the file beneath it."""
        with ExitStack() as stack:
            file = stack.enter_context(open(self.path, "rb"))
            start = file.read(8)
            file.seek(0)
            stream: IO[bytes] = file
            if start.startswith(_ZSTD_MAGIC):
                stream = stack.enter_context(pa.CompressedInputStream(file, "zstd"))
            elif start.startswith(ZIP_MAGIC):
                stream = stack.enter_context(self._only_member(zipfile.ZipFile(file)))
            for magic, module in _MODULE_BY_MAGIC.items():
                if start.startswith(magic):
                    stream = stack.enter_context(importlib.import_module(module).open(file))
            yield stream, file

    def _only_member(self, archive: zipfile.ZipFile) -> IO[bytes]:
        names = [name for name in archive.namelist() if not name.endswith(("/", ".DS_Store"))]
        names = [name for name in names if not name.startswith("__MACOSX/")]
        if len(names) != 1:
            raise DataError(f"{self.name} holds {len(names)} files, not one: unpack it first")
        try:
            return archive.open(names[0])
        except RuntimeError:
            raise DataError(
                f"{self.name} is encrypted or packed in an unusual way: unpack it first"
            ) from None

    def _read(self, stream: IO[bytes], size: int) -> bytes:
        try:
            return stream.read(size)
        except Exception as error:  # each decompressor has errors of its own, with no common base
            raise DataError(f"{self.name} is damaged or cut short: {error}") from None
