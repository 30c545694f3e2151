"""What `sync` remembers of an account, kept in the store so that a backup holds both."""

import enum
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tallybayes.mail.store import Store

Place = tuple[str, bytes]  # a folder, and a key in it


class Stage(enum.StrEnum):
    """How far a delivered message has come. These values are stored."""

    NEW = "new"  # also the stage of any message that the ledger lacks
    LEFT = "left"  # to stay where it is, and not learnt yet
    MOVING = "moving"  # about to be moved to Junk
    FILED = "filed"  # in Junk on our verdict alone, and so not learnt
    SPAM = "spam"
    HAM = "ham"


class Entry(NamedTuple):
    stage: Stage = Stage.NEW
    origin: bytes = b""
    """While it is MOVING: that of the copy in the inbox."""


class Ledger:
    """Which delivery each place holds, so that nothing is downloaded twice; and each delivery's stage."""

    def __init__(self, store: Store, account: str) -> None:
        self._store = store
        self._account = _text(account)
        self.places: dict[Place, bytes] = {}
        self.entries: dict[bytes, Entry] = {}
        with store.reading() as (connection, state):
            if connection is not None and state.format > 1:
                query = "SELECT folder, key, delivery FROM sync_copies WHERE account = ?"
                rows = connection.execute(query, (self._account,))
                self.places = {(folder, key): delivery for folder, key, delivery in rows}
                query = "SELECT delivery, stage, origin FROM sync_deliveries WHERE account = ?"
                rows = connection.execute(query, (self._account,))
                self.entries = {delivery: Entry(Stage(stage), origin) for delivery, stage, origin in rows}

    def add_places(self, places: Mapping[Place, bytes]) -> None:
        rows = [(self._account, *place, delivery) for place, delivery in places.items()]
        self._write("REPLACE INTO sync_copies VALUES (?, ?, ?, ?)", rows)
        self.places.update(places)

    def drop_places(self, places: Iterable[Place]) -> None:
        rows = [(self._account, *place) for place in places]
        self._write("DELETE FROM sync_copies WHERE account = ? AND folder = ? AND key = ?", rows)

    def record(self, entries: Mapping[bytes, Entry]) -> None:
        rows = [
            (self._account, delivery, stage.value, origin) for delivery, (stage, origin) in entries.items()
        ]
        self._write("REPLACE INTO sync_deliveries VALUES (?, ?, ?, ?)", rows)
        self.entries.update(entries)

    def _write(self, statement: str, rows: Sequence[tuple[str | bytes, ...]]) -> None:
        if rows:
            with self._store.writing() as (connection, _):
                connection.executemany(statement, rows)


def place_of(folder: str, key: bytes) -> Place:
    return _text(folder), key


def _text(name: str) -> str:
    """Make a file's name fit for SQLite, though it may not be UTF-8."""
    return name.encode(errors="backslashreplace").decode()
