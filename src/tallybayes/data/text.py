"""Input that is texts, or the user's own tokens."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from tallybayes.data.rows import Rows, is_arrow, is_from
from tallybayes.data.schema import IDENTIFIER, TEXT, ColumnName, Schema, Workload
from tallybayes.errors import DataError
from tallybayes.io.options import NO_CONVENTIONS, Conventions
from tallybayes.records import require, stored
from tallybayes.tokens import characters, scan
from tallybayes.tokens.tokenizer import LATEST_VERSION, VERSIONS, Spans, Tokens, given_tokens, tokenize

if TYPE_CHECKING:
    import pyarrow as pa

STRINGS = "strings"
TOKENS = "tokens"
NUMBERS = "numbers"
_CHUNK_BYTES = 4 << 20
_BYTES_PER_ROW = 24  # what a row costs, in bytes of text, however short it is
_BETWEEN_SYLLABLES = re.compile(r"(?<=\b[가-힣]) (?=[가-힣]\b)")
_SEQUENCES = (list, tuple, np.ndarray)


@stored("text_schema")
@dataclass(frozen=True)
class TextSchema(Schema):
    """Each row is one text."""

    input = TEXT

    tokenizer: int = LATEST_VERSION
    column: str = field(default="text", compare=False)  # where data files have the text
    form: str = field(default=STRINGS, compare=False)  # how rows were first given, and so how they are drawn
    ignored: tuple[str, ...] = field(default=(), compare=False)  # the training files' other columns
    conventions: Conventions = field(default=NO_CONVENTIONS, compare=False)

    @property
    def kinds(self) -> dict[str, str]:
        return {self.column: TEXT} | dict.fromkeys(self.ignored, IDENTIFIER)

    @property
    def readable(self) -> set[tuple[ColumnName, str]]:
        return {(None, TEXT)}

    @property
    def text_prefixes(self) -> dict[str, str]:
        return {self.column: ""}

    def prepare(self, data: object) -> Rows:
        return text_rows(data)

    def chunk_rows(self, rows: Rows, classes: int, workload: Workload) -> int:
        if len(rows) == 1:
            return 1
        size = (text_size(rows) + _BYTES_PER_ROW * len(rows)) * (1 + len(workload.texts) // 2)
        # Modest input is halved, to keep two threads at work.
        chunk = min(_CHUNK_BYTES, max(_CHUNK_BYTES // 16, size // 2 + 1))
        return -(-len(rows) * chunk // max(size, 1))

    def tokens(self, rows: Rows, column: ColumnName) -> Tokens:
        return tokens_of(rows, self.tokenizer)

    def texts(self, rows: Rows, column: ColumnName) -> list[str]:
        return strings_of(rows)

    def decode(
        self, cells: Mapping[ColumnName, list[list[str]]]
    ) -> list[str] | list[list[str]] | list[list[int]]:
        if self.form == STRINGS:
            return [join_words(row) for row in cells[None]]
        if self.form == NUMBERS:
            return [[int(word) if word.isdigit() else -1 for word in row] for row in cells[None]]
        return cells[None]

    def describe(self, rows: Rows) -> list[dict[str, str]]:
        return [{self.column: text} for text in strings_of(rows)]

    def validate(self) -> None:
        require(self.tokenizer in VERSIONS, "the tokenizer is unknown")


def text_rows(data: Any) -> Rows:
    """A list, or an Arrow array of strings whose offsets are sound."""
    if isinstance(data, list):
        return data
    if isinstance(data, str | bytes | Mapping) or not (isinstance(data, Iterable) or hasattr(data, "shape")):
        raise DataError(f"expected a list of texts, not one {type(data).__name__}: put it in a list")
    shape: tuple[int, ...] = getattr(data, "shape", ())
    if len(shape) == 2:
        if isinstance(data, np.ndarray) and (shape[1] > 1 or data.dtype.kind in "iu"):
            return data.tolist()  # rows of tokens
        if shape[1] != 1 or hasattr(data, "tocsr"):
            raise DataError(
                f"expected one column of texts, not {shape[1]} columns: "
                "use TableClassifier for a table, or MultinomialNB for counts"
            )
        if is_from(data, "pandas", "DataFrame"):
            data = data.iloc[:, 0]
        else:
            data = data.column(0) if is_arrow(data) else data[:, 0]
    if is_from(data, "polars", "Series"):
        data = data.to_arrow()
    elif is_from(data, "pandas", "Series", "Index") and hasattr(data.array, "__arrow_array__"):
        data = data.array.__arrow_array__() if getattr(data.dtype, "storage", "") == "pyarrow" else data
    if is_arrow(data):
        return _arrow_rows(data)
    return data.tolist() if hasattr(data, "tolist") else list(data)


def text_size(rows: Rows) -> int:
    """About how many bytes of text the rows hold."""
    if not isinstance(rows, list):
        return int(rows.nbytes)
    some = rows[:: len(rows) // 128 + 1]
    size = sum(
        len(row) * (6 if isinstance(row, _SEQUENCES) else 1 if row.isascii() else 2)
        for row in some
        if isinstance(row, (str, bytes, *_SEQUENCES))
    )
    return size * len(rows) // max(len(some), 1)


def form_of(rows: Rows) -> str:
    if not isinstance(rows, list) or not any(isinstance(row, _SEQUENCES) for row in rows[:100]):
        return STRINGS
    first = next((row[0] for row in rows if isinstance(row, _SEQUENCES) and len(row)), "")
    return TOKENS if isinstance(first, str) else NUMBERS


def tokens_of(rows: Rows, version: int = LATEST_VERSION) -> Tokens:
    if not isinstance(rows, list):
        return tokenize(arrow_spans(rows), version)
    try:
        return tokenize(Spans.of(rows), version)
    except TypeError:  # looking at every row first would slow the usual case
        pass
    if not any(isinstance(row, _SEQUENCES) for row in rows):
        return tokenize(Spans.of(strings_of(rows)), version)
    try:
        given: list[Any] = [row if isinstance(row, _SEQUENCES) else _no_tokens(row) for row in rows]
        return given_tokens(given)
    except TypeError:
        return given_tokens([_token_strings(row) for row in rows])


def strings_of(rows: Rows) -> list[str]:
    return [_string(row) for row in (rows if isinstance(rows, list) else rows.to_pylist())]


def arrow_spans(column: pa.Array | pa.ChunkedArray) -> Spans:
    """An Arrow string array's own buffers. A null is an empty text."""
    import pyarrow as pa

    from tallybayes.io.arrays import to_numpy

    _, offsets, data = column.buffers()
    dtype = np.dtype(np.int64 if column.type == pa.large_string() else np.int32)
    if not len(column):
        return Spans.of([])
    bounds = np.frombuffer(offsets, dtype, len(column) + 1, column.offset * dtype.itemsize).astype(np.int64)
    text = np.frombuffer(data or b"", np.uint8)
    text.flags.writeable = False
    if bounds[0] < 0 or bounds[-1] > len(text) or (bounds[1:] < bounds[:-1]).any():
        raise DataError("the Arrow array of texts is malformed: its offsets lie outside its data")
    starts = bounds[:-1]
    ends = bounds[1:]
    return Spans(
        text, starts, np.where(to_numpy(column.is_valid()), ends, starts) if column.null_count else ends
    )


def hash_texts(rows: Rows, keys: np.ndarray) -> np.ndarray:
    """Fold each text into its row's key, alike for every container. Returns their sizes."""
    try:
        spans = Spans.of(rows) if isinstance(rows, list) else arrow_spans(rows)
    except TypeError:
        spans = Spans.of(strings_of(rows))
    scan.hash_rows(len(spans.data), *spans, keys)
    return spans.ends - spans.starts


def join_words(words: Iterable[str]) -> str:
    """Join with spaces, except between the letters of a script that is cut letter by letter."""
    text = " ".join(words)
    if text.isascii():
        return text
    text = _BETWEEN_SYLLABLES.sub("", text)
    return re.sub(
        r"(?<=(\S)) (?=(\S))",
        lambda space: "" if all(map(characters.is_unspaced, space.groups())) else " ",
        text,
    )


def shown_term(term: str) -> str:
    return term if term.isascii() else join_words(term.split(" "))


def _arrow_rows(column: pa.Array | pa.ChunkedArray) -> Rows:
    import pyarrow as pa

    from tallybayes.io.cells import is_text, unpacked

    if isinstance(column, pa.ChunkedArray) and column.type == pa.string() and column.nbytes >= 2**31:
        column = column.cast(pa.large_string())
    column = unpacked(column)
    return column if is_text(column.type) else column.to_pylist()


def _is_missing(cell: object) -> bool:
    return cell is None or type(cell).__name__ == "NAType" or (isinstance(cell, float) and cell != cell)


def _string(row: object) -> str:
    if isinstance(row, str):
        return row
    if isinstance(row, bytes):
        try:
            return row.decode()
        except UnicodeDecodeError:
            raise DataError(f"the text {row[:40]!r} is bytes that are not UTF-8: decode it first") from None
    if isinstance(row, _SEQUENCES):
        return " ".join(_token_strings(row))
    if _is_missing(row):
        return ""
    raise DataError(f"a text must be a string or a list of tokens, not {type(row).__name__} ({row!r:.40})")


def _no_tokens(row: object) -> list[str]:
    if not _is_missing(row):
        raise DataError(f"some rows are lists of tokens, but one is {row!r:.40}: give all in one form")
    return []


def _token_strings(row: Any) -> list[str]:
    if not isinstance(row, _SEQUENCES):
        return _no_tokens(row)
    tokens = row.tolist() if isinstance(row, np.ndarray) else row
    for kind in set(map(type, tokens)):
        if not issubclass(kind, str | int | np.integer):
            raise DataError(f"a token must be a string or a whole number, not {kind.__name__}")
    return list(map(str, tokens))
