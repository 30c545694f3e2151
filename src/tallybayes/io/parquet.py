"""Parquet files, alone or in a folder as Spark, Hive and Dask write them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from tallybayes.io.arrays import from_python
from tallybayes.io.options import ReadOptions
from tallybayes.io.reader import Reader, Rows
from tallybayes.io.streams import BLOCK_BYTES

_PROBE_ROWS = 256
_MISSING_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class ParquetReader(Reader):
    """Reads `files`, which are `path` itself or lie under it. A folder named key=value gives its files a column."""

    def __init__(self, path: str, name: str, files: Sequence[str], options: ReadOptions) -> None:
        # In nanoseconds, which is Arrow's default, Spark's 9999-12-31 overflows.
        self._int96_unit = "us" if options.conventions.version > 1 else None
        self._size = sum(map(os.path.getsize, files))
        self._partitions = {file: _partition_of(file, path) for file in files}
        self._groups: list[tuple[str, int]] = []
        self._rows = 0
        fields: dict[str, None] = {}
        for file in files:
            with self._open(file) as opened:
                if options.conventions.version > 1:
                    _register_pandas_types(opened.schema_arrow)
                fields |= dict.fromkeys([*opened.schema_arrow.names, *self._partitions[file]])
                self._groups += [(file, group) for group in range(opened.num_row_groups)]
                self._rows += opened.metadata.num_rows
        # pandas stores the row numbers of a filtered frame under such a name.
        self._fields = [field for field in fields if not field.startswith("__index_level_")]
        super().__init__(name, self._fields)

    def read(self, positions: Sequence[int]) -> Iterator[Rows]:
        fields = [self._fields[at] for at in positions]
        done = 0
        for file, groups in groupby(self._groups[slice(*self.span)], itemgetter(0)):
            for batch in self._batches(file, [group for _, group in groups], fields):
                stored = dict(zip(batch.schema.names, batch.columns, strict=True))
                for field in set(fields) - stored.keys():
                    stored[field] = pa.repeat(from_python([self._partitions[file].get(field)])[0], len(batch))
                numbers = np.arange(done + 1, done + 1 + len(batch))
                done += len(batch)
                yield Rows([stored[field] for field in fields], numbers, self._size * done // self._rows)

    def cuts(self, count: int) -> list[int]:
        return sorted({len(self._groups) * at // count for at in range(count)} - {0})

    def _batches(self, file: str, groups: list[int], fields: list[str]) -> Iterator[pa.RecordBatch]:
        with self._open(file) as opened:
            if not opened.metadata.num_rows:
                return
            present = set(opened.schema_arrow.names)
            wanted = [field for field in dict.fromkeys(fields) if field in present]
            # The sizes in the metadata are those of encoded values, which can be far smaller.
            probe = next(opened.iter_batches(_PROBE_ROWS, columns=wanted, use_threads=False))
            batch_rows = max(1, BLOCK_BYTES * probe.num_rows // max(probe.nbytes, 16 * probe.num_rows))
            yield from opened.iter_batches(batch_rows, groups, wanted, use_threads=False)

    def _open(self, file: str) -> ParquetFile:
        # Buffered, or each row group would be held in memory whole.
        return ParquetFile(
            file, pre_buffer=False, buffer_size=1 << 18, coerce_int96_timestamp_unit=self._int96_unit
        )


def _partition_of(file: str, root: str) -> dict[str, str | None]:
    pairs = [folder.split("=", 1) for folder in Path(file).relative_to(root).parts[:-1] if "=" in folder]
    return {unquote(key): None if value == _MISSING_PARTITION else unquote(value) for key, value in pairs}


def _register_pandas_types(schema: pa.Schema) -> None:
    """Until pandas has told Arrow of its periods and intervals, they read as the numbers that store them."""
    if any(
        (field.metadata or {}).get(b"ARROW:extension:name", b"").startswith(b"pandas.") for field in schema
    ):
        with suppress(ImportError):
            import_module("pandas.core.arrays.arrow.extension_types")
