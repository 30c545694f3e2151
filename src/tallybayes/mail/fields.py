"""A message reduced to the few texts that are tokenized, and to an identity."""

import datetime
import re
from contextlib import suppress
from typing import NamedTuple

from tallybayes.mail import mime, senders
from tallybayes.mail.charsets import decode_header, header_label, to_utf8
from tallybayes.mail.letters import unmasked, without_invisible
from tallybayes.mail.markup import Page, read_html

MAX_ENCODED_BYTES = 4 << 20  # of text parts as they are sent, HTML included, in one message
MAX_FIELD_BYTES = 1 << 10
# Both ends of a long text are kept, so that padding at either can't push the rest out.
BODY_START_BYTES = 5 << 10
BODY_END_BYTES = 1 << 10
MAX_LINK_HOSTS = 20

# The tokenizer cuts the text fields. The others come as whole tokens.
TEXT_FIELDS = (
    "subject",
    "from",
    "to",
    "route",
    "mailer",
    "subject-shape",
    "header-shape",
    "link",
    "part",
    "body",
    "body-shape",
    "opening",
    "alt",
    "hidden",
)
WHOLE_FIELDS = ("sender", "form", "host", "auth", "trick")
GTUBE = b"XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"

# Only headers that a sender or a relay writes are read. A list of what to leave out would miss the next
# filter or mail client, whose verdict would then be learnt as evidence.
_FROM = b"from reply-to sender organization list-id".split()
_TO = b"to cc".split()
_MAILER = b"""x-mailer user-agent x-mimeole x-priority x-msmail-priority importance x-accept-language
    mime-version content-type content-transfer-encoding content-disposition precedence""".split()
_SHAPED = b"message-id date from to".split()
_IDENTIFYING = b"message-id date from to subject".split()
_IDENTIFYING_BYTES = 8 << 20  # far below the cap on size, where added headers would move the cut

_RELAY = re.compile(rb"\n[Rr](?i:eceived):([^;\n]*+(?:\n[ \t][^;\n]*+)*)")  # without its date
_LINK_HOST = re.compile(rb"://(?:[^\s/@<>\"']{1,100}+@)?([\w.%\x80-\xff-]{1,100}+)")
_OPENING_BYTES = 300
_LOWER_CASE = bytes(range(ord("a"), ord("z") + 1))
_ID_HOST = re.compile(rb"@([\w.-]{1,100})")
_TIME_ZONE = re.compile(rb":\d\d\s+([+-]?\w{1,5})")
_SOFT_BREAK = re.compile(rb"(?<!\n--) \r?\n")  # a signature's separator ends in a space too
_MUCH_HIDDEN_BYTES = 300  # more than the preview line that newsletters hide
_DATE = re.compile(rb"(\d\d?)\s+([a-z]{3})\s+(\d{4})")
_MONTHS = b"jan feb mar apr may jun jul aug sep oct nov dec".split()
_EPOCH = datetime.date(1970, 1, 1)
_QUOTED_FROM = re.compile(rb"\n>++From ")

# The tokenizer drops case and punctuation, which tell a lot. A shape spells them in letters:
# "FREE $50!" is "uuuu d99x".
_SHAPE_OF = {
    bytes(range(ord("a"), ord("z") + 1)): b"a",
    bytes(range(ord("A"), ord("Z") + 1)): b"u",
    b"0123456789": b"9",
    bytes(range(128, 256)): b"h",
    b"!": b"x",
    b"$": b"d",
    b"%": b"p",
    b"*": b"s",
    b".": b"o",
    b",": b"c",
    b":": b"n",
    b"-_": b"m",
    b"=+": b"e",
    b"@": b"t",
    b"?": b"q",
    b"\"'": b"y",
    b"<>": b"l",
    b"()": b"b",
    b"[]": b"r",
    b"#&/": b"z",
}
_SHAPES = bytes.maketrans(b"".join(_SHAPE_OF), b"".join(to * len(group) for group, to in _SHAPE_OF.items()))


class Extract(NamedTuple):
    """All that the filter needs of a message."""

    source: str
    identity: bytes
    """Empty unless it was asked for."""
    day: int
    """When it arrived, in days since 1970. 0 if that is unknown, or the identity was not asked for."""
    texts: list[bytes]
    """UTF-8, one for each of TEXT_FIELDS."""
    whole: list[str]
    """Tokens with spaces between, one run for each of WHOLE_FIELDS."""
    is_test: bool
    """Whether it holds the GTUBE string, which every spam filter calls spam."""
    folder: str = ""
    """As in `mailboxes.FiledMessage`."""


def extract(message: bytes, source: str = "", identify: bool = False, folder: str = "") -> Extract:
    """Reduce a message.

    `identify` is for learning. Only then is a wrapper removed, or spam could hide outside a forged one.
    """
    entity = mime.parse(message)
    if not identify:
        return Extract(source, b"", 0, *_fields(entity), folder)
    entity = mime.unwrapped(entity)
    return Extract(source, _identity(entity), _arrival_day(entity), *_fields(entity), folder)


def _fields(message: mime.Entity) -> tuple[list[bytes], list[str], bool]:
    subject = message.named.get(b"subject", b"")[:MAX_FIELD_BYTES]
    parts = mime.leaves(message)
    page, charset = _page(parts, header_label(subject))
    tricks = []
    subject = without_invisible(decode_header(subject, charset))
    sender = without_invisible(decode_header(_values(message, _FROM), charset))
    body = _ends(page.visible)
    shown = [subject, sender, body]
    plain = list(map(unmasked, shown))
    if plain != shown:
        tricks.append(b"look-alike-letters")
    if page.hidden:
        tricks.append(b"hidden-text" if len(page.hidden) < _MUCH_HIDDEN_BYTES else b"much-hidden-text")
    hosts = list(dict.fromkeys(_LINK_HOST.findall(page.attributes + b" " + page.visible)))
    texts = [
        plain[0],
        plain[1],
        decode_header(_values(message, _TO), charset),
        b" ".join(_RELAY.findall(message.head))[:MAX_FIELD_BYTES],
        _values(message, _MAILER),
        subject.translate(_SHAPES),
        _values(message, _SHAPED).translate(_SHAPES),
        b" ".join(hosts)[:MAX_FIELD_BYTES],
        b" ".join([b"%s %s %s" % part[:3] for part in parts])[:MAX_FIELD_BYTES],
        plain[2],
        body[:MAX_FIELD_BYTES].translate(_SHAPES, _LOWER_CASE),
        plain[2][:_OPENING_BYTES],
        page.labels[:MAX_FIELD_BYTES],
        page.hidden[:MAX_FIELD_BYTES],
    ]
    addresses = _addresses(message, charset, tricks) + _origin(message)
    form = [
        b"reply" if subject.lstrip()[:3].lower() == b"re:" else b"no-reply",
        b"quotes" if b"\n>" in page.visible else b"no-quotes",
        *filter(message.named.__contains__, (b"in-reply-to", b"references")),
    ]
    sites = _link_sites(hosts, page, tricks)
    results = senders.authentication(message.head) if b"authentication-results" in message.named else []
    whole = _printable(b"\n".join(map(b" ".join, (addresses, form, sites, results, tricks)))).split("\n")
    return texts, whole, GTUBE in page.visible


def _printable(tokens: bytes) -> str:
    if tokens.isascii():
        return tokens.decode()
    return "".join(c for c in tokens.decode(errors="replace") if c.isprintable() or c == "\n")


def _page(parts: list[mime.Part], charset: bytes) -> tuple[Page, bytes]:
    """Join the text parts that a reader is shown, attachments last. Also return the first charset named."""
    pages = []
    budget = MAX_ENCODED_BYTES
    for part in sorted(parts, key=lambda part: part.attached) if len(parts) > 1 else parts:
        if part.media_type.startswith(b"text/") and not part.superseded and budget > 0:
            text = to_utf8(part.content(budget), part.charset, charset)
            budget -= len(part.body)
            charset = charset or part.charset
            if part.media_type == b"text/html":
                pages.append(read_html(text))
            else:
                pages.append(Page(_SOFT_BREAK.sub(b"", text) if part.deletes_spaces else text))
    if len(pages) == 1:
        return pages[0], charset
    return Page.joined(pages), charset


def _ends(text: bytes) -> bytes:
    """Keep the start and the end of a long text, after dropping what a reader doesn't notice."""
    text = without_invisible(text).strip()
    if len(text) <= BODY_START_BYTES + BODY_END_BYTES:
        return text
    text = b" ".join(text.split())
    return text[:BODY_START_BYTES] + b" " + text[BODY_START_BYTES:][-BODY_END_BYTES:]


def _addresses(message: mime.Entity, charset: bytes, tricks: list[bytes]) -> list[bytes]:
    """List the sender's address, domain and site, and the reply address. Add any deceit to `tricks`."""
    name, address, domain = senders.mailbox(message.named.get(b"from", b"")[:MAX_FIELD_BYTES])
    if not address:
        return []
    site = senders.site(domain)
    found = [address, domain, site]
    if ord(".") in (name := decode_header(name, charset)) and senders.names_another_site(name, domain):
        tricks.append(b"name-shows-another-site")
    if senders.is_look_alike(domain):
        tricks.append(b"look-alike-sender")
    if reply_to := message.named.get(b"reply-to"):
        _, address, domain = senders.mailbox(reply_to[:MAX_FIELD_BYTES])
        if address and senders.site(domain) != site:
            found.append(address)
            tricks.append(b"reply-to-another-site")
    return found


def _origin(message: mime.Entity) -> list[bytes]:
    """List the host that made the Message-ID, and the sender's time zone."""
    host = _ID_HOST.search(message.named.get(b"message-id", b""), 0, MAX_FIELD_BYTES)
    zone = _TIME_ZONE.search(message.named.get(b"date", b""), 0, MAX_FIELD_BYTES)
    return [
        b"id=" + (host[1].lower() if host else b"none"),
        b"zone=" + (zone[1].lower() if zone else b"none"),
    ]


def _link_sites(hosts: list[bytes], page: Page, tricks: list[bytes]) -> list[bytes]:
    """List the links' hosts and sites. Add any deceit to `tricks`."""
    if not hosts:
        return []
    found = [host.lower().rstrip(b".") for host in hosts[:MAX_LINK_HOSTS]]
    if any(map(senders.is_look_alike, found)):
        tricks.append(b"look-alike-link")
    for attributes, text in page.anchors:
        target = _LINK_HOST.search(attributes, max(attributes.find(b"href"), 0))
        if target and senders.names_another_site(text, target[1]):
            tricks.append(b"link-shows-another-site")
            break
    return found + list(map(senders.site, found))


def _arrival_day(message: mime.Entity) -> int:
    # The newest relay's stamp comes first, since spam lies in its Date.
    for value in (message.named.get(b"received", b"").rpartition(b";")[2], message.named.get(b"date", b"")):
        if found := _DATE.search(value[:100].lower()):
            with suppress(ValueError):
                arrival = datetime.date(int(found[3]), _MONTHS.index(found[2]) + 1, int(found[1]))
                return max((arrival - _EPOCH).days, 0)
    return 0


def _values(message: mime.Entity, names: list[bytes]) -> bytes:
    return b" ; ".join(filter(None, map(message.named.get, names)))[:MAX_FIELD_BYTES]


def _identity(message: mime.Entity) -> bytes:
    """A digest that survives added headers, other line ends and a stay in an mbox.

    Stores hold these, so changing the recipe would leave their messages impossible to forget.
    """
    import hashlib  # here, because `filter` has no use for it

    headers = b"\n".join([b" ".join(message.named.get(name, b"").split()) for name in _IDENTIFYING])
    body = _QUOTED_FROM.sub(b"\nFrom ", b"\n" + message.body).strip()[:_IDENTIFYING_BYTES]
    return hashlib.sha256(headers + b"\n\n" + body).digest()[:16]
