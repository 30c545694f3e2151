"""The types of the arguments that estimators, plots and comparisons take."""

from collections.abc import Iterable, Mapping
from typing import Protocol

from numpy.typing import ArrayLike

from tallybayes.data.examples import Label


class Shaped(Protocol):
    """A data frame, an Arrow table or a sparse matrix."""

    @property
    def shape(self) -> tuple[int, ...]: ...


Data = Iterable[object] | Shaped  # texts, or the rows of an array or a table
Labels = ArrayLike | Iterable[Label]
LabelSets = ArrayLike | Iterable[Iterable[Label]] | Shaped  # each row's labels, or an indicator matrix
Groups = ArrayLike | Iterable[Label] | None  # each row's sequence, or its group in cross-validation
Weights = ArrayLike | None
Priors = ArrayLike | Mapping[Label, float] | None  # in the order of the classes, or by class
