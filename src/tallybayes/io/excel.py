"""Excel and OpenDocument workbooks. A sheet is held in memory whole."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from tallybayes.errors import DataError
from tallybayes.io.arrays import from_numpy, from_python
from tallybayes.io.layout import HEAD_ROWS, count_expected, find_header, no_header
from tallybayes.io.options import ReadOptions
from tallybayes.io.reader import Reader, Rows, name_key
from tallybayes.io.streams import BLOCK_BYTES
from tallybayes.io.totals import ends_in_total_word, totals_row

Grid = list[list[Any]]


class ExcelReader(Reader):
    def __init__(self, path: str, name: str, options: ReadOptions, expected: Sequence[str]) -> None:
        sheets = _load_sheets(path, name, options.sheet)
        headers = {
            title: at
            for title, grid in sheets.items()
            if (
                at := find_header(
                    [_texts(row) for row in grid[: options.header_row or HEAD_ROWS]],
                    options.header_row,
                    expected,
                )
            )
            is not None
        }
        if not headers:
            raise no_header(name, options.header_row)
        named = {title: count_expected(_texts(sheets[title][at]), expected) for title, at in headers.items()}
        best = [title for title in named if named[title] == max(named.values())]
        if len(best) > 1:
            raise DataError(
                f"{name} has several sheets ({', '.join(map(repr, best))}): choose one with --sheet"
            )

        grid = sheets[best[0]]
        at = headers[best[0]]
        numbers = [
            number
            for number, row in enumerate(grid[at + 1 :], at + 2)
            if row != grid[at] and not all(map(_is_blank, row))
        ]
        columns = zip(grid[at], *(grid[number - 1] for number in numbers), strict=True)
        used = [cells for cells in columns if not all(map(_is_blank, cells))]
        self._numbers = np.array(numbers, np.int64)
        self._cells = [_column(cells[1:], options.decimal or ".") for cells in used]
        if ends_in_total_word(self._cells) and totals_row([self._cells]):
            self._numbers = self._numbers[:-1]
        self._size = os.path.getsize(path)
        super().__init__(
            f"{name}, sheet {best[0]!r}" if len(sheets) > 1 else name, _texts([cells[0] for cells in used])
        )

    def read(self, positions: Sequence[int]) -> Iterator[Rows]:
        columns = [self._cells[at] for at in positions]
        total = len(self._numbers)
        step = max(1, BLOCK_BYTES * total // (1 + sum(column.nbytes for column in columns)))
        for start in range(0, total, step):
            end = min(start + step, total)
            yield Rows(
                [column[start:end] for column in columns], self._numbers[start:end], self._size * end // total
            )


def _load_sheets(path: str, name: str, wanted: str | None) -> dict[str, Grid]:
    try:
        # Opened by content, since the name may have no extension or a wrong one.
        with open(path, "rb") as file, CalamineWorkbook.from_filelike(file) as book:
            titles = [
                title for title in book.sheet_names if not wanted or name_key(title) == name_key(wanted)
            ]
            if wanted and not titles:
                raise DataError(
                    f"{name} has no sheet {wanted!r}; its sheets are {', '.join(map(repr, book.sheet_names))}"
                )
            return {
                title: book.get_sheet_by_name(title, load_merged_cells=False).to_python(skip_empty_area=False)
                for title in titles
            }
    except CalamineError as error:
        raise DataError(f"{name} can't be read as a workbook: {error}") from None


def _column(cells: Sequence[Any], decimal: str) -> pa.Array:
    if all(type(cell) in (int, float) or cell == "" for cell in cells) and any(cell != "" for cell in cells):
        values = np.array([np.nan if cell == "" else cell for cell in cells], np.float64)
        return from_numpy(values, np.isnan(values))
    return from_python(_texts(cells, decimal))


def _texts(cells: Sequence[Any], decimal: str = ".") -> list[str]:
    def text(cell: object) -> str:
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", decimal)
        return str(cell).lower() if isinstance(cell, bool) else str(cell)

    return [text(cell) for cell in cells]


def _is_blank(cell: object) -> bool:
    return isinstance(cell, str) and not cell.strip()
