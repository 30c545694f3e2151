"""Data files as sequences, which may span any number of batches."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from tallybayes.classifier.files import LabelledFiles, Progress
from tallybayes.data.examples import Examples, Label
from tallybayes.data.schema import Schema
from tallybayes.errors import DataError
from tallybayes.io.arrays import from_numpy, to_numpy
from tallybayes.io.cells import as_text
from tallybayes.io.source import Batch, Source
from tallybayes.sequences.steps import Order, Steps


class SequenceFiles(LabelledFiles):
    """Batches of steps, as often as they are asked for. A row with no label is a gap in its sequence."""

    def __init__(
        self,
        column: str,
        source: Source,
        schema: Schema,
        label: str,
        known: Sequence[Label],
        weight: str | None,
        progress: Callable[[], Progress],
    ) -> None:
        """Without a `column`, all the rows are one sequence. The other arguments are those of `LabelledFiles`."""
        super().__init__(source, schema, label, known, weight, progress, [column] if column else [])
        self._column = column
        if column and (source.find(column) or column) == source.find(self._label):
            raise DataError(f"column {column!r} can't be both the label and the name of the sequence")

    def __call__(self) -> Iterator[Steps]:  # type: ignore[override]
        order = Order()
        for batch, labels, codes, weights in self._read():
            names = batch.table[self._column] if self._column else None
            examples = Examples(self._columns.rows(batch.table), labels, codes, weights)
            kept = np.arange(len(codes))
            if names is not None and (codes < 0).any():  # an empty row between sequences belongs to neither
                kept = ((codes >= 0) | _is_named(names)).nonzero()[0]
                examples = examples.take(kept)
                names = names.take(from_numpy(kept))
            if len(kept):
                yield Steps(examples, starts_in(names, len(kept), order, partial(_place, batch, kept)))


def _place(batch: Batch, kept: np.ndarray, row: int) -> str:
    return batch.place(int(kept[row]))


def _is_named(column: pa.Array) -> np.ndarray:
    return np.array([bool(name and name.strip()) for name in as_text(column).to_pylist()])


def starts_in(column: pa.Array | None, rows: int, order: Order, place: Callable[[int], str]) -> np.ndarray:
    """Return whether each row starts a sequence, from the cells that name them. With none, there is one sequence."""
    if column is None:
        return order.starts(np.zeros(rows, np.int8))
    encoded = as_text(column).dictionary_encode(null_encoding="encode")
    names = np.array(
        [normalize("NFKC", name or "").strip() or None for name in encoded.dictionary.to_pylist()], object
    )
    return order.starts(names[to_numpy(encoded.indices)], place)
