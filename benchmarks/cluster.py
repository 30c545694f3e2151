"""Dask: how workers add up, and what travels between them."""

import pickle
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import psutil
from dask.distributed import Client
from pyarrow import parquet

from benchmarks import inputs
from benchmarks.measure import Table, duration, ratio, timed
from tallybayes import TableClassifier, TextClassifier, distributed

_PARTITIONS = 16


def tables(folder: Path) -> Iterator[Table]:
    rows = [
        (
            "`distributed.fit`",
            "one worker",
            "two",
            "ratio",
            "a worker's memory",
            "a partition's tally",
            "the whole tally",
        )
    ]
    for name, model, batches in (
        (
            "640 MB of text, multinomial",
            TextClassifier("multinomial"),
            (inputs.more_texts("20news", 20_000, seed) for seed in range(_PARTITIONS)),
        ),
        (
            "16 million rows, gaussian",
            TableClassifier(model="gaussian"),
            (inputs.mixed_table(1_000_000, seed) for seed in range(_PARTITIONS)),
        ),
    ):
        paths = [folder / f"{len(rows)}-{number:02}.parquet" for number in range(_PARTITIONS)]
        for path, batch in zip(paths, batches, strict=True):
            parquet.write_table(batch, path)
        seconds = []
        for workers in (1, 2):
            with Client(
                n_workers=workers,
                threads_per_worker=1,
                dashboard_address=None,
                env={"TALLYBAYES_THREADS": "1"},
            ) as client:
                frame = dd.read_parquet(paths)
                seconds.append(timed(partial(distributed.fit, model, frame, "label"))[0])
                memory = max(client.run(lambda: psutil.Process().memory_info().rss).values())
                part = distributed.fit(model.blank(), frame.partitions[0], "label")
        sizes = [f"{len(pickle.dumps(own.classifier_.stats())) / 1e3:,.0f} kB" for own in (part, model)]
        rows.append((name, *map(duration, seconds), ratio(*seconds), f"{memory / 1e6:,.0f} MB", *sizes))
    yield "Dask", rows
