"""The default's shared blend and thresholds, on data of awkward shapes."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from tallybayes import MultiLabelClassifier, TableClassifier, TextClassifier, load
from tallybayes.multilabel.evaluation import SetEvaluation
from tallybayes.multilabel.sets import labelled_with_sets


def tagged(rows, seed, labels=30):
    """Texts whose labels are ever rarer. A label puts a few of its own words among common ones."""
    rng = np.random.default_rng(seed)
    marks = rng.random((rows, labels)) < 0.4 / np.arange(1, labels + 1)
    texts = [
        " ".join(
            [f"w{min(word, 500)}" for word in rng.zipf(1.3, 15)]
            + [
                f"t{label}x{word}"
                for label in row.nonzero()[0]
                for word in rng.integers(8, size=rng.poisson(2.5))
            ]
            + [f"t{rng.integers(labels)}x{rng.integers(8)}"]
        )
        for row in marks
    ]
    return texts, marks


def measured(rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {"a": rng.normal(size=rows), "b": rng.normal(size=rows), "c": rng.choice(list("xyz"), rows)}
    )
    noise = rng.normal(size=rows) / 4
    return X, np.column_stack([X.a + noise > 0.5, X.b.abs() + noise > 1, (X.c == "x") & (X.a + X.b > 0)])


@pytest.mark.parametrize(
    ("inner", "make", "least"), [(TextClassifier(), tagged, 0.75), (TableClassifier(), measured, 0.8)]
)
def test_tuning_beats_the_defaults_and_is_calibrated_and_honest(inner, make, least):
    X, y = make(1000, 0)
    test = make(2000, 1)
    model = MultiLabelClassifier(inner).fit(X, y)
    untuned = MultiLabelClassifier(inner).fit(X[:5], y[:5]).blank().fit(X, y)
    assert untuned.estimate_ is None
    assert model.score(*test) > max(least, untuned.score(*test))
    assert model.estimate_.micro_f1 == pytest.approx(model.score(*test), abs=0.05)
    assert model.predict_proba(test[0]).sum() == pytest.approx(test[1].sum(), rel=0.15)


@pytest.mark.parametrize("copies", [1, 3])
def test_random_labels_get_their_priors_even_if_rows_repeat(copies):
    X, y = tagged(300, 0, labels=6)
    y = np.random.default_rng(0).permutation(y)
    model = MultiLabelClassifier(TextClassifier()).fit(
        [f"{x} n{copy}" for copy in range(copies) for x in X], np.tile(y, (copies, 1))
    )
    assert np.abs(model.predict_proba(tagged(300, 1, labels=6)[0]) - y.mean(axis=0)).mean() < 0.04
    assert model.estimate_.micro_f1 < 0.5


def test_a_row_gets_no_label_only_if_training_rows_had_none():
    X, y = tagged(400, 0, labels=5)
    some = y.any(axis=1)
    model = MultiLabelClassifier(TextClassifier()).fit(np.array(X)[some], y[some])
    assert min(map(len, model.predict(X))) == 1
    assert model.predict(X[:3], threshold=1.0) == [[], [], []]
    assert 0 not in np.concatenate(model.predict(X, threshold={0: 1.0}))
    assert min(map(len, model.partial_fit(np.array(X)[~some], y[~some]).predict(X))) == 0


def test_a_small_start_and_many_updates_come_near_a_fresh_fit(tmp_path):
    X, y = tagged(1000, 2)
    y = [row.nonzero()[0].tolist() for row in y]  # so that labels arrive as they are met
    test = tagged(2000, 3)
    model = MultiLabelClassifier(TextClassifier()).fit(X[:8], y[:8])
    for start in range(8, 1000, 32):
        if start % 128 == 8:  # scores that wait for retuning are kept in the file
            model.save(tmp_path / "m")
            model = load(tmp_path / "m")
        model.partial_fit(X[start : start + 32], y[start : start + 32])
    assert model.score(*test) > MultiLabelClassifier(TextClassifier()).fit(X, y).score(*test) - 0.03
    np.testing.assert_allclose(model.predict_proba(X), model.blank().fit(X, y).predict_proba(X), atol=1e-6)
    thresholds = model._model.settings
    assert model.partial_fit(*test, retune=False)._model.settings == thresholds
    assert model.estimate_ is None


def test_the_measures_equal_scikit_learns():
    X, y = tagged(600, 0, labels=8)
    model = MultiLabelClassifier(TextClassifier()).fit(X[:300], y[:300, :7])  # the last label is never learnt
    result = SetEvaluation(model._model).of([labelled_with_sets(X[300:], y[300:])])
    given = np.pad(model.predict_indicators(X[300:]), ((0, 0), (0, 1)))
    for mean in ("micro", "macro"):
        assert result[f"{mean}_f1"] == pytest.approx(f1_score(y[300:], given, average=mean))
    assert result["exact_match"] == (given == y[300:]).all(axis=1).mean()
    top = model.predict_top(X[300:], 3)[0]
    assert result["precision_at_k"]["3"] == pytest.approx(np.take_along_axis(y[300:], top, axis=1).mean())
    assert result["unknown_classes"] == ["7"]


def test_a_keyword_counts_the_same_in_a_text_of_any_length_and_tuning_uses_it():
    model = (
        MultiLabelClassifier(TextClassifier())
        .fit(["tin", "oil", "oil", "the"], [["a"], ["b"], [], []])
        ._model
    )
    of_words = model.keyword_views.argmax()
    # Each label has a quarter of all terms. All of "tin" is a's, and half of "oil" is b's.
    a, b = (np.array([1 / 1.2, 1 / 2.2]) - 0.25) / 0.75 - 0.05
    keywords = model.view_ratios(["tin", "tin oil " + "the " * 50, "the"])[:, of_words]
    np.testing.assert_allclose(keywords, [[a, 0], [a, b], [0, 0]])
    assert MultiLabelClassifier(TextClassifier()).fit(*tagged(500, 0))._model.settings.keyword_weights[0] > 0
