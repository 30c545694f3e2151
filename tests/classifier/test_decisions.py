import numpy as np
import pandas as pd
import pytest
from cases import EXAMPLES
from scipy.special import log_softmax
from sklearn import datasets

from tallybayes import GDA, ComplementNB, GaussianNB, MultinomialNB, TableClassifier, TextClassifier, load
from tallybayes.classifier import shares
from tallybayes.classifier.coverage import Coverage
from tallybayes.classifier.decisions import top_places
from tallybayes.errors import TallyBayesError
from tallybayes.models.bayes import best_log_odds

X, Y = datasets.make_blobs(600, 2, centers=4, cluster_std=3, random_state=0)
MODEL = GDA().fit(X, Y)
CHANCES = MODEL.predict_proba(X)


def two_classes(rows, share, seed):
    rng = np.random.default_rng(seed)
    is_rare = rng.random(rows) < share
    frame = pd.DataFrame(rng.normal(size=(rows, 2)) + 1.5 * is_rare[:, None], columns=["a", "b"])
    return frame, np.where(is_rare, "rare", "usual")


@pytest.mark.parametrize("rows", [1, 600])
def test_the_top_classes_are_the_sorted_probabilities(rows):
    labels, chances = MODEL.predict_top(X[:rows], k=3)
    np.testing.assert_array_equal(labels, np.argsort(-CHANCES[:rows])[:, :3])
    np.testing.assert_allclose(chances, -np.sort(-CHANCES[:rows])[:, :3])
    assert MODEL.predict_top(X[:rows], k=9)[0].shape == (rows, 4)


def test_the_top_classes_keep_their_order_when_probabilities_round_to_zero():
    model = GaussianNB().fit([[0], [1], [1000], [1001], [2000], [2001]], list("aabbcc"))
    labels, chances = model.predict_top([[2000]])
    assert (labels.tolist(), chances.tolist()) == ([["c", "b", "a"]], [[1, 0, 0]])


def test_selecting_among_many_classes_agrees_with_sorting():
    scores = np.random.default_rng(0).integers(100, size=(20, 400)).astype(float)
    scores[0, 1:] = -np.inf
    np.testing.assert_array_equal(top_places(scores, 5), np.argsort(-scores, kind="stable")[:, :5])


@pytest.mark.parametrize("threshold", [0.05, 0.8, float(CHANCES[7, 2])])
def test_a_class_is_predicted_when_and_only_when_it_reaches_its_threshold(threshold):
    others = np.array([0, 1, 3])[CHANCES[:, [0, 1, 3]].argmax(axis=1)]
    found = MODEL.predict(X, threshold={2: threshold})
    np.testing.assert_array_equal(found, np.where(CHANCES[:, 2] >= threshold, 2, others))
    assert found.dtype == MODEL.classes_.dtype and (found != MODEL.predict(X)).any()


def test_thresholds_together():
    both = (CHANCES[:, :2] >= 0.05).all(axis=1)
    found = MODEL.predict(X, threshold={0: 0.05, 1: 0.05}, min_probability=0.9, undecided=-1)
    assert both.any() and (found[both] == CHANCES[both, :2].argmax(axis=1)).all()
    np.testing.assert_array_equal(
        found == -1, (CHANCES[:, :2] < 0.05).all(axis=1) & (CHANCES.max(axis=1) < 0.9)
    )
    closed = MODEL.predict(X, threshold=dict.fromkeys(range(4), 0.7), undecided="ask")
    np.testing.assert_array_equal(closed == "ask", CHANCES.max(axis=1) < 0.7)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MODEL.predict_top(X, k=0), "whole number above 0"),
        (lambda: MODEL.predict_top(X, k=None), "whole number above 0"),
        (lambda: MODEL.predict(X, threshold=0.2), "must map classes"),
        (lambda: MODEL.predict(X, threshold={9: 0.2}), "no class 9"),
        (lambda: MODEL.predict(X, threshold={1: 20}), "from 0 to 1"),
        (lambda: MODEL.predict(X, min_probability=np.nan), "from 0 to 1"),
        (lambda: MODEL.predict(X, max_error=0), "above 0"),
        (lambda: MODEL.predict(X, max_error=0.1), "only an 'auto' model"),
        (lambda: MODEL.predict(X, max_error=0.1, threshold={1: 0.2}), "together with a threshold"),
        (lambda: MODEL.with_priors({0: 0.7, 1: 0.7}), "sum to 1.4"),
        (lambda: MODEL.with_priors(dict.fromkeys(range(4), 0.2)), "sum to 0.8"),
        (lambda: MODEL.with_priors([0.25] * 4), "must map classes"),
    ],
)
def test_a_bad_option_is_named(call, message):
    with pytest.raises(TallyBayesError, match=message):
        call()


@pytest.mark.parametrize("model", [TableClassifier(), GDA(), MultinomialNB(), ComplementNB()], ids=repr)
def test_other_priors_move_the_odds_by_their_ratio_in_a_model_of_its_own(model, tmp_path):
    frame, y = two_classes(400, 0.2, 0)
    frame = frame.abs()
    before = model.fit(frame, y).predict_log_proba(frame)
    changed = model.with_priors({"rare": 0.6})
    assumed = 0.5 if isinstance(model, ComplementNB) else model.class_prior_[0]
    moved = (changed.predict_log_proba(frame) - before) @ [1, -1]
    np.testing.assert_allclose(moved, np.log(0.6 / 0.4) - np.log(assumed / (1 - assumed)))
    changed.partial_fit(frame[:5], y[:5]).save(tmp_path / "m")
    np.testing.assert_allclose(load(tmp_path / "m").class_prior_, [0.6, 0.4])
    np.testing.assert_array_equal(model.predict_log_proba(frame), before)


def test_classes_that_are_not_named_divide_the_rest():
    model = GaussianNB().fit(np.arange(8.0)[:, None], list("aabbcccc"))
    np.testing.assert_allclose(model.with_priors({"a": 0.7}).class_prior_, [0.7, 0.1, 0.2])


@pytest.mark.parametrize("model", [TableClassifier(), GDA(), GDA(priors=[0.9, 0.1])], ids=repr)
def test_shares_are_estimated_where_counting_predictions_fails(model):
    model.fit(*two_classes(4000, 0.13, 0))
    frame, y = two_classes(4000, 0.6, 1)
    truth = (y == "rare").mean()
    assert abs((model.predict(frame) == "rare").mean() - truth) > 0.08
    estimate = model.estimate_priors(frame)
    assert estimate["rare"] == pytest.approx(truth, abs=0.03)
    assert model.with_priors(estimate).score(frame, y) > model.score(frame, y)


def test_shares_come_from_all_of_a_sorted_stream(monkeypatch):
    monkeypatch.setattr(shares, "_MOST_ROWS", 3000)
    classifier = GDA().fit(*two_classes(4000, 0.13, 0)).classifier_
    batches = [two_classes(2000, share, seed)[0].to_numpy() for seed, share in enumerate([1, 1, 1, 0, 0])]
    assert shares.estimate_shares(classifier, batches)["rare"] == pytest.approx(0.6, abs=0.04)


def test_one_row_rules_no_class_out_and_no_rows_are_refused():
    reviews = pd.read_csv(EXAMPLES / "reviews.csv")
    model = TextClassifier("multinomial").fit(reviews.text, reviews.label)
    assert 0.5 < model.estimate_priors(["cold and late"])["bad"] < 0.7
    with pytest.raises(TallyBayesError, match="no rows"):
        model.estimate_priors([])


def overconfident(rows, rng):
    truth = rng.integers(3, size=rows)
    return log_softmax(30 * (rng.normal(size=(rows, 3)) + 2 * np.eye(3)[truth]), axis=1), truth


def test_a_cutoff_keeps_to_its_rate_nine_times_in_ten_and_answers_most_of_what_it_could():
    rng = np.random.default_rng(0)
    logs, truth = overconfident(100_000, rng)
    sureness = best_log_odds(logs)
    order = np.argsort(-sureness)
    errors = (logs.argmax(axis=1) != truth)[order].cumsum() / np.arange(1, len(truth) + 1)
    cutoffs = [Coverage.of(*overconfident(3000, rng)).cutoff(0.05) for _ in range(100)]
    answered = np.array([(sureness >= cutoff).sum() for cutoff in cutoffs])
    assert (errors[answered - 1] <= 0.05).mean() >= 0.9
    assert answered.mean() >= 0.9 * (errors <= 0.05).nonzero()[0][-1]


def test_a_tuned_model_keeps_to_an_error_rate_until_its_estimate_no_longer_holds(tmp_path):
    TableClassifier().fit(*two_classes(4000, 0.4, 0)).save(tmp_path / "m")
    model = load(tmp_path / "m")
    frame, y = two_classes(20_000, 0.4, 1)
    answers = model.predict(frame, max_error=0.05, undecided="ask")
    assert 0.03 < (answers != y)[answers != "ask"].mean() <= 0.05 < 1 - model.score(frame, y)
    assert [
        model.predict(frame[row : row + 1], max_error=0.05, undecided="ask")[0] for row in range(9)
    ] == list(answers[:9])
    with pytest.raises(TallyBayesError, match="other priors"):
        model.with_priors({"rare": 0.9}).predict(frame, max_error=0.05)
    with pytest.raises(TallyBayesError, match="Retune"):
        model.partial_fit(frame, y, retune=False).predict(frame, max_error=0.05)
    with pytest.raises(TallyBayesError, match="too few rows"):
        TableClassifier().fit(frame[:40], y[:40]).predict(frame, max_error=0.05)


def test_a_few_heavy_rows_promise_no_more_than_a_few_rows():
    logs = np.log([[0.9, 0.1]] * 200)
    truth = np.zeros(200, int)
    assert Coverage.of(logs, truth).cutoff(0.05) < 0
    with pytest.raises(TallyBayesError, match="too few rows"):
        Coverage.of(logs, truth, np.where(np.arange(200) < 5, 1000.0, 1.0)).cutoff(0.05)
    with pytest.raises(TallyBayesError, match=r"too often wrong.* can promise is 0\.3"):
        Coverage.of(logs, (np.arange(200) < 50).astype(int)).cutoff(0.05)
