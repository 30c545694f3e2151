import numpy as np
import pytest
from cases import CASES, assert_same

from tallybayes import TextClassifier, cross_val_proba, load
from tallybayes.data import sample as sampling
from tallybayes.data.examples import Examples
from tallybayes.tuning import fitting, hashing
from tallybayes.tuning.held_out import score_groups

TEXT = CASES[0]


@pytest.fixture
def passes(monkeypatch):
    """Records each pass that counts the input. A sample holds 400 rows."""
    monkeypatch.setattr(hashing, "_MAX_SLOT_BYTES", 20_000)
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 400)
    made = []
    tally = fitting.LocalData.tally
    monkeypatch.setattr(fitting.LocalData, "tally", lambda *given: made.append(given) or tally(*given))
    return made


def test_an_endless_vocabulary_is_hashed_ngrams_first(monkeypatch):
    monkeypatch.setattr(hashing, "_MAX_SLOT_BYTES", 20_000)
    X, y = TEXT.data(2000)
    for room, words_hashed in ((90_000, False), (1000, True)):
        monkeypatch.setattr(hashing, "MAX_VOCABULARY_BYTES", room)
        model = TextClassifier().fit(X, y)
        words, pairs = (part.encoder.space for part in model.classifier_.settings.parts[:2])
        assert (bool(words.word_slots), pairs.ngram_slots) == (words_hashed, 128)
        assert model.classifier_.tallies[1].size <= 128
        assert_same(model.forget(X[500:], y[500:]), model.blank().fit(X[:500], y[:500]), X)


@pytest.mark.parametrize(("room", "slots"), [(0.8, 128), (3, 0)])
def test_the_sample_foretells_whether_pairs_will_fit(passes, monkeypatch, room, slots):
    X, y = TEXT.data(4000)
    size = TextClassifier().fit(X, y).classifier_.bytes_used
    monkeypatch.setattr(hashing, "MAX_VOCABULARY_BYTES", room * size)
    passes.clear()
    model = TextClassifier().fit(X, y)
    assert model.classifier_.settings.parts[1].encoder.space.ngram_slots == slots
    assert len(passes) == 1


def test_a_huge_inputs_sketch_counts_an_eighth_and_keeps_the_laws(passes, monkeypatch, tmp_path):
    monkeypatch.setattr(hashing, "MAX_VOCABULARY_BYTES", 90_000)
    X, y = TEXT.data(2000)
    model = TextClassifier().fit(X, y)
    assert 150 < model.classifier_.tallies[4].snapshot().weights.sum() < 350
    # Which rows count is part of the model format: a stored model must be able to forget them.
    numbered = model.blank().fit([f"text number {row}" for row in range(15)], range(15))
    assert numbered.classifier_.tallies[4].snapshot().weights.nonzero()[0].tolist() == [8, 10, 13]
    model.save(tmp_path / "model")
    halves = model.blank().fit(X[:900], y[:900]).merge(model.blank().fit(X[900:], y[900:]))
    assert_same(load(tmp_path / "model"), halves, X)
    left_out = cross_val_proba(model.blank(), X[:40], y[:40], cv="loo")
    for row in range(40):
        rest = model.blank().fit(np.delete(X[:40], row), np.delete(y[:40], row))
        np.testing.assert_allclose(left_out[row], rest.predict_proba(X[row : row + 1])[0], atol=1e-6)


def test_a_sample_that_stands_alone_is_counted_as_fully_as_the_input_was(monkeypatch):
    monkeypatch.setattr(hashing, "MAX_VOCABULARY_BYTES", 1000)
    X, y = TEXT.data(2000)
    thinned = TextClassifier().fit(X, y).classifier_
    monkeypatch.setattr(hashing, "_SKETCHED_SHARE", 1.0)
    whole = TextClassifier().fit(X, y).classifier_
    examples = Examples.of(list(X[:250]), y[:250])
    scores = [score_groups(model, examples, np.arange(250), alone=True)[1] for model in (thinned, whole)]
    np.testing.assert_allclose(*scores)
