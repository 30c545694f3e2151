"""What has been learnt, in one SQLite file.

Counts lie in buckets, one row each, so that learning in bulk costs no row for each token, and learning
one message touches only its own buckets. Each message keeps its slots, so that forgetting it is exact
whatever the tokenizer has become. Every blob has a checksum, since SQLite notices no damage inside one.
"""

import os
import sqlite3
import struct
import threading
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from tallybayes.errors import ModelFileError, TallyError
from tallybayes.mail.counts import BUCKET_SHIFT, BUCKETS, ENTRY_BYTES, HAM, SPAM, Counts, changed, tallied

FORMAT_VERSION = 1
IN_MEMORY = ":memory:"
LOCK_WAIT_SECONDS = 60

_APPLICATION_ID = int.from_bytes(b"TlyB")
_SCHEMA = (
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
    "CREATE TABLE state (id INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, data BLOB NOT NULL)",
    "CREATE TABLE buckets (id INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, data BLOB NOT NULL)",
    "CREATE TABLE messages (identity BLOB NOT NULL UNIQUE, label INTEGER NOT NULL,"
    " checksum INTEGER NOT NULL, data BLOB NOT NULL)",
)
_STATE = struct.Struct("<QQ8s")  # ham, spam, and a random mark that each change renews
_SLOT_BYTES = 4

_Row = tuple[int, int, bytes]  # an id or a label, which seeds the checksum; the checksum; the data


class Changes(NamedTuple):
    """How many messages met each fate."""

    learnt: int = 0
    corrected: int = 0
    forgotten: int = 0
    unchanged: int = 0


class _State(NamedTuple):
    messages: tuple[int, int] = (0, 0)
    mark: bytes = b""


class Store:
    """Safe to share between threads. The file is made by the first change; until then the store is empty."""

    def __init__(self, path: str) -> None:
        # Absolute, so that it survives a change of folder, and SQLite can't take it for a URI.
        self.path = path if path == IN_MEMORY else os.path.abspath(os.path.expanduser(path))
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._opened: object = None
        self._recognised = False
        self._seen = _State()
        self._whole: Counts | None = None
        self._slots_asked = 0

    def close(self) -> None:
        """Release the file. It is opened again when it is next needed."""
        with self._lock:
            if self._connection is not None:
                self._connection.close()
            self._connection = None
            self._recognised = False

    def counts(self, slots: Sequence[np.ndarray] | None = None) -> Counts:
        """The present counts of at least these slots, or of all."""
        with self._transaction() as database:
            state = self._state(database)
            if state != self._seen:
                self._seen = state
                self._whole = None
                self._slots_asked = 0
            if self._whole is None:
                # Single buckets are fetched until that has cost about as much as fetching them all.
                self._slots_asked += BUCKETS if slots is None else sum(map(len, slots))
                if slots is not None and self._slots_asked < BUCKETS:
                    return self._fetch(database, state, _buckets_of(slots))
                self._whole = self._fetch(database, state, None)
            return self._whole

    def change(self, messages: Mapping[bytes, bytes], label: int | None) -> Changes:
        """In one transaction, label these messages (identity to slots), or with None forget them."""
        if label is None and self.path != IN_MEMORY and not os.path.exists(self.path):
            return Changes(unchanged=len(messages))
        with self._transaction(write=True) as database:
            assert database is not None
            state = self._state(database)
            if not state.mark:
                for statement in _SCHEMA:
                    database.execute(statement)
            added = []
            removed = []
            moves: dict[tuple[int, int], list[bytes]] = {}  # class and sign, to each message's slots
            for identity, slots in messages.items():
                row = database.execute(
                    "SELECT label, checksum, data FROM messages WHERE identity = ?", (identity,)
                ).fetchone()
                if (row and row[0]) == label:
                    continue
                if row:
                    removed.append((identity,))
                    moves.setdefault((row[0], -1), []).append(self._slots(row))
                if label is not None:
                    added.append((identity, label, zlib.crc32(slots, label), slots))
                    moves.setdefault((label, 1), []).append(slots)
            if moves or not state.mark:
                database.executemany("DELETE FROM messages WHERE identity = ?", removed)
                database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", added)
                self._recount(database, state, moves)
        if label is None:
            return Changes(forgotten=len(removed), unchanged=len(messages) - len(removed))
        return Changes(len(added) - len(removed), len(removed), 0, len(messages) - len(added))

    def copy_to(self, other: "Store") -> None:
        with self._transaction() as database:
            if database is not None and self._state(database).mark:
                target = other._connect(create=True)
                assert target is not None
                database.backup(target)

    def verify(self) -> Counts:
        """All the counts, after checking that the file is sound and that they are the messages' sum."""
        with self._transaction() as database:
            state = self._state(database)
            counts = self._fetch(database, state, None)
            if database is None or not state.mark:
                return counts
            if database.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
                raise self._damaged("SQLite's integrity check fails")
            messages = [0, 0]
            slots = [0, 0]
            for row in database.execute("SELECT label, checksum, data FROM messages"):
                size = len(self._slots(row)) // _SLOT_BYTES
                messages[row[0]] += 1
                slots[row[0]] += size
            if tuple(messages) != state.messages or slots != counts.entries[:, 1:].sum(axis=0).tolist():
                raise self._damaged("the counts are not those of the messages")
            return counts

    def _recount(
        self, database: sqlite3.Connection, state: _State, moves: dict[tuple[int, int], list[bytes]]
    ) -> None:
        tallies = {move: tallied(slots) for move, slots in moves.items()}
        numbers = _buckets_of([slots for slots, _ in tallies.values()])
        entries = self._fetch(database, state, numbers).entries
        messages = list(state.messages)
        for (label, sign), (slots, amounts) in tallies.items():
            messages[label] += sign * len(moves[label, sign])
            entries = changed(entries, label, slots, sign * amounts)
        starts = entries[:, 0].searchsorted(np.array(numbers, np.uint32) << BUCKET_SHIFT).tolist()
        data = entries.astype("<u4", copy=False).reshape(-1).view(np.uint8).data
        blobs = [
            (number, data[start * ENTRY_BYTES : end * ENTRY_BYTES])
            for number, start, end in zip(numbers, starts, [*starts[1:], len(entries)], strict=False)
        ]
        database.executemany("DELETE FROM buckets WHERE id = ?", [(n,) for n, blob in blobs if not blob])
        rows = [(number, zlib.crc32(blob, number), blob) for number, blob in blobs if blob]
        database.executemany("REPLACE INTO buckets VALUES (?, ?, ?)", rows)
        packed = _STATE.pack(messages[HAM], messages[SPAM], os.urandom(8))
        database.execute("REPLACE INTO state VALUES (0, ?, ?)", (zlib.crc32(packed), packed))

    def _state(self, database: sqlite3.Connection | None) -> _State:
        if database is None or not self._is_set_up(database):
            return _State()
        row = database.execute("SELECT id, checksum, data FROM state").fetchone()
        if row is None or len(self._verified(row, 1, 1)) != _STATE.size:
            raise self._damaged("the message counts are missing")
        ham, spam, mark = _STATE.unpack(row[2])
        return _State((ham, spam), mark)

    def _is_set_up(self, database: sqlite3.Connection) -> bool:
        if not self._recognised:
            application, version, tables = database.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_master)"
                " FROM pragma_application_id, pragma_user_version"
            ).fetchone()
            if not tables:
                return False
            if application != _APPLICATION_ID:
                raise ModelFileError(f"{self.path}: not a tallybayes mail store")
            if version != FORMAT_VERSION:
                raise ModelFileError(
                    f"{self.path}: the store has format {version} and this release reads {FORMAT_VERSION}:"
                    " upgrade tallybayes"
                )
            self._recognised = True
        return True

    def _fetch(self, database: sqlite3.Connection | None, state: _State, numbers: list[int] | None) -> Counts:
        if database is None or not state.mark:
            return Counts.of(state.messages, {})
        which = "" if numbers is None else f"WHERE id IN ({','.join(map(str, numbers))})"
        rows = database.execute(f"SELECT id, checksum, data FROM buckets {which} ORDER BY id")
        return Counts.of(state.messages, {row[0]: self._verified(row, ENTRY_BYTES, BUCKETS) for row in rows})

    def _slots(self, message: _Row) -> bytes:
        return self._verified(message, _SLOT_BYTES, len((HAM, SPAM)))

    def _verified(self, row: _Row, unit: int, numbers: int) -> bytes:
        """The row's data, if it is whole units that match the checksum, with a number below `numbers`."""
        number, checksum, data = row
        well_typed = type(data) is bytes and type(number) is int and 0 <= number < numbers
        if not well_typed or len(data) % unit or zlib.crc32(data, number) != checksum:
            raise self._damaged("a checksum is wrong")
        return data

    def _damaged(self, cause: str) -> ModelFileError:
        return ModelFileError(
            f"{self.path}: the store is damaged ({cause}): restore it, or delete it and learn again"
        )

    @contextmanager
    def _transaction(self, write: bool = False) -> Iterator[sqlite3.Connection | None]:
        """A connection that sees one state of the store, or None for a reader if there is no file."""
        with self._lock:
            try:
                database = self._connect(write)
                if database is None:
                    yield None
                    return
                database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                with database:
                    yield database
            except TallyError:
                raise self._damaged("a message's counts are missing") from None
            except (sqlite3.Error, UnicodeDecodeError) as error:
                self.close()
                if type(error) is sqlite3.OperationalError:  # locked, full, read-only and the like
                    raise ModelFileError(f"{self.path}: can't use the store: {error}") from None
                raise ModelFileError(f"{self.path}: not a sound mail store: {error}") from None

    def _connect(self, create: bool) -> sqlite3.Connection | None:
        opened: object = None
        if self.path != IN_MEMORY:
            try:
                status = os.stat(self.path)
            except FileNotFoundError:
                if not create:
                    return None
                os.makedirs(os.path.dirname(self.path) or ".", 0o700, exist_ok=True)
                os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
                status = os.stat(self.path)
            opened = status.st_dev, status.st_ino, os.getpid()  # a restored backup is a new file
        if self._connection is None or opened != self._opened:
            self.close()
            self._connection = sqlite3.connect(
                self.path, timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
            self._opened = opened
            # A rollback journal, not WAL: readers then need neither write access nor free disk space.
            # Without spilling, a writer shuts them out only while it commits.
            self._connection.execute("PRAGMA cache_spill = OFF")
        return self._connection


def _buckets_of(slots: Sequence[np.ndarray]) -> list[int]:
    used = np.zeros(BUCKETS, bool)
    for some in slots:
        used[some >> BUCKET_SHIFT] = True
    return used.nonzero()[0].tolist()
