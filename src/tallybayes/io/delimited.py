"""CSV and its relatives.

Arrow's own streaming reader runs dozens of blocks ahead of a slow consumer, fails on a row longer than a
block, and accepts a quote that never closes. So it is handed one block at a time instead.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from tallybayes.errors import DataError
from tallybayes.io.arrays import from_numpy, one_chunk, text_scalar, to_numpy
from tallybayes.io.layout import find_layout, uses_quotes
from tallybayes.io.notation import shown
from tallybayes.io.options import ReadOptions
from tallybayes.io.reader import WHOLE, Reader, Rows, Span
from tallybayes.io.streams import MAX_ROW_BYTES, TextFile
from tallybayes.io.totals import ends_in_total_word, last_row, totals_row

_EMPTY = text_scalar("")
_TRIAL_BYTES = 256 << 10
_MOST_TRIALS = 1000


class DelimitedReader(Reader):
    def __init__(self, file: TextFile, options: ReadOptions, expected: Sequence[str]) -> None:
        self._file = file
        self._layout = layout = find_layout(file.head, file.head_is_all, file.name, options, expected)
        if "\0" in "".join(layout.header):
            raise DataError(f"{file.name} is not a table in a known format (see --format and --encoding)")
        super().__init__(file.name, layout.header)
        self._quote = uses_quotes(file.head, file.head_is_all, layout) and '"'
        self.likely_decimal = {",": ".", ";": ","}.get(layout.separator)
        # Put after a block, this closes any open quote and makes a row with too many cells. Arrow reports
        # that row's text, which is how we learn whether the block ended inside a row, and where that began.
        self._probe = 'x"' + layout.separator * len(self.columns)

    def read(self, positions: Sequence[int]) -> Iterator[Rows]:
        for columns, numbers, position in self._rows(self.span):
            has_totals = ends_in_total_word(columns) and last_row(columns) == self._totals
            end = len(numbers) - has_totals
            yield Rows([columns[at][:end] for at in positions], numbers[:end], position)

    def cuts(self, count: int) -> list[int]:
        if not self._file.is_seekable:
            return []
        size = os.path.getsize(self._file.path)
        body = self._layout.body_start
        found = {self._likely_row_start(body + (size - body) * at // count) for at in range(1, count)}
        return sorted(cut for cut in found if cut and cut < size)

    def _likely_row_start(self, position: int) -> int | None:
        """A line break may be inside quotes, but a parse that goes on for long has fallen in step with the rows."""
        start = self._file.line_after(position)
        stop = self._file.line_after(position + _TRIAL_BYTES)
        lines = b"".join(block for block, _ in self._file.blocks(start, stop)).splitlines(keepends=True)
        for skipped in range(min(len(lines), _MOST_TRIALS)):
            with suppress(DataError):
                _, numbers, _, rest = self._parse(b"".join([*lines[skipped:], self._probe.encode()]), 1)
                if len(numbers):
                    return stop - len(rest)
        return None

    @cached_property
    def _totals(self) -> list[object] | None:
        return totals_row(rows.columns for rows in self._rows(WHOLE))

    def _rows(self, span: Span) -> Iterator[Rows]:
        rest = b""
        next_number = self._layout.header_row + 1
        skip = 0 if span.start else self._layout.body_start
        for block, position in self._file.blocks(*span):
            data = b"".join([rest, memoryview(block)[skip:], self._probe.encode()])
            columns, numbers, next_number, rest = self._parse(data, next_number)
            skip = 0
            if len(rest) > MAX_ROW_BYTES:
                raise DataError(
                    f"{self.place(next_number)}: a quote is never closed, "
                    f"or the row is longer than the limit of {MAX_ROW_BYTES >> 20} MB"
                )
            if (unwanted := self._blank_rows(columns) | self._repeated_headers(columns)).any():
                keep = from_numpy(~unwanted)
                columns = [column.filter(keep) for column in columns]
                numbers = numbers[~unwanted]
            yield Rows(columns, numbers, position)
        if rest:
            raise DataError(f"{self.place(next_number)}: a quote is never closed in {shown(rest.decode())}")

    def _parse(self, data: bytes, first_number: int) -> tuple[list[pa.Array], np.ndarray, int, bytes]:
        """The whole rows' columns and numbers, then the number and the bytes of the unfinished row."""
        odd_rows: list[csv.InvalidRow] = []
        filler = self._layout.separator + ' \t"'

        def note(row: csv.InvalidRow) -> str:
            odd_rows.append(row)
            return "error" if row.text.strip(filler) and not row.text.endswith(self._probe) else "skip"

        names = [str(at) for at in range(len(self.columns))]
        try:
            table = csv.read_csv(
                pa.BufferReader(data),
                csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
                csv.ParseOptions(
                    delimiter=self._layout.separator,
                    quote_char=self._quote,
                    newlines_in_values=True,
                    ignore_empty_lines=False,  # so that rows are numbered as in a spreadsheet
                    invalid_row_handler=note,
                ),
                csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    check_utf8=False,
                    null_values=[""],
                    strings_can_be_null=len(names) == 1,  # tells a blank line from ""
                    quoted_strings_can_be_null=False,
                ),
            )
        except pa.ArrowInvalid:
            if not odd_rows:
                raise
            row = odd_rows[-1]
            raise DataError(
                f"{self.place(first_number + row.number - 1)}: expected {row.expected_columns} cells "
                f"but found {row.actual_columns} in {shown(row.text)} "
                "(check its quotes, --separator and --header-row)"
            ) from None
        *skipped, last = odd_rows
        numbers = np.arange(first_number, first_number + table.num_rows + len(skipped))
        return (
            [one_chunk(column) for column in table.columns],
            np.delete(numbers, [row.number - 1 for row in skipped]) if skipped else numbers,
            first_number + len(numbers),
            last.text.removesuffix(self._probe).encode(),
        )

    def _blank_rows(self, columns: list[pa.Array]) -> np.ndarray:
        if len(columns) == 1:
            return to_numpy(columns[0].is_null())
        blank = np.ones(len(columns[0]), bool)
        for column in columns:
            blank &= to_numpy(pc.or_(pc.equal(column, _EMPTY), pc.utf8_is_space(column)))
            if not blank.any():
                break
        return blank

    def _repeated_headers(self, columns: list[pa.Array]) -> np.ndarray:
        """Files joined with `cat` have these, each perhaps after a byte-order mark."""
        repeated = np.full(len(columns[0]), len(columns) > 1)
        for at in reversed(range(len(columns))):
            if not repeated.any():
                break
            cells = columns[at] if at else pc.utf8_trim(columns[at], '\ufeff"')
            repeated &= to_numpy(pc.equal(cells, text_scalar(self._layout.header[at])))
        return repeated
