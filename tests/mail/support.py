"""Messages, paths and ways of running the program, for all the mail tests."""

import os
import random
import re
import shutil
import sqlite3
import subprocess
import sysconfig
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pytest
from hypothesis import settings
from hypothesis import strategies as st

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples" / "mail"
DATA = Path(os.environ.get("TALLYBAYES_DATA", ROOT.parent / "shared" / "data"))
SCRIPTS = sysconfig.get_path("scripts")
MAIL = [os.path.join(SCRIPTS, "tallybayes"), "mail"]

MANUAL = "".join(page.read_text(encoding="utf-8") for page in sorted(ROOT.glob("docs/mail*.md"))[::-1])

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


def program_path(program):
    return shutil.which(
        program, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/opt/exim/usr/sbin"])
    )


def needs(program):
    return pytest.mark.skipif(not program_path(program), reason=f"{program} is not installed")


def mail(*arguments, given=b"", **options):
    return subprocess.run([*MAIL, *map(str, arguments)], input=given, capture_output=True, **options)


def recipe(title):
    """The manual's block that has this comment as its heading."""
    return re.search(rf"```\w+\n((?:#!.*\n)?# {re.escape(title)}\n(?s:.*?))```", MANUAL)[1]


@contextmanager
def serving(db, *options):
    command = [*MAIL, "serve", "--db", db, *map(str, options)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(line for line in process.stderr if "listening on" in line).split()[-1]
            yield SimpleNamespace(process=process, address=address)
        finally:
            process.terminate()


@contextmanager
def open_folder():
    """A folder that servers' users can enter, with a name that is short enough for sockets."""
    with TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


def letter(number, spam):
    """One of any number of plainly good or plainly bad messages."""
    words = (
        "cash prize winner claim offer free casino pills"
        if spam
        else "agenda minutes lunch review draft team"
    )
    chance = random.Random(number)
    subject, body = (" ".join(chance.choices(words.split(), k=size)) for size in (3, 20))
    sender = f"win{number}@lottery.example" if spam else "ann@work.example"
    return (
        f"From: {sender}\nSubject: {subject}\nMessage-ID: <{number}.{spam}@example.org>\n\n{body}\n".encode()
    )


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
