import os
import signal

import pandas as pd
import pytest
from cli.support import (
    REVIEWS,
    REVIEWS_TEST,
    TICKETS,
    assert_same_models,
    attempt,
    refusal,
    run,
    start,
    write,
)

from tallybayes.io import streams


@pytest.fixture(params=[(REVIEWS, "label", "reviews.model"), (TICKETS, "team", "tickets.model")], ids=str)
def whole(request, originals):
    """A model and its data, which is also in first.csv (one class only) and second.csv."""
    data, label, model = request.param
    frame = pd.read_csv(data, dtype=str).sort_values(label)
    frame[:30].to_csv("first.csv", index=False)
    frame[30:].to_csv("second.csv", index=False)
    return originals / model, data


def test_shards_trained_alike_merge_into_the_whole(whole):
    model, data = whole
    for shard in ("first", "second"):
        run("train", f"{shard}.csv", "--like", model)
    assert "both holds" in run("merge", "first.model", "second.model", "-o", "both").out
    assert_same_models("both", model, data)


def test_learning_and_forgetting_equal_training_on_the_rows_held(whole):
    model, data = whole
    run("train", "second.csv", "--like", model)
    assert run("forget", model, "first.csv", "-o", "less").out.startswith("Forgot 30 rows.")
    assert_same_models("less", "second.model", data)
    assert run("learn", "less", "first.csv").out.startswith("Learnt 30 rows.")
    assert_same_models("less", model, data)


def test_learn_takes_new_classes_and_the_models_spelling(reviews):
    result = run("learn", reviews, "-", "--json", stdin=b"label,text\nBAD,awful\nmeh,so so\n,none\n").json
    assert result["classes"] == {"bad": 41, "good": 40, "meh": 1}
    assert (result["new_classes"], result["unlabelled_rows"]) == (["meh"], 1)


def test_a_model_that_forgot_everything_can_learn_again(reviews, originals):
    assert "holds 0 rows" in run("forget", reviews, REVIEWS).out
    assert "holding 0 rows" in run("inspect", reviews).out
    for arguments in (["predict", REVIEWS], ["evaluate", REVIEWS], ["explain", REVIEWS], ["sample"]):
        assert "holds no rows" in refusal(arguments[0], reviews, *arguments[1:])
    run("learn", reviews, REVIEWS)
    assert_same_models(reviews, originals / "reviews.model", REVIEWS_TEST)


def test_retuning_after_learning_equals_training_on_all(reviews):
    run("learn", reviews, REVIEWS_TEST)
    assert run("retune", reviews, REVIEWS, REVIEWS_TEST, "--json").json["estimate"]["rows"] > 90
    run("train", REVIEWS, REVIEWS_TEST, "-o", "all")
    assert_same_models(reviews, "all", REVIEWS_TEST, 1e-4)


def test_retuning_on_unlearnt_rows_needs_held_out(reviews):
    assert "held" in refusal("retune", reviews, REVIEWS_TEST)
    assert run("retune", reviews, REVIEWS_TEST, "--held-out", "--json").json["rows"] == 80


def test_a_failure_leaves_the_model_untouched(reviews, tickets, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 500)
    before = reviews.read_bytes()
    torn = write("torn.csv", REVIEWS.read_text() + "bad,one,cell too many\n")
    run("train", write("upper.csv", REVIEWS.read_text().replace("bad,", "Bad,")))
    for arguments, message in [
        (["train", torn, "-o", reviews], "row 82"),
        (["train", REVIEWS, "--like", reviews, "--model", "bernoulli", "-o", reviews], "--like takes every"),
        (["learn", reviews, torn], "row 82"),
        (["learn", reviews, REVIEWS, "-o", "-"], "name a file"),
        (["forget", reviews, REVIEWS, REVIEWS_TEST], "cannot forget"),
        (["merge", reviews, tickets, "-o", reviews], "tickets.model: cannot merge"),
        (["merge", reviews, "upper.model", "-o", reviews], "its class 'Bad' is 'bad'"),
        (["merge", reviews, REVIEWS, "-o", reviews], "reviews.csv"),
    ]:
        assert message in refusal(*arguments)
        assert reviews.read_bytes() == before


@pytest.mark.parametrize("command", ["train", "learn", "merge"])
def test_an_interruption_while_saving_leaves_the_model_and_no_draft(reviews, command, monkeypatch):
    before = reviews.read_bytes()
    # Python's own handler, since a suite that runs in the background inherits an ignored SIGINT.
    monkeypatch.setattr(os, "fsync", lambda _: signal.default_int_handler(signal.SIGINT, None))
    inputs = {"train": [REVIEWS_TEST], "learn": [reviews, REVIEWS_TEST], "merge": [reviews, reviews]}
    assert attempt(command, *inputs[command], "-o", reviews) == (130, "", "tallybayes: interrupted\n")
    assert reviews.read_bytes() == before
    assert not [name for name in os.listdir() if name.endswith(".tmp")]


def test_two_learners_at_once_lose_no_rows(reviews):
    os.mkfifo("slow")
    first = start("learn", reviews, "slow")
    with open("slow", "w") as pipe:  # once this opens, the first has loaded the model
        second = start("learn", reviews, REVIEWS_TEST)
        assert "waiting for another" in second.stderr.readline()
        pipe.write("label,text\nmeh,so so\n")
    for process in (first, second):
        process.communicate()
        assert process.returncode == 0
    assert run("inspect", reviews, "--json").json["classes"] == {"bad": 50, "good": 50, "meh": 1}
