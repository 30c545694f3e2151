import gzip
import os

import pandas as pd
import pytest
from cases import EXAMPLES
from cli.support import (
    REVIEWS,
    REVIEWS_TEST,
    TICKETS,
    assert_same_models,
    predictions,
    refusal,
    run,
    write,
)

from tallybayes import TableClassifier, TextClassifier, load
from tallybayes.io import streams

TABLE_WRITERS = {
    "data.tsv": lambda frame, path: frame.to_csv(path, sep="\t", index=False),
    "data.csv.xz": lambda frame, path: frame.to_csv(path, index=False),
    "german.csv": lambda frame, path: frame.to_csv(
        path, sep=";", decimal=",", encoding="utf-16", index=False
    ),
    "data.parquet": lambda frame, path: frame.to_parquet(path),
    "data.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "data.xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


def test_it_says_what_it_chose_and_names_the_model_after_the_data():
    out = run("train", TICKETS, "--label", "Team").out
    assert out.startswith("Trained auto on 300 rows in 3 classes, into tickets.model.")
    assert "identifier (ignored)  id" in out and "Estimated accuracy 9" in out
    assert "tickets.model exists already" in refusal("train", TICKETS, "--label", "team")


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ([], TextClassifier()),
        (
            ["--model", "bernoulli", "--alpha", 0.5, "--ngrams", 2],
            TextClassifier("bernoulli", alpha=0.5, ngrams=2),
        ),
        (
            ["--model", "multinomial", "--binary", "--prior", "bad=0.9", "--prior", "good=0.1"],
            TextClassifier("multinomial", binary=True, priors={"bad": 0.9, "good": 0.1}),
        ),
    ],
)
def test_a_text_model_is_the_librarys(options, model):
    train, test = pd.read_csv(REVIEWS), pd.read_csv(REVIEWS_TEST)
    run("train", REVIEWS, *options, "-o", "m")
    expected = model.fit(train.text, train.label).predict_proba(test.text)
    assert predictions("m", REVIEWS_TEST)[["p_bad", "p_good"]].to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["auto", "categorical", "gaussian", "gda", "qda"])
def test_a_table_model_is_the_librarys(kind):
    frame = pd.read_csv(TICKETS)
    run("train", TICKETS, "--label", "team", "--model", kind, "-o", "m")
    expected = TableClassifier(model=kind).fit(frame.drop(columns="team"), frame.team).predict_proba(frame)
    assert predictions("m", TICKETS).iloc[:, 1:].to_numpy() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", TABLE_WRITERS)
def test_every_format_of_a_table_trains_and_predicts_alike(name, tickets):
    TABLE_WRITERS[name](pd.read_csv(TICKETS), name)
    run("train", name, "--label", "team", "-o", "m")
    assert_same_models("m", tickets, TICKETS)
    pd.testing.assert_frame_equal(predictions(tickets, name), predictions(tickets, TICKETS))


def test_folders_fasttext_standard_input_and_a_mix_train_alike(reviews):
    rows = pd.read_csv(REVIEWS).to_numpy()
    for number, (label, text) in enumerate(rows):
        write(f"all/{label}/{number}.txt", text)
    lines = [f"__label__{label} {text}\n" for label, text in rows]
    write("all.txt", "".join(lines))
    write("rest.txt", "".join(lines[30:]))
    pd.read_csv(REVIEWS)[:30].to_parquet("first.parquet")
    for data in (["all"], ["all.txt"], ["-"], ["first.parquet", "rest.txt"]):
        run("train", *data, "-o", "m", stdin=gzip.compress(REVIEWS.read_bytes()))
        assert_same_models("m", reviews, REVIEWS_TEST)


def test_chinese_in_gbk():
    write("gbk.csv", (EXAMPLES / "reviews-zh.csv").read_text("utf-8").encode("gbk"))
    run("train", "gbk.csv")
    assert run("predict", "gbk.model", "--text", "很好吃，推荐").rows[0]["prediction"] == "好评"


@pytest.mark.parametrize(("data", "label"), [(REVIEWS, "label"), (TICKETS, "team")])
def test_a_file_sorted_by_label_trains_the_same(data, label, monkeypatch):
    run("train", data, "--label", label, "-o", "shuffled")
    pd.read_csv(data, dtype=str).sort_values(label).to_csv("sorted.csv", index=False)
    monkeypatch.setattr(streams, "BLOCK_BYTES", 1000)
    run("train", "sorted.csv", "--label", label, "-o", "sorted")
    assert_same_models("sorted", "shuffled", data, 1e-6)


def test_labels_spelt_differently_are_one_class_and_unlabelled_rows_are_counted():
    write("a.csv", "label,text\nSpam,buy now\n1,one\nNA,none\n007,bond\n,no label\n")
    write("b.csv", "Text;LABEL\ncheap;spam \nuno;1.0\nseven;7\nnor here; \n")
    output = run("train", "a.csv", "b.csv", "--json")
    assert output.json["classes"] == {"007": 1, "1": 2, "7": 1, "NA": 1, "Spam": 2}
    assert output.json["unlabelled_rows"] == 2
    assert "'spam' as 'Spam'" in output.err
    assert "Left out 2 rows with no label." in run("train", "a.csv", "b.csv", "-o", "m").out


def test_blank_columns_and_a_row_of_totals_are_ignored(tickets, reviews):
    for data, label, model in [(TICKETS, "team", tickets), (REVIEWS, "label", reviews)]:
        run("train", write("d.csv", data.read_text().replace("\n", ",\n")), "--label", label, "-o", "m")
        assert_same_models("m", model, data)
    totalled = write("d.csv", TICKETS.read_text() + "Total,,,,28632.99,5904,,\n")
    assert len(predictions(tickets, totalled)) == 300


def test_a_weight_is_that_many_copies():
    write("weighted.csv", "label,text,n\na,x y,3\nb,y z,1\nb,never,0\n")
    write("copies.csv", "label,text\n" + "a,x y\n" * 3 + "b,y z\n")
    run("train", "weighted.csv", "--weight", "n", "--model", "multinomial")
    run("train", "copies.csv", "--model", "multinomial")
    assert_same_models("weighted.model", "copies.model", "weighted.csv")


def test_columns_bins_and_a_vocabulary_can_be_declared():
    run(
        "train",
        TICKETS,
        "--label",
        "team",
        "--column",
        "Amount=identifier",
        "--bins",
        "days_since_order=5,10",
    )
    assert load("tickets.model").column_kinds_["amount"] == "identifier"
    assert "days_since_order, 3 bins" in run("inspect", "tickets.model").out
    run("train", REVIEWS, "--model", "multinomial", "--vocabulary", write("words", "cold\r\nhot\r\n\r\n"))
    assert list(load("reviews.model").vocabulary_) == ["cold", "hot"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", [], "d.csv is empty"),
        ("label,text\n", [], "d.csv has no rows of data"),
        ("y,text\na,b\n", [], "d.csv has no column 'label'; its columns are 'y', 'text'"),
        ("label,text\na,one\na,two\n", [], "only one class, 'a'"),
        ("label,text\n,one\n,two\n", [], "no row with a label"),
        ("label\na\nb\n", [], "no column to learn from"),
        ("label,x\n" + "".join(f"{n}.5,{n % 3}\n" for n in range(300)), [], "is it the right column?"),
        (
            "label,x,n\na,1,1\nb,2,-1\n",
            ["--weight", "n"],
            "row 3, column 'n': a weight must be a number, 0 or more",
        ),
        ("label,x\na,1\nb,2\n", ["--weight", "label"], "'label'"),
        ("label,x\na,1\nb,2\n", ["--column", "z=number"], "--column or --ignore names 'z'"),
        ("label,x\na,1\nb,2\n", ["--column", "x=colour"], "colour"),
        ("label,x\na,1\nb,2\n", ["--alpha", 2], "--alpha needs --model"),
        ("label,x\na,1\nb,2\n", ["--model", "multinomial", "--ngrams", 0], "ngrams"),
        ("label,x\na,1\nb,2\n", ["--bins", "x=a,b"], "--bins needs a number"),
        ("label,x\na,1\nb,2\n", ["--prior", "a=1"], "none for the class 'b'"),
        ("label,x\na,1\nb,2\n", ["-o", "d.csv"], "is also an input"),
        ("label,x\na,1\nb,2\n", ["-o", "absent/m"], "there is no folder absent"),
        ("label,x\na,1\nb,2\n", ["-o", "-"], "name a file"),
    ],
)
def test_a_fault_gets_one_line_and_no_model(content, options, message):
    assert message in refusal("train", write("d.csv", content), *options)
    assert os.listdir() == ["d.csv"]


def test_a_later_row_of_the_wrong_kind_is_named(tickets):
    frame = pd.read_csv(TICKETS, dtype=str)
    frame.loc[250, "amount"] = "ask"
    frame.to_csv("later.csv", index=False)
    message = "tallybayes: later.csv, row 252, column 'amount': 'ask' is not a number\n"
    assert refusal("train", TICKETS, "later.csv", "--label", "team", "-o", "m", "--strict") == message
    for command in ("predict", "evaluate", "learn", "forget", "explain", "retune"):
        assert refusal(command, tickets, "later.csv", "--strict") == message


def test_data_and_models_never_replace_each_other():
    data = write("precious.csv", "label,text\na,b\n")
    assert "is not a model" in refusal("train", "-o", data, REVIEWS)
    for name in ("first", "second", "second"):
        run("train", REVIEWS, "-o", name)
    assert "is a model" in refusal("predict", "first", REVIEWS, "-o", "second")
    assert data.read_text() == "label,text\na,b\n"
    assert_same_models("first", "second", REVIEWS)


def test_a_model_from_python_remembers_its_label_column():
    tickets = pd.read_csv(TICKETS)
    TableClassifier().fit(tickets.drop(columns="team"), tickets.team).save("tickets.model")
    assert "on 300 rows" in run("evaluate", "tickets.model", TICKETS).out
