"""JSON Lines: an object on each line."""

import json
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.json

from tallybayes.errors import DataError
from tallybayes.io.arrays import from_python, one_chunk, to_numpy
from tallybayes.io.cells import json_text
from tallybayes.io.notation import shown
from tallybayes.io.reader import Reader, Rows
from tallybayes.io.streams import TextFile

MAX_KEYS = 100_000


class JsonLinesReader(Reader):
    row_word = "line"

    def __init__(self, file: TextFile) -> None:
        self._file = file
        self.name = file.name
        keys: dict[str, None] = {}
        for columns, _, _ in self._blocks():  # a key may first appear on the last line
            keys |= dict.fromkeys(columns)
            if len(keys) > MAX_KEYS:
                raise DataError(f"{file.name} has more than the limit of {MAX_KEYS:,} different keys")
        self._keys = list(keys)
        super().__init__(file.name, self._keys)

    def read(self, positions: Sequence[int]) -> Iterator[Rows]:
        for columns, numbers, position in self._blocks():
            absent = pa.nulls(len(numbers), pa.string())
            yield Rows([columns.get(self._keys[at], absent) for at in positions], numbers, position)

    def _blocks(self) -> Iterator[tuple[dict[str, pa.Array], np.ndarray, int]]:
        first = 1
        for block, position in self._file.blocks():
            lines = block.count(b"\n")
            table = _read_uniform(block)
            if table is not None and table.num_rows == lines:
                columns = dict(zip(table.column_names, map(one_chunk, table.columns), strict=True))
                yield columns, np.arange(first, first + lines), position
            else:
                yield *self._read_mixed(block, first), position
            first += lines

    def _read_mixed(self, block: bytes, first: int) -> tuple[dict[str, pa.Array], np.ndarray]:
        """Every value as text, for the blocks that Arrow refuses or would alter."""
        records = {}
        for number, line in enumerate(block.splitlines(), first):
            if not line.strip():
                continue
            try:
                records[number] = json.loads(line)
            except (ValueError, RecursionError):
                records[number] = None
            if not isinstance(records[number], dict):
                raise DataError(f"{self.place(number)}: expected one JSON object, not {shown(line.decode())}")
        keys = dict.fromkeys(key for record in records.values() for key in record)
        columns = {key: from_python([_text(record.get(key)) for record in records.values()]) for key in keys}
        return columns, np.array(list(records), np.int64)


def _read_uniform(block: bytes) -> pa.Table | None:
    """The block as a table, if each key keeps to one type that Arrow holds exactly."""

    def read(schema: pa.Schema | None) -> pa.Table:
        return pyarrow.json.read_json(
            pa.BufferReader(block),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema),
        )

    if not block.startswith(b"{"):
        return None
    try:
        table = read(None)
        # Arrow takes strings that look like dates for dates, which would respell them.
        if dates := [
            (field.name, pa.string()) for field in table.schema if pa.types.is_timestamp(field.type)
        ]:
            table = read(pa.schema(dates)).select(table.column_names)
    except pa.ArrowException:
        return None
    floats = [column for column in table.columns if pa.types.is_floating(column.type)]
    return None if any((np.abs(to_numpy(column)) >= 2**53).any() for column in floats) else table


def _text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float):
        return None if np.isnan(value) else repr(value).removesuffix(".0")
    return json_text(value)
