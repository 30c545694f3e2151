"""What the text and table estimators do to get by on few labels."""

import os
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from tallybayes.analysis.suggest import suggest
from tallybayes.data.arguments import Data, Labels
from tallybayes.data.sample import Sample
from tallybayes.embedding.memory import remembering
from tallybayes.embedding.source import TextEncoder
from tallybayes.errors import warn
from tallybayes.estimators.base import SelfTuning, labelled
from tallybayes.tuning.unlabelled import learn_unlabelled

Encoder = str | os.PathLike[str] | TextEncoder | None


class FewLabels(SelfTuning):
    """An estimator that can use a sentence encoder and unlabelled rows, and says what to label next."""

    encoder: Encoder

    def fit(
        self, X: Data, y: Labels, sample_weight: ArrayLike | None = None, *, unlabelled: Data | None = None
    ) -> Self:
        """Learn these rows and no others, choosing any settings that are left to the data.

        Parameters
        ----------
        X : texts, or a table
        y : array-like
            A label for each row.
        sample_weight : array-like, optional
            How many times each row counts.
        unlabelled : like `X`, optional
            More rows, without labels. They are learnt by expectation-maximisation if held-out labelled rows show
            that this helps. If not, a warning says so, and the model is as it would be without them.

        Returns
        -------
        self

        Examples
        --------
        >>> from tallybayes import TextClassifier
        >>> TextClassifier().fit(["good food", "cold food"], ["praise", "complaint"]).predict(["good"]).tolist()
        ['praise']
        """
        if unlabelled is None:
            return super().fit(X, y, sample_weight)
        fitted = self._alias()  # so that a fault in the unlabelled rows changes nothing
        with remembering():
            classifier = fitted.fit(X, y, sample_weight).classifier_
            sample = Sample.of(labelled(fitted._rows(X), y, sample_weight))
            rows = fitted._rows(unlabelled)
            outcome = learn_unlabelled(classifier, sample, lambda: [rows])
        if not outcome.used:
            warn(str(outcome))
        return self.adopt(classifier)

    def suggest(self, X: Data, n: int = 20) -> np.ndarray:
        """Choose the rows most worth labelling: doubtful ones that are unlike one another.

        Parameters
        ----------
        X : texts, or a table
            Rows without labels.
        n : int, default 20
            How many to choose, at most 10,000.

        Returns
        -------
        ndarray of int
            Positions in `X`, the most useful first. Empty rows, copies and rows that the model has learnt are left
            out, so there may be fewer than `n`.

        Examples
        --------
        >>> from tallybayes import TextClassifier
        >>> model = TextClassifier().fit(["good food", "cold food"], ["praise", "complaint"])
        >>> model.suggest(["good food", "very good", "slow service"], n=1).tolist()
        [2]
        """
        with remembering():
            return suggest(self.classifier_, [self._rows(X)], n)

    @property
    def unlabelled_count_(self) -> np.ndarray:
        """How many unlabelled rows the model took for each of `classes_`. `class_count_` leaves them out."""
        return self.classifier_.unlabelled_weights

    def __sklearn_clone__(self) -> Self:
        # An encoder may be large, or impossible to copy, and is never changed.
        bare = self._alias()
        bare.encoder = None
        twin = super(FewLabels, bare).__sklearn_clone__()
        twin.encoder = self.encoder
        return twin
