"""Files that a release wrote must open in every later one. Run this file to add those of a new format."""

import json

import numpy as np
import pandas as pd
import pytest
from cases import EXAMPLES, ROOT, assert_same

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


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("version", sorted(int(path.name[8:]) for path in STORED.glob("models-v*")))
def test_a_released_file_predicts_as_it_did_and_goes_on_learning(version, kind):
    folder, (fresh, (X, y)) = STORED / f"models-v{version}", KINDS[kind]
    model = tb.load(folder / f"{kind}.model")
    assert type(model) is type(fresh)
    expected = json.loads((folder / "predictions.json").read_text())[kind]
    np.testing.assert_allclose(model.predict_log_proba(X[:3]), expected, rtol=1e-7, atol=1e-9)
    assert_same(model.forget(X[:10], y[:10]), model.blank().fit(X[10:], y[10:]), X, 1e-7)


if __name__ == "__main__":
    (folder := STORED / f"models-v{FORMAT}").mkdir()  # fails rather than replace released files
    for kind, (model, (X, y)) in KINDS.items():
        model.fit(X, y).save(folder / f"{kind}.model")
    lines = [
        f'"{kind}": {model.predict_log_proba(X[:3]).tolist()}' for kind, (model, (X, _)) in KINDS.items()
    ]
    (folder / "predictions.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
