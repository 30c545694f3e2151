"""On a real cluster: two worker processes on loopback."""

import os
import pickle
import signal
import socket
import subprocess
import sys
from itertools import pairwise

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from cases import CASES, assert_same, each_case
from cli.support import REVIEWS, TICKETS, assert_same_models, refusal, run, write
from distributed import Client, LocalCluster
from distributed.diagnostics.plugin import WorkerPlugin
from scipy import sparse
from sklearn.base import clone

from tallybayes import GDA, TableClassifier, TextClassifier, distributed, load
from tallybayes.cli import console
from tallybayes.distributed import cluster
from tallybayes.errors import DataError
from tallybayes.tuning import hashing

CASE = {case.name: case for case in CASES}


def loopback_cluster(workers):
    # Even with no dashboard a scheduler serves HTTP, by default on a fixed port.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    return LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", scheduler_kwargs=scheduler, silence_logs=50
    )


@pytest.fixture(scope="module")
def client():
    with loopback_cluster(2) as local, Client(local) as client:
        yield client


@pytest.fixture(autouse=True)
def _small_pieces_in_an_empty_folder(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(console, "_PATIENCE", float("inf"))
    for name in ("_LARGEST_TO_TALLY", "_LARGEST_TO_PREDICT"):
        monkeypatch.setattr(cluster, name, 300_000)


@pytest.fixture
def on_cluster(client):
    return "--scheduler", client.scheduler.address


@pytest.fixture
def pieces(monkeypatch):
    """Each piece that is sent to a worker."""
    sent, opener = [], cluster.Source.opener
    monkeypatch.setattr(cluster.Source, "opener", lambda *given: sent.append(given[2]) or opener(*given))
    return sent


def frame_of(case, rows=240):
    X, y = case.data(rows)
    X = X.toarray() if sparse.issparse(X) else X
    X = pd.DataFrame({"body": X}) if X.ndim == 1 else pd.DataFrame(X).rename(columns=str)
    return X.assign(y=y)


def features_of(frame):
    return frame.body if "body" in frame else frame.drop(columns="y")


def unevenly(frame):
    """Sorted by label, with empty partitions and one of a single row first."""
    frame = frame.sort_values("y")
    bounds = [0, 0, 1, 20, 20, 50, 100, 130, len(frame), len(frame)]
    parts = [frame[start:stop] for start, stop in pairwise(bounds)]
    return frame, dd.from_map(lambda at: parts[at], range(len(parts)), meta=frame[:0])


@each_case()
def test_the_model_and_its_predictions_equal_the_local_ones(case):
    frame, partitioned = unevenly(frame_of(case))
    X = features_of(frame)
    local, model = clone(case.model).fit(X, frame.y), clone(case.model)
    assert distributed.fit(model, partitioned, label="y") is model
    assert_same(model, local, X, 1e-6)
    found = distributed.predict(model, partitioned).compute()
    assert found.index.equals(frame.index)
    assert found.prediction.tolist() == model.predict(X).tolist()
    np.testing.assert_allclose(found[["p_ant", "p_bee", "p_cat"]], model.predict_proba(X), atol=1e-12)


def test_weights_numbered_classes_a_blank_and_saving():
    frame = frame_of(CASE["table-auto"]).astype({"colour": "category"})
    frame = frame.assign(y=frame.y.map({"ant": 1, "bee": 2, "cat": 70}))
    weights = np.arange(len(frame)) // 60
    blank = TableClassifier().fit(features_of(frame), frame.y).blank()
    partitioned = dd.from_pandas(frame.assign(n=weights), 4)
    distributed.fit(clone(blank), partitioned, "y", weight="n").save("m")
    assert_same(load("m"), blank.fit(features_of(frame), frame.y, weights), frame)
    assert (
        distributed.predict(blank, partitioned).compute().prediction.tolist() == blank.predict(frame).tolist()
    )


def test_lazy_predictions_are_of_the_model_as_it_was():
    model = TextClassifier("multinomial").fit(["x", "y"], ["a", "b"])
    lazy = distributed.predict(model, dd.from_pandas(pd.DataFrame({"text": ["x"]}), 1))
    model.partial_fit(["x"] * 9, ["c"] * 9)
    assert lazy.compute().iloc[0].tolist() == ["a", pytest.approx(2 / 3), pytest.approx(1 / 3)]


def test_a_huge_vocabulary_is_hashed_as_it_is_locally(monkeypatch):
    monkeypatch.setattr(hashing, "MAX_VOCABULARY_BYTES", 1000)
    monkeypatch.setattr(hashing, "_MAX_SLOT_BYTES", 10_000)
    frame, partitioned = unevenly(frame_of(CASE["text-auto"]))
    model = distributed.fit(TextClassifier(), partitioned, "y")
    assert model.classifier_.settings.parts[0].encoder.space.shares_keys
    assert_same(model, TextClassifier().fit(frame.body, frame.y), frame.body, 1e-6)


def test_only_the_tally_comes_to_the_client(client, monkeypatch):
    def partition(seed):
        rng = np.random.default_rng(seed)
        return pd.DataFrame(rng.normal(size=(50_000, 4))).assign(y=rng.integers(2, size=50_000))

    fetched, gather = [], client.gather
    monkeypatch.setattr(client, "gather", lambda *a, **k: fetched.append(gather(*a, **k)) or fetched[-1])
    model = distributed.fit(GDA(), dd.from_map(partition, range(6), meta=partition(0)[:0]), "y")
    assert model.class_count_.sum() == 300_000
    assert fetched and len(pickle.dumps(fetched)) < 10_000


def test_faults_in_a_frame_are_named():
    frame = pd.DataFrame({"x": [1.0, 2, 3, 4], "word": list("abcd"), "y": ["a", "b", "a", None]})
    partitioned = dd.from_pandas(frame, 2)
    for model, data, label, message in [
        (GDA(), frame, "y", "expected a Dask DataFrame"),
        (GDA(), partitioned, "z", "no column 'z'; its columns are 'x', 'word', 'y'"),
        (GDA(), partitioned, "y", "column 'word' holds str.*, not numbers"),
        (GDA(), partitioned[["x", "y"]], "y", "partition 1: .* row 1 has no label"),
        (GDA(), partitioned[partitioned.x > 9], "y", "no rows"),
        (TextClassifier(), partitioned, "y", "one column of texts, not 2"),
    ]:
        with pytest.raises(DataError, match=message):
            distributed.fit(model, data, label)
    with pytest.raises(DataError, match="no column 'x'"):
        distributed.predict(GDA().fit(frame[["x"]], list("abab")), partitioned[["y"]])


def assert_same_as_here(on_cluster, *arguments, data):
    here, there = (
        run("train", *data, *arguments, "-o", name, "--json", *more)
        for name, more in [("here", ()), ("there", on_cluster)]
    )
    assert (there.err, there.json["unlabelled_rows"]) == (here.err, here.json["unlabelled_rows"])
    assert_same_models("here", "there", data[0], 1e-6)
    assert run("predict", "here", *data, *on_cluster).out == run("predict", "here", *data).out


def long_texts(rows=4000):
    """With quotes, commas and line breaks, so that most lines don't start a row."""
    frame = frame_of(CASE["text-auto"], rows).rename(columns={"y": "label"})
    return frame.assign(body=frame.body + '\n\nHello, "you"\n' + "and so on " * 30 + "\nyours, " + frame.body)


@pytest.mark.parametrize("kind", ["auto", "multinomial"])
def test_one_csv_file_is_shared_between_workers(on_cluster, pieces, kind):
    long_texts().sort_values("label").to_csv("d.csv", index=False)
    assert_same_as_here(on_cluster, "--model", kind, data=["d.csv"])
    assert len(set(pieces)) >= 4 and cluster.Piece().span not in {piece.span for piece in pieces}


@pytest.mark.parametrize("kind", ["auto", "qda"])
def test_one_parquet_file_is_shared_by_row_groups(on_cluster, pieces, monkeypatch, kind):
    monkeypatch.setattr(cluster, "SMALLEST_PIECE", 1)
    pd.read_csv(TICKETS).to_parquet("d.parquet", row_group_size=50)
    assert_same_as_here(on_cluster, "--label", "team", "--model", kind, data=["d.parquet"])
    assert {piece.span for piece in pieces} == {(0, 3), (3, None)}


def test_a_cut_inside_a_text_that_looks_like_rows_is_found_out(on_cluster, pieces):
    write("d.csv", "label,text\n" + "a,x y\n" * 60_000 + 'b,"' + "c, not a row\n" * 90_000 + '"\nb,z\n')
    assert_same_as_here(on_cluster, "--model", "multinomial", data=["d.csv"])
    assert any(piece.span == (0, None) for piece in pieces)


def test_a_piece_reads_numbers_as_the_top_of_its_file_does(on_cluster):
    rows = "a;0.5;{0}\nb;2.5;{0}\n" * 300 + "a;1,234;{0}\nb;2,345;{0}\n" * 6000
    write("d.csv", "label;x;pad\n" + rows.format("p" * 99))
    assert_same_as_here(on_cluster, "--model", "gda", data=["d.csv"])


def test_files_agree_on_labels_and_may_have_none(on_cluster):
    write("a.csv", "label,text\nSpam,buy it now\n1.0,one of them\n,no label here\n")
    write("b.csv", "text,label\nnone at all,\n")
    write("c.txt", "__label__spam cheap\n__label__1 uno\n__label__HAM hello\n")
    write("d/ham/1.txt", "hi")
    assert_same_as_here(on_cluster, data=["a.csv", "b.csv", "c.txt", "d"])
    assert load("there").classes_.tolist() == ["1", "HAM", "Spam"]
    assert "no row with a label" in refusal("train", "b.csv", *on_cluster)


def test_a_fault_on_a_worker_is_one_line_with_the_true_row(on_cluster):
    rows = "label,x\n" + "a,1.2500000\nb,2.5000000\n" * 110_000
    run("train", write("good.csv", rows), "--model", "gda")
    write("d.csv", rows + "b,ask\n")
    for arguments in (["train", "d.csv", "--like", "good.model"], ["predict", "good.model", "d.csv"]):
        message = refusal(*arguments, *on_cluster, "-o", "out", "--strict")
        assert message.endswith("d.csv, row 220,002, column 'x': 'ask' is not a number\n")
        assert not os.path.exists("out")
        assert "row 220,002: 'ask' is not a number" in run(*arguments, *on_cluster, "-o", "lenient").err
        os.remove("lenient")


def test_any_other_error_on_a_worker_is_one_line(on_cluster, monkeypatch):
    def broken(*_):
        raise ModuleNotFoundError("No module named\n'tallybayes'")

    monkeypatch.setattr(cluster, "_read_piece", broken)
    assert "ModuleNotFoundError: No module named 'tallybayes'" in refusal("train", REVIEWS, *on_cluster)


def test_no_scheduler_or_no_file_is_one_line(on_cluster, monkeypatch):
    monkeypatch.setattr(cluster, "_SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        assert f"no Dask scheduler answers at {address}" in refusal("train", REVIEWS, "--scheduler", address)
    assert "give files" in refusal("train", "-", "-o", "m", *on_cluster)


IMPATIENT = """
import sys
from tallybayes.distributed import cluster
from tallybayes.cli import main

cluster._SECONDS_TO_CONNECT = 2
sys.exit(main())
"""


def test_a_lost_scheduler_is_one_line():
    with loopback_cluster(0) as empty:
        command = [sys.executable, "-c", IMPATIENT, "train", REVIEWS, "--scheduler", empty.scheduler_address]
        process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        assert process.stderr.readline() == "waiting for a worker to join the cluster\n"
    (line,) = process.communicate()[1].splitlines()
    assert line.startswith("tallybayes: the Dask cluster failed") and process.returncode == 1


@pytest.fixture
def killed(client, tmp_path):
    """A file that appears when one worker is killed, which is as it starts its third task."""
    mark = str(tmp_path / "killed")

    class DieMidway(WorkerPlugin):
        started = 0

        def transition(self, key, start, finish, **_):
            self.started += finish == "executing"
            if self.started == 3 and not os.path.exists(mark):
                open(mark, "x").close()
                os.kill(os.getpid(), signal.SIGKILL)

    client.register_plugin(DieMidway(), name="die")
    yield mark
    client.wait_for_workers(2)
    client.unregister_worker_plugin("die")


def test_a_frame_survives_a_killed_worker(killed):
    frame, partitioned = unevenly(frame_of(CASE["text-multinomial"]))
    local = TextClassifier("multinomial").fit(frame.body, frame.y)
    assert_same(distributed.fit(local.blank(), partitioned, "y"), local, frame.body)
    assert os.path.exists(killed)


def test_training_on_files_survives_a_killed_worker(on_cluster, killed):
    long_texts().to_csv("d.csv", index=False)
    assert_same_as_here(on_cluster, "--model", "multinomial", data=["d.csv"])
    assert os.path.exists(killed)


@pytest.mark.parametrize("tokens", [[["New York", "it's"], ["A", "!"], []], [[1, 20], [3], [0, 0]]])
def test_lists_of_tokens_stay_tokens(tokens):
    frame = pd.DataFrame({"tokens": tokens * 4, "y": list("abb") * 4})
    local = TextClassifier("multinomial").fit(frame.tokens, frame.y)
    partitioned = dd.from_pandas(frame, 3)
    model = distributed.fit(TextClassifier("multinomial"), partitioned, "y")
    assert model.vocabulary_ == local.vocabulary_
    assert distributed.predict(model, partitioned).compute().p_a.tolist() == pytest.approx(
        local.predict_proba(frame.tokens)[:, 0]
    )
