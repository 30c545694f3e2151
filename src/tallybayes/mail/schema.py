"""The store's tables, its summary of itself, and the migration from format 1.

Format 1 has the tables `state` (row 0), `buckets` and `messages`. Format 2 adds a row of settings to
`state`, each message's rules and day, and what `mail sync` remembers.
"""

import json
import os
import sqlite3
import struct
import time
import zlib
from typing import NamedTuple

from tallybayes.errors import TallyBayesError
from tallybayes.mail import scoring
from tallybayes.mail.counts import Sizes
from tallybayes.mail.scoring import Calibration
from tallybayes.mail.terms import RULES
from tallybayes.tokens.tokenizer import LATEST_VERSION

FORMAT_VERSION = 2
SECONDS_A_DAY = 86_400

_APPLICATION_ID = int.from_bytes(b"TlyB")
_FORMAT_1 = (
    f"PRAGMA application_id = {_APPLICATION_ID}",
    "CREATE TABLE state (id INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, data BLOB NOT NULL)",
    "CREATE TABLE buckets (id INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, data BLOB NOT NULL)",
    "CREATE TABLE messages (identity BLOB NOT NULL UNIQUE, label INTEGER NOT NULL,"
    " checksum INTEGER NOT NULL, data BLOB NOT NULL)",
)
_TO_FORMAT_2 = (
    "ALTER TABLE messages ADD COLUMN rules INTEGER NOT NULL DEFAULT 1",
    "ALTER TABLE messages ADD COLUMN day INTEGER NOT NULL DEFAULT {today}",
    "CREATE INDEX newest ON messages (label, rules, day, identity)",
    "CREATE TABLE sync_copies (account TEXT NOT NULL, folder TEXT NOT NULL, key BLOB NOT NULL,"
    " delivery BLOB NOT NULL, PRIMARY KEY (account, folder, key)) WITHOUT ROWID",
    "CREATE TABLE sync_deliveries (account TEXT NOT NULL, delivery BLOB NOT NULL, stage TEXT NOT NULL,"
    " origin BLOB NOT NULL, PRIMARY KEY (account, delivery)) WITHOUT ROWID",
    "PRAGMA user_version = 2",
)
_TOTALS = struct.Struct("<QQ8s")  # ham, spam, and a random mark that each change renews
_TOTALS_ROW = 0
_SETTINGS_ROW = 1


class DamageError(TallyBayesError):
    """The store contradicts itself. The store adds its path and the remedy."""


class UnreadableError(TallyBayesError):
    """The file is foreign, or from a newer release. The store adds its path."""


class State(NamedTuple):
    """A store's summary. The default is that of a store with no file."""

    format: int = 0
    mark: bytes = b""
    tokenizer: int = LATEST_VERSION
    sizes: Sizes = Sizes()
    calibration: Calibration = scoring.default_calibration(Sizes())
    uncalibrated: tuple[int, int] = (0, 0)
    """How many ham and spam have changed since the calibration was fitted."""


def today() -> int:
    return int(time.time() // SECONDS_A_DAY)


def verified(seed: object, checksum: object, data: object, unit: int = 1) -> bytes:
    """Return a row's data, if it is whole units that match the checksum. SQLite sees no damage in a blob."""
    if (
        type(seed) is not int
        or type(data) is not bytes
        or len(data) % unit
        or zlib.crc32(data, seed) != checksum
    ):
        raise DamageError("a checksum is wrong")
    return data


def read_state(connection: sqlite3.Connection | None, last: State) -> State:
    """Read the summary. That is quick if it is still `last`."""
    if connection is None:
        return State()
    if last.mark:
        try:
            if _totals(connection)[2] == last.mark:
                return last
        except (sqlite3.OperationalError, DamageError) as error:
            # Another file may be there now, and what follows tells what is wrong with it.
            if getattr(error, "sqlite_errorname", "SQLITE_ERROR") != "SQLITE_ERROR":
                raise
    application, version, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if not tables:
        return State()
    if application != _APPLICATION_ID:
        raise UnreadableError("not a tallybayes mail store")
    _require("format", version, FORMAT_VERSION)
    ham, spam, mark = _totals(connection)
    if version == 1:
        sizes = Sizes((ham, spam))
        return State(1, mark, 1, sizes, scoring.default_calibration(sizes))
    settings = json.loads(_state_row(connection, _SETTINGS_ROW))
    _require("tokenizer", settings["tokenizer"], LATEST_VERSION)
    _require("token rules", settings["rules"], RULES)
    weights = tuple(settings["weights"][name] for name in scoring.COLUMNS)
    sizes = Sizes((ham, spam), tuple(settings["current"]))
    calibration = Calibration(weights, settings["bias"])
    return State(version, mark, settings["tokenizer"], sizes, calibration, tuple(settings["uncalibrated"]))


def write_state(connection: sqlite3.Connection, state: State) -> None:
    settings = {
        "tokenizer": state.tokenizer,
        "rules": RULES,
        "current": state.sizes.current,
        "weights": dict(zip(scoring.COLUMNS, state.calibration.weights, strict=True)),
        "bias": state.calibration.bias,
        "uncalibrated": state.uncalibrated,
    }
    rows = {
        _TOTALS_ROW: _TOTALS.pack(*state.sizes.all, os.urandom(8)),
        _SETTINGS_ROW: json.dumps(settings).encode(),
    }
    for number, data in rows.items():
        connection.execute("REPLACE INTO state VALUES (?, ?, ?)", (number, zlib.crc32(data, number), data))


def migrate(connection: sqlite3.Connection, state: State) -> State:
    """Bring an empty file or an older format up to date, within the caller's transaction."""
    if state.format == FORMAT_VERSION:
        return state
    for statement in _TO_FORMAT_2 if state.format else _FORMAT_1 + _TO_FORMAT_2:
        connection.execute(statement.format(today=today()))
    write_state(connection, state)
    return state._replace(format=FORMAT_VERSION)


def _require(what: str, version: int, newest: int) -> None:
    if not 1 <= version <= newest:
        raise UnreadableError(
            f"the store has {what} {version} and this release reads up to {newest}: upgrade tallybayes"
        )


def _totals(connection: sqlite3.Connection) -> tuple[int, int, bytes]:
    data = _state_row(connection, _TOTALS_ROW)
    if len(data) != _TOTALS.size:
        raise DamageError("the message counts are missing")
    return _TOTALS.unpack(data)


def _state_row(connection: sqlite3.Connection, number: int) -> bytes:
    row = connection.execute("SELECT id, checksum, data FROM state WHERE id = ?", (number,)).fetchone()
    if row is None:
        raise DamageError("the message counts are missing")
    return verified(*row)
