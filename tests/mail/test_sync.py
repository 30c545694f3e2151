"""`mail sync`, with the same rules on a Maildir and on a real Dovecot."""

import datetime
import gzip
import json
import mailbox
import math
import os
import subprocess
import time
from contextlib import ExitStack, closing
from functools import cache

import pytest
from imapclient import IMAPClient
from mail.dovecot import PASSWORD, running_dovecot, wait_for
from mail.support import MAIL, letter, open_folder, program_path

from tallybayes.cli import main
from tallybayes.mail import SpamFilter
from tallybayes.mail.sync import maildir
from tallybayes.mail.sync.account import TemporaryError
from tallybayes.mail.sync.imap import Address, Imap, Secret
from tallybayes.mail.sync.ledger import Ledger
from tallybayes.mail.sync.rounds import sync

NEW_SPAM = letter(100, True)
NEW_HAM = letter(100, False)
WITHOUT_MOVE = "imap_capability = IMAP4rev1 UIDPLUS SPECIAL-USE\n"
WITHOUT_UIDPLUS = "imap_capability = IMAP4rev1 SPECIAL-USE\n"


class MaildirUser:
    """A person with a mail program. Folders are "INBOX", "junk", "trash" and "Archive"."""

    def __init__(self, path):
        self.root = mailbox.Maildir(path)
        self.boxes = {name: self.root.add_folder(name.title()) for name in ("junk", "trash", "Archive")}
        self.boxes["INBOX"] = self.root
        self.arguments = [str(path)]

    def account(self):
        return maildir.Maildir(self.arguments[0])

    def add(self, folder, message, flags="", days=0):
        path = os.path.join(self.boxes[folder]._path, "cur", f"{os.urandom(8).hex()}:2,{flags}")
        with open(path, "wb") as file:
            file.write(message)
        os.utime(path, (time.time() - days * 86_400,) * 2)

    def _files(self, folder):
        entries = [
            entry for name in ("new", "cur") for entry in os.scandir(f"{self.boxes[folder]._path}/{name}")
        ]
        for entry in entries:
            with open(entry, "rb") as file:
                yield entry, file.read()

    def move(self, message, source, target):
        entry = next(entry for entry, data in self._files(source) if data == message)
        os.rename(entry, os.path.join(self.boxes[target]._path, "cur", entry.name))

    def read(self, message, folder):
        entry = next(entry for entry, data in self._files(folder) if data == message)
        os.rename(entry, entry.path + "S")

    def where(self, message):
        return [
            (folder, entry.name.partition(":2,")[2])
            for folder in self.boxes
            for entry, data in self._files(folder)
            if data == message
        ]


class ImapUser:
    FLAGS = (("F", rb"\Flagged"), ("S", rb"\Seen"), ("T", rb"\Deleted"))

    def __init__(self, server):
        self.server = server
        self.name = server.new_user()
        self.client = server.client(self.name)
        self.client.create_folder("Archive")
        self.boxes = {"junk": "Unwanted", "trash": "Corb", "Archive": "Archive", "INBOX": "INBOX"}
        self.url = f"imaps://{self.name}@127.0.0.1:{server.port}"
        self.arguments = [self.url, "--ca-file", server.certificate]

    def account(self):
        return Imap(Address.parse(self.url), lambda: Secret(PASSWORD, False), ca_file=self.server.certificate)

    def add(self, folder, message, flags="", days=0):
        arrived = datetime.datetime.now(datetime.UTC) - datetime.timedelta(days)
        self.client.append(self.boxes[folder], message, [f for c, f in self.FLAGS if c in flags], arrived)

    def _find(self, message, folder):
        self.client.select_folder(self.boxes[folder])
        fetched = self.client.fetch(self.client.search("ALL"), ["BODY.PEEK[]", "FLAGS"])
        crlf = message.replace(b"\n", b"\r\n")
        return {uid: data[b"FLAGS"] for uid, data in fetched.items() if data[b"BODY[]"] == crlf}

    def move(self, message, source, target):
        uid = str(min(self._find(message, source)))
        self.client._imap.uid(
            "MOVE", uid, self.boxes[target]
        )  # Dovecot obeys even if it doesn't advertise this

    def read(self, message, folder):
        self.client.add_flags(list(self._find(message, folder)), [rb"\Seen"])

    def where(self, message):
        return [
            (folder, "".join(c for c, flag in self.FLAGS if flag in flags))
            for folder in self.boxes
            for flags in self._find(message, folder).values()
        ]


@pytest.fixture(scope="module")
def dovecot():
    """Starts a server for each set of settings, when it is first asked for."""
    with ExitStack() as stack:

        @cache
        def start(settings=""):
            if not program_path("dovecot"):
                pytest.skip("dovecot is not installed")
            return stack.enter_context(running_dovecot(stack.enter_context(open_folder()), settings))

        yield start


def seeded(user):
    for number in range(12):
        user.add("INBOX" if number % 2 else "Archive", letter(number, False), "S", days=10)
        user.add("junk", letter(number, True))
    return user


@pytest.fixture(params=["maildir", "imap", "imap without MOVE"])
def user(request, tmp_path, dovecot):
    if request.param == "maildir":
        yield seeded(MaildirUser(tmp_path / "Maildir"))
        return
    user = seeded(ImapUser(dovecot("" if request.param == "imap" else WITHOUT_MOVE)))
    yield user
    user.client.shutdown()


@pytest.fixture
def imap_user(dovecot):
    user = seeded(ImapUser(dovecot("")))
    yield user
    user.client.shutdown()


@pytest.fixture
def store(tmp_path):
    with SpamFilter(tmp_path / "sync.db") as spam_filter:
        yield spam_filter


@pytest.fixture
def run(store, capsys, monkeypatch):
    """Runs the command, and returns ham and spam learnt, corrected and moved; or else the error."""
    monkeypatch.setenv("TALLYBAYES_IMAP_PASSWORD", PASSWORD)

    def run(*arguments):
        status = main(["mail", "sync", "--db", store.path, "--json", *map(str, arguments)])
        output, error = capsys.readouterr()
        return error if status else tuple(json.loads(output).values())

    return run


def test_the_folders_are_the_labels_and_new_spam_is_moved_unread(user, run, store):
    ignored = {
        letter(20, False): ("INBOX", "S", 1),  # not kept for long yet
        letter(21, False): ("INBOX", "", 10),  # never read
        letter(22, False): ("trash", "S", 10),
        letter(23, False): ("INBOX", "ST", 10),
        letter(20, True): ("INBOX", "S", 0),
        letter(21, True): ("INBOX", "F", 0),
        letter(22, True): ("Archive", "", 0),
    }
    for message, (folder, flags, days) in ignored.items():
        user.add(folder, message, flags, days)
    user.add("INBOX", NEW_SPAM)
    user.add("INBOX", NEW_HAM)
    assert run(*user.arguments, "--dry-run") == (12, 12, 0, 1)
    assert user.where(NEW_SPAM) == [("INBOX", "")]
    assert not os.path.exists(store.path)
    assert run(*user.arguments, "--no-move") == (12, 12, 0, 0)
    assert run(*user.arguments) == (0, 0, 0, 1)
    assert run(*user.arguments) == (0, 0, 0, 0)  # its own verdict teaches it nothing
    assert (user.where(NEW_SPAM), user.where(NEW_HAM)) == ([("junk", "")], [("INBOX", "")])
    for message, (folder, flags, _) in ignored.items():
        assert user.where(message) == [(folder, flags)]
    assert store.status()[1:3] == (12, 12)


def test_the_users_moves_correct_it_and_are_never_undone(user, run, store):
    user.add("INBOX", NEW_SPAM)
    run(*user.arguments)
    user.move(NEW_SPAM, "junk", "INBOX")
    user.move(letter(1, False), "INBOX", "junk")
    user.move(letter(1, True), "junk", "Archive")
    user.move(letter(2, True), "junk", "trash")
    assert run(*user.arguments) == (2, 1, 2, 0)
    assert store.status()[1:3] == (13, 12)
    store.forget([NEW_SPAM, letter(1, True), letter(1, False)])
    assert store.check(NEW_SPAM).is_spam
    assert run(*user.arguments) == (0, 0, 0, 0)
    assert user.where(NEW_SPAM) == [("INBOX", "")]


def test_spam_that_it_filed_is_learnt_only_once_the_user_has_read_and_left_it(user, run):
    stamped = b"X-Spam-Status: Yes, score=9.0 required=5.0 tests=TALLY_SPAM\n" + letter(101, True)
    user.add("junk", stamped, days=10)
    user.add("INBOX", NEW_SPAM, days=10)
    assert run(*user.arguments) == (12, 12, 0, 1)
    assert run(*user.arguments) == (0, 0, 0, 0)
    user.read(NEW_SPAM, "junk")
    user.read(stamped, "junk")
    assert run(*user.arguments) == (0, 2, 0, 0)


def test_spam_that_is_sent_again_is_not_taken_for_a_correction(user, run):
    first, second = (b"Received: by mx.example.org id %d\n%s" % (number, NEW_SPAM) for number in (1, 2))
    user.add("junk", first)
    run(*user.arguments)
    user.move(first, "junk", "trash")
    user.add("INBOX", second.replace(b"\nFrom:", b"\nX-Spam-Status: TALLY_SPAM\nFrom:"))
    assert run(*user.arguments) == (0, 0, 0, 1)


class Cut(BaseException):
    pass


@pytest.mark.parametrize("step", range(1, 8))
def test_a_round_that_is_cut_short_anywhere_loses_and_doubles_nothing(user, store, monkeypatch, step):
    user.add("INBOX", NEW_SPAM)
    steps = []

    def cut_after(function):
        def counted(*arguments, **options):
            result = function(*arguments, **options)
            steps.append(function)
            if len(steps) == step:
                raise Cut
            return result

        return counted

    def record(ledger, entries, record=Ledger.record):
        (cut_after(record) if entries else record)(ledger, entries)

    with monkeypatch.context() as patch, closing(user.account()) as account:
        patch.setattr(Ledger, "record", record)
        for owner, names in ((SpamFilter, "learn"), (os, "rename"), (IMAPClient, "copy move add_flags")):
            for name in names.split():
                patch.setattr(owner, name, cut_after(getattr(owner, name)))
        with pytest.raises(Cut):
            sync(account, store, days=3)
    with closing(user.account()) as account:
        sync(account, store, days=3)
        assert not any(sync(account, store, days=3))
    assert user.where(NEW_SPAM) == [("junk", "")]
    assert store.status()[1:3] == (12, 12)


def test_without_uidplus_nothing_is_expunged(dovecot, run):
    user = seeded(ImapUser(dovecot(WITHOUT_UIDPLUS)))
    user.add("INBOX", NEW_HAM, "T")
    user.add("INBOX", NEW_SPAM)
    assert [run(*user.arguments), run(*user.arguments)] == [(12, 12, 0, 1), (0, 0, 0, 0)]
    assert (user.where(NEW_HAM), user.where(NEW_SPAM)) == ([("INBOX", "T")], [("junk", ""), ("INBOX", "T")])
    user.client.shutdown()


def test_a_view_of_all_mail_is_read_only_when_named_and_hides_no_spam(imap_user, run):
    imap_user.client.append("Everything", NEW_HAM, [rb"\Seen"], datetime.datetime(2020, 1, 1))
    assert run(*imap_user.arguments) == (12, 12, 0, 0)
    for folder in ("INBOX", "Everything"):
        imap_user.client.append(folder, NEW_SPAM)
    assert run(*imap_user.arguments, "--ham-folder", "Everything") == (1, 0, 0, 1)


def test_filed_spam_counts_as_caught_and_makes_the_filter_more_careful(tmp_path, run, store):
    user = seeded(MaildirUser(tmp_path / "Maildir"))
    for number in range(100, 106):
        user.add("INBOX", letter(number, True))
    assert run(*user.arguments) == (12, 12, 0, 6)
    before = store.store.state().calibration.bias
    store.learn(NEW_HAM, spam=False)
    store.forget(NEW_HAM)
    assert store.store.state().calibration.bias == pytest.approx(before - math.log(18 / 12))
    with SpamFilter(store.path, spam_cutoff=1 - 1e-15) as strict:
        assert strict.forecast().caught == pytest.approx(6 / 18)


def test_renumbered_folders_teach_and_move_nothing_twice(imap_user, run):
    imap_user.add("INBOX", NEW_SPAM)
    run(*imap_user.arguments)
    with closing(imap_user.account()) as account:
        account.folders()
        listed = account.copies("INBOX")
        for folder in ("INBOX", "Unwanted"):
            imap_user.server.doveadm("mailbox", "update", "-u", imap_user.name, "--uid-validity", "7", folder)
        with pytest.raises(TemporaryError):
            account.move(listed[0], "Unwanted")
    assert run(*imap_user.arguments) == (0, 0, 0, 0)


def test_secrets_come_from_a_command_or_the_environment_and_are_never_shown(imap_user, run, monkeypatch):
    monkeypatch.delenv("TALLYBAYES_IMAP_PASSWORD")
    arguments = [*imap_user.arguments, "--dry-run"]
    assert "give --password-command" in run(*arguments)
    assert "exited with status 3" in run(*arguments, "--password-command", "exit 3")
    assert run(*arguments, "--password-command", f"echo '{PASSWORD}'; echo note") == (12, 12, 0, 0)
    for refusal in (
        run(*arguments, "--password-command", "echo hunter2"),
        run(imap_user.url.replace("@127", ":hunter2@127")),
    ):
        assert "refuses the login" in refusal or "--password-command" in refusal
        assert "hunter2" not in refusal
    arguments[0] = f"imap://ascii@example.org@127.0.0.1:{imap_user.server.plain_port}"
    assert run(*arguments, "--token-command", "echo plain-secret") == (0, 0, 0, 0)
    assert "method=XOAUTH2" in (imap_user.server.folder / "log").read_text()
    monkeypatch.setenv("TALLYBAYES_IMAP_PASSWORD", "plain-secret")
    assert run(*arguments) == (0, 0, 0, 0)


def test_tls_is_verified_and_required(imap_user, run, monkeypatch):
    starttls = f"imap://{imap_user.name}@127.0.0.1:{imap_user.server.plain_port}"
    assert "certificate is not trusted" in run(imap_user.url)
    assert "certificate is not trusted" in run(starttls)
    assert "mismatch" in run(imap_user.url.replace("127.0.0.1", "localhost"), *imap_user.arguments[1:])
    monkeypatch.setattr(IMAPClient, "has_capability", lambda *_: False)
    assert "offers no STARTTLS" in run(starttls, *imap_user.arguments[1:])


def test_watching_outlives_a_dropped_connection_and_keeps_a_second_sync_out(imap_user, run, store):
    command = [*MAIL, "sync", "--db", store.path, *imap_user.arguments, "--watch", "--interval", "0.3"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as watcher:
        try:
            assert watcher.stdout.readline().startswith("learnt 12 ham and 12 spam")
            assert "another sync" in run(*imap_user.arguments)
            imap_user.server.doveadm("kick", imap_user.name)
            assert "trying again" in watcher.stderr.readline()
            imap_user.client = imap_user.server.client(imap_user.name)
            imap_user.add("INBOX", NEW_SPAM)
            assert watcher.stdout.readline().startswith("moved to Junk: ")
            wait_for(lambda: imap_user.where(NEW_SPAM) == [("junk", "")])
        finally:
            watcher.terminate()
    assert watcher.returncode == 0


def test_new_mail_ends_the_wait(imap_user, monkeypatch):
    def idle(client, idle=IMAPClient.idle):
        idle(client)
        imap_user.add("INBOX", NEW_HAM)

    monkeypatch.setattr(IMAPClient, "idle", idle)
    with closing(imap_user.account()) as account:
        account.folders()
        account.wait(600)
        assert len(account.copies("INBOX")) == 7


def test_a_tree_of_maildirs_as_mbsync_keeps_it(tmp_path, run):
    (tmp_path / "Mail").mkdir()
    for name in ("INBOX", "Spam", "Papierkorb", "Sent"):
        mailbox.Maildir(tmp_path / "Mail" / name)
        for number in range(12):
            path = tmp_path / "Mail" / name / "cur" / f"{number},U={number}:2,S"
            path.write_bytes(gzip.compress(letter(f"{name}{number}", name == "Spam")))
            os.utime(path, (0, 0))
    (tmp_path / "Mail/INBOX/cur/77.host,U=77:2,a").write_bytes(NEW_SPAM)
    assert run(tmp_path / "Mail") == (12, 12, 0, 1)
    assert (tmp_path / "Mail/Spam/cur/77.host:2,").read_bytes() == NEW_SPAM
    assert "no folder 'Nowhere'" in run(tmp_path / "Mail", "--junk", "Nowhere")
    assert "not a Maildir" in run(tmp_path)


def test_junk_is_made_when_it_is_first_needed(tmp_path, run, store):
    for spam in (False, True):
        store.learn([letter(number, spam) for number in range(12)], spam=spam)
    inbox = mailbox.Maildir(tmp_path / "Maildir")
    inbox.add(NEW_SPAM)
    assert run(tmp_path / "Maildir") == (0, 0, 0, 1)
    assert (len(inbox), len(inbox.get_folder("Junk"))) == (0, 1)
