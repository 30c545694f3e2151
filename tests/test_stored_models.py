"""Files that a release wrote must open in every later one. Run this file to add those of a new format."""

import json

import numpy as np
import pandas as pd
import pytest
from cases import EXAMPLES, ROOT

import tallybayes as tb
from tallybayes.classifier.storage import FORMAT

STORED = ROOT / "tests" / "stored"
REVIEWS, TICKETS = pd.read_csv(EXAMPLES / "reviews.csv")[:40], pd.read_csv(EXAMPLES / "tickets.csv")[:60]
TEXTS, TABLE = (REVIEWS.text, REVIEWS.label), (TICKETS.drop(columns="team"), TICKETS.team)
NUMBERS, CATEGORIES = (
    (TICKETS[names], TICKETS.team) for names in (["amount", "days_since_order"], ["plan", "channel"])
)
KINDS = {
    "text-auto": (tb.TextClassifier(), TEXTS),
    "text-multinomial": (tb.TextClassifier("multinomial", ngrams=2, binary=True), TEXTS),
    "text-bernoulli": (tb.TextClassifier("bernoulli", vocabulary=["cold", "hot", "late", "never"]), TEXTS),
    "text-complement": (tb.TextClassifier("complement", hash_slots=64), TEXTS),
    "table-auto": (tb.TableClassifier(), TABLE),
    "table-categorical": (tb.TableClassifier(model="categorical", bins={"amount": [20, 80]}), TABLE),
    "gaussian": (tb.GaussianNB(), NUMBERS),
    "gda": (tb.GDA(priors=[0.2, 0.3, 0.5]), NUMBERS),
    "qda": (tb.GDA("per_class", shrinkage=2.0), NUMBERS),
    "multinomial": (tb.MultinomialNB(), NUMBERS),
    "bernoulli": (tb.BernoulliNB(binarize=10.0), NUMBERS),
    "complement": (tb.ComplementNB(), NUMBERS),
    "categorical": (tb.CategoricalNB(), CATEGORIES),
}
VECTORS = pd.DataFrame({"point": list(NUMBERS[0].fillna(0).to_numpy())}), TICKETS.team
SINCE_FORMAT_2 = {
    "lda": (tb.LinearDiscriminantAnalysis("lsqr", shrinkage=0.3), NUMBERS),
    "gda-auto": (tb.GDA(shrinkage="auto"), NUMBERS),
    "vectors": (tb.TableClassifier(), VECTORS),
    "sequence": (tb.SequenceClassifier(tb.TextClassifier("multinomial")), TEXTS),
    "multi-label": (
        tb.MultiLabelClassifier(tb.TextClassifier()),
        (REVIEWS.text, [[label] for label in REVIEWS.label]),
    ),
    "compact": (tb.TextClassifier(), TEXTS),
}
FILES = [(1, kind) for kind in KINDS] + [(2, kind) for kind in KINDS | SINCE_FORMAT_2]
KINDS |= SINCE_FORMAT_2


def sequences(kind, rows):
    return {"groups": np.arange(len(REVIEWS))[rows] // 10} if kind == "sequence" else {}


def log_probabilities(model, X):
    return (
        model.predict_log_proba(X[:3])
        if hasattr(model, "predict_log_proba")
        else np.log(model.predict_proba(X[:3]))
    )


@pytest.mark.parametrize(("version", "kind"), FILES)
def test_a_released_file_predicts_as_it_did_and_goes_on_learning(version, kind, tmp_path):
    folder = STORED / f"models-v{version}"
    fresh, (X, y) = KINDS[kind]
    tb.load(folder / f"{kind}.model").save(tmp_path / "again")
    expected = json.loads((folder / "predictions.json").read_text())[kind]
    for path in (tmp_path / "again", folder / f"{kind}.model"):
        model = tb.load(path)
        assert type(model) is type(fresh)
        # Random features pass through float32, whose last digits depend on the processor.
        np.testing.assert_allclose(
            log_probabilities(model, X), expected, rtol=1e-7, atol=1e-9 if version == 1 else 1e-5
        )
    if kind != "compact":
        model.forget(X[:10], y[:10], **sequences(kind, slice(10)))
        rest = model.blank().fit(X[10:], y[10:], **sequences(kind, slice(10, None)))
        np.testing.assert_allclose(model.predict_proba(X), rest.predict_proba(X), atol=1e-7)


if __name__ == "__main__":
    (folder := STORED / f"models-v{FORMAT}").mkdir()  # fails rather than replace released files
    lines = []
    for kind, (model, (X, y)) in KINDS.items():
        model.fit(X, y, **sequences(kind, slice(None)))
        model = model.compact() if kind == "compact" else model
        model.save(folder / f"{kind}.model")
        lines.append(f'"{kind}": {log_probabilities(model, X).tolist()}')
    (folder / "predictions.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
