"""A JSON header and named arrays in one file: an uncompressed zip, which `numpy.load` opens too."""

import io
import json
import math
import os
import struct
import tokenize
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np

from tallybayes.errors import ModelFileError
from tallybayes.io.atomic import replacing

HEADER = "tallybayes.json"
_PREFIX_BYTES = 30 + len(HEADER)  # a zip's first member has its name at byte 30
MAX_HEADER_BYTES = 256 << 20
_DAMAGE = (
    zipfile.BadZipFile,
    struct.error,
    tokenize.TokenError,
    SyntaxError,
    EOFError,
    OSError,
    ValueError,
    TypeError,
    KeyError,
    OverflowError,
    RuntimeError,
)


def write_archive(
    path: str | os.PathLike[str], header: object, arrays: Mapping[str, np.ndarray], like: Sequence[str] = ()
) -> None:
    with replacing(path, like) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(HEADER), json.dumps(header, allow_nan=False))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(
                    member, np.ascontiguousarray(array, array.dtype.newbyteorder("<")), allow_pickle=False
                )


def is_archive(file: BinaryIO) -> bool:
    prefix = file.read(_PREFIX_BYTES)
    return prefix.startswith(b"PK") and prefix.endswith(HEADER.encode())


def read_archive(path: str | os.PathLike[str]) -> tuple[Any, dict[str, np.ndarray]]:
    """Every member's checksum is verified, and no more is allocated than the file holds."""
    with open(path, "rb") as file:
        if not is_archive(file):
            file.seek(0)
            is_stub = len(prefix := file.read(_PREFIX_BYTES)) < _PREFIX_BYTES and prefix[:2] in b"PK"
            raise ModelFileError(
                f"{os.fspath(path)} is {'truncated' if is_stub else 'not a tallybayes model'}"
            )
        try:
            with zipfile.ZipFile(file) as archive:
                members = archive.infolist()
                claimed = sum(max(member.file_size, member.compress_size) for member in members)
                if claimed > os.fstat(file.fileno()).st_size or any(
                    member.compress_type for member in members
                ):
                    raise ValueError("it claims more than it holds")
                if archive.getinfo(HEADER).file_size > MAX_HEADER_BYTES:
                    raise ValueError("its settings are too large")
                header = json.loads(archive.read(HEADER))
                names = [name for name in archive.namelist() if name != HEADER]
                return header, {name.removesuffix(".npy"): _array(archive.read(name)) for name in names}
        except _DAMAGE as error:
            raise damaged(path, "its end is missing" if "not a zip" in str(error) else error) from None


def damaged(path: str | os.PathLike[str], cause: object) -> ModelFileError:
    return ModelFileError(f"{os.fspath(path)} is damaged or truncated: {str(cause)[:200]}")


def _array(data: bytes) -> np.ndarray:
    stream = io.BytesIO(data)
    np.lib.format.read_magic(stream)
    shape, column_major, dtype = np.lib.format.read_array_header_1_0(stream)
    if (
        column_major
        or dtype.kind not in "iuf"
        or math.prod(shape) * dtype.itemsize != len(data) - stream.tell()
    ):
        raise ValueError("an array is not what its header says")
    return np.frombuffer(data, dtype, offset=stream.tell()).reshape(shape).astype(dtype.newbyteorder("="))
