"""Messages, paths and ways of running the program, for all the mail tests."""

import os
import random
import shutil
import sqlite3
import subprocess
import sysconfig
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples" / "mail"
DATA = Path(os.environ.get("TALLYBAYES_DATA", ROOT.parent / "shared" / "data"))
SCRIPTS = sysconfig.get_path("scripts")
MAIL = [os.path.join(SCRIPTS, "tallybayes"), "mail"]

SPAM = (EXAMPLES / "unseen" / "prize.eml").read_bytes()
HAM = (EXAMPLES / "unseen" / "meeting.eml").read_bytes()

needs_data = pytest.mark.skipif(not (DATA / "mime").is_dir(), reason="the shared data is absent")
fuzz = settings(max_examples=200, deadline=None, derandomize=True, database=None)

_FRAGMENTS = [
    *(b"\n", b"\n", b"\n\n", b"\r\n", b"\r", b" ", b"\t", b"\0", b";", b'"', b"=", b"word", b"\xef\xbb\xbf"),
    *(b"From a@example.org Mon Jan  1 00:00:00 2024\n", b">From ", b"Subject: ", b"From: ", b"Received: "),
    *(b"Content-Type: multipart/mixed; boundary=b\n", b"\n--b\n", b"\n--b--\n", b"Content-Length: 4\n"),
    *(b"Content-Type: text/html; charset=", b"Content-Type: message/rfc822\n", b"; name*0*=utf-8''%e4"),
    *(b"Content-Transfer-Encoding: base64\n", b"Content-Transfer-Encoding: quoted-printable\n"),
    *(b"utf-16", b"gb2312", b"iso-2022-jp", b"\x1b$B", b"=?utf-8?b?", b"=?gbk?q?=b7", b"?=", b"\xed\xa0\x80"),
    *(b"<", b">", b"<!--", b"<style", b"&#", b"&#xd800;", b"99999999", b"http://", "发票".encode("gbk") * 2),
    *("e\u0301ﬃ㍿".encode(), b"X-Spam-Flag: YES\n", b"x-spam-status :"),
]
mail_like = st.lists(st.sampled_from(_FRAGMENTS) | st.binary(max_size=5), max_size=40).map(b"".join)


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def mail(*arguments, given=b"", **options):
    return subprocess.run([*MAIL, *map(str, arguments)], input=given, capture_output=True, **options)


def numbered(number, words=30):
    """A message of its own for each number."""
    body = " ".join(f"w{rank}" for rank in random.Random(number).choices(range(5000), k=words))
    return f"Subject: note {number}\nMessage-ID: <{number}@example.org>\n\n{body}\n".encode()


def mbox(messages):
    return b"".join(b"From a@example.org Mon Jan  1 00:00:00 2024\n%s\n" % message for message in messages)


def sql(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchall()


def contents(path):
    """All that a store has learnt, in a form that doesn't depend on the order of learning."""
    return sql(path, "SELECT * FROM buckets ORDER BY id"), sql(
        path, "SELECT * FROM messages ORDER BY identity"
    )
