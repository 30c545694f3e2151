"""A multi-label model is one against the rest, and adds and subtracts."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from cases import CASES, each_case, rows_of
from scipy import sparse
from sklearn import naive_bayes
from sklearn.base import clone
from sklearn.model_selection import KFold
from sklearn.multiclass import OneVsRestClassifier

from tallybayes import GaussianNB, MultiLabelClassifier, TextClassifier, cross_val_proba, load
from tallybayes.errors import DataError, TallyBayesError, TallyError

BY_NAME = {case.name: case for case in CASES}
NAMES = "text-auto text-multinomial text-bernoulli text-hashed gaussian gda-gaps multinomial categorical table-auto"
SOME = [BY_NAME[name] for name in NAMES.split()]
LABELS = ["ant", "bee", "cat", "extra"]


def data(case):
    """Each row has its class four times in five, and perhaps one more label."""
    X, y = case.data()
    rng = np.random.default_rng(1)
    marks = np.column_stack([y[:, None] == LABELS[:3], rng.random(len(y)) < 0.3])
    marks[rng.random(len(y)) < 0.2, :3] = False
    return X, np.fromiter(([LABELS[at] for at in row.nonzero()[0]] for row in marks), object), marks


def assert_same(first, second, X):
    assert first.classes_.tolist() == second.classes_.tolist()
    np.testing.assert_allclose(first.decision_function(X), second.decision_function(X), rtol=1e-7, atol=1e-7)
    assert first.predict(X) == second.predict(X)


@each_case(
    [
        BY_NAME[name]
        for name in [
            "text-multinomial",
            "text-binary",
            "text-bernoulli",
            "text-declared",
            "text-hashed",
            "qda",
            "multinomial",
            "bernoulli-gaps",
            "categorical",
        ]
    ]
)
def test_a_named_model_equals_one_model_for_each_label(case):
    X, y, marks = data(case)
    new = case.data(seed=5)[0]
    alone = [clone(case.model).fit(X, column).predict_log_proba(new) for column in marks.T]
    expected = np.column_stack([logs[:, 1] - logs[:, 0] for logs in alone])
    model = MultiLabelClassifier(case.model).fit(X, y)
    np.testing.assert_allclose(model.decision_function(new), expected, rtol=1e-6, atol=1e-6)
    np.testing.assert_array_equal(model.predict_indicators(new), expected > 0)


@pytest.mark.parametrize(
    ("name", "peer"),
    [("gaussian", "GaussianNB"), ("multinomial", "MultinomialNB"), ("bernoulli", "BernoulliNB")],
)
def test_it_equals_scikit_learns_one_against_the_rest(name, peer):
    X, _, marks = data(BY_NAME[name])
    ours = MultiLabelClassifier(BY_NAME[name].model).fit(X, marks)
    theirs = OneVsRestClassifier(getattr(naive_bayes, peer)()).fit(X, marks)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)


@each_case(SOME)
def test_batches_merging_forgetting_weights_and_files_agree_with_one_fit(case, tmp_path):
    X, y, _ = data(case)
    model = MultiLabelClassifier(case.model).fit(X, y)
    first = rows_of(X, slice(0, 60)), y[:60]
    second = rows_of(X, slice(60, 90)), y[60:]
    streamed = model.blank()
    for start in range(0, 90, 7):
        streamed.partial_fit(rows_of(X, slice(start, start + 7)), y[start : start + 7])
    assert_same(streamed, model, X)
    assert_same(model.blank().fit(*second).merge(model.blank().fit(*first)), model, X)
    assert_same(model.blank().fit(X, y, 2.0), model.merge(model), X)
    model.save(tmp_path / "m")
    assert_same(pickle.loads(pickle.dumps(model)), model, X)
    assert_same(load(tmp_path / "m"), model, X)
    assert_same(load(tmp_path / "m").forget(*second), model.blank().fit(*first), X)


@each_case(SOME)
def test_an_explanation_adds_up_to_the_log_odds(case):
    X, y, _ = data(case)
    model = MultiLabelClassifier(case.model).fit(X, y)
    log_odds = model.decision_function(X)
    np.testing.assert_allclose([each.log_odds for each in model.explain(X)], log_odds.max(axis=1), atol=1e-7)
    np.testing.assert_allclose([each.log_odds for each in model.explain(X, "bee")], log_odds[:, 1], atol=1e-7)


@each_case(SOME[:2])
def test_cross_validation_equals_refitting(case):
    X, y, _ = data(case)
    model = MultiLabelClassifier(case.model)
    expected = clone(model).fit(X[30:], y[30:]).predict_proba(X[:30])
    np.testing.assert_allclose(cross_val_proba(model, X, y, KFold(3))[:30], expected)


def test_every_form_of_labels_gives_one_model():
    X, y, marks = data(SOME[1])
    model = MultiLabelClassifier(SOME[1].model)
    expected = model.fit(X, y).predict_proba(X)
    named = list(map(set, y)), pd.Series(y), pa.array(list(y)), [[*row, *row] for row in y]
    for form in (*named, pd.DataFrame(marks, columns=LABELS)):
        np.testing.assert_allclose(model.fit(X, form).predict_proba(X), expected)
        assert model.classes_.tolist() == LABELS
    for form in (
        marks,
        marks.astype(int).tolist(),
        sparse.csr_array(marks),
        [row.nonzero()[0] for row in marks],
    ):
        np.testing.assert_allclose(model.fit(X, form).predict_proba(X), expected)
        assert model.classes_.tolist() == [0, 1, 2, 3]


def test_a_column_that_no_row_has_is_impossible_and_one_that_all_have_is_certain():
    X, _, marks = data(SOME[0])
    marks[:, 2:] = [False, True]
    for case in SOME[:2]:
        probabilities = MultiLabelClassifier(case.model).fit(X, marks).predict_proba(X)
        assert (probabilities[:, 2:] == [0, 1]).all()
        assert ((probabilities[:, :2] > 0) & (probabilities[:, :2] < 1)).all()


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a|b", "c"], "row 0 has 'a|b'"),
        ([["a"], None], "row 1 has None"),
        ([["a"], [None]], "row 1 has None among"),
        ([["a"], [1]], "mix strings and numbers"),
        ([["a"], [["b"]]], "lists within"),
        ([["a"]], "2 rows, but 1"),
        ([[], []], "none of the rows has a label"),
        (np.array([[0, 2], [1, 0]]), "2 in row 0, column 1"),
    ],
)
def test_bad_labels_are_refused(y, message):
    with pytest.raises(DataError, match=message):
        MultiLabelClassifier(TextClassifier()).fit(["x", "y"], y)


@pytest.mark.parametrize("inner", [TextClassifier("complement"), TextClassifier(priors=[0.5, 0.5]), "text"])
def test_models_that_cannot_be_wrapped_say_so(inner):
    with pytest.raises(TallyBayesError, match=r"several|wraps"):
        MultiLabelClassifier(inner).fit(["x", "y"], [["a"], ["b"]])


@pytest.mark.parametrize("y", [[["a", "b"], ["c"]], [["a", "b"], ["a", "c"]], [{"a"}, {"b"}]])
def test_a_model_of_one_label_points_to_this_one(y):
    with pytest.raises(DataError, match="MultiLabelClassifier"):
        TextClassifier().fit(["x", "y"], y)


@pytest.mark.parametrize("labels", [["a"], [], ["a", "b", "c"]])
def test_a_row_is_forgotten_only_with_all_its_labels(labels):
    X = ["wheat ship", "wheat", "ship", "oil", "hello"]
    model = MultiLabelClassifier(TextClassifier()).fit(X, [["a", "b"], ["a"], ["b"], ["c"], []])
    before = model.decision_function(X)
    with pytest.raises(TallyError):
        model.forget(X[:1], [labels])
    np.testing.assert_array_equal(model.decision_function(X), before)


def test_a_label_whose_rows_dwarf_the_others_is_still_scored():
    rng = np.random.default_rng(0)
    is_huge = np.arange(200) % 4 == 0
    X = rng.normal(size=(200, 2)) + np.where(is_huge, rng.uniform(1e8, 1e9, 200), 0)[:, None]
    y = np.column_stack([is_huge, ~is_huge])
    assert MultiLabelClassifier(GaussianNB()).fit(X, y).score(X, y) > 0.95


def test_memory_follows_the_pairs_of_term_and_label():
    import tracemalloc

    X = [" ".join(f"w{row}x{word}" for word in range(20)) for row in range(2000)]
    y = [[row % 1000, (row + 1) % 1000] for row in range(2000)]
    MultiLabelClassifier(TextClassifier("multinomial")).fit(X, y).predict(X[:5])  # compiles
    tracemalloc.start()
    predicted = MultiLabelClassifier(TextClassifier("multinomial", alpha=0.01)).fit(X, y).predict(X[:5])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert predicted == y[:5]
    assert peak < 40_000 * 1000 * 8 / 10  # a tenth of a dense table
