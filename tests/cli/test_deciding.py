import json
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from cli.support import REVIEWS, REVIEWS_TEST, TICKETS, attempt, predictions, refusal, run, start, write

from tallybayes import GaussianNB, load
from tallybayes.cli import lines


def test_top_gives_a_class_and_a_probability_for_each_rank(tickets):
    found = predictions(tickets, TICKETS, "--top", 2)
    labels, chances = load(tickets).predict_top(pd.read_csv(TICKETS), k=2)
    assert list(found) == ["prediction", "class_1", "probability_1", "class_2", "probability_2"]
    assert found[["class_1", "class_2"]].to_numpy().tolist() == labels.tolist()
    assert found[["probability_1", "probability_2"]].to_numpy() == pytest.approx(chances)


def test_a_threshold_and_priors_are_the_librarys(tickets):
    frame = pd.read_csv(TICKETS)
    model = load(tickets).with_priors({"billing": 0.9})
    found = predictions(tickets, TICKETS, "--threshold", "Shipping=0.001", "--prior", "billing=0.9")
    assert found.prediction.tolist() == model.predict(frame, threshold={"shipping": 0.001}).tolist()
    assert found.prediction.tolist() != model.predict(frame).tolist()
    assert found.iloc[:, 1:].to_numpy() == pytest.approx(model.predict_proba(frame))


def test_an_error_rate_leaves_the_librarys_rows_undecided(tickets):
    expected = load(tickets).predict(pd.read_csv(TICKETS), max_error=0.04, undecided="")
    found = predictions(tickets, TICKETS, "--max-error", 0.04).prediction.fillna("")
    assert found.tolist() == expected.tolist() and 0 < (found == "").sum() < 150
    assert "too few rows" in refusal("predict", tickets, TICKETS, "--max-error", 0.001)


def test_a_class_that_is_a_number_can_be_named():
    GaussianNB().fit(pd.DataFrame({"a": [0, 1, 5, 6]}), [0, 0, 10, 10]).save("m")
    assert predictions("m", write("d.csv", "a\n6\n"), "--threshold", "0=0").prediction.tolist() == [0]


def test_adapting_priors_says_what_it_found_and_works_on_a_pipe(tickets):
    frame = pd.read_csv(TICKETS).query("team != 'technical'")
    model = load(tickets)
    shares = model.estimate_priors(frame)
    output = run(
        "predict", tickets, "-", "--adapt-priors", "--json", stdin=frame.to_csv(index=False).encode()
    )
    assert f"technical {shares['technical']:.1%}" in output.err and shares["technical"] < 0.05
    found = pd.DataFrame(output.records).iloc[:, 1:]
    assert found.to_numpy() == pytest.approx(model.with_priors(shares).predict_proba(frame))


def test_keep_all_is_the_file_and_then_the_answers(tickets, reviews):
    frame = pd.read_csv(TICKETS)
    found = predictions(tickets, TICKETS, "--keep-all", "--top", 1)
    pd.testing.assert_frame_equal(found.iloc[:, :-3], frame)
    assert list(found)[-3:] == ["prediction", "class_1", "probability_1"]
    data = write("d.csv", 'zip,text,price\n007,"cold, late",1.50\n')
    assert list(run("predict", reviews, data, "--keep-all").rows[0].values())[:4] == [
        "007",
        "cold, late",
        "1.50",
        "bad",
    ]
    assert run("predict", reviews, "--text", "cold", "--keep-all").rows[0]["text"] == "cold"


def test_options_that_conflict_are_refused(reviews):
    for arguments, message in [
        ([REVIEWS, "--adapt-priors", "--prior", "bad=0.5"], "either --adapt-priors or --prior"),
        ([REVIEWS, "--max-error", 0.1, "--prior", "bad=0.5"], "together with other priors"),
        ([REVIEWS, "--threshold", "bad=0.5", "--threshold", "BAD=0.2"], "given twice"),
        ([REVIEWS, "--threshold", "awful=0.5"], "no class 'awful'"),
        ([REVIEWS, write("d.csv", "label,text,id\na,b,1\n"), "--keep-all"], "would lose column 'id'"),
        ([REVIEWS, "--lines"], "reads standard input"),
        (["--lines", "--adapt-priors"], "can't wait"),
    ]:
        assert message in refusal("predict", reviews, *arguments)
    assert attempt("predict", reviews, REVIEWS, "--threshold", "0.5").status == 2


def test_each_line_is_answered_before_the_next_is_sent(reviews):
    with ThreadPoolExecutor(1) as pool, start("predict", reviews, "--lines", "--json") as process:
        try:
            for text, label in [("Cold, and late", "bad"), ("Hot and delicious", "good")]:
                print(text, file=process.stdin, flush=True)
                assert json.loads(pool.submit(process.stdout.readline).result(60))["prediction"] == label
            process.stdin.close()
            assert process.wait(60) == 0
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("encoding", "flags"),
    [("utf-8-sig", []), ("utf-8-sig", ["--encoding", "utf-8"]), ("utf-16", ["--encoding", "utf-16"])],
)
def test_lines_may_be_blank_unfinished_or_cut_anywhere(reviews, monkeypatch, encoding, flags):
    monkeypatch.setattr(lines, "_BLOCK_BYTES", 7)
    texts = ['"Cold", 很冷\u2028late', "", *pd.read_csv(REVIEWS_TEST).text[:3]]
    stdin = "\r\n".join(texts).encode(encoding)
    found = run("predict", reviews, "--lines", "--keep-all", *flags, stdin=stdin).rows
    assert [row["text"] for row in found] == texts
    assert [float(row["p_bad"]) for row in found] == pytest.approx(load(reviews).predict_proba(texts)[:, 0])


def test_a_table_takes_json_lines(tickets):
    rows = pd.read_csv(TICKETS).to_json(orient="records", lines=True).encode()
    found = run("predict", tickets, "--lines", "--json", stdin=rows).records
    assert found == [pytest.approx(record) for record in run("predict", tickets, TICKETS, "--json").records]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"amount": "plenty"}', ", column 'amount'"),
        (b"5,billing", ": this is not valid JSON"),
        (b"\xe9", ": it is not UTF-8"),
    ],
)
def test_the_lines_before_a_faulty_one_are_answered(tickets, line, message):
    output = attempt("predict", tickets, "--lines", stdin=b'{"amount": 5}\n\n' + line + b"\nnonsense\n")
    assert (output.status, len(output.rows)) == (1, 2)
    assert f"standard input, line 3{message}" in output.err
