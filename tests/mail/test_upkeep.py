"""Stores of every format, backups, and expiry."""

import email.utils
import json
import shutil
import sqlite3
import time
import zlib
from contextlib import closing

import pytest
from mail.support import EXAMPLES, HAM, ROOT, SPAM, contents, letter, mail, numbered, sql

from tallybayes.errors import ModelFileError, TallyBayesError
from tallybayes.mail import SpamFilter, read_messages
from tallybayes.mail.sync.ledger import Ledger

STORED = ROOT / "tests" / "stored"


def labels(spam_filter):
    return [verdict.label for _, verdict in spam_filter.check_many(read_messages(EXAMPLES / "unseen"))]


@pytest.fixture
def released(tmp_path):
    with SpamFilter(shutil.copy(STORED / "mail-v1.db", tmp_path)) as spam_filter:
        yield spam_filter


def test_format_1_is_read_without_being_changed(released):
    assert released.status()[1:] == (24, 24, 2013, True)
    assert labels(released) == ["spam", "ham", "ham", "spam"]
    assert released.forecast().caught is None
    with open(released.path, "rb") as file:
        assert file.read() == (STORED / "mail-v1.db").read_bytes()


def test_format_1_migrates_whole_keeps_its_tokenizer_and_can_forget(released):
    verdict = released.check(SPAM)
    buckets, messages = contents(released.path)
    note = b"\nC++"  # one token to the first tokenizer, and another to the second
    released.learn(note, spam=True)
    assert "c" in dict(released.explain(note, top=None).clues)
    released.forget(note)
    assert sql(released.path, "PRAGMA user_version") == [(2,)]
    assert contents(released.path)[0] == buckets
    assert [row[:4] for row in contents(released.path)[1]] == messages
    assert released.check(SPAM) == verdict
    assert released.forget(read_messages(EXAMPLES / "ham.mbox", EXAMPLES / "spam.mbox")).forgotten == 48
    assert released.status().tokens == 0


def test_new_views_are_judged_by_the_messages_that_have_them(released):
    released.learn([letter(number, False) for number in range(30)], spam=False)
    assert not any(token.startswith("form:") for token, _ in released.explain(HAM, top=None).clues)
    for spam, name in ((False, "ham.mbox"), (True, "spam.mbox")):
        assert released.learn(read_messages(EXAMPLES / name), spam=spam).unchanged == 24
    assert any(token.startswith("form:") for token, _ in released.explain(HAM, top=None).clues)
    assert released.status()[1:3] == released.forecast()[3:5] == (54, 24)


def test_format_2_gives_the_same_verdicts_remembers_its_sync_and_can_forget(tmp_path):
    with SpamFilter(shutil.copy(STORED / "mail-v2.db", tmp_path)) as stored:
        assert stored.status()[1:3] == (24, 24)
        scores = [verdict.score for _, verdict in stored.check_many(read_messages(EXAMPLES / "unseen"))]
        assert scores == [17.7, -11.9, -13.4, 18.4]
        stages = [entry.stage for entry in Ledger(stored.store, "ann@example.org").entries.values()]
        assert (stages.count("ham"), stages.count("spam"), stages.count("filed")) == (24, 24, 1)
        assert stored.forget(read_messages(EXAMPLES / "ham.mbox", EXAMPLES / "spam.mbox")).forgotten == 48
        assert stored.status().tokens == 0


@pytest.mark.parametrize("setting", ["tokenizer", "rules"])
def test_a_newer_tokenizer_or_newer_rules_are_refused(db, setting):
    ((data,),) = sql(db, "SELECT data FROM state WHERE id = 1")
    data = json.dumps(json.loads(data) | {setting: 99}).encode()
    sql(db, f"UPDATE state SET data = x'{data.hex()}', checksum = {zlib.crc32(data, 1)} WHERE id = 1")
    with SpamFilter(db) as spam_filter, pytest.raises(ModelFileError, match=f"{setting} 99.*upgrade"):
        spam_filter.check(HAM)


@pytest.mark.parametrize("mishap", ["more learning", "damage", "stale journal", "deletion"])
def test_a_backup_restores_the_store_for_those_who_have_it_open(trained, db, tmp_path, mishap):
    backup = tmp_path / "backup.db"
    before = contents(db)
    verdict = trained.check(SPAM)
    assert mail("backup", "--db", db, backup).returncode == 0
    assert backup.stat().st_mode & 0o777 == 0o600
    trained.learn([SPAM, *map(numbered, range(40))], spam=False)
    if mishap == "stale journal":
        with closing(sqlite3.connect(db)) as crashed:
            crashed.executescript("PRAGMA cache_size = 1; BEGIN; DELETE FROM buckets WHERE id % 2;")
            journal = (tmp_path / "mail.db-journal").read_bytes()
        (tmp_path / "mail.db-journal").write_bytes(journal)
    elif mishap == "damage":
        db.write_bytes(b"damaged" * 1000)
    elif mishap == "deletion":
        db.unlink()
    assert mail("restore", "--db", db, backup).returncode == 0
    assert (trained.check(SPAM), trained.status()[1:3], contents(db)) == (verdict, (24, 24), before)
    kept = ["mail.db.damaged"] if mishap == "damage" else []
    assert sorted(path.name for path in tmp_path.iterdir()) == ["backup.db", "mail.db", *kept]


def test_backing_up_and_restoring_refuse_to_destroy_anything(trained, db, tmp_path):
    precious = tmp_path / "inbox.mbox"
    precious.write_bytes(HAM)
    backup = tmp_path / "backup.db"
    trained.backup(backup)
    sql(backup, "DELETE FROM buckets WHERE id % 2")
    before = db.read_bytes()
    for action, path, cause in [
        (trained.backup, precious, "not a sound mail store"),
        (trained.backup, db, "the store itself"),
        (trained.restore, backup, "damaged"),
        (trained.restore, tmp_path / "typo.db", "no store"),
        (SpamFilter(tmp_path / "typo.db").backup, backup, "no store"),
    ]:
        with pytest.raises(ModelFileError, match=cause):
            action(path)
    assert (precious.read_bytes(), db.read_bytes()) == (HAM, before)


def test_expiry_drops_the_oldest_by_arrival_and_leaves_enough(tmp_path):
    def aged(days, spam):
        date = email.utils.formatdate(time.time() - days * 86_400)
        return f"Received: by mx; {date}\nDate: 1 Jan 2090 00:00:00\n".encode() + letter(days, spam)

    with SpamFilter(tmp_path / "a.db") as spam_filter, SpamFilter(tmp_path / "b.db") as expected:
        spam_filter.learn([aged(days, False) for days in range(0, 300, 10)], spam=False)
        spam_filter.learn([aged(days, True) for days in range(500, 512)], spam=True)
        assert spam_filter.expire(keep=25).forgotten == 5
        assert mail("expire", "--db", spam_filter.path, "--older-than", 195).stdout == b"7 forgotten\n"
        expected.learn([aged(days, False) for days in range(0, 200, 10)], spam=False)
        expected.learn([aged(days, True) for days in range(500, 510)], spam=True)
        assert spam_filter.check(SPAM) == expected.check(SPAM)
        for options in ({}, {"keep": 0}, {"older_than": -1}):
            with pytest.raises(TallyBayesError):
                spam_filter.expire(**options)
    assert contents(tmp_path / "a.db") == contents(tmp_path / "b.db")
