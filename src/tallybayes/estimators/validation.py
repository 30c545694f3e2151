"""Cross-validation."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import LeaveOneGroupOut, LeaveOneOut, StratifiedGroupKFold, check_cv

from tallybayes.errors import TallyBayesError
from tallybayes.estimators.base import Estimator
from tallybayes.tuning.folds import cross_validate


def cross_val_proba(
    model: Estimator, X: Any, y: Any, cv: Any = 10, *, groups: Any = None, sample_weight: Any = None
) -> np.ndarray:
    """Each row's probabilities from a model that never saw it, with a column for each sorted class.

    `cv` is a number of stratified folds, `"loo"`, or a scikit-learn splitter. The first two keep `groups`
    whole. A fitted or blank model keeps its settings, and any other chooses them afresh in each fold.
    `model` itself is not changed.
    """
    if not isinstance(model, Estimator):
        raise TallyBayesError(f"cross_val_proba takes a tallybayes model, not a {type(model).__name__}")
    blank = model.blank()
    plan = blank.plan()
    schema, examples = blank._examples(plan, X, y, sample_weight)
    if len(examples.codes) < len(y):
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
