"""A part's log-likelihood ratio of each label against the rest, which is the total less the label's own tally."""

from contextlib import suppress
from typing import Any, Protocol, cast

import numpy as np

from tallybayes.classifier.part import Part
from tallybayes.encoders.base import Contributions
from tallybayes.errors import ColumnError, TallyError
from tallybayes.models.discriminant import DiscriminantLikelihood
from tallybayes.models.terms import TermLikelihood
from tallybayes.multilabel.term_ratios import TermRatios
from tallybayes.multilabel.vector_ratios import VectorRatios
from tallybayes.tally.arithmetic import Stats, Tally
from tallybayes.tally.gram import Gram
from tallybayes.tally.term_table import TermTable


class Ratios(Protocol):
    """Parameters derived from the tallies, good until they change. `x` is the part's input for some rows."""

    def by_view(self, x: Any, /) -> np.ndarray:
        """Return rows × views × labels."""

    def blended(self, x: Any, /) -> np.ndarray:
        """Return the views' weighted sum, rows × labels."""

    def contributions(self, x: Any, labels: np.ndarray, /) -> Contributions:
        """Split each row's ratio for one label by feature."""


def has_keywords(part: Part, tally: Tally[Any]) -> bool:
    """Tell whether the part is sparse terms, which have one more view in a blend."""
    return isinstance(tally, TermTable) and not cast(TermLikelihood, part.likelihood).is_bernoulli


def ratios_of(
    part: Part, by_label: Tally[Any], total: Tally[Any], labels: int, keyword_weight: float | None
) -> Ratios:
    """Derive a part's ratios from its tally by label, and its tally of all rows as one class.

    `keyword_weight` is None for a named model.
    """
    if has_keywords(part, by_label):
        weights = None if keyword_weight is None else (*part.weights, keyword_weight)
        views = cast(TermLikelihood, part.likelihood).views
        return TermRatios(views, cast(TermTable, by_label), cast(TermTable, total), weights)
    if isinstance(stats := by_label.snapshot(), Gram):
        return VectorRatios(
            cast(DiscriminantLikelihood, part.likelihood), stats, total.snapshot(), part.weights
        )
    return PairedRatios(part, stats, total.snapshot(), labels)


class PairedRatios:
    """For any likelihood: one tally with a class for each label, and then a class for each label's rest."""

    def __init__(self, part: Part, by_label: Stats, total: Stats, labels: int) -> None:
        self._labels = labels
        places = np.arange(labels, dtype=np.int32)
        paired = _empty(part, 2 * labels)
        paired.add(_copies(part, total, labels).renumbered(labels + places, 2 * labels))
        # Where a label's rows so dominate a spread that its rest would be noise, all rows stand in for the rest.
        with suppress(TallyError, ColumnError):
            paired.prepare_subtraction(by_label.renumbered(labels + places, 2 * labels))()
        paired.add(by_label.renumbered(places, 2 * labels))
        self._scorer = part.likelihood.scorer(paired, part.weights)

    def by_view(self, x: object) -> np.ndarray:
        return self._difference(self._scorer.view_log_likelihoods(x))

    def blended(self, x: object) -> np.ndarray:
        return self._difference(self._scorer.log_likelihood(x, False))

    def contributions(self, x: Any, labels: np.ndarray) -> Contributions:
        return self._scorer.contributions(x, labels, labels + self._labels)

    def _difference(self, scores: np.ndarray) -> np.ndarray:
        return scores[..., : self._labels] - scores[..., self._labels :]


def _empty(part: Part, classes: int) -> Tally[Any]:
    tally = part.likelihood.new_tally()
    tally.renumber(np.zeros(0, np.int32), classes)
    return tally


def _copies(part: Part, one: Stats, count: int) -> Stats:
    """Return statistics in which each of so many classes is a copy of `one`'s only class, by doubling."""
    if count == 1:
        return one
    half = count // 2
    halves = _copies(part, one, half)
    tally = _empty(part, count)
    for first in (0, half):
        tally.add(halves.renumbered(np.arange(first, first + half, dtype=np.int32), count))
    if count % 2:
        tally.add(one.renumbered(np.array([count - 1], np.int32), count))
    return tally.snapshot()
