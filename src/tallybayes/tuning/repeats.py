"""Finding rows that repeat each other, exactly or nearly, whatever their labels.

A row's signature has a byte for each cell, and MinHash bytes for each text. Two rows are alike by the share of
their signatures' surprisal that they have in common, so boilerplate and constant columns count for nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from tallybayes.classifier.core import Classifier
from tallybayes.data.rows import Rows
from tallybayes.data.schema import CATEGORY, NUMBER, TEXT, VECTOR, Batch, ColumnName
from tallybayes.kernels import kernel
from tallybayes.parallel import map_in_order

U = np.uint64
_MIXER = U(0x9E3779B97F4A7C15)
_TEXT_HASHES = np.random.default_rng(0).integers(1 << 32, size=32, dtype=np.uint32) | np.uint32(1)
_MOST_COLUMNS = 256
_STEPS_A_DEVIATION = 8  # numbers are compared on a grid this fine
_BANDS = 12  # tries at finding a row's like
_BEYOND_CHANCE = 3.0  # in nats: a row that one data set in twenty would hold by chance
_SAME_TEXT = 0.85
_SAME_CELLS = 0.999
_NEAR = (0.6, 0.7, 0.8)
_DUPLICATED_SHARE = 0.1


class Repeats(NamedTuple):
    groups: np.ndarray  # for each row, the position of its group's first row
    is_distinctive: (
        np.ndarray
    )  # False where a row is so plain that its copies are chance, as in a small table


def find_repeats(classifier: Classifier, rows: Rows) -> Repeats:
    """Group the rows that must be left out together.

    Similar rows are normal, and future rows will have their likes too. So rows that are merely near each
    other are grouped only if the groups' sizes show that rows were copied.
    """
    signatures = signatures_of(classifier, rows)
    count, width = signatures.shape
    frequencies = np.array([np.bincount(column, minlength=256) for column in signatures.T])
    surprisals = np.log(count / np.maximum(frequencies, 1))
    orders = np.random.default_rng(0).permuted(np.tile(np.arange(width), (_BANDS, 1)), axis=1)
    enough = math.log(count) + _BEYOND_CHANCE
    totals = np.empty(count)

    def grouped(likeness: float, bands: int = _BANDS) -> np.ndarray:
        groups = np.empty(count, np.int64)
        firsts = np.full((bands, 2 << count.bit_length()), -1, np.int32)
        steps = count * (width + 4 * bands)
        _group(steps, signatures, surprisals, orders[:bands], enough, likeness, firsts, totals, groups)
        return groups

    is_text = classifier.settings.schema.input == TEXT
    groups = grouped(_NEAR[0])
    if _copied_share(groups) > _DUPLICATED_SHARE:
        groups = max([groups, *map(grouped, _NEAR[1:])], key=_copied_share)
    elif (groups != np.arange(count)).any():
        groups = grouped(_SAME_TEXT if is_text else _SAME_CELLS, _BANDS // 2)
    return Repeats(groups, (totals >= enough) | is_text)


def _copied_share(groups: np.ndarray) -> float:
    """Return the share of rows in groups of a size that is too common for independent draws.

    If rows are drawn independently from any source, and n[k] groups have k rows, then k! n[k] is log-convex.
    Copying makes a peak that breaks this.
    """
    counts = np.append(np.bincount(np.bincount(groups), minlength=3), 0).astype(float)
    sizes = np.arange(2, len(counts) - 1)
    allowed = np.sqrt((sizes + 1) / sizes * counts[sizes - 1] * counts[sizes + 1])
    excess = counts[sizes] - allowed - 2 * np.sqrt(counts[sizes])
    return float(sizes @ np.maximum(excess, 0.0)) / len(groups)


def signatures_of(classifier: Classifier, rows: Rows) -> np.ndarray:
    """Return some bytes for each row. The more alike two of these rows are, the more of them are equal."""
    schema = classifier.settings.schema
    readable = schema.readable
    # A category can be read as words too, but it is one cell.
    columns = sorted(readable - {(name, TEXT) for name, kind in readable if kind == CATEGORY}, key=str)
    batch = Batch(schema, rows)
    hashes = _TEXT_HASHES if len(columns) == 1 else _TEXT_HASHES[:16]
    pieces = []
    for name, kind in columns[:: len(columns) // _MOST_COLUMNS + 1]:
        if kind == TEXT:
            pieces.append(_text_signatures(classifier, rows, name, hashes))
        elif name is not None and kind == CATEGORY:
            pieces.append(batch.categories(name)[0].astype(np.uint8))
        elif name is not None and kind == NUMBER:
            pieces.append(_grid_cells(batch.numbers(name)))
        elif name is not None and kind == VECTOR:
            pieces += map(_grid_cells, schema.vectors(rows, name).T[: len(hashes)])
    return np.column_stack(pieces or [np.zeros(len(rows), np.uint8)])


def _grid_cells(values: np.ndarray) -> np.ndarray:
    known = np.isfinite(values)
    cells = np.full(len(values), 255, np.uint8)
    if known.any():
        values = values[known]
        # Clipped, so that one wild cell doesn't put all the others on one step.
        some = values[:1000]
        spread = some.clip(*np.quantile(some, (0.01, 0.99))).std() or 1.0
        steps = ((values - np.median(some)) * (_STEPS_A_DEVIATION / spread)).clip(-1e15, 1e15)
        cells[known] = np.rint(steps).astype(np.int64) % 255
    return cells


def _text_signatures(
    classifier: Classifier, rows: Rows, column: ColumnName, hashes: np.ndarray
) -> np.ndarray:
    signatures = np.empty((len(rows), len(hashes)), np.uint8)

    def sign(chunk: slice) -> None:
        tokens = classifier.settings.schema.tokens(rows[chunk], column)
        _min_hash(len(tokens.keys) * len(hashes), *tokens, hashes, signatures[chunk])

    list(map_in_order(sign, classifier.slices(rows)))
    return signatures


@kernel
def _min_hash(
    text: np.ndarray,
    starts: np.ndarray,
    keys: np.ndarray,
    rows: np.ndarray,
    hashes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Take a byte of each row's least token by each hash. A template's numbers count only if it has no word."""
    least = np.empty(len(hashes), np.uint32)
    for row in range(len(rows)):
        for slot in range(len(hashes)):
            least[slot] = 0xFFFFFFFF
        for token in range(rows[row, 0], rows[row, 1]):
            is_number = 48 <= text[starts[token]] <= 57
            last = np.uint32(0x80000000 if is_number else 0)
            key = np.uint32(keys[token] >> U(32))
            for slot in range(len(hashes)):
                least[slot] = min(
                    least[slot], np.uint32(np.uint32(key * hashes[slot]) >> np.uint32(1) | last)
                )
        for slot in range(len(hashes)):
            out[row, slot] = (least[slot] >> np.uint32(8)) & np.uint32(255)


@kernel
def _group(
    signatures: np.ndarray,
    surprisals: np.ndarray,
    orders: np.ndarray,
    enough: float,
    likeness: float,
    firsts: np.ndarray,
    totals: np.ndarray,
    groups: np.ndarray,
) -> None:
    """Join each row to an earlier group whose first row is like it. Likeness doesn't chain, so groups stay small.

    Each band hashes the signature's bytes, in its own order, until they are `enough` to single a row out.
    """
    buckets = np.empty(len(orders), np.int64)
    for row in range(len(signatures)):
        total = 0.0
        for slot in range(signatures.shape[1]):
            total += surprisals[slot, signatures[row, slot]]
        totals[row] = total
        groups[row] = row
        if total < enough:
            continue
        for band in range(len(orders)):
            key = U(0)
            read = 0.0
            for place in range(signatures.shape[1]):
                slot = orders[band, place]
                key = (key + U(signatures[row, slot]) + U(1)) * _MIXER
                read += surprisals[slot, signatures[row, slot]]
                if read >= enough:
                    break
            buckets[band] = np.int64(key >> U(40)) & (firsts.shape[1] - 1)
            other = firsts[band, buckets[band]]
            if other < 0:
                continue
            shared = 0.0
            for slot in range(signatures.shape[1]):
                if signatures[row, slot] == signatures[other, slot]:
                    shared += surprisals[slot, signatures[row, slot]]
            if shared >= max(enough, likeness * (total + totals[other]) / 2):
                groups[row] = other
                break
        for band in range(len(orders) if groups[row] == row else 0):
            firsts[band, buckets[band]] = row
