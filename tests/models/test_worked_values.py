"""Values worked out by hand."""

import numpy as np
import pandas as pd
import pytest
from cases import shared_data
from pytest import approx
from scipy.special import expit
from sklearn.datasets import load_breast_cancer

from tallybayes import GDA, CategoricalNB, GaussianNB, TextClassifier
from tallybayes.encoders.bins import bin_codes, quantile_edges

MAIL, KINDS = ["a b", "c c c", "b a", "a c b"], ["spam", "spam", "ham", "ham"]
B, Y = np.array([[0.0], [2], [4], [6]]), [0, 0, 1, 1]


@pytest.mark.parametrize(("alpha", "spam"), [(0, 3 / 5), (1, 4 / 7)])
def test_multinomial_on_words_and_on_word_numbers(alpha, spam):
    model = TextClassifier("multinomial", alpha=alpha)
    assert model.fit(MAIL, KINDS).predict_proba(["b c"])[0, 1] == approx(spam)
    assert model.fit([[1, 2], [3, 3, 3], [2, 1], [1, 3, 2]], KINDS).predict_proba([[2, 3]])[0, 1] == approx(
        spam
    )


def test_bernoulli():
    assert TextClassifier("bernoulli").fit(MAIL, KINDS).predict_proba(["c"])[0, 1] == approx(4 / 5)


def test_a_declared_word_is_smoothed():
    model = TextClassifier("multinomial", vocabulary=["a", "b", "c", "go"]).fit(MAIL, KINDS)
    assert np.exp(model.feature_log_prob_[1, model.vocabulary_["go"]]) == approx(1 / 9)


def test_a_declared_class_is_smoothed():
    model = TextClassifier("multinomial", prior_alpha=1).partial_fit(
        [""] * 5, ["loss"] * 5, classes=["loss", "win"]
    )
    assert model.predict_proba([""])[0, 1] == approx(1 / 7)


def test_a_die_with_declared_faces():
    throws = np.array([[3, 4, 3, 4, 5, 6, 3, 4, 5, 6]]).T
    model = CategoricalNB(categories=[range(1, 7)]).fit(throws, [0] * 10)
    assert np.exp(model.score_samples(np.arange(1, 7)[:, None])) * 16 == approx([1, 1, 4, 4, 3, 3])


def test_chinese_by_character():
    assert TextClassifier("multinomial").fit(["面很好", "面很差"], [1, 0]).predict_proba(["很好"])[
        0, 1
    ] == approx(2 / 3)


def test_new_words_and_new_classes():
    model = TextClassifier("multinomial").fit(["a a", "b b"], [0, 1]).partial_fit(["c c"], [1])
    assert model.predict_proba(["c"])[0, 1] == approx(30 / 37)
    model = TextClassifier("multinomial").fit(MAIL, KINDS).partial_fit(["sale"], ["promo"])
    assert model.classes_.tolist() == ["ham", "promo", "spam"]


def test_gda_in_two_dimensions():
    model = GDA().fit([(0, 0), (2, 1), (1, 2), (4, 3), (6, 4), (5, 5)], [0, 0, 0, 1, 1, 1])
    assert model.means_ == approx(np.array([[1, 1], [5, 4]]))
    assert model.covariance_ == approx(np.array([[2, 1], [1, 2]]) / 3)
    assert (model.coef_[0], model.intercept_[0]) == (approx([5, 2]), approx(-20))
    assert model.score_samples([(3, 2)])[0] == approx(-4.668456, abs=1e-6)


def test_gda_keeps_a_tiny_probability_in_log_space():
    assert GDA().fit(B, Y).predict_log_proba([[13]])[0, 0] == approx(-40)


def test_gda_with_weights():
    model = GDA().fit(B, Y, sample_weight=[1, 1, 1, 2])
    assert (model.means_[:, 0], model.covariance_[0, 0]) == (approx([1, 16 / 3]), approx(14 / 15))


def test_gda_uses_a_column_that_is_constant_within_classes():
    X = [(0, 0), (0, 2), (1, 0), (1, 2)]
    assert GDA().fit(X, Y).score(X, Y) == 1


def test_per_class_gda_in_small_units_and_on_correlated_columns():
    assert GDA("per_class").fit(B / 1000, Y).predict_proba([[0.004]])[0, 1] == approx(expit(4))
    X, y = load_breast_cancer(return_X_y=True)
    assert GDA("per_class").fit(X, y).score(X, y) == approx(0.975, abs=0.003)


def test_gaussian_naive_bayes_with_constant_wide_and_missing_columns():
    assert GaussianNB().fit(np.c_[B, np.zeros(4)], Y).predict_proba([[5, 1e5]])[0, 1] == approx(expit(8))
    model = GaussianNB().fit([(0, 0), (2e5, 1), (0, 4), (2e5, 5)], Y)
    assert model.predict_log_proba([(1e5, 1)])[0, 1] == approx(-24)
    assert GaussianNB().fit(np.c_[B, [3, 1, 4, 9]], Y).predict_proba([[4, np.nan]])[0, 1] == approx(expit(4))


def test_an_unseen_category_is_skipped():
    model = CategoricalNB().fit([(0, 0), (0, 0), (1, 0), (1, 1), (1, 1)], [0, 0, 0, 1, 1])
    assert model.predict_proba([(2, 1)])[0, 1] == approx(5 / 7)


def test_quantile_bins_of_tiny_values():
    values = np.array([1, 2, 3, 4]) * 1e-9
    assert bin_codes(values, quantile_edges(values, np.ones(4), 2)).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(("name", "accuracy"), [("ds1", 0.83), ("ds2", 0.91)])
def test_the_cs229_exercises(name, accuracy):
    train, valid = (
        pd.read_csv(shared_data(f"tables/cs229-{name}.{part}.csv")) for part in ("train", "valid")
    )
    assert GDA().fit(train.drop(columns="y"), train.y).score(valid.drop(columns="y"), valid.y) == approx(
        accuracy
    )
