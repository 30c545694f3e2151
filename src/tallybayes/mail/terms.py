"""The terms of a batch of messages, sorted into views and hashed to 32-bit slots."""

import zlib
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from tallybayes.mail.fields import TEXT_FIELDS, WHOLE_FIELDS, Extract
from tallybayes.tally.term_counts import spell
from tallybayes.tokens.terms import PRESENCE, Bag, TermSpace, bag_of
from tallybayes.tokens.tokenizer import Spans, Tokens, given_tokens, tokenize

# The version of the rules by which a message gives terms. A store records each message's. Raise it
# with any change to VIEWS, or to a salt.
RULES = 2


class View(NamedTuple):
    """One field, read as single tokens or as runs of `length` tokens."""

    field: str
    length: int
    since: int
    """The first version of the rules that has it."""

    @property
    def name(self) -> str:
        return f"{self.field} {('words', 'pairs', 'triples')[self.length - 1]}"


def _views(length: int, since: int, fields: str) -> list[View]:
    return [View(field, length, since) for field in fields.split()]


_TEXT_VIEWS = (
    _views(1, 1, "subject from subject-shape header-shape link part body")
    + _views(1, 2, "body-shape alt hidden"),
    _views(2, 1, "subject to route mailer subject-shape body") + _views(2, 2, "opening"),
    _views(3, 2, "route"),
)
_WHOLE_VIEWS = [View(field, 1, 2) for field in WHOLE_FIELDS]
VIEWS = tuple(chain(*_TEXT_VIEWS, _WHOLE_VIEWS))

_SPACES = {length: TermSpace(length, length, (PRESENCE,)) for length in (1, 2, 3)}
_PLACES = [np.array([TEXT_FIELDS.index(view.field) for view in views]) for views in _TEXT_VIEWS]
_SLOT_SHIFT = np.uint64(32)


def _salts(fields: Sequence[str]) -> np.ndarray:
    """Return what is mixed into each field's keys, so that a word in the subject is not that word in the body."""
    return np.array([zlib.crc32(field.encode()) * 0x2_0000_0002 % 2**64 for field in fields], np.uint64)


_TEXT_SALTS = _salts(TEXT_FIELDS)
_WHOLE_SALTS = _salts(WHOLE_FIELDS)


class Terms(NamedTuple):
    """The distinct terms of each view of each message, message after message."""

    sizes: np.ndarray
    """Messages × views: how many terms each has."""
    slots: np.ndarray
    """uint32: where the store counts each term."""

    @classmethod
    def unpack(cls, records: Sequence[bytes]) -> Terms:
        """Undo `pack`."""
        sizes = np.frombuffer(b"".join([record[:SIZES_BYTES] for record in records]), "<u4")
        slots = np.frombuffer(b"".join([record[SIZES_BYTES:] for record in records]), "<u4")
        return cls(sizes.reshape(-1, len(VIEWS)).astype(np.int64), slots.astype(np.uint32, copy=False))

    def pack(self) -> list[bytes]:
        """Return each message's sizes and slots, as the store keeps them."""
        sizes = self.sizes.astype("<u4")
        slots = self.slots.astype("<u4", copy=False).tobytes()
        bounds = pairwise([0, *(4 * self.sizes.sum(axis=1).cumsum()).tolist()])
        return [row.tobytes() + slots[start:end] for row, (start, end) in zip(sizes, bounds, strict=True)]


SIZES_BYTES = 4 * len(VIEWS)


def terms_of(extracts: Sequence[Extract], tokenizer: int) -> Terms:
    """Find the messages' terms, with one version of the tokenizer."""
    bags = _bags(extracts, tokenizer)
    sizes = np.hstack([(bag.indptr[1:] - bag.indptr[:-1]).reshape(len(extracts), -1) for bag in bags])
    pieces = []
    for bag in bags:
        slots = (bag.keys >> _SLOT_SHIFT).astype(np.uint32).take(bag.terms)
        bounds = bag.indptr[:: (len(bag.indptr) - 1) // len(extracts)].tolist()
        pieces.append([slots[start:end] for start, end in pairwise(bounds)])
    return Terms(sizes, np.concatenate(list(chain.from_iterable(zip(*pieces, strict=True)))))


def spellings(extract: Extract, tokenizer: int) -> list[str]:
    """Spell one message's terms, each with its field in front unless that is the body."""
    bags = _bags([extract], tokenizer)
    words = chain.from_iterable(spell(bag.spellings[bag.terms], bag.text) for bag in bags)
    tags = ["" if view.field == "body" else f"{view.field}:" for view in VIEWS]
    owners = np.arange(len(VIEWS)).repeat(np.concatenate([np.diff(bag.indptr) for bag in bags]))
    return [tags[owner] + word for owner, word in zip(owners.tolist(), words, strict=True)]


def _bags(extracts: Sequence[Extract], tokenizer: int) -> list[Bag]:
    """Make a bag for each group of views, with a row for each of those views of each message."""
    texts = list(chain.from_iterable([extract.texts for extract in extracts]))
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    ends = lengths.cumsum()
    tokens = tokenize(Spans(np.frombuffer(b"".join(texts), np.uint8), ends - lengths, ends), tokenizer)
    _salt(tokens, _TEXT_SALTS)
    rows = tokens.rows.reshape(len(extracts), len(TEXT_FIELDS), 2)
    bags = [
        bag_of(tokens._replace(rows=rows.take(places, axis=1).reshape(-1, 2)), _SPACES[views[0].length])
        for views, places in zip(_TEXT_VIEWS, _PLACES, strict=True)
    ]
    whole = given_tokens([run.split() for extract in extracts for run in extract.whole])
    _salt(whole, _WHOLE_SALTS)
    return [*bags, bag_of(whole, _SPACES[1])]


def _salt(tokens: Tokens, salts: np.ndarray) -> None:
    # Rows that had to be folded whole have their tokens at the end, so go through them as they lie.
    order = (tokens.rows[:, 0] + tokens.rows[:, 1]).argsort()
    bounds = np.concatenate([[0], tokens.rows[order[1:], 0], [len(tokens.keys)]])
    np.bitwise_xor(tokens.keys, salts[order % len(salts)].repeat(bounds[1:] - bounds[:-1]), out=tokens.keys)
