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
    rows = [("work", "script", "tallybayes", "ratio")]
    rows.append(("`--help`", "", str(process(TALLYBAYES, "--help", runs=9)), ""))
    first = process(TALLYBAYES, "train", small, "-o", model, NUMBA_CACHE_DIR=str(folder / "empty"))
    rows.append(("first `train` of sms-spam, compiling", "", str(first), ""))
    rows += _train(folder, small, "sms-spam", "multinomial", runs=3)
    for name, batches, kind, size in (
        ("100 MB of text", inputs.text_batches(), "multinomial", 1e8),
        ("a 200 MB table", inputs.table_batches(), "gaussian", 2e8),
    ):
        path = inputs.write_csv(folder / f"{kind}.csv", batches, size)
        rows += _train(folder, path, name, kind)
        for data, form in ((path, "CSV"), (inputs.as_parquet(path), "Parquet")):
            peer, ours, agreement = _predict(folder, data)
            rows.append(_row(f"`predict` by that, {form}; {agreement:.1%} agree", peer, ours))
    rows += _train(
        folder,
        inputs.write_csv(folder / "text.csv", inputs.text_batches(), 1e9),
        "1 GB of text",
        "multinomial",
    )
    yield "Commands", rows


def _train(folder: Path, data: Path, name: str, named: str, runs: int = 1) -> Iterator[Row]:
    """Train the default and then the named model, which is left in the folder."""
    peer = process(*_PEER, "train", folder / "peer", data, runs=runs)
    for kind, shown in (("auto", "default"), (named, named)):
        ours = process(TALLYBAYES, "train", data, "--model", kind, "-o", folder / "ours", runs=runs)
        yield _row(f"`train`, {name}, {shown}", peer, ours)


def _predict(folder: Path, data: Path) -> tuple[Cost, Cost, float]:
    outputs = [folder / f"{name}-output{data.suffix}" for name in ("peer", "ours")]
    peer = process(*_PEER, "predict", folder / "peer", data, outputs[0])
    ours = process(TALLYBAYES, "predict", folder / "ours", data, "-o", outputs[1], runs=3)
    read = pd.read_csv if data.suffix == ".csv" else pd.read_parquet
    theirs, our_labels = (read(path)["prediction"].astype(str) for path in outputs)
    return peer, ours, (theirs == our_labels).mean()


def _row(name: str, peer: Cost, ours: Cost) -> Row:
    return name, str(peer), str(ours), ratio(peer.seconds, ours.seconds)
