"""The estimators of arrays, beside scikit-learn's."""

import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import naive_bayes
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis

import tallybayes
from benchmarks import inputs
from benchmarks.measure import RACE, Table, race, ratio, require_same, timed

_MODELS = (
    "GaussianNB",
    "GDA, shared",
    "GDA, per class",
    "MultinomialNB",
    "BernoulliNB",
    "ComplementNB",
    "CategoricalNB",
)


def pair(name: str) -> tuple[Any, Any]:
    """Ours, and the peer."""
    if name == "GDA, shared":
        return tallybayes.GDA(), LinearDiscriminantAnalysis(solver="lsqr")
    if name == "GDA, per class":
        return tallybayes.GDA("per_class"), QuadraticDiscriminantAnalysis()
    return getattr(tallybayes, name)(), getattr(naive_bayes, name)()


def data_for(name: str, rows: int, width: int, classes: int) -> tuple[Any, np.ndarray]:
    return (inputs.numbers if name.startswith("G") else inputs.codes)(rows, width, classes)


def tables(_: Path) -> Iterator[Table]:
    large = [RACE]
    others = [("model", "one row", "150 × 4", "5,000 × 2,000", "extra memory in a large fit")]
    for name in _MODELS:
        (ours, peer) = pair(name)
        (X, y) = _large(name)
        large.append(race(f"{name}: fit", partial(ours.fit, X, y), partial(peer.fit, X, y)))
        large.append(race("predict", partial(ours.predict, X), partial(peer.predict, X)))
        require_same(ours.predict_proba(X[:50_000]), peer.predict_proba(X[:50_000]))
        one_row = ratio(*(timed(partial(model.predict, X[:1]))[0] for model in (peer, ours)))
        shapes = _ratios(name, 150, 4, 3), _ratios(name, 5000, 2000, 2)
        others.append((name, one_row, *shapes, _extra_memory(ours, X, y)))
    yield "Arrays: large", large
    yield "Arrays: other shapes", others


def _large(name: str) -> tuple[Any, np.ndarray]:
    if name.startswith(("G", "Categorical")):
        return data_for(name, 1_000_000, 50 if name.startswith("G") else 20, 10)
    return inputs.counts(200_000, 100_000, 100, 20)


def _ratios(name: str, *shape: int) -> str:
    """Of fitting, and of predicting."""
    (ours, peer) = pair(name)
    (X, y) = data_for(name, *shape)
    fit = [timed(partial(model.fit, X, y))[0] for model in (peer, ours)]
    predict = [timed(partial(model.predict, X))[0] for model in (peer, ours)]
    return f"{ratio(*fit)}, {ratio(*predict)}"


def _extra_memory(model: Any, X: Any, y: np.ndarray) -> str:
    """Beyond the model itself, as a share of the input."""
    size = X.nbytes if isinstance(X, np.ndarray) else X.data.nbytes + X.indices.nbytes
    tracemalloc.start()
    model.fit(X, y)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return f"{(peak - kept) / size:.1%}"
