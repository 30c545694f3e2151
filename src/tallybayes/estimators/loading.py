"""A stored classifier as the estimator that fits it."""

import os
from typing import Any

from tallybayes import kernels
from tallybayes.classifier import storage
from tallybayes.estimators.discriminant_analysis import (
    LinearDiscriminantAnalysis,
    QuadraticDiscriminantAnalysis,
)
from tallybayes.estimators.gda import GDA
from tallybayes.estimators.naive_bayes import (
    BernoulliNB,
    CategoricalNB,
    ComplementNB,
    GaussianNB,
    MultinomialNB,
)
from tallybayes.estimators.table import TableClassifier
from tallybayes.estimators.text import TextClassifier
from tallybayes.options import TABLE, TEXT

_BY_INPUT: dict[str, Any] = {TEXT: TextClassifier, TABLE: TableClassifier}
_BY_KIND = {
    kind._kind: kind for kind in (GaussianNB, BernoulliNB, MultinomialNB, ComplementNB, CategoricalNB)
}
_BY_SOLVED_KIND = {kind._kind: kind for kind in (LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis)}


def load(path: str | os.PathLike[str]) -> Any:
    """The model that `save` or the command line wrote, ready to predict and to go on learning."""
    kernels.compile_in_background()
    classifier = storage.load(path)
    options = classifier.settings.options
    estimator = _BY_INPUT.get(options.input) or _BY_KIND.get(options.kind, GDA)
    if options.solver:
        estimator = _BY_SOLVED_KIND[options.kind]
    model = estimator._with_options(options)
    if classifier.class_weights.any():
        return model.adopt(classifier)
    model._fixed = classifier.settings
    return model
