"""A classifier is a product of parts. Each has a model (settings), a tally, and a scorer derived from both."""

from collections.abc import Iterable
from dataclasses import field
from typing import Any, Protocol

import numpy as np

from tallybayes.errors import ColumnError
from tallybayes.models.term_scores import LeftOut
from tallybayes.tally.arithmetic import Tally

Item = int | str  # a column's position, a term, or a name in brackets for what belongs to neither
Contributions = list[Iterable[tuple[Item, float]]]  # for each row


def scoring(**arguments: Any) -> Any:
    """Marks a model's scoring setting. Models are then equal if they count alike, and so can merge."""
    return field(compare=False, **arguments)


class Scorer(Protocol):
    """Parameters, good until the tally changes. `x` is the part's input for some rows."""

    def evidence(self, x: Any, whole: bool, /) -> np.ndarray:
        """The views' weighted log-likelihoods, rows × classes. Unless `whole`, a row may be off by a constant."""

    def left_out(self, x: Any, left_out: LeftOut, by_view: bool, /) -> tuple[np.ndarray, np.ndarray | bool]:
        """Evidence against the tally less each row, and the rows for which it is only approximate.

        It is rows × views × classes if `by_view`, and otherwise weighted and summed: rows × 1 × classes.
        """

    def contributions(self, x: Any, first: np.ndarray, second: np.ndarray, /) -> Contributions:
        """Each row's evidence for its `first` class against its `second`, item by item."""

    def log_density(self, x: Any, /) -> tuple[np.ndarray, np.ndarray]:
        """log p(x|y), rows × classes, and the number of words or cells in each row that it covers."""

    def draw(self, labels: np.ndarray, rng: np.random.Generator, /) -> Any:
        """An input for each label, from that very density."""


class Model(Protocol):
    @property
    def weights(self) -> tuple[float, ...]:
        """One for each view."""

    @property
    def takes(self) -> tuple[str, Any]:
        """The sort and size of its input."""

    def new_tally(self) -> Tally: ...

    def count(self, x: Any, labels: np.ndarray, weights: np.ndarray, classes: int, /) -> Any:
        """A portion for the tally."""

    def scorer(self, tally: Any, /) -> Scorer: ...


def blended(by_view: np.ndarray, weights: tuple[float, ...]) -> np.ndarray:
    """Rows × views × classes to rows × 1 × classes."""
    return by_view if weights == (1.0,) else np.einsum("rvc,v->rc", by_view, weights)[:, None]


def overflow_error(values: np.ndarray, columns: np.ndarray | None = None) -> ColumnError:
    """Blames the largest cell for a result that isn't finite. `columns` places the cells of a sparse matrix."""
    sizes = np.abs(np.where(values == values, values, 0))
    cell = int(sizes.argmax())
    column = cell % values.shape[-1] if columns is None else int(columns[cell])
    if np.isinf(sizes.flat[cell]):
        return ColumnError(column, "{} contains infinity: use NaN for a missing value")
    return ColumnError(column, f"{{}} contains {values.flat[cell]:g}, which is too large to compute with")


def draw_indices(probabilities: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(len(probabilities), count, p=probabilities / probabilities.sum())


def by_class(labels: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each class that occurs, with its rows."""
    order = labels.argsort(kind="stable")
    present, starts = np.unique(labels[order], return_index=True)
    return list(zip(present.tolist(), np.split(order, starts[1:]), strict=False))
