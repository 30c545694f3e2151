"""Excel and OpenDocument workbooks. A sheet is held in memory whole."""

import os
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from tallybayes.errors import DataError
from tallybayes.io.arrays import from_numpy, mixed_array
from tallybayes.io.errors import ReadError
from tallybayes.io.layout import HEAD_ROWS, count_expected, find_header, no_header
from tallybayes.io.notes import Oddity, noted
from tallybayes.io.options import ReadOptions
from tallybayes.io.reader import Reader, Rows, name_key
from tallybayes.io.streams import BLOCK_BYTES
from tallybayes.io.totals import ends_in_total_word, totals_row

Grid = list[Sequence[object]]


class ExcelReader(Reader):
    def __init__(self, path: str, name: str, options: ReadOptions, expected: Sequence[str]) -> None:
        sheets, visible = _load_sheets(path, name, options.sheet)
        headers = {}
        ranks = {}
        for title, grid in sheets.items():
            head = [_texts(row) for row in grid[: options.header_row or HEAD_ROWS]]
            if (at := find_header(head, options.header_row, expected)) is not None:
                headers[title] = at
                ranks[title] = (count_expected(head[at], expected), title in visible)
        if not headers:
            raise no_header(name, options.header_row)
        best = [title for title in ranks if ranks[title] == max(ranks.values())]
        if len(best) > 1:
            raise ReadError(
                f"{name} has several sheets ({', '.join(map(repr, best))})", "choose one with {sheet}"
            )

        grid = sheets[best[0]]
        at = headers[best[0]]
        while len(grid) > at + 1 and all(map(_is_blank, grid[-1])):
            grid.pop()
        body = dict(enumerate(grid[at + 1 :], at + 2))
        numbers = [number for number, row in body.items() if row != grid[at]]
        self._notes = noted(
            Oddity.REPEATED_HEADER, [number for number, row in body.items() if row == grid[at]]
        )
        self._notes += noted(
            Oddity.EMPTY_ROW, [number for number in numbers if all(map(_is_blank, body[number]))]
        )
        columns = zip(grid[at], *(body[number] for number in numbers), strict=True)
        used = [cells for cells in columns if not all(map(_is_blank, cells))]
        self._numbers = np.array(numbers, np.int64)
        self._cells = [_column(cells[1:], options.decimal or ".") for cells in used]
        if ends_in_total_word(self._cells) and totals_row([self._cells]):
            self._notes += noted(Oddity.TOTALS, self._numbers[-1:])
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
            cells = [column[start:end] for column in columns]
            yield Rows(
                cells, self._numbers[start:end], self._size * end // total, () if start else self._notes
            )


def _load_sheets(path: str, name: str, wanted: str | None) -> tuple[dict[str, Grid], set[str]]:
    """Return each sheet's cells, and the titles of those that aren't hidden."""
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
            sheets: dict[str, Grid] = {
                title: list(
                    book.get_sheet_by_name(title, load_merged_cells=False).to_python(skip_empty_area=False)
                )
                for title in titles
            }
            return sheets, {
                sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible
            }
    except CalamineError as error:
        raise DataError(f"{name} can't be read as a workbook: {error}") from None


def _column(cells: Sequence[object], decimal: str) -> pa.Array:
    if all(type(cell) in (int, float) or cell == "" for cell in cells) and any(cell != "" for cell in cells):
        values = np.array([np.nan if cell == "" else cell for cell in cells], np.float64)
        return from_numpy(values, np.isnan(values))
    return mixed_array(_texts(cells, decimal), cells)


def _texts(cells: Sequence[object], decimal: str = ".") -> list[str]:
    def text(cell: object) -> str:
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", decimal)
        return str(cell).lower() if isinstance(cell, bool) else str(cell)

    return [text(cell) for cell in cells]


def _is_blank(cell: object) -> bool:
    return isinstance(cell, str) and not cell.strip()
