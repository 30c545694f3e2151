"""Data files with any number of labels in a cell."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from tallybayes.classifier.files import LabelledFiles
from tallybayes.data.examples import Examples, Label, sorted_labels
from tallybayes.errors import DataError
from tallybayes.io.arrays import from_numpy, to_numpy
from tallybayes.io.cells import convert, unpacked
from tallybayes.io.label_lists import split_labels
from tallybayes.io.source import Batch, Source
from tallybayes.multilabel.sets import LabelSet, with_sets


class SetFiles(LabelledFiles):
    """Batches of rows with their sets of labels, as often as they are asked for. An empty cell is the empty set."""

    def __init__(self, separator: str, source: Source, *arguments: Any) -> None:
        """The other arguments are those of `LabelledFiles`."""
        super().__init__(source, *arguments)
        self._separator = separator

    def __call__(self) -> Iterator[Examples]:
        self.rows = self.unlabelled = 0
        for batch in self._batches():
            encoded = convert(unpacked(batch.table[self._label]), "string").dictionary_encode(
                null_encoding="encode"
            )
            codes = to_numpy(encoded.indices)
            sets = [
                self._set(cell or "", batch, codes, code)
                for code, cell in enumerate(encoded.dictionary.to_pylist())
            ]
            weights = self._weights(batch, np.ones(len(codes), bool))
            if len(
                bare := np.isin(codes, [code for code, labels in enumerate(sets) if not labels]).nonzero()[0]
            ):
                empty = bare[_are_empty(batch.table.take(from_numpy(bare)))]  # a spacer, and no example
                weights[empty] = 0.0
                self.unlabelled += len(empty)
            examples = with_sets(self._columns.rows(batch.table), sets, codes, weights)
            self.rows += int(np.count_nonzero(weights))
            if weights.any():
                yield examples if weights.all() else examples.take(weights.nonzero()[0])
        if not self.rows:
            raise DataError(f"every row of {self._source.name} is empty, or has the weight 0")

    def _set(self, cell: str, batch: Batch, codes: np.ndarray, code: int) -> LabelSet:
        labels: list[Label] = list(map(self.labels.label, split_labels(cell, self._separator)))
        if self._numeric and any(isinstance(label, str) for label in labels):
            labels = [self._typed(label, batch, codes == code) for label in labels]
        return tuple(sorted_labels(labels))


def _are_empty(cells: pa.Table) -> np.ndarray:
    """Return whether each row has nothing in any column."""
    rows = np.arange(len(cells))
    for column in cells.columns:
        rows = rows[
            [cell is None or cell == "" for cell in unpacked(column).take(from_numpy(rows)).to_pylist()]
        ]
    return np.isin(np.arange(len(cells)), rows)
