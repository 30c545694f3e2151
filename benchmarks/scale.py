"""Memory on input that is far larger than the model."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa

from benchmarks import inputs
from benchmarks.measure import TALLYBAYES, Table, process


def tables(folder: Path) -> Iterator[Table]:
    data = folder / "data.csv"
    rows = [("`train` on", "named model", "default")]

    def train(name: str, named: str) -> None:
        costs = (
            process(TALLYBAYES, "train", data, "--model", kind, "-o", folder / "model")
            for kind in (named, "auto")
        )
        rows.append((name, *map(str, costs)))

    texts, labels = inputs.many_classes(1000, 200_000, 1_000_000, 50)
    inputs.write_csv(data, [pa.table({"label": labels, "text": texts})])
    train("1,000 classes, a million words, ten million pairs", "multinomial")
    inputs.write_csv(data, islice(inputs.table_batches(), 200))
    train("a table of 50 million rows", "gaussian")
    yield "More than memory", rows
