"""What each feature of each row adds to a log-odds, in flat arrays, since texts have hundreds a row."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

Feature = int | str  # a column's position, a term, or a name in brackets for what belongs to neither


@dataclass(frozen=True)
class Cells:
    """Contributions to some rows: cell i credits `amounts[i]` to `features[codes[i]]` in row `rows[i]`."""

    features: Sequence[Feature]
    rows: np.ndarray
    codes: np.ndarray
    amounts: np.ndarray

    @classmethod
    def of(cls, contributions: Contributions) -> Cells:
        """Gather contributions that may be listed row by row."""
        if isinstance(contributions, Cells):
            return contributions
        rows = list(map(list, contributions))
        codes: dict[Feature, int] = {}
        coded = [codes.setdefault(feature, len(codes)) for row in rows for feature, _ in row]
        amounts = [amount for row in rows for _, amount in row]
        owners = np.arange(len(rows)).repeat(np.fromiter(map(len, rows), np.int64, len(rows)))
        return cls(list(codes), owners, np.array(coded, np.int64), np.array(amounts, float))

    @classmethod
    def joined(cls, pieces: Sequence[Cells]) -> Cells:
        """Put the contributions of several parts together, with each feature listed once."""
        features: dict[Feature, int] = {}
        codes = []
        for piece in pieces:
            renumbered = [features.setdefault(feature, len(features)) for feature in piece.features]
            codes.append(np.array(renumbered, np.int64)[piece.codes])
        rows = np.concatenate([piece.rows for piece in pieces])
        amounts = np.concatenate([piece.amounts for piece in pieces])
        return cls(list(features), rows, np.concatenate(codes), amounts)

    def renamed(self, name: Callable[[Feature], str]) -> Self:
        """Return the same contributions, with each feature under another name."""
        return replace(self, features=list(map(name, self.features)))


Contributions = Cells | list[Iterable[tuple[Feature, float]]]  # or each row's features and amounts


def ranked_sums(parts: Sequence[Cells], rows: int) -> list[dict[str, float]]:
    """Return each row's total for each named feature, over all parts, largest first."""
    cells = Cells.joined(parts)
    pairs, groups = np.unique(cells.rows * len(cells.features) + cells.codes, return_inverse=True)
    owners, codes = np.divmod(pairs, max(len(cells.features), 1))
    sums = np.bincount(groups, cells.amounts, len(pairs))
    names = np.array(cells.features, object)
    bounds = owners.searchsorted(np.arange(rows + 1)).tolist()
    # Of equals, the first in the row comes first. Codes would make that depend on the other rows.
    firsts = np.empty(len(pairs), np.int64)
    firsts[groups[::-1]] = np.arange(len(groups))[::-1]
    smallness = -np.abs(sums)
    ranked = []
    for start, end in pairwise(bounds):
        order = start + np.lexsort((firsts[start:end], smallness[start:end]))
        ranked.append(dict(zip(names[codes[order]].tolist(), sums[order].tolist(), strict=True)))
    return ranked
