import numpy as np
import pandas as pd
import pytest
from cases import CASES, EXAMPLES, assert_same, shared_data
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.metrics import log_loss

from tallybayes import GDA, TableClassifier, TextClassifier
from tallybayes.data import sample as sampling
from tallybayes.data.examples import Examples
from tallybayes.tuning.blend import fit_blend, weight_prior
from tallybayes.tuning.held_out import score_groups

TEXT = CASES[0]


def weights_of(model):
    return model.classifier_.settings.weights


def test_the_blend_is_the_minimum_that_scipy_finds():
    rng = np.random.default_rng(0)
    labels, row_weights, priors = rng.integers(3, size=300), rng.random(300) + 0.5, np.log([0.2, 0.3, 0.5])
    evidence = (
        rng.normal(size=(300, 4, 3)) + np.eye(3)[labels][:, None] * np.array([1, 0.5, 0, -0.5])[:, None]
    )

    arguments = evidence, labels, row_weights, priors, np.full(4, 0.3)
    centre, penalty = weight_prior(*arguments)

    def objective(point):
        logs = log_softmax(priors + point[4:] + np.einsum("rvc,v->rc", evidence, point[:4]), axis=1)
        loss = -row_weights @ logs[np.arange(300), labels]
        return loss + penalty @ (point[:4] - centre) ** 2 / 2 + (point[4:] ** 2).sum()

    best = minimize(objective, np.zeros(7), bounds=[(0, None)] * 4 + [(None, None)] * 3)
    blend = fit_blend(*arguments)
    assert blend.weights[3] == 0
    np.testing.assert_allclose(np.append(blend.weights, blend.biases), best.x, atol=5e-3)


def test_the_sample_is_of_the_whole_input_in_any_order_or_chunking(monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 200)
    whole = Examples.of([f"row {number % 2000}" for number in range(4000)], np.arange(4000) % 2000 // 1000)
    shuffled = whole.take(np.random.default_rng(0).permutation(4000))
    once = sampling.draw_sample([whole])
    in_pieces = sampling.draw_sample(shuffled.cut(slice(start, start + 70)) for start in range(0, 4000, 70))
    assert once.examples.rows == in_pieces.examples.rows
    assert in_pieces.copies.tolist() == [2] * 200
    assert 70 < in_pieces.examples.codes.sum() < 130


def test_repeated_rows_do_not_flatter_the_estimate():
    X, _ = TEXT.data(400)
    y = np.random.default_rng(0).integers(2, size=400)
    assert TextClassifier().fit(np.tile(X, 3), np.tile(y, 3)).estimate_.accuracy < 0.65


@pytest.mark.parametrize("rows", [3, 20])
def test_few_rows_give_sensible_weights(rows):
    X, y = TEXT.data(rows)
    model = TextClassifier().fit(X, y)
    assert model.score(X, y) == 1
    assert np.abs(weights_of(model) - model.classifier_.settings.default_weights).max() < 0.6


@pytest.mark.parametrize("seed", range(5))
def test_a_learnt_text_is_evidence_for_its_label_even_when_labels_are_noise(seed):
    rng = np.random.default_rng(seed)
    X = [" ".join(map(str, rng.zipf(1.3, 8))) for _ in range(60)]
    model = TextClassifier().fit(X, np.arange(60) % 2)
    learnt = model.partial_fit(["quite new words here", "wholly other ones there"], [0, 1])
    assert min(learnt.explain(["quite new words here"], 0, 1)[0].contributions.values()) > -0.05


def test_updates_can_keep_the_weights_until_retuned():
    (X, y), (new, new_y) = TEXT.data(600), TEXT.data(600, seed=1)
    model = TextClassifier().partial_fit(X[:12], y[:12])
    first = weights_of(model)
    np.testing.assert_array_equal(weights_of(model.partial_fit(X[12:], y[12:], retune=False)), first)
    assert_same(model.retune(X, y), TextClassifier().fit(X, y), new)
    before = log_loss(new_y, model.predict_proba(new))
    with pytest.raises(ValueError, match="held_out"):
        model.retune(new, new_y)
    assert log_loss(new_y, model.retune(new, new_y, held_out=True).predict_proba(new)) < before


def test_a_new_class_has_no_bias_and_an_empty_text_gets_the_prior():
    X, y = TEXT.data(300)
    model = TextClassifier().fit(X, y).partial_fit(["brand new words"] * 3, ["dog"] * 3)
    assert "dog" not in dict(model.classifier_.settings.biases)
    assert model.predict(["brand new words"]) == ["dog"]
    np.testing.assert_allclose(model.predict_proba(["", "zzzzzz"]), [model.class_prior_] * 2)


@pytest.mark.parametrize(
    ("name", "accuracy", "loss"),
    [("sms-spam", 0.9874, 0.096), ("waimai", 0.8786, 0.401), ("thucnews-titles", 0.8221, 0.585)],
)
def test_the_default_beats_scikit_learns_multinomial_model(name, accuracy, loss):
    train, test = (
        pd.read_csv(shared_data(f"text/{name}.{part}.csv.gz"), keep_default_na=False)
        for part in ("train", "test")
    )
    model = TextClassifier().fit(train.text, train.label)
    assert model.score(test.text, test.label) > accuracy
    assert log_loss(test.label, model.predict_proba(test.text)) < loss


def test_twenty_real_texts_keep_the_evidence_of_their_words():
    reviews = pd.read_csv(EXAMPLES / "reviews-test.csv")
    model = TextClassifier().fit(reviews.text, reviews.label)
    assert model.predict(["cold", "rude"]).tolist() == ["bad", "bad"]
    with pytest.raises(ValueError, match="at least 10 different rows"):
        model.retune(reviews.text[:3], reviews.label[:3])


def test_a_parameter_that_the_default_ignores_gets_a_warning():
    with pytest.warns(UserWarning, match="ignores ngrams"):
        TextClassifier(ngrams=2).fit(*TEXT.data())


def test_a_tables_tuned_weights_discount_a_column_that_is_there_many_times():
    def data(seed):
        rng = np.random.default_rng(seed)
        y = rng.integers(2, size=1500)
        weak, strong = (np.where(rng.random(1500) < wrong, 1 - y, y) for wrong in (0.35, 0.12))
        return pd.DataFrame(
            {"strong": strong == 1, "noise": rng.random(1500)} | {f"copy{at}": weak == 1 for at in range(25)}
        ), y

    X, y = data(1)
    assert log_loss(y, TableClassifier().fit(*data(0)).predict_proba(X)) < 0.4  # the least possible is 0.35


@pytest.mark.parametrize(("width", "classes"), [(100, 3), (400, 8), (1100, 2)])
def test_the_default_learns_and_forgets_a_wide_table(width, classes):
    """Each width takes another layout of covariances."""
    rng = np.random.default_rng(0)
    y = np.arange(400) % classes
    X = pd.DataFrame(rng.normal(size=(400, width)) + 4 / width**0.5 * rng.normal(size=(classes, width))[y])
    model = TableClassifier().fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.75
    assert_same(model.forget(X[:50], y[:50]), model.blank().fit(X[50:300], y[50:300]), X[300:], 1e-6)


def test_a_fold_is_scored_by_gaussians_that_know_nothing_of_it():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame(rng.lognormal(0, 2, (12, 3)), columns=list("abc")), np.arange(12) % 2
    classifier = TableClassifier().fit(X, y).classifier_
    examples = Examples.of(classifier.settings.schema.prepare(X), y)
    positions, scores, _ = score_groups(classifier, examples, np.arange(12), most_rows=3)
    rest = np.delete(np.arange(12), positions)
    gda = GDA("per_class", shrinkage=3 / 4).fit(X.iloc[rest].to_numpy(), y[rest])
    view = classifier.settings.parts[0].likelihood.views[0]
    normals = gda.classifier_.parameters.scorers[0].normals(view)
    np.testing.assert_allclose(scores[:, 0], normals.log_likelihood(X.iloc[positions].to_numpy()), rtol=1e-3)
