"""One SQLite file: opening it, transactions, and whole copies."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tallybayes.errors import ModelFileError

IN_MEMORY = ":memory:"
LOCK_WAIT_SECONDS = 60.0
_TURN_SECONDS = 0.02


class StoreBusyError(ModelFileError):
    """Another process has held the store's lock for longer than this one would wait."""


class Database:
    """A connection that threads may share. The file is made by the first write."""

    def __init__(self, path: str) -> None:
        # Absolute, so that it survives a change of folder, and SQLite can't take it for a URI.
        self.path = path if path == IN_MEMORY else os.path.abspath(os.path.expanduser(path))
        self.wait_seconds = LOCK_WAIT_SECONDS
        self.lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._opened: object = None

    def exists(self) -> bool:
        return self.path == IN_MEMORY or os.path.exists(self.path)

    def close(self) -> None:
        """Release the file. It is opened again when it is next needed."""
        with self.lock:
            if self._connection is not None:
                self._connection.close()
            self._connection = None

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection | None]:
        """Give a connection that sees one state of the file, or None if there is no file."""
        with self._guarded():
            connection = self._connect()
            if connection is None:
                yield None
                return
            connection.execute("BEGIN")
            with connection:
                yield connection

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """Give a connection whose changes are all kept, or on an error none."""
        with self._guarded():
            connection = self._create()
            self._await_turn(connection)
            connection.execute("BEGIN IMMEDIATE")
            with connection:
                yield connection

    def overwrite_from(self, source: sqlite3.Connection) -> None:
        """Become a copy of `source` in one transaction, which other processes see as any other."""
        with self._guarded():
            connection = self._create()
            self._await_turn(connection)
            source.backup(connection)

    def _await_turn(self, connection: sqlite3.Connection) -> None:
        """Wait until nobody else is in the file.

        A writer that waited to commit would shut out all new readers meanwhile, so it waits here, in
        short tries with pauses between.
        """
        deadline = time.monotonic() + self.wait_seconds
        connection.execute(f"PRAGMA busy_timeout = {1000 * _TURN_SECONDS:.0f}")
        try:
            while True:
                try:
                    connection.execute("BEGIN EXCLUSIVE")
                except sqlite3.OperationalError as error:
                    if not _is_busy(error) or time.monotonic() > deadline:
                        raise
                    time.sleep(3 * _TURN_SECONDS)
                else:
                    connection.execute("ROLLBACK")
                    return
        finally:
            connection.execute(f"PRAGMA busy_timeout = {1000 * self.wait_seconds:.0f}")

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with self.lock:
            try:
                yield
            except (sqlite3.Error, UnicodeDecodeError) as error:
                self.close()
                if type(error) is sqlite3.OperationalError:  # locked, full, read-only and the like
                    kind = StoreBusyError if _is_busy(error) else ModelFileError
                    raise kind(f"{self.path}: can't use the store: {error}") from None
                raise ModelFileError(f"{self.path}: not a sound mail store: {error}") from None

    def _create(self) -> sqlite3.Connection:
        while (connection := self._connect()) is None:
            os.makedirs(os.path.dirname(self.path), 0o700, exist_ok=True)
            os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
        return connection

    def _connect(self) -> sqlite3.Connection | None:
        opened: object = None
        if self.path != IN_MEMORY:
            try:
                status = os.stat(self.path)
            except FileNotFoundError:
                return None
            opened = status.st_dev, status.st_ino, os.getpid()  # the file may have been replaced
        if self._connection is None or opened != self._opened:
            self.close()
            self._connection = sqlite3.connect(
                self.path, timeout=self.wait_seconds, isolation_level=None, check_same_thread=False
            )
            self._opened = opened
            # A rollback journal, not WAL: readers then need neither write access nor free disk space.
            # Without spilling, a writer shuts them out only while it commits.
            self._connection.execute("PRAGMA cache_spill = OFF")
            # So that nothing of a forgotten message stays in the file.
            self._connection.execute("PRAGMA secure_delete = ON")
        return self._connection


def _is_busy(error: sqlite3.OperationalError) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
