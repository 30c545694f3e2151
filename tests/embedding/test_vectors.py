import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tallybayes
from tallybayes import TableClassifier
from tallybayes.cli import main
from tallybayes.errors import TallyBayesError

WIDTH = 48


def drawn(rows, seed, width=WIDTH):
    centres = np.random.default_rng(0).normal(size=(4, width))
    y = np.arange(rows) % 4
    noise = np.random.default_rng(seed).normal(size=(rows, width))
    return (centres[y] * (5 / width**0.5) + noise).astype(np.float32), y


@pytest.fixture(scope="module")
def model():
    X, y = drawn(120, 1)
    return TableClassifier().fit({"v": X.tolist()}, y)


def test_a_column_of_384_numbers_is_read_as_numbers_and_its_estimate_is_true():
    X, y = drawn(400, 1, 384)
    new, truth = drawn(400, 2, 384)
    model = TableClassifier().fit(pd.DataFrame({"v": X.tolist()}), y)
    assert model.column_kinds_ == {"v": "vector"}
    accuracy = model.score(pd.DataFrame({"v": new.tolist()}), truth)
    assert accuracy > 0.93
    assert model.estimate_.accuracy == pytest.approx(accuracy, abs=0.05)


@pytest.mark.parametrize(
    "table",
    [
        lambda X: pd.DataFrame({"v": list(X)}),
        lambda X: pl.DataFrame({"v": X}),
        lambda X: pa.table({"v": pa.array(X.tolist(), pa.large_list(pa.float64()))}),
        lambda X: [{"v": row} for row in X.tolist()],
        lambda X: pd.DataFrame({"v": list(map(json.dumps, X.tolist()))}),
    ],
)
def test_every_container_gives_the_same_model(model, table):
    X, y = drawn(120, 1)
    new, _ = drawn(10, 2)
    got = TableClassifier().fit(table(X), y).predict_proba(table(new))
    np.testing.assert_allclose(got, model.predict_proba({"v": new.tolist()}), atol=1e-9)


def test_units_and_offsets_make_no_difference(model):
    X, y = drawn(120, 1)
    new, _ = drawn(50, 2)
    moved = TableClassifier().fit({"v": (X * 1000 + 5000).tolist()}, y)
    got = moved.predict_proba({"v": (new * 1000 + 5000).tolist()})
    np.testing.assert_allclose(got, model.predict_proba({"v": new.tolist()}), atol=0.02)


def test_a_missing_vector_gets_the_prior(model):
    np.testing.assert_allclose(model.predict_proba({"v": [None, []]}), 0.25)


@pytest.mark.parametrize(
    ("cell", "message"),
    [([1.0, 2.0], "has 2 numbers, but the column's have 48"), ([np.inf] * WIDTH, "infinite")],
)
def test_a_wrong_vector_is_refused_with_its_place(model, cell, message):
    with pytest.raises(TallyBayesError, match=f"row 1, column 'v'.*{message}"):
        model.predict({"v": [[0.0] * WIDTH, cell]})


def test_lists_of_unequal_lengths_or_of_words_are_not_vectors():
    table = {"ids": [list(range(1 + row % 5)) for row in range(40)], "tags": [["a", "b"], ["c", "d"]] * 20}
    assert "vector" not in TableClassifier().fit(table, [0, 1] * 20).column_kinds_.values()


def test_vectors_are_forgotten_exactly_and_explained_beside_other_columns():
    X, y = drawn(100, 1)
    table = pd.DataFrame({"v": list(X), "size": np.arange(100) % 7})
    model = TableClassifier().fit(table, y)
    expected = model.blank().fit(table[:80], y[:80]).predict_log_proba(table[80:])
    model.forget(table[80:], y[80:])
    np.testing.assert_allclose(model.predict_log_proba(table[80:]), expected, atol=1e-8)
    with pytest.raises(TallyBayesError, match="forget"):
        model.forget(table[:1].assign(v=[X[99]]), y[:1])
    logs = np.sort(expected[0])
    [explanation] = model.explain(table[80:81])
    assert "v" in explanation.contributions
    assert explanation.log_odds == pytest.approx(logs[-1] - logs[-2])


def test_vectors_are_drawn_and_judged_novel(model):
    rows, labels = model.sample(100, random_state=0)
    assert model.score(rows, labels) > 0.9
    assert model.is_novel({"v": [[9.0] * WIDTH, drawn(1, 5)[0][0].tolist()]}).tolist() == [True, False]


@pytest.mark.parametrize("name", ["data.parquet", "data.jsonl", "data.csv"])
def test_files_give_the_model_that_python_does(model, name, tmp_path):
    X, y = drawn(120, 1)
    frame = pd.DataFrame({"label": y, "v": X.tolist()})
    path = tmp_path / name
    if name.endswith("jsonl"):
        path.write_text("".join(json.dumps(row) + "\n" for row in frame.to_dict("records")))
    else:
        (frame.to_csv if name.endswith("csv") else frame.to_parquet)(path, index=False)
    assert main(["train", str(path), "-o", str(tmp_path / "m")]) == 0
    new = {"v": drawn(10, 2)[0].tolist()}
    np.testing.assert_allclose(tallybayes.load(tmp_path / "m").predict_proba(new), model.predict_proba(new))
