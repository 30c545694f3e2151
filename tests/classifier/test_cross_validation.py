import numpy as np
import pytest
from cases import CASES, each_case, rows_of
from sklearn.base import clone
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    ShuffleSplit,
    StratifiedKFold,
    TimeSeriesSplit,
)

from tallybayes import GDA, GaussianNB, MultinomialNB, TableClassifier, TextClassifier, cross_val_proba
from tallybayes.models.cholesky import Cholesky


def brute_force(blank, X, y, splits, weights=None):
    classes, weights = np.unique(y), np.ones(len(y)) if weights is None else weights
    sums, times = np.zeros((len(y), len(classes))), np.zeros(len(y))
    for train, test in splits:
        model = clone(blank).fit(rows_of(X, train), y[train], weights[train])
        sums[np.ix_(test, classes.searchsorted(model.classes_))] += model.predict_proba(rows_of(X, test))
        times[test] += 1
    return sums / np.where(times > 0, times, np.nan)[:, None]


def with_a_lone_class(case, rows):
    X, y = case.data(rows)
    y[rows // 2] = "auk"
    return X, y


@each_case()
@pytest.mark.parametrize(
    "splitter",
    [
        KFold(4, shuffle=True, random_state=0),
        ShuffleSplit(3, test_size=0.3, train_size=0.6, random_state=0),
        TimeSeriesSplit(2),
        LeaveOneOut(),
    ],
    ids=lambda splitter: type(splitter).__name__,
)
def test_fixed_settings_equal_refitting(case, splitter):
    X, y = with_a_lone_class(case, 60)
    blank = clone(case.model).fit(X, y).blank()
    expected = brute_force(blank, X, y, splitter.split(y))
    np.testing.assert_allclose(cross_val_proba(blank, X, y, cv=splitter), expected, atol=1e-8)


@each_case()
def test_leave_one_out_of_weighted_rows_equals_refitting(case):
    X, y = case.data(45)
    weights = np.random.default_rng(0).choice([0.5, 1, 3], len(y))
    blank = clone(case.model).fit(X, y).blank()
    expected = brute_force(blank, X, y, LeaveOneOut().split(y), weights)
    np.testing.assert_allclose(
        cross_val_proba(blank, X, y, "loo", sample_weight=weights), expected, atol=1e-8
    )


@each_case(
    [case for case in CASES if case.name in ("text-auto", "table-auto", "qda-shrunk", "text-bernoulli")]
)
@pytest.mark.parametrize("cv", [3, "loo"])
def test_an_untuned_model_is_tuned_inside_each_fold(case, cv):
    X, y = case.data(36)
    splits = (LeaveOneOut() if cv == "loo" else StratifiedKFold(cv)).split(y, y)
    np.testing.assert_allclose(
        cross_val_proba(case.model, X, y, cv), brute_force(case.model, X, y, splits), atol=1e-8
    )


@pytest.mark.parametrize("cv", [5, "loo"])
def test_random_labels_are_not_predicted(cv):
    X, _ = CASES[0].data(600)
    y = np.random.default_rng(1).integers(2, size=600)
    probabilities = cross_val_proba(TextClassifier(), X, y, cv)
    assert abs((probabilities.argmax(axis=1) == y).mean() - 0.5) < 0.07


@pytest.mark.parametrize("model", [GaussianNB(), GDA(), GDA("per_class")], ids=repr)
@pytest.mark.parametrize("cv", [KFold(5), LeaveOneOut()], ids=["folds", "loo"])
def test_outliers_and_degenerate_columns_still_equal_refitting(model, cv):
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    X = rng.normal(size=(40, 5)) + y[:, None]
    X[:, 2] = 0
    X[7, 2] = 1  # constant but for one row
    X[:, 3] *= y  # constant in one class
    X[:, 4] = X[:, 1]
    X[11, 0] = 1e10
    np.testing.assert_allclose(
        cross_val_proba(model, X, y, cv), brute_force(model, X, y, cv.split(y)), atol=1e-5
    )


def test_groups_and_given_priors():
    X, y = next(case for case in CASES if case.name == "multinomial").data()
    groups, model = np.arange(len(y)) // 7, MultinomialNB(class_prior=[0.6, 0.3, 0.1])
    expected = brute_force(model, X, y, GroupKFold(3).split(X, y, groups))
    np.testing.assert_allclose(
        cross_val_proba(model, X, y, GroupKFold(3), groups=groups), expected, atol=1e-12
    )


@pytest.mark.parametrize("cv", [5, "loo"])
def test_groups_stay_whole(cv):
    rng, groups = np.random.default_rng(0), np.arange(240) // 4
    X, y = [f"w{group}" for group in groups], rng.integers(2, size=60)[groups]
    model = TextClassifier("multinomial", alpha=0.01)
    assert (cross_val_proba(model, X, y, cv="loo").argmax(axis=1) == y).all()
    assert cross_val_proba(model, X, y, cv=cv, groups=groups).max() < 0.7


def test_missing_numbers_do_not_make_leave_one_out_solve_the_random_features_for_each_row(monkeypatch):
    X, y = next(case for case in CASES if case.name == "table-auto").data()
    assert X.a.isna().any()
    blank = TableClassifier().fit(X, y).blank()
    factored = []
    factor = Cholesky.__init__
    monkeypatch.setattr(Cholesky, "__init__", lambda *given: factored.append(1) or factor(*given))
    cross_val_proba(blank, X, y, "loo")
    assert len(factored) < len(y) / 10
