"""The multinomial model on strings, beside CountVectorizer and MultinomialNB."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import Pipeline, make_pipeline

from benchmarks import inputs
from benchmarks.measure import RACE, Row, Table, race, require_same
from tallybayes import TextClassifier
from tallybayes.tokens.tokenizer import words


def peer(**options: object) -> Pipeline:
    return make_pipeline(CountVectorizer(**options), MultinomialNB())


def tables(_: Path) -> Iterator[Table]:
    short = inputs.more_texts("sms-spam", 1_000_000)
    rows = [
        *_fit_and_predict("20news", *inputs.texts("20news"), peer()),
        *_fit_and_predict(
            "a million short texts", short["text"].to_pylist(), short["label"].to_numpy(), peer()
        ),
        *_fit_and_predict("200,000 Chinese titles", *inputs.more_chinese(200_000), peer(analyzer="char")),
    ]
    ours, theirs = (model.fit(*inputs.texts("20news")) for model in (TextClassifier("multinomial"), peer()))
    one = ["Does anyone know where I can find a driver for this graphics card?"]
    rows.append(race("one short text", lambda: ours.predict(one), lambda: theirs.predict(one), same=True))
    yield "Text: the multinomial model", [RACE, *rows]


def _fit_and_predict(name: str, X: list[str], y: np.ndarray, theirs: Pipeline) -> Iterator[Row]:
    ours = TextClassifier("multinomial")
    yield race(f"fit, {name}", lambda: ours.fit(X, y), lambda: theirs.fit(X, y))
    yield race(f"predict, {name}", lambda: ours.predict(X), lambda: theirs.predict(X))
    # The two cut words differently, so their answers are compared with the peer on our tokens.
    X = X[:5000]
    y = y[:5000]
    require_same(ours.fit(X, y).predict_proba(X), peer(analyzer=words).fit(X, y).predict_proba(X))
