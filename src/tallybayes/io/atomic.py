"""Replacing a file so that readers see the old one or the new one, never a part."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `path` only if the block ends without an error."""
    target = Path(path).resolve()
    draft = target.parent / f".{target.name[:100]}.{os.urandom(4).hex()}.tmp"
    is_device = os.path.exists(path) and not os.path.isfile(path)  # or a pipe: written to, not replaced
    try:
        with open(path, "wb") if is_device else _drafting(draft, target) as file:
            yield file
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise


@contextmanager
def _drafting(draft: Path, target: Path) -> Iterator[BinaryIO]:
    try:
        with open(draft, "xb") as file:
            if target.exists():
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
