"""Every other method, on many shapes of input, beside the nearest peer."""

import pickle
from collections.abc import Callable, Iterator
from functools import partial, reduce
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from river import feature_extraction, naive_bayes
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline

from benchmarks import arrays, inputs, peers, text
from benchmarks.measure import RACE, Row, Table, duration, race, ratio, timed
from tallybayes import GDA, GaussianNB, MultinomialNB, TableClassifier, TextClassifier, load


def tables(folder: Path) -> Iterator[Table]:
    yield "Other shapes of input", [("input", "peer", "fit", "predict"), *_shapes()]
    yield "One row at a time, beside river", [RACE, *_one_row()]
    yield (
        "The default on one row of adult, given as a dict",
        [RACE, *_one_dict_row()],
    )
    yield "Other methods", [RACE, *_methods(folder)]
    yield (
        "A chain of merges, then a prediction",
        [("models of 100 texts", "time", "for each"), *_merge_chains()],
    )


def _merge_chains() -> Iterator[Row]:
    texts = inputs.more_texts("20news", 20_000)
    X = texts["text"].to_pylist()
    y = texts["label"].to_numpy()
    shards = [
        TextClassifier("multinomial").fit(X[at : at + 100], y[at : at + 100]) for at in range(0, len(X), 100)
    ]
    for count in (50, 100, 200):
        seconds, _ = timed(lambda chain=shards[:count]: reduce(TextClassifier.merge, chain).predict(X[:1]))
        yield str(count), duration(seconds), duration(seconds / count)


def _shapes() -> Iterator[Row]:
    def both(name: str, ours: Any, peer_name: str, peer: Any, X: Any, y: Any, plain: Any = None) -> Row:
        sides = (peer, X if plain is None else plain), (ours, X)
        fits = [timed(partial(model.fit, rows, y))[0] for model, rows in sides]
        predictions = [
            timed(partial(model.predict_proba if hasattr(peer, "predict_proba") else model.predict, rows))[0]
            for model, rows in sides
        ]
        return name, peer_name, *(f"{duration(own[1])}, {ratio(*own)}" for own in (fits, predictions))

    named = TextClassifier("multinomial")
    (X, y) = inputs.texts("sms-spam")
    (news, groups) = inputs.texts("20news")
    for name, column in (
        ("list", X),
        ("NumPy", np.array(X)),
        ("pandas", pd.Series(X)),
        ("Polars", pl.Series(X)),
        ("Arrow", pa.array(X)),
    ):
        yield both(f"sms-spam, {name}", named, "MultinomialNB", text.peer(), column, y, X)
    tokens = [row.split() for row in news]
    yield both("20news, as tokens", named, "MultinomialNB", text.peer(analyzer=list), tokens, groups)
    yield both("20 texts", named, "MultinomialNB", text.peer(), X[:20], y[:20])
    yield both(
        "20 texts of 1 MB",
        named,
        "MultinomialNB",
        text.peer(),
        [" ".join(news[at::20]) for at in range(20)],
        np.arange(20) % 2,
    )
    many = inputs.many_classes(1000, 20_000, 50_000, 30)
    yield both("1,000 classes of text", named, "MultinomialNB", text.peer(), *many)
    yield both(
        "a quarter of that, default", TextClassifier(), "SVM", peers.svm(), many[0][:5000], many[1][:5000]
    )
    yield both("20 texts, default", TextClassifier(), "SVM", peers.svm(), X[:20], y[:20])
    yield both("sms-spam, default", TextClassifier(), "SVM", peers.svm(), X, y)

    for name in ("GaussianNB", "GDA, shared", "GDA, per class"):
        ours, peer = arrays.pair(name)
        yield both(f"{name}, 1,000 classes", ours, "scikit-learn", peer, *inputs.numbers(50_000, 10, 1000))
        numbers, labels = inputs.numbers(100_000, 30, 5)
        yield both(
            "float32, column order",
            ours,
            "scikit-learn",
            peer,
            np.asfortranarray(numbers, np.float32),
            labels,
        )
        numbers[np.random.default_rng(0).random(numbers.shape) < 0.2] = np.nan
        yield both(
            "a fifth missing",
            ours,
            "with mean imputation",
            make_pipeline(SimpleImputer(), peer),
            numbers,
            labels,
        )

    boosting = HistGradientBoostingClassifier()
    for rows in (200, 300_000):
        table = inputs.mixed_table(rows)
        labels = table["label"].to_numpy()
        table = table.drop("label")
        plain = table.to_pandas(strings_to_categorical=True)
        forms = {"pandas": table.to_pandas(), "Polars": pl.from_arrow(table), "dicts": table.to_pylist()}
        for form in forms if rows > 200 else ["pandas"]:
            yield both(
                f"{rows:,} mixed rows, {form}",
                TableClassifier(),
                "boosting",
                boosting,
                forms[form],
                labels,
                plain,
            )
    numbers, labels = inputs.numbers(1000, 1500, 2)
    yield both(
        "a table of 1,500 columns", TableClassifier(), "boosting", boosting, pd.DataFrame(numbers), labels
    )


def _one_row() -> Iterator[Row]:
    def rounds(name: str, model: Any, X: Any, y: Any, river: Any, rows: list[Any]) -> Row:
        model.fit(X, y)
        for row, label in zip(rows, y, strict=True):
            river.learn_one(row, label)
        places = cycle(range(len(y)))

        def ours() -> None:
            at = next(places)
            model.partial_fit(X[at : at + 1], y[at : at + 1]).predict_proba(X[at : at + 1])

        def theirs() -> None:
            at = next(places)
            river.learn_one(rows[at], y[at])
            river.predict_proba_one(rows[at])

        return race(f"learn, then predict: {name}", ours, theirs)

    for name in ("sms-spam", "20news"):
        X, y = inputs.texts(name)
        river = feature_extraction.BagOfWords() | naive_bayes.MultinomialNB()
        yield rounds(name, TextClassifier("multinomial"), X, y, river, X)
    for width, classes in ((4, 3), (50, 10)):
        X, y = inputs.numbers(1000, width, classes)
        rows = [dict(enumerate(row)) for row in X.tolist()]
        yield rounds(
            f"{width} numbers, {classes} classes", GaussianNB(), X, y, naive_bayes.GaussianNB(), rows
        )


def _one_dict_row() -> Iterator[Row]:
    from lightgbm import LGBMClassifier

    X = pd.read_csv(inputs.DATA / "tables" / "adult.train.csv")
    y = X.pop("income")
    new = pd.read_csv(inputs.DATA / "tables" / "adult.test.csv", usecols=list(X))[:1000]
    ours = TableClassifier().fit(X, y)
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    peer = LGBMClassifier(verbose=-1).fit(X, y)
    types = X.select_dtypes("category").dtypes.to_dict()
    codes = {name: {value: code for code, value in enumerate(own.categories)} for name, own in types.items()}
    rows = cycle(new.to_dict("records"))

    def predict() -> np.ndarray:
        return ours.predict_proba([next(rows)])

    def by_frame() -> np.ndarray:
        return peer.predict_proba(pd.DataFrame([next(rows)]).astype(types), num_threads=1)

    def by_codes() -> np.ndarray:
        cells = [
            codes[name].get(cell, np.nan) if name in codes else cell for name, cell in next(rows).items()
        ]
        return peer.booster_.predict(np.array([cells]), num_threads=1)

    yield race("LightGBM, through a data frame", predict, by_frame)
    yield race("LightGBM's booster, with categories coded by hand", predict, by_codes)


def _methods(folder: Path) -> Iterator[Row]:
    X, y = inputs.texts("20news")
    ours = TextClassifier("multinomial").fit(X, y)
    peer = text.peer().fit(X, y)
    path = folder / "model"
    refit = partial(clone(peer).fit, X, y)
    other = ours.blank().fit(*inputs.texts("20news", "test"))
    yield race(
        "text: `save`; pickle",
        partial(ours.save, path),
        lambda: (folder / "peer").write_bytes(pickle.dumps(peer)),
    )
    yield race("`load`; pickle", partial(load, path), lambda: pickle.loads((folder / "peer").read_bytes()))
    yield race("`merge`; refitting", lambda: ours.merge(other).predict(X[:1]), refit)
    yield race("`forget` 1,000 and learn them again; refitting", _round_trip(ours, X[:1000], y[:1000]), refit)
    yield race(
        "`score_samples`; joint log-probabilities",
        partial(ours.score_samples, X),
        lambda: peer[1].predict_joint_log_proba(peer[0].transform(X)),
    )
    yield race(
        "`explain` 1,000; the same from `feature_log_prob_`",
        partial(ours.explain, X[:1000]),
        partial(_explain, peer, X[:1000]),
    )
    yield race(
        "`sample` 1,000; NumPy's `choice`", partial(ours.sample, 1000, 0), partial(_sample, peer, 1000, 300)
    )

    X, y = inputs.numbers(200_000, 30, 5)
    gda = GDA("per_class").fit(X, y)
    mixture = GaussianMixture(5, random_state=0).fit(X[:2000])
    yield race(
        "GDA: `score_samples`; GaussianMixture",
        partial(gda.score_samples, X),
        partial(mixture.score_samples, X),
    )
    yield race("`sample`; GaussianMixture", partial(gda.sample, len(X)), partial(mixture.sample, len(X)))
    lda = arrays.LinearDiscriminantAnalysis().fit(X, y)
    yield race("`transform`; LDA", partial(gda.transform, X), partial(lda.transform, X))
    yield race(
        "`forget` 1,000 and learn them again; refitting",
        _round_trip(gda, X[:1000], y[:1000]),
        partial(arrays.pair("GDA, per class")[1].fit, X, y),
    )

    X, y = inputs.counts(1000, 100_000, 100, 20)
    both = [model.fit(X, y) for model in arrays.pair(MultinomialNB.__name__)]
    yield race(
        "MultinomialNB, 100,000 columns: learn and predict one row",
        *(partial(_learn_and_predict, model, X[:1], y[:1]) for model in both),
    )


def _learn_and_predict(model: Any, X: Any, y: Any) -> None:
    model.partial_fit(X, y).predict(X)


def _round_trip(model: Any, X: Any, y: Any) -> Callable[[], Any]:
    return lambda: model.forget(X, y).partial_fit(X, y)


def _explain(peer: Any, X: list[str]) -> list[dict[str, float]]:
    counts = peer[0].transform(X)
    names = peer[0].get_feature_names_out()
    logs = peer[1].feature_log_prob_
    explained = []
    for row, (second, first) in zip(
        counts, peer[1].predict_joint_log_proba(counts).argsort()[:, -2:], strict=True
    ):
        amounts = row.data * (logs[first, row.indices] - logs[second, row.indices])
        order = np.argsort(-np.abs(amounts))
        explained.append(dict(zip(names[row.indices[order]], amounts[order].tolist(), strict=True)))
    return explained


def _sample(peer: Any, count: int, length: int) -> list[str]:
    rng = np.random.default_rng(0)
    names = peer[0].get_feature_names_out()
    chances = np.exp(peer[1].feature_log_prob_)
    sizes = rng.multinomial(count, np.exp(peer[1].class_log_prior_))
    return [
        " ".join(row)
        for size, own in zip(sizes, chances, strict=True)
        for row in rng.choice(names, (size, length), p=own)
    ]
