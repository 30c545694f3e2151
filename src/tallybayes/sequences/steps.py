"""Rows in order, and where their sequences start."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from tallybayes.data.examples import Examples
from tallybayes.errors import DataError

UNLABELLED = -1


class Steps(NamedTuple):
    """Consecutive rows. Unless the first starts a sequence, it goes on from the batch before."""

    examples: Examples  # a row may be UNLABELLED or have no weight, and is then a gap in its sequence
    starts: np.ndarray  # bool

    @property
    def counted(self) -> np.ndarray:
        """Whether each row is learnt."""
        return (self.examples.codes != UNLABELLED) & (self.examples.weights > 0)

    @property
    def learnt(self) -> Examples:
        """The rows without the gaps."""
        counted = self.counted
        return self.examples if counted.all() else self.examples.take(counted.nonzero()[0])

    def take(self, positions: np.ndarray) -> Steps:
        return Steps(self.examples.take(positions), self.starts[positions])


class Order:
    """Finds where sequences start, batch after batch, and refuses one whose rows are not together."""

    def __init__(self) -> None:
        self._seen: set[Hashable] = set()
        self.first: Hashable = None
        self.last: Hashable = None

    def starts(self, names: np.ndarray, place: Callable[[int], str] = "row {}".format) -> np.ndarray:
        """Return whether each row starts a sequence, from the name of each row's sequence."""
        starts = np.ones(len(names), bool)
        if not len(names):
            return starts
        try:
            starts[1:] = names[1:] != names[:-1]
            heads = names[starts].tolist()
            distinct = set(heads)
            is_sound = all(map(_is_name, distinct))
        except TypeError:  # pandas' NA has no truth value, and a list has no hash
            is_sound = False
        if not is_sound:
            row = next(row for row, name in enumerate(names.tolist()) if not _is_name(name))
            raise DataError(f"{place(row)} has no number or string to name its sequence")
        if self.first is None:
            self.first = heads[0]
        if heads[0] == self.last:
            starts[0] = False
            distinct = set(heads := heads[1:])
        if len(distinct) < len(heads) or not self._seen.isdisjoint(distinct):
            for row, name in zip(starts.nonzero()[0].tolist(), heads, strict=True):
                if name in self._seen:
                    raise DataError(
                        f"{place(row)} goes back to the sequence {name!r:.60}, after rows of another: keep each"
                        " sequence's rows together and in order, for instance by a stable sort on its name"
                    )
                self._seen.add(name)
        self._seen |= distinct
        self.last = heads[-1] if heads else self.last
        return starts


def _is_name(value: object) -> bool:
    is_blank = value is None or type(value).__name__ == "NAType"
    return isinstance(value, Hashable) and not is_blank and bool(value == value)


def starts_of(groups: object, rows: int, order: Order | None = None) -> np.ndarray:
    """Return whether each row starts a sequence. Without `groups`, the rows are one sequence."""
    if groups is None:
        return np.arange(rows) == 0
    names = np.fromiter(groups, object) if isinstance(groups, list | tuple) else np.asarray(groups)
    if names.shape != (rows,):
        raise DataError(
            f"groups must name the sequence of each of the {rows:,} rows, but has the shape {names.shape}"
        )
    return (order or Order()).starts(names)


def bounds_of(starts: np.ndarray) -> np.ndarray:
    """Return the first row of each sequence, and then the number of rows. The first row always counts."""
    return np.concatenate([[0], starts[1:].nonzero()[0] + 1, [len(starts)]])[: len(starts) + 1]


def with_whole_sequences[Batch](
    batches: Iterable[tuple[Batch, np.ndarray]],
) -> Iterator[list[tuple[Batch, slice]]]:
    """Regroup batches, each given with its rows' starts, so that no sequence is cut: each group as pieces of them."""
    waiting: list[tuple[Batch, slice]] = []
    for batch, starts in batches:
        last = len(starts) - 1 - int(starts[::-1].argmax())
        if not starts[last]:
            waiting.append((batch, slice(None)))
            continue
        if last:
            waiting.append((batch, slice(0, last)))
        if waiting:
            yield waiting
        waiting = [(batch, slice(last, None))]
    if waiting:
        yield waiting
