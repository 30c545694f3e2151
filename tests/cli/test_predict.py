import os

import pandas as pd
import pytest
from cli.support import REVIEWS, REVIEWS_TEST, TICKETS, predictions, refusal, run, write
from sklearn.metrics import accuracy_score, confusion_matrix, log_loss

from tallybayes import GDA, CategoricalNB, MultinomialNB, load
from tallybayes.io import streams


def test_a_row_for_each_input_row_in_order(tickets, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 2000)
    frame, found = pd.read_csv(TICKETS), predictions(tickets, TICKETS, "--keep", "id", "--keep", "amount")
    assert list(found) == ["prediction", "p_billing", "p_shipping", "p_technical", "id", "amount"]
    assert found[["id", "amount"]].equals(frame[["id", "amount"]])
    assert found.prediction.tolist() == load(tickets).predict(frame).tolist()


def test_texts_come_from_arguments_standard_input_or_another_column(reviews):
    expected = run("predict", reviews, "--text", "Cold, and late").out
    assert expected.startswith("prediction,p_bad,p_good\nbad,")
    assert run("predict", reviews, "--text", "-", stdin=b"Cold, and late\n").out == expected
    assert run("predict", reviews, "-", stdin=b"text\nCold, and late\n").out == expected
    assert (
        run("predict", reviews, write("d.csv", "body\nCold, and late\n"), "--text-column", "body").out
        == expected
    )


def test_an_empty_text_gets_the_prior():
    run("train", write("d.csv", "label,text\na,x\na,y\na,z\nb,w\n"), "--model", "multinomial")
    assert predictions("d.model", "--text", "").p_a[0] == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out.csv", pd.read_csv),
        ("out.tsv", lambda path: pd.read_csv(path, sep="\t")),
        ("out.jsonl", lambda path: pd.read_json(path, lines=True)),
        ("out.parquet", pd.read_parquet),
    ],
)
def test_the_extension_chooses_the_output_format(tickets, name, read):
    assert run("predict", tickets, TICKETS, "--keep", "message", "-o", name).out == ""
    pd.testing.assert_frame_equal(read(name), predictions(tickets, TICKETS, "--keep", "message"))


def test_formulas_stay_text_in_csv_and_unchanged_in_json():
    run("train", write("d.csv", "label,text\n=a,=1+1\n-1,@home\n"), "--model", "multinomial")
    rows = run("predict", "d.model", "d.csv", "--keep", "text").rows
    assert [(row["prediction"], row["text"]) for row in rows] == [("'=a", "'=1+1"), ("-1", "'@home")]
    first = run("predict", "d.model", "d.csv", "--keep", "text", "--json").records[0]
    assert (first["prediction"], first["text"]) == ("=a", "=1+1")


def test_it_abstains_below_the_given_probability(reviews):
    found = predictions(reviews, REVIEWS_TEST, "--min-probability", 0.8)
    unsure = found[["p_bad", "p_good"]].max(axis=1) < 0.8
    assert 0 < unsure.sum() < len(found)
    assert found.prediction.isna().equals(unsure)


def test_it_flags_rows_unlike_any_in_training(tickets):
    frame = pd.read_csv(TICKETS)
    frame.loc[7, ["amount", "days_since_order"]] = 1_000_000
    frame.to_csv("odd.csv", index=False)
    novel = predictions(tickets, "odd.csv", "--flag-novel").novel
    assert novel[7] and novel.mean() < 0.05


@pytest.mark.parametrize("model", [GDA(), MultinomialNB(), CategoricalNB()], ids=repr)
def test_an_array_model_with_numbers_for_classes_works_on_files(model):
    frame = pd.DataFrame({"a": [1, 2, 1, 7, 8, 7], "b": [5, 3, 4, 1, 1, 2], "label": [2, 2, 2, 10, 10, 10]})
    frame[["b", "label", "a"]].to_csv("d.csv", index=False)
    model.fit(frame[["a", "b"]], frame.label).save("m")
    assert predictions("m", "d.csv").p_10.to_numpy() == pytest.approx(
        model.predict_proba(frame[["a", "b"]])[:, 1]
    )
    assert run("evaluate", "m", "d.csv", "--json").json["accuracy"] == 1
    assert run("explain", "m", "d.csv").out.startswith("1. 2 (p = ")
    assert list(run("sample", "m", "--class", 10).rows[0]) == ["label", "a", "b"]
    run("learn", "m", "d.csv")
    assert load("m").classes_.tolist() == [2, 10]
    assert "classes are numbers" in refusal("learn", "m", write("e.csv", "a,b,label\n1,1,x\n"))


def test_faults_get_one_line_and_no_output(reviews, tickets):
    for arguments, message in [
        ([reviews], "give either data files"),
        ([tickets, "--text", "hello"], "--text is for a model of text"),
        ([tickets, REVIEWS], "has no column 'opened'"),
        ([reviews, REVIEWS, "--keep", "id"], "has no column 'id'"),
        ([reviews, write("d.csv", "text,prediction\na,b\n"), "--keep", "prediction"], "same name"),
        ([reviews, REVIEWS, "absent.csv"], "absent.csv can't be read"),
        (["absent.model", REVIEWS], "absent.model"),
        ([REVIEWS, reviews], "reviews.csv is not a"),
    ]:
        assert message in refusal("predict", *arguments, "-o", "out.csv")
        assert not os.path.exists("out.csv")
    assert "standard input" in refusal("predict", reviews, "--text", "-", stdin=b"caf\xe9")


def test_evaluate_agrees_with_scikit_learn(reviews):
    truth, found = pd.read_csv(REVIEWS_TEST).label, predictions(reviews, REVIEWS_TEST)
    result = run("evaluate", reviews, REVIEWS_TEST, "--json").json
    assert result["rows"] == 20
    assert result["accuracy"] == accuracy_score(truth, found.prediction)
    assert result["log_loss"] == pytest.approx(log_loss(truth, found[["p_bad", "p_good"]]))
    assert result["confusion"] == confusion_matrix(truth, found.prediction).tolist()


def test_evaluate_reports_unknown_classes_and_unlabelled_rows(reviews):
    data = write("d.csv", "stars,text\nBAD,cold and late\nmeh,so so\n,who knows\n")
    out = run("evaluate", reviews, data, "--label", "stars").out
    assert "Accuracy 50.00% on 2 rows" in out and "Left out 1 row with" in out and "never seen 'meh'" in out
