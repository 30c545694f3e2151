"""tally(A + B) = tally(A) + tally(B), and all that follows from it, for every model."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cases import CASES, assert_same, each_case, rows_of
from sklearn.base import clone

from tallybayes import GDA, GaussianNB, MultinomialNB, TableClassifier, TextClassifier, load
from tallybayes.errors import TallyError


def fitted(case):
    X, y = case.data()
    return clone(case.model).fit(X, y), X, y, case.data(40, seed=1)[0]


@each_case()
def test_any_chunking_and_order_gives_one_model(case):
    whole, X, y, queries = fitted(case)
    model = whole.blank()
    for rows in np.split(np.argsort(y, kind="stable")[::-1], [1, 2, 30, 31, 70]):
        model.partial_fit(rows_of(X, rows), y[rows])
    assert_same(model, whole, queries)


@each_case([case for case in CASES if "auto" not in case.name and "table" not in case.name])
def test_a_named_model_needs_no_first_fit(case):
    whole, X, y, queries = fitted(case)
    model = clone(case.model)
    for rows in np.array_split(np.arange(len(y)), 45):
        model.partial_fit(rows_of(X, rows), y[rows])
    assert_same(model, whole, queries)


@each_case()
def test_merging_is_commutative_associative_and_has_an_identity(case):
    whole, X, y, queries = fitted(case)
    a, b, c = (whole.blank().fit(rows_of(X, rows), y[rows]) for rows in np.split(np.argsort(y), [20, 50]))
    before = pickle.dumps(a)
    for merged in (
        a.merge(b).merge(c),
        c.merge(b.merge(a)),
        whole.merge(whole.blank()),
        whole.blank().merge(whole),
    ):
        assert_same(merged, whole, queries)
    assert pickle.dumps(a) == before


@each_case()
def test_forgetting_gives_the_model_of_the_rest(case):
    model, X, y, queries = fitted(case)
    gone = (y == "bee") | (np.arange(len(y)) % 5 == 0)
    model.forget(rows_of(X, gone.nonzero()[0]), y[gone])
    assert_same(model, model.blank().fit(rows_of(X, (~gone).nonzero()[0]), y[~gone]), queries)
    assert model.classes_.tolist() == ["ant", "cat"]


@each_case()
def test_weights_are_repeated_rows(case):
    whole, X, y, queries = fitted(case)
    weights = np.random.default_rng(2).integers(4, size=len(y))
    repeated = np.arange(len(y)).repeat(weights)
    assert_same(
        whole.blank().fit(X, y, weights), whole.blank().fit(rows_of(X, repeated), y[repeated]), queries
    )


@each_case()
def test_fractional_weights_leave_no_dust(case):
    whole, X, y, queries = fitted(case)
    more, more_y = case.data(30, seed=3)
    more_y, weights = np.where(more_y == "ant", "ape", more_y), np.random.default_rng(0).random(30) + 0.1
    model = whole.blank().fit(X, y).partial_fit(more, more_y, sample_weight=weights)
    for rows in (np.arange(1, 30, 2), np.arange(0, 30, 2)):
        model.forget(rows_of(more, rows), more_y[rows], weights[rows])
    assert_same(model, whole, queries, 1e-7)


@each_case()
def test_an_impossible_forget_changes_nothing(case):
    model, X, y, _ = fitted(case)
    before = pickle.dumps(model)
    for labels, weight in ((y, 2.0), (np.full(len(y), "ant"), 1.0), (np.full(len(y), "new"), 1.0)):
        with pytest.raises(TallyError, match="cannot forget"):
            model.forget(X, labels, weight)
    assert pickle.dumps(model) == before


@each_case()
def test_a_seeded_life_of_updates_agrees_with_a_fresh_fit(case, tmp_path):
    template, X, y, queries = fitted(case)
    rng, held = np.random.default_rng(7), list(range(45))
    model = template.blank().fit(rows_of(X, held), y[held])
    for step in rng.permutation(["learn", "forget", "merge", "store", "pickle"] * 4):
        rows = rng.integers(len(y), size=rng.integers(1, 8)).tolist()
        if step == "learn":
            model.partial_fit(rows_of(X, rows), y[rows])
        elif step == "merge":
            model = model.merge(model.blank().fit(rows_of(X, rows), y[rows]))
        elif step == "forget":
            rows = [held.pop(rng.integers(len(held))) for _ in rows]
            model.forget(rows_of(X, rows), y[rows])
        elif step == "store":
            model.save(tmp_path / "model")
            model = load(tmp_path / "model")
        else:
            model = pickle.loads(pickle.dumps(model))
        held += rows if step in ("learn", "merge") else []
        assert_same(model, template.blank().fit(rows_of(X, held), y[held]), queries, 1e-8)


@each_case()
def test_predicting_changes_nothing_and_is_safe_on_threads(case):
    model, *_, queries = fitted(case)
    before, expected = pickle.dumps(model), model.predict_proba(queries)
    fresh = pickle.loads(before)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(fresh.predict_proba, [queries] * 8):
            np.testing.assert_allclose(found, expected, rtol=1e-12)
    assert pickle.dumps(model) == before
    one_by_one = np.vstack([model.predict_proba(rows_of(queries, [row])) for row in range(5)])
    np.testing.assert_allclose(one_by_one, expected[:5], rtol=1e-9)


@each_case()
def test_explanations_sum_to_the_log_odds(case):
    model, *_, queries = fitted(case)
    logs, places = model.predict_log_proba(queries), {label: at for at, label in enumerate(model.classes_)}
    by_default = model.explain(queries)
    assert [found.label for found in by_default] == model.predict(queries).tolist()
    for explanations in (by_default, model.explain(queries, "cat", "ant")):
        expected = [
            own[places[found.label]] - own[places[found.against]]
            for own, found in zip(logs, explanations, strict=True)
        ]
        np.testing.assert_allclose([found.log_odds for found in explanations], expected, atol=1e-8)


@pytest.mark.parametrize("name", ["text-auto", "gda", "table-auto", "multinomial"])
def test_no_answer_depends_on_the_number_of_threads(name, monkeypatch):
    case = next(case for case in CASES if case.name == name)
    X, y = case.data(3000)
    rows = np.arange(300_000 if name in ("gda", "multinomial") else 20_000) % 3000
    answers = []
    for threads in ("1", "3"):
        monkeypatch.setenv("TALLYBAYES_THREADS", threads)
        answers.append(clone(case.model).fit(rows_of(X, rows), y[rows]).predict_proba(rows_of(X, rows)))
    np.testing.assert_allclose(*answers, rtol=1e-9)


def test_unlike_counting_settings_do_not_merge():
    text, y = ["a b", "b c"], [0, 1]
    with pytest.raises(TallyError, match="ngrams is 1 in one and 2 in the other"):
        TextClassifier("multinomial").fit(text, y).merge(TextClassifier("multinomial", ngrams=2).fit(text, y))
    with pytest.raises(TallyError, match="kind is 'gda' in one"):
        GDA().fit(np.eye(2), y).merge(GaussianNB().fit(np.eye(2), y))
    case = next(case for case in CASES if case.name == "table-auto")
    with pytest.raises(TallyError, match="bins"):
        TableClassifier().fit(*case.data()).merge(TableClassifier().fit(*case.data(seed=1)))


def test_a_merge_keeps_the_left_scoring_settings():
    X, y = np.array([[1, 0], [0, 2], [3, 1], [1, 1]]), np.array([0, 1, 0, 1])
    merged = MultinomialNB(alpha=0.1).fit(X[:2], y[:2]).merge(MultinomialNB(alpha=5.0).fit(X[2:], y[2:]))
    assert_same(merged, MultinomialNB(alpha=0.1).fit(X, y), X)


def test_a_failed_update_or_refit_leaves_the_model_as_it_was():
    X, y = np.ones((300_000, 4)), np.arange(300_000) % 2
    model = MultinomialNB().fit(X[:10], y[:10])
    before = pickle.dumps(model)
    X[-1, 2] = -1
    for learn in (model.partial_fit, model.fit):
        with pytest.raises(ValueError, match="column 'x2'"):
            learn(X, y + 5)
    assert pickle.dumps(model) == before


def test_parameters_set_after_fitting_apply_to_the_next_update():
    text, y = ["a b", "b c", "a a"], [0, 1, 0]
    model = (
        TextClassifier("multinomial").fit(text[:2], y[:2]).set_params(alpha=0.1).partial_fit(text[2:], y[2:])
    )
    assert_same(model, TextClassifier("multinomial", alpha=0.1).fit(text, y), text)
    with pytest.raises(TallyError, match="call fit again"):
        model.set_params(ngrams=2).partial_fit(text, y)


def test_a_model_can_forget_everything_and_learn_again():
    model = TextClassifier("multinomial").fit(["a", "b"], [0, 1]).forget(["a", "b"], [0, 1])
    with pytest.raises(ValueError, match="holds no rows"):
        model.predict(["a"])
    assert model.partial_fit(["c"], ["x"]).vocabulary_ == {"c": 0}


@pytest.mark.parametrize("model", [TextClassifier(), TextClassifier("multinomial", hash_slots=4)], ids=repr)
def test_an_explanation_names_a_rows_own_words_whatever_else_is_in_its_batch(model):
    texts = ["walking talking", "stalking", "talked walked", "balking at walks"]
    model = clone(model).fit(texts, [0, 1, 0, 1])
    for text, together in zip(texts, model.explain(texts), strict=True):
        assert together.contributions == pytest.approx(model.explain([text])[0].contributions)
        named = {word for name in together.contributions if "(" not in name for word in name.split()}
        assert named <= set(text.split())
