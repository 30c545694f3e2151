"""The accuracy of the defaults."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jieba
import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import GaussianNB

from benchmarks import inputs, peers, text
from benchmarks.measure import Row, Table
from tallybayes import TableClassifier, TextClassifier, cross_val_proba
from tallybayes.analysis.metrics import Evaluation


def tables(_: Path) -> Iterator[Table]:
    yield "Accuracy on text", _text()
    yield "Accuracy on tables", _tables()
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
        options = {}
        if name in inputs.CHINESE_SETS:
            options = {"token_pattern": r"\w+"}  # many words have one character
            X, new = ([" ".join(jieba.cut(row)) for row in part] for part in (X, new))
        bayes = _measures(text.peer(**options).fit(X, y), new, truth)
        svm = peers.svm(**options).fit(X, y).score(new, truth)
        shown = [f"{100 * own['accuracy']:.2f} ({own['log_loss']:.3f})" for own in (ours, bayes)]
        rows.append((name, shown[0], f"{ours['calibration_error']:.3f}", shown[1], f"{100 * svm:.2f}"))
        accuracies.append((ours["accuracy"], bayes["accuracy"], svm))
    means = [f"{100 * mean:.2f}" for mean in np.mean(accuracies, axis=0)]
    return [*rows, ("mean", means[0], "", *means[1:])]


def _measures(model: Any, X: list[str], y: np.ndarray) -> dict[str, Any]:
    evaluation = Evaluation(model.classes_.tolist())
    evaluation.add(model.classes_.searchsorted(y), model.predict_proba(X))
    return evaluation.result()


def _tables() -> list[Row]:
    boosting = HistGradientBoostingClassifier(max_iter=60, early_stopping=False)
    models = [
        TableClassifier(),
        *map(peers.on_tables, (boosting, LogisticRegression(max_iter=2000), GaussianNB())),
    ]
    scores = np.array(
        [
            [[_score(model, name, seed) for seed in range(5)] for model in models]
            for name in inputs.TABLE_LABELS
        ]
    )
    named = zip([*inputs.TABLE_LABELS, "mean"], [*scores, scores.mean(axis=0)], strict=True)
    rows = [(name, *(f"{100 * own[0]:.1f} ({100 * own.mean():.1f})" for own in row)) for name, row in named]
    return [("set", "tallybayes", "boosting", "logistic", "GaussianNB"), *rows]


def _score(model: Any, name: str, seed: int) -> float:
    X, y, new, truth = inputs.table_split(name, seed)
    return model.fit(X, y).score(new, truth)
