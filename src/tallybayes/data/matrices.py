"""Arrays and sparse matrices whose columns are all of one sort: numbers, counts or categories."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from tallybayes.data.rows import Rows, is_arrow
from tallybayes.data.schema import ColumnName, Schema, Workload
from tallybayes.errors import DataError
from tallybayes.io.options import NO_CONVENTIONS, Conventions
from tallybayes.records import require, stored

if TYPE_CHECKING:
    import pyarrow as pa
    from scipy.sparse import sparray, spmatrix

NUMBERS = "numbers"
COUNTS = "counts"
CATEGORIES = "categories"
_CHUNK_CELLS = 1 << 19
_SECONDS_A_DAY = 86_400


class Sparse:
    """Compressed rows that slice without copying. Column numbers are checked by the kernels that use them."""

    def __init__(self, indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, width: int) -> None:
        self.indptr = indptr
        self.indices = indices
        self.data = data
        self.shape = (len(indptr) - 1, width)

    @classmethod
    def of(cls, matrix: sparray | spmatrix) -> Sparse:
        if matrix.format != "csr":
            check_sparse(matrix)
            matrix = matrix.tocsr()
        indptr = matrix.indptr.astype(np.int64)
        rows = matrix.shape[0]
        cells = min(len(matrix.indices), len(matrix.data))
        if (
            len(indptr) != rows + 1
            or indptr[0]
            or indptr[-1] > cells
            or (rows > 1 and np.diff(indptr).min() < 0)
        ):
            raise malformed_sparse()
        return cls(indptr, matrix.indices, matrix.data, matrix.shape[1])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> Sparse:
        indptr = self.indptr[rows.start : rows.stop + 1]
        cells = slice(indptr[0], indptr[-1])
        return Sparse(indptr - indptr[0], self.indices[cells], self.data[cells], self.shape[1])

    def take(self, rows: np.ndarray) -> Sparse:
        lengths = self.indptr[rows + 1] - self.indptr[rows]
        indptr = np.append(0, lengths.cumsum())
        cells = np.arange(indptr[-1]) + np.repeat(self.indptr[rows] - indptr[:-1], lengths)
        return Sparse(indptr, self.indices[cells], self.data[cells], self.shape[1])

    @classmethod
    def joined(cls, pieces: list[Sparse]) -> Sparse:
        lengths = np.concatenate([np.diff(piece.indptr) for piece in pieces])
        indices = np.concatenate([piece.indices[: piece.indptr[-1]] for piece in pieces])
        data = np.concatenate([piece.data[: piece.indptr[-1]] for piece in pieces])
        return cls(np.append(0, lengths.cumsum()), indices, data, pieces[0].shape[1])

    def to_scipy(self) -> sparray | spmatrix:
        from scipy.sparse import csr_array

        matrix = csr_array((self.data, self.indices, self.indptr), shape=self.shape)
        check_sparse(matrix)
        return matrix


def malformed_sparse() -> DataError:
    return DataError("the sparse matrix is malformed: its indices lie outside its shape or its data")


def check_sparse(matrix: sparray | spmatrix) -> None:
    """SciPy's own conversions trust the indices too."""
    try:
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
        elif matrix.format == "coo":
            type(matrix)((matrix.data, matrix.coords), shape=matrix.shape)
    except ValueError:
        raise malformed_sparse() from None


@stored("matrix_schema")
@dataclass(frozen=True)
class MatrixSchema(Schema):
    """Columns that are known by position, and all hold numbers, counts or categories."""

    input = "matrix"

    holds: str
    width: int
    names: tuple[str, ...] | None = None
    sparse: bool = field(default=False, compare=False)  # how rows were first given, and so how they are drawn
    conventions: Conventions = field(default=NO_CONVENTIONS, compare=False)

    @property
    def kinds(self) -> dict[str, str]:
        return dict.fromkeys(map(self.column_name, range(self.width)), self.holds)

    @property
    def readable(self) -> set[tuple[ColumnName, str]]:
        return {(None, f"{self.width} {self.holds}")}

    def prepare(self, data: Any) -> Rows:
        """Takes a two-dimensional array, a SciPy matrix, or an Arrow table of the columns in order."""
        if type(data) is not np.ndarray:
            data = _stacked(data) if is_arrow(data) else Sparse.of(data) if hasattr(data, "tocsr") else data
        if data.shape[1] != self.width:
            raise DataError(f"X has {data.shape[1]} columns, but the model has {self.width}")
        return data

    def chunk_rows(self, rows: Rows, classes: int, workload: Workload) -> int:
        # A chunk must outweigh its own tally, or adding tallies becomes the work.
        if self.holds == COUNTS and type(rows) is Sparse:
            cells = max(2 * _CHUNK_CELLS, 8 * classes * self.width)
            return -(-len(rows) * cells // max(int(rows.indptr[-1]), 1))
        rows_of_tally = (
            {NUMBERS: min(self.width, 2048), COUNTS: 16, CATEGORIES: 512}[self.holds] if classes else 16
        )
        least = max(8 * classes, 4 * rows_of_tally)
        return max(_CHUNK_CELLS // self.width, min(least, 64 * _CHUNK_CELLS // self.width), 1)

    def decode(self, cells: Mapping[ColumnName, Any]) -> Rows:
        drawn = cells[None]
        if self.holds == CATEGORIES:
            kinds = {type(value) for column in drawn for value in set(column)}
            return np.array(drawn, dtype=None if kinds <= {int, float} or len(kinds) == 1 else object).T
        return drawn.toarray() if self.holds == COUNTS and not self.sparse else drawn

    def describe(self, rows: Rows) -> list[dict[str, str]]:
        if type(rows) is Sparse:
            return [{} for _ in range(len(rows))]
        names = list(map(self.column_name, range(self.width)))
        return [dict(zip(names, map(shown_value, row), strict=True)) for row in rows.tolist()]

    def column_name(self, position: int) -> str:
        return self.names[position] if self.names else f"x{position}"

    def validate(self) -> None:
        require(self.names is None or len(self.names) == self.width, "the columns disagree")


def shown_value(value: object) -> str:
    if value is None or value != value:
        return "missing"
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def shown_date(days: float) -> str:
    if days != days:
        return "missing"
    moment = np.datetime64(round(days * _SECONDS_A_DAY), "s")
    return str(moment).removesuffix("T00:00:00").replace("T", " ")


def _stacked(table: pa.Table) -> np.ndarray:
    import pyarrow as pa

    from tallybayes.io.arrays import to_numpy

    if all(pa.types.is_floating(column.type) for column in table.columns):
        return np.column_stack([to_numpy(column) for column in table.columns])
    return np.array([column.to_pylist() for column in table.columns], dtype=object).T
