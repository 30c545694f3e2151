"""Any number of data files, in any of the formats, as one stream of typed batches."""

import os
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, Literal, NamedTuple, Self

import pyarrow as pa

from tallybayes.errors import DataError
from tallybayes.io.cells import CellType, as_text, convert, infer_type, is_text, unpacked
from tallybayes.io.corpora import FolderReader
from tallybayes.io.dates import settle_date_order
from tallybayes.io.formats import open_file
from tallybayes.io.notation import AmbiguousCellError, CellError, Notation, shown, without_missing
from tallybayes.io.numerals import settle_decimal
from tallybayes.io.options import ReadOptions
from tallybayes.io.reader import WHOLE, Reader, Rows, Span, name_key
from tallybayes.parallel import read_ahead

ColumnType = CellType | Literal["raw"]

INFERENCE_ROWS = 50_000
INFERENCE_BYTES = 2 << 20
_NO_OPTIONS = ReadOptions()


@dataclass(frozen=True)
class Batch:
    table: pa.Table
    first_row: int  # data rows before this batch, over all files
    place: Callable[[int], str]  # names a row of the table, for a message
    kept: dict[str, pa.Array]  # columns as the file has them

    def without_first(self, count: int) -> "Batch":
        if not count:
            return self
        kept = {name: column[count:] for name, column in self.kept.items()}
        return Batch(self.table[count:], self.first_row + count, lambda row: self.place(row + count), kept)


class Piece(NamedTuple):
    """Some of one file's rows, which can be read apart from the others.

    Only a piece that spans the whole file numbers its rows rightly in messages.
    """

    span: Span = WHOLE
    skipped_rows: int = 0


@dataclass(frozen=True)
class _File:
    reader: Reader
    size: int
    notation: Notation


class Source:
    """Data files, read as often as needed. Use it in a `with` block, which removes its temporary files.

    `expected` are names that will be asked for, which show where the header is. Folders and fastText files
    have no names of their own: their label takes the name given as `label` (or else the first of two names
    asked for), and their text takes the one other name.
    """

    def __init__(
        self,
        paths: Sequence[str],
        options: ReadOptions = _NO_OPTIONS,
        expected: Sequence[str] = (),
        label: str | None = None,
        piece: Piece | None = None,
    ) -> None:
        if not paths:
            raise DataError("no data file was given")
        self._expected = list(dict.fromkeys([label, *expected] if label else expected))
        self._paths = paths
        self._options = options
        self._label = label
        self.piece = piece
        self.rows_read = 0  # in the latest pass, less those that the piece skips
        with ExitStack() as self._cleanup:  # cleans up at once if a file can't be opened
            self._files = [self._open(os.fspath(path), options) for path in paths]
            self._cleanup = self._cleanup.pop_all()
        reader = self._files[0].reader
        reader.span = piece.span if piece else WHOLE
        self.columns = self._names(reader, self._expected)
        self._find = self._locator(reader, self._expected)
        self.sizes = [file.size for file in self._files]
        self.size = sum(self.sizes)
        self.notations = [file.notation for file in self._files]
        self.name = reader.name if len(paths) == 1 else f"{reader.name} and {len(paths) - 1} more"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def find(self, name: str) -> str | None:
        """The column of that name, whatever its letter case and spacing."""
        found = self._find(name)
        return self.columns[found[0]] if found else None

    def pieces(self, size: int) -> list[list[Piece]]:
        """Each file, cut into pieces of about `size` bytes where its format allows."""
        pieces = []
        for file in self._files:
            with _reading(file.reader.name):
                cuts = file.reader.cuts(-(-file.size // size))
            bounds: list[Any] = [0, *cuts, None]
            pieces.append([Piece(Span(*ends)) for ends in pairwise(bounds)])
        return pieces

    def opener(self, file: int, piece: Piece) -> Callable[[], "Source"]:
        """A function that opens a piece of one file, in any process that sees the same files."""
        path = os.path.abspath(self._paths[file])
        return partial(Source, [path], self._options, self._expected, self._label, piece)

    def infer_types(self, columns: Sequence[str], if_blank: Any = "string") -> dict[str, CellType]:
        """From each column's first values, however far down those are. Some may have only blank cells."""
        samples: dict[str, list[pa.Array]] = {name: [] for name in columns}
        rows_seen = 0
        bytes_seen = 0
        filled = set()
        for batch in self.batches(dict.fromkeys(columns, "raw")) if columns else ():
            for name, pieces in samples.items():
                if not pieces or (rows_seen < INFERENCE_ROWS and bytes_seen < INFERENCE_BYTES):
                    cells = unpacked(batch.table[name])
                    cells = (without_missing(cells) if is_text(cells.type) else cells).drop_null()
                    pieces.extend([cells[:INFERENCE_ROWS]] if len(cells) else [])
                    if pieces or len(convert(batch.table[name], "string").drop_null()):
                        filled.add(name)
            rows_seen += batch.table.num_rows
            bytes_seen += batch.table.nbytes
            if all(samples.values()) and (rows_seen >= INFERENCE_ROWS or bytes_seen >= INFERENCE_BYTES):
                break
        return {
            name: _common_type(pieces) if name in filled else if_blank for name, pieces in samples.items()
        }

    def batches(
        self,
        types: Mapping[str, ColumnType],
        progress: Callable[[int], None] | None = None,
        keep: Sequence[str] = (),
    ) -> Iterator[Batch]:
        """The asked columns of every row. `progress` is told of each further part of `size` that was read."""
        asked = {self.find(name): name for name in types}
        sources = {name: asked.get(self.find(name) or "", name) for name in keep}
        types = {**types, **{name: "raw" for name in sources.values() if name not in types}}
        positions = [self._positions(file.reader, list(types)) for file in self._files]
        first_row = 0
        skipped = self.piece.skipped_rows if self.piece else 0
        for file, wanted in zip(self._files, positions, strict=True):
            rows_before = first_row
            reported = 0
            with _reading(file.reader.name):
                for rows in read_ahead(file.reader.read(wanted)):
                    if progress:
                        progress(rows.position - reported)
                        reported = rows.position
                    if len(rows.numbers):
                        batch = _batch(file, wanted, rows, types, first_row, sources)
                        first_row += len(rows.numbers)
                        if first_row > skipped:
                            self.rows_read = first_row - skipped
                            yield batch.without_first(max(skipped - batch.first_row, 0))
            if first_row == rows_before:
                raise DataError(f"{file.reader.name} has no rows of data")
            if progress and reported < file.size:
                progress(file.size - reported)

    def _open(self, path: str, options: ReadOptions) -> _File:
        name = "standard input" if path == "-" else path
        reader: Reader
        with _reading(name):
            if path != "-" and os.path.isdir(path):
                reader = folder = FolderReader(path, options.encoding)
                size = folder.size
            else:
                path = path if path != "-" and os.path.isfile(path) else self._spool(path)
                if not (size := os.path.getsize(path)):
                    raise DataError(f"{name} is empty")
                reader = open_file(path, name, options, self._expected)
        return _File(reader, size, Notation(options.decimal, options.date_order, reader.likely_decimal))

    def _spool(self, path: str) -> str:
        """A copy of a stream that can be read only once."""
        with ExitStack() as stack:
            stream = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
            folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="tallybayes-"))
            with open(os.path.join(folder, "input"), "wb") as copy:
                shutil.copyfileobj(stream, copy)
        return copy.name

    def _names(self, reader: Reader, asked: Sequence[str]) -> list[str]:
        if reader.names_its_columns:
            return reader.columns
        label = self._label
        if not label and len(asked) == 2:
            first, second = asked
            label = second if name_key(first) == "text" or name_key(second) == "label" else first
        if not label:  # a lone unknown name could mean either column
            return reader.columns
        others = [name for name in asked if name_key(name) not in (name_key(label), "label")]
        return [label, others[0] if len(others) == 1 else "text"]

    def _locator(self, reader: Reader, asked: Sequence[str]) -> Callable[[str], list[int]]:
        """A function from a name to the positions of the columns that match it best."""
        exact: dict[str, list[int]] = {}
        loose: dict[str, list[int]] = {}
        for at, column in enumerate(self._names(reader, asked)):
            exact.setdefault(column, []).append(at)
            loose.setdefault(name_key(column), []).append(at)
        if not reader.names_its_columns:
            loose = {"label": [0], "text": [1]} | loose
        return lambda name: exact.get(name.strip()) or loose.get(name_key(name), [])

    def _positions(self, reader: Reader, names: Sequence[str]) -> list[int]:
        located = list(map(self._locator(reader, list(dict.fromkeys([*self._expected, *names]))), names))
        for name, found in zip(names, located, strict=True):
            if len(found) > 1:
                raise DataError(f"{reader.name} has {len(found)} columns named {name!r}: rename all but one")
            if not found:
                listed = ", ".join(map(shown, reader.columns[:30])) + ", ..." * (len(reader.columns) > 30)
                raise DataError(f"{reader.name} has no column {name!r}; its columns are {listed or 'none'}")
        return [found[0] for found in located]


def _batch(
    file: _File,
    positions: list[int],
    rows: Rows,
    types: Mapping[str, ColumnType],
    first: int,
    keep: Mapping[str, str],
) -> Batch:
    def place(row: int) -> str:
        return file.reader.place(int(rows.numbers[row]))

    def typed(column: pa.Array, cell_type: CellType) -> pa.Array:
        try:
            return convert(column, cell_type, file.notation)
        except AmbiguousCellError:
            _look_ahead(file, positions, list(types.values()), cell_type)
            return convert(column, cell_type, file.notation)

    settle_decimal(_written_as_text(rows, list(types.values()), "number"), file.notation)
    columns = []
    for (name, cell_type), column in zip(types.items(), rows.columns, strict=True):
        try:
            columns.append(column if cell_type == "raw" else typed(column, cell_type))
        except CellError as error:
            raise DataError(f"{place(error.row)}, column {name!r}: {error}") from None
    raw = dict(zip(types, rows.columns, strict=True))
    kept = {name: raw[source] for name, source in keep.items()}
    return Batch(pa.Table.from_arrays(columns, names=list(types)), first, place, kept)


def _look_ahead(file: _File, positions: list[int], types: list[ColumnType], cell_type: CellType) -> None:
    """Search the whole file for a cell that shows how its numbers, or its dates, are written."""
    settle = settle_decimal if cell_type == "number" else settle_date_order
    for rows in file.reader.read(positions):
        settle(_written_as_text(rows, types, cell_type), file.notation)
        if file.notation.decimal if cell_type == "number" else file.notation.date_order:
            return


def _written_as_text(rows: Rows, types: list[ColumnType], cell_type: CellType) -> list[pa.Array]:
    chosen = [
        unpacked(column) for column, asked in zip(rows.columns, types, strict=True) if asked == cell_type
    ]
    return [as_text(column) for column in chosen if is_text(column.type)]


def _common_type(pieces: list[pa.Array]) -> CellType:
    if len({piece.type for piece in pieces}) > 1:
        pieces = [as_text(piece) for piece in pieces]
    return infer_type(pa.concat_arrays(pieces)) if pieces else "string"


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException, zipfile.BadZipFile) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise DataError(f"{getattr(error, 'filename', None) or name} can't be read: {reason}") from None
