"""Training with an encoder, as a whole process. The peer runs in TALLYBAYES_PEER_PYTHON, which needs PyTorch."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.few_labels import ENCODER
from benchmarks.inputs import DATA
from benchmarks.measure import TALLYBAYES, Table, process, ratio

PEER_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def tables(folder: Path) -> Iterator[Table]:
    python = os.environ.get("TALLYBAYES_PEER_PYTHON", sys.executable)
    script = Path(__file__).with_name("peer_encoder.py")
    rows = [("banking77", "sentence-transformers + logistic regression", "tallybayes", "ratio")]
    for name, part in (("warm-up", "train5"), ("10 a class", "train10"), ("all rows", "train")):
        data = DATA / "intents" / f"banking77.{part}.csv.gz"
        theirs = process(python, script, PEER_ENCODER, data, folder / "peer")
        ours = process(TALLYBAYES, "train", data, "--encoder", ENCODER, "-o", folder / "ours.model")
        if name != "warm-up":  # which downloads the models and compiles our loops
            rows.append((name, str(theirs), str(ours), ratio(theirs.seconds, ours.seconds)))
    yield "`train --encoder`, whole process", rows
