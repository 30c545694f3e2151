"""scikit-learn's face on a `Classifier`."""

from tallybayes import kernels
from tallybayes.estimators.discriminant_analysis import (
    LinearDiscriminantAnalysis,
    QuadraticDiscriminantAnalysis,
)
from tallybayes.estimators.gda import GDA
from tallybayes.estimators.loading import load
from tallybayes.estimators.multilabel import MultiLabelClassifier
from tallybayes.estimators.naive_bayes import (
    BernoulliNB,
    CategoricalNB,
    ComplementNB,
    GaussianNB,
    MultinomialNB,
)
from tallybayes.estimators.sequence import SequenceClassifier
from tallybayes.estimators.table import TableClassifier
from tallybayes.estimators.text import TextClassifier
from tallybayes.estimators.validation import cross_val_proba

__all__ = [
    "GDA",
    "BernoulliNB",
    "CategoricalNB",
    "ComplementNB",
    "GaussianNB",
    "LinearDiscriminantAnalysis",
    "MultiLabelClassifier",
    "MultinomialNB",
    "QuadraticDiscriminantAnalysis",
    "SequenceClassifier",
    "TableClassifier",
    "TextClassifier",
    "cross_val_proba",
    "load",
]

kernels.always_compile()  # a program that has waited for scikit-learn will call a model more than once
