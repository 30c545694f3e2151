"""Replacing a file so that readers see the old one or the new one, never a part."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial, reduce
from operator import and_
from pathlib import Path
from typing import BinaryIO

FilePath = str | os.PathLike[str]


@contextmanager
def replacing(path: FilePath, like: Sequence[FilePath] = ()) -> Iterator[BinaryIO]:
    """Open a file to write, which takes the place of `path` only if the block ends without an error.

    It keeps the owner and mode of the file that it replaces. A new file takes the owner of the first of `like`,
    the files that it is made from, and is as private as any of them.
    """
    target = Path(path).resolve()
    draft = target.parent / f".{target.name[:100]}.{os.urandom(4).hex()}.tmp"
    is_device = os.path.exists(path) and not os.path.isfile(path)  # or a pipe: written to, not replaced
    try:
        with open(path, "wb") if is_device else _drafting(draft, target, like) as file:
            yield file
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise


@contextmanager
def _drafting(draft: Path, target: Path, like: Sequence[FilePath]) -> Iterator[BinaryIO]:
    originals = [os.stat(path) for path in ([target] if target.exists() else like) if os.path.isfile(path)]
    try:
        with open(draft, "xb", opener=partial(os.open, mode=0o600 if originals else 0o666)) as file:
            if originals:
                take_owner(file.fileno(), originals[0])
                draft.chmod(reduce(and_, [stat.S_IMODE(original.st_mode) for original in originals]))
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def take_owner(file: int | str, original: os.stat_result) -> None:
    """Give a file the owner and group of another, as far as is allowed. Only root may give a file away."""
    for user, group in ((-1, original.st_gid), (original.st_uid, -1)) if hasattr(os, "lchown") else ():
        with suppress(OSError):
            os.chown(file, user, group, follow_symlinks=isinstance(file, int))
