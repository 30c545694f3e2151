"""The defaults see how columns, and how terms, act together."""

import numpy as np
import pandas as pd

from tallybayes import TableClassifier, TextClassifier, cross_val_proba
from tallybayes.classifier import interactions


def parity(rows=700, seed=0):
    """No column says anything alone, and `noise` says nothing at all."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": rng.normal(size=rows),
            "noise": rng.normal(size=rows),
            "side": rng.choice(["left", "right"], rows),
            "shade": rng.choice(["dark", "pale"], rows),
        }
    )
    return X, ((X["size"] > 0) ^ (X.side == "left") ^ (X.shade == "dark")).to_numpy()


def test_columns_that_only_matter_together_are_found_and_credited():
    model = TableClassifier().fit(*parity())
    X, y = parity(200, seed=1)
    assert model.score(X, y) > 0.9
    sizes = pd.DataFrame([found.contributions for found in model.explain(X)]).abs().mean()
    assert sizes[["size", "side", "shade"]].min() > 2 * sizes["noise"]


def test_an_unseen_category_is_a_missing_cell_until_it_is_learnt():
    X, y = parity()
    model = TableClassifier().fit(X, y)
    renamed = X.assign(side=X.side.map({"left": "port", "right": "starboard"}))
    np.testing.assert_allclose(model.predict_proba(renamed), model.predict_proba(X.assign(side=None)))
    more, truth = parity(200, seed=1)
    more["side"] = more.side.map({"left": "port", "right": "starboard"})
    assert model.partial_fit(renamed, y, retune=False).score(more, truth) > 0.85


def test_a_tiny_first_batch_grows_into_a_model_of_interactions():
    X, y = parity(1000)
    model = TableClassifier().fit(X[:8], y[:8])
    for start in range(8, len(y), 250):
        model.partial_fit(X[start : start + 250], y[start : start + 250])
    assert model.score(*parity(200, seed=1)) > 0.85


def test_a_large_table_counts_a_share_of_its_rows_and_keeps_the_law(monkeypatch):
    monkeypatch.setattr(interactions, "_COUNTED_ROWS", 600)
    X, y = parity(2000)
    model = TableClassifier().fit(X, y)
    assert model.score(*parity(200, seed=1)) > 0.88
    blank = model.blank()
    model.forget(X[900:], y[900:])
    np.testing.assert_allclose(
        model.predict_proba(X), blank.fit(X[:900], y[:900]).predict_proba(X), atol=1e-8
    )
    shares = [getattr(part.likelihood, "share", 1.0) for part in model.classifier_.settings.parts]
    assert 0.25 < min(shares) < 0.4


def test_a_category_that_one_row_has_is_left_out_with_it():
    X, y = parity(20)
    X.loc[0, "side"] = "middle"
    blank = TableClassifier().fit(*parity()).blank()
    found = cross_val_proba(blank, X, y, "loo")[0]
    np.testing.assert_allclose(found, blank.fit(X[1:], y[1:]).predict_proba(X[:1])[0], atol=1e-8)


def echoes(rows, seed):
    """Six words repeat one weak clue, which naive Bayes counts six times. Three others are good clues."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=rows)
    clues = y[:, None] ^ (rng.random((rows, 4)) < [0.3, 0.15, 0.15, 0.15])
    words = [
        [f"e{row[0]}x{at}" for at in range(6)] + [f"g{row[at]}y{at}" for at in (1, 2, 3)] for row in clues
    ]
    return [" ".join(rng.permutation([*row, *rng.integers(60, size=12)])) for row in words], y


def test_words_that_always_come_together_count_once():
    assert TextClassifier().fit(*echoes(500, 0)).score(*echoes(500, 1)) > 0.86


def test_unknown_words_change_nothing():
    model = TextClassifier().fit(*echoes(100, 0))
    found = model.predict_proba(["g1y1 e0x3", "g1y1 e0x3 zebra", "zebra", ""])
    np.testing.assert_allclose(found[[0, 2]], found[[1, 3]], atol=1e-5)


def test_a_text_has_the_same_parts_in_a_table_as_alone():
    texts, y = echoes(60, 0)
    models = (
        TextClassifier().fit(texts, y),
        TableClassifier({"note": "text"}).fit(pd.DataFrame({"note": texts}), y),
    )
    alone, in_table = ([part.likelihood for part in model.classifier_.settings.parts] for model in models)
    assert alone == in_table
