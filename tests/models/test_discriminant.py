"""The shared-covariance discriminant over long vectors, against its formula and against refitting."""

import pickle

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from tallybayes.encoders.vectors import DenseVectors
from tallybayes.models.base import LeftOut
from tallybayes.models.cholesky import Cholesky
from tallybayes.models.discriminant import DiscriminantLikelihood

WIDTH = 70


def rows(kind, count=60, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=count).astype(np.int32)
    x = rng.normal(size=(count, WIDTH)) + (np.arange(WIDTH) % 3 == y[:, None]) + 2
    if kind == "sparse":
        x *= rng.random(x.shape) < 0.06
    return x if kind == "floats" else np.rint(20 * x).clip(-127, 127).astype(np.int8), y


def tally_of(likelihood, x, y, weights=None, classes=3):
    tally = likelihood.new_tally()
    tally.renumber(np.zeros(0, np.int32), classes)
    tally.add(likelihood.count(DenseVectors(x), y, np.ones(len(y)) if weights is None else weights, classes))
    return tally


def scores(likelihood, tally, x):
    return likelihood.scorer(tally, (1.0,) * likelihood.view_count).view_log_likelihoods(DenseVectors(x))


def test_cholesky_solves_and_inverts():
    root = np.random.default_rng(0).normal(size=(150, 200))
    matrix = root @ root.T
    cholesky = Cholesky(matrix.copy())
    np.testing.assert_allclose(cholesky.solve(root), np.linalg.solve(matrix, root), atol=1e-12)
    np.testing.assert_allclose(cholesky.inverse(), np.linalg.inv(matrix), atol=1e-12)


@pytest.mark.parametrize("kind", ["floats", "whole", "sparse"])
def test_a_score_is_the_tempered_ratio_against_the_rest(kind):
    x, y = rows(kind)
    likelihood = DiscriminantLikelihood(WIDTH, (30.0,))
    found = scores(likelihood, tally_of(likelihood, x, y), x)[:, 0]
    residuals = x - np.array([x[y == label].mean(axis=0) for label in range(3)])[y]
    covariance = (residuals.T @ residuals + 30 * np.eye(WIDTH)) / len(y)
    for label in range(3):
        own = x[y == label].mean(axis=0)
        rest = x[y != label].mean(axis=0)
        direction = np.linalg.solve(covariance, own - rest)
        expected = (x - (own + rest) / 2) @ direction * 15 / ((own - rest) @ direction + 5)
        np.testing.assert_allclose(found[:, label], expected * x.any(axis=1), atol=1e-9)


def test_a_joint_score_is_the_textbook_s_tempered():
    x, y = rows("floats", 300)
    likelihood = DiscriminantLikelihood(WIDTH, (), joint_ridges=(1e-9,))
    found = scores(likelihood, tally_of(likelihood, x, y), x)[:, 0]
    textbook = LinearDiscriminantAnalysis(priors=[1 / 3] * 3).fit(x, y).decision_function(x)
    ratios = (found[:, 1:] - found[:, :1]) / (textbook[:, 1:] - textbook[:, :1])
    assert 0 < ratios[0, 0] < 1
    np.testing.assert_allclose(ratios, ratios[0, 0], rtol=1e-6)


@pytest.mark.parametrize("share", [1.0, 0.5])
@pytest.mark.parametrize("kind", ["floats", "whole", "sparse"])
def test_leaving_out_equals_refitting(kind, share):
    x, y = rows(kind, 30)
    y[0] = 3  # a class of one row
    weights = np.random.default_rng(1).choice([1, 2, 0.7], len(y))
    likelihood = DiscriminantLikelihood(WIDTH, (30.0, 3000.0), share=share, joint_ridges=(30.0,))
    scorer = likelihood.scorer(tally_of(likelihood, x, y, weights, 4), (1.0, 1.0, 1.0))
    taken = weights * np.resize([1, 1, 0.5, 0], len(y))
    found, inexact = scorer.left_out(DenseVectors(x), LeftOut(y, taken), True)
    assert not inexact.any()
    for row in range(len(y)):
        rest = tally_of(likelihood, x, y, weights - taken * (np.arange(len(y)) == row), 4)
        np.testing.assert_allclose(found[row], scores(likelihood, rest, x[[row]])[0], atol=1e-7)


@pytest.mark.parametrize("kind", ["whole", "sparse"])
def test_forgotten_rows_leave_not_a_bit(kind):
    x, y = rows(kind, 3000)
    likelihood = DiscriminantLikelihood(WIDTH, (30.0,))
    tally = tally_of(likelihood, x, y)
    tally.prepare_subtraction(tally_of(likelihood, x[40:], y[40:]).snapshot())()
    fresh = tally_of(likelihood, x[:40], y[:40]).snapshot().to_arrays()
    for name, array in tally.snapshot().to_arrays().items():
        assert array.tobytes() == fresh[name].tobytes()


def test_small_updates_reuse_one_factor_and_equal_a_fresh_solution(monkeypatch):
    x, y = rows("whole", 90)
    y[75:78] = 3  # a new class
    weights = np.random.default_rng(0).choice([1, 3, 0.4], len(y))
    likelihood = DiscriminantLikelihood(WIDTH, (30.0,))
    ends = [71, 72, 77, 78, 90]
    expected = [
        scores(likelihood, tally_of(likelihood, x[:end], y[:end], weights[:end], 4), x) for end in ends
    ]
    tally = tally_of(likelihood, x[:70], y[:70], weights[:70])
    scores(likelihood, tally, x)
    monkeypatch.setattr("tallybayes.models.ridge.Cholesky", None)
    tally.renumber(np.arange(3), 4)
    for start, end, fresh in zip([70, *ends], ends, expected, strict=False):
        tally.add(likelihood.count(DenseVectors(x[start:end]), y[start:end], weights[start:end], 4))
        np.testing.assert_allclose(scores(likelihood, tally, x), fresh, atol=1e-8)


def test_a_pickle_holds_no_row():
    x, y = rows("whole", 9)
    assert x[0].tobytes() not in pickle.dumps(tally_of(DiscriminantLikelihood(WIDTH, (30.0,)), x, y))


def test_a_share_counts_the_same_rows_in_any_chunks():
    x, y = rows("whole", 2000)
    likelihood = DiscriminantLikelihood(WIDTH, (30.0,), share=0.25)
    whole = tally_of(likelihood, x, y)
    assert 400 < whole.snapshot().weights.sum() < 600
    pieces = tally_of(likelihood, x[1999:], y[1999:])
    for piece in np.array_split(np.arange(1999), 30):
        pieces.add(tally_of(likelihood, x[piece], y[piece]).snapshot())
    np.testing.assert_array_equal(scores(likelihood, pieces, x), scores(likelihood, whole, x))


def test_forgetting_rows_that_were_never_learnt_still_gives_finite_scores():
    x, y = rows("whole")
    likelihood = DiscriminantLikelihood(WIDTH, (1.0,))
    tally = tally_of(likelihood, x, y)
    tally.prepare_subtraction(tally_of(likelihood, *rows("whole", 9, seed=1)).snapshot())()
    assert np.isfinite(scores(likelihood, tally, x)).all()


def test_leaving_one_out_of_many_rows_is_right_to_six_digits():
    x, y = rows("whole", 600)
    x[0] = 127  # a row of great leverage
    likelihood = DiscriminantLikelihood(WIDTH, (300.0,), joint_ridges=(300.0,))
    scorer = likelihood.scorer(tally_of(likelihood, x, y), (1.0, 1.0))
    found, _ = scorer.left_out(DenseVectors(x), LeftOut(y, np.ones(600)), True)
    for row in range(5):
        rest = tally_of(likelihood, np.delete(x, row, axis=0), np.delete(y, row))
        np.testing.assert_allclose(found[row], scores(likelihood, rest, x[row : row + 1])[0], atol=1e-5)
