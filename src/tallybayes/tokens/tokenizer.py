"""The tokenizer: texts to tokens, with no Python object per token.

Text is folded (NFKC, then case). A word is a run of letters and digits with their combining marks.
Each emoji, currency sign and letter of a script written without spaces is a token by itself.

The rules have a version, which is a counting setting: a tally can forget a text only under the rules that it
was counted by. `characters` says how the versions differ.
"""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from tallybayes.errors import DataError
from tallybayes.tokens import characters, scan

VERSIONS = (1, 2)
LATEST_VERSION = VERSIONS[-1]
MAX_TEXT_BYTES = 256 << 20
_LONG_TEXT = 500  # characters
_UNLISTED_AT_ONCE = 1 << 16


class Spans(NamedTuple):
    """Texts as UTF-8: row i is `data[starts[i]:ends[i]]`. Kernels trust the bounds."""

    data: np.ndarray  # uint8, read-only
    starts: np.ndarray  # int64
    ends: np.ndarray  # int64

    @classmethod
    def of(cls, texts: Sequence[str]) -> Spans:
        if len(texts) > 8 and sum(map(str.__len__, texts[:: len(texts) // 8])) > 8 * _LONG_TEXT:
            # ASCII is encoded by copying, but one other character would slow all of a joined string.
            encoded = b"\0".join([*(str.encode(text, errors="surrogatepass") for text in texts), b""])
        else:  # one encoding costs far less than one for each text
            encoded = "\0".join([*texts, ""]).encode(errors="surrogatepass")
        data = np.frombuffer(encoded, np.uint8)
        ends = (data == 0).nonzero()[0]
        if len(ends) != len(texts):
            return cls.of([text.replace("\0", " ") for text in texts])
        starts = np.zeros(len(ends), np.int64)
        if len(ends) > 1:
            starts[1:] = ends[:-1] + 1
        return cls(data, starts, ends)

    def text(self, row: int) -> str:
        return self.data[self.starts[row] : self.ends[row]].tobytes().decode(errors="replace")


class Tokens(NamedTuple):
    """Token i is `text[starts[i]:starts[i + 1] - 1]`. A space follows each, so an n-gram is a slice too."""

    text: np.ndarray  # uint8
    starts: np.ndarray  # int64, one more than there are tokens
    keys: np.ndarray  # uint64
    rows: np.ndarray  # int64: each row's first token, and the one past its last

    def words(self, row: int) -> list[str]:
        starts = self.starts[self.rows[row, 0] : self.rows[row, 1] + 1].tolist()
        return [
            self.text[start : end - 1].tobytes().decode(errors="replace") for start, end in pairwise(starts)
        ]


def tokenize(spans: Spans, version: int = 1) -> Tokens:
    """Cut texts into tokens by one version of the rules."""
    tokens, needs_context = _scan(spans, version)
    if not len(needs_context):
        return tokens
    # The table folds a character at a time. Rows where that isn't enough are folded whole, and cut again.
    texts = [characters.fold(spans.text(row), version) for row in needs_context]
    folded, _ = _scan(Spans.of(texts), version)
    tokens.rows[needs_context] = folded.rows + len(tokens.keys)
    return Tokens(
        np.concatenate([tokens.text[: tokens.starts[-1]], folded.text[: folded.starts[-1]]]),
        np.concatenate([tokens.starts, folded.starts[1:] + tokens.starts[-1]]),
        np.concatenate([tokens.keys, folded.keys]),
        tokens.rows,
    )


def words(text: str, version: int = LATEST_VERSION) -> list[str]:
    """Return the tokens of one text.

    Examples
    --------
    >>> words("Learn C++ for £5", version=2)
    ['learn', 'c++', 'for', '£', '5']
    """
    return tokenize(Spans.of([text]), version).words(0)


def given_tokens(rows: Sequence[Sequence[str]]) -> Tokens:
    """Wrap tokens that someone else has cut, as they are."""
    spans = Spans.of(list(chain.from_iterable(rows)))
    text = _text_buffer(len(spans.data))
    text[: len(spans.data)] = spans.data
    text[spans.ends] = scan.SPACE
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    ends = lengths.cumsum()
    return _with_keys(text, np.append(spans.starts, len(spans.data)), np.column_stack([ends - lengths, ends]))


def _scan(spans: Spans, version: int) -> tuple[Tokens, np.ndarray]:
    table = characters.table_for(version)
    count = len(spans.starts)
    size = len(spans.data)
    if size > 4096:  # the rows may be a small part of a large buffer
        sizes = spans.ends - spans.starts
        size = int(sizes.sum())
        if size > MAX_TEXT_BYTES and sizes.max() > MAX_TEXT_BYTES:
            raise DataError(f"a text of {sizes.max():,} bytes is over the limit of {MAX_TEXT_BYTES >> 20} MB")
    text = _text_buffer(4 * size + count)  # at worst, two bytes fold to six and take two spaces
    starts = np.empty(size + 2, np.int64)
    rows = np.empty((count, 2), np.int64)
    needs_context = np.empty(count, np.int64)
    unlisted = np.empty(min(size, _UNLISTED_AT_ONCE), np.int64)
    while True:
        found, context_rows, missing = scan.scan(
            3 * size,
            *spans,
            table.ascii_folds,
            table.entries,
            text,
            starts,
            rows,
            needs_context,
            unlisted,
        )
        if not missing:
            return _with_keys(text, starts[: found + 1], rows), needs_context[:context_rows]
        # A full list may hide others, which the rows' own characters then reveal in one go.
        table.add(unlisted[:missing].tolist())
        if missing == _UNLISTED_AT_ONCE:
            table.add(map(ord, set().union(*map(spans.text, range(count)))))


def _text_buffer(size: int) -> np.ndarray:
    return np.empty((size // 8 + 3) * 8, np.uint8)  # whole lanes, and room for the hash to read ahead


def _with_keys(text: np.ndarray, starts: np.ndarray, rows: np.ndarray) -> Tokens:
    keys = np.empty(len(starts) - 1, np.uint64)
    scan.hash_tokens(4 * len(keys), text.view(np.uint64), starts, keys)
    return Tokens(text, starts, keys, rows)
