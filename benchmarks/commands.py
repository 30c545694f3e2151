"""Whole processes of the command line, beside a pandas and scikit-learn script."""

import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks import inputs
from benchmarks.measure import TALLYBAYES, Cost, Row, Table, process, ratio

_PEER = sys.executable, Path(__file__).with_name("peer_script.py")


def tables(folder: Path) -> Iterator[Table]:
    small = inputs.DATA / "text" / "sms-spam.train.csv.gz"
    model = folder / "ours"
    rows = [("work", "script", "tallybayes", "ratio", "target")]
    rows.append(("`--help`", "", str(process(TALLYBAYES, "--help", runs=9)), "", "0.15 s"))
    first = process(TALLYBAYES, "train", small, "-o", model, NUMBA_CACHE_DIR=str(folder / "empty"))
    rows.append(("first `train` of sms-spam, compiling", "", str(first), "", "15 s"))
    rows.append(_row("`train`, sms-spam", *_train(folder, small, "multinomial", 5), "1x"))
    path = inputs.write_csv(folder / "text.csv", inputs.text_batches(), 2e8)
    rows.append(
        _row("`train`, 200 MB of text", *_train(folder, path, "multinomial"), "10x, in a third of the memory")
    )
    for name, batches, kind, target in (
        ("text", inputs.text_batches(), "multinomial", "10x"),
        ("table", inputs.table_batches(), "gaussian", "4x"),
    ):
        path = inputs.write_csv(folder / f"{name}.csv", batches, 1e9)
        for data, form in ((path, "CSV"), (inputs.as_parquet(path), "Parquet")):
            rows.append(_row(f"`train`, 1 GB {name}, {form}", *_train(folder, data, kind), target))
            peer, ours, agreement = _predict(folder, data)
            rows.append(_row(f"`predict`, the same; {agreement:.1%} agree", peer, ours, target))
    yield "Commands", rows


def _train(folder: Path, data: Path, kind: str, runs: int = 1) -> tuple[Cost, Cost]:
    ours = process(TALLYBAYES, "train", data, "--model", kind, "-o", folder / "ours", runs=max(runs, 3))
    return process(*_PEER, "train", folder / "peer", data, runs=runs), ours


def _predict(folder: Path, data: Path) -> tuple[Cost, Cost, float]:
    outputs = [folder / f"{name}-output{data.suffix}" for name in ("peer", "ours")]
    peer = process(*_PEER, "predict", folder / "peer", data, outputs[0])
    ours = process(TALLYBAYES, "predict", folder / "ours", data, "-o", outputs[1], runs=3)
    read = pd.read_csv if data.suffix == ".csv" else pd.read_parquet
    theirs, our_labels = (read(path)["prediction"].astype(str) for path in outputs)
    return peer, ours, (theirs == our_labels).mean()


def _row(name: str, peer: Cost, ours: Cost, target: str) -> Row:
    return name, str(peer), str(ours), ratio(peer.seconds, ours.seconds), target
