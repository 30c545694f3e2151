import json
import pickle

import numpy as np
import pandas as pd
import pytest

import tallybayes
from tallybayes import TableClassifier, TextClassifier
from tallybayes.cli import main
from tallybayes.errors import DataWarning, TallyBayesError

CLASSES = 5
EQUAL = np.repeat(np.arange(CLASSES), 12)


def texts_of(labels, seed):
    """Most of a text's words are its topic's, which are too many for a few labelled rows to show."""
    rng = np.random.default_rng(seed)
    topics = np.where(
        rng.random((len(labels), 8)) < 0.6, labels[:, None], rng.integers(CLASSES, 8, (len(labels), 8))
    )
    words = topics * 200 + rng.integers(200, size=topics.shape)
    return [" ".join(chr(0x4E00 + word) for word in row) for row in words.tolist()]


def drawn(rows, seed, shares=None):
    labels = np.random.default_rng(seed).choice(CLASSES, rows, p=shares)
    return texts_of(labels, seed + 100), labels


X = texts_of(EQUAL, 0)
POOL = drawn(1500, 1)[0]
NEW, TRUTH = drawn(500, 2)


@pytest.fixture(scope="module")
def stored():
    return pickle.dumps(TextClassifier().fit(X, EQUAL, unlabelled=POOL))


@pytest.fixture
def model(stored):
    return pickle.loads(stored)


def test_unlabelled_rows_help_and_are_counted_apart(model):
    accuracy = model.score(NEW, TRUTH)
    assert accuracy > TextClassifier().fit(X, EQUAL).score(NEW, TRUTH) + 0.2
    assert model.estimate_.accuracy == pytest.approx(accuracy, abs=0.1)
    assert model.predict_proba(NEW).max(axis=1).mean() == pytest.approx(accuracy, abs=0.1)
    assert model.class_count_.tolist() == [12] * CLASSES
    assert model.unlabelled_count_.sum() == len(POOL)


def test_unequal_shares_are_estimated():
    shares = [0.5, 0.125, 0.125, 0.125, 0.125]
    labels = np.repeat(np.arange(CLASSES), 20)
    model = TextClassifier().fit(texts_of(labels, 0), labels, unlabelled=drawn(2000, 1, shares)[0])
    assert model.class_prior_[0] == pytest.approx(0.5, abs=0.12)


def test_rows_that_do_not_help_leave_the_model_as_it_was():
    labels = np.random.default_rng(0).permutation(EQUAL)
    with pytest.warns(DataWarning, match="did not use the 600 unlabelled rows.*% with them"):
        model = TextClassifier().fit(X, labels, unlabelled=POOL[:600])
    np.testing.assert_array_equal(
        model.predict_proba(NEW), TextClassifier().fit(X, labels).predict_proba(NEW)
    )
    assert not model.unlabelled_count_.any()
    with pytest.warns(DataWarning, match="too few labelled rows"):
        TextClassifier().fit(X[::12], EQUAL[::12], unlabelled=POOL)


def test_a_fault_in_the_unlabelled_rows_changes_nothing(model):
    for wrong in ([], [3.5], "one text"):
        with pytest.raises(TallyBayesError):
            model.fit(X[:24], EQUAL[:24], unlabelled=wrong)
    assert len(model.classes_) == CLASSES


def test_labelled_rows_are_still_learnt_and_forgotten_but_guesses_are_not(model):
    before = model.predict_proba(NEW)
    model.partial_fit(NEW[:9], TRUTH[:9], retune=False)
    assert np.abs(model.predict_proba(NEW) - before).max() > 0.01
    np.testing.assert_allclose(model.forget(NEW[:9], TRUTH[:9]).predict_proba(NEW), before, atol=1e-9)
    with pytest.raises(TallyBayesError, match="forget"):
        model.forget(POOL[:1], model.predict(POOL[:1]))
    assert model.forget(X[:1], EQUAL[:1]).class_count_[0] == 11


def test_the_gain_outlasts_retuning(model):
    accuracy = model.score(NEW, TRUTH)
    assert model.partial_fit(*drawn(100, 3)).score(NEW, TRUTH) > accuracy - 0.03


def test_forgetting_a_class_drops_the_guesses(model):
    with pytest.warns(DataWarning, match="so are the unlabelled rows"):
        model.forget(X[:12], EQUAL[:12])
    assert model.classes_.tolist() == [1, 2, 3, 4]
    assert not model.unlabelled_count_.any()


def test_guesses_are_saved_merged_compacted_and_explained(model, tmp_path):
    model.partial_fit(["new"], [-1], retune=False)
    model.save(tmp_path / "m")
    model.compact().save(tmp_path / "small")
    for name, tolerance in (("m", 1e-9), ("small", 0.05)):
        got = tallybayes.load(tmp_path / name).predict_proba(NEW)
        np.testing.assert_allclose(got, model.predict_proba(NEW), atol=tolerance)
    assert model.merge(model).unlabelled_count_.sum() == 2 * len(POOL)
    logs = np.sort(model.predict_log_proba(NEW[:1])[0])
    assert model.explain(NEW[:1])[0].log_odds == pytest.approx(logs[-1] - logs[-2])


def test_a_named_model_gains_too():
    plain = TextClassifier("multinomial").fit(X, EQUAL).score(NEW, TRUTH)
    assert TextClassifier("multinomial").fit(X, EQUAL, unlabelled=POOL).score(NEW, TRUTH) > plain + 0.2


def test_a_table_gains_too():
    def table(labels, seed):
        rng = np.random.default_rng(seed)
        return pd.DataFrame(
            {
                name: [f"v{code}" for code in labels * 25 + rng.integers(25, size=len(labels))]
                for name in "abc"
            }
        )

    pool = table(np.arange(1000) % CLASSES, 1)
    new = table(TRUTH, 2)
    kinds = dict.fromkeys("abc", "category")
    labels = EQUAL[::2]
    plain = TableClassifier(kinds).fit(table(labels, 0), labels).score(new, TRUTH)
    assert (
        TableClassifier(kinds).fit(table(labels, 0), labels, unlabelled=pool).score(new, TRUTH) > plain + 0.2
    )


def test_the_command_line_streams_rows_beyond_the_sample(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("tallybayes.tuning.unlabelled._POOL_ROWS", 1100)
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"topic": EQUAL, "body": X}).to_csv("few.csv", index=False)
    pd.DataFrame({"body": POOL[:700]}).to_csv("a.csv", index=False)
    pd.DataFrame({"body": POOL[700:]}).to_parquet("b.parquet")
    command = ["train", "few.csv", "--label", "topic", "--unlabelled", "a.csv", "--unlabelled", "b.parquet"]
    assert main([*command, "-o", "m"]) == 0
    printed = capsys.readouterr()
    assert "60 rows in 5 classes, and 1,500 unlabelled rows" in printed.out
    assert "used the 1,500 unlabelled rows" in printed.err
    assert tallybayes.load("m").score(NEW, TRUTH) > 0.85
    assert main(["inspect", "m", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["rows"], sum(facts["unlabelled_classes"].values())) == (60, 1500)
    assert main([*command, "-o", "a.csv"]) == 1
