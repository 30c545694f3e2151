"""Parquet files."""

import os
from collections.abc import Iterator, Sequence

import numpy as np
from pyarrow.parquet import ParquetFile

from tallybayes.io.reader import Reader, Rows
from tallybayes.io.streams import BLOCK_BYTES

_PROBE_ROWS = 256


class ParquetReader(Reader):
    def __init__(self, path: str, name: str) -> None:
        self._path = path
        with self._open() as file:
            # pandas stores the row numbers of a filtered frame under such a name.
            self._fields = [
                field for field in file.schema_arrow.names if not field.startswith("__index_level_")
            ]
        super().__init__(name, self._fields)

    def read(self, positions: Sequence[int]) -> Iterator[Rows]:
        fields = [self._fields[at] for at in positions]
        distinct = list(dict.fromkeys(fields))
        size = os.path.getsize(self._path)
        done = 0
        with self._open() as file:
            if not (total := file.metadata.num_rows):
                return
            # The sizes in the metadata are those of encoded values, which can be far smaller.
            probe = next(file.iter_batches(_PROBE_ROWS, columns=distinct, use_threads=False))
            batch_rows = max(1, BLOCK_BYTES * probe.num_rows // max(probe.nbytes, 16 * probe.num_rows))
            groups = range(file.num_row_groups)[slice(*self.span)]
            for batch in file.iter_batches(batch_rows, groups, distinct, use_threads=False):
                numbers = np.arange(done + 1, done + 1 + batch.num_rows)
                done += batch.num_rows
                yield Rows([batch.column(field) for field in fields], numbers, size * done // total)

    def cuts(self, count: int) -> list[int]:
        with self._open() as file:
            groups = file.num_row_groups
        return sorted({groups * at // count for at in range(count)} - {0})

    def _open(self) -> ParquetFile:
        # Buffered, or each row group would be held in memory whole.
        return ParquetFile(self._path, pre_buffer=False, buffer_size=1 << 18)
