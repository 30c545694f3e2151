"""Data files as a classifier's rows, and its answers as a table."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pyarrow as pa

from tallybayes.classifier.answers import label_column
from tallybayes.classifier.core import Classifier
from tallybayes.classifier.settings import Settings
from tallybayes.data import inference, table
from tallybayes.data.examples import Examples, Label, places_in, sorted_labels
from tallybayes.data.frames import ARROW, DICTS
from tallybayes.data.matrices import CATEGORIES, MatrixSchema, shown_value
from tallybayes.data.rows import Rows
from tallybayes.data.schema import Schema
from tallybayes.data.text import STRINGS, TextSchema
from tallybayes.errors import DataError
from tallybayes.io.arrays import from_numpy, from_python, to_numpy
from tallybayes.io.cells import NUMBERS, RAW, CellFormat, as_text, is_text, unpacked
from tallybayes.io.cells import STRINGS as TRIMMED
from tallybayes.io.keys import is_integer, label_key
from tallybayes.io.label_lists import list_hint
from tallybayes.io.labels import Labels
from tallybayes.io.notation import MISSING_MARKS
from tallybayes.io.sampling import CellSample
from tallybayes.io.source import Batch, Source
from tallybayes.options import EVENT_MODELS, TABLE, TEXT, Options

Progress = Callable[[int], None]
_SURELY_FEW_CLASSES = 200


@dataclass(frozen=True)
class _CodedCategories(MatrixSchema):
    """A model from Python may have numbers for categories, which a file can only spell."""

    levels: tuple[dict[str, object], ...] = ()  # of each column, by the key of their spelling

    @classmethod
    def of(cls, schema: MatrixSchema, known: Iterable[tuple[int, Label]]) -> _CodedCategories:
        levels = tuple(dict[str, object]() for _ in range(schema.width))
        for column, value in known:
            if not isinstance(value, str):
                levels[column][label_key(value)] = value
        return cls(schema.holds, schema.width, schema.names, levels=levels)

    def prepare(self, data: object) -> Rows:
        rows = super().prepare(data)
        for cells, levels in zip(rows.T, self.levels, strict=True):
            if levels:
                values = {cell: _coded(cell, levels) for cell in set(cells) if cell is not None}
                cells[:] = list(map(values.get, cells))
        return rows


def _coded(cell: str, levels: dict[str, object]) -> object:
    key = label_key(cell)
    if key in levels or key in MISSING_MARKS:
        return levels.get(key)
    return int(key) if is_integer(key) else cell


class NotANumberError(DataError):
    """A label is a word, and the classes are numbers."""


class Columns:
    """The columns of data files that a schema reads."""

    def __init__(self, schema: Schema, source: Source, others: Sequence[str] = ()) -> None:
        """`others` are known not to be features."""
        self._schema = schema
        self.formats: dict[str, CellFormat]
        if isinstance(schema, TextSchema):
            self.formats = {schema.column: RAW}
        elif isinstance(schema, MatrixSchema):
            skipped = set(map(source.find, others))
            names = schema.names or [name for name in source.columns if name not in skipped]
            if len(names) != schema.width:
                raise DataError(
                    f"the model has {schema.width} unnamed columns, but {source.name} has {len(names)}"
                    " beside the label"
                )
            self.formats = dict.fromkeys(names, TRIMMED if schema.holds == CATEGORIES else NUMBERS)
        else:
            self.formats = cast(table.TableSchema, schema).formats

    def rows(self, cells: pa.Table) -> Rows:
        if not isinstance(self._schema, TextSchema):
            return self._schema.prepare(cells.select(list(self.formats)))
        column = unpacked(cells[self._schema.column])
        return column if is_text(column.type) else as_text(column)


class LabelledFiles:
    """Batches of examples, as often as they are asked for. Rows with no label are left out, and counted."""

    def __init__(
        self,
        source: Source,
        schema: Schema,
        label: str,
        known: Sequence[Label] = (),
        weight: str | None = None,
        progress: Callable[[], Progress] | None = None,
        others: Sequence[str] = (),
    ) -> None:
        """`others` are further columns to read, which are no features."""
        self._others = others
        self._source = source
        self._label = label
        self._weight = weight
        self._progress = progress
        self._columns = Columns(schema, source, [label, *filter(None, [weight]), *others])
        if {source.find(name) for name in self._columns.formats} & {source.find(label)} - {None}:
            raise DataError(f"column {label!r} can't be both the label and what the model reads")
        self._numeric = bool(known) and not isinstance(known[0], str)
        self._knows_classes = bool(known)
        self.labels = Labels(known)
        self.rows = 0
        self.unlabelled = 0

    def __call__(self) -> Iterator[Examples]:
        return (examples for examples, _ in self.with_places())

    def with_places(self) -> Iterator[tuple[Examples, Callable[[int], tuple[int, str]]]]:
        """Each batch with a function from its rows to their number among all data rows, and their place."""
        for batch, labels, codes, weights in self._read():
            if len(kept := ((codes >= 0) & (weights > 0)).nonzero()[0]):
                examples = Examples(self._columns.rows(batch.table), labels, codes, weights)
                yield examples if len(kept) == len(codes) else examples.take(kept), _locator(batch, kept)

    def _batches(self) -> Iterator[Batch]:
        formats = dict.fromkeys(self._others, RAW) | self._columns.formats | {self._label: RAW}
        formats |= {self._weight: NUMBERS} if self._weight else {}
        return self._source.batches(formats, self._progress and self._progress())

    def _read(self) -> Iterator[tuple[Batch, list[Label], np.ndarray, np.ndarray]]:
        """Yield each batch with its sorted labels, and its rows' codes and weights. A row with no label has -1."""
        self.rows = self.unlabelled = 0
        for batch in self._batches():
            labels, codes = self.labels.read(batch.table[self._label])
            labels = (
                [self._typed(label, batch, codes == code) for code, label in enumerate(labels)]
                if self._numeric
                else labels
            )
            weights = self._weights(batch, codes >= 0)
            kept = ((codes >= 0) & (weights > 0)).nonzero()[0]
            self.rows = self.rows + len(kept)
            self.unlabelled = self.unlabelled + int((codes < 0).sum())
            if len(labels) > max(_SURELY_FEW_CLASSES, 0.9 * len(kept)) and not self._knows_classes:
                raise DataError(
                    f"column {self._label!r} has {len(labels):,} different values in {len(kept):,} rows, which is"
                    " too many for classes: is it the right column?" + list_hint(labels)
                )
            self._knows_classes = True
            ordered = sorted_labels(labels)
            yield batch, ordered, np.append(places_in(ordered, labels), np.int32(-1))[codes], weights
        if not self.rows and not self._source.piece:
            raise no_labels_error(self._source, self._label)

    def _weights(self, batch: Batch, labelled: np.ndarray) -> np.ndarray:
        if not self._weight:
            return np.ones(len(labelled))
        weights = to_numpy(batch.table[self._weight]).copy()
        if (wrong := labelled & ~(weights >= 0)).any():
            raise DataError(
                f"{batch.place(int(wrong.argmax()))}, column {self._weight!r}: a weight must be a number, 0 or more"
            )
        return weights

    def _typed(self, label: Label, batch: Batch, rows: np.ndarray) -> Label:
        """Read a label for a model whose classes are numbers."""
        if not isinstance(label, str):
            return label
        if not is_integer(label):
            raise NotANumberError(
                f"{batch.place(int(rows.argmax()))}: the model's classes are numbers, but this is {label!r}"
            )
        return int(label)


def no_labels_error(source: Source, label: str) -> DataError:
    return DataError(f"{source.name} has no row with a label in column {label!r}")


def unlabelled_rows(
    source: Source,
    schema: Schema,
    label: str,
    keep: Sequence[str] = (),
    progress: Progress | None = None,
    others: Sequence[str] = (),
) -> Iterator[tuple[Rows, dict[str, pa.Array]]]:
    """Batches of rows, each with the columns to `keep`."""
    columns = Columns(schema, source, [label, *others])
    return (
        (columns.rows(batch.table), batch.kept) for batch in source.batches(columns.formats, progress, keep)
    )


def _locator(batch: Batch, kept: np.ndarray) -> Callable[[int], tuple[int, str]]:
    first_row = batch.first_row
    place = batch.place
    return lambda row: (first_row + int(kept[row]) + 1, place(int(kept[row])))


def whole_number_labels(cells: pa.Array) -> list[Label]:
    """Return the distinct labels as numbers, if they are all whole and few enough to be classes. Else nothing."""
    labels = Labels().read(cells)[0]
    if len(labels) > max(_SURELY_FEW_CLASSES, 0.9 * len(cells)) or not all(map(is_integer, labels)):
        return []
    return list(map(int, labels)) if all(abs(int(label)) < 2**63 for label in labels) else []


def infer_plan(
    source: Source, others: Sequence[str], given: Mapping[str, Any], sample: CellSample | None = None
) -> tuple[Options, Schema]:
    """Return the options and schema for every column but `others`. A lone column of strings is a text."""
    next(source.batches(dict.fromkeys(others, RAW)))  # names a column that is missing
    skipped = set(map(source.find, others))
    names = [name for name in source.columns if name not in skipped]
    if not names:
        raise DataError("the table has no column to learn from")
    kinds = inference.matched(given.get("columns") or {}, names, "--column or --ignore")
    sample = sample or source.sample(names)
    sample = sample._replace(columns={name: sample.columns[name] for name in names})
    schema = inference.infer_schema(sample, list(kinds.items()), _bins_of(given), DICTS)
    column, *rest = schema.used.values()
    is_text = column.kind == table.TEXT or (column.kind == table.CATEGORY and column.name not in kinds)
    if (
        is_text
        and not rest
        and given.get("kind", "auto") in ("auto", *EVENT_MODELS)
        and not given.get("bins")
    ):
        text_options = {key: value for key, value in given.items() if key != "columns"}
        ignored = tuple(name for name in names if name != column.name)
        return Options.of(TEXT, **text_options), TextSchema(column=column.name, ignored=ignored)
    return Options.of(TABLE, **given), schema


def _bins_of(given: Mapping[str, object]) -> object:
    return Options.of(TABLE, bins=given.get("bins")).bins


def reading(classifier: Classifier, text_column: str | None = None) -> Schema:
    """Return the schema that files are read with, perhaps with the text in another column."""
    schema = classifier.settings.schema
    if text_column is None:
        if isinstance(schema, MatrixSchema) and schema.holds == CATEGORIES:
            return _CodedCategories.of(schema, classifier.tallies[0].snapshot().positions)
        return schema
    if not isinstance(schema, TextSchema):
        raise DataError("--text-column is for a model of text alone; a table's columns match by name")
    return replace(schema, column=text_column)


def expected_columns(schema: Schema) -> list[str]:
    if isinstance(schema, TextSchema):
        return [schema.column]
    return list(
        schema.names or () if isinstance(schema, MatrixSchema) else cast(table.TableSchema, schema).used
    )


def drawing_for_files(settings: Settings) -> Settings:
    """Settings whose drawn rows `labelled_table` takes."""
    schema: Any = settings.schema
    if isinstance(schema, MatrixSchema):
        return replace(settings, schema=replace(schema, sparse=False))
    return replace(
        settings, schema=replace(schema, form=STRINGS if isinstance(schema, TextSchema) else ARROW)
    )


def labelled_table(settings: Settings, rows: Rows, labels: list[Label]) -> pa.Table:
    schema = settings.schema
    if isinstance(schema, TextSchema):
        rows = pa.Table.from_arrays([from_python(rows)], names=[schema.column])
    elif isinstance(schema, MatrixSchema):
        columns = [
            from_numpy(column)
            if column.dtype.kind in "iuf"
            else from_python(list(map(shown_value, column.tolist())))
            for column in rows.T
        ]
        rows = pa.Table.from_arrays(columns, names=[schema.column_name(at) for at in range(schema.width)])
    return rows.add_column(0, settings.label_column, label_column(labels))
