"""What has been learnt, in one SQLite file.

Counts lie in buckets, one row each, so that learning in bulk costs no row for each token, and learning
one message touches only its own buckets. Each message keeps its slots, so that it can be forgotten exactly,
and left out when the store calibrates itself.
"""

import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from tallybayes.errors import ModelFileError, TallyError
from tallybayes.mail import calibration, schema, scoring
from tallybayes.mail.counts import BUCKET_SHIFT, BUCKETS, ENTRY_BYTES, HAM, SPAM, Counts, changed, tallied
from tallybayes.mail.database import Database, StoreBusyError
from tallybayes.mail.schema import DamageError, State, UnreadableError
from tallybayes.mail.terms import RULES, SIZES_BYTES

_SLOT_BYTES = 4
# Calibrating reads all the counts, so it waits until this share of a class has changed.
_RECALIBRATE_SHARE = 0.02

_Moves = dict[tuple[int, int], list[bytes]]  # class and sign, to each message's slots


class Changes(NamedTuple):
    """How many messages met each fate."""

    learnt: int = 0
    corrected: int = 0
    forgotten: int = 0
    unchanged: int = 0


class Record(NamedTuple):
    """A message to learn."""

    terms: bytes
    """From `Terms.pack`."""
    day: int


class _Stored(NamedTuple):
    label: int
    rules: int
    data: bytes

    @classmethod
    def of(cls, label: int, rules: int, checksum: int, data: bytes) -> _Stored:
        if label not in (HAM, SPAM) or rules not in range(1, RULES + 1):
            raise DamageError("a message's label is wrong")
        return cls(label, rules, schema.verified(_seed(label, rules), checksum, data, _SLOT_BYTES))

    @property
    def slots(self) -> bytes:
        return self.data if self.rules == 1 else self.data[SIZES_BYTES:]


class Store:
    """Safe to share between threads. The file is made by the first change; until then the store is empty."""

    def __init__(self, path: str) -> None:
        self.database = Database(path)
        self.path = self.database.path
        self.last_state = State()
        self._whole: Counts | None = None
        self._slots_asked = 0

    @contextmanager
    def reading(self) -> Iterator[tuple[sqlite3.Connection | None, State]]:
        """Give a connection, or None if nothing was ever written, and the state that it sees."""
        with self._explained(), self.database.reading() as connection:
            state = self._refresh(connection)
            yield (connection if state.format else None), state

    @contextmanager
    def writing(self) -> Iterator[tuple[sqlite3.Connection, State]]:
        """Give a transaction on the store in the current format, and its state."""
        with self._explained(), self.database.writing() as connection:
            yield connection, schema.migrate(connection, self._refresh(connection))

    def state(self) -> State:
        with self.reading() as (_, state):
            return state

    def counts(self, slots: np.ndarray | None = None) -> tuple[Counts, State]:
        """Return the present counts of at least these slots, or of all, and the state that goes with them."""
        with self.database.lock:
            try:
                return self._counts(slots)
            except StoreBusyError:
                if self._whole is None:
                    raise
                return self._whole, self.last_state

    def labels(self, identities: Sequence[bytes]) -> list[int | None]:
        """Return each message's class, or None if it has not been learnt."""
        with self.reading() as (connection, _):
            if connection is None:
                return [None] * len(identities)
            query = "SELECT max(label) FROM messages WHERE identity = ?"
            return [connection.execute(query, (identity,)).fetchone()[0] for identity in identities]

    def learn(self, records: Mapping[bytes, Record], label: int, tokenizer: int) -> Changes:
        """In one transaction, label these messages, which are given by identity."""
        with self.writing() as (connection, state):
            if state.tokenizer != tokenizer:
                raise ModelFileError(f"{self.path}: the store was replaced meanwhile: learn again")
            old = self._stored(connection, list(records))
            same = {identity for identity, stored in old.items() if stored.label == label}
            # A message that was learnt under older rules gains the views that it lacks.
            done = {identity for identity in same if old[identity].rules == RULES}
            removed = {identity: stored for identity, stored in old.items() if identity not in done}
            added = {identity: record for identity, record in records.items() if identity not in done}
            self._apply(connection, state, removed, added, label)
        return Changes(len(records) - len(old), len(old) - len(same), 0, len(same))

    def forget(self, identities: Sequence[bytes]) -> Changes:
        """In one transaction, remove these messages."""
        if not self.database.exists():
            return Changes(unchanged=len(identities))
        with self.writing() as (connection, state):
            removed = self._stored(connection, identities)
            self._apply(connection, state, removed, {}, HAM)
        return Changes(forgotten=len(removed), unchanged=len(identities) - len(removed))

    def by_age(self, label: int) -> list[tuple[bytes, int]]:
        """List one class's identities and days of arrival, newest first."""
        with self.reading() as (connection, state):
            if connection is None:
                return []
            day = "day" if state.format > 1 else schema.today()
            query = f"SELECT identity, {day} AS arrival FROM messages WHERE label = ?"
            return connection.execute(f"{query} ORDER BY arrival DESC, rowid DESC", (label,)).fetchall()

    def left_out_log_odds(self) -> list[np.ndarray]:
        """Judge the newest ham and the newest spam, each message as if it had not been learnt."""
        with self.reading() as (connection, state):
            if connection is None or not scoring.is_ready(state.sizes.current):
                return [np.zeros(0), np.zeros(0)]
            left_out = self._left_out(connection, self._whole or self._fetch(connection, None), state)
            return [state.calibration.log_odds(columns) for columns in left_out]

    def filed(self) -> int:
        """Count the spam that `sync` has seen caught, and has not learnt."""
        with self.reading() as (connection, state):
            return _count_filed(connection) if connection is not None and state.format > 1 else 0

    def copy_to(self, other: Store) -> None:
        with self.reading() as (connection, _):
            if connection is not None:
                other.database.overwrite_from(connection)

    def verify(self) -> tuple[Counts, State]:
        """Return all the counts, after checking that the file is sound and that they are the messages' sum."""
        with self.reading() as (connection, state):
            counts = self._fetch(connection, None)
            if connection is None:
                return counts, state
            if connection.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
                raise DamageError("SQLite's integrity check fails")
            messages = [0, 0]
            slots = [0, 0]
            rules = "rules" if state.format > 1 else "1"
            for row in connection.execute(f"SELECT label, {rules}, checksum, data FROM messages"):
                stored = _Stored.of(*row)
                messages[stored.label] += 1
                slots[stored.label] += len(stored.slots) // _SLOT_BYTES
            if tuple(messages) != state.sizes.all or slots != counts.entries[:, 1:].sum(axis=0).tolist():
                raise DamageError("the counts are not those of the messages")
            return counts, state

    def _refresh(self, connection: sqlite3.Connection | None) -> State:
        state = schema.read_state(connection, self.last_state)
        if state is not self.last_state:
            self.last_state = state
            self._whole = None
            self._slots_asked = 0
        return state

    def _counts(self, slots: np.ndarray | None) -> tuple[Counts, State]:
        with self.reading() as (connection, state):
            if self._whole is None:
                # Single buckets are fetched until that has cost about as much as fetching them all.
                self._slots_asked += BUCKETS if slots is None else len(slots)
                if slots is not None and self._slots_asked < BUCKETS:
                    return self._fetch(connection, _buckets_of([slots])), state
                self._whole = self._fetch(connection, None)
            return self._whole, state

    def _stored(self, connection: sqlite3.Connection, identities: Sequence[bytes]) -> dict[bytes, _Stored]:
        query = "SELECT label, rules, checksum, data FROM messages WHERE identity = ?"
        rows = ((identity, connection.execute(query, (identity,)).fetchone()) for identity in identities)
        return {identity: _Stored.of(*row) for identity, row in rows if row}

    def _apply(
        self,
        connection: sqlite3.Connection,
        state: State,
        removed: Mapping[bytes, _Stored],
        added: Mapping[bytes, Record],
        label: int,
    ) -> None:
        """Replace messages, and bring the counts and the state into line."""
        if not removed and not added:
            return
        moves: _Moves = {}
        sizes = state.sizes.changed(label, len(added), len(added))
        uncalibrated = list(state.uncalibrated)
        uncalibrated[label] += len(added)
        for stored in removed.values():
            moves.setdefault((stored.label, -1), []).append(stored.slots)
            sizes = sizes.changed(stored.label, -1, -int(stored.rules == RULES))
            uncalibrated[stored.label] += 1
        if added:
            moves[label, 1] = [record.terms[SIZES_BYTES:] for record in added.values()]
        seed = _seed(label, RULES)
        today = schema.today()
        rows = (
            (identity, label, zlib.crc32(terms, seed), terms, RULES, min(day or today, today))
            for identity, (terms, day) in added.items()
        )
        connection.executemany("DELETE FROM messages WHERE identity = ?", zip(removed))
        connection.executemany("INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?)", rows)
        state = state._replace(sizes=sizes, uncalibrated=(uncalibrated[HAM], uncalibrated[SPAM]))
        # Forgetting always calibrates, so that nothing of the message is left.
        due = not added or any(
            count and count >= _RECALIBRATE_SHARE * size
            for count, size in zip(uncalibrated, sizes.current, strict=True)
        )
        fitting = due and scoring.is_ready(sizes.current)
        entries = self._recount(connection, moves, whole=fitting)
        if due:
            fitted = scoring.default_calibration(sizes)
            if fitting:
                left_out = self._left_out(connection, Counts.of_entries(entries), state)
                fitted = calibration.calibrate(left_out, sizes, _count_filed(connection))
            state = state._replace(calibration=fitted, uncalibrated=(0, 0))
        schema.write_state(connection, state)

    def _recount(self, connection: sqlite3.Connection, moves: _Moves, whole: bool) -> np.ndarray:
        """Rewrite the buckets that change, and return their entries, or with `whole` all buckets' entries."""
        tallies = {move: tallied(slots) for move, slots in moves.items()}
        numbers = _buckets_of([slots for slots, _ in tallies.values()])
        entries = self._fetch(connection, None if whole else numbers).entries
        for (label, sign), (slots, amounts) in tallies.items():
            entries = changed(entries, label, slots, sign * amounts)
        held = np.ascontiguousarray(entries[:, 0])
        lowest = np.array(numbers, np.uint32) << BUCKET_SHIFT
        starts = (ENTRY_BYTES * held.searchsorted(lowest)).tolist()
        ends = (ENTRY_BYTES * held.searchsorted(lowest | ((1 << BUCKET_SHIFT) - 1), "right")).tolist()
        data = entries.astype("<u4", copy=False).reshape(-1).view(np.uint8).data
        blobs = [(number, data[start:end]) for number, start, end in zip(numbers, starts, ends, strict=True)]
        connection.executemany("DELETE FROM buckets WHERE id = ?", [(n,) for n, blob in blobs if not blob])
        rows = [(number, zlib.crc32(blob, number), blob) for number, blob in blobs if blob]
        connection.executemany("REPLACE INTO buckets VALUES (?, ?, ?)", rows)
        return entries

    def _left_out(self, connection: sqlite3.Connection, counts: Counts, state: State) -> list[np.ndarray]:
        query = (
            "SELECT label, rules, checksum, data FROM messages WHERE label = ? AND rules = ?"
            " ORDER BY day DESC, identity DESC LIMIT ?"
        )
        columns = []
        for label in (HAM, SPAM):
            rows = connection.execute(query, (label, RULES, calibration.SAMPLE_MESSAGES))
            records = [_Stored.of(*row).data for row in rows]
            columns.append(calibration.left_out_columns(records, label, counts, state.sizes))
        return columns

    def _fetch(self, connection: sqlite3.Connection | None, numbers: list[int] | None) -> Counts:
        if connection is None:
            return Counts.of({})
        which = "" if numbers is None else f"WHERE id IN ({','.join(map(str, numbers))})"
        rows = connection.execute(f"SELECT id, checksum, data FROM buckets {which} ORDER BY id")
        buckets = {row[0]: schema.verified(row[0], row[1], row[2], ENTRY_BYTES) for row in rows}
        if buckets and not 0 <= min(buckets) <= max(buckets) < BUCKETS:
            raise DamageError("a bucket's number is wrong")
        return Counts.of(buckets)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnreadableError as error:
            raise ModelFileError(f"{self.path}: {error}") from None
        except (DamageError, TallyError) as error:
            cause = error if isinstance(error, DamageError) else "a message's counts are missing"
            raise ModelFileError(
                f"{self.path}: the store is damaged ({cause}): restore it, or delete it and learn again"
            ) from None


def _count_filed(connection: sqlite3.Connection) -> int:
    return connection.execute("SELECT count(*) FROM sync_deliveries WHERE stage = 'filed'").fetchone()[0]


def _seed(label: int, rules: int) -> int:
    """Return what a message's checksum starts from, so that it covers the label and the rules too."""
    return label + 2 * (rules - 1)


def _buckets_of(slots: Sequence[np.ndarray]) -> list[int]:
    used = np.zeros(BUCKETS, bool)
    for some in slots:
        used[some >> BUCKET_SHIFT] = True
    return used.nonzero()[0].tolist()
