"""A seeded sample of cells from all over some files or tables, to infer their columns from."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallybayes.io.arrays import from_numpy, one_chunk
from tallybayes.io.cells import as_text, is_text, unpacked
from tallybayes.io.notation import without_missing
from tallybayes.io.reader import EXCERPT_BYTES, Reader

SAMPLE_ROWS = 50_000
SAMPLE_BYTES = 16 << 20
_EXCERPTS = 64
# Of files that can only be read from the top, so that sampling them never costs a long pass of its own.
_MOST_BYTES_READ = 1 << 30
_FEW_ROWS = 100


class CellSample(NamedTuple):
    """Cells as they are stored. Columns may differ in length, since a sparse one is searched for more."""

    columns: dict[str, pa.Array]
    rows: int  # about how many there are in all
    unnamed: Sequence[str] = ()  # the columns whose header cell is empty

    @classmethod
    def joined(cls, samples: Sequence[CellSample]) -> CellSample:
        if len(samples) == 1:
            return samples[0]
        columns = {name: _joined([sample.columns[name] for sample in samples]) for name in samples[0].columns}
        return cls(columns, sum(sample.rows for sample in samples))


def sample_columns(columns: Mapping[str, pa.Array | pa.ChunkedArray], share: float = 1.0) -> CellSample:
    """Sample a table in memory, with this share of a whole sample's size."""
    plain = {name: _plain(one_chunk(column)) for name, column in columns.items()}
    rows = max(map(len, plain.values()), default=0)
    wanted = round(rows * _fitting_share(rows, sum(column.nbytes for column in plain.values()), share))
    if wanted >= rows:
        return CellSample(plain, rows)
    chosen = from_numpy(np.sort(np.random.default_rng(0).choice(rows, wanted, replace=False)))
    sample = {name: column.take(chosen) for name, column in plain.items()}
    for name, cells in sample.items():
        if not _has_values(cells) and _has_values(plain[name]):
            sample[name] = plain[name].drop_null()
    return CellSample(sample, rows)


def sample_cells(names: Sequence[str], files: Sequence[tuple[Reader, list[int], int]]) -> CellSample:
    """Sample files, each given with the positions of the named columns and its size."""
    total = sum(size for _, _, size in files) or 1
    samples = [
        _sample_file(names, reader, positions, size, size / total) for reader, positions, size in files
    ]
    sample = CellSample.joined(samples)
    # A sparse column's few values may all have been missed.
    sparse = {
        at: name
        for at, name in enumerate(names)
        if len(sample.columns[name]) < sample.rows and not _has_values(sample.columns[name])
    }
    for reader, positions, _ in files:
        asked = list(sparse)
        for rows in reader.read([positions[at] for at in asked]) if asked else ():
            for at, column in zip(asked, rows.columns, strict=True):
                if at in sparse and _has_values(column):
                    sample.columns[sparse.pop(at)] = _joined([column])
            if not sparse:
                break
    return sample


def _sample_file(
    names: Sequence[str], reader: Reader, positions: list[int], size: int, share: float
) -> CellSample:
    count = max(round(_EXCERPTS * share), 4)
    if size > count * EXCERPT_BYTES and (excerpts := reader.excerpts(positions, count)):
        sample = _thinned(names, [excerpts], share)
        return sample._replace(rows=sample.rows * size // ((count - 1) * EXCERPT_BYTES))
    part_read = 1.0

    def batches() -> Iterator[list[pa.Array]]:
        nonlocal part_read
        bytes_read = 0
        for rows in reader.read(positions):
            yield rows.columns
            bytes_read += sum(column.nbytes for column in rows.columns)
            if bytes_read > _MOST_BYTES_READ * share:
                part_read = max(rows.position, 1) / size
                return

    sample = _thinned(names, batches(), share)
    return sample._replace(rows=round(sample.rows / part_read))


def _thinned(names: Sequence[str], batches: Iterable[list[pa.Array]], share: float) -> CellSample:
    """Give each row a random key, and keep those under a bound that falls as the sample fills up."""
    rng = np.random.default_rng(0)
    kept: list[tuple[pa.RecordBatch, np.ndarray]] = []
    bound = 1.0
    rows = 0
    size = 0
    for columns in batches:
        batch = pa.RecordBatch.from_arrays(list(map(_plain, columns)), names=list(names))
        rows += len(batch)
        size += batch.nbytes
        kept.append(_under(bound, batch, rng.random(len(batch))))
        fitting = _fitting_share(rows, size, share)
        if fitting < 0.75 * bound:
            bound = fitting
            kept = [_under(bound, *piece) for piece in kept]
    return CellSample(
        {name: _joined([batch[at] for batch, _ in kept]) for at, name in enumerate(names)}, rows
    )


def _fitting_share(rows: int, size: int, share: float) -> float:
    """Return what part of so many rows and bytes fits in this share of a sample."""
    fitting = share * min(SAMPLE_ROWS / max(rows, 1), SAMPLE_BYTES / max(size, 1))
    return max(fitting, _FEW_ROWS / max(rows, 1))


def _under(bound: float, batch: pa.RecordBatch, keys: np.ndarray) -> tuple[pa.RecordBatch, np.ndarray]:
    chosen = keys < bound
    return (batch, keys) if chosen.all() else (batch.filter(from_numpy(chosen)), keys[chosen])


def _plain(column: pa.Array) -> pa.Array:
    return column if pa.types.is_dictionary(column.type) else unpacked(column)


def _joined(pieces: list[pa.Array]) -> pa.Array:
    pieces = [piece for piece in pieces if piece.null_count < len(piece)] or pieces[:1] or [pa.nulls(0)]
    if len(pieces) == 1:
        return _plain(pieces[0])
    is_categorical = all(pa.types.is_dictionary(piece.type) for piece in pieces)
    pieces = list(map(unpacked, pieces))
    if len({piece.type for piece in pieces}) > 1:
        pieces = list(map(as_text, pieces))
    column = pa.concat_arrays(pieces)
    return pc.dictionary_encode(column) if is_categorical else column


def _has_values(column: pa.Array) -> bool:
    column = unpacked(column)
    if is_text(column.type):
        return any(without_missing(cells).is_valid().true_count for cells in (column[:_FEW_ROWS], column))
    return column.null_count < len(column)
