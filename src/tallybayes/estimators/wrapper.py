"""What the estimators that wrap another one share."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Self

import numpy as np
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.utils import Tags, get_tags

from tallybayes import wrappers
from tallybayes.classifier.core import Classifier, label_array
from tallybayes.classifier.settings import Settings
from tallybayes.data.arguments import Data
from tallybayes.data.examples import Label, places_in
from tallybayes.data.rows import Rows
from tallybayes.data.schema import Schema
from tallybayes.errors import TallyBayesError, TallyError
from tallybayes.estimators.base import Estimator
from tallybayes.estimators.holder import Holder
from tallybayes.multilabel.model import MultiLabelModel
from tallybayes.options import Options
from tallybayes.sequences.model import SequenceModel
from tallybayes.tuning import fitting


class Wrapper[Wrapped: (SequenceModel, MultiLabelModel)](MetaEstimatorMixin, Holder[Wrapped, Wrapped]):
    estimator: Estimator

    def merge(self, other: Self) -> Self:
        """Return a new model that holds the rows of both.

        Parameters
        ----------
        other : the same kind of model
            It must count as this one does, as a model from its `blank()` will.

        Returns
        -------
        The same kind of model, with this one's parameters and the weights that were tuned on more rows.

        Examples
        --------
        >>> from tallybayes import MultiLabelClassifier, TextClassifier
        >>> first = MultiLabelClassifier(TextClassifier()).fit(["wheat", "oil"], [["grain"], ["crude"]])
        >>> first.merge(first.blank().fit(["gold"], [["metal"]])).classes_.tolist()
        ['crude', 'grain', 'metal']
        """
        if not isinstance(other, Wrapper):
            raise TallyError(f"cannot merge a {type(self).__name__} with a {type(other).__name__}")
        merged = self._held().copy()
        wrappers.merge_in(merged, other._held())
        return clone(self)._adopt(merged)

    def blank(self) -> Self:
        """Return a model with the same settings and no rows. It keeps its weights, whatever it learns.

        Examples
        --------
        >>> from tallybayes import MultiLabelClassifier, TextClassifier
        >>> model = MultiLabelClassifier(TextClassifier()).fit(["wheat", "oil"], [["grain"], ["crude"]])
        >>> model.blank().fit(["gold"], [["metal"]]).classes_.tolist()
        ['metal']
        """
        blank = clone(self)
        if self._fitted is not None:
            blank._fixed = self._fitted.blank()
        return blank

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, which `load` reads.

        Parameters
        ----------
        path : str or path
            An older file is replaced only on success.

        Examples
        --------
        >>> import tempfile
        >>> from tallybayes import MultiLabelClassifier, TextClassifier, load
        >>> model = MultiLabelClassifier(TextClassifier()).fit(["wheat", "oil"], [["grain"], ["crude"]])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.save(f"{folder}/topics.model")
        ...     load(f"{folder}/topics.model").predict(["oil"])
        [['crude']]
        """
        wrappers.save(self._held(), path)

    @property
    def classes_(self) -> np.ndarray:
        """The sorted labels: the columns of `predict_proba`."""
        return label_array(self._model.labels)

    @property
    def class_count_(self) -> np.ndarray:
        """The weight of the rows that have each label."""
        return self._model.classifier.class_weights.copy()

    @property
    def n_features_in_(self) -> int:
        """The number of columns, if the input has columns."""
        return self._inner(self._model.classifier).n_features_in_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def _held(self) -> Wrapped:
        return self._model if self._fitted is not None or self._fixed is None else self._fixed

    def _adopt(self, model: Wrapped, y: object = None) -> Self:
        if (name := getattr(y, "name", None)) and isinstance(name, str):  # for the command line
            model.classifier.settings = replace(model.classifier.settings, label_column=name)
        self._fitted = model
        return self

    def _holding(self, model: Wrapped) -> Self:
        """Take a stored model, which is a blank if it has no rows."""
        if model.classifier.class_weights.any():
            return self._adopt(model)
        self._fixed = model
        return self

    def _inner(self, classifier: Classifier | None = None) -> Estimator:
        """Return the wrapped estimator, or one like it that holds `classifier`, to check input as it does."""
        if not isinstance(self.estimator, Estimator):
            raise TallyBayesError(
                f"{type(self).__name__} wraps a tallybayes model of single rows, such as TextClassifier(), not"
                f" {self.estimator!r:.60}"
            )
        if classifier is None:
            return self.estimator
        return self.estimator._alias().adopt(classifier)

    def _rows(self, X: Data) -> Rows:
        return self._inner(self._model.classifier)._rows(X)

    def _plan(self, X: Data) -> tuple[Settings | Options, Schema, Rows]:
        """Return what a fit starts from, the schema, and the prepared rows."""
        inner = self._inner()
        fixed = self._fixed and fitting.rescored(self._fixed.classifier.settings, inner.options())
        plan = fixed or inner.plan()
        if isinstance(plan, Options):
            schema, rows = inner._infer_schema(X, plan)
            return plan, schema, rows
        return plan, plan.schema, self._inner(Classifier(plan))._rows(X)

    def _update_scoring(self) -> Settings | None:
        """Take any parameters of the wrapped estimator that were set since fitting. Return the settings if so."""
        before = self._model.classifier.settings
        after = self._inner(self._model.classifier)._updatable().settings
        return None if after is before else after


def scored_by_splits(
    labels: list[Label],
    rows: int,
    splits: Iterable[tuple[np.ndarray, np.ndarray]],
    score: Callable[[np.ndarray, np.ndarray], tuple[list[Label], np.ndarray]],
) -> np.ndarray:
    """Gather `score(train, test)`'s classes and probabilities. A row that no split tests gets NaN."""
    sums = np.zeros((rows, len(labels)))
    times = np.zeros(rows)
    for train, test in splits:
        known, probabilities = score(train, test)
        sums[np.ix_(test, places_in(labels, known))] += probabilities
        times[test] += 1
    return sums / np.where(times > 0, times, np.nan)[:, None]
