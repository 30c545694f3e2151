"""Accuracy from few labels: with a sentence encoder, with unlabelled rows, and by labelling what is suggested."""

import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from benchmarks.inputs import DATA
from benchmarks.measure import Row, Table
from tallybayes import TextClassifier
from tallybayes.embedding.memory import remembering
from tallybayes.embedding.source import Source, TextEncoder

ENCODER = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ENGLISH = [
    *(
        (f"intents/{name}", part)
        for name in ("banking77", "clinc150")
        for part in ("train5", "train10", "train")
    ),
    ("text/rt-polarity", "train"),
    ("text/sms-spam", "train"),
]
# Each a set, its labels a class, and whether its classes are thinned to be very unequal.
UNLABELLED = [
    ("20news", 5, False),
    ("thucnews-titles", 10, False),
    ("thucnews-titles", 10, True),
    ("sms-spam", 10, False),
    ("waimai", 10, False),
]


def read(name: str, part: str) -> pd.DataFrame:
    return pd.read_csv(DATA / f"{name}.{part}.csv.gz", keep_default_na=False)


def percent(model: TextClassifier, test: pd.DataFrame) -> str:
    return f"{100 * model.score(test.text, test.label):.1f}"


def with_encoder(name: str, train: pd.DataFrame, test: pd.DataFrame, encoder: str | TextEncoder) -> Row:
    source = Source.of(encoder)
    peer = LogisticRegression(alpha=0.05, max_iter=1000).fit(source.embed(train.text.tolist()), train.label)
    return (
        f"{Path(name).name}, {len(train):,} rows",
        percent(TextClassifier().fit(train.text, train.label), test),
        f"{100 * peer.score(source.embed(test.text.tolist()), test.label):.1f}",
        percent(TextClassifier(encoder=encoder).fit(train.text, train.label), test),
    )


def in_chinese(encoder: TextEncoder) -> Row:
    name = "text/thucnews-titles"
    return with_encoder(
        name, read(name, "train").groupby("label").head(10), read(name, "test")[:1000], encoder
    )


def thinned(frame: pd.DataFrame) -> pd.DataFrame:
    """Keep a share 1 / k^1.3 of the kth class."""
    ranks = pd.factorize(frame.label, sort=True)[0] + 1
    return frame[np.random.default_rng(0).random(len(frame)) < ranks**-1.3]


def with_unlabelled(name: str, count: int, is_thinned: bool) -> Row:
    train = read(f"text/{name}", "train")
    test = read(f"text/{name}", "test")
    few = train.groupby("label").head(count)
    rest = train.drop(few.index)
    if is_thinned:
        rest = thinned(rest)
        test = thinned(test)
    with warnings.catch_warnings(action="ignore"):
        model = TextClassifier().fit(few.text, few.label, unlabelled=rest.text)
    return (
        f"{name}, thinned" if is_thinned else name,
        f"{count}, and {len(rest):,}",
        percent(TextClassifier().fit(few.text, few.label), test),
        percent(model, test) if model.unlabelled_count_.any() else "backs off",
    )


def by_suggestion(seed: int) -> Row:
    """Start from 100 random rows, and learn suggestions 50 at a time."""
    train = read("intents/banking77", "train").sample(frac=1, random_state=seed, ignore_index=True)
    test = read("intents/banking77", "test")
    model = TextClassifier().fit(train.text[:100], train.label[:100])
    while model.class_count_.sum() < 1000:
        chosen = train.iloc[model.suggest(train.text, n=50)]
        model.partial_fit(chosen.text, chosen.label)
    at_random = (TextClassifier().fit(train.text[:rows], train.label[:rows]) for rows in (1000, 1500))
    return str(seed), *(percent(each, test) for each in (*at_random, model))


def tables(folder: Path) -> Iterator[Table]:
    rows: list[Row] = [("set", "words alone", "logistic regression on the vectors", "with the encoder")]
    with remembering():
        rows += [with_encoder(name, read(name, part), read(name, "test"), ENCODER) for name, part in ENGLISH]
        if find_spec("sentence_transformers"):
            from sentence_transformers import SentenceTransformer

            rows.append(in_chinese(SentenceTransformer(MULTILINGUAL_ENCODER)))
    yield "With a sentence encoder (%)", rows
    heading = ("set", "labels a class, and unlabelled rows", "without them", "with them")
    yield "With unlabelled rows (%)", [heading, *(with_unlabelled(*case) for case in UNLABELLED)]
    heading = ("seed", "1,000 at random", "1,500 at random", "1,000 by `suggest`")
    yield "Choosing what to label in banking77 (%)", [heading, *map(by_suggestion, range(3))]
