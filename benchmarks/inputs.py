"""The public data sets, and seeded generators of larger input."""

import functools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet
from scipy import sparse

DATA = Path(os.environ.get("TALLYBAYES_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
TEXT_SETS = ("sms-spam", "20news", "rt-polarity", "waimai", "thucnews-titles")
CHINESE_SETS = TEXT_SETS[3:]
INTENT_SETS = ("banking77", "clinc150")
TABLE_LABELS = {
    "adult.train": "income",
    "house-votes-84": "Class",
    "letter-recognition": "letter",
    "mushroom": "class",
    "penguins": "species",
    "spambase": "class",
    "vowel.train": "y",
}
MORE_TABLES = (
    "anneal",
    "car",
    "cmc",
    "colic",
    "credit-a",
    "ecoli",
    "glass",
    "heart-c",
    "hypothyroid",
    "kr-vs-kp",
    "optdigits",
    "tic-tac-toe",
)
REPLACED_SHARE = 0.05
ZIPF_EXPONENT = 1.1


@functools.cache
def texts(name: str, part: str = "train") -> tuple[list[str], np.ndarray]:
    folder = "intents" if name in INTENT_SETS else "text"
    frame = pd.read_csv(DATA / folder / f"{name}.{part}.csv.gz", keep_default_na=False)
    return frame["text"].tolist(), frame["label"].to_numpy(str)


def table_split(name: str, seed: int = 0) -> tuple[pd.DataFrame, pd.Series, pd.DataFrame, pd.Series]:
    """The shuffled table's first 70% and their labels, then the rest and theirs."""
    file = f"more/{name}.csv.gz" if name in MORE_TABLES else f"{name}.csv"
    frame = pd.read_csv(DATA / "tables" / file, na_values="?")
    frame = frame.iloc[np.random.default_rng(seed).permutation(len(frame))]
    labels = frame.pop(TABLE_LABELS.get(name, "label"))
    cut = int(0.7 * len(frame))
    return frame[:cut], labels[:cut], frame[cut:], labels[cut:]


def more_texts(name: str, rows: int, seed: int = 0) -> pa.Table:
    """Real rows with a share of their words replaced from a Zipf tail, so that the vocabulary keeps growing."""
    rng = np.random.default_rng(seed)
    (originals, labels) = texts(name)
    chosen = rng.integers(len(labels), size=rows)
    lists = pc.split_pattern(pa.array(originals), " ").take(chosen)
    words = lists.flatten()
    replaced = (rng.random(len(words)) < REPLACED_SHARE) & (pc.binary_length(words).to_numpy() > 0)
    ranks = pa.array(rng.zipf(ZIPF_EXPONENT, replaced.sum()) % 10_000_000).cast(pa.string())
    words = pc.replace_with_mask(words, replaced, pc.binary_join_element_wise("w", ranks, ""))
    joined = pc.binary_join(pa.ListArray.from_arrays(lists.offsets, words), " ")
    return pa.table({"label": labels[chosen], "text": joined})


def more_chinese(rows: int) -> tuple[list[str], np.ndarray]:
    """Real titles with a share of their characters replaced from a Zipf tail."""
    rng = np.random.default_rng(0)
    (originals, labels) = texts("thucnews-titles")
    chosen = rng.integers(len(labels), size=rows)
    points = np.frombuffer("\n".join(originals[row] for row in chosen).encode("utf-32-le"), np.uint32).copy()
    replaced = (rng.random(len(points)) < REPLACED_SHARE) & (points >= 0x4E00)
    points[replaced] = 0x4E00 + rng.zipf(ZIPF_EXPONENT, replaced.sum()) % 20_000
    return points.tobytes().decode("utf-32-le").split("\n"), labels[chosen]


def many_classes(classes: int, rows: int, words: int, length: int) -> tuple[list[str], np.ndarray]:
    """Words drawn evenly, so that nearly each is a new (word, class) pair."""
    rng = np.random.default_rng(0)
    drawn = pa.array(rng.integers(words, size=rows * length)).cast(pa.string())
    joined = pc.binary_join(pa.ListArray.from_arrays(np.arange(rows + 1) * length, drawn), " ")
    return joined.to_pylist(), np.arange(rows) % classes


def mixed_table(rows: int, seed: int = 0) -> pa.Table:
    """Eight numbers, of which one is 2% missing, four categories and five classes."""
    rng = np.random.default_rng(seed)
    y = rng.integers(5, size=rows)
    columns = {f"x{at}": (rng.normal(y * (at % 3) / 2, 1 + y / 9) * 10**at / 100).round(3) for at in range(8)}
    columns["x0"] = pa.array(columns["x0"], mask=rng.random(rows) < 0.02)
    for at, values in enumerate((3, 8, 40, 200)):
        names = pa.array([f"kind {number}" for number in range(values)])
        columns[f"c{at}"] = names.take((rng.zipf(1.5, rows) + y) % values)
    return pa.table({"label": pa.array(list("abcde")).take(y), **columns})


def numbers(rows: int, width: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=rows)
    return rng.normal(size=(rows, width)) + rng.normal(size=(classes, width))[y] / 3, y


def counts(rows: int, width: int, length: int, classes: int) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Bags of `length` words each, with Zipf's frequencies."""
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=rows)
    ranks = (width ** rng.random((rows, length))).astype(np.int32) + (
        y[:, None] * (np.arange(length) % 9 == 0)
    )
    columns = rng.permutation(width).astype(np.int32)[ranks.ravel() % width]
    matrix = sparse.csr_matrix((np.ones(rows * length), columns, np.arange(rows + 1) * length), (rows, width))
    matrix.sum_duplicates()
    return matrix, y


def codes(rows: int, width: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=rows)
    return (rng.geometric(0.3, (rows, width)) + y[:, None] * (np.arange(width) % 3)) % 10, y


def text_batches() -> Iterator[pa.Table]:
    """About 20 MB each, without end."""
    return (more_texts("20news", 10_000, seed) for seed in range(10**9))


def table_batches() -> Iterator[pa.Table]:
    return (mixed_table(250_000, seed) for seed in range(10**9))


def write_csv(path: Path, batches: Iterable[pa.Table], size: float = np.inf) -> Path:
    """Until the batches end, or the file has `size` bytes."""
    with path.open("wb") as file:
        for batch in batches:
            csv.write_csv(batch, file, csv.WriteOptions(include_header=not file.tell()))
            if file.tell() >= size:
                break
    return path


def as_parquet(path: Path) -> Path:
    table = csv.read_csv(path, parse_options=csv.ParseOptions(newlines_in_values=True))
    parquet.write_table(table, path.with_suffix(".parquet"), row_group_size=len(table) // 16 + 1)
    return path.with_suffix(".parquet")
