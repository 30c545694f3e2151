"""From a message's bytes to its text and tokens."""

import base64
import csv
import email
import gc
import tarfile
from email.message import EmailMessage

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mail.support import DATA, HAM, fuzz, mail_like, needs_data

from tallybayes.mail import fields, mime, read_messages, tokens_of
from tallybayes.mail.markup import read_html
from tallybayes.mail.terms import terms_of

CHINESE = "本公司长期代开各类发票，价格优惠，欢迎来电咨询"
SAMPLES = [
    ("gb2312", "gbk", "朱镕基" + CHINESE),
    ("big5", "big5", "本公司長期提供各類服務，價格優惠，歡迎來電洽詢"),
    ("shift_jis", "cp932", "お世話になっております。明日の会議の資料を送ります。"),
    ("iso-2022-jp", "iso2022_jp", "お世話になっております。明日の会議の資料を送ります。"),
    ("koi8-r", "koi8_r", "Добрый день, высылаю вам материалы для завтрашней встречи"),
    ("ks_c_5601-1987", "cp949", "안녕하세요 내일 회의 자료를 보내 드립니다 확인 부탁드립니다"),
    ("iso-8859-1", "cp1252", "Un café coûte 3 €"),
    ("utf-8", "utf-8", "naïve 发票"),
]


def texts(message):
    found = fields.extract(message).texts
    return {name: text.decode(errors="replace") for name, text in zip(fields.TEXT_FIELDS, found, strict=True)}


def our_leaves(message):
    return [
        (part.media_type.decode(), part.content(1 << 30).strip()) for part in mime.leaves(mime.parse(message))
    ]


def pythons_leaves(message):
    """None where Python's parser finds fault, since then there is no one right answer."""
    parts = list(email.message_from_bytes(message.replace(b"\r\n", b"\n")).walk())
    leaves = [
        (p.get_content_type(), p.get_payload(decode=True).strip()) for p in parts if not p.is_multipart()
    ]
    return None if any(part.defects for part in parts) else leaves


@pytest.mark.parametrize(("label", "codec", "text"), SAMPLES)
def test_charsets_are_decoded_with_or_without_a_label(label, codec, text):
    data = text.encode(codec)
    word = b"=?%s?B?%s?=" % (label.encode(), base64.b64encode(data))
    for head in (
        b"Subject: %s\nContent-Type: text/plain; charset=%s" % (data, label.encode()),
        b"Subject: " + word,
        b"Subject: " + data,
    ):
        found = texts(head + b"\n\n" + data)
        assert (found["subject"].strip(), found["body"]) == (text, text)


@pytest.mark.parametrize("label", [b"utf-8", b"iso-8859-1", b"no-such-charset"])
def test_a_default_label_elsewhere_does_not_garble_unlabelled_text(label):
    data = CHINESE.encode("gbk")
    assert texts(b"Subject: =?%s?Q?hi?=\n\n%s" % (label, data))["body"] == CHINESE
    assert (
        CHINESE
        in texts(b"Subject: %s\nContent-Type: text/plain; charset=%s\n\nhi" % (data, label))["subject"]
    )


def test_chinese_gives_characters_and_their_pairs():
    assert {"发", "票", "发 票"} <= set(tokens_of(f"Subject: x\n\n{CHINESE}".encode()))


@pytest.mark.parametrize(
    ("html", "text"),
    [
        (b"fr<!-- x -->e<b></b>e<p>gift</p>", "free gift"),
        (b"<style>p {}</style><SCRIPT>var x</script >seen", "seen"),
        (b"caf&eacute;&nbsp;&#x41;&#66; 1 < 2", "café AB 1 < 2"),
        (b"seen<!-- never closed", "seen"),
    ],
)
def test_html_is_reduced_to_what_a_reader_sees(html, text):
    assert read_html(html).visible.decode() == text


def test_link_hosts_and_attachments_become_tokens():
    message = EmailMessage()
    message.set_content('<a href="https://bank.example@evil.example/login">here</a>', subtype="html")
    message.add_attachment(b"secret", "application", "zip", filename="发票" * 20 + ".exe")
    found = set(tokens_of(message.as_bytes()))
    assert {"link:evil", "part:zip", "part:exe", "part:发", "here"} <= found
    assert not {"link:bank", "secret", "href"} & found


def test_headers_from_clients_and_filters_change_neither_tokens_nor_identity():
    names = (
        "Status X-Status X-Keywords X-UID X-IMAPbase X-Mozilla-Status X-Gmail-Labels X-Spam-Flag X-Bogosity"
    )
    added = "".join(f"{name}: Spam\n" for name in names.split()).encode()
    for marked in (added + HAM, HAM.replace(b"\n\n", b"\n" + added + b"\n", 1)):
        assert fields.extract(marked, identify=True) == fields.extract(HAM, identify=True)


def test_a_message_over_the_size_cap_keeps_its_identity_when_headers_are_added():
    huge = b"Content-Type: application/zip\n\n" + b"x" * mime.MAX_MESSAGE_BYTES
    assert fields.extract(huge, identify=True) == fields.extract(b"Status: RO\n" + huge, identify=True)


def test_a_spamassassin_report_is_unwrapped_only_for_learning():
    report = (
        b'Content-Type: multipart/mixed; boundary="b"\n\n--b\n\nSpam detection software\n'
        b"--b\nContent-Type: message/rfc822; x-spam-type=original\n\n%s\n--b--\n" % HAM
    )
    assert fields.extract(report, identify=True) == fields.extract(HAM, identify=True)
    assert "detection" in tokens_of(report)


def test_parts_depth_and_tokens_are_capped():
    multipart = b"Content-Type: multipart/mixed; boundary=b%d\n\n"
    wide = multipart % 0 + b"".join(b"--b0\n\npart %d\n" % part for part in range(10_000))
    deep = b"".join(multipart % level + b"--b%d\n" % level for level in range(10_000))
    assert [text for _, text in our_leaves(wide)] == [b"part %d" % part for part in range(mime.MAX_PARTS)]
    assert our_leaves(deep)[0][1].startswith(b"--b%d\n" % mime.MAX_DEPTH)
    long = tokens_of(b"\nfirst " + b" ".join(b"%d" % number for number in range(30_000)) + b" last")
    assert {"first", "last"} <= set(long)
    assert len(long) < 20_000


@pytest.mark.parametrize(
    "tail", [b"<font>" * 100_000, b"<a " * 100_000, b"<style" * 100_000, b"&#" + b"9" * 5000]
)
def test_hostile_html_is_read(tail):
    assert "needle" in tokens_of(b"Content-Type: text/html\n\nneedle " + tail)


@fuzz
@given(st.lists(mail_like, min_size=1, max_size=3))
def test_any_bytes_give_printable_tokens_whatever_else_is_in_the_batch(messages):
    extracts = [fields.extract(message, identify=True) for message in messages]
    alone = [terms_of([item], 2).pack()[0] for item in extracts]
    assert terms_of(extracts, 2).pack() == alone
    assert not any(
        character < " " or "\x7f" <= character <= "\x9f" for character in "".join(tokens_of(messages[0]))
    )


def _leaf(text, encoding):
    part = EmailMessage()
    part.set_content(text, cte=encoding)
    return part


def _container(children, attached):
    part = EmailMessage()
    if attached:
        part.set_content(children[0])
    else:
        part.make_mixed()
        part.set_payload(children)
    return part


_texts = st.text(st.sampled_from("ab -=\né发"), max_size=30)
_trees = st.recursive(
    st.builds(_leaf, _texts, st.sampled_from(["8bit", "base64", "quoted-printable"])),
    lambda parts: st.builds(_container, st.lists(parts, min_size=1, max_size=3), st.booleans()),
    max_leaves=5,
)


@fuzz
@given(_trees)
def test_generated_trees_split_as_python_splits_them(tree):
    message = tree.as_bytes()
    assert our_leaves(message) == pythons_leaves(message)


@needs_data
def test_awkward_mail_gives_its_expected_text():
    with open(DATA / "awkward-mail" / "expected.tsv", encoding="utf-8") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            found = texts((DATA / "awkward-mail" / row["file"]).read_bytes())
            assert row["text"] in found["subject"] + found["body"], row["file"]


@needs_data
def test_every_mime_sample_is_read():
    messages = list(read_messages(DATA / "mime"))
    assert len(messages) == len(list((DATA / "mime").glob("*.eml")))
    assert all(map(tokens_of, messages))


@needs_data
@pytest.mark.parametrize("name", ["spamassassin", "ccert-6k"])
def test_every_corpus_message_is_read_as_python_reads_it(name):
    with tarfile.open(DATA / "mail" / f"{name}.tar.xz") as archive:
        files = {m.name.split("/", 1)[1]: archive.extractfile(m).read() for m in archive if m.isfile()}
    messages = [files[line.split()[1]] for line in files["index"].decode().splitlines()]
    assert all(any(fields.extract(message).texts) for message in messages)
    pairs = [
        (our_leaves(message), theirs) for message in messages[::4] if (theirs := pythons_leaves(message))
    ]
    assert len(pairs) > 500
    # The few that differ are malformed in ways that Python doesn't report.
    assert sum(ours != theirs for ours, theirs in pairs) <= len(pairs) // 200


def test_reading_leaves_no_cycles_to_pile_up_in_a_server():
    message = b"Content-Type: multipart/mixed; boundary=b\n\n--b\n\none\n--b\n\ntwo\n--b--\n"
    gc.collect()
    gc.disable()
    try:
        for _ in range(2000):
            assert len(mime.leaves(mime.parse(message))) == 2
        assert gc.collect() < 2000  # other threads may leave a few
    finally:
        gc.enable()
