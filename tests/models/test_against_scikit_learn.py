import numpy as np
import pandas as pd
import pytest
from cases import CASES, counts, numbers, texts
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import naive_bayes
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import tallybayes
from tallybayes import (
    GDA,
    BernoulliNB,
    CategoricalNB,
    ComplementNB,
    GaussianNB,
    MultinomialNB,
    TextClassifier,
)

RNG = np.random.default_rng(0)
Y = RNG.integers(3, size=300)
WEIGHTS = RNG.random(300) + 0.2
NUMBERS, COUNTS, TEXTS = numbers(RNG, Y), counts(RNG, Y), texts(RNG, Y)


@parametrize_with_checks(
    [
        GDA(),
        GDA("per_class"),
        GDA(shrinkage=2.0),
        GaussianNB(),
        BernoulliNB(),
        MultinomialNB(),
        ComplementNB(),
        CategoricalNB(),
        tallybayes.TableClassifier(),
        tallybayes.LinearDiscriminantAnalysis(),
        tallybayes.QuadraticDiscriminantAnalysis(),
    ]
)
def test_the_estimator_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("name", "arguments", "X"),
    [
        ("GaussianNB", {"var_smoothing": 0}, NUMBERS),
        ("GaussianNB", {"var_smoothing": 0, "priors": [0.2, 0.3, 0.5]}, NUMBERS),
        ("MultinomialNB", {}, COUNTS),
        ("MultinomialNB", {"alpha": np.arange(1.0, 10), "fit_prior": False}, sparse.csr_matrix(COUNTS)),
        (
            "MultinomialNB",
            {"alpha": 0, "force_alpha": False, "class_prior": [0.2, 0.3, 0.5]},
            sparse.coo_array(COUNTS / 3),
        ),
        ("BernoulliNB", {"alpha": 0.3}, sparse.csc_array(COUNTS)),
        ("BernoulliNB", {"binarize": 0.5}, NUMBERS),
        ("BernoulliNB", {"binarize": None}, COUNTS > 0),
        ("ComplementNB", {}, sparse.csr_array(COUNTS)),
        ("ComplementNB", {"norm": True}, COUNTS),
        ("CategoricalNB", {}, np.minimum(COUNTS, 2)),
        ("CategoricalNB", {"min_categories": 9, "alpha": 0.1}, COUNTS),
    ],
)
@pytest.mark.filterwarnings("ignore:alpha too small")
def test_changing_the_import_is_enough(name, arguments, X):
    theirs = getattr(naive_bayes, name)(**arguments).fit(X, Y, WEIGHTS)
    ours = getattr(tallybayes, name)(**theirs.get_params()).fit(X, Y, WEIGHTS)
    for method in ("predict", "predict_proba", "predict_log_proba", "predict_joint_log_proba"):
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-9)
    for attribute in (name for name in vars(theirs) if name.endswith("_")):
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), atol=1e-9, err_msg=attribute)


@pytest.mark.parametrize("y", [Y, Y % 2], ids=["three classes", "two"])
def test_gda_is_lda_and_qda(y):
    ours, theirs = GDA().fit(NUMBERS, y), LinearDiscriminantAnalysis(store_covariance=True).fit(NUMBERS, y)
    for attribute in ("coef_", "intercept_", "means_", "covariance_", "priors_"):
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), atol=1e-9)
    assert_allclose(ours.decision_function(NUMBERS), theirs.decision_function(NUMBERS), atol=1e-9)
    assert_allclose(np.abs(ours.transform(NUMBERS)), np.abs(theirs.transform(NUMBERS)), atol=1e-9)
    assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_)
    ours = GDA("per_class").fit(NUMBERS, y)
    theirs = QuadraticDiscriminantAnalysis(tol=0, store_covariance=True).fit(NUMBERS, y)
    assert_allclose(ours.covariance_, theirs.covariance_, atol=1e-9)
    assert_allclose(ours.decision_function(NUMBERS), theirs.decision_function(NUMBERS), atol=1e-9)


@pytest.mark.parametrize("event", ["multinomial", "bernoulli", "complement"])
@pytest.mark.parametrize(
    ("ngrams", "binary", "vocabulary"),
    [(1, False, None), (3, False, None), (2, True, None), (2, False, ["w1", "w1 w1", "w4", "zz"])],
)
def test_text_is_a_vectorizer_and_naive_bayes(event, ngrams, binary, vocabulary):
    vectorizer = CountVectorizer(ngram_range=(1, ngrams), binary=binary, vocabulary=vocabulary)
    theirs = getattr(naive_bayes, f"{event.title()}NB")(alpha=0.3).fit(
        vectorizer.fit_transform(TEXTS[:200]), Y[:200], WEIGHTS[:200]
    )
    ours = TextClassifier(event, alpha=0.3, ngrams=ngrams, binary=binary, vocabulary=vocabulary).fit(
        TEXTS[:200], Y[:200], WEIGHTS[:200]
    )
    assert ours.vocabulary_ == vectorizer.vocabulary_
    assert_allclose(ours.feature_log_prob_, theirs.feature_log_prob_, atol=1e-9)
    assert_allclose(
        ours.predict_joint_log_proba(TEXTS),
        theirs.predict_joint_log_proba(vectorizer.transform(TEXTS)),
        atol=1e-9,
    )


def test_text_and_tables_work_in_pipelines_and_searches():
    pipeline = make_pipeline(FunctionTransformer(list), TextClassifier("multinomial"))
    search = GridSearchCV(pipeline, {"textclassifier__alpha": [1e6, 0.5]}, cv=3).fit(TEXTS, Y)
    assert search.best_params_ == {"textclassifier__alpha": 0.5}
    case = next(case for case in CASES if case.name == "table-auto")
    search = GridSearchCV(case.model, {"model": ["auto", "gda"]}, cv=3, scoring="neg_log_loss").fit(
        *case.data()
    )
    assert search.best_score_ > -np.log(3)


@pytest.mark.parametrize(
    "model",
    [GaussianNB(), GDA(), GDA("per_class"), MultinomialNB(), BernoulliNB(), CategoricalNB()],
    ids=repr,
)
def test_every_layout_of_an_array_gives_one_model(model, tmp_path):
    X = COUNTS.astype(float)
    expected = clone(model).fit(X, Y).predict_proba(X)
    np.save(tmp_path / "x.npy", X)
    layouts = [
        X.astype("f4"),
        np.asfortranarray(X),
        X.astype(">f8"),
        X.astype("u1"),
        np.repeat(X, 2, axis=1)[:, ::2],
        X.tolist(),
    ]
    for layout in [
        *layouts,
        np.load(tmp_path / "x.npy", mmap_mode="r"),
        pd.DataFrame(X).add_prefix("c"),
        sparse.lil_array(X),
    ]:
        assert_allclose(clone(model).fit(layout, Y).predict_proba(layout), expected, atol=1e-10)


def test_a_data_frame_must_keep_its_columns():
    frame = pd.DataFrame(NUMBERS, columns=list("abcd"))
    with pytest.raises(ValueError, match="same order"):
        GDA().fit(frame, Y).predict(frame[list("dcba")])


def test_gda_can_be_calibrated_as_lda_can():
    X, y = load_wine(return_X_y=True)
    ours, theirs = (
        CalibratedClassifierCV(model).fit(X, y) for model in (GDA(), LinearDiscriminantAnalysis())
    )
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)


def test_pixels_that_a_class_never_inks_do_not_rule_it_out():
    X, y = load_digits(return_X_y=True)
    ours, theirs = (
        module.GaussianNB().fit(X[::2], y[::2]).score(X[1::2], y[1::2])
        for module in (tallybayes, naive_bayes)
    )
    assert ours > theirs


@pytest.mark.parametrize(
    ("theirs", "tolerance"),
    [
        (LinearDiscriminantAnalysis(priors=[0.6, 0.3, 0.1]), 1e-9),
        (LinearDiscriminantAnalysis("lsqr", priors=[0.6, 0.3, 0.1]), 1e-9),
        (LinearDiscriminantAnalysis("lsqr", shrinkage=0.5), 1e-9),
        (LinearDiscriminantAnalysis("eigen", shrinkage=0.2, priors=[0.6, 0.3, 0.1]), 1e-9),
        (LinearDiscriminantAnalysis("lsqr", shrinkage="auto"), 0.02),
        (QuadraticDiscriminantAnalysis(reg_param=0.3), 1e-9),
        (QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=0.4), 1e-9),
    ],
    ids=repr,
)
def test_discriminant_analysis_takes_scikit_learns_arguments_with_their_meanings(theirs, tolerance, tmp_path):
    X = NUMBERS * [1, 10, 0.1, 3]
    getattr(tallybayes, type(theirs).__name__)(**theirs.get_params()).fit(X, Y).save(tmp_path / "model")
    ours = tallybayes.load(tmp_path / "model")
    assert repr(ours) == repr(theirs)
    assert_allclose(ours.predict_proba(X), theirs.fit(X, Y).predict_proba(X), atol=tolerance)
