"""Finding messages in mboxes, Maildirs and folders."""

import bz2
import gzip
import lzma
import mailbox
from compression import zstd

import pytest
from hypothesis import given
from mail.support import HAM, SPAM, fuzz, mail, mail_like, mbox, numbered

from tallybayes.errors import DataError
from tallybayes.mail import bulk, mailboxes, read_messages
from tallybayes.mail.fields import extract


@pytest.fixture
def read(tmp_path):
    def read(data, **options):
        (tmp_path / "box").write_bytes(data)
        return [m.data.partition(b"\n")[2].strip() for m in read_messages(tmp_path / "box", **options)]

    return read


def names(folder):
    return [source.removeprefix(f"{folder}/") for source, _ in read_messages(folder)]


def test_an_mbox_that_python_wrote_gives_back_its_messages(tmp_path, read):
    messages = [HAM.strip(), b"Subject: x\n\nFrom here on\nFrom there", SPAM.strip()]
    box = mailbox.mbox(tmp_path / "written")
    for message in messages:
        box.add(message)
    box.close()
    assert read((tmp_path / "written").read_bytes()) == messages


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize(
    "separator",
    [
        b"From 123@xxx Fri Sep 16 22:26:51 +0000 2016",
        b"From - Fri Sep 16 22:26:51 2016",
        b"From a@example.org 2016-09-16T22:26:51Z",
        b"From MAILER-DAEMON",
        b"From ",
    ],
)
def test_every_style_of_separator_is_read(read, separator, line_end):
    assert len(read((separator + b"\nSubject: x\n\nbody\n\n").replace(b"\n", line_end) * 3)) == 3


def test_a_sentence_that_starts_with_from_splits_nothing(read):
    message = b"Subject: x\n\nHello.\n\nFrom what I hear\nit is true."
    assert read(mbox([message, message])) == [message, message]


def test_one_level_of_escaping_is_removed(read):
    assert read(mbox([b"Subject: x\n\n>From a\n>>From b"])) == [b"Subject: x\n\nFrom a\n>From b"]


def test_a_content_length_is_trusted_only_if_it_lands_on_a_separator(read):
    body = b">From kept\n\n" + mbox([b"Subject: quoted\n\ntext"])
    right, wrong = (b"Content-Length: %d\n\n%s" % (length, body) for length in (len(body), len(body) - 3))
    assert read(mbox([right, HAM])) == [right.strip(), HAM.strip()]
    assert len(read(mbox([wrong, HAM]))) == 3


def test_what_thunderbird_has_deleted_is_skipped(read):
    kept, deleted = b"X-Mozilla-Status: 0001\n\nkept", b"X-Mozilla-Status: 0009\n\ndeleted"
    assert read(mbox([deleted, kept])) == [kept]


def test_a_gmail_label_picks_messages(read):
    spam, ham = b"X-Gmail-Labels: Unread,\n Spam\n\none", b"X-Gmail-Labels: Inbox,Not Spam\n\ntwo"
    assert read(mbox([spam, ham]), gmail_label="spam") == [spam]
    with pytest.raises(DataError, match="no messages with the Gmail label 'Junk'"):
        read(mbox([spam, ham]), gmail_label="Junk")


def test_a_maildir_gives_new_and_cur_but_not_tmp_trash_or_subfolders(tmp_path):
    mailbox.Maildir(tmp_path / "box").add_folder("Junk").add(SPAM)
    for name in ("new/1", "cur/2:2,S", "cur/3:2,ST", "tmp/4"):
        (tmp_path / "box" / name).write_bytes(mbox([HAM, HAM]))  # a Maildir's files are never split
    assert names(tmp_path / "box") == ["cur/2:2,S", "new/1"]
    assert len(names(tmp_path / "box" / ".Junk")) == 1


def test_a_folder_gives_its_mail_and_skips_other_files(tmp_path):
    (tmp_path / "new").mkdir()
    files = {
        "a": HAM,
        "box": mbox([HAM, SPAM]),
        "box.msf": b"// <!-- <mdb:mork -->",
        "new/b": SPAM,
        "z": b"\0\1",
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    assert names(tmp_path) == ["a", "box:1", "box:2", "new/b"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"", "no messages"), (b"PK\3\4\0\0", "unpack"), (gzip.compress(HAM, mtime=0)[:-20], "can't unpack")],
)
def test_a_file_without_mail_is_an_error(read, data, cause):
    with pytest.raises(DataError, match=f"box: .*{cause}"):
        read(data)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_workers_reading_pieces_of_an_mbox_agree_with_one_reader(tmp_path, monkeypatch):
    path = tmp_path / "box"
    path.write_bytes(mbox(map(numbered, range(60))))
    whole = [extract(data, source, identify=True) for source, data in read_messages(path)]
    monkeypatch.setenv("TALLYBAYES_THREADS", "3")
    for module in (mailboxes, bulk):
        monkeypatch.setattr(module, "STRETCH_BYTES", 1000)
    with bulk.extracting([str(path)], identify=True) as extracts:
        assert list(extracts) == whole
    (tmp_path / "packed").write_bytes(b"PK\3\4\0\0")
    with bulk.extracting([str(path), str(tmp_path / "packed")]) as extracts, pytest.raises(DataError):
        list(extracts)


@fuzz
@given(mail_like)
def test_splitting_any_mbox_loses_nothing_but_escapes(data):
    data = mbox([data])
    messages = mailboxes.read_stretch(mailboxes.Stretch("box", len(data), "named", data=data))
    assert b"".join(message.data for message in messages).replace(b">", b"") == data.replace(b">", b"")


@pytest.mark.parametrize("module", [gzip, bz2, lzma, zstd])
def test_a_maildir_of_packed_messages_is_read(tmp_path, module):
    box = mailbox.Maildir(tmp_path / "box")
    (tmp_path / "box" / "cur" / "1:2,S").write_bytes(module.compress(HAM))
    assert [message.data for message in read_messages(box._path)] == [HAM]
    (tmp_path / "box" / "cur" / "2:2,S").write_bytes(b"\x28\xb5\x2f\xfd" + HAM)
    with pytest.raises(DataError, match="2:2,S: can't unpack"):
        list(read_messages(box._path))
    (tmp_path / "box" / "cur" / "2:2,S").write_bytes(b"Dovecot-LZ4" + HAM)
    with pytest.raises(DataError, match=r"2:2,S: .*LZ4"):
        list(read_messages(box._path))


def test_a_trees_junk_is_not_learnt_as_ham_nor_its_inbox_as_spam(tmp_path, trained, db):
    (tmp_path / "Mail").mkdir()
    for name, message in (("INBOX", HAM), ("Junk", SPAM), ("Deleted Items", numbered(1))):
        mailbox.Maildir(tmp_path / "Mail" / name).add(message)
    trained.learn(SPAM, spam=True)
    done = mail("learn", "--ham", "--db", db, tmp_path / "Mail")
    assert done.stdout.startswith(b"1 learnt as ham, 0 corrected")
    assert b"left out 2 in Junk or Trash" in done.stderr
    assert trained.learn(read_messages(tmp_path / "Mail"), spam=True)[:2] == (1, 0)
    assert trained.learn(read_messages(tmp_path / "Mail" / "Junk"), spam=False).corrected == 1
