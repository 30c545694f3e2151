"""Memory on input that is far larger than the model."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa

from benchmarks import inputs
from benchmarks.measure import TALLYBAYES, Table, process


def tables(folder: Path) -> Iterator[Table]:
    data = folder / "data.csv"
    rows = [("`train` on", "named model", "default", "target")]

    def train(name: str, kind: str, target: str) -> None:
        costs = (
            process(TALLYBAYES, "train", data, "--model", own, "-o", folder / "model")
            for own in (kind, "auto")
        )
        rows.append((name, *map(str, costs), target))

    texts, labels = inputs.many_classes(1000, 200_000, 1_000_000, 50)
    inputs.write_csv(data, [pa.table({"label": labels, "text": texts})])
    train("1,000 classes, a million words, ten million pairs", "multinomial", "1 GB, named")
    for gigabytes in (1, 5):
        inputs.write_csv(data, inputs.text_batches(), gigabytes * 1e9)
        train(f"{gigabytes} GB of text", "multinomial", "1.5 GB")
    for millions in (10, 50):
        inputs.write_csv(data, islice(inputs.table_batches(), 4 * millions))
        train(f"a table of {millions} million rows", "gaussian", "1.5 GB")
    yield "More than memory", rows
