"""The default model on awkward shapes of data. `python -m benchmarks robustness` does the same on real sets."""

import pickle

import numpy as np
import pandas as pd
import pytest
from cases import EXAMPLES, ROOT, assert_same, rows_of, shared_data
from scipy.special import logit

from tallybayes import TableClassifier, TextClassifier, cross_val_proba, load
from tallybayes.data import sample as sampling
from tallybayes.errors import DataError


def topics(y, seed=0):
    """Ten words each, of which about a third tell of the class."""
    rng = np.random.default_rng(seed)
    common = np.minimum(rng.zipf(1.2, (len(y), 10)), 3000)
    telling = 5000 + 25 * y[:, None] + rng.integers(60, size=common.shape)
    words = np.where(rng.random(common.shape) < 0.3, telling, common)
    return np.array([" ".join(f"w{word}" for word in row) for row in words], object)


def measures(y, seed=0):
    means = np.random.default_rng(99).normal(size=(200, 8)) * 0.6
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(len(y), 8)) + means[y]).add_prefix("x")


def labels(rows, classes=8, seed=0):
    return np.random.default_rng(seed + 50).integers(classes, size=rows)


def accuracy(model, make, classes=8):
    y = labels(2000, classes, seed=7)
    return model.score(make(y, seed=7), y)


def weights_of(model):
    return model.classifier_.settings.weights


def streamed(model, X, y, size):
    for start in range(0, len(y), size):
        model.partial_fit(rows_of(X, slice(start, start + size)), y[start : start + size])
    return model


both_inputs = pytest.mark.parametrize(
    ("kind", "make"), [(TextClassifier, topics), (TableClassifier, measures)]
)


@both_inputs
@pytest.mark.parametrize("classes", [2, 20, 200])
def test_random_labels_are_estimated_at_chance(kind, make, classes):
    estimate = kind().fit(make(np.zeros(600, int)), np.arange(600) % classes).estimate_
    assert estimate.accuracy < 1 / classes + 3 * np.sqrt(1 / classes / 600)
    assert estimate.baseline == pytest.approx(1 / classes)


def test_hundreds_of_noise_columns_are_estimated_at_chance():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 300)))
    assert TableClassifier().fit(X, np.arange(200) % 2).estimate_.accuracy < 0.6


def test_cross_validation_finds_nothing_in_random_labels():
    y = np.arange(300) % 100
    probabilities = cross_val_proba(TextClassifier(), topics(np.zeros(300, int)), y, cv="loo")
    assert (probabilities.argmax(axis=1) == y).mean() < 0.04


@both_inputs
@pytest.mark.parametrize("size", [2, 5])
def test_tiny_classes_get_an_honest_estimate_and_weights_that_last(kind, make, size):
    y = np.arange(40 * size) % 40
    model = kind().fit(make(y), y)
    assert -0.15 < model.estimate_.accuracy - accuracy(model, make, 40) < 0.07
    more = labels(1500, 40)
    model.partial_fit(make(more, seed=1), more, retune=False)
    assert accuracy(model, make, 40) > accuracy(kind().fit(make(more, seed=1), more), make, 40) - 0.08
    assert model.estimate_ is None


def test_classes_of_one_row_count_as_errors():
    y = np.append(np.arange(60) % 2, np.arange(2, 62))
    estimate = TextClassifier().fit(topics(y), y).estimate_
    assert estimate.accuracy <= 0.5
    assert dict(estimate.recalls)[2] == 0 < dict(estimate.recalls)[0]


def changed(X, copy):
    if isinstance(X, pd.DataFrame):
        return X.assign(noise=np.random.default_rng(copy).normal(size=len(X)))
    return pd.Series(X).map(("{} ", "Re: {}", "{} please", "{} 20417")[copy].format)


@both_inputs
@pytest.mark.parametrize("sample_rows", [50_000, 900])
def test_near_repeats_do_not_make_the_blend_trust_memory(kind, make, sample_rows, monkeypatch):
    y = labels(400)
    once = kind().fit(changed(make(y), 0), y)
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", sample_rows)
    repeated = kind().fit(pd.concat([changed(make(y), copy) for copy in range(4)]), np.tile(y, 4))
    test_y = labels(2000, seed=7)
    queries = changed(make(test_y, seed=7), 0)
    assert repeated.score(queries, test_y) > once.score(queries, test_y) - 0.02
    assert abs(repeated.estimate_.accuracy - once.estimate_.accuracy) < 0.07


def test_a_copy_under_another_label_is_not_evidence_against_that_label():
    rng = np.random.default_rng(0)
    usual = labels(300, 20)
    merchants = rng.integers(300, size=4000)
    y = np.where(rng.random(4000) < 0.7, usual[merchants], rng.integers(20, size=4000))
    names = topics(usual)
    model = TextClassifier().fit(names[merchants], y)
    assert model.score(names + " ltd", usual) > 0.95


def test_rows_that_repeat_by_chance_are_left_out_one_at_a_time():
    counts = pd.DataFrame({"deck": list("aabbcc"), "label": [0, 1] * 3, "n": [90, 10, 20, 80, 70, 30]})
    model = TableClassifier().fit(counts[["deck"]], counts.label, sample_weight=counts.n)
    assert model.estimate_.accuracy == pytest.approx(0.8)


@both_inputs
def test_given_priors_move_the_odds_by_their_ratio(kind, make):
    y = labels(300, 2)
    odds = [
        logit(kind(priors=priors).fit(make(y), y).predict_proba(make(y[:20], seed=1))[:, 1])
        for priors in ([0.9, 0.1], [0.1, 0.9])
    ]
    np.testing.assert_allclose(odds[1] - odds[0], np.log(81), rtol=1e-6)


def test_weights_that_sum_to_one_are_refused_as_counts():
    y = labels(40, 2)
    with pytest.raises(DataError, match="weights are counts"):
        TextClassifier().fit(topics(y), y, sample_weight=np.full(40, 1 / 40))


@both_inputs
@pytest.mark.parametrize(("rows", "size"), [(1500, 1500), (1500, 40), (400, 1)])
def test_a_stream_from_a_tiny_start_ends_near_a_fresh_fit(kind, make, rows, size):
    y = labels(rows)
    X = make(y)
    model = streamed(kind().partial_fit(rows_of(X, slice(3)), y[:3]), rows_of(X, slice(3, None)), y[3:], size)
    truth = accuracy(model, make)
    assert truth > accuracy(kind().fit(X, y), make) - 0.03
    assert abs(model.estimate_.accuracy - truth) < 0.1
    assert abs(model.predict_proba(make(labels(2000, seed=7), seed=7)).max(axis=1).mean() - truth) < 0.08
    assert_same(model, model.blank().fit(X, y), X, 1e-6)


def test_a_column_that_was_constant_at_first_comes_to_count():
    y = labels(1000, 2)
    X = measures(np.zeros(1000, int)).assign(late=np.where(np.arange(1000) < 50, 0.0, y))
    model = streamed(TableClassifier().fit(X[:50], y[:50]), X[50:900], y[50:900], 25)
    assert model.score(X[900:], y[900:]) > 0.97


@both_inputs
@pytest.mark.parametrize("classes", [2, 8])
def test_a_stream_sorted_by_class_does_not_favour_the_latest(kind, make, classes):
    y = np.append(np.arange(2 * classes) % classes, np.sort(labels(1200, classes)))
    X = make(y)
    first = slice(2 * classes)
    rest = slice(2 * classes, None)
    model = streamed(kind().fit(rows_of(X, first), y[first]), rows_of(X, rest), y[rest], 50)
    assert accuracy(model, make, classes) > accuracy(kind().fit(X, y), make, classes) - 0.08


@pytest.mark.parametrize("suffix", ["", " please"])
def test_learning_the_same_rows_again_does_not_raise_the_estimate(suffix):
    y = labels(500)
    model = TextClassifier().fit(topics(y), y)
    before = model.estimate_.accuracy
    weights = weights_of(model)
    model.partial_fit(topics(y) + suffix, y)
    assert model.estimate_ is None or model.estimate_.accuracy == before
    np.testing.assert_array_equal(weights_of(model), weights)


def test_weights_stay_until_the_rows_double_and_the_estimate_follows():
    y = labels(400)
    X = topics(y)
    model = TextClassifier().fit(X[:200], y[:200])
    weights = weights_of(model)
    first = model.estimate_
    streamed(model, X[200:390], y[200:390], 10)
    np.testing.assert_array_equal(weights_of(model), weights)
    assert model.estimate_ not in (None, first)
    assert not np.allclose(weights_of(model.partial_fit(X[390:], y[390:])), weights)
    assert model.forget(X[100:], y[100:]).estimate_ is None


def test_a_blank_model_keeps_its_weights_even_through_a_file(tmp_path):
    y = labels(400)
    X = topics(y)
    model = TextClassifier().fit(X[:40], y[:40])
    model.blank().fit(X[:40], y[:40]).save(tmp_path / "model")
    blank = load(tmp_path / "model").partial_fit(X[40:], y[40:])
    np.testing.assert_array_equal(weights_of(blank), weights_of(model))
    assert blank.estimate_ is None


def test_kept_scores_are_stored_and_go_with_a_forgotten_row(tmp_path):
    y = labels(200)
    X = topics(y)
    X[120] = "a very secret row"
    model = streamed(TextClassifier().fit(X[:100], y[:100]), X[100:150], y[100:150], 5)
    assert b"a very secret row" not in pickle.dumps(model.classifier_.backlog)
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_same(streamed(loaded, X[150:], y[150:], 5), streamed(model, X[150:], y[150:], 5), X)
    loaded = load(tmp_path / "model").forget(X[120:121], y[120:121]).classifier_
    assert len(loaded.backlog.numbered_as(loaded.labels).keys) == 49


def test_a_merge_takes_the_better_founded_weights():
    y = labels(500)
    X = topics(y)
    small = TextClassifier().fit(X[:30], y[:30])
    large = TextClassifier().fit(X[30:], y[30:])
    for merged in (small.merge(large), large.merge(small)):
        np.testing.assert_array_equal(weights_of(merged), weights_of(large))
        assert merged.estimate_ == large.estimate_


def test_a_released_file_gets_sound_weights_at_its_next_update():
    reviews = pd.read_csv(EXAMPLES / "reviews.csv")
    path = ROOT / "tests" / "stored" / "models-v1" / "text-auto.model"
    released = weights_of(load(path))
    assert released.min() < 0
    kept = load(path).partial_fit(reviews.text[40:], reviews.label[40:], retune=False)
    np.testing.assert_array_equal(weights_of(kept), released)
    for rows in (slice(40, 41), slice(40, None)):
        assert weights_of(load(path).partial_fit(reviews.text[rows], reviews.label[rows])).min() >= 0


def test_repeated_merchants():
    train, test = (
        pd.read_csv(shared_data(f"tables/purchases.{part}.csv.gz"), keep_default_na=False)
        for part in ("train", "test")
    )
    assert TextClassifier().fit(train.merchant, train.label).score(test.merchant, test.label) > 0.72
