"""CSV and its relatives.

Arrow's own streaming reader runs dozens of blocks ahead of a slow consumer, fails on a row longer than a
block, and accepts a quote that never closes. So it is handed one block at a time instead.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from tallybayes.io import quotes
from tallybayes.io.arrays import from_numpy, one_chunk, text_scalar, to_numpy
from tallybayes.io.errors import ReadError, shown
from tallybayes.io.formulas import unguarded, unguarded_text
from tallybayes.io.layout import find_layout
from tallybayes.io.notes import Note, Oddity, noted
from tallybayes.io.options import ReadOptions
from tallybayes.io.reader import EXCERPT_BYTES, WHOLE, Reader, Rows, Span
from tallybayes.io.streams import MAX_ROW_BYTES, TextFile
from tallybayes.io.totals import ends_in_total_word, last_row, totals_row

_EMPTY = text_scalar("")
_TRIAL_BYTES = 256 << 10
_UNQUOTED = "if no cell is quoted, give {quoting} none"


class _Block(NamedTuple):
    columns: list[pa.Array]
    numbers: np.ndarray
    notes: list[Note]
    next_number: int
    rest: bytes  # of an unfinished row


class DelimitedReader(Reader):
    def __init__(self, file: TextFile, options: ReadOptions, expected: Sequence[str]) -> None:
        self._file = file
        self._options = options
        self._layout = layout = find_layout(file.head, file.head_is_all, file.name, options, expected)
        if "\0" in "".join(layout.header):
            raise ReadError(f"{file.name} is not a table in a known format", "check {format} and {encoding}")
        self._is_first_version = options.conventions.version == 1
        header = layout.header if self._is_first_version else list(map(unguarded_text, layout.header))
        super().__init__(file.name, header, file.encoding)
        if options.quoting:
            self._is_quoted = options.quoting != "none"
        else:
            self._is_quoted = quotes.uses_quotes(file.head, file.head_is_all, layout)
        self.likely_decimal = {",": ".", ";": ","}.get(layout.separator)
        # Put after a block, this closes any open quote and makes a row with too many cells. Arrow reports
        # that row's text, which is how we learn whether the block ended inside a row, and where that began.
        self._sentinel = 'x"' + layout.separator * len(self.columns)

    def read(self, positions: Sequence[int]) -> Iterator[Rows]:
        for columns, numbers, position, notes in self._rows(self.span):
            end = len(numbers)
            if ends_in_total_word(columns) and last_row(columns) == self._totals:
                end -= 1
                notes = [*notes, *noted(Oddity.TOTALS, numbers[end:])]
            yield Rows([columns[at][:end] for at in positions], numbers[:end], position, notes)

    def cuts(self, count: int) -> list[int]:
        size = os.path.getsize(self._file.path)
        return sorted({end for _, end in self._stretches(count, _TRIAL_BYTES) if end < size})

    def excerpts(self, positions: Sequence[int], count: int) -> list[pa.Array] | None:
        data = self._unpadded(b"".join(rows for rows, _ in self._stretches(count, EXCERPT_BYTES)))
        try:
            columns = self._parse(data + self._sentinel.encode(), 1, strict=False).columns
        except ReadError:  # only reading from the top can name the row
            return None
        return self._unguarded([columns[at] for at in positions], data) if data else None

    def _stretches(self, count: int, length: int) -> Iterator[tuple[bytes, int]]:
        """Trim the file's `stretches` to whole rows.

        A line break may be inside quotes, but a parse that goes on for long has fallen in step with the rows.
        """
        for data, stop in self._file.stretches(count, length, self._layout.body_start):
            if data and b'"' not in data:
                yield data, stop
                continue
            for row_start in quotes.row_starts(data):
                with suppress(ReadError):
                    block = self._parse(
                        self._unpadded(data[row_start:]) + self._sentinel.encode(), 1, strict=True
                    )
                    if len(block.numbers) and data.endswith(block.rest):
                        yield data[row_start : len(data) - len(block.rest)], stop - len(block.rest)
                        break

    def _unpadded(self, data: bytes) -> bytes:
        is_needed = self._is_quoted and self._layout.is_padded and not self._is_first_version
        return quotes.without_padding(data, self._layout.separator) if is_needed else data

    def _unguarded(self, columns: list[pa.Array], data: bytes) -> list[pa.Array]:
        return columns if self._is_first_version or b"'" not in data else list(map(unguarded, columns))

    @cached_property
    def _totals(self) -> list[object] | None:
        return totals_row(rows.columns for rows in self._rows(WHOLE))

    def _rows(self, span: Span) -> Iterator[Rows]:
        rest = b""
        next_number = self._layout.header_row + 1
        skip = 0 if span.start else self._layout.body_start
        for block, position in self._file.blocks(*span):
            data = b"".join([rest, memoryview(block)[skip:], self._sentinel.encode()])
            skip = 0
            data = self._unpadded(data)
            columns, numbers, notes, next_number, rest = self._parse(data, next_number, self._options.strict)
            if len(rest) > MAX_ROW_BYTES:
                raise ReadError(
                    f"{self.place(next_number)}: a quote is never closed, "
                    f"or the row is longer than the limit of {MAX_ROW_BYTES >> 20} MB"
                )
            if self._is_quoted and not self._options.quoting:
                self._check_quotes(data, columns, numbers)
            empty = _empty_rows(columns)
            blank = self._blank_lines(data, empty)
            repeated = self._repeated_headers(columns)
            notes += noted(Oddity.BLANK_LINE, numbers[blank])
            notes += noted(Oddity.EMPTY_ROW, numbers[empty & ~blank])
            notes += noted(Oddity.REPEATED_HEADER, numbers[repeated])
            if not (kept := ~(blank | repeated)).all():
                columns = [column.filter(from_numpy(kept)) for column in columns]
                numbers = numbers[kept]
            yield Rows(self._unguarded(columns, data), numbers, position, notes)
        if rest:
            cause = f"{self.place(next_number)}: a quote is never closed in {shown(rest.decode())}"
            raise ReadError(cause, _UNQUOTED)

    def _check_quotes(self, data: bytes, columns: list[pa.Array], numbers: np.ndarray) -> None:
        if (row := quotes.swallowing_row(data, columns, self._layout.separator)) is not None:
            raise ReadError(
                f"{self.place(numbers[row])}: a quote opens a cell that seems to run over the rows below it",
                _UNQUOTED + "; if that is one cell, {quoting} standard",
            )

    def _parse(self, data: bytes, first_number: int, strict: bool, skip_blank: bool = False) -> _Block:
        """Parse whole lines and the sentinel. Unless `strict`, a row may leave off its last cells."""
        blank: list[csv.InvalidRow] = []
        short: list[csv.InvalidRow] = []
        last: list[csv.InvalidRow] = []
        filler = self._layout.separator + ' \t"'

        def sort_out(row: csv.InvalidRow) -> str:
            if not row.text.strip(filler):
                (short if _is_short(row) else blank).append(row)
            elif row.text.endswith(self._sentinel):
                last.append(row)
            elif _is_short(row) and not strict:
                short.append(row)
            else:
                last.append(row)
                return "error"
            return "skip"

        try:
            table = self._read_csv(data, sort_out, skip_blank)
        except pa.ArrowInvalid:
            if not last:
                raise
            row = last[-1]
            raise ReadError(
                f"{self.place(first_number + row.number - 1)}: expected {row.expected_columns} cells "
                f"but found {row.actual_columns} in {shown(row.text)}",
                "check its quotes, {separator} and {header_row}",
            ) from None
        count = table.num_rows + len(blank) + len(short)
        blank_numbers = np.array([first_number + row.number - 1 for row in blank], np.int64)
        short_numbers = np.array([first_number + row.number - 1 for row in short], np.int64)
        numbers = np.arange(first_number, first_number + count)
        if blank or short:
            numbers = np.delete(numbers, np.append(blank_numbers, short_numbers) - first_number)
        if short:
            separator = self._layout.separator
            lines = [row.text + separator * (row.expected_columns - row.actual_columns) for row in short]
            table = pa.concat_tables([table, self._read_csv("\n".join(lines).encode())])
            numbers = np.append(numbers, short_numbers)
            table = table.take(from_numpy(numbers.argsort()))
            numbers.sort()
        notes = noted(Oddity.BLANK_LINE, blank_numbers) + noted(Oddity.SHORT_ROW, short_numbers)
        rest = last[-1].text.removesuffix(self._sentinel).encode()
        return _Block(list(map(one_chunk, table.columns)), numbers, notes, first_number + count, rest)

    def _read_csv(
        self, data: bytes, on_odd_row: Callable[[csv.InvalidRow], str] | None = None, skip_blank: bool = False
    ) -> pa.Table:
        names = [str(at) for at in range(len(self.columns))]
        return csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(
                delimiter=self._layout.separator,
                quote_char=self._is_quoted and '"',
                newlines_in_values=True,
                ignore_empty_lines=skip_blank,  # kept, so that rows are numbered as in a spreadsheet
                invalid_row_handler=on_odd_row,
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )

    def _blank_lines(self, data: bytes, empty: np.ndarray) -> np.ndarray:
        """Tell which empty rows are blank lines, and not rows of missing cells. With one column, none is."""
        blank = np.zeros(len(empty), bool)
        if len(self.columns) == 1 or not empty.any():
            return blank
        # Arrow reads the two alike, so count how many are left between each two filled rows without blank lines.
        left = _empty_rows(self._parse(data, 1, strict=False, skip_blank=True).columns)
        runs = np.cumsum(~empty)[empty]
        sizes = np.bincount(np.cumsum(~left)[left], minlength=runs[-1] + 1)
        blank[empty] = np.arange(len(runs)) - runs.searchsorted(runs) >= sizes[runs]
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


def _is_short(row: csv.InvalidRow) -> bool:
    """Words alone on a line are likelier a footer or a broken cell than a row."""
    is_row = row.actual_columns > 1 or bool(re.fullmatch(r"[-+]?[.,]?\d[\d.,]*", row.text))
    return is_row and row.actual_columns < row.expected_columns


def _empty_rows(columns: list[pa.Array]) -> np.ndarray:
    empty = np.ones(len(columns[0]), bool)
    for column in columns:
        empty &= to_numpy(pc.or_(pc.equal(column, _EMPTY), pc.utf8_is_space(column)))
        if not empty.any():
            break
    return empty
