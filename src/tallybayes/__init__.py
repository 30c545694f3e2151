"""Naive Bayes and Gaussian discriminant analysis, built on tallies that add and subtract."""

__version__ = "0.1.0"

TYPE_CHECKING = False  # importing `typing` would slow every command's start
if TYPE_CHECKING:
    from tallybayes.estimators import (
        GDA,
        BernoulliNB,
        CategoricalNB,
        ComplementNB,
        GaussianNB,
        LinearDiscriminantAnalysis,
        MultiLabelClassifier,
        MultinomialNB,
        QuadraticDiscriminantAnalysis,
        SequenceClassifier,
        TableClassifier,
        TextClassifier,
        cross_val_proba,
        load,
    )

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


def __getattr__(name: str) -> object:
    # Lazy, because the estimators import scikit-learn and the command line must not.
    if name not in __all__:
        raise AttributeError(f"module 'tallybayes' has no attribute {name!r}")
    from tallybayes import estimators

    globals()[name] = found = getattr(estimators, name)
    return found


def __dir__() -> list[str]:
    return __all__
