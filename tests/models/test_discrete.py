"""Text, count and categorical models: their densities, their linear form, and input that is wrong."""

import itertools

import numpy as np
import pandas as pd
import pytest
from cases import codes, counts, texts
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.special import softmax
from sklearn.base import clone

from tallybayes import BernoulliNB, CategoricalNB, ComplementNB, MultinomialNB, TextClassifier

RNG = np.random.default_rng(0)
Y = RNG.integers(3, size=300)
COUNTS, CODES, TEXTS = counts(RNG, Y), codes(RNG, Y), texts(RNG, Y)


def test_densities_of_counts_are_scipys():
    model = MultinomialNB().fit(COUNTS, Y)
    expected = [
        stats.multinomial.logpmf(COUNTS, COUNTS.sum(axis=1), np.exp(logs)) for logs in model.feature_log_prob_
    ]
    assert_allclose(model.class_log_likelihood(sparse.csr_array(COUNTS)), np.transpose(expected), atol=1e-9)
    model = BernoulliNB().fit(COUNTS, Y)
    expected = [
        stats.bernoulli.logpmf(COUNTS[:, 1:] > 0, np.exp(logs[1:])).sum(axis=1)
        for logs in model.feature_log_prob_
    ]
    gappy = np.c_[np.full(300, np.nan), COUNTS[:, 1:]]
    for queries in (gappy, sparse.csr_array(gappy)):
        assert_allclose(model.class_log_likelihood(queries), np.transpose(expected), atol=1e-9)


@pytest.mark.parametrize(
    "model",
    [TextClassifier(), TextClassifier("multinomial", ngrams=2), TextClassifier("multinomial", binary=True)],
    ids=repr,
)
def test_a_texts_density_sums_to_one_and_is_what_sample_draws(model):
    model = clone(model).fit(["a", "a b", "", "b", "", "a a"], [0, 0, 0, 1, 1, 1])
    every = [" ".join(words) for length in range(13) for words in itertools.product("ab", repeat=length)]
    chances = np.exp(model.score_samples(every))
    assert chances.sum() == pytest.approx(1, abs=1e-4)
    drawn = pd.Series(model.sample(20_000, random_state=0)[0]).value_counts(normalize=True)
    assert_allclose(drawn[every[:7]], chances[:7], atol=0.01)


def test_a_bernoulli_texts_density_sums_to_one_and_is_what_sample_draws():
    model = TextClassifier("bernoulli").fit(["a", "a b", "b", "a"], [0, 0, 1, 1])
    chances = np.exp(model.score_samples(["", "a", "b", "a b"]))
    assert chances.sum() == pytest.approx(1)
    drawn = pd.Series([" ".join(sorted(text.split())) for text in model.sample(20_000, 0)[0]]).value_counts(
        normalize=True
    )
    assert_allclose(drawn[["", "a", "b", "a b"]], chances, atol=0.01)


@pytest.mark.parametrize("event", ["auto", "multinomial", "bernoulli"])
def test_a_foreign_text_is_novel(event):
    model = TextClassifier(event).fit(TEXTS[:200], Y[:200])
    foreign, familiar = model.score_samples(["lorem ipsum dolor", "w1 w2 w4"])
    assert foreign < familiar
    assert model.is_novel(["lorem ipsum dolor", "全是中文", ""]).tolist() == [True, True, False]
    assert model.is_novel(TEXTS[200:]).mean() < 0.06


@pytest.mark.parametrize(
    ("model", "X"),
    [
        (MultinomialNB(), COUNTS),
        (BernoulliNB(), sparse.csr_array(COUNTS)),
        (CategoricalNB(), np.minimum(CODES, 3).astype(str)),
    ],
    ids=["multinomial", "bernoulli", "categorical"],
)
def test_refitting_on_samples_recovers_the_parameters(model, X):
    model = clone(model).fit(X, Y)
    again = clone(model).fit(*model.sample(60_000, random_state=0))
    assert_allclose(np.exp(again.feature_log_prob_), np.exp(model.feature_log_prob_), atol=0.015)


def test_the_complement_model_has_no_density_and_applies_only_a_given_prior():
    assert not hasattr(ComplementNB(), "sample")
    with pytest.raises(ValueError, match="not a density"):
        TextClassifier("complement").fit(TEXTS, Y).score_samples(TEXTS)
    nothing = np.zeros((1, 9))
    assert_allclose(ComplementNB().fit(COUNTS, Y).predict_proba(nothing)[0], 1 / 3)
    assert_allclose(
        ComplementNB(class_prior=[0.7, 0.2, 0.1]).fit(COUNTS, Y).predict_proba(nothing)[0], [0.7, 0.2, 0.1]
    )


@pytest.mark.parametrize("event", ["multinomial", "bernoulli", "complement"])
def test_the_log_odds_are_linear(event):
    model = TextClassifier(event).fit(TEXTS, Y)
    X = np.array([[text.split().count(word) for word in model.get_feature_names_out()] for text in TEXTS])
    X = X > 0 if event == "bernoulli" else X
    assert_allclose(
        softmax(X @ model.coef_.T + model.intercept_, axis=1), model.predict_proba(TEXTS), atol=1e-10
    )


@pytest.mark.parametrize(
    ("model", "X"),
    [(TextClassifier(event), TEXTS) for event in ("multinomial", "bernoulli", "complement")]
    + [
        (MultinomialNB(), COUNTS),
        (BernoulliNB(), COUNTS),
        (ComplementNB(), COUNTS),
        (CategoricalNB(), CODES),
    ],
    ids=lambda value: repr(value) if hasattr(value, "fit") else "",
)
def test_no_smoothing_is_the_limit(model, X):
    found, near = (
        clone(model).set_params(alpha=alpha).fit(X[:8], Y[:8]).predict_proba(X) for alpha in (0, 1e-40)
    )
    assert_allclose(found, near, atol=1e-9, equal_nan=False)


def test_no_answer_depends_on_how_categories_are_coded():
    expected = CategoricalNB().fit(CODES[:200], Y[:200]).predict_proba(CODES)
    for recoded in (
        CODES * -7 + 3,
        CODES * 10**12,
        CODES + 0.5,
        CODES.astype(str),
        pd.DataFrame(CODES).astype("category"),
    ):
        assert_allclose(CategoricalNB().fit(recoded[:200], Y[:200]).predict_proba(recoded), expected)


def test_a_missing_category_is_marginalised():
    gappy = CODES.astype(object)
    gappy[::2, 0], gappy[1::2, 0] = None, np.nan
    expected = CategoricalNB().fit(CODES[:, 1:], Y).predict_proba(CODES[:, 1:])
    assert_allclose(CategoricalNB().fit(CODES, Y).predict_proba(gappy), expected)


@pytest.mark.parametrize("model", [MultinomialNB(), BernoulliNB(binarize=1.0)], ids=repr)
def test_a_cell_listed_twice_is_its_sum(model):
    twice = sparse.csr_array(([1, 1, 1, 1, 1], [1, 0, 1, 0, 0], [0, 3, 5]), shape=(2, 2))
    dense = np.array([[1, 2], [2, 0]])
    assert_allclose(
        clone(model).fit(twice, [0, 1]).score_samples(twice),
        clone(model).fit(dense, [0, 1]).score_samples(dense),
    )
    assert twice.nnz == 5


@pytest.mark.parametrize("model", [MultinomialNB(), BernoulliNB(), CategoricalNB()], ids=repr)
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize(
    ("array", "value"), [("indices", 10**6), ("indices", -1), ("indptr", 10**6), ("indptr", -5)]
)
def test_a_malformed_sparse_matrix_is_refused(model, form, array, value):
    fitted, X = clone(model).fit(COUNTS, Y), form(COUNTS)
    getattr(X, array)[3] = value
    for use in (
        lambda: clone(model).fit(X, Y),
        lambda: fitted.predict(X),
        lambda: fitted.explain(X),
        lambda: fitted.score_samples(X),
    ):
        with pytest.raises(ValueError, match="malformed"):
            use()


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("value", "message"), [(-1, "Negative.*column 'x4'"), (np.inf, "column 'x4' contains infinity")]
)
def test_a_count_that_cannot_be_one_names_its_column(form, value, message):
    X = COUNTS.astype(float)
    X[7, 4] = value
    for use in (
        lambda: MultinomialNB().fit(form(X), Y),
        lambda: MultinomialNB().fit(COUNTS, Y).predict(form(X)),
    ):
        with pytest.raises(ValueError, match=message):
            use()


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        ([0, "a"], None, "mix strings and numbers"),
        ([0, None], None, "row 1 has no label"),
        ([0.5, 1], None, "continuous"),
        ([0], None, "2 rows, but 1 labels"),
        ([0, 1], [1, -1], "sample_weight.*row 1"),
        ([0, 1], [0, 0], "weight is zero"),
    ],
)
def test_bad_labels_and_weights_are_named(y, weights, message):
    with pytest.raises(ValueError, match=message):
        TextClassifier().fit(["a", "b"], y, weights)


def test_top_words():
    model = TextClassifier().fit(
        ["the cat purrs", "the cat naps", "the dog barks", "the dog runs"], list("ccdd")
    )
    assert [model.top_words(label, 1)[0][0] for label in "cd"] == ["cat", "dog"]


@pytest.mark.parametrize("event", ["auto", "multinomial", "bernoulli", "complement"])
def test_a_large_batch_of_texts_scores_as_small_ones_do(event):
    """A large batch uses logarithms that were taken once for the whole table."""
    rng = np.random.default_rng(0)
    X = [" ".join(map(str, rng.zipf(1.15, 30))) for _ in range(1600)]
    model = TextClassifier(event).fit(X[:800], np.arange(800) % 3)
    in_small_batches = np.vstack(
        [model.predict_log_proba(X[start : start + 50]) for start in range(0, 1600, 50)]
    )
    assert model.classifier_.parameters.scorers[0]._derived is None
    np.testing.assert_allclose(model.predict_log_proba(X), in_small_batches, atol=1e-9)
    assert len(model.classifier_.parameters.scorers[0]._derived)
