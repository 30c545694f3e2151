"""Inference against brute force, and against hmmlearn."""

import itertools

import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM, GaussianHMM
from scipy.special import softmax

from tallybayes import GDA, CategoricalNB, GaussianNB, SequenceClassifier
from tallybayes.sequences import chain


def every_path(scores, links, ends=True):
    """Each path, its probability, and each row's marginals."""
    rows, classes = scores.shape
    paths = np.array(list(itertools.product(range(classes), repeat=rows)))
    totals = scores[np.arange(rows), paths].sum(axis=1) + links[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    chances = softmax(totals + links[-1, paths[:, 0]] + ends * links[paths[:, -1], -1])
    return paths, chances, np.array([np.bincount(column, chances, classes) for column in paths.T])


@pytest.mark.parametrize("scale", [1.0, 30.0, 1e5])
def test_paths_marginals_and_filtering_equal_brute_force(scale):
    rng = np.random.default_rng(0)
    bounds = np.array([0, 1, 7, 9, 14])
    scores = rng.normal(size=(14, 3)) * scale
    scores[3, 1] = -np.inf
    links = rng.normal(size=(4, 4)) * min(scale, 20)
    path = chain.best_path(scores, bounds, links)
    marginals = chain.marginals(scores, bounds, links)
    filtered = chain.filtered(scores, bounds, links)
    by_context = softmax(scores + sum(chain.context(scores, bounds, links)), axis=1)
    for start, end in itertools.pairwise(bounds):
        paths, chances, expected = every_path(scores[start:end], links)
        assert path[start:end].tolist() == paths[chances.argmax()].tolist()
        np.testing.assert_allclose(marginals[start:end], expected, atol=1e-9)
        np.testing.assert_allclose(by_context[start:end], expected, atol=1e-9)
        so_far = [every_path(scores[start : row + 1], links, ends=False)[2][-1] for row in range(start, end)]
        np.testing.assert_allclose(filtered[start:end], so_far, atol=1e-9)


def test_threads_take_whole_sequences(monkeypatch):
    rng = np.random.default_rng(1)
    problem = rng.normal(size=(500, 3)), np.array([0, 3, 200, 201, 420, 500]), rng.normal(size=(4, 4))
    whole = chain.best_path(*problem), chain.marginals(*problem)
    monkeypatch.setattr(chain, "_CHUNK_STEPS", 16 * 50)
    np.testing.assert_array_equal(chain.best_path(*problem), whole[0])
    np.testing.assert_array_equal(chain.marginals(*problem), whole[1])


def readings(rows, seed=0):
    rng = np.random.default_rng(seed)
    y = np.cumsum(rng.random(rows) < 0.2) % 3
    return rng.normal(size=(rows, 2)) * (1 + y[:, None] / 2) + y[:, None], y


def with_transitions_of(model, peer):
    peer.startprob_ = model.startprob_
    peer.transmat_ = model.transmat_
    return peer


@pytest.mark.parametrize("length", [40, 60_000])
@pytest.mark.parametrize("covariance", ["diag", "tied"])
def test_gaussian_emissions_equal_hmmlearn(covariance, length):
    X, y = readings(60_000)
    groups = np.arange(len(y)) // length
    emission = (GaussianNB() if covariance == "diag" else GDA()).fit(X, y)
    model = SequenceClassifier(emission, ends=False).fit(X, y, groups)
    peer = with_transitions_of(model, GaussianHMM(3, covariance))
    peer.n_features = 2
    peer.means_ = emission.theta_ if covariance == "diag" else emission.means_
    peer.covars_ = emission.var_ if covariance == "diag" else emission.covariance_
    lengths = np.bincount(groups)
    np.testing.assert_array_equal(model.predict(X, groups), peer.predict(X, lengths))
    np.testing.assert_allclose(model.predict_proba(X, groups), peer.predict_proba(X, lengths), atol=1e-7)
    assert model.score(X, y, groups) > emission.score(X, y) + 0.1


@pytest.mark.parametrize("options", [{}, {"fit_prior": False}, {"prior_alpha": 50.0}])
def test_categorical_emissions_equal_hmmlearn_whatever_the_rows_own_prior(options):
    X, y = readings(600)
    X = np.digitize(X[:, :1], [0, 1, 2])
    emission = CategoricalNB(**options).fit(X, y)
    model = SequenceClassifier(emission, ends=False).fit(X, y)
    peer = with_transitions_of(model, CategoricalHMM(3))
    peer.emissionprob_ = np.exp(emission.feature_log_prob_[0])
    np.testing.assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-9)


def test_the_transitions_are_smoothed_counts_worked_by_hand():
    X = np.arange(7.0)[:, None]
    model = SequenceClassifier(GaussianNB(), alpha=0.5).fit(X, list("aababbb"), [0, 0, 0, 1, 1, 1, 2])
    assert model.transition_count_.tolist() == [[1, 2], [0, 1]]
    np.testing.assert_allclose(model.startprob_, [2.5 / 4, 1.5 / 4])
    np.testing.assert_allclose(model.transmat_, [[1.5 / 4.5, 2.5 / 4.5], [0.5 / 5.5, 1.5 / 5.5]])
    np.testing.assert_allclose(model.endprob_, [0.5 / 4.5, 3.5 / 5.5])
    links = np.log(np.block([[model.transmat_, model.endprob_[:, None]], [model.startprob_, 1.0]]))
    emissions = GaussianNB().fit(X, list("aababbb")).class_log_likelihood(X)
    np.testing.assert_allclose(model.predict_proba(X), every_path(emissions, links)[2])


def test_filtering_row_by_row_equals_filtering_at_once_and_sees_no_later_row():
    X, y = readings(200)
    model = SequenceClassifier(GaussianNB()).fit(X, y)
    state = None
    for row, expected in zip(X[:20], model.filter_proba(X), strict=False):
        (state,) = model.filter_proba([row], previous=state)
        np.testing.assert_allclose(state, expected)
    with pytest.raises(ValueError, match="one for each of the 3 classes"):
        model.filter_proba(X, previous=[1.0, 0.0])
