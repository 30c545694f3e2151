"""Plots of a fitted model. Each draws on `ax`, or on a new figure, and returns the axes."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Protocol

import numpy as np

from tallybayes.analysis.explain import explain
from tallybayes.analysis.results import Comparison
from tallybayes.classifier.core import Classifier
from tallybayes.classifier.density import class_place
from tallybayes.data.arguments import Data, Labels
from tallybayes.data.examples import Examples, Label
from tallybayes.data.rows import Rows
from tallybayes.errors import DataError, MissingExtraError, TallyBayesError
from tallybayes.models import bayes
from tallybayes.report import columns as model_columns
from tallybayes.report.scorecard import Scorecard

try:
    from matplotlib.axes import Axes
except ImportError:
    raise MissingExtraError("tallybayes.plots", "plot") from None

from tallybayes.report import boundaries, comparisons, distributions, quality
from tallybayes.report import evidence as evidence_plots

__all__ = [
    "boundary",
    "calibration",
    "confusion",
    "distribution",
    "evidence",
    "learning_curves",
    "precision_recall",
    "roc",
    "telling_words",
]


class Estimator(Protocol):
    """What a plot needs of a fitted estimator."""

    @property
    def classifier_(self) -> Classifier: ...

    def _rows(self, X: Data) -> Rows: ...


def boundary(
    model: Estimator | Classifier,
    X: Data,
    y: Labels,
    columns: str | Sequence[str | int] | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw a Gaussian model's class contours and decision boundary, over the rows.

    Parameters
    ----------
    model : fitted estimator
    X, y : rows and their labels
    columns : two names or positions, or "fisher", optional
        The plane: two columns, or Fisher's projection. The boundary is that of the model once all other
        directions are unknown.
    ax : matplotlib Axes, optional
        By default, a new figure.

    Examples
    --------
    >>> from tallybayes import GDA
    >>> X, y = [[1, 2], [2, 1], [2, 3], [8, 8], [9, 10], [7, 9]], [0, 0, 0, 1, 1, 1]
    >>> ax = boundary(GDA().fit(X, y), X, y)
    """
    return boundaries.boundary(_classifier(model), _examples(model, X, y), columns, ax)


def distribution(
    model: Estimator | Classifier, X: Data, y: Labels, column: str | int, *, ax: Axes | None = None
) -> Axes:
    """Draw a column's values in each class, with the fitted normals if the model is Gaussian.

    Parameters
    ----------
    model : fitted estimator
    X, y : rows and their labels
    column : str or int
        A name or a position.
    ax : matplotlib Axes, optional
        By default, a new figure.

    Examples
    --------
    >>> from tallybayes import GDA
    >>> X, y = [[1, 2], [2, 1], [2, 3], [8, 8], [9, 10], [7, 9]], [0, 0, 0, 1, 1, 1]
    >>> ax = distribution(GDA().fit(X, y), X, y, column=0)
    """
    classifier = _classifier(model)
    names = list(model_columns.kinds_of(classifier))
    name = names[model_columns.find(column, names, "numbers, dates and categories")]
    return distributions.distribution(classifier, _examples(model, X, y), name, ax)


def telling_words(
    model: Estimator | Classifier,
    top: int = 8,
    *,
    classes: Iterable[Label] | None = None,
    column: str | int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Draw each class's most telling words.

    Parameters
    ----------
    model : fitted estimator
    top : int, default=8
        How many for each class.
    classes : list of classes, optional
        By default, all.
    column : str or int, default=0
        Which of a table's text columns.
    ax : matplotlib Axes, optional
        By default, a new figure.

    Examples
    --------
    >>> from tallybayes import TextClassifier
    >>> model = TextClassifier("multinomial").fit(["win cash", "lunch soon"], ["spam", "ham"])
    >>> ax = telling_words(model, top=2)
    """
    classifier = _classifier(model)
    if classes is not None and (isinstance(classes, str) or not isinstance(classes, Iterable)):
        raise TallyBayesError(f"classes must be a list, not {classes!r}")
    places = None if classes is None else [class_place(classifier, label) for label in classes]
    return evidence_plots.telling_words(evidence_plots.words_of(classifier, column, _top(top), places), ax)


def evidence(
    model: Estimator | Classifier,
    X: Data,
    row: int = 0,
    *,
    label: Label | None = None,
    against: Label | None = None,
    top: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """Draw what each word or column adds to one row's log-odds.

    Parameters
    ----------
    model : fitted estimator
    X : rows of the kind that the model was fitted on
    row : int, default=0
        Its position in `X`.
    label, against : class, optional
        By default, the likeliest class against the next.
    top : int, default=10
        How many words or columns.
    ax : matplotlib Axes, optional
        By default, a new figure.

    Examples
    --------
    >>> from tallybayes import TextClassifier
    >>> model = TextClassifier("multinomial").fit(["win cash", "lunch soon"], ["spam", "ham"])
    >>> ax = evidence(model, ["cash for lunch, cash"])
    """
    classifier = _classifier(model)
    rows = _rows(model, X)
    if not isinstance(row, Integral) or not 0 <= row < len(rows):
        raise TallyBayesError(f"row must be a position from 0 to {len(rows) - 1:,}, not {row!r}")
    return evidence_plots.evidence(explain(classifier, rows[row : row + 1], label, against)[0], _top(top), ax)


def confusion(model: Estimator | Classifier, X: Data, y: Labels, *, ax: Axes | None = None) -> Axes:
    """Draw counts of rows, with true classes down and predicted ones across.

    Parameters
    ----------
    model : fitted estimator
    X, y : rows and their labels
    ax : matplotlib Axes, optional
        By default, a new figure.

    Examples
    --------
    >>> from tallybayes import GDA
    >>> X, y = [[1, 2], [2, 1], [2, 3], [8, 8], [9, 10], [7, 9]], [0, 0, 0, 1, 1, 1]
    >>> ax = confusion(GDA().fit(X, y), X, y)
    """
    return quality.confusion(_scorecard(model, X, y), ax)


def roc(
    model: Estimator | Classifier, X: Data, y: Labels, *, label: Label | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the ROC curve of a class.

    Parameters
    ----------
    model : fitted estimator
    X, y : rows and their labels
    label : class, optional
        By default, the rarer of two classes, or each of more.
    ax : matplotlib Axes, optional
        By default, a new figure.

    Examples
    --------
    >>> from tallybayes import GDA
    >>> X, y = [[1, 2], [2, 1], [2, 3], [8, 8], [9, 10], [7, 9]], [0, 0, 0, 1, 1, 1]
    >>> ax = roc(GDA().fit(X, y), X, y, label=1)
    """
    return quality.roc(_scorecard(model, X, y, label), ax)


def precision_recall(
    model: Estimator | Classifier, X: Data, y: Labels, *, label: Label | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the precision-recall curve of a class.

    Parameters
    ----------
    model : fitted estimator
    X, y : rows and their labels
    label : class, optional
        By default, the rarer of two classes, or each of more.
    ax : matplotlib Axes, optional
        By default, a new figure.

    Examples
    --------
    >>> from tallybayes import GDA
    >>> X, y = [[1, 2], [2, 1], [2, 3], [8, 8], [9, 10], [7, 9]], [0, 0, 0, 1, 1, 1]
    >>> ax = precision_recall(GDA().fit(X, y), X, y, label=1)
    """
    return quality.precision_recall(_scorecard(model, X, y, label), ax)


def calibration(
    model: Estimator | Classifier, X: Data, y: Labels, *, label: Label | None = None, ax: Axes | None = None
) -> Axes:
    """Draw how often a class is the true one, by its probability.

    Parameters
    ----------
    model : fitted estimator
    X, y : rows and their labels
    label : class, optional
        By default, the rarer of two classes, or of more, each row's predicted one.
    ax : matplotlib Axes, optional
        By default, a new figure.

    Examples
    --------
    >>> from tallybayes import GDA
    >>> X, y = [[1, 2], [2, 1], [2, 3], [8, 8], [9, 10], [7, 9]], [0, 0, 0, 1, 1, 1]
    >>> ax = calibration(GDA().fit(X, y), X, y)
    """
    return quality.calibration(_scorecard(model, X, y, label), ax)


def learning_curves(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Draw accuracy by training rows, for each model of a comparison.

    Parameters
    ----------
    comparison : dict
        The result of `tallybayes.comparison.compare`, or the JSON of `tallybayes compare --learning-curves`.
    ax : matplotlib Axes, optional
        By default, a new figure.

    Examples
    --------
    >>> gda = {"name": "gda", "family": "generative", "curve": [0.8, 0.9]}
    >>> ax = learning_curves({"curve_rows": [20, 200], "models": [gda]})
    """
    return comparisons.learning_curves(comparison, ax)


def _classifier(model: Estimator | Classifier) -> Classifier:
    if isinstance(model, Classifier):
        return model
    if not hasattr(type(model), "classifier_"):
        raise TallyBayesError(f"a plot takes a fitted tallybayes model, not a {type(model).__name__}")
    return model.classifier_


def _rows(model: Estimator | Classifier, X: Data) -> Rows:
    """An estimator checks its input as `predict` does."""
    rows = model.settings.schema.prepare(X) if isinstance(model, Classifier) else model._rows(X)
    if not len(rows):
        raise DataError("there are no rows to plot")
    return rows


def _examples(model: Estimator | Classifier, X: Data, y: Labels) -> Examples:
    examples = Examples.of(_rows(model, X), y)
    classes = _classifier(model).labels
    if set(examples.present).isdisjoint(classes):
        raise DataError(
            f"y has none of the model's classes: it has {examples.present[0]!r}, and the model {classes[0]!r}"
        )
    return examples


def _scorecard(model: Estimator | Classifier, X: Data, y: Labels, label: Label | None = None) -> Scorecard:
    classifier = _classifier(model)
    examples = _examples(model, X, y)
    focus = None if label is None else class_place(classifier, label)
    card = Scorecard(classifier.labels, classifier.class_weights, focus)
    card.add(examples, classifier.predict_scores(examples.rows, bayes.Output.LOG_PROBABILITY))
    return card


def _top(top: object) -> int:
    if not isinstance(top, int | np.integer) or top < 1:
        raise TallyBayesError(f"top must be a whole number above 0, not {top!r}")
    return int(top)
