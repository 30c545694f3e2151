"""Plots of a fitted model. Each draws on `ax`, or on a new figure, and returns the axes."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from tallybayes.analysis.explain import explain
from tallybayes.classifier.core import Classifier
from tallybayes.classifier.density import class_place
from tallybayes.data.examples import Examples
from tallybayes.data.rows import Rows
from tallybayes.errors import DataError, MissingExtraError, TallyBayesError
from tallybayes.models import bayes
from tallybayes.report import columns as model_columns
from tallybayes.report.scorecard import Scorecard

try:
    from matplotlib.axes import Axes
except ImportError:
    raise MissingExtraError("tallybayes.plots", "plot") from None

from tallybayes.report import boundaries, contests, distributions, quality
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


def boundary(model: Any, X: Any, y: Any, columns: Any = None, *, ax: Axes | None = None) -> Axes:
    """A Gaussian model's class contours and decision boundary, over the rows.

    `columns` is two names or positions, or `"fisher"` for Fisher's projection. The boundary is that of the
    model once all other directions are unknown.
    """
    return boundaries.boundary(_classifier(model), _examples(model, X, y), columns, ax)


def distribution(model: Any, X: Any, y: Any, column: str | int, *, ax: Axes | None = None) -> Axes:
    """A column's values in each class, with the fitted normals if the model is Gaussian."""
    classifier = _classifier(model)
    names = list(model_columns.kinds_of(classifier))
    name = names[model_columns.find(column, names, "numbers, dates and categories")]
    return distributions.distribution(classifier, _examples(model, X, y), name, ax)


def telling_words(
    model: Any,
    top: int = 8,
    *,
    classes: Iterable[Any] | None = None,
    column: str | int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Each class's `top` most telling words. `column` chooses among a table's texts."""
    classifier = _classifier(model)
    if classes is not None and (isinstance(classes, str) or not isinstance(classes, Iterable)):
        raise TallyBayesError(f"classes must be a list, not {classes!r}")
    places = None if classes is None else [class_place(classifier, label) for label in classes]
    return evidence_plots.telling_words(evidence_plots.words_of(classifier, column, _top(top), places), ax)


def evidence(
    model: Any,
    X: Any,
    row: int = 0,
    *,
    label: Any = None,
    against: Any = None,
    top: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """What each word or column adds to one row's log-odds: of its top two classes, or of named ones."""
    classifier = _classifier(model)
    rows = _rows(model, X)
    if not isinstance(row, Integral) or not 0 <= row < len(rows):
        raise TallyBayesError(f"row must be a position from 0 to {len(rows) - 1:,}, not {row!r}")
    return evidence_plots.evidence(explain(classifier, rows[row : row + 1], label, against)[0], _top(top), ax)


def confusion(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Counts of rows, with true classes down and predicted ones across."""
    return quality.confusion(_scorecard(model, X, y), ax)


def roc(model: Any, X: Any, y: Any, *, label: Any = None, ax: Axes | None = None) -> Axes:
    """The ROC curve of `label`. By default, of the rarer of two classes, or of each of more."""
    return quality.roc(_scorecard(model, X, y, label), ax)


def precision_recall(model: Any, X: Any, y: Any, *, label: Any = None, ax: Axes | None = None) -> Axes:
    """The precision-recall curve of `label`. By default, of the rarer of two classes, or of each of more."""
    return quality.precision_recall(_scorecard(model, X, y, label), ax)


def calibration(model: Any, X: Any, y: Any, *, label: Any = None, ax: Axes | None = None) -> Axes:
    """How often `label` is true, by its probability. By default, the rarer of two classes, or the predicted one."""
    return quality.calibration(_scorecard(model, X, y, label), ax)


def learning_curves(comparison: Mapping[str, Any], *, ax: Axes | None = None) -> Axes:
    """Accuracy by training rows, from the result of `tallybayes.comparison.compare`."""
    return contests.learning_curves(comparison, ax)


def _classifier(model: Any) -> Classifier:
    if isinstance(model, Classifier):
        return model
    if not hasattr(type(model), "classifier_"):
        raise TallyBayesError(f"a plot takes a fitted tallybayes model, not a {type(model).__name__}")
    return model.classifier_


def _rows(model: Any, X: Any) -> Rows:
    """An estimator checks its input as `predict` does."""
    rows = model.settings.schema.prepare(X) if isinstance(model, Classifier) else model._rows(X)
    if not len(rows):
        raise DataError("there are no rows to plot")
    return rows


def _examples(model: Any, X: Any, y: Any) -> Examples:
    examples = Examples.of(_rows(model, X), y)
    classes = _classifier(model).labels
    if set(examples.present).isdisjoint(classes):
        raise DataError(
            f"y has none of the model's classes: it has {examples.present[0]!r}, and the model {classes[0]!r}"
        )
    return examples


def _scorecard(model: Any, X: Any, y: Any, label: Any = None) -> Scorecard:
    classifier = _classifier(model)
    examples = _examples(model, X, y)
    focus = None if label is None else class_place(classifier, label)
    card = Scorecard(classifier.labels, classifier.class_weights, focus)
    card.add(examples, classifier.predict_scores(examples.rows, bayes.Output.LOG_PROBABILITY))
    return card


def _top(top: Any) -> int:
    if not isinstance(top, int | np.integer) or top < 1:
        raise TallyBayesError(f"top must be a whole number above 0, not {top!r}")
    return int(top)
