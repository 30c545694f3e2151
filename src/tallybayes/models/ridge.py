"""Solving with A = S + λ I, where S is a tally's scatter within classes, and cheaply again after a few more rows."""

from functools import cached_property

import numpy as np

from tallybayes.models.cholesky import Cholesky
from tallybayes.tally.arithmetic import Commit
from tallybayes.tally.dense import DenseTally
from tallybayes.tally.gram import Gram

_MOST_CHANGES = 32  # past this, solving for them each time costs more than factoring afresh


class Scatter:
    """A tally as it was at one moment. S is that of an earlier moment, if it was factored then, plus Fᵀ F."""

    def __init__(
        self, gram: Gram, earlier: dict[float, Cholesky] | None = None, changes: np.ndarray | None = None
    ) -> None:
        self.gram = gram
        self._earlier = earlier or {}
        self._changes = np.zeros((0, gram.sums.shape[1])) if changes is None else changes  # F
        self._factors: dict[float, Cholesky] = {}
        self.exact = True  # unless a λ had to be raised

    @cached_property
    def folded(self) -> Gram:
        return self.gram.folded()

    def after(self, gram: Gram, more: Gram | None) -> Scatter:
        """Return the scatter of `gram`, which is this tally plus `more`, or only has its classes renumbered."""
        earlier = self._factors or self._earlier
        changes = [self._changes[:0] if self._factors else self._changes]
        if more is not None and earlier:
            rows = sum(len(block.weights) for block in more.pending)
            if more.products is not None or len(more.pending) > 1 or len(changes[0]) + rows > _MOST_CHANGES:
                return Scatter(gram)
            changes += _changes(self.gram, more)
        return Scatter(gram, earlier, np.concatenate(changes)) if earlier and self.exact else Scatter(gram)

    def factor(self, ridge: float) -> Cholesky:
        """Return the factor of A."""
        raised = ridge
        while ridge not in self._factors:
            gram = self.folded
            between = gram.sums / np.sqrt(np.where(gram.weights > 0, gram.weights, 1.0))[:, None]
            matrix = (
                between.T @ between.copy()
            )  # the routine for a symmetric product is slower on so few rows
            np.subtract(gram.matrix, matrix, out=matrix)
            np.einsum("ii->i", matrix)[:] += raised
            try:
                self._factors[ridge] = Cholesky(matrix)
            except np.linalg.LinAlgError:  # huge weights, or rows were forgotten that were never learnt
                raised *= 10
                self.exact = False
        return self._factors[ridge]

    def solve(self, ridge: float, right: np.ndarray) -> np.ndarray:
        """Return A⁻¹ right, by Woodbury's formula if an earlier factor will do."""
        if ridge in self._factors or ridge not in self._earlier:
            return self.factor(ridge).solve(right)
        changes = self._changes
        solved, spread = np.hsplit(
            self._earlier[ridge].solve(np.hstack([right, changes.T])), [right.shape[1]]
        )
        return solved - spread @ np.linalg.solve(np.eye(len(changes)) + changes @ spread, changes @ solved)


class ScatterTally(DenseTally[Gram]):
    """A tally that passes its factors on from one small update to the next. They are never stored."""

    def __init__(self, empty: Gram) -> None:
        super().__init__(empty)
        self.scatter = Scatter(empty)

    def __reduce__(self) -> tuple[type[ScatterTally], tuple[Gram]]:
        return ScatterTally, (self.value,)

    def add(self, more: Gram) -> None:
        self.value = self._start().plus(more)
        self.scatter = self.scatter.after(self.value, more)

    def prepare_subtraction(self, less: Gram) -> Commit:
        left = self._start().minus(less)

        def commit() -> None:
            self.value = left
            self.scatter = Scatter(left)

        return commit

    def renumber(self, places: np.ndarray, classes: int) -> None:
        super().renumber(places, classes)
        self.scatter = self.scatter.after(self.value, None)

    def _start(self) -> Gram:
        """Return the statistics, folded if a scorer has paid for that already."""
        folded: Gram = vars(self.scatter).get("folded", self.value)
        return folded


def _changes(held: Gram, more: Gram) -> list[np.ndarray]:
    """Return rows F such that adding a few pending rows adds Fᵀ F to the scatter, as in `moments`."""
    both = (held.weights > 0) & (more.weights > 0)
    ours = held.weights[both, None]
    theirs = more.weights[both, None]
    changes = [(more.sums[both] / theirs - held.sums[both] / ours) * np.sqrt(ours * theirs / (ours + theirs))]
    for block in more.pending:
        kin = (block.labels[:, None] == block.labels) * block.weights
        rows = (np.count_nonzero(kin, axis=1) > 1).nonzero()[0]
        means = kin[rows] @ block.values / kin[rows].sum(axis=1, keepdims=True)
        changes.append((block.values[rows] - means) * np.sqrt(block.weights[rows, None]))
    return changes
