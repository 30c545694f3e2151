"""Each label against the rest, for terms, at the cost of the (term, label) pairs seen.

With N the label's count of a term, T its count over all rows, and θ the smoothed share of a term among a count's:

    multinomial view   Σ x log θ(N) / θ(T)        how much the label has of the row's terms
    complement view    Σ x log θ(T) / θ(T − N)    how much the rest lacks them

Their sum is the textbook log-likelihood ratio. Where N is 0, a term adds only what it adds to any such label.

One word often settles a label, however long the text. So a blend has one more view, of the row's *keyword*: the
highest N / T among its terms, measured from the label's share of all terms up to 1.
"""

from typing import NamedTuple

import numpy as np

from tallybayes.encoders.base import Contributions
from tallybayes.encoders.contributions import Cells
from tallybayes.encoders.terms import named_cells
from tallybayes.kernels import kernel, summing_kernel
from tallybayes.models.term_scores import SMALLEST_ALPHA, View
from tallybayes.tally.term_counts import run_entries
from tallybayes.tally.term_kernels import LENGTH
from tallybayes.tally.term_table import TermTable
from tallybayes.tokens.terms import Bag

_KEYWORD_SMOOTHING = 0.2  # about two rows' worth of a term, so that one sighting is weak
_WEAKEST_KEYWORD = 0.05  # most entries are below it, and so cost nothing
U = np.uint64  # an unsigned index spares Numba its test for negative ones


class _Counts(NamedTuple):
    """The counts of a bag's own terms."""

    bounds: np.ndarray  # of each term's entries
    labels: np.ndarray  # of each entry
    held: np.ndarray  # entries × measures
    whole: np.ndarray  # terms × measures, over all rows
    known: np.ndarray  # terms


class _Linear(NamedTuple):
    """For each unit of a term, a label gets `by_term + by_label`, and `lifts` too if it has the term."""

    lifts: np.ndarray  # entries
    by_term: np.ndarray
    by_label: np.ndarray


class TermRatios:
    def __init__(
        self,
        views: tuple[View, ...],
        by_label: TermTable,
        total: TermTable,
        weights: tuple[float, ...] | None,
    ) -> None:
        """`weights` end with the keyword's. Without them, the one view is the textbook ratio."""
        self._views = (views[0], views[0]._replace(event="complement")) if weights is None else views
        *self._weights, self._keyword_weight = weights or (1.0, 1.0, 0.0)
        self._by_label = by_label
        self._total = total

    def by_view(self, bag: Bag) -> np.ndarray:
        counts = self._counts(bag)
        ratios = np.empty((len(bag.indptr) - 1, len(self._views) + 1, len(self._by_label.rows)))
        for at, view in enumerate(self._views):
            ratios[:, at] = _product(bag, _amounts(bag, counts, view), counts, self._linear(counts, view))
        ratios[:, -1] = self._keywords(bag, counts)
        return ratios

    def blended(self, bag: Bag) -> np.ndarray:
        counts = self._counts(bag)
        ratios = np.zeros((len(bag.indptr) - 1, len(self._by_label.rows)))
        for amounts, linear in self._blends(bag, counts):
            ratios += _product(bag, amounts, counts, linear)
        if self._keyword_weight:
            ratios += self._keyword_weight * self._keywords(bag, counts)
        return ratios

    def contributions(self, bag: Bag, labels: np.ndarray) -> Contributions:
        counts = self._counts(bag)
        wanted = labels.repeat(np.diff(bag.indptr))
        width = len(self._by_label.rows)
        # Entries are in order of term and then of label, so one search finds each cell's.
        entries = np.arange(len(bag.keys)).repeat(np.diff(counts.bounds)) * width + counts.labels
        cells = bag.terms.astype(np.int64) * width + wanted
        places = entries.searchsorted(cells)
        is_held = np.append(entries, -1)[places] == cells
        sums = np.zeros(len(cells))
        for amounts, linear in self._blends(bag, counts):
            lifts = np.append(linear.lifts, 0.0)[places] * is_held
            sums += amounts * (lifts + linear.by_term[bag.terms] + linear.by_label[wanted])
        rows = np.arange(len(labels)).repeat(np.diff(bag.indptr))
        if self._keyword_weight:
            strengths = np.append(self._strengths(counts), 0.0)[places] * is_held
            strongest = np.lexsort((-strengths, rows))[bag.indptr[:-1][np.diff(bag.indptr) > 0]]
            sums[strongest] += self._keyword_weight * strengths[strongest]
        names, codes = named_cells(bag)
        known = counts.known[bag.terms]
        return Cells(names, rows[known], codes[known], sums[known])

    def _counts(self, bag: Bag) -> _Counts:
        total = self._total.lookup(bag.keys)
        is_seen = total.runs[:, LENGTH] > 0
        whole = np.zeros((len(bag.keys), total.totals.shape[1]))
        whole[is_seen] = total.values[total.runs[is_seen, 0]]
        lookup = self._by_label.lookup(bag.keys)
        entries = run_entries(lookup.runs)
        bounds = np.append(0, lookup.runs[:, LENGTH].cumsum())
        known = total.declared if len(total.declared) else is_seen
        return _Counts(bounds, lookup.classes[entries], lookup.values.take(entries, axis=0), whole, known)

    def _strengths(self, counts: _Counts) -> np.ndarray:
        """Return how much of a keyword each entry's term is for its label, from 0 to 1."""
        usual = np.minimum(self._by_label.totals[:, 0] / (self._total.totals[:, 0].sum() or 1.0), 0.99)[
            counts.labels
        ]
        shares = counts.held[:, 0] / (counts.whole[:, 0] + _KEYWORD_SMOOTHING).repeat(np.diff(counts.bounds))
        return np.maximum((shares - usual) / (1 - usual) - _WEAKEST_KEYWORD, 0.0)

    def _keywords(self, bag: Bag, counts: _Counts) -> np.ndarray:
        strengths = self._strengths(counts)
        strong = strengths.nonzero()[0]
        out = np.zeros((len(bag.indptr) - 1, len(self._by_label.rows)))
        bounds = strong.searchsorted(counts.bounds)
        _strongest(
            4 * len(bag.terms), bag.indptr, bag.terms, bounds, counts.labels[strong], strengths[strong], out
        )
        return out

    def _linear(self, counts: _Counts, view: View) -> _Linear:
        alpha = max(view.alpha, SMALLEST_ALPHA)
        spread = alpha * max(self._total.size, 1)
        held = counts.held[:, view.measure]
        whole = counts.whole[:, view.measure]
        totals = self._by_label.totals[:, view.measure]
        grand_total = self._total.totals[:, view.measure].sum()
        log_whole = np.log(whole + alpha)
        log_grand_total = np.log(grand_total + spread)
        if view.event == "multinomial":
            lifts = np.log(held + alpha) - np.log(alpha)
            return _Linear(lifts, np.log(alpha) - log_whole, log_grand_total - np.log(totals + spread))
        lengths = np.diff(counts.bounds)
        lifts = log_whole.repeat(lengths) - np.log(np.maximum(whole.repeat(lengths) - held, 0.0) + alpha)
        by_label = np.log(np.maximum(grand_total - totals, 0.0) + spread) - log_grand_total
        return _Linear(lifts, np.zeros(len(whole)), by_label)

    def _blends(self, bag: Bag, counts: _Counts) -> list[tuple[np.ndarray, _Linear]]:
        """Add up the views that read a row alike, so that they share one pass over the rows."""
        blends: dict[tuple[object, ...], tuple[np.ndarray, _Linear]] = {}
        for view, weight in zip(self._views, self._weights, strict=True):
            if not weight:
                continue
            weighted = _Linear(*(weight * array for array in self._linear(counts, view)))
            if (reading := view[3:]) in blends:
                for summed, more in zip(blends[reading][1], weighted, strict=True):
                    summed += more
            else:
                blends[reading] = _amounts(bag, counts, view), weighted
        return list(blends.values())


def _amounts(bag: Bag, counts: _Counts, view: View) -> np.ndarray:
    """Return how much of its term each cell counts for."""
    amounts = bag.amounts[:, view.query] * counts.known[bag.terms]
    if view.unit_length:
        rows = np.arange(len(bag.indptr) - 1).repeat(np.diff(bag.indptr))
        amounts /= np.sqrt(np.maximum(np.bincount(rows, amounts * amounts), 1e-300))[rows]
    return amounts


def _product(bag: Bag, amounts: np.ndarray, counts: _Counts, linear: _Linear) -> np.ndarray:
    out = np.zeros((len(bag.indptr) - 1, len(linear.by_label)))
    steps = len(amounts) * len(linear.by_label)
    _add_terms(steps, bag.indptr, bag.terms, amounts, counts.bounds, counts.labels, *linear, out)
    return out


@kernel
def _strongest(
    indptr: np.ndarray,
    terms: np.ndarray,
    bounds: np.ndarray,
    labels: np.ndarray,
    strengths: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(out)):
        for cell in range(indptr[row], indptr[row + 1]):
            term = terms[U(cell)]
            for entry in range(bounds[U(term)], bounds[U(term + 1)]):
                label = U(labels[U(entry)])
                out[row, label] = max(out[row, label], strengths[U(entry)])


@summing_kernel
def _add_terms(
    indptr: np.ndarray,
    terms: np.ndarray,
    amounts: np.ndarray,
    bounds: np.ndarray,
    labels: np.ndarray,
    lifts: np.ndarray,
    by_term: np.ndarray,
    by_label: np.ndarray,
    out: np.ndarray,
) -> None:
    width = len(by_label)
    # Terms that many labels have are quicker to add as whole lines.
    lines = np.zeros(len(by_term), np.int64)
    count = 1
    for term in range(len(lines)):
        if 5 * (bounds[term + 1] - bounds[term]) > width:
            lines[term] = count
            count += 1
    table = np.zeros((count, width))
    for term in range(len(lines)):
        for entry in range(bounds[term], bounds[term + 1] if lines[term] else 0):
            table[lines[term], labels[entry]] = lifts[entry]
    sums = np.zeros(width)
    for row in range(len(out)):
        mass = 0.0
        shared = 0.0
        for cell in range(indptr[row], indptr[row + 1]):
            term = terms[U(cell)]
            amount = amounts[U(cell)]
            line = lines[U(term)]
            mass += amount
            shared += amount * by_term[U(term)]
            if line:
                for label in range(width):
                    sums[label] += amount * table[U(line), label]
            else:
                for entry in range(bounds[U(term)], bounds[U(term + 1)]):
                    sums[U(labels[U(entry)])] += amount * lifts[U(entry)]
        for label in range(width):
            out[row, label] = sums[label] + shared + mass * by_label[label]
            sums[label] = 0.0
