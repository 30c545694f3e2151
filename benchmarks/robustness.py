"""The default model on awkward shapes of data: tiny and unequal classes, repeats, sorted rows and streams.

Only training files are read, each split by seed, except for the purchases and the out-of-scope texts.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks import inputs
from benchmarks.measure import Row, Table
from tallybayes import GDA, GaussianNB, TableClassifier, TextClassifier

SEEDS = range(2)
INTENT_SETS = ("banking77", "clinc150")
TEXT_SETS = (*inputs.TEXT_SETS, *INTENT_SETS)
TABLE_SETS = tuple(inputs.TABLE_LABELS)
STREAM_SETS = ("banking77", "rt-polarity", "thucnews-titles", "adult.train", "letter-recognition", "spambase")
_TEST_ROWS = 1000
_TRAIN_ROWS = 2000


class Labelled(NamedTuple):
    X: Any
    y: np.ndarray

    def take(self, rows: Any) -> Labelled:
        return Labelled(self.X.iloc[rows], self.y[rows])

    @property
    def ranks(self) -> np.ndarray:
        """Each row's place within its class."""
        return pd.Series(self.y).groupby(self.y).cumcount().to_numpy()


Shape = Callable[[Labelled, Labelled], tuple[Labelled, Labelled]]


def tables(folder: Path) -> Iterator[Table]:
    header = ("shape", "accuracy", "over the best untuned model", "on the worst set", "estimate less truth")
    header_end = ("on the worst set", "flagged as novel")
    for title, names in (("text", TEXT_SETS), ("tables", TABLE_SETS)):
        rows = [sweep(name, shape, names) for name, shape in SHAPES.items()]
        yield f"Shapes of {title}", [(*header, *header_end), *rows]
    yield "Random labels", [("set", "classes", "chance", "estimate"), *random_labels()]
    yield (
        "Streams from two rows a class: accuracy (calibration error)",
        [
            ("set", "fresh fit", "one batch", "batches of 1, 2, 3 and so on", "the same, sorted by class"),
            *map(streams, STREAM_SETS),
        ],
    )
    yield (
        "Every row three times: accuracy (estimate)",
        [("set", "once", "with a small change", "with mixed labels"), *map(repeats, STREAM_SETS)],
    )
    yield "Repeated merchants, and novelty", [("measure", "percent"), purchases(), *novelty()]


@functools.cache
def load(name: str) -> Labelled:
    if name in TABLE_SETS:
        frame = pd.read_csv(inputs.DATA / "tables" / f"{name}.csv", na_values="?")
        labels = frame.pop(inputs.TABLE_LABELS[name])
        return Labelled(frame, labels.to_numpy(str))
    folder = "intents" if name in INTENT_SETS else "text"
    frame = pd.read_csv(inputs.DATA / folder / f"{name}.train.csv.gz", keep_default_na=False)
    return Labelled(frame["text"], frame["label"].to_numpy(str))


def split(name: str, seed: int) -> tuple[Labelled, Labelled]:
    whole = load(name)
    order = np.random.default_rng(seed).permutation(len(whole.y))
    cut = min(_TEST_ROWS, int(0.3 * len(order)))
    return whole.take(order[cut:]), whole.take(order[:cut])


def default(name: str) -> Any:
    return TableClassifier() if name in TABLE_SETS else TextClassifier()


def untuned(name: str) -> list[Any]:
    if name in TABLE_SETS:
        return [TableClassifier(model=kind) for kind in ("gaussian", "gda", "qda", "categorical")]
    return [TextClassifier(kind) for kind in ("multinomial", "complement", "bernoulli")]


def rows_a_class(count: int) -> Shape:
    def shape(train: Labelled, test: Labelled) -> tuple[Labelled, Labelled]:
        typical = np.median(np.unique(test.y, return_counts=True)[1])
        smallest = np.unique(test.y, return_counts=True)[1].min()
        balanced = test.take(test.ranks < (typical if len(set(test.y)) > 2 else smallest))
        return train.take(train.ranks < count), balanced

    return shape


def first_rows(count: int) -> Shape:
    return lambda train, test: (train.take(slice(count)), test)


def some_classes(count: int) -> Shape:
    def shape(train: Labelled, test: Labelled) -> tuple[Labelled, Labelled]:
        kept = pd.unique(train.y)[:count]
        return train.take(np.isin(train.y, kept)).take(slice(_TRAIN_ROWS)), test.take(np.isin(test.y, kept))

    return shape


def rare_positives(train: Labelled, test: Labelled) -> tuple[Labelled, Labelled]:
    names, sizes = np.unique(train.y, return_counts=True)
    positive = names[sizes.argmin()]

    def thinned(rows: Labelled) -> Labelled:
        rows = Labelled(rows.X, np.where(rows.y == positive, "yes", "no"))
        return rows.take((rows.y == "no") | (rows.ranks < max((rows.y == "no").sum() // 100, 1)))

    return thinned(train.take(slice(_TRAIN_ROWS))), thinned(test)


def sorted_rows(train: Labelled, test: Labelled) -> tuple[Labelled, Labelled]:
    return train.take(train.y[:_TRAIN_ROWS].argsort(kind="stable")), test


SHAPES: dict[str, Shape] = {
    **{f"{count} a class": rows_a_class(count) for count in (1, 2, 5, 10, 50)},
    "100 rows": first_rows(100),
    "2 classes": some_classes(2),
    "1% positives": rare_positives,
    "2,000 rows, sorted": sorted_rows,
}


def sweep(title: str, shape: Shape, names: tuple[str, ...]) -> Row:
    """Average over the seeds, and then take the mean and the worst of the sets."""
    results = []
    for name in names:
        for seed in SEEDS:
            train, test = shape(*split(name, seed))
            model = default(name).fit(*train)
            accuracy = model.score(*test)
            estimate = model.estimate_.accuracy if model.estimate_ else np.nan
            ordinary = test.take(np.isin(test.y, train.y))
            plain = {at: other.fit(*train).score(*test) for at, other in enumerate(untuned(name))}
            novel = model.is_novel(ordinary.X).mean()
            results.append(
                {"set": name, "accuracy": accuracy, "over": estimate - accuracy, "novel": novel} | plain
            )
    means = 100 * pd.DataFrame(results).groupby("set").mean()
    lead = means["accuracy"] - means.drop(columns=["accuracy", "over", "novel"]).max(axis=1)
    over = means["over"].dropna()
    return (
        title,
        f"{means['accuracy'].mean():.1f}",
        f"{lead.mean():+.1f}",
        f"{lead.min():+.1f}",
        f"{over.mean():+.1f}" if len(over) else "none",
        f"{over.max():+.1f}" if len(over) else "",
        f"{means['novel'].min():.1f} to {means['novel'].max():.1f}",
    )


def random_labels() -> Iterator[Row]:
    for name in ("banking77", "letter-recognition"):
        for classes in (2, 20, 200):
            rows = [split(name, seed)[0].X[:600] for seed in SEEDS]
            estimates = [default(name).fit(X, np.arange(600) % classes).estimate_.accuracy for X in rows]
            yield name, str(classes), f"{100 / classes:.1f}", f"{100 * np.mean(estimates):.1f}"


def calibration_error(model: Any, test: Labelled) -> float:
    """The mean gap between confidence and accuracy, over ten bins of equal width."""
    probabilities = model.predict_proba(test.X)
    confidence = probabilities.max(axis=1)
    gaps = confidence - (model.classes_[probabilities.argmax(axis=1)] == test.y)
    return float(np.abs(np.bincount(np.minimum(10 * confidence, 9).astype(int), gaps)).sum() / len(gaps))


def streams(name: str) -> Row:
    results = []
    for seed in SEEDS:
        train, test = split(name, seed)
        train = train.take(slice(_TRAIN_ROWS))
        first = train.take(train.ranks < 2)
        rest = train.take(train.ranks >= 2)
        in_order = rest.take(rest.y.argsort(kind="stable"))
        models = [default(name).fit(*train)]
        growing = np.arange(100).cumsum()
        for rows, bounds in ((rest, [0, _TRAIN_ROWS]), (rest, growing), (in_order, growing)):
            models.append(default(name).fit(*first))
            for start, end in itertools.pairwise(bounds):
                if start < len(rows.y):
                    models[-1].partial_fit(*rows.take(slice(start, end)))
        results.append([(100 * model.score(*test), calibration_error(model, test)) for model in models])
    return name, *(f"{accuracy:.1f} ({error:.3f})" for accuracy, error in np.mean(results, axis=0))


def changed(X: Any, copy: int, rng: np.random.Generator) -> Any:
    """Give texts a prefix and a reference number, and tables a column of noise."""
    if isinstance(X, pd.DataFrame):
        return X.assign(noise=rng.normal(size=len(X)))
    return ("", "Re: ", "Fwd: ")[copy] + X + [f" #{number}" for number in rng.integers(10**6, size=len(X))]


def repeats(name: str) -> Row:
    results = []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        train, test = split(name, seed)
        X, y = train.take(slice(600))
        thrice = np.tile(y, 3)
        mixed = np.where(rng.random(len(thrice)) < 0.2, rng.permutation(thrice), thrice)
        queries = changed(test.X, 0, rng)
        models = (
            default(name).fit(changed(X, 0, rng), y),
            default(name).fit(pd.concat([changed(X, copy, rng) for copy in range(3)]), thrice),
            default(name).fit(pd.concat([changed(X, 0, rng)] * 3), mixed),
        )
        results.append([(model.score(queries, test.y), model.estimate_.accuracy) for model in models])
    return name, *(
        f"{accuracy:.1f} ({estimate:.1f})" for accuracy, estimate in 100 * np.mean(results, axis=0)
    )


def purchases() -> Row:
    train, test = (
        pd.read_csv(inputs.DATA / "tables" / f"purchases.{part}.csv.gz", keep_default_na=False)
        for part in ("train", "test")
    )
    accuracy = TextClassifier().fit(train["merchant"], train["label"]).score(test["merchant"], test["label"])
    return "purchases, merchant alone: accuracy", f"{100 * accuracy:.1f}"


def novelty() -> Iterator[Row]:
    model = TextClassifier().fit(*load("clinc150"))
    for part in ("test", "out-of-scope"):
        texts = pd.read_csv(inputs.DATA / "intents" / f"clinc150.{part}.csv.gz")["text"]
        yield f"clinc150, {part}: flagged", f"{100 * model.is_novel(texts).mean():.1f}"
    for title, named in (("GDA", GDA()), ("GaussianNB", GaussianNB())):
        X, y = inputs.numbers(5200, 50, 20)
        flagged = named.fit(X[:200], y[:200]).is_novel(X[200:]).mean()
        yield f"{title}, 200 rows of 50 columns in 20 classes: flagged", f"{100 * flagged:.1f}"
