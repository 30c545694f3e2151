"""Giving a row any number of labels."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Self

import numpy as np
from sklearn.model_selection import (
    BaseCrossValidator,
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    LeaveOneOut,
    check_cv,
)
from sklearn.utils import Tags

from tallybayes.analysis.explanation import Explanation
from tallybayes.classifier.decisions import checked_top, top_places
from tallybayes.data.arguments import Data, Groups, LabelSets, Weights
from tallybayes.data.examples import Label, encode_labels, sorted_labels
from tallybayes.data.rows import take
from tallybayes.errors import TallyBayesError
from tallybayes.estimators.base import Estimator
from tallybayes.estimators.wrapper import Wrapper, scored_by_splits
from tallybayes.multilabel import training
from tallybayes.multilabel.evaluation import SetEvaluation
from tallybayes.multilabel.model import LabelEstimate, LabelSettings, MultiLabelModel, probabilities
from tallybayes.multilabel.sets import indicator_columns, labelled_with_sets, memberships
from tallybayes.tuning import fitting

Threshold = float | Mapping[Label, float] | None


class MultiLabelClassifier(Wrapper[MultiLabelModel]):
    """Any number of labels a row: each label is scored against the rest of the rows, from one count.

    With a named model it is the textbook one-against-the-rest, and gives the labels that pass even odds. With an
    `"auto"` model, the blend and the thresholds are tuned on left-out rows, and shared between the labels.

    Parameters
    ----------
    estimator : tallybayes model
        The model of one row, such as `TextClassifier()` or `GaussianNB()`. It is not changed.

    Attributes
    ----------
    thresholds_ : ndarray
        The probability that each of `classes_` must pass.
    estimate_ : LabelEstimate or None
        Micro and macro F1 on left-out rows, if the model was tuned and has not changed much since.

    Examples
    --------
    >>> from tallybayes import MultiLabelClassifier, TextClassifier
    >>> texts = ["wheat harvest", "oil price", "wheat ship", "oil ship", "good morning"]
    >>> topics = [["grain"], ["crude"], ["grain", "ship"], ["crude", "ship"], []]
    >>> model = MultiLabelClassifier(TextClassifier("multinomial", alpha=0.1)).fit(texts, topics)
    >>> model.predict(["a ship of wheat", "morning"])
    [['grain', 'ship'], []]
    """

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator

    def fit(self, X: Data, y: LabelSets, sample_weight: Weights = None) -> Self:
        """Learn these rows and no others.

        Parameters
        ----------
        X : rows, as the wrapped model takes them
        y : a list or set of labels for each row, or an indicator matrix
            A matrix may be dense or sparse. Its labels are its columns' names, or else their positions.
        sample_weight : array-like, optional
            How many times each row counts.

        Examples
        --------
        >>> import numpy as np
        >>> from tallybayes import MultiLabelClassifier, TextClassifier
        >>> MultiLabelClassifier(TextClassifier()).fit(["a", "b"], np.array([[1, 1], [0, 1]])).classes_.tolist()
        [0, 1]
        """
        plan, schema, rows = self._plan(X)
        examples = labelled_with_sets(rows, y, sample_weight)
        if not len(examples.codes):
            raise fitting.no_rows_error()
        return self._adopt(training.fit(plan, schema, self._settings(), lambda: [examples], _declared(y)), y)

    def partial_fit(
        self,
        X: Data,
        y: LabelSets,
        classes: Iterable[Label] | None = None,
        sample_weight: Weights = None,
        *,
        retune: bool = True,
    ) -> Self:
        """Add rows, which may bring new words, categories and labels.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        classes : array-like, optional
            Labels that persist from now on, with rows or without.
        retune : bool, default=True
            Whether a blend whose rows have doubled is tuned again.

        Examples
        --------
        >>> from tallybayes import MultiLabelClassifier, TextClassifier
        >>> model = MultiLabelClassifier(TextClassifier()).fit(["wheat"], [["grain"]])
        >>> model.partial_fit(["oil tanker"], [["crude", "ship"]]).classes_.tolist()
        ['crude', 'grain', 'ship']
        """
        declared = _declared(y, classes)
        if self._fitted is None and self._fixed is None:
            training.learn(self.fit(X, y, sample_weight)._model, [], declared)
            return self
        updated = self if self._fitted else self.blank()._adopt(self._held().copy())
        examples = labelled_with_sets(updated._rows(X), y, sample_weight)
        training.learn(updated._updatable(), [examples], declared, retune)
        return self._adopt(updated._model)

    def forget(self, X: Data, y: LabelSets, sample_weight: Weights = None) -> Self:
        """Take away rows that were learnt, each with all its labels. If that is impossible, raise and change nothing.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Examples
        --------
        >>> from tallybayes import MultiLabelClassifier, TextClassifier
        >>> model = MultiLabelClassifier(TextClassifier()).fit(["wheat", "oil"], [["grain"], ["crude"]])
        >>> model.forget(["oil"], [["crude"]]).classes_.tolist()
        ['grain']
        """
        training.forget(self._updatable(), [labelled_with_sets(self._rows(X), y, sample_weight)])
        return self

    def predict(self, X: Data, *, threshold: Threshold = None) -> list[list[Label]]:
        """Return each row's labels, in the order of `classes_`.

        A blend that has learnt no row without labels gives at least one, unless one `threshold` is given for all.

        Parameters
        ----------
        X : rows
        threshold : float or dict, optional
            The probability that every label must pass, or that some must, in place of `thresholds_`.

        Examples
        --------
        >>> from tallybayes import MultiLabelClassifier, TextClassifier
        >>> model = MultiLabelClassifier(TextClassifier("multinomial")).fit(["wheat", "oil"], [["grain"], ["crude"]])
        >>> model.predict(["oil"]), model.predict(["oil"], threshold={"grain": 0.2})
        ([['crude']], [['crude', 'grain']])
        """
        model = self._model
        rows = self._rows(X)
        by_chunk = model.map_log_odds(
            rows, lambda _, log_odds: model.label_lists(model.choose(log_odds, threshold))
        )
        return [labels for lists in by_chunk for labels in lists]

    def predict_indicators(self, X: Data, *, threshold: Threshold = None) -> np.ndarray:
        """Return `predict` as a matrix of 0 and 1 with a column for each of `classes_`, as scikit-learn's metrics take.

        Parameters
        ----------
        X, threshold
            As for `predict`.

        Examples
        --------
        >>> from tallybayes import MultiLabelClassifier, TextClassifier
        >>> model = MultiLabelClassifier(TextClassifier("multinomial")).fit(["wheat", "oil"], [["grain"], ["crude"]])
        >>> model.predict_indicators(["oil"]).tolist()
        [[1, 0]]
        """
        return self._model.choose(self.decision_function(X), threshold).astype(int)

    def predict_proba(self, X: Data) -> np.ndarray:
        """Return the probability of each of `classes_`. A row's need not add up to 1.

        Parameters
        ----------
        X : rows

        Examples
        --------
        >>> from tallybayes import MultiLabelClassifier, TextClassifier
        >>> model = MultiLabelClassifier(TextClassifier("multinomial")).fit(["wheat", "oil"], [["grain"], ["crude"]])
        >>> model.predict_proba(["oil"]).round(2).tolist()
        [[0.67, 0.33]]
        """
        return probabilities(self.decision_function(X))

    def decision_function(self, X: Data) -> np.ndarray:
        """Return the log-odds of each of `classes_`.

        Parameters
        ----------
        X : rows

        Examples
        --------
        >>> from tallybayes import MultiLabelClassifier, TextClassifier
        >>> model = MultiLabelClassifier(TextClassifier("multinomial")).fit(["wheat", "oil"], [["grain"], ["crude"]])
        >>> model.decision_function(["oil"]).round(2).tolist()
        [[0.69, -0.69]]
        """
        return self._model.log_odds(self._rows(X))

    def predict_top(self, X: Data, k: int = 3) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's likeliest labels and their probabilities, each rows × k.

        Parameters
        ----------
        X : rows
        k : int, default=3
            At most so many labels a row.

        Examples
        --------
        >>> from tallybayes import MultiLabelClassifier, TextClassifier
        >>> model = MultiLabelClassifier(TextClassifier("multinomial")).fit(["wheat", "oil"], [["grain"], ["crude"]])
        >>> model.predict_top(["wheat"], k=1)[0].tolist()
        [['grain']]
        """
        count = min(checked_top(k), len(self._model.labels))

        def top(_: slice, log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            places = top_places(log_odds, count)
            return places, probabilities(np.take_along_axis(log_odds, places, axis=1))

        places, chances = map(np.concatenate, zip(*self._model.map_log_odds(self._rows(X), top), strict=True))
        return self.classes_[places], chances

    def explain(self, X: Data, label: Label | None = None) -> list[Explanation]:
        """Split each row's log-odds of having a label among its words or columns.

        Parameters
        ----------
        X : rows
        label : optional
            By default, each row's likeliest.

        Examples
        --------
        >>> from tallybayes import MultiLabelClassifier, TextClassifier
        >>> model = MultiLabelClassifier(TextClassifier("multinomial")).fit(["wheat", "oil"], [["grain"], ["crude"]])
        >>> (why,) = model.explain(["oil"], "grain")
        >>> why.against, round(why.contributions["oil"], 2)
        ('not grain', -0.69)
        """
        return self._model.explain(self._rows(X), label)

    def score(self, X: Data, y: LabelSets) -> float:
        """Return the micro-averaged F1 of `predict`.

        Parameters
        ----------
        X, y
            As for `fit`.

        Examples
        --------
        >>> from tallybayes import MultiLabelClassifier, TextClassifier
        >>> model = MultiLabelClassifier(TextClassifier("multinomial")).fit(["wheat", "oil"], [["grain"], ["crude"]])
        >>> model.score(["oil", "wheat"], [["crude", "ship"], ["grain"]])
        0.8
        """
        return SetEvaluation(self._model).of([labelled_with_sets(self._rows(X), y)])["micro_f1"]

    @property
    def thresholds_(self) -> np.ndarray:
        return probabilities(self._model.thresholds())

    @property
    def estimate_(self) -> LabelEstimate | None:
        return self._model.estimate

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _settings(self) -> LabelSettings:
        fixed = self._fixed
        is_alike = fixed and fixed.classifier.settings.options.kind == self._inner().options().kind
        return fixed.settings if fixed and is_alike else LabelSettings()

    def _updatable(self) -> MultiLabelModel:
        if settings := self._update_scoring():
            self._model.rescore(settings)
        return self._model

    def _cross_val_proba(
        self,
        X: Data,
        y: LabelSets,
        cv: int | str | BaseCrossValidator,
        groups: Groups,
        sample_weight: Weights,
    ) -> np.ndarray:
        blank = self.blank()
        plan, schema, rows = blank._plan(X)
        examples = labelled_with_sets(rows, y, sample_weight)
        if len(examples.codes) < len(rows):
            raise TallyBayesError("cross_val_proba needs every sample_weight to be above zero")
        if isinstance(cv, str) and cv != "loo":
            raise TallyBayesError(f"cv must be a number of folds, 'loo' or a splitter, not {cv!r}")
        if isinstance(cv, str):
            cv = LeaveOneOut() if groups is None else LeaveOneGroupOut()
        elif isinstance(cv, Integral):
            cv = KFold(cv, shuffle=True, random_state=0) if groups is None else GroupKFold(cv)

        def score(train: np.ndarray, test: np.ndarray) -> tuple[list[Label], np.ndarray]:
            model = training.fit(plan, schema, blank._settings(), lambda: [examples.take(train)])
            return model.labels, probabilities(model.log_odds(take(rows, test)))

        every = np.arange(len(rows))
        splits = (
            (every[train], every[test]) for train, test in check_cv(cv).split(every, examples.codes, groups)
        )
        labels = sorted_labels([*memberships(examples)[0], *_declared(y), *getattr(plan, "declared", ())])
        return scored_by_splits(labels, len(every), splits, score)


def _declared(y: LabelSets, classes: Iterable[Label] | None = None) -> list[Label]:
    """Return the labels that persist: a matrix's columns do, so that the answers have the same ones."""
    return encode_labels([*(indicator_columns(y) or ()), *(() if classes is None else classes)])[0]
