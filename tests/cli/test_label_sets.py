"""A multi-label model through the commands and the server's service."""

import json

import numpy as np
import pandas as pd
import pytest
from cases import EXAMPLES
from cli.support import attempt, run

from tallybayes import load
from tallybayes.classifier.decisions import Rule
from tallybayes.io.label_lists import list_hint
from tallybayes.serving.wrapped import open_service

TRAIN = EXAMPLES / "feedback.csv"
TEST = EXAMPLES / "feedback-test.csv"


def read(path):
    frame = pd.read_csv(path, keep_default_na=False)
    return frame.text.tolist(), [cell.split("|") if cell else [] for cell in frame.topics]


def train(*data, separator="|"):
    run("train", *data, "--label", "topics", "--label-separator", separator, "-o", "m")
    return load("m")


def test_the_commands_and_the_server_answer_as_python_does():
    model = train(TRAIN)
    X, y = read(TEST)
    expected = model.predict(X)
    assert {0, 1, 2} <= set(map(len, expected))
    rows = run("predict", "m", TEST).rows
    assert [row["prediction"] for row in rows] == list(map("|".join, expected))
    np.testing.assert_allclose([float(row["p_price"]) for row in rows], model.predict_proba(X)[:, 2])
    run("predict", "m", TEST, "-o", "out.parquet")
    assert list(map(list, pd.read_parquet("out.parquet").prediction)) == expected
    records = run(
        "predict", "m", TEST, "--output-format", "jsonl", "--top", "2", "--threshold", "price=0"
    ).records
    assert [each["prediction"] for each in records] == model.predict(X, threshold={"price": 0})
    assert [each["class_2"] for each in records] == model.predict_top(X, 2)[0][:, 1].tolist()
    result = run("evaluate", "m", TEST, "--json").json
    assert result["micro_f1"] == model.score(X, y) > 0.9
    assert "Precision at 1" in run("evaluate", "m", TEST).out
    assert run("explain", "m", "--text", X[0], "--for", "price", "--json").json["against"] == "not price"
    assert "120 rows with 5 labels" in run("inspect", "m").out
    service = open_service("m", Rule())
    service.warm()
    assert [each["prediction"] for each in service.predict({"rows": X})["predictions"]] == expected
    assert service.explain({"rows": X, "label": "price"})["explanations"][0]["label"] == "price"
    assert service.describe()["rows"] == 120


def test_learn_forget_like_and_merge_keep_the_law():
    X, _ = read(TEST)
    before = train(TRAIN).decision_function(X)
    run("train", TEST, "--like", "m", "-o", "other")
    run("merge", "m", "other", "-o", "both")
    assert "holds 150 rows" in run("learn", "m", TEST, "--no-retune").out
    np.testing.assert_allclose(load("m").decision_function(X), load("both").decision_function(X), atol=1e-7)
    np.testing.assert_allclose(
        load("other").decision_function(X), load("m").blank().fit(*read(TEST)).decision_function(X)
    )
    run("forget", "m", TEST)
    np.testing.assert_allclose(load("m").decision_function(X), before, atol=1e-7)
    assert attempt("forget", "m", TEST).status == 1
    run("train", TEST, "--label", "topics", "-o", "single")
    assert (
        "cannot merge a multi-label model with a single-label"
        in attempt("merge", "m", "single", "-o", "x").err
    )


@pytest.mark.parametrize("form", ["parquet", "jsonl", "fasttext", "pandas", "commas"])
def test_every_form_of_file_gives_one_model(form, tmp_path):
    X, y = read(TRAIN)
    expected = train(TRAIN, "--model", "multinomial").decision_function(X)
    frame = pd.DataFrame({"topics": y, "text": X})
    if form == "parquet":
        frame.to_parquet("d")
    elif form == "jsonl":
        (tmp_path / "d").write_text("".join(json.dumps(row) + "\n" for row in frame.to_dict("records")))
    elif form == "fasttext":
        lines = [
            "".join(f"__label__{label} " for label in labels) + text
            for text, labels in zip(X, y, strict=True)
        ]
        (tmp_path / "d").write_text("\n".join(lines))
    else:  # pandas saves a list as Python prints it
        frame.assign(topics=y if form == "pandas" else [" , ".join(labels) for labels in y]).to_csv(
            "d", index=False
        )
    np.testing.assert_allclose(
        train("d", "--model", "multinomial", separator=",").decision_function(X), expected
    )
    assert "--label-separator" in attempt("train", "d", "--label", "topics", "-o", "single").err


def test_whole_numbers_are_labels_that_are_numbers(tmp_path):
    (tmp_path / "d.csv").write_text("topics,text\n1|10,a b\n2,c d\n10| 2|,e f\n")
    assert train("d.csv").classes_.tolist() == [1, 2, 10]


@pytest.mark.parametrize(
    ("labels", "mark"),
    [
        (["a", "b", "a|b"], "|"),
        (["a;b", "b;c", "a;c"], ";"),
        (['["a", "b"]', '["c"]'], "|"),
        (["Smith, John", "Smith, Ann", "Lee, Kim"], None),
        (["(0, 10]", "(10, 20]", "[20, 30)"], None),
        (["spam", "ham", 3], None),
    ],
)
def test_only_labels_that_look_like_lists_get_a_hint(labels, mark):
    assert list_hint(labels).endswith(repr(mark)) if mark else not list_hint(labels)


def test_an_empty_row_is_no_example_but_a_text_without_labels_is(tmp_path):
    (tmp_path / "d.csv").write_text("topics,text\na,one two\n,\nb,three four\n,five six\n")
    train("d.csv")
    facts = run("inspect", "m", "--json").json
    assert (facts["rows"], facts["multi_label"]["rows_without_labels"]) == (3, 1)
