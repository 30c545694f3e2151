"""A term tally as a matrix of counts with a column for each term, for attributes such as `coef_`."""

from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from tallybayes.models.counts import CountLikelihood, CountScorer
from tallybayes.models.terms import TermScorer
from tallybayes.tally.columns import ColumnCounts
from tallybayes.tally.dense import DenseTally
from tallybayes.tally.term_counts import spell


class DenseTerms:
    def __init__(self, scorer: TermScorer) -> None:
        self._view = scorer.likelihood.views[0]
        self._counts = scorer.table.snapshot()
        self._spelt = spell(self._counts.spellings, self._counts.text)
        self.terms = sorted(self._spelt)
        self.columns = {term: column for column, term in enumerate(self.terms)}

    @cached_property
    def scorer(self) -> CountScorer:
        terms = self._counts
        view = self._view
        counts = np.zeros((len(terms.rows), len(self.terms)))
        columns = np.array([self.columns[term] for term in self._spelt], int).repeat(terms.runs[:, 1])
        counts[terms.classes, columns] = terms.values[:, view.measure]
        likelihood = CountLikelihood(
            len(self.terms), view.event == "bernoulli", None, view.event == "complement", view.alpha
        )
        return likelihood.scorer(DenseTally(ColumnCounts(counts, terms.rows, None)))


_made = WeakKeyDictionary[TermScorer, DenseTerms]()


def dense_terms(scorer: TermScorer) -> DenseTerms:
    """Kept for as long as the scorer is, since users index these attributes in loops."""
    if scorer not in _made:
        _made[scorer] = DenseTerms(scorer)
    return _made[scorer]
