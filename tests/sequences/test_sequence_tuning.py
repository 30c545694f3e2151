"""The default's transitions help where order matters, and are switched off where it doesn't."""

import numpy as np
import pandas as pd
import pytest
from cases import numbers, texts

from tallybayes import SequenceClassifier, TableClassifier, TextClassifier, load
from tallybayes.sequences import tuning


def sequences(rows, seed, change=0.1, length=20, make=texts):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=rows + 1)[np.cumsum(rng.random(rows) < change)]
    X = make(rng, y)
    return X if X.ndim == 1 else pd.DataFrame(X).add_prefix("x"), y, np.arange(rows) // length


@pytest.mark.parametrize("length", [20, 10_000])
def test_order_helps_and_the_estimate_is_honest(length):
    X, y, groups = sequences(1500, 0, length=length)
    test = sequences(3000, 1, length=length)
    model = SequenceClassifier(TextClassifier()).fit(X, y, groups)
    assert model.score(*test) > TextClassifier().fit(X, y).score(*test[:2]) + 0.1
    assert model.estimate_.accuracy == pytest.approx(model.score(*test), abs=0.04)
    assert model.predict_proba(test[0], test[2]).max(axis=1).mean() == pytest.approx(
        model.score(*test), abs=0.04
    )


@pytest.mark.parametrize("seed", range(3))
def test_without_order_it_is_the_model_of_rows_alone(seed):
    X, y, groups = sequences(600, seed, change=1.0)
    model = SequenceClassifier(TextClassifier()).fit(X, y, groups)
    assert model.transition_weight_ == 0
    np.testing.assert_allclose(
        model.predict_proba(X, groups), TextClassifier().fit(X, y).predict_proba(X), atol=1e-9
    )


def test_random_labels_in_many_classes_are_estimated_at_chance():
    X, _, groups = sequences(600, 0)
    model = SequenceClassifier(TextClassifier()).fit(
        X, np.random.default_rng(0).integers(20, size=600), groups
    )
    assert model.transition_weight_ == 0
    assert model.estimate_.accuracy < 0.1


def test_what_only_a_sequences_own_rows_share_is_not_trusted():
    # Each sequence has one label and a word of its own, which leaving out single rows would find perfect.
    groups = np.arange(600) // 10
    y = np.random.default_rng(0).integers(2, size=60)[groups]
    X = [f"name{group} row{row}" for row, group in enumerate(groups)]
    held = tuning.score_learnt(*sampled(X, y, groups))
    assert np.mean(held.scores.sum(axis=1).argmax(axis=1) == held.truth) < 0.7


def test_copies_of_a_sequence_do_not_vouch_for_it():
    rng = np.random.default_rng(0)
    X = [" ".join(f"w{word}" for word in rng.integers(3000, size=8)) for _ in range(300)]
    y = rng.integers(3, size=300)
    copies = [f"{text} {copy}" for copy in range(3) for text in X]
    model = SequenceClassifier(TextClassifier()).fit(copies, np.tile(y, 3), np.arange(900) // 6)
    assert model.estimate_.accuracy < 0.45


def sampled(X, y, groups):
    from tallybayes.estimators.sequence import _steps

    sampler = tuning.StretchSampler()
    sampler.add(_steps(X, y, groups, None))
    return TextClassifier().fit(X, y).classifier_, sampler.sample()


def test_the_sample_is_bounded_and_does_not_depend_on_the_batches(monkeypatch):
    from tallybayes.estimators.sequence import _steps

    monkeypatch.setattr(tuning, "_MOST_ROWS", 600)
    y = np.arange(9000) % 2
    steps = _steps(list(map(str, range(9000))), y, np.arange(9000) // 700, None)
    samples = []
    for size in (9000, 130):
        sampler = tuning.StretchSampler()
        for start in range(0, 9000, size):
            sampler.add(steps.take(np.arange(start, min(start + size, 9000))))
        samples.append(sampler.sample().examples.rows)
    assert samples[0] == samples[1]
    assert 600 <= len(samples[0]) <= 850


@pytest.mark.parametrize(("inner", "make"), [(TextClassifier(), texts), (TableClassifier(), numbers)])
def test_a_small_start_and_many_updates_come_near_a_fresh_fit(inner, make, tmp_path):
    X, y, groups = sequences(1200, 2, make=make)
    test = sequences(3000, 3, make=make)
    model = SequenceClassifier(inner).fit(X[:20], y[:20], groups[:20])
    frozen = model.blank().fit(X, y, groups)
    weight = model.transition_weight_
    for start in range(20, 1200, 40):
        rows = slice(start, start + 40)
        if start % 200 == 20:  # scores that wait for retuning are kept in the file
            model.save(tmp_path / "m")
            model = load(tmp_path / "m")
        model.partial_fit(X[rows], y[rows], groups[rows])
    assert frozen.transition_weight_ == weight != model.transition_weight_
    assert model.score(*test) > SequenceClassifier(inner).fit(X, y, groups).score(*test) - 0.03
    fresh = model.blank().fit(X, y, groups)
    np.testing.assert_allclose(model.predict_proba(test[0]), fresh.predict_proba(test[0]), atol=1e-6)
    weight = model.transition_weight_
    assert model.partial_fit(*sequences(3000, 4, make=make), retune=False).transition_weight_ == weight
