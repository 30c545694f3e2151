"""The discriminative models that `compare` runs."""

import numpy as np
import pandas as pd

from tallybayes.comparison import compare


def accuracies(X, y, **options):
    result = compare(X, y, folds=2, **options)
    return {model["name"]: model["accuracy"] for model in result["models"]}


def test_boosting_sees_what_a_linear_model_cannot():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.normal(size=400), "side": rng.choice(["left", "right"], 400)})
    found = accuracies(X, (X["size"] > 0) ^ (X["side"] == "left"), learning_curves=False)
    assert found["gradient boosting"] > 0.95
    assert found["logistic regression"] < 0.7


def test_every_model_takes_gaps_rare_values_and_texts_without_words():
    y = np.arange(60) % 2
    X = pd.DataFrame(
        {
            "rare": [1.5] + [np.nan] * 59,
            "code": [f"c{row // 2}" for row in range(59)] + [None],
            "empty": ["?"] * 60,
            "note": np.array(["good one", "bad one"])[y],
        }
    )
    found = accuracies(X, y, columns={"rare": "number", "code": "category", "empty": "text", "note": "text"})
    assert min(found[name] for name in ("gradient boosting", "linear SVM", "logistic regression")) > 0.9
