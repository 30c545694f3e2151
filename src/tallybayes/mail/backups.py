"""Copying a store out and back while others use it."""

import os
import shutil
from contextlib import closing, suppress

from tallybayes.errors import ModelFileError
from tallybayes.mail.database import StoreBusyError
from tallybayes.mail.store import Store


def back_up(store: Store, path: str) -> None:
    """Write a verified copy, which takes the place of an earlier backup at `path` only once it is whole."""
    target = Store(path)
    _require_store(store)
    if os.path.exists(target.path):
        if os.path.exists(store.path) and os.path.samefile(store.path, target.path):
            raise ModelFileError(f"{target.path}: this is the store itself: name another file")
        with closing(target.database):
            target.state()  # refuses a file of another kind, which is then left alone
    _replace_with_copy(store, target.path)


def restore(store: Store, path: str) -> None:
    """Make the store a copy of the backup at `path`, after verifying that."""
    backup = Store(path)
    with closing(backup.database):
        _require_store(backup)
        if os.path.exists(store.path) and os.path.samefile(store.path, backup.path):
            raise ModelFileError(f"{backup.path}: this is the store itself: name a backup")
        backup.verify()
        try:
            store.state()
            backup.copy_to(store)
        except StoreBusyError:
            raise
        except ModelFileError:  # too damaged for SQLite to write over
            store.database.close()
            # It may instead be a file of another kind, named by mistake.
            shutil.copy2(store.path, f"{store.path}.damaged")
            _replace_with_copy(backup, store.path)


def _require_store(store: Store) -> None:
    if not store.state().format:
        raise ModelFileError(f"{store.path}: there is no store here")


def _replace_with_copy(source: Store, path: str) -> None:
    path = os.path.realpath(path)
    draft = Store(f"{path}.{os.urandom(4).hex()}.tmp")
    try:
        with closing(draft.database):
            source.copy_to(draft)
            draft.verify()
        with suppress(FileNotFoundError, PermissionError):
            old = os.stat(path)
            os.chmod(draft.path, old.st_mode)
            if hasattr(os, "chown"):
                os.chown(draft.path, old.st_uid, old.st_gid)
        # SQLite would play a journal that the old file left into the new one.
        with suppress(FileNotFoundError):
            os.unlink(f"{path}-journal")
        os.replace(draft.path, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft.path)
