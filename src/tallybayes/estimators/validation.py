"""Cross-validation."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import (
    BaseCrossValidator,
    LeaveOneGroupOut,
    LeaveOneOut,
    StratifiedGroupKFold,
    check_cv,
)

from tallybayes.data.arguments import Data
from tallybayes.errors import TallyBayesError
from tallybayes.estimators.base import Estimator
from tallybayes.estimators.multilabel import MultiLabelClassifier
from tallybayes.estimators.sequence import SequenceClassifier
from tallybayes.tuning.folds import cross_validate


def cross_val_proba(
    model: Estimator | SequenceClassifier | MultiLabelClassifier,
    X: Data,
    y: ArrayLike,
    cv: int | str | BaseCrossValidator = 10,
    *,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> np.ndarray:
    """Return each row's probabilities from a model that never saw it, with a column for each sorted class.

    Parameters
    ----------
    model : estimator
        A fitted or blank model keeps its settings, and any other chooses them afresh in each fold. It is not changed.
    X, y : rows and their labels
    cv : int, "loo" or a scikit-learn splitter, default=10
        A number of stratified folds, leave-one-out, or any other splits.
    groups : array-like of shape (n_samples,), default=None
        Rows of a group stay in one fold.
    sample_weight : array-like of shape (n_samples,), default=None
        How many times each row counts in training.

    Examples
    --------
    >>> from tallybayes import GaussianNB
    >>> X, y = [[1], [2], [3], [7], [8], [9]], [0, 0, 0, 1, 1, 1]
    >>> cross_val_proba(GaussianNB(), X, y, cv="loo").argmax(axis=1).tolist()
    [0, 0, 0, 1, 1, 1]
    """
    if isinstance(model, SequenceClassifier | MultiLabelClassifier):
        return model._cross_val_proba(X, y, cv, groups, sample_weight)
    if not isinstance(model, Estimator):
        raise TallyBayesError(f"cross_val_proba takes a tallybayes model, not a {type(model).__name__}")
    blank = model.blank()
    plan = blank.plan()
    schema, examples = blank._examples(plan, X, y, sample_weight)
    if len(examples.codes) < np.size(y):
        raise TallyBayesError("cross_val_proba needs every sample_weight to be above zero")
    one_at_a_time = isinstance(cv, LeaveOneOut) or (isinstance(cv, str) and cv == "loo")
    if groups is not None and (one_at_a_time or isinstance(cv, Integral)):
        cv = LeaveOneGroupOut() if one_at_a_time else StratifiedGroupKFold(cv)
    if one_at_a_time and groups is None:
        splits = None
    elif isinstance(cv, str):
        raise TallyBayesError(f"cv must be a number of folds, 'loo' or a splitter, not {cv!r}")
    else:
        every = np.arange(len(examples.codes))
        splitter = check_cv(cv, examples.codes, classifier=True)
        splits = [(every[train], every[test]) for train, test in splitter.split(X, examples.codes, groups)]
    return cross_validate(plan, schema, examples, splits)[1]
