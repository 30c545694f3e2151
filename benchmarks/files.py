"""Model files: their size, what compacting costs, and how soon a new process answers."""

import re
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import inputs, peers
from benchmarks.measure import TALLYBAYES, Row, Table, duration, process, timed
from tallybayes import TextClassifier, load

_TEXT = "Congratulations, you have won a free prize: call now"
_FIRST_PREDICTION = """
import sys, time
from tallybayes import load
start = time.perf_counter()
load(sys.argv[1]).predict([sys.argv[2]])
print(time.perf_counter() - start)
"""


def tables(folder: Path) -> Iterator[Table]:
    train = inputs.texts("20news")
    test = inputs.texts("20news", "test")
    rows = [("model of 20news", "file", "accuracy", "made in", "loads in")]
    fitting, whole = timed(partial(TextClassifier().fit, *train))
    for name, (seconds, model) in (("default", (fitting, whole)), ("compact", timed(whole.compact))):
        model.save(path := folder / name)
        loading = timed(partial(load, path))[0]
        rows.append(
            (name, _size(path), f"{100 * model.score(*test):.2f}", duration(seconds), duration(loading))
        )
    yield "Model files", [*rows, *_fasttext(folder, train, test)]

    TextClassifier().fit(*inputs.texts("sms-spam")).save(folder / "sms-spam")
    rows = [("with an empty Numba cache", "sms-spam", "20news")]
    paths = folder / "sms-spam", folder / "default"
    cold = partial(process, runs=5, NUMBA_CACHE_DIR=str(folder / "empty"))
    firsts = [float(cold(sys.executable, "-c", _FIRST_PREDICTION, path, _TEXT).printed) for path in paths]
    rows.append(("`load` and a first prediction", *map(duration, firsts)))
    rows.append(
        (
            "`predict --text`, whole process",
            *(str(cold(TALLYBAYES, "predict", path, "--text", _TEXT)) for path in paths),
        )
    )
    yield "Starting", rows


def _fasttext(folder: Path, train: tuple, test: tuple) -> Iterator[Row]:
    training = peers.train_fasttext(folder, *train)
    peers.write_fasttext(folder / "test.txt", *test)
    options = "-input", folder / "train.txt", "-output", folder / "fast", "-cutoff", 200_000, "-qnorm"
    quantising = process("fasttext", "quantize", *options)
    for name, suffix, cost in (("fastText", "bin", training), ("its `quantize`", "ftz", quantising)):
        path = folder / f"fast.{suffix}"
        printed = process("fasttext", "test", path, folder / "test.txt").printed
        accuracy = float(re.findall(rb"P@1\s+(\S+)", printed)[0])
        yield name, _size(path), f"{100 * accuracy:.1f}", duration(cost.seconds), ""


def _size(path: Path) -> str:
    return f"{path.stat().st_size / 1e6:.1f} MB"
