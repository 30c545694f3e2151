"""What the default models know of the rows that they hold, and that forgotten rows leave nothing."""

import pickle

import numpy as np
import pandas as pd
import pytest
from cases import CASES, EXAMPLES, assert_same, each_case, rows_of
from sklearn.base import clone

from tallybayes import TableClassifier, TextClassifier, load
from tallybayes.analysis.explain import SEEN_BEFORE
from tallybayes.classifier.held_rows import RepeatCounter
from tallybayes.cli import main
from tallybayes.errors import NotHeldError
from tallybayes.tally import fingerprints

DEFAULTS = [case for case in CASES if case.name in ("text-auto", "table-auto")]


def codes(rows, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({name: rng.choice(list("abcdefgh"), rows) for name in "uvwxyz"}), rng.integers(
        2, size=rows
    )


def test_a_row_of_known_cells_that_was_never_learnt_is_refused_by_name():
    X, y = codes(400)
    model = TableClassifier().fit(X, y)
    before = pickle.dumps(model)
    with pytest.raises(NotHeldError, match=r"cannot forget row 2: .* label 1"):
        model.forget(pd.concat([X[:2], codes(1, seed=1)[0]]), [*y[:2], 1])
    with pytest.raises(NotHeldError, match="cannot forget row 0"):
        model.forget(X[:1], 1 - y[:1])
    with pytest.raises(NotHeldError):
        model.forget(X.iloc[[0, 0]], y[[0, 0]])
    assert pickle.dumps(model) == before


def test_a_row_is_known_however_it_is_spelt_or_parsed():
    X = pd.DataFrame({"x": np.random.default_rng(0).random(60), "c": ["Red", "Blue"] * 30})
    y = np.arange(60) % 3
    model = TableClassifier().fit(X, y)
    model.forget(X[:30].assign(x=np.nextafter(X.x[:30], 2), c=X.c[:30].str.upper()), y[:30])
    assert model.class_count_.sum() == 30


def test_a_seen_row_moves_the_blend_by_its_counts():
    X, y = CASES[0].data(300)
    text = "w1 w2 w9 w30"
    model = TextClassifier().fit([*X, *[text] * 7], [*y, *["bee"] * 5, *["cat"] * 2])
    classifier = model.classifier_
    without = pickle.loads(pickle.dumps(classifier))
    without.tallies[-1] = classifier.blank().tallies[-1]
    without.tallies[-1].renumber(np.zeros(0, np.int32), 3)
    blend = clone(model).adopt(without).predict_proba([text])[0]
    np.testing.assert_allclose(model.predict_proba([text])[0], (np.array([0, 5, 2]) + 3 * blend) / 10)
    (explanation,) = model.explain([text], "bee", "ant")
    logs = model.predict_log_proba([text])[0]
    assert explanation.contributions[SEEN_BEFORE] > 0
    assert explanation.log_odds == pytest.approx(logs[1] - logs[0])


@each_case(DEFAULTS)
def test_repeats_are_counted(case):
    X, y = case.data(200)
    model = clone(case.model).fit(X, y)
    counter = RepeatCounter(model.classifier_)
    model.partial_fit(rows_of(X, np.arange(10)), [*y[:7], "new", "new", "new"])
    assert counter.repeats() == 7


def test_past_the_bound_a_share_of_rows_is_still_known_and_the_law_holds(monkeypatch):
    monkeypatch.setattr(fingerprints, "MAX_FINGERPRINTS", 100)
    X, y = codes(1500)
    model = TableClassifier().fit(X, y)
    tally = model.classifier_.tallies[-1]
    assert tally.halvings >= 4 and 25 < tally.table.size <= 100
    halves = [model.blank().fit(X[rows], y[rows]) for rows in (slice(100, None), slice(100))]
    assert_same(halves[1].merge(halves[0]), model, X)
    with pytest.raises(NotHeldError, match="cannot forget row"):
        model.forget(*codes(200, seed=1))
    assert model.forget(X[:700], y[:700]).class_count_.sum() == 800


@pytest.mark.parametrize("kind", ["auto", "categorical"])
@pytest.mark.parametrize("later", [False, True])
def test_a_forgotten_row_leaves_no_word_category_or_class(kind, later, tmp_path):
    X, y = next(case for case in CASES if case.name == "table-auto").data(200)
    secret = X.iloc[[0, 1, 2]].assign(colour="Zed@Example.com", note=["Quokka w1", "w2 quokka", "QUOKKA"])
    labels = ["Whistleblower"] * 3
    model = TableClassifier({"note": "text"}, model=kind)
    if later:
        model.fit(X, y).partial_fit(secret, labels)
    else:
        model.fit(pd.concat([X, secret]), [*y, *labels])

    def traces():
        model.save(tmp_path / "model")
        stored = [(tmp_path / "model").read_bytes(), pickle.dumps(model), pickle.dumps(model.blank())]
        return [
            word for word in (b"zed@", b"quokka", b"whistle") if any(word in data.lower() for data in stored)
        ]

    assert len(traces()) == 3
    model.forget(secret, labels)
    assert traces() == []
    assert_same(load(tmp_path / "model"), model, X)


def test_the_commands_name_an_unlearnt_row_and_count_repeats(tmp_path, capsys):
    model = str(tmp_path / "model")
    reviews = str(EXAMPLES / "reviews.csv")
    (tmp_path / "typo.csv").write_text("label,text\ngood,and the and the\n")
    assert main(["train", reviews, "-o", model]) == 0
    assert main(["forget", model, str(tmp_path / "typo.csv")]) == 1
    assert "typo.csv, row 2: the model does not hold" in capsys.readouterr().err
    for command in (["merge", model, model, "-o", str(tmp_path / "twice")], ["learn", model, reviews]):
        assert main(command) == 0
        assert "It had 80 rows already" in capsys.readouterr().out


@pytest.mark.parametrize(
    "usual", [np.full(200, 50.0), np.random.default_rng(0).normal(50, 5, 200)], ids=["constant", "spread"]
)
@pytest.mark.parametrize("later", [False, True])
def test_a_mistyped_number_can_be_forgotten(usual, later):
    y = np.arange(201) % 2
    X = pd.DataFrame({"age": [*usual, 99999999], "other": np.random.default_rng(1).normal(y)})
    model = (
        TableClassifier().fit(X[:200], y[:200]).partial_fit(X[200:], y[200:])
        if later
        else TableClassifier().fit(X, y)
    )
    model.forget(X[200:], y[200:])
    assert_same(model, model.blank().fit(X[:200], y[:200]), X[:200], 1e-6)
    clean = TableClassifier().fit(X[:200], y[:200])
    assert np.abs(model.predict_proba(X[:200]) - clean.predict_proba(X[:200])).mean() < 0.08
