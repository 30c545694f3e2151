"""The accuracy of the defaults."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedKFold

from benchmarks import inputs, peers, text
from benchmarks.measure import Row, Table, duration
from tallybayes import TableClassifier, TextClassifier, cross_val_proba
from tallybayes.analysis.metrics import Evaluation

_TABLE_MODELS = {"tallybayes": TableClassifier, "LightGBM": peers.lightgbm, "CatBoost": peers.catboost}
_MOST_ROWS_TO_REPEAT = 3000


class _Result(NamedTuple):
    accuracy: float
    log_loss: float
    fit_seconds: float
    predict_seconds: float


def tables(_: Path) -> Iterator[Table]:
    yield "Accuracy on text", _text()
    yield "Accuracy on intents", _intents()
    yield from _tables()
    rows = [("terms", "tallybayes", "Wang and Manning")]
    X, y = map(
        np.concatenate, zip(inputs.texts("rt-polarity"), inputs.texts("rt-polarity", "test"), strict=True)
    )
    for terms, ngrams, published in (("words", 1, "77.9"), ("words and pairs", 2, "79.0")):
        model = TextClassifier("multinomial", ngrams=ngrams, binary=True)
        found = cross_val_proba(model, X, y, cv=StratifiedKFold(10, shuffle=True, random_state=0))
        rows.append((terms, f"{100 * (np.unique(y)[found.argmax(axis=1)] == y).mean():.1f}", published))
    yield "Ten-fold accuracy on rt-polarity, multinomial on presences", rows


def _text() -> list[Row]:
    rows = [("set", "tallybayes", "its calibration error", "MultinomialNB", "SVM")]
    accuracies = []
    for name in inputs.TEXT_SETS:
        (X, y) = inputs.texts(name)
        (new, truth) = inputs.texts(name, "test")
        ours = _measures(TextClassifier().fit(X, y), new, truth)
        bayes = _measures(text.peer(token_pattern=peers.WORD).fit(X, y), new, truth)
        svm = peers.strong_svm().fit(X, y).score(new, truth)
        shown = [f"{100 * own['accuracy']:.2f} ({own['log_loss']:.3f})" for own in (ours, bayes)]
        rows.append((name, shown[0], f"{ours['calibration_error']:.3f}", shown[1], f"{100 * svm:.2f}"))
        accuracies.append((ours["accuracy"], bayes["accuracy"], svm))
    means = [f"{100 * mean:.2f}" for mean in np.mean(accuracies, axis=0)]
    return [*rows, ("mean", means[0], "", *means[1:])]


def _measures(model: Any, X: list[str], y: np.ndarray) -> dict[str, Any]:
    evaluation = Evaluation(model.classes_.tolist())
    evaluation.add(model.classes_.searchsorted(y), model.predict_proba(X))
    return evaluation.result()


def _intents() -> list[Row]:
    rows: list[Row] = [("set", "rows a class", "tallybayes", "SVM")]
    for size, part in (("5", "train5"), ("10", "train10"), ("all", "train")):
        for name in inputs.INTENT_SETS:
            models = (
                model.fit(*inputs.texts(name, part)) for model in (TextClassifier(), peers.strong_svm())
            )
            rows.append(
                (name, size, *(f"{100 * model.score(*inputs.texts(name, 'test')):.1f}" for model in models))
            )
    return rows


def _tables() -> Iterator[Table]:
    names = [*inputs.TABLE_LABELS, *inputs.MORE_TABLES]
    for make in _TABLE_MODELS.values():  # so that loading and compiling are not timed
        _on_table(make, "colic")
    results = np.array([[_on_table(make, name) for make in _TABLE_MODELS.values()] for name in names])
    rows = [
        (name, *(f"{100 * accuracy:.1f} ({loss:.3f})" for accuracy, loss, _, _ in row))
        for name, row in zip([*names, "mean"], [*results, results.mean(axis=0)], strict=True)
    ]
    yield "Accuracy on tables", [("set", *_TABLE_MODELS), *rows]
    fits, predictions = results.sum(axis=0).T[2:]
    rows = [("fit", *map(duration, fits)), ("predict", *map(duration, predictions))]
    yield "Time for one split of each table", [("work", *_TABLE_MODELS), *rows]


def _on_table(make: Callable[[], Any], name: str) -> _Result:
    """Return the mean over three seeded splits or, for a large table, the result of the first."""
    results = []
    for seed in range(3):
        X, y, new, truth = inputs.table_split(name, seed)
        started = time.perf_counter()
        model = make().fit(X, y)
        fitted = time.perf_counter()
        probabilities = model.predict_proba(new)
        predicted = time.perf_counter()
        is_true = model.classes_ == truth.to_numpy()[:, None]
        accuracy = is_true[np.arange(len(new)), probabilities.argmax(axis=1)].mean()
        loss = -np.log(np.maximum(probabilities[is_true], 1e-15)).mean()
        results.append((accuracy, loss, fitted - started, predicted - fitted))
        if len(X) + len(new) > _MOST_ROWS_TO_REPEAT:
            break
    return _Result(*np.mean(results, axis=0))
