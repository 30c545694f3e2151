"""The store under crashes, full disks, damage and company."""

import os
import random
import resource
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from mail.support import HAM, MAIL, SPAM, contents, mail, mbox, numbered, sql

from tallybayes.errors import ModelFileError
from tallybayes.mail import SpamFilter, database

ENDLESS_LEARNER = """
import itertools, sys
from tallybayes.mail import SpamFilter
spam_filter = SpamFilter(sys.argv[1])
for number in itertools.count():
    spam_filter.learn(b"Subject: %d\\n\\nword %d" % (number % 5, number % 5), spam=number % 2 == 1)
    print(flush=True)
"""
# Python ignores the signal for an overgrown file. Restored, it kills in the middle of a write.
DYING_LEARNER = """
import signal, sys
from tallybayes.cli import main
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
main(["mail", "learn", "--spam", "--db", sys.argv[1]])
"""


def limit_files(size):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    return limit


def test_the_store_is_private_and_made_only_by_learning(tmp_path):
    path = tmp_path / "folder" / "mail.db"
    with SpamFilter(path) as spam_filter:
        assert spam_filter.check(SPAM).label == "unsure"
        assert spam_filter.forget(SPAM).unchanged == 1
        assert not path.parent.exists()
        spam_filter.learn(SPAM, spam=True)
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have other data folders")
def test_the_default_place_is_the_users_data_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("TALLYBAYES_MAIL_DB")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    assert SpamFilter().path == str(tmp_path / "tallybayes" / "mail.db")


def test_learning_one_message_rewrites_few_pages(trained, db):
    trained.learn((numbered(number, 400) for number in range(400)), spam=False)
    before = db.read_bytes()
    trained.learn(numbered(-1000, 10), spam=True)
    after, pages = db.read_bytes(), range(0, len(before), 4096)
    assert sum(before[page : page + 4096] != after[page : page + 4096] for page in pages) < len(pages) / 8


def test_a_killed_learner_leaves_whole_messages_and_no_lock(trained, db):
    chance = random.Random(0)
    for _ in range(4):
        with subprocess.Popen([sys.executable, "-c", ENDLESS_LEARNER, db], stdout=subprocess.PIPE) as learner:
            assert learner.stdout.read(6) == b"\n" * 6
            time.sleep(chance.random() / 50)
            learner.kill()
        assert sum(trained.status()[1:3]) == 48 + 5
    assert trained.learn(SPAM, spam=True).learnt == 1


def test_death_in_the_middle_of_a_commit_is_rolled_back(trained, db):
    before, data = contents(db), db.read_bytes()
    died = subprocess.run(
        [sys.executable, "-B", "-c", DYING_LEARNER, db],
        input=mbox(map(numbered, range(40))),
        preexec_fn=limit_files(len(data) + 8192),
    )
    assert died.returncode == -signal.SIGXFSZ
    assert db.read_bytes() != data
    assert trained.status()[1:3] == (24, 24)
    assert contents(db) == before


@pytest.mark.parametrize("share", [0.1, 1.1])  # the journal doesn't fit; the store can't grow
def test_a_full_disk_is_an_error_that_changes_nothing(db, share):
    before, limit = contents(db), limit_files(int(share * db.stat().st_size))
    done = mail("learn", "--spam", "--db", db, given=mbox(map(numbered, range(40))), preexec_fn=limit)
    assert (done.returncode, done.stderr.count(b"\n")) == (1, 1)
    assert b"mail.db: can't use the store" in done.stderr
    assert contents(db) == before


def test_processes_and_threads_learn_and_check_at_once_in_a_new_store(tmp_path):
    shared, messages = tmp_path / "shared.db", list(map(numbered, range(40)))
    learners = []
    for first in (0, 10, 20):
        (tmp_path / f"{first}").write_bytes(mbox(messages[first : first + 20]))
        learners.append(subprocess.Popen([*MAIL, "learn", "--ham", "--db", shared, tmp_path / f"{first}"]))
    with SpamFilter(shared) as spam_filter, ThreadPoolExecutor(3) as pool:

        def work(message):
            spam_filter.learn(message, spam=False)
            return spam_filter.check(message).label

        while any(learner.poll() is None for learner in learners):
            assert set(pool.map(work, messages[5:15])) == {"unsure"}
    assert [learner.wait() for learner in learners] == [0, 0, 0]
    with SpamFilter(tmp_path / "alone.db") as alone:
        alone.learn(messages, spam=False)
    assert contents(shared) == contents(tmp_path / "alone.db")


def test_a_locked_store_is_an_error_after_a_wait(db, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 0.01)
    with closing(sqlite3.connect(db)) as other, SpamFilter(db) as spam_filter:
        other.execute("BEGIN IMMEDIATE")
        assert spam_filter.check(SPAM).is_spam
        with pytest.raises(ModelFileError, match="locked"):
            spam_filter.learn(SPAM, spam=True)


def test_a_store_replaced_on_disk_is_noticed(trained, db, tmp_path):
    assert trained.check(SPAM).is_spam
    with SpamFilter(tmp_path / "other.db") as other:
        other.learn(HAM, spam=False)
    os.replace(tmp_path / "other.db", db)
    assert trained.check(SPAM).label == "unsure"


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("PRAGMA user_version = 3", "upgrade tallybayes"),
        ("PRAGMA application_id = 7", "not a tallybayes mail store"),
        ("UPDATE buckets SET data = zeroblob(length(data))", "checksum"),
        ("UPDATE buckets SET data = 'text'", "checksum"),
        ("DELETE FROM state", "damaged"),
    ],
)
def test_a_foreign_newer_or_damaged_store_is_refused_and_left_alone(db, statement, cause):
    sql(db, statement)
    before = db.read_bytes()
    with SpamFilter(db) as spam_filter:
        with pytest.raises(ModelFileError, match=cause):
            spam_filter.check(HAM)
        with pytest.raises(ModelFileError, match=cause):
            spam_filter.learn(HAM, spam=False)
    assert db.read_bytes() == before


def test_status_notices_missing_counts(trained, db):
    sql(db, "DELETE FROM buckets WHERE id % 2")
    with pytest.raises(ModelFileError, match="damaged"):
        trained.status()


def test_random_damage_never_makes_good_mail_spam(db):
    chance, sound, outcomes = random.Random(0), db.read_bytes(), set()
    for _ in range(60):
        place, length = chance.randrange(len(sound)), chance.choice([1, 100, 4096])
        db.write_bytes(sound[:place] + chance.randbytes(length) + sound[place + length :])
        with SpamFilter(db) as spam_filter:
            try:
                outcomes.add(spam_filter.check(HAM).label)
                spam_filter.status()
            except ModelFileError:
                outcomes.add("refused")
    assert outcomes == {"ham", "refused"}
