import numpy as np
import pandas as pd
import pytest
from cases import gappy_numbers, numbers
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.base import clone

from tallybayes import GDA, GaussianNB
from tallybayes.errors import TallyError

RNG = np.random.default_rng(0)
Y = RNG.integers(3, size=200)
X = numbers(RNG, Y)
each_gaussian = pytest.mark.parametrize(
    "model", [GaussianNB(), GDA(), GDA("per_class"), GDA("per_class", 5.0)], ids=repr
)


def parameters(model):
    if isinstance(model, GaussianNB):
        return model.theta_, np.array([np.diag(row) for row in model.var_])
    return model.means_, np.broadcast_to(
        model.covariance_, (len(model.classes_), *model.covariance_.shape[-2:])
    )


@each_gaussian
def test_missing_cells_are_marginalised_as_scipy_would(model):
    model = clone(model).fit(X, Y)
    queries = np.where(RNG.random((40, 4)) < 0.35, np.nan, X[:40])
    queries[0] = np.nan
    for query, found in zip(queries[1:], model.class_log_likelihood(queries)[1:], strict=True):
        if (seen := query == query).any():
            normals = [
                multivariate_normal(mean[seen], matrix[seen][:, seen])
                for mean, matrix in zip(*parameters(model), strict=True)
            ]
            assert_allclose(found, [normal.logpdf(query[seen]) for normal in normals], atol=1e-9)
    joint = model.class_log_likelihood(queries) + model.class_log_prior_
    assert_allclose(model.predict_joint_log_proba(queries), joint)
    assert_allclose(
        model.predict_log_proba(queries), joint - model.score_samples(queries)[:, None], atol=1e-9
    )
    assert_allclose(model.predict_proba(queries[:1])[0], model.class_prior_)


def test_training_uses_every_observed_cell():
    gappy = gappy_numbers(RNG, Y)
    model, frame = GDA("per_class").fit(gappy, Y), pd.DataFrame(gappy[Y == 0])
    assert model.class_count_.sum() == len(Y)
    assert_allclose(model.means_[0], frame.mean())
    pairs = frame.notna().astype(int).T @ frame.notna().astype(int)
    assert_allclose(model.covariance_[0], frame.cov() * (pairs - 1) / pairs)


def test_an_indefinite_pairwise_covariance_is_repaired():
    t, gap = RNG.normal(size=30), np.full(30, np.nan)
    rows = np.vstack([np.c_[t, t, gap], np.c_[gap, t, t], np.c_[t, gap, -t]])
    assert np.linalg.eigvalsh(GDA().fit(rows, np.zeros(90, int)).covariance_).min() > 0.1


@each_gaussian
def test_no_answer_depends_on_units_or_offsets(model):
    grid = np.round(X * 1024) / 1024  # exactly representable beside 1e9
    moved = grid * [1e-9, 1e9, 1, -3] + [0, 0, 1e9, 7]
    streamed = clone(model)
    for rows in np.array_split(np.arange(len(Y)), 7):
        streamed.partial_fit(moved[rows], Y[rows])
    assert_allclose(streamed.predict_proba(moved), clone(model).fit(grid, Y).predict_proba(grid), atol=1e-6)


@each_gaussian
def test_a_forget_that_would_lose_precision_is_refused(model):
    outlier = np.array([[0, 1e10, 0, 0]])
    model = clone(model).fit(X, Y).partial_fit(outlier, [0])
    with pytest.raises(TallyError, match=r"column 'x1'.*precision"):
        model.forget(outlier, [0])
    assert model.class_count_.sum() == len(Y) + 1


@each_gaussian
@pytest.mark.parametrize("trouble", ["constant", "duplicate", "lone class", "wide", "unobserved"])
def test_degenerate_data_gives_sensible_answers(model, trouble):
    rows, y = X + 4 * Y[:, None], Y.copy()
    if trouble == "lone class":
        y[0], rows[0] = 3, -30
    elif trouble == "wide":
        rows, y = RNG.normal(size=(200, 150)) + 2 * Y[:, None], Y
    else:
        rows = np.c_[
            rows,
            {"constant": np.full(200, 0.1), "duplicate": rows[:, 0], "unobserved": np.full(200, np.nan)}[
                trouble
            ],
        ]
    model = clone(model).fit(rows[:60], y[:60])
    assert np.isfinite(model.score_samples(rows)).all()
    assert model.score(rows[60:], y[60:]) > 0.9
    assert model.predict(rows[:1]) == y[0]


@each_gaussian
def test_refitting_on_samples_recovers_the_parameters(model):
    model = clone(model).fit(X, Y)
    again = clone(model).fit(*model.sample(200_000, random_state=0))
    for found, expected in zip(parameters(again), parameters(model), strict=True):
        assert_allclose(found, expected, atol=0.12)
    assert_allclose(again.class_prior_, model.class_prior_, atol=0.01)
    assert set(model.sample(20, 0, label=2)[1]) == {2}


@each_gaussian
def test_a_model_of_one_class_finds_novelties(model):
    model = clone(model).fit(X[Y == 0], Y[Y == 0])
    assert model.is_novel(X[Y == 0]).mean() < 0.06
    assert model.is_novel(X[:5] + 20).all()


@each_gaussian
@pytest.mark.parametrize("value", [np.inf, -np.inf, 1e200])
def test_a_value_that_cannot_be_used_names_its_column(model, value):
    good = pd.DataFrame(X, columns=list("abcd"))
    bad = good.copy()
    bad.loc[3, "c"], bad.loc[3, "a"] = value, np.nan
    for use in (lambda: clone(model).fit(bad, Y), lambda: clone(model).fit(good, Y).predict(bad)):
        with pytest.raises(ValueError, match="column 'c' contains"):
            use()


def test_shrinkage_is_imagined_rows_with_the_pooled_variances():
    target, own = np.diag(np.diag(GDA().fit(X, Y).covariance_)), X[Y == 0]
    expected = (len(own) * np.cov(own.T, ddof=0) + 5 * target) / (len(own) + 5)
    assert_allclose(GDA("per_class", 5).fit(X, Y).covariance_[0], expected)


def test_a_column_contributes_its_share_of_the_distance():
    model = GDA("per_class").fit(X, Y)
    found = model.explain(X[:1], 0, 1)[0].contributions
    shares = [
        -(X[0] - mean) * np.linalg.solve(matrix, X[0] - mean) / 2
        for mean, matrix in zip(*parameters(model), strict=True)
    ]
    assert_allclose([found[f"x{column}"] for column in range(4)], shares[0] - shares[1])
    log_dets = np.linalg.slogdet(model.covariance_)[1]
    assert_allclose(found["(determinant)"], (log_dets[1] - log_dets[0]) / 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"priors": [0.5, 0.5, 0.5]}, "sum to 1"),
        ({"priors": [0.5, 0.5]}, "Number of priors"),
        ({"priors": {0: 0.5, 1: 0.5}}, "none for the class 2"),
        ({"shrinkage": -1}, "shrinkage"),
        ({"covariance": "full"}, "covariance"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        GDA(**arguments).fit(X, Y)


def test_abstaining():
    model = GDA().fit(X, Y)
    sure = model.predict_proba(X).max(axis=1) >= 0.8
    assert 0 < sure.sum() < len(Y)
    assert model.predict(X, min_probability=0.8).tolist() == np.where(sure, model.predict(X), None).tolist()
