"""Stamping a verdict, and `mail filter`'s promise never to lose mail."""

import email
import os
import re
import subprocess

import pytest
from hypothesis import given
from mail.support import HAM, MAIL, SPAM, fuzz, mail, mail_like

from tallybayes.mail.fields import extract
from tallybayes.mail.stamping import stamp
from tallybayes.mail.verdicts import NO_OPINION, Verdict

OURS = re.compile(
    rb"X-Spam-Status: No, score=\S+ required=5.0 tests=TALLY_\w+ autolearn=no version=\S+\r?\nX-Spam-Level: \**\r?\n"
)
FORGED = b"X-Spam-Flag: YES\nx-spam-STATUS : Yes,\n\tscore=9\n more\nX-SPAM-Level: ***\n"


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_forged_verdicts_go_and_every_other_byte_stays(line_end):
    head, tail = b"From a Mon\nSubject: \xff\n", b"X-Spam-Prev-Subject: x\n\nX-Spam-Flag: YES\n\0"
    stamped = stamp((head + FORGED + tail).replace(b"\n", line_end), NO_OPINION)
    assert stamped.startswith(b"From a Mon" + line_end + b"X-Spam-Status: No")
    assert OURS.sub(b"", stamped) == (head + tail).replace(b"\n", line_end)
    assert stamped.count(b"\r\n") in (0, stamped.count(b"\n"))


def test_python_reads_the_verdict():
    parsed = email.message_from_bytes(stamp(FORGED + HAM, Verdict("spam", 0.999, 7.3)))
    assert parsed.get_all("X-Spam-Flag") == ["YES"]
    assert parsed.get_all("X-Spam-Level") == ["*******"]
    assert [status[:27] for status in parsed.get_all("X-Spam-Status")] == ["Yes, score=7.3 required=5.0"]


@fuzz
@given(mail_like)
def test_any_bytes_get_one_verdict_and_lose_only_forgeries(message):
    stamped = stamp(message, NO_OPINION)
    assert len(OURS.findall(stamped)) == 1
    assert not re.search(rb"(?im)^x-spam-flag:", re.split(rb"\n\n|\r\n\r\n", stamped)[0])
    if b"x-spam" not in message.lower():
        assert OURS.sub(b"", stamped) == message


@pytest.mark.parametrize("message", [HAM, b"no header at all", b"\nonly a body\n", b"Subject: only a header"])
def test_stamping_keeps_a_messages_identity_and_tokens(message):
    assert extract(stamp(message, NO_OPINION), identify=True) == extract(message, identify=True)


def test_the_command_stamps_what_the_class_does(trained, db):
    large = SPAM + b"padding\n" * 300_000
    done = mail("filter", "--db", db, given=large)
    assert (done.returncode, done.stdout, done.stderr) == (0, trained.filter(large), b"")
    assert done.stdout.startswith(b"X-Spam-Flag: YES\n")


@pytest.mark.parametrize("fault", ["damaged store", "folder for a store", "bad cut-off", "broken NumPy"])
def test_a_message_that_cannot_be_judged_passes_as_unsure(db, tmp_path, monkeypatch, fault):
    if fault == "damaged store":
        db.write_bytes(db.read_bytes()[:5000])
    elif fault == "broken NumPy":
        (tmp_path / "numpy.py").write_text("raise ImportError('half upgraded')")
        monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    options = {"folder for a store": ["--db", tmp_path], "bad cut-off": ["--spam-cutoff", 7]}.get(fault, [])
    done = mail("filter", "--db", db, *options, given=FORGED + SPAM)
    assert (done.returncode, done.stdout) == (0, stamp(SPAM, NO_OPINION))
    assert re.fullmatch(rb"tallybayes: the message passes as unsure: .+\n", done.stderr)


@pytest.mark.parametrize("option", ["--misspelt", "--spam-cutoff=high", "stray"])
def test_a_slip_in_the_recipe_defers_delivery(option):
    assert mail("filter", option, given=HAM).returncode == 75


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
def test_a_full_disk_defers_delivery():
    with open("/dev/full", "wb") as full:
        assert subprocess.run([*MAIL, "filter"], input=HAM, stdout=full, stderr=full).returncode == 75


def test_a_closed_pipe_defers_delivery():
    with subprocess.Popen([*MAIL, "filter"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.close()
        process.stdin.write(HAM)
    assert process.returncode == 75


def test_being_terminated_defers_delivery():
    with subprocess.Popen([*MAIL, "filter"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(HAM * 1000)  # more than a pipe holds, so it has begun to read
        process.terminate()
    assert process.returncode == 75


def test_a_store_that_does_not_exist_is_reported_and_the_mail_passes(tmp_path):
    done = mail("filter", "--db", tmp_path / "typo.db", given=HAM)
    assert (done.returncode, OURS.sub(b"", done.stdout)) == (0, HAM)
    assert b"nothing has been learnt into" in done.stderr
