"""inspect, explain, sample, compare and audit."""

import math
import os
import pty
from contextlib import redirect_stdout

import pandas as pd
import pytest
from cli.support import REVIEWS, TICKETS, predictions, refusal, run, write

from tallybayes.cli import main


def test_inspect_shows_classes_columns_and_telling_words(tickets):
    facts = run("inspect", tickets, "--json", "--top", 3).json
    assert facts["classes"] == {"billing": 99, "shipping": 102, "technical": 99}
    assert [facts["columns"][name] for name in ("id", "opened", "plan", "amount", "message")] == [
        "identifier",
        "date",
        "category",
        "number",
        "text",
    ]
    words = facts["telling_words"]["message"]["billing"]
    assert len(words) == 3 and "charged" in words
    assert " ".join(words) in run("inspect", tickets).out


def test_contributions_sum_to_the_log_odds_that_predict_gives(tickets):
    found = run("explain", tickets, TICKETS, "--json", "--for", "Billing", "--against", "shipping").records
    assert [own["row"] for own in found] == list(range(1, 301))
    for own, row in zip(found, predictions(tickets, TICKETS).itertuples(), strict=True):
        total = own["prior"] + sum(own["contributions"].values())
        assert total == pytest.approx(math.log(row.p_billing / row.p_shipping))


def test_an_unknown_class_is_refused(reviews):
    assert "'meh'" in refusal("explain", reviews, "--text", "cold", "--for", "meh")
    assert "'meh'" in refusal("sample", reviews, "--class", "meh")


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_on_a_terminal_honours_no_color(reviews, monkeypatch, no_color, coloured):
    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = pty.openpty()
    with open(terminal, "w") as stream, redirect_stdout(stream):
        assert main(["explain", str(reviews), "--text", "cold"]) == 0
        shown = os.read(screen, 10_000)
    os.close(screen)
    assert b"cold" in shown and (b"\x1b[" in shown) == coloured


def test_a_pipe_gets_no_escape_codes_even_from_the_data():
    data = write("d.csv", "label,text\n\x1b[31ma,one \x1b[2J two\nb,three four five\n")
    outputs = [run("train", data), run("inspect", "d.model"), run("audit", data, "--top", 2)]
    outputs += [run(command, "d.model", data) for command in ("explain", "evaluate")]
    assert not any("\x1b" in output.out for output in outputs)


def test_samples_are_seeded_and_can_be_read_back(tickets):
    assert run("sample", tickets).out == run("sample", tickets).out != run("sample", tickets, "--seed", 1).out
    run("sample", tickets, "-n", 200, "--class", "BILLING", "-o", "drawn.parquet")
    assert pd.read_parquet("drawn.parquet").team.tolist() == ["billing"] * 200
    assert run("evaluate", tickets, "drawn.parquet", "--json").json["accuracy"] > 0.8


def test_compare_ranks_both_families_on_a_sample():
    result = run("compare", TICKETS, "--label", "team", "--folds", 2, "--max-rows", 150, "--json").json
    assert (result["rows"], result["rows_read"], result["folds"]) == (150, 300, 2)
    assert {own["family"] for own in result["models"]} == {"generative", "discriminative"}
    assert max(own["accuracy"] for own in result["models"]) > 0.8


@pytest.mark.parametrize("command", ["compare", "audit"])
def test_one_class_or_a_missing_column_is_refused(command):
    assert "only one class" in refusal(command, write("d.csv", "label,text\na,x y\na,y z\n"))
    assert "no column 'stars'" in refusal(command, REVIEWS, "--label", "stars")


def test_audit_lists_a_wrong_label_with_the_right_one():
    frame = pd.read_csv(TICKETS)
    frame.loc[0, "team"] = "technical"
    frame.to_csv("d.csv", index=False)
    run("audit", "d.csv", "--label", "team", "--top", 5, "-o", "doubts.csv")
    doubts = pd.read_csv("doubts.csv").set_index("place")
    assert len(doubts) == 5
    assert doubts.loc["d.csv, row 2", ["label", "suggested"]].tolist() == ["technical", "shipping"]


def test_an_audit_carries_identifiers_and_says_what_it_leaves_out():
    assert (
        "The worst 3 are listed"
        in run("audit", TICKETS, "--label", "team", "--top", 3, "--keep", "id", "-o", "doubts.csv").out
    )
    doubts = pd.read_csv("doubts.csv")
    assert doubts["id"].tolist() == pd.read_csv(TICKETS)["id"][doubts["row"] - 1].tolist()
    assert "no column 'number'" in refusal("audit", TICKETS, "--label", "team", "--keep", "number")


def test_telling_words_come_from_the_whole_text_and_not_its_opening():
    opening = "one two three four five six seven eight"
    run("train", write("late.csv", f"label,text\na,{opening} apple\nb,{opening} berry\n"), "-o", "late.model")
    assert run("inspect", "late.model", "--json", "--top", 1).json["telling_words"] == {
        "text": {"a": ["apple"], "b": ["berry"]}
    }
