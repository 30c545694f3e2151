"""Every kind of model, each with seeded rows that it takes."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest
from custom_part import word_length_classifier
from scipy import sparse

from tallybayes import (
    GDA,
    BernoulliNB,
    CategoricalNB,
    ComplementNB,
    GaussianNB,
    LinearDiscriminantAnalysis,
    MultinomialNB,
    TableClassifier,
    TextClassifier,
)

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = ROOT / "examples"


def shared_data(name):
    path = Path(os.environ.get("TALLYBAYES_DATA", ROOT.parent / "shared" / "data")) / name
    if not path.exists():
        pytest.skip("the development data is absent")
    return path


def labels(rng, rows):
    """Three classes, each with at least a quarter of the rows."""
    return rng.permutation(np.append(np.arange(rows - rows // 4) % 3, rng.integers(3, size=rows // 4)))


def texts(rng, y):
    def word(label):
        return f"w{min(rng.zipf(1.4), 300) + (3 * label if rng.random() < 0.6 else 0)}"

    return np.array([" ".join(word(label) for _ in range(rng.integers(1, 12))) for label in y], object)


def numbers(rng, y):
    mixing = np.eye(4) + 0.4 * np.tri(4)
    return rng.normal(size=(len(y), 4)) @ mixing * (1 + y[:, None] / 3) + y[:, None] * [1, -1, 0.5, 0]


def gappy_numbers(rng, y):
    x = numbers(rng, y)
    return np.where(rng.random(x.shape) < 0.1, np.nan, x)


def counts(rng, y):
    return rng.poisson(0.3 + (np.arange(9) % 3 == y[:, None]))


def gappy_counts(rng, y):
    return np.where(rng.random((len(y), 9)) < 0.1, np.nan, counts(rng, y))


def sparse_counts(rng, y):
    return sparse.csr_array(counts(rng, y))


def codes(rng, y):
    return np.minimum(rng.zipf(2, (len(y), 4)) + y[:, None] * [1, 0, 1, 0], 30)


def table(rng, y):
    x = gappy_numbers(rng, y)
    colours = np.array(["red", "green", "blue", "grey", None])[
        np.minimum(y + rng.integers(3, size=len(y)), 4)
    ]
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(90, size=len(y)) + 20 * y, "D")
    return pd.DataFrame(
        {
            "a": x[:, 0],
            "b": x[:, 1],
            "colour": colours,
            "day": days,
            "ok": rng.random(len(y)) < 0.3 + y / 5,
            "note": texts(rng, y),
        }
    )


class Case(NamedTuple):
    name: str
    model: Any
    make: Any

    def data(self, rows=90, seed=0):
        rng = np.random.default_rng(seed)
        y = labels(rng, rows)
        return self.make(rng, y), np.array(["ant", "bee", "cat"])[y]


CASES = [
    Case("text-auto", TextClassifier(), texts),
    Case("text-multinomial", TextClassifier("multinomial", ngrams=2, alpha=0.5, prior_alpha=1.0), texts),
    Case("text-binary", TextClassifier("multinomial", binary=True), texts),
    Case("text-bernoulli", TextClassifier("bernoulli"), texts),
    Case("text-complement", TextClassifier("complement"), texts),
    Case("text-declared", TextClassifier("bernoulli", vocabulary=["w1", "w2", "w4", "w7", "never"]), texts),
    Case("text-hashed", TextClassifier("multinomial", ngrams=2, hash_slots=50), texts),
    Case("gaussian", GaussianNB(), numbers),
    Case("gaussian-gaps", GaussianNB(), gappy_numbers),
    Case("gda", GDA(), numbers),
    Case("gda-gaps", GDA(shrinkage=2.0), gappy_numbers),
    Case("qda", GDA("per_class"), numbers),
    Case("qda-shrunk", GDA("per_class", shrinkage=3.0), numbers),
    Case("qda-gaps", GDA("per_class"), gappy_numbers),
    Case("lda-shrunk", LinearDiscriminantAnalysis("lsqr", shrinkage="auto"), numbers),
    Case("multinomial", MultinomialNB(), sparse_counts),
    Case("multinomial-dense", MultinomialNB(alpha=np.arange(1, 10) / 4), counts),
    Case("bernoulli", BernoulliNB(), sparse_counts),
    Case("bernoulli-gaps", BernoulliNB(binarize=1.0), gappy_counts),
    Case("complement", ComplementNB(), sparse_counts),
    Case("complement-norm", ComplementNB(norm=True), counts),
    Case("categorical", CategoricalNB(), codes),
    Case("table-auto", TableClassifier({"note": "text"}), table),
    Case(
        "table-qda",
        TableClassifier({"note": "text"}, model="qda", shrinkage=1.0, bins={"b": [-1, 0, 1]}),
        table,
    ),
    Case("custom-part", word_length_classifier(), texts),
    Case("table-categorical", TableClassifier({"note": "identifier"}, model="categorical"), table),
]


def each_case(cases=CASES):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


def rows_of(X, rows):
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]


def assert_same(first, second, X, tolerance=1e-9):
    assert first.classes_.tolist() == second.classes_.tolist()
    np.testing.assert_allclose(first.class_count_, second.class_count_, rtol=1e-12)
    np.testing.assert_allclose(
        first.predict_log_proba(X), second.predict_log_proba(X), rtol=tolerance, atol=tolerance
    )
