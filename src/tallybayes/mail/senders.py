"""Who a message is from: its addresses and domains, and what the receiving server found of them."""

import functools
import re
from contextlib import suppress

from tallybayes.mail import mime
from tallybayes.mail.letters import unmasked

_DOMAIN = rb"(?:[a-z0-9\x80-\xff-]{1,63}+\.){1,20}[a-z\x80-\xff][a-z0-9\x80-\xff-]{1,62}+"
_ADDRESS = re.compile(rb"(?<![\w.+=-])([\w.+=-]{1,64}+)@(%s)" % _DOMAIN)
# A bare name is taken for a domain only with a well-known ending, as "J.Smith" and "notes.txt" are none.
_SHOWN_DOMAIN = re.compile(
    rb"(?:://|@|\b(?=www\.))(%s)|(?<![\w.-])((?:[a-z0-9-]{1,63}+\.){1,20}(?:com|net|org|gov|edu|example|[a-z]{2}))"
    rb"(?![\w-]|\.\w)" % _DOMAIN
)
_SECOND_LEVELS = frozenset(b"ac co com edu go gov ne net or org".split())

_TRACE_FIELD = re.compile(rb"\n(received|authentication-results):([^\n]*+(?:\n[ \t][^\n]*+)*)")
_HOP = re.compile(rb"\s*+(?:from\s++(\S*+)(.*?))?\bby\s++([\w.-]++)(.*)", re.S)
_IP_ADDRESS = re.compile(rb"[\[(](?:ipv6:)?([0-9a-f]*+[.:][0-9a-f.:]++)[\])]")
_PRIVATE_ADDRESS = re.compile(rb"127\.|10\.|192\.168\.|172\.(?:1[6-9]|2\d|3[01])\.|::1\Z|f[cde][0-9a-f]{2}:")
_LOCAL_DELIVERY = re.compile(rb"\bwith\s++(?:lmtp|local)")
_QUOTED = re.compile(rb'"[^"]*+"')
_RESULT = re.compile(rb"(?:\A|;)\s*+(spf|dkim|dmarc|arc|compauth)\s*+=\s*+([a-z]{1,12})\b")
_MAX_TRACE_BYTES = 2 << 10  # of one field


@functools.lru_cache(maxsize=4096)
def site(host: bytes) -> bytes:
    """Return the part of a host's name that someone registered, judging by its shape.

    Examples
    --------
    >>> site(b"bank.example.evil.example"), site(b"www.shop.co.uk")
    (b'evil.example', b'shop.co.uk')
    """
    labels = host.rsplit(b".", 3)
    country = len(labels) > 2 and len(labels[-1]) == 2 and labels[-2] in _SECOND_LEVELS
    return b".".join(labels[-3:] if country else labels[-2:])


def mailbox(value: bytes) -> tuple[bytes, bytes, bytes]:
    """Split an undecoded address field into its display name, address and domain. The last two may be empty."""
    name, bracket, rest = value.rpartition(b"<")
    if not bracket:
        rest, _, name = value.partition(b"(")
    address = _ADDRESS.search(rest.lower())
    return (name, address[0], address[2]) if address else (name, b"", b"")


def names_another_site(shown: bytes, host: bytes) -> bool | None:
    """Tell whether text shows a domain of another site than `host`'s. None if it shows no domain."""
    found = _SHOWN_DOMAIN.search(shown[:200].lower())
    return site(found[1] or found[2]) != site(host) if found else None


@functools.lru_cache(maxsize=4096)
def is_look_alike(host: bytes) -> bool:
    """Tell whether a host's name mixes Latin letters with their look-alikes, in Punycode or not."""
    if b"xn--" in host:
        with suppress(UnicodeError):
            host = host.decode("idna").encode()
    return unmasked(host) != host


def authentication(head: bytes) -> list[bytes]:
    """List the receiving server's results, such as b"dmarc=fail", given a header that has some.

    A sender can write this field too, so position decides (RFC 8601). The topmost fields are believed if
    only deliveries within the receiving site stand above them. Some servers write theirs just under their
    own Received field instead: that one field is believed if it bears their name.
    """
    hops: list[bytes] = []
    fields: list[bytes] = []
    for name, value in _TRACE_FIELD.findall(head.lower()):
        if name != b"received":
            fields.append(_QUOTED.sub(b"", mime.without_comments(value[:_MAX_TRACE_BYTES])))
        elif fields:
            break
        elif hops or not _is_internal(value[:_MAX_TRACE_BYTES]):
            hops.append(value[:_MAX_TRACE_BYTES])
    if hops and fields:
        fields = fields[:1] if _written_by_receiver(fields[0], hops) else []
    results: dict[bytes, list[bytes]] = {}
    for field in fields:
        new = [(method, result) for method, result in _RESULT.findall(field) if method not in results]
        for method, result in new:
            results.setdefault(method, []).append(method + b"=" + result)
    return [result for of_method in results.values() for result in of_method]


def _is_internal(received: bytes) -> bool:
    hop = _HOP.match(received)
    if hop is None:
        return False
    if hop[1] is None:
        return True
    addresses = _IP_ADDRESS.findall(hop[1] + hop[2])
    return all(map(_PRIVATE_ADDRESS.match, addresses)) if addresses else bool(_LOCAL_DELIVERY.search(hop[4]))


def _written_by_receiver(field: bytes, received: list[bytes]) -> bool:
    hops = [hop for hop in map(_HOP.match, received) if hop]
    if len(hops) < len(received):
        return False
    receiver = site(hops[0][3])
    senders = [site(hop[1] or receiver) for hop in hops]
    # Microsoft's servers give no name, and write the field above their first hop.
    author = (
        senders[-1] if _RESULT.match(field.lstrip(b";")) else site(b"".join(field.split(b";")[0].split()[:1]))
    )
    return {author, *senders[:-1], *(site(hop[3]) for hop in hops)} == {receiver}
