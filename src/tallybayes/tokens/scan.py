"""The tokenizer's loops: UTF-8 bytes to folded tokens, and tokens to 64-bit keys.

Keys are stored in model files, so the hash here is part of the file format.
"""

from functools import reduce

import numpy as np

from tallybayes.kernels import helper, kernel, prefetch

# A character's table entry: its folded UTF-8 in the low bytes, then their number, then its kind.
UNLISTED, SEPARATOR, LETTER, ALONE, MARK, IGNORED, SUFFIX = range(7)
MAX_FOLDED_BYTES = 6
LENGTH_SHIFT = 48
KIND_SHIFT = 56
NEEDS_CONTEXT = 1 << 52  # its neighbours may change how it normalises
SPACE = 32
_PLUS = ord("+")
_FIRST_LETTER = ord("a")
_PLAIN_HAN = ALONE << (KIND_SHIFT - LENGTH_SHIFT) | 3

U = np.uint64  # an unsigned index spares Numba its test for negative ones
_FIRST_MULTIPLIER = U(0x9E3779B97F4A7C15)
_SECOND_MULTIPLIER = U(0xD6E8FEB86659FD93)
_POWERS = _FIRST_MULTIPLIER ** np.arange(9, dtype=U)


@kernel
def scan(
    data: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    ascii_folds: np.ndarray,
    table: np.ndarray,
    text: np.ndarray,
    token_starts: np.ndarray,
    row_tokens: np.ndarray,
    needs_context: np.ndarray,
    unlisted: np.ndarray,
) -> tuple[int, int, int]:
    """Write each row's tokens to `text`, a space after each.

    Returns how many tokens there are, how many rows need context, and how many unlisted characters were met.
    """
    written = tokens = in_word = context_rows = missing = 0
    token_starts[0] = 0
    for row in range(len(starts)):
        position = starts[row]
        end = ends[row]
        row_tokens[row, 0] = tokens
        after_alone = -1
        flags = 0
        while position < end:
            # No branch on where words end: mispredicting it would cost more than all the rest.
            while position < end:
                folded = ascii_folds[data[U(position)]]
                if not folded:
                    break
                letter = int(folded != SPACE)
                text[U(written)] = folded
                token_starts[U(tokens + 1)] = written + 1
                tokens += in_word & (letter ^ 1)
                written += in_word | letter
                in_word = letter
                position += 1
            if position == end:
                break
            point, width = _decode(data, position, end)
            entry = table[U(point)]
            if entry >> LENGTH_SHIFT == _PLAIN_HAN and not in_word:  # most of a Chinese text, with no branch
                for index in range(3):
                    text[U(written + index)] = (entry >> (8 * index)) & 255
                written, tokens, in_word = _close(text, token_starts, written + 3, tokens)
                position = after_alone = position + width
                continue
            kind = entry >> KIND_SHIFT
            flags |= entry
            if (
                kind == SUFFIX
            ):  # it ends a word of one ASCII letter, as in C# and C++, and otherwise separates
                position += 1
                if (
                    in_word
                    and written - token_starts[U(tokens)] == 1
                    and text[U(written - 1)] >= _FIRST_LETTER
                ):
                    text[U(written)] = point
                    written += 1
                    if point == _PLUS and position < end and data[U(position)] == _PLUS:
                        text[U(written)] = _PLUS
                        written += 1
                        position += 1
                if in_word:
                    written, tokens, in_word = _close(text, token_starts, written, tokens)
                continue
            attached = kind == MARK and after_alone == position
            if attached or kind == ALONE or (kind == IGNORED and after_alone == position):
                after_alone = position + width
            position += width
            if kind == UNLISTED and missing < len(unlisted):
                unlisted[missing] = point
                missing += 1
            if kind == IGNORED or (kind == MARK and not in_word and not attached):
                continue
            if attached:
                tokens -= 1
                written -= 1
            elif in_word and kind != LETTER and kind != MARK:
                written, tokens, in_word = _close(text, token_starts, written, tokens)
            if kind >= LETTER:
                for index in range((entry >> LENGTH_SHIFT) & 7):
                    text[U(written)] = (entry >> (8 * index)) & 255
                    written += 1
                in_word = 1
                if attached or kind == ALONE:
                    written, tokens, in_word = _close(text, token_starts, written, tokens)
        if in_word:
            written, tokens, in_word = _close(text, token_starts, written, tokens)
        row_tokens[row, 1] = tokens
        if flags & NEEDS_CONTEXT:
            needs_context[context_rows] = row
            context_rows += 1
    return tokens, context_rows, missing


@helper
def _close(text: np.ndarray, token_starts: np.ndarray, written: int, tokens: int) -> tuple[int, int, int]:
    text[U(written)] = SPACE
    token_starts[U(tokens + 1)] = written + 1
    return written + 1, tokens + 1, 0


@helper
def _decode(data: np.ndarray, position: int, end: int) -> tuple[np.int64 | int, int]:
    """The code point at `position` and its width. Malformed bytes read as a space."""
    lead = np.int64(data[U(position)])
    if lead < 0x80:
        return lead, 1
    width = 2 + int(lead >= 0xE0) + int(lead >= 0xF0)
    if lead < 0xC0 or position + width > end:
        return SPACE, 1
    point = lead & (0x7F >> width)
    for index in range(1, 4):
        if index < width:
            point = (point << 6) | (np.int64(data[U(position + index)]) & 0x3F)
    return (point if point <= 0x10FFFF else np.int64(SPACE)), width


@helper
def _mix(value: np.uint64) -> np.uint64:
    value = value * _FIRST_MULTIPLIER
    value = (value ^ (value >> U(32))) * _SECOND_MULTIPLIER
    return value ^ (value >> U(29))


@helper
def _followed_by(key: np.uint64, word_key: np.uint64) -> np.uint64:
    """Return the key of an n-gram, which is odd, from those of its start and its last word. For numbers or arrays."""
    return _mix(key * _SECOND_MULTIPLIER + word_key) | U(1)


def ngram_keys(word_keys: np.ndarray) -> np.ndarray:
    """Return the key of each row of words."""
    return reduce(_followed_by, word_keys.T)


@kernel
def hash_tokens(lanes: np.ndarray, token_starts: np.ndarray, keys: np.ndarray) -> None:
    """Hash eight bytes at a time from `lanes`, the text as 64-bit integers. A word's key is even."""
    for token in range(len(keys)):
        position = token_starts[token]
        left = token_starts[token + 1] - position - 1
        key = U(left + 1) * _SECOND_MULTIPLIER
        while left > 0:
            lane = U(position >> 3)
            shift = U((position & 7) * 8)
            piece = (lanes[lane] >> shift) | ((lanes[lane + U(1)] << U(1)) << (U(63) - shift))
            key = _mix(key ^ (piece << U(64 - 8 * min(left, 8))))
            position += 8
            left -= 8
        keys[token] = key & ~U(1)


@kernel
def collect_terms(
    token_keys: np.ndarray,
    token_starts: np.ndarray,
    row_tokens: np.ndarray,
    shortest: int,
    longest: int,
    word_slots: int,
    ngram_slots: int,
    rows_apart: bool,
    index: np.ndarray,
    keys: np.ndarray,
    spellings: np.ndarray,
    latest: np.ndarray,
    indptr: np.ndarray,
    terms: np.ndarray,
    counts: np.ndarray,
) -> int:
    """Number the distinct n-grams from 0, and count each in each row. An n-gram's key is odd.

    Returns how many there are, or -1 if `keys` can't hold them.
    """
    mask = U(len(index) - 1)
    row_keys = np.empty(len(token_keys), np.uint64)
    distinct = filled = 0
    indptr[0] = 0
    for row in range(len(row_tokens)):
        row_start = filled
        for order in range(shortest, longest + 1):
            parity = U(order > 1)
            slots = U(ngram_slots if order > 1 else word_slots)
            first = row_tokens[row, 0]
            count = row_tokens[row, 1] - row_tokens[row, 0] - order + 1
            # The keys come first, so that the index has been fetched by the time that it is searched.
            for at in range(count):
                key = token_keys[U(first + at)]
                for following in range(first + at + 1, first + at + order):
                    key = _followed_by(key, token_keys[U(following)])
                if slots:
                    key = (_mix((key >> U(1)) % slots + U(1)) & ~U(1)) | parity
                row_keys[at] = key
                prefetch(index, (key >> U(1)) & mask)
            for at in range(count):
                key = row_keys[at]
                token = first + at
                probe = (key >> U(1)) & mask
                while index[probe] and keys[U(index[probe] - 1)] != key:
                    probe = (probe + U(1)) & mask
                if not index[probe] or (rows_apart and latest[U(index[probe] - 1)] < row_start):
                    if distinct == len(keys):
                        return -1
                    keys[distinct] = key
                    spellings[distinct, 0] = start = token_starts[token]
                    spellings[distinct, 1] = token_starts[token + order] - start - 1
                    latest[distinct] = -1
                    distinct += 1
                    index[probe] = distinct
                term = U(index[probe] - 1)
                repeated = latest[term] >= row_start
                place = latest[term] if repeated else filled
                counts[U(filled)] = 0.0
                counts[U(place)] += 1.0
                terms[U(place)] = term
                latest[term] = place
                filled += int(not repeated)
        indptr[row + 1] = filled
    return distinct


@kernel
def hash_character_grams(
    text: np.ndarray,
    token_starts: np.ndarray,
    row_tokens: np.ndarray,
    width: int,
    keys: np.ndarray,
    owners: np.ndarray,
    row_grams: np.ndarray,
) -> int:
    """Hash each run of `width` characters in each token, whose two ends count as characters."""
    grams = 0
    for row in range(len(row_tokens)):
        row_grams[row, 0] = grams
        for token in range(row_tokens[row, 0], row_tokens[row, 1]):
            before = token_starts[token] - 1
            end = token_starts[token + 1]
            start = before
            position = before
            while position < end:
                key = U(0)
                position = start
                characters = 0
                while position < end:
                    byte = text[U(position)] if position > before else np.uint8(SPACE)
                    if byte & 0xC0 != 0x80:
                        if characters == width:
                            break
                        characters += 1
                    key = key * _FIRST_MULTIPLIER + U(byte)
                    position += 1
                keys[U(grams)] = _mix(key) & ~U(1)
                owners[U(grams)] = token
                grams += 1
                start += 1
                while start < end and text[U(start)] & 0xC0 == 0x80:
                    start += 1
        row_grams[row, 1] = grams
    return grams


@kernel
def hash_rows(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, keys: np.ndarray) -> None:
    """Fold each span of bytes into its row's key."""
    for row in range(len(starts)):
        key = keys[row] + U(ends[row] - starts[row])
        rest = ends[row] - (ends[row] - starts[row]) % 8
        # Eight bytes at a time give the same key as one, without each product waiting for the last.
        for position in range(starts[row], rest, 8):
            piece = U(0)
            for offset in range(8):
                piece += U(data[U(position + offset)]) * _POWERS[7 - offset]
            key = key * _POWERS[8] + piece
        for position in range(rest, ends[row]):
            key = key * _FIRST_MULTIPLIER + U(data[U(position)])
        keys[row] = _mix(key)
