"""What every likelihood does: count rows into a tally, and score rows from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import field
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from tallybayes.data.rows import take
from tallybayes.encoders.base import Contributions, InputType, Summary
from tallybayes.errors import ColumnError
from tallybayes.options import Options
from tallybayes.tally.arithmetic import Stats, Tally
from tallybayes.tally.stored import Arrays

MAX_VIEWS = 64


class LeftOut(NamedTuple):
    """For each scored row, the class that holds it and the weight of it to take away."""

    labels: np.ndarray  # int32
    weights: np.ndarray  # float64


class Compacted(NamedTuple):
    likelihood: Likelihood[Any, Any]
    weights: tuple[float, ...]
    arrays: dict[str, np.ndarray]  # which the likelihood restores


class Vocabulary(Protocol):
    def top_words(self, label: int, most: int, /) -> list[tuple[str, float]]:
        """Return a class's most telling words, each with its log-ratio against the other classes."""


def scoring(**arguments: Any) -> Any:
    """Declare a scoring setting, which equality ignores: likelihoods that count alike can merge."""
    return field(compare=False, **arguments)


class Likelihood[Input, Kind: Stats](ABC):
    """A family of class-conditional distributions, with its settings.

    A subclass is a frozen dataclass, registered with `records.stored`. It may read one tally in several
    ways, its *views*, each of which has a weight in a blend.
    """

    @property
    @abstractmethod
    def takes(self) -> InputType: ...

    @abstractmethod
    def new_tally(self) -> Tally[Kind]:
        """Return an empty tally of no classes."""

    @abstractmethod
    def count(self, x: Input, labels: np.ndarray, weights: np.ndarray, classes: int, /) -> Kind:
        """Return the statistics of some rows, whose int32 `labels` are below `classes`."""

    @abstractmethod
    def scorer(self, tally: Any, weights: tuple[float, ...], /) -> Scorer[Input]:
        """Derive parameters from a tally that `new_tally` made, for views of these weights."""

    @property
    def view_count(self) -> int:
        return 1

    def restore(self, arrays: Arrays, class_weights: np.ndarray, /) -> Tally[Kind]:
        """Return the tally that a model file holds, or raise ValueError."""
        tally = self.new_tally()
        tally.renumber(np.zeros(0, np.int32), len(class_weights))
        tally.restore(arrays, class_weights)
        return tally

    def rescored(self, options: Options, /) -> Self:
        """Return a named model's likelihood with the scoring settings that `options` ask for."""
        return self

    def settled(self, tally: Any, /) -> Self:
        """Return the likelihood with any setting that follows the tally fixed at its present value."""
        return self

    def unsettled(self) -> Self:
        """Return the likelihood with those settings following the tally again."""
        return self

    def taking(self, given: InputType, /) -> Self:
        """Return the likelihood for a hashed form of its input, or itself if it can't take that."""
        return self

    def resampled(self, factor: float, /) -> Self:
        """Return the likelihood counting `factor` times its share of the rows, or itself if it must count all."""
        return self

    def summaries(self, features: list[Summary], tally: Any, weights: tuple[float, ...], /) -> list[Summary]:
        """Describe the part for `inspect`, from its encoder's description."""
        return [features[0] | {"weight": sum(weights)}]


class Scorer[Input](ABC):
    """Parameters derived from a tally, good until it changes. `x` is the part's input for some rows.

    Only `view_log_likelihoods` is compulsory. The defaults of the rest are right, but slow or coarse.
    """

    def __init__(
        self, likelihood: Likelihood[Input, Any], tally: Tally[Any], weights: tuple[float, ...]
    ) -> None:
        self.weights = weights
        self._source = likelihood, tally

    @abstractmethod
    def view_log_likelihoods(self, x: Input, /) -> np.ndarray:
        """Return log p(x|y) by each view, give or take a constant for each row: rows × views × classes."""

    def log_likelihood(self, x: Input, exact: bool, /) -> np.ndarray:
        """Return the views' weighted sum, rows × classes. Unless `exact`, a row may be off by a constant."""
        return blended(self.view_log_likelihoods(x), self.weights)[:, 0]

    def prepare_left_out(self) -> None:
        """Derive now whatever is costly and would otherwise be derived by each thread that calls `left_out`."""
        return

    def left_out(self, x: Input, left_out: LeftOut, by_view: bool, /) -> tuple[np.ndarray, np.ndarray | bool]:
        """Score each row against the tally less itself, and flag the rows for which that is only approximate.

        The scores are rows × views × classes if `by_view`, and otherwise weighted and summed: rows × 1 × classes.
        """
        return self.subtracting_each(x, left_out, by_view), False

    def subtracting_each(self, x: Input, left_out: LeftOut, by_view: bool, /) -> np.ndarray:
        """Return the scores of `left_out` exactly, but slowly: by deriving parameters afresh without each row."""
        likelihood, tally = self._source
        scores = self.view_log_likelihoods(x)
        classes = scores.shape[2]
        whole = tally.snapshot()
        for rows in left_out.weights.nonzero()[0][:, None]:
            row = take(x, rows)
            rest = likelihood.new_tally()
            rest.renumber(np.zeros(0, np.int32), classes)
            rest.add(whole)
            rest.prepare_subtraction(
                likelihood.count(row, left_out.labels[rows], left_out.weights[rows], classes)
            )()
            scores[rows] = likelihood.scorer(rest, self.weights).view_log_likelihoods(row)
        return scores if by_view else blended(scores, self.weights)

    def correction(
        self, x: Input, log_posterior: Callable[[np.ndarray], np.ndarray], left_out: LeftOut | None, /
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Return some rows and what to add to their scores, given `log_posterior(rows)` by all parts' views."""
        return None

    def contributions(self, x: Input, first: np.ndarray, second: np.ndarray, /) -> Contributions:
        """Split each row's log-likelihood ratio, of its `first` class to its `second`, by feature."""
        scores = self.log_likelihood(x, False)
        rows = np.arange(len(scores))
        return [[(0, ratio)] for ratio in (scores[rows, first] - scores[rows, second]).tolist()]

    def log_density(self, x: Input, /) -> tuple[np.ndarray, np.ndarray] | None:
        """Return log p(x|y), rows × classes, and how many words or cells of each row it covers.

        None means that the part is no factor of the density, since it reads again what another covers.
        """
        return None

    def left_out_log_density(self, x: Input, left_out: LeftOut, /) -> tuple[np.ndarray, np.ndarray] | None:
        """Return `log_density` against the tally less each row. By default, against all of it."""
        return self.log_density(x)

    def draw(self, labels: np.ndarray, rng: np.random.Generator, /) -> object:
        """Draw an input for each label from that density, if there is one."""
        return None

    def draw_unseen(self, labels: np.ndarray, rng: np.random.Generator, /) -> object:
        """Draw inputs with as many unknown values as new rows would have."""
        return self.draw(labels, rng)

    def compacted(self, max_bytes: float, /) -> Compacted:
        """Return a form of the part that only scores, with any vocabulary cut to about so many bytes."""
        likelihood, tally = self._source
        return Compacted(likelihood, self.weights, tally.to_arrays())

    @property
    def vocabulary(self) -> Vocabulary | None:
        """The words of a text column, if this part holds and can spell them all."""
        return None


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
