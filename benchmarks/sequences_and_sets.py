"""The hidden Markov model beside a CRF and hmmlearn, and several labels a row beside a linear SVM."""

import time
import tracemalloc
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

from benchmarks.inputs import DATA
from benchmarks.measure import RACE, Row, Table, duration, race, ratio, timed
from tallybayes import GaussianNB, MultiLabelClassifier, SequenceClassifier, TableClassifier, TextClassifier
from tallybayes.tokens.tokenizer import words


class Sequences(NamedTuple):
    X: Any
    y: np.ndarray
    groups: np.ndarray

    def features(self) -> list[list[list[str]]]:
        """The same rows for a CRF: each sequence's rows, each as a list of features."""
        if isinstance(self.X, list):
            rows = list(map(words, self.X))
        else:
            rows = [[f"{name}={cell}" for name, cell in row.items()] for row in self.X.to_dict("records")]
        return self.split(rows)

    def split(self, rows: list[Any]) -> list[list[Any]]:
        bounds = [0, *(np.diff(self.groups).nonzero()[0] + 1), len(rows)]
        return [rows[bounds[at] : bounds[at + 1]] for at in range(len(bounds) - 1)]


def abstracts(part: str) -> Sequences:
    frame = _read(f"sequences/csabstruct.{part}")
    return Sequences(frame["text"].tolist(), frame["label"].to_numpy(str), frame["sequence"].to_numpy(int))


def characters(part: str) -> Sequences:
    """Each character with its two neighbours, both pairs, and its Unicode category."""
    frame = _read(f"sequences/gsd-words.{part}")
    token = frame["token"]
    before = token.groupby(frame["sequence"]).shift(1).fillna("^")
    after = token.groupby(frame["sequence"]).shift(-1).fillna("$")
    columns = {
        "token": token,
        "before": before,
        "after": after,
        "left": before + token,
        "right": token + after,
    }
    columns["shape"] = token.map(lambda text: unicodedata.category(text[0]))
    return Sequences(pd.DataFrame(columns), frame["label"].to_numpy(str), frame["sequence"].to_numpy(int))


def stories(part: str) -> tuple[list[str], list[list[str]]]:
    frame = _read(f"multilabel/reuters.{part}")
    return frame["text"].tolist(), [labels.split("|") for labels in frame["labels"]]


def tables(folder: Path) -> Iterator[Table]:
    heading = "set", "rows alone", "in sequence", "CRF", "fit", "the CRF's fit", "ratio"
    rows = [
        _tagging("csabstruct", abstracts, TextClassifier(), 3.0, folder),
        _tagging("gsd-words", characters, TableClassifier(), 0.1, folder),
    ]
    yield "Sequences: accuracy (%)", [heading, *rows]
    yield "Sequences: a million rows of 8 numbers, 5 states, beside hmmlearn", [RACE, *decoding()]
    yield "Several labels: reuters", [("model", "micro-F1", "macro-F1", "fit", "ratio"), *_topics()]
    yield (
        "Several labels: memory",
        [("labels", "(word, label) pairs", "held", "a pair"), *map(memory, (100, 1000))],
    )


def _read(name: str) -> pd.DataFrame:
    return pd.read_csv(DATA / f"{name}.csv.gz", keep_default_na=False, dtype=str)


def _tagging(name: str, read: Any, inner: Any, c2: float, folder: Path) -> Row:
    train = read("train")
    test = read("test")
    ours, model = timed(lambda: SequenceClassifier(inner).fit(*train))
    theirs, accuracy = crf(train, test, c2, folder)
    accuracies = inner.fit(train.X, train.y).score(test.X, test.y), model.score(*test), accuracy
    times = duration(ours), duration(theirs), ratio(theirs, ours)
    return name, *(f"{100 * share:.1f}" for share in accuracies), *times


def crf(train: Sequences, test: Sequences, c2: float, folder: Path) -> tuple[float, float]:
    """Return the seconds that python-crfsuite takes to fit, and its accuracy."""
    import pycrfsuite

    start = time.perf_counter()
    trainer = pycrfsuite.Trainer(params={"c1": 0.1, "c2": c2, "max_iterations": 100}, verbose=False)
    for features, labels in zip(train.features(), train.split(train.y.tolist()), strict=True):
        trainer.append(features, labels)
    trainer.train(str(folder / "crf"))
    seconds = time.perf_counter() - start
    tagger = pycrfsuite.Tagger()
    tagger.open(str(folder / "crf"))
    return seconds, float(np.mean(np.concatenate(list(map(tagger.tag, test.features()))) == test.y))


def decoding(rows: int = 1_000_000, states: int = 5, width: int = 8) -> Iterator[Row]:
    """hmmlearn gets our parameters, and the quicker of its two ways to find marginals."""
    from hmmlearn.hmm import GaussianHMM

    rng = np.random.default_rng(0)
    y = rng.integers(states, size=rows)[np.cumsum(rng.random(rows) < 0.1)]
    X = rng.normal(size=(states, width))[y] / 2 + rng.normal(size=(rows, width))
    emission = GaussianNB().fit(X, y)
    ours = SequenceClassifier(GaussianNB(), ends=False).fit(X, y)
    theirs = GaussianHMM(states, "diag", implementation="scaling")
    theirs.n_features = width
    theirs.startprob_ = ours.startprob_
    theirs.transmat_ = ours.transmat_
    theirs.means_ = emission.theta_
    theirs.covars_ = emission.var_
    for name, length in (("one sequence", rows), ("sequences of 100", 100)):
        groups = np.arange(rows) // length
        lengths = np.bincount(groups)
        for work, method in (("Viterbi", "predict"), ("marginals", "predict_proba")):
            yield race(
                f"{work}, {name}",
                lambda method=method, groups=groups: getattr(ours, method)(X, groups),
                lambda method=method, lengths=lengths: getattr(theirs, method)(X, lengths),
                same=True,
            )


def _topics() -> Iterator[Row]:
    train = stories("train")
    texts, labels = stories("test")
    seconds, model = timed(lambda: MultiLabelClassifier(TextClassifier()).fit(*train))
    truth = MultiLabelBinarizer(classes=model.classes_).fit_transform(labels)
    their_seconds, theirs = svm(train, texts)
    yield "linear SVM", *f1s(truth, theirs), duration(their_seconds), ""
    ours = model.predict_indicators(texts)
    yield "tallybayes", *f1s(truth, ours), duration(seconds), ratio(their_seconds, seconds)


def svm(train: tuple[list[str], list[list[str]]], texts: list[str]) -> tuple[float, np.ndarray]:
    """Return the seconds that one SVM for each label takes to fit, and the labels: at least one for each text."""
    start = time.perf_counter()
    model = make_pipeline(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        OneVsRestClassifier(LinearSVC(class_weight="balanced")),
    ).fit(train[0], MultiLabelBinarizer().fit_transform(train[1]))
    seconds = time.perf_counter() - start
    scores = model.decision_function(texts)
    return seconds, (scores > 0) | (scores == scores.max(axis=1, keepdims=True))


def f1s(truth: np.ndarray, given: np.ndarray) -> list[str]:
    return [
        f"{100 * f1_score(truth, given, average=mean, zero_division=0):.1f}" for mean in ("micro", "macro")
    ]


def memory(labels: int, rows: int = 50_000) -> Row:
    """What a fitted multinomial model holds, on texts of 30 words from a Zipf tail with three labels each."""
    rng = np.random.default_rng(0)
    y = rng.integers(labels, size=(rows, 3))
    terms = rng.zipf(1.2, (rows, 30)) % 200_000
    pairs = len(np.unique(terms[:, :, None] * labels + y[:, None]))
    texts = [" ".join(f"w{term}" for term in row) for row in terms.tolist()]
    sets = y.tolist()
    tracemalloc.start()
    model = MultiLabelClassifier(TextClassifier("multinomial")).fit(texts, sets)
    model.predict(texts[:100])
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return f"{labels:,}", f"{pairs:,}", f"{held / 1e6:.0f} MB", f"{held / pairs:.0f} bytes"
