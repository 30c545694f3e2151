"""The words and word pairs of a batch of messages, tagged by field and hashed to 32-bit slots."""

import zlib
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from tallybayes.mail.fields import FIELDS, Extract
from tallybayes.tally.term_counts import spell
from tallybayes.tokens.terms import PRESENCE, Bag, TermSpace, bag_of
from tallybayes.tokens.tokenizer import Spans, tokenize

WORD_FIELDS = ("subject", "from", "subject-shape", "header-shape", "link", "part", "body")
PAIR_FIELDS = ("subject", "to", "route", "mailer", "subject-shape", "body")

_SPACES = [
    (TermSpace(length, length, (PRESENCE,)), fields, [FIELDS.index(field) for field in fields])
    for length, fields in ((1, WORD_FIELDS), (2, PAIR_FIELDS))
]
# Mixed into the keys, so that a word in the subject is not that word in the body.
_SALTS = np.array([zlib.crc32(field.encode()) * 0x2_0000_0002 % 2**64 for field in FIELDS], np.uint64)


class Terms(NamedTuple):
    """A bag with a row for each of `fields` in each message."""

    fields: tuple[str, ...]
    bag: Bag
    slots: np.ndarray  # uint32: where the store counts each of the bag's columns

    def spelt(self) -> list[str]:
        """Each cell as text, with its field in front unless that is the body."""
        words = spell(self.bag.spellings[self.bag.terms], self.bag.text)
        rows = np.repeat(np.arange(len(self.bag.indptr) - 1), np.diff(self.bag.indptr))
        tags = ["" if field == "body" else f"{field}:" for field in self.fields]
        return [tags[row % len(tags)] + word for row, word in zip(rows.tolist(), words, strict=True)]


def terms_of(extracts: Sequence[Extract]) -> list[Terms]:
    """The words, and the pairs."""
    texts = list(chain.from_iterable([extract.texts for extract in extracts]))
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    ends = lengths.cumsum()
    tokens = tokenize(Spans(np.frombuffer(b"".join(texts), np.uint8), ends - lengths, ends))
    # Rows that had to be folded whole have their tokens at the end, so go through them as they lie.
    order = (tokens.rows[:, 0] + tokens.rows[:, 1]).argsort()
    bounds = np.concatenate([[0], tokens.rows[order[1:], 0], [len(tokens.keys)]])
    np.bitwise_xor(tokens.keys, _SALTS[order % len(FIELDS)].repeat(bounds[1:] - bounds[:-1]), out=tokens.keys)
    rows = tokens.rows.reshape(len(extracts), len(FIELDS), 2)
    found = []
    for space, fields, places in _SPACES:
        bag = bag_of(tokens._replace(rows=rows.take(places, axis=1).reshape(-1, 2)), space)
        found.append(Terms(fields, bag, (bag.keys >> np.uint64(32)).astype(np.uint32)))
    return found


def slots_by_message(batch: list[Terms]) -> list[bytes]:
    """Each message's slots, as the store keeps them."""
    pieces = []
    for fields, bag, slots in batch:
        packed = slots.take(bag.terms).astype("<u4", copy=False).tobytes()
        pieces.append(
            [packed[start:end] for start, end in pairwise((4 * bag.indptr[:: len(fields)]).tolist())]
        )
    return list(map(b"".join, zip(*pieces, strict=True)))
