"""Today's mail: what a reader sees, who sent it, and what the receiving server found."""

import codecs

import pytest
from mail.support import SPAM, numbered

from tallybayes.mail import SpamFilter, tokens_of
from tallybayes.mail.fields import GTUBE

HTML = b"Content-Type: text/html; charset=utf-8\n\n"
PROSE = b" ".join(b"agenda%d" % number for number in range(800))


def tagged(message, field):
    return {token.partition(":")[2] for token in tokens_of(message) if token.startswith(f"{field}:")}


def body_words(message):
    return {token for token in tokens_of(message) if ":" not in token and " " not in token}


HIDING_PLACES = [
    b'<div style="display:none">%s</div>',
    b"<DIV STYLE='DISPLAY :\n NONE !important'><div>x</div><p>%s</DIV>",
    b'<div style="display:&#110;one">%s</div>',
    b'<div style="display:/**/none">%s</div>',
    b"<div hidden>%s</div>",
    b'<span style="visibility:hidden">%s</span>',
    b'<span style="font-size:0">%s</span>',
    b'<span style="font: 1px/1px Arial">%s</span>',
    b'<span style="opacity: 0.0">%s</span>',
    b'<span style="color:transparent">%s</span>',
    b'<div style="max-height:0;overflow:hidden">%s</div>',
    b'<div style="position:absolute;left:-9999px">%s</div>',
    b"<font color=white>%s</font>",
    b'<table bgcolor="#123456"><tr><td style="color: rgb(18, 52, 88)">%s</table>',
    b'<div style="background:#000">%s</div>',
    b'<style>.a, .b {display: none}</style><div class="x b">%s</div>',
    b"<style>#a{color:#fff}</style><div id=a>%s</div>",
]


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_hidden_text_is_evidence_of_its_own_and_pushes_nothing_out(place):
    message = HTML + place % PROSE + b"<p>cheap pills</p>" + place % PROSE
    assert body_words(message) == {"cheap", "pills"}
    assert "agenda1" in tagged(message, "hidden")
    assert tagged(message, "trick") == {"much-hidden-text"}


@pytest.mark.parametrize(
    "html",
    [
        b'<td style="font-size:0"><div style="font-size:14px">seen</div></td>',
        b'<div style="visibility:hidden"><b style="visibility:visible">seen</b></div>',
        b'<td bgcolor="navy"><font color="#ffffff">seen</font></td>',
        b'<td background="a.png"><font color="#ffffff">seen</font></td>',
        b"<style>@media (max-width: 9px) {.a {display:none}}</style><p class=a>seen</p>",
        b'<img style="display:none"><p style="display:none"><p>seen',
        b"<!-->seen",
        b"<style-x>seen</style-x>",
        b'<b title="a>b">seen</b>',
        b'<b title="<!--">seen</b>',
        b'se<span style="display:none">-</span>en',
        b"<style>" + b"p {color: red} " * 18_000 + b"</style>seen",
        b"<title>" + PROSE + b"</title>seen",
        b"&zwnj;&nbsp;" * 1400 + b"seen" + b"&#8203;&#847;&#8199;" * 1400,
    ],
    ids=lambda html: html[:40].decode(),
)
def test_what_a_reader_sees_is_read(html):
    assert body_words(HTML + html) == {"seen"}


def test_the_alternative_that_is_shown_decides_and_attachments_come_last():
    def multipart(kind, *parts):
        return b"Content-Type: multipart/%s; boundary=b\n\n" % kind + b"".join(
            b"--b\n%s\n" % p for p in parts
        )

    assert body_words(multipart(b"alternative", b"\n" + PROSE, HTML + b"pills")) == {"pills"}
    assert body_words(multipart(b"alternative", b"\npills", HTML)) == {"pills"}
    attached = b"Content-Disposition: attachment\n\n" + PROSE
    assert "pills" in body_words(multipart(b"mixed", attached, b"\npills", attached))


def test_hiding_good_prose_never_helps_spam(trained):
    def page(hidden):
        return HTML + b"<div hidden>%s</div>%s" % (hidden, SPAM.partition(b"\n\n")[2])

    trained.learn([b"Message-ID: %d\n%s<p hidden>agenda</p>" % (n, HTML) for n in range(12)], spam=False)
    assert trained.check(page(b"agenda")) == trained.check(page(b"qqqqqq"))


@pytest.mark.parametrize(
    ("message", "word"),
    [
        (b"Content-Transfer-Encoding: base64 (x)\n\ndmlhZ3Jh", "viagra"),
        (b"Content-Type: (c (d)) text/html\n\nvia<b></b>gra", "viagra"),
        (b"Content-Transfer-Encoding: quoted-printable\n\nvia= \ngra", "viagra"),
        (b'Content-Type: multipart/mixed; boundary*1="b)"; boundary*0="(a"\n\n--(ab)\n\nviagra', "viagra"),
        (
            b"Content-Type: text/plain; charset=utf-16\n\n"
            + codecs.BOM_UTF16_BE
            + "viagra".encode("utf-16-be"),
            "viagra",
        ),
        (b"Content-Type: text/plain; format=flowed; delsp=yes\n\nvia \ngra", "viagra"),
        ("\nvi\u0430gr\u0430".encode(), "viagra"),
        ("\nvia\u200bgra".encode(), "viagra"),
        ("\nсорока".encode(), "сорока"),
    ],
)
def test_text_is_decoded_as_the_standards_say(message, word):
    assert body_words(message) == {word}


def test_addresses_hosts_and_alt_texts_are_tokens():
    message = b"From: Bank <Service@bank.example.evil.example>\n" + HTML
    message += b'<a href="https://WWW.shop.co.uk/x"><img src=x alt="Cheap pills"></a>'
    assert tagged(message, "sender") >= {"service@bank.example.evil.example", "evil.example"}
    assert "bank.example" not in tagged(message, "sender")
    assert tagged(message, "host") == {"www.shop.co.uk", "shop.co.uk"}
    assert tagged(message, "alt") == {"cheap", "pills"}


@pytest.mark.parametrize(
    ("message", "tricks"),
    [
        (b'From: "service@bank.example" <a@evil.example>\n\n', {"name-shows-another-site"}),
        (b'From: "PayFriend.com" <a@evil.example>\n\n', {"name-shows-another-site"}),
        (b'From: "bank.example" <a@mail.bank.example>\n\n', set()),
        (b"From: J.Smith <a@work.example>\n\n", set()),
        (b"From: a@bank.example\nReply-To: b@evil.example\n\n", {"reply-to-another-site"}),
        (b"From: a@xn--bnk-6cd.example\n\n", {"look-alike-sender"}),
        ("Subject: P\u0430yFriend\n\n".encode(), {"look-alike-letters"}),
        ("Subject: Привет, John\n\n".encode(), set()),
        (HTML + b'<a href="http://evil.example"><b>www.bank.example</b></a>', {"link-shows-another-site"}),
        (
            HTML + b'<a href="http://bank.example@evil.example">https://bank.example</a>',
            {"link-shows-another-site"},
        ),
        (HTML + b'<a href="http://login.bank.example/">bank.example</a>', set()),
        (HTML + b'<a href="http://bank.example/">Click here. Or notes.txt</a>', set()),
        (HTML + b'<a href="http://xn--bnk-6cd.example/">here</a>', {"look-alike-link"}),
    ],
)
def test_deceit_is_noticed_and_honest_mail_is_not_accused(message, tricks):
    assert tagged(message, "trick") == tricks


BORDER = b"Received: from out.sender.example (out.sender.example [192.0.2.7])\n\tby mx.example.org; date\n"
EARLIER = b"Received: from a.sender.example ([192.0.2.8]) by out.sender.example; date\n"
LOCAL = b"Received: from mx.example.org by imap.example.org with LMTP id 1; date\n"
INNER = b"Received: from a.example.org (2001:db8::1) by b.example.org (2001:db8::2); date\n"
FAIL = b"Authentication-Results: mx.example.org;\n\tspf=fail (dkim=pass; dmarc=pass) smtp.mailfrom=a\n"
PASS = b"Authentication-Results: mx.example.org; spf=pass; dkim=pass\n"


@pytest.mark.parametrize(
    ("head", "results"),
    [
        (FAIL + BORDER + PASS, {"spf=fail"}),
        (LOCAL + FAIL + b"Authentication-Results: x; dkim=none\n" + BORDER, {"spf=fail", "dkim=none"}),
        (LOCAL + BORDER + FAIL + PASS, {"spf=fail"}),
        (INNER + b"Authentication-Results: spf=none (x); dmarc=fail\n" + BORDER, {"spf=none", "dmarc=fail"}),
        (BORDER + EARLIER + PASS, set()),
        (BORDER + PASS.replace(b"mx.example.org", b"mx.sender.example"), set()),
        (BORDER + b"Authentication-Results: spf=pass\n", set()),
        (
            b"Received: from [127.0.0.1] (x [192.0.2.7]) by mx.example.org\nAuthentication-Results: x; spf=pass\n",
            set(),
        ),
    ],
)
def test_only_the_receiving_servers_results_are_believed(head, results):
    assert tagged(head + b"\nbody", "auth") == results


def test_authentication_earns_its_weight_from_the_users_mail():
    def message(number, spam):
        return (FAIL if spam else PASS) + BORDER + numbered(number)

    with SpamFilter(":memory:") as telling, SpamFilter(":memory:") as untelling:
        for spam in (False, True):
            numbers = range(spam, 400, 2)
            telling.learn([message(number, spam) for number in numbers], spam=spam)
            untelling.learn([message(number, number % 4 < 2) for number in numbers], spam=spam)
        unseen = [[message(number, spam) for number in range(400, 420)] for spam in (False, True)]
        ham, spam = ([verdict.label for _, verdict in telling.check_many(messages)] for messages in unseen)
        assert (ham.count("ham"), spam.count("ham")) == (20, 0)
        assert spam.count("spam") > 10
        assert untelling.check(unseen[0][0]).score == pytest.approx(
            untelling.check(unseen[1][0]).score, abs=0.1
        )


def test_gtube_is_spam_even_to_an_empty_store():
    with SpamFilter(":memory:") as spam_filter:
        stamped = spam_filter.filter(b"Subject: test\n\n" + GTUBE)
        assert spam_filter.explain(b"\n" + GTUBE).verdict.is_spam
    assert b"Yes, score=1000.0 required=5.0 tests=GTUBE" in stamped
    assert b"X-Spam-Level: " + b"*" * 50 + b"\n" in stamped
