"""A model's answers as named columns, which become a table for a file or records for JSON."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tallybayes.data.examples import Label

if TYPE_CHECKING:
    import pyarrow as pa

PREDICTION = "prediction"
UNDECIDED = -1


class Choices(NamedTuple):
    """A column of classes."""

    labels: Sequence[Label]
    places: np.ndarray  # each row's place among the labels, or UNDECIDED

    def tolist(self) -> list[Label | None]:
        return [None if place == UNDECIDED else self.labels[place] for place in self.places.tolist()]


class LabelLists(NamedTuple):
    """A column with a list of labels for each row."""

    labels: Sequence[Label]
    lists: list[list[Label]]
    separator: str | None  # if given, a table has each list as one string

    def tolist(self) -> list[list[Label]]:
        return self.lists


Answers = dict[str, np.ndarray | Choices | LabelLists]


def as_records(answers: Answers) -> list[dict[str, object]]:
    """Return a dict of plain values for each row."""
    columns = [column.tolist() for column in answers.values()]
    return [dict(zip(answers, row, strict=True)) for row in zip(*columns, strict=True)]


def as_arrow(answers: Answers) -> dict[str, pa.Array]:
    """Return the columns as Arrow arrays, with a null for an undecided row."""
    import pyarrow as pa

    from tallybayes.io.arrays import from_numpy, from_python

    def array(column: np.ndarray | Choices | LabelLists) -> pa.Array:
        if isinstance(column, LabelLists):
            if column.separator is None:
                return pa.array(column.lists, pa.list_(label_column(column.labels).type))
            return from_python([column.separator.join(map(str, labels)) for labels in column.lists])
        if isinstance(column, np.ndarray):
            return from_numpy(column)
        places = from_numpy(column.places.astype(np.int32), column.places == UNDECIDED)
        return pa.DictionaryArray.from_arrays(places, label_column(column.labels))

    return {name: array(column) for name, column in answers.items()}


def label_column(labels: Sequence[Label]) -> pa.Array:
    """Return labels as an Arrow array of strings or of numbers."""
    from tallybayes.io.arrays import from_numpy, from_python

    return from_python(list(map(str, labels))) if isinstance(labels[0], str) else from_numpy(np.array(labels))
