"""Rows are accounted for, and a model reads later files as it read its first."""

import io
import os
import re
import stat

import numpy as np
import pandas as pd
import pytest
from cli.support import TICKETS, refusal, run, write

from tallybayes import TableClassifier, load
from tallybayes.io import sampling

RNG_SEED = 0


def table(rows=200, **columns):
    """Two classes, one column that tells them apart fairly well, and any others."""
    rng = np.random.default_rng(RNG_SEED)
    y = np.arange(rows) % 2
    return pd.DataFrame(
        {"label": np.array(["a", "b"])[y], "x": (50 + 9 * y + 4 * rng.normal(size=rows)).round(1)} | columns
    )


def trained(frame, *options, **writing):
    frame.to_csv("d.csv", **{"index": False} | writing)
    return run("train", "d.csv", "-o", "m", *options)


def predicted(content, *options):
    output = run("predict", "m", write("new.csv", content), *options)
    return pd.read_csv(io.StringIO(output.out)), output.err


def test_a_row_of_missing_cells_gets_its_prediction_in_place():
    trained(table(z=1.5), "--model", "gaussian")
    found, err = predicted("x,z\n40,1\n,\n70,1\n")
    assert found["p_b"].round(2).tolist() == [0, 0.5, 1]
    assert err == "read 1 empty row as missing cells (new.csv, row 3)\n"


@pytest.mark.parametrize("spell", ["{} kg", "USD {}", "{}元"])
def test_numbers_with_units_give_the_plain_numbers_model(spell):
    trained(table(), "--model", "gaussian")
    expected = predicted("x\n53\n")[0]
    trained(table().assign(x=lambda frame: frame.x.map(spell.format)), "--model", "gaussian")
    pd.testing.assert_frame_equal(predicted(f"x\n{spell.format(53)}\n")[0], expected)


def test_a_stray_cell_is_counted_once_or_refused():
    frame = table().astype(str)
    frame.loc[7, "x"] = "pending"
    assert (
        trained(frame).err
        == "read 1 cell of column 'x' as missing (d.csv, row 9: 'pending' is not a number)\n"
    )
    assert "d.csv, row 9, column 'x': 'pending'" in refusal("train", "d.csv", "-o", "strict", "--strict")


def test_codes_that_repeat_only_far_down_the_file_are_not_identifiers():
    rng = np.random.default_rng(RNG_SEED)
    frame = pd.DataFrame({"customer": [f"C{n:05}" for n in range(6000)] * 4, "label": list("ab") * 12_000})
    frame["note"] = [" ".join(map(str, words)) for words in rng.integers(99, size=(24_000, 7))]
    facts = trained(frame, "--model", "multinomial", "--json").json
    assert facts["columns"] == {"customer": "text", "note": "text"}


def test_python_and_the_command_line_infer_one_schema():
    run("train", TICKETS, "--label", "team", "-o", "m", "--model", "gaussian")
    frame = pd.read_csv(TICKETS).sample(frac=1, random_state=RNG_SEED)
    model = TableClassifier(model="gaussian").fit(frame.drop(columns="team"), frame["team"])
    assert model.classifier_.settings.schema == load("m").classifier_.settings.schema


def test_a_saved_index_is_ignored():
    frame = table(2000).sort_values("label", ignore_index=True).sample(200, random_state=RNG_SEED)
    frame = pd.concat([frame, frame.assign(x=frame.x + 0.1)])
    assert trained(frame, "--json", index=True).json["columns"] == {"column_1": "identifier", "x": "number"}
    read_back = pd.read_csv("d.csv")
    assert (
        TableClassifier().fit(read_back[["Unnamed: 0", "x"]], frame.label).column_kinds_["Unnamed: 0"]
        == "identifier"
    )
    frame.rename_axis("__null_dask_index__").to_parquet("d.parquet")
    assert run("train", "d.parquet", "--json").json["columns"]["__null_dask_index__"] == "identifier"


@pytest.mark.parametrize(
    "leak", [["yes", "no"] * 100, [0, 1] * 100, np.arange(200) % 2 + np.arange(200) / 999]
)
def test_a_column_that_gives_the_label_away_is_named_and_can_be_ignored(leak):
    frame = table(outcome=leak, constant="k").sort_values("label")
    (warning,) = trained(frame).err.splitlines()
    assert "column 'outcome' gives the label away" in warning
    output = trained(frame, "--ignore", "outcome")
    assert output.err == ""
    assert "identifier (ignored)  outcome" in output.out


def test_train_lists_a_text_models_columns_and_leaves_weights_to_inspect():
    output = run(
        "train",
        TICKETS,
        "--label",
        "team",
        "-o",
        "m",
        *(f"--ignore={name}" for name in ("opened", "plan", "channel", "amount", "days_since_order")),
    )
    assert "text                  message" in output.out
    assert "identifier (ignored)  id, opened, plan" in output.out
    assert "Blend" not in output.out
    assert "Blend" in run("inspect", "m").out


def test_a_column_that_only_a_later_file_has_is_named():
    table().to_csv("a.csv", index=False)
    table(extra=1).to_csv("b.csv", index=False)
    assert "left out 'extra' of b.csv" in run("train", "a.csv", "b.csv").err


def test_later_files_are_read_as_in_training_unless_they_say_otherwise():
    days = pd.date_range("2024-01-01", periods=200).strftime("%d/%m/%Y")
    trained(table(day=days), "--model", "gaussian", sep=";", decimal=",")

    def values(content):
        return run("explain", "m", write("new.csv", content)).out

    assert "x = 1234" in values("x,day\n1.234,01/02/2024\n").replace("1,234", "1234")
    assert "day = 2024-02-01" in values("x,day\n1.234,01/02/2024\n")
    settled = values("x,day\n1.234,01/02/2024\n2.5,01/13/2024\n")
    assert "x = 1.234" in settled
    assert "day = 2024-01-02" in settled


def test_a_model_remembers_its_weight_column():
    write("d.csv", "label,text,n\na,one,3\na,two,1\nb,three,1\n")
    run("train", "d.csv", "--weight", "n", "--model", "multinomial", "-o", "m")
    assert run("forget", "m", write("f.csv", "label,text,n\na,one,3\n"), "--json").json["rows"] == 2
    assert run("learn", "m", "f.csv", "--weight", "", "--json").json["rows"] == 3
    assert "has no weight column 'n'" in run("learn", "m", write("g.csv", "label,text\nb,four\n")).err


def test_whole_number_labels_are_numbers_and_their_strings_are_accepted():
    frame = table(label=[1, 2, 10, 2] * 50)
    trained(frame, "--model", "gaussian", "--prior", "10=0.5", "--prior", "1=0.25", "--prior", "2=0.25")
    model, X = load("m"), frame[["x"]]
    assert model.classes_.tolist() == [1, 2, 10]
    assert model.class_prior_[2] == pytest.approx(0.5)
    assert model.score(X, frame.label.astype(str)) == (model.predict(X) == frame.label).mean() > 0
    model.partial_fit(X[:3], ["10", "2", "10"]).forget(X[:1], ["1"])
    assert model.class_count_.tolist() == [49, 101, 52]
    assert model.explain(X[:1], "10")[0].label == 10


def test_one_word_among_whole_number_labels_makes_them_all_strings(monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 100)
    trained(table(5001, label=[*[1, 2] * 2500, "other"]), "--model", "gaussian")
    assert load("m").classes_.tolist() == ["1", "2", "other"]


def test_a_sample_reads_back():
    trained(table(label=["+", "-"] * 100), "--model", "gaussian")
    run("sample", "m", "-o", "drawn.csv")
    assert list(run("learn", "m", "drawn.csv", "--json").json["classes"]) == ["+", "-"]


def test_an_encoding_that_is_not_utf8_is_named():
    with open("d.csv", "w", encoding="cp1251") as file:
        file.write("label,text\nхорошо,Очень вкусно и быстро\nплохо,Привезли холодное и поздно\n")
    output = run("train", "d.csv", "--json")
    assert "read d.csv as cp1251" in output.err
    assert list(output.json["classes"]) == ["плохо", "хорошо"]


def test_a_model_made_from_a_private_one_is_private():
    trained(table(), "--model", "gaussian")
    run("learn", "m", "d.csv", "-o", "public")
    os.chmod("m", 0o600)
    run("learn", "m", "d.csv", "-o", "learnt")
    run("merge", "public", "m", "-o", "merged")
    assert [stat.S_IMODE(os.stat(name).st_mode) for name in ("learnt", "merged")] == [0o600] * 2


def test_a_report_replaces_only_a_web_page():
    trained(table(), "--model", "gaussian")
    other = write("other.csv", "label,x\na,1\n")
    assert "is not a web page" in refusal("evaluate", "m", "d.csv", "--report", other)
    assert other.read_text() == "label,x\na,1\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_root_leaves_a_model_and_its_lock_to_their_owner():
    trained(table(), "--model", "gaussian")
    os.chown("m", 1234, 5678)
    run("learn", "m", "d.csv")
    assert {(os.stat(name).st_uid, os.stat(name).st_gid) for name in os.listdir() if name != "d.csv"} == {
        (1234, 5678)
    }


def test_train_shows_the_baseline_and_the_weakest_classes():
    out = trained(table(label=["a", "b", "a", "c"] * 49 + ["a", "a", "b", "Rare"])).out
    assert "(always the commonest class: 50.0%)" in out
    assert re.search(r"Weakest classes, by recall: [bc] \d.*, [bc] \d", out)


def test_a_renamed_column_is_read_by_its_old_name():
    trained(table(), "--model", "gaussian")
    expected = predicted("x\n53\n")[0]
    assert "--rename OLD=NEW" in refusal("predict", "m", write("new.csv", "Size (cm)\n53\n"))
    pd.testing.assert_frame_equal(predicted("Size (cm)\n53\n", "--rename", "size (cm)=x")[0], expected)
