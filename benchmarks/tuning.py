"""The speed of the self-tuning defaults, and of cross-validation."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from sklearn.model_selection import cross_val_score

from benchmarks import arrays, inputs, peers, text
from benchmarks.measure import RACE, Row, Table, duration, process, race, ratio, timed
from tallybayes import TableClassifier, TextClassifier, cross_val_proba

_FIT_ALONE = "import tallybayes, benchmarks.inputs as i; tallybayes.TextClassifier().fit(*i.texts('20news'))"


def tables(folder: Path) -> Iterator[Table]:
    (X, y) = inputs.texts("20news")
    ours = TextClassifier()
    svm = peers.svm()
    fit = partial(ours.fit, X, y)
    rows = [race("fit, 20news; SVM", fit, partial(svm.fit, X, y))]
    rows += [
        (
            "its process's memory",
            "",
            f"{process(sys.executable, '-c', _FIT_ALONE).megabytes:,.0f} MB",
            "",
            "",
        ),
        race("predict, 20news; SVM", partial(ours.predict, X), partial(svm.predict, X)),
    ]
    messages = inputs.texts("sms-spam")
    rows.append(race("fit, sms-spam; SVM", partial(ours.fit, *messages), partial(svm.fit, *messages)))
    for name in ("adult.train", "letter-recognition"):
        table, labels, _, _ = inputs.table_split(name)
        fits = (partial(model.fit, table, labels) for model in (TableClassifier(), peers.lightgbm()))
        rows.append(race(f"fit, {name}; LightGBM", *fits))
    ours = partial(cross_val_proba, TextClassifier("multinomial"))
    theirs = partial(cross_val_score, text.peer(), n_jobs=2)
    rows.append(
        race("ten folds, 20news, multinomial", partial(ours, X, y, cv=10), partial(theirs, X, y, cv=10))
    )
    yield "Self-tuning and cross-validation", [RACE, *rows]

    rows = [
        _leave_one_out(f"text, {kind}", TextClassifier(kind), X, y)
        for kind in ("multinomial", "bernoulli", "complement")
    ]
    for name in ("GaussianNB", "GDA, shared", "GDA, per class", "CategoricalNB"):
        rows.append(_leave_one_out(name, arrays.pair(name)[0], *arrays.data_for(name, 200_000, 30, 10)))
    for name in ("MultinomialNB", "BernoulliNB", "ComplementNB"):
        rows.append(_leave_one_out(name, arrays.pair(name)[0], *inputs.counts(50_000, 50_000, 100, 20)))
    yield "Leave-one-out", [("model", "fit and predict", "leave-one-out", "cost"), *rows]


def _leave_one_out(name: str, model: Any, X: Any, y: Any) -> Row:
    each, _ = timed(lambda: cross_val_proba(model, X, y, cv="loo"))
    once, _ = timed(lambda: model.fit(X, y).predict_proba(X))
    return name, duration(once), duration(each), ratio(each, once)
