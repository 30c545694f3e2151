"""A sequence model through the commands and the server's service."""

import json

import numpy as np
import pandas as pd
import pytest
from cases import EXAMPLES
from cli.support import attempt, run

from tallybayes import GaussianNB, SequenceClassifier, load
from tallybayes.classifier.decisions import Rule
from tallybayes.errors import TallyBayesError
from tallybayes.serving.wrapped import open_service

TRAIN = EXAMPLES / "letters.csv"
TEST = EXAMPLES / "letters-test.csv"
LINES = pd.read_csv(TEST)


@pytest.fixture
def model():
    run("train", TRAIN, "--label", "part", "--sequence", "letter", "-o", "m")
    return load("m")


def probabilities(rows):
    return [[float(value) for name, value in row.items() if name.startswith("p_")] for row in rows]


def test_the_commands_answer_as_python_does(model):
    path = model.predict(LINES.text, LINES.letter)
    rows = run("predict", "m", TEST, "--keep-all").rows
    assert [row["prediction"] for row in rows] == path.tolist()
    assert [row["text"] for row in rows] == LINES.text.tolist()
    np.testing.assert_allclose(probabilities(rows), model.predict_proba(LINES.text, LINES.letter), atol=1e-9)
    filtered = run("predict", "m", TEST, "--filter").rows
    np.testing.assert_allclose(
        probabilities(filtered), model.filter_proba(LINES.text, LINES.letter), atol=1e-9
    )
    assert run("evaluate", "m", TEST, "--json").json["accuracy"] == np.mean(path == LINES.part)
    assert [each["label"] for each in run("explain", "m", TEST, "--json").records] == path.tolist()
    facts = run("inspect", "m", "--json").json["sequence"]
    assert (facts["column"], facts["sequences"]) == ("letter", 40)
    assert facts["transitions"]["closing"]["signature"] > 0.8
    assert "(start)" in run("inspect", "m").out


def test_texts_are_one_sequence_and_lines_a_live_one(model, monkeypatch):
    from tallybayes.cli import lines

    texts = ["Ben,", "Thank you.", "Thank you.", "Ben"]
    rows = run("predict", "m", *(word for text in texts for word in ("--text", text))).rows
    np.testing.assert_allclose(probabilities(rows), model.predict_proba(texts), atol=1e-9)
    monkeypatch.setattr(lines, "_BLOCK_BYTES", 8)
    rows = run("predict", "m", "--lines", stdin="\n".join(texts).encode()).rows
    np.testing.assert_allclose(probabilities(rows), model.filter_proba(texts), atol=1e-9)


def test_learn_forget_like_and_merge_keep_the_law(model):
    before = run("predict", "m", TEST).rows
    run("train", TEST, "--like", "m", "-o", "other")
    run("merge", "m", "other", "-o", "both")
    run("learn", "m", TEST, "--no-retune")
    learnt = probabilities(run("predict", "m", TEST).rows)
    np.testing.assert_allclose(learnt, probabilities(run("predict", "both", TEST).rows), atol=1e-9)
    assert not np.allclose(learnt, probabilities(before))
    LINES[2:].to_csv("cut.csv", index=False)
    assert "must be whole" in attempt("forget", "m", "cut.csv").err
    run("forget", "m", TEST)
    np.testing.assert_allclose(
        probabilities(run("predict", "m", TEST).rows), probabilities(before), atol=1e-9
    )


@pytest.mark.parametrize("length", [7, 3000])
def test_sequences_span_the_batches_of_a_file(length):
    rng = np.random.default_rng(0)
    y = np.cumsum(rng.random(6000) < 0.1) % 3
    frame = pd.DataFrame(
        {"run": np.arange(6000) // length, "x": (y + rng.normal(size=6000)).round(3), "label": y}
    )
    paths = [f"{start}.csv" for start in range(0, 6000, 1000)]  # a batch never holds two files
    for start, path in zip(range(0, 6000, 1000), paths, strict=True):
        frame[start : start + 1000].to_csv(path, index=False)
    run("train", *paths, "--sequence", "run", "--model", "gaussian", "-o", "m")
    expected = SequenceClassifier(GaussianNB()).fit(frame[["x"]], y, frame.run)
    np.testing.assert_array_equal(load("m").transition_count_, expected.transition_count_)
    for flags, method in (([], expected.predict_proba), (["--filter"], expected.filter_proba)):
        rows = run("predict", "m", *paths, "--keep", "x", *flags).rows
        np.testing.assert_allclose(probabilities(rows), method(frame[["x"]], frame.run), atol=1e-7)
        assert [float(row["x"]) for row in rows] == frame.x.tolist()
    assert run("evaluate", "m", *paths, "--json").json["accuracy"] == expected.score(
        frame[["x"]], y, frame.run
    )
    expected.save("unnamed")
    assert len(run("predict", "unnamed", paths[0]).rows) == 1000


def test_a_row_without_a_label_is_a_gap_and_a_file_may_be_one_sequence(tmp_path):
    (tmp_path / "d.csv").write_text("label,text\na,one\na,two\n,three\nb,four\nb,five\n")
    assert "Left out 1 row" in run("train", "d.csv", "--sequence", "", "-o", "m").out
    assert load("m").transition_count_.tolist() == [[1, 0], [0, 1]]
    assert run("evaluate", "m", "d.csv", "--json").json["rows"] == 4


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train apart.csv --label part --sequence letter -o n", "row 4 goes back to the sequence '1'"),
        ("learn m apart.csv", "row 4 goes back"),
        ("predict m apart.csv", "row 3 of apart.csv goes back"),
        ("evaluate m unnamed.csv", "row 3 has no number or string"),
        ("train apart.csv --label part --sequence nothing -o n", "no column 'nothing'"),
        ("train apart.csv --label part --sequence part -o n", "both the label and"),
        ("predict m apart.csv --max-error 0.1", "takes no other priors"),
        ("evaluate m apart.csv --report r.html", "not for a sequence model"),
        ("learn m apart.csv --label-separator |", "is for a multi-label model"),
        ("retune m apart.csv", "retunes only as it learns"),
        ("sample m", "is a sequence model"),
    ],
)
def test_faults_are_named(command, message, model, tmp_path):
    (tmp_path / "apart.csv").write_text("letter,part,text\n1,body,a b\n2,closing,c d\n1,body,e f\n")
    (tmp_path / "unnamed.csv").write_text("letter,part,text\n1,body,a b\n,body,c d\n")
    stored = (tmp_path / "m").read_bytes()
    output = attempt(*command.split())
    assert (output.status, message in output.err) == (1, True), output.err
    assert (tmp_path / "m").read_bytes() == stored


def test_the_server_takes_groups_a_column_and_a_state(model):
    service = open_service("m", Rule())
    service.warm()
    texts = LINES.text.tolist()
    answers = service.predict({"rows": texts, "groups": LINES.letter.tolist()})["predictions"]
    np.testing.assert_allclose(probabilities(answers), model.predict_proba(texts, LINES.letter), atol=1e-9)
    records = json.loads(LINES[["letter", "text"]].to_json(orient="records"))
    assert service.predict({"rows": records})["predictions"] == answers
    assert [each["label"] for each in service.explain({"rows": records})["explanations"]] == [
        answer["prediction"] for answer in answers
    ]
    first = service.predict({"rows": texts[:2], "filter": True})["predictions"]
    rest = service.predict({"rows": texts[2:], "previous": first[-1]})["predictions"]
    np.testing.assert_allclose(probabilities(first + rest), model.filter_proba(texts), atol=1e-9)
    assert service.describe()["sequence"]["sequences"] == 40
    for bad in ({"groups": [1]}, {"groups": "ab"}, {"groups": [{}, {}]}, {"previous": {}}, {"previous": "a"}):
        with pytest.raises(TallyBayesError):
            service.predict({"rows": texts[:2]} | bad)


def test_empty_rows_between_sequences_change_nothing(tmp_path):
    (tmp_path / "d.csv").write_text(
        "sequence,label,text\n1,a,one\n１,b,two\n,,\n2,a,three\n2,b,four\n,,\n", "utf-8"
    )
    run("train", "d.csv", "--sequence", "sequence", "-o", "m")
    assert load("m")._model.transitions.counts.tolist() == [[0, 2, 0], [0, 0, 2], [2, 0, 0]]
