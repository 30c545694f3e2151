"""The tally of long vectors: each class's weight and sum, and the sum of x xᵀ over all rows.

Unlike `moments`, these sums are not centred. The vectors are bounded, so nothing cancels; and for whole
numbers the sums are exact, so that a forgotten row leaves not a bit behind.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from tallybayes.kernels import kernel
from tallybayes.records import require
from tallybayes.tally.arithmetic import add_rows, remainder, renumbered
from tallybayes.tally.stored import Arrays, check_arrays

_MOST_PENDING_ROWS = 512
_FLOAT32_WHOLE = 1 << 24  # float32 holds every whole number up to this
_BLOCK_CELLS = 1 << 20
_FEWEST_SPARSE_ROWS = 128
_SPARSE_SHARE = 0.1  # of cells that are not zero, below which a loop over them beats a matrix product

U = np.uint64  # an unsigned index spares Numba its test for negative ones


class Block(NamedTuple):
    """Weighted rows, and the slots of their sources, each with its row's weight."""

    values: np.ndarray
    labels: np.ndarray  # as they were counted: they are not renumbered
    weights: np.ndarray
    slots: np.ndarray
    slot_weights: np.ndarray


@dataclass(frozen=True, eq=False)
class Gram:
    """Touching the whole matrix costs as much as hundreds of rows, so a few may be `pending` until `folded`."""

    weights: np.ndarray  # one for each class
    sums: np.ndarray  # classes × d
    products: np.ndarray | None  # d × d, or None for zeros
    seen: np.ndarray  # the weight of the sources in each slot
    pending: tuple[Block, ...] = ()

    @classmethod
    def empty(cls, width: int, slots: int, classes: int = 0) -> Self:
        return cls(np.zeros(classes), np.zeros((classes, width)), None, np.broadcast_to(0.0, slots))

    @classmethod
    def of(cls, block: Block, classes: int, slots: int) -> Self:
        sums = np.zeros((classes, block.values.shape[1]))
        add_rows(
            block.values.size // 8, np.ascontiguousarray(block.values), block.labels, block.weights, sums
        )
        weights = np.bincount(block.labels, block.weights, classes).astype(float)
        return cls(weights, sums, None, np.broadcast_to(0.0, slots), (block,))

    def __reduce__(self) -> tuple[type[Self], tuple[np.ndarray | None, ...]]:
        whole = self.folded()  # a pickle must hold no row
        return type(self), (whole.weights, whole.sums, whole.products, np.array(whole.seen))

    def plus(self, more: Self) -> Self:
        products = self.products
        seen = self.seen
        if products is None:
            products = more.products
            seen = more.seen
        elif more.products is not None:
            products = products + more.products
            seen = seen + more.seen
        pending = self.pending + more.pending
        total = type(self)(self.weights + more.weights, self.sums + more.sums, products, seen, pending)
        return total.folded() if sum(len(block.weights) for block in pending) > _MOST_PENDING_ROWS else total

    def minus(self, less: Self) -> Self:
        weights = remainder(self.weights, less.weights)
        held = self.folded()
        less = less.folded()
        seen = remainder(held.seen, less.seen)
        if not weights.any():
            return self.empty(self.sums.shape[1], len(seen), len(weights))
        sums = np.where(weights[:, None] > 0, self.sums - less.sums, 0.0)
        return type(self)(weights, sums, held.matrix - less.matrix, seen)

    def folded(self) -> Self:
        """Return the same statistics with no row pending."""
        if not self.pending:
            return self
        block = self.pending[0]
        if len(self.pending) > 1:
            block = Block(*map(np.concatenate, zip(*self.pending, strict=True)))
        products = _products(block.values, block.weights)
        if self.products is not None:
            products += self.products
        seen = self.seen + np.bincount(block.slots, block.slot_weights, len(self.seen))
        return replace(self, products=products, seen=seen, pending=())

    @property
    def is_seen(self) -> np.ndarray:
        """Whether any row has a source in each slot."""
        is_seen = self.seen > 0
        for block in self.pending:
            is_seen[block.slots[block.slot_weights > 0]] = True
        return is_seen

    @property
    def matrix(self) -> np.ndarray:
        """The sum of x xᵀ, without the pending rows."""
        return np.zeros((self.sums.shape[1],) * 2) if self.products is None else self.products

    def renumbered(self, places: np.ndarray, classes: int) -> Self:
        weights = renumbered(self.weights, places, classes)
        return replace(self, weights=weights, sums=renumbered(self.sums, places, classes))

    def to_arrays(self) -> dict[str, np.ndarray]:
        whole = self.folded()
        arrays = {
            "weights": whole.weights,
            "sums": whole.sums,
            "products": whole.matrix[np.tri(len(whole.matrix), dtype=bool)],
            "seen": whole.seen,
        }
        return {name: _narrowed(array) for name, array in arrays.items()}

    def from_arrays(self, arrays: Arrays, class_weights: np.ndarray) -> Self:
        width = self.sums.shape[1]
        classes = len(class_weights)
        shapes = {
            "weights": (classes,),
            "sums": (classes, width),
            "products": (width * (width + 1) // 2,),
            "seen": self.seen.shape,
        }
        require(
            {name: sums.shape for name, sums in arrays.items()} == shapes, "the sums have the wrong shape"
        )
        arrays = {name: array.astype(float) for name, array in arrays.items()}
        check_arrays(arrays, arrays, signed=("sums", "products"))
        require((arrays["weights"] <= class_weights * (1 + 1e-6)).all(), "the tallies disagree")
        products = np.empty((width, width))
        lower = np.tri(width, dtype=bool)
        products[lower] = products.T[lower] = arrays["products"]
        return type(self)(arrays["weights"], arrays["sums"], products, arrays["seen"])


def is_sparse(values: np.ndarray) -> bool:
    """Judge from a few rows whether they are mostly zeros, and enough of them to repay a loop's fixed costs."""
    if len(values) < _FEWEST_SPARSE_ROWS:
        return False
    some = values[:: len(values) // 32 + 1]
    return int(np.count_nonzero(some)) < _SPARSE_SHARE * some.size


def _products(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return Σ w x xᵀ. For whole numbers, every way gives the same bits."""
    rows, width = values.shape
    if rows < _FEWEST_SPARSE_ROWS:
        return (values.T * weights) @ values
    products = np.zeros((width, width))
    if is_sparse(values):
        _add_sparse_products(4 * values.size, np.ascontiguousarray(values), weights, products)
        return products
    step = max(_BLOCK_CELLS // width, 256)
    precision: type = np.float64
    single = weights == 1
    if values.dtype == np.int8:
        step = _FLOAT32_WHOLE // 128**2
        precision = np.float32
    plain = values if single.all() else values[single]
    for start in range(0, len(plain), step):
        block: np.ndarray = plain[start : start + step].astype(precision)
        products += block.T @ block
    weighted = np.arange(rows)[~single]
    for start in range(0, len(weighted), step):
        some = weighted[start : start + step]
        block = values[some].astype(float)
        products += (block.T * weights[some]) @ block
    return products


def _narrowed(array: np.ndarray) -> np.ndarray:
    """Return the array in the smallest type that holds it exactly."""
    largest = np.abs(array).max(initial=0)
    for kind in (np.int8, np.int16, np.int32):
        if largest <= np.iinfo(kind).max and ((narrow := array.astype(kind)) == array).all():
            return narrow
    return np.array(array)


@kernel
def _add_sparse_products(values: np.ndarray, weights: np.ndarray, products: np.ndarray) -> None:
    width = values.shape[1]
    columns = np.empty(width + 1, np.uint64)
    amounts = np.empty(width + 1)
    for row in range(len(values)):
        count = 0
        for column in range(width):
            columns[U(count)] = column
            amounts[U(count)] = values[row, column]
            count += int(values[row, column] != 0)
        for first in range(count):
            amount = weights[row] * amounts[first]
            for second in range(first + 1):
                products[columns[first], columns[second]] += amount * amounts[second]
    for first in range(width):
        for second in range(first):
            products[second, first] = products[first, second]
