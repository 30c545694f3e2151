"""The two labelled mail corpora, as the benchmarks use them, and generated mail for timing."""

import functools
import re
import tarfile
from email.utils import mktime_tz, parsedate_tz

import numpy as np

from benchmarks.inputs import DATA, REPLACED_SHARE, ZIPF_EXPONENT

CORPORA = ("spamassassin", "ccert-6k")

Labelled = list[tuple[bytes, bool]]  # each message, and whether it is spam


@functools.cache
def load(name: str) -> Labelled:
    """The corpus in the order of its index."""
    with tarfile.open(DATA / "mail" / f"{name}.tar.xz") as archive:
        files = {m.name.split("/", 1)[1]: archive.extractfile(m).read() for m in archive if m.isfile()}
    rows = map(str.split, files["index"].decode().splitlines())
    return [(files[path], label == "spam") for label, path in rows]


def for_accuracy(name: str) -> Labelled:
    """ccert-6k's headers give the label away and its spam repeats: keep subjects and distinct bodies."""
    if name != "ccert-6k":
        return load(name)
    distinct = {}
    for message, spam in load(name):
        head, _, body = message.replace(b"\r\n", b"\n").partition(b"\n\n")
        subject = b"Subject:" + _field(head, b"Subject")
        cut = subject + b"\nContent-Type: text/plain; charset=gb2312\n\n" + body
        distinct.setdefault(b"".join(body.split()), (cut, spam))
    return list(distinct.values())


def halves(corpus: Labelled) -> tuple[Labelled, Labelled]:
    """What is learnt, and what is checked."""
    return corpus[: len(corpus) // 2], corpus[len(corpus) // 2 :]


def arrival(message: bytes) -> float:
    """Return when it came, by the newest Received field, since spam lies in its Date."""
    head = message.partition(b"\n\n")[0]
    stamps = (_field(head, b"Received").rpartition(b";")[2], _field(head, b"Date"))
    dates = filter(None, (parsedate_tz(stamp.decode("latin-1")) for stamp in stamps))
    return next(map(mktime_tz, dates), 0)


def by_date(corpus: Labelled) -> Labelled:
    return sorted(corpus, key=lambda row: arrival(row[0]))


def generate(count: int, seed: int = 0) -> Labelled:
    """Distinct messages: real ones, with a share of their words replaced from a long Zipf tail."""
    random = np.random.default_rng(seed)
    originals = [row for name in CORPORA for row in load(name)]
    generated = []
    for number in range(count):
        message, spam = originals[random.integers(len(originals))]
        head, blank, body = message.partition(b"\n\n")
        words = body.split(b" ")
        places = (random.random(len(words)) < REPLACED_SHARE).nonzero()[0]
        for place, rank in zip(places, random.zipf(ZIPF_EXPONENT, len(places)), strict=True):
            if words[place].isalpha():  # so that markup and boundaries stay whole
                words[place] = np.base_repr(rank, 36).lower().encode()
        head = (
            re.sub(rb"(?im)^Message-ID:.*\n?", b"", head).rstrip()
            + b"\nMessage-ID: <%d@example.org>" % number
        )
        generated.append((head + blank + b" ".join(words), spam))
    return generated


def _field(head: bytes, name: bytes) -> bytes:
    found = re.search(rb"(?im)^%s:(.*(?:\n[ \t].*)*)" % name, head)
    return found[1] if found else b""
