"""JSON Lines, with an object on each line; and a JSON array of objects, which is held in memory whole."""

import json
import os
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.json

from tallybayes.errors import DataError
from tallybayes.io.arrays import mixed_array, one_chunk, to_numpy
from tallybayes.io.cells import json_text
from tallybayes.io.errors import shown
from tallybayes.io.notes import Note, Oddity, noted
from tallybayes.io.reader import EXCERPT_BYTES, Reader, Rows
from tallybayes.io.streams import TextFile

MAX_KEYS = 100_000
MAX_ARRAY_BYTES = 256 << 20
_RECORDS_A_BLOCK = 10_000


class JsonLinesReader(Reader):
    row_word = "line"

    def __init__(self, file: TextFile) -> None:
        self._file = file
        self.name = file.name
        self._array_blocks = _array_as_lines(file) if file.head.lstrip().startswith("[") else []
        if self._array_blocks:
            self.row_word = "object"
        keys: dict[str, None] = {}
        for columns, *_ in self._blocks():  # a key may first appear on the last line
            keys |= dict.fromkeys(columns)
            if len(keys) > MAX_KEYS:
                raise DataError(f"{file.name} has more than the limit of {MAX_KEYS:,} different keys")
        self._keys = list(keys)
        super().__init__(file.name, self._keys, file.encoding)

    def read(self, positions: Sequence[int]) -> Iterator[Rows]:
        for columns, numbers, position, notes in self._blocks():
            absent = pa.nulls(len(numbers), pa.string())
            yield Rows([columns.get(self._keys[at], absent) for at in positions], numbers, position, notes)

    def excerpts(self, positions: Sequence[int], count: int) -> list[pa.Array] | None:
        data = b"".join(lines for lines, _ in self._file.stretches(count, EXCERPT_BYTES))
        table = None if self._array_blocks else _read_uniform(data)
        if table is None:
            return None
        columns = dict(zip(table.column_names, map(one_chunk, table.columns), strict=True))
        return [columns.get(self._keys[at], pa.nulls(len(table))) for at in positions]

    def _blocks(self) -> Iterator[tuple[dict[str, pa.Array], np.ndarray, int, list[Note]]]:
        first = 1
        for block, position in self._array_blocks or self._file.blocks():
            lines = block.count(b"\n")
            every_line = np.arange(first, first + lines)
            table = _read_uniform(block)
            if table is not None and table.num_rows == lines:
                columns = dict(zip(table.column_names, map(one_chunk, table.columns), strict=True))
                yield columns, every_line, position, []
            else:
                columns, numbers = self._read_mixed(block, first)
                yield columns, numbers, position, noted(Oddity.BLANK_LINE, np.setdiff1d(every_line, numbers))
            first += lines

    def _read_mixed(self, block: bytes, first: int) -> tuple[dict[str, pa.Array], np.ndarray]:
        """Read every value as text, for the blocks that Arrow refuses or would alter."""
        records = {}
        for number, line in enumerate(block.splitlines(), first):
            if not line.strip():
                continue
            try:
                records[number] = json.loads(line)
            except ValueError, RecursionError:
                records[number] = None
            if not isinstance(records[number], dict):
                raise DataError(f"{self.place(number)}: expected one JSON object, not {shown(line.decode())}")
        keys = dict.fromkeys(key for record in records.values() for key in record)
        columns = {key: _column([record.get(key) for record in records.values()]) for key in keys}
        return columns, np.array(list(records), np.int64)


def _array_as_lines(file: TextFile) -> list[tuple[bytes, int]]:
    """Return blocks of JSON Lines, as `TextFile.blocks` would."""
    data = bytearray()
    size = os.path.getsize(file.path)
    for block, _ in file.blocks():
        data += block
        if len(data) > MAX_ARRAY_BYTES:
            limit = f"the limit of {MAX_ARRAY_BYTES >> 20} MB for a JSON array"
            raise DataError(f"{file.name} is larger than {limit}: save it as JSON Lines")
    try:
        lines = [json.dumps(record) + "\n" for record in json.loads(data)]
    except (ValueError, RecursionError) as error:
        raise DataError(f"{file.name} is not a valid JSON array: {error}") from None
    blocks = []
    for start in range(0, len(lines), _RECORDS_A_BLOCK):
        end = min(start + _RECORDS_A_BLOCK, len(lines))
        blocks.append(("".join(lines[start:end]).encode(), size * end // len(lines)))
    return blocks


def _column(values: list[object]) -> pa.Array:
    return mixed_array(list(map(_text, values)), values)


def _read_uniform(block: bytes) -> pa.Table | None:
    """Return the block as a table, if each key keeps to one type that Arrow holds exactly."""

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
