import pickle

import numpy as np
import pytest
from cases import CASES, assert_same, each_case
from sklearn.base import clone

from tallybayes import TextClassifier, load
from tallybayes.cli import main
from tallybayes.errors import TallyError


@each_case()
def test_a_compact_model_predicts_and_explains_as_the_whole_one(case, tmp_path):
    model = clone(case.model).fit(*case.data(300))
    X, _ = case.data(40, seed=1)
    small = model.compact()
    np.testing.assert_allclose(
        small.predict_proba(X), model.predict_proba(X), atol=0.2 if "auto" in case.name else 1e-9
    )
    assert np.abs(small.predict_proba(X) - model.predict_proba(X)).mean() < 0.01
    small.save(tmp_path / "small")
    assert_same(load(tmp_path / "small"), small, X)
    assert_same(pickle.loads(pickle.dumps(small)), small, X)
    logs = np.sort(small.predict_log_proba(X))
    np.testing.assert_allclose(
        [found.log_odds for found in small.explain(X)], logs[:, -1] - logs[:, -2], atol=1e-8
    )


@each_case([case for case in CASES if case.name in ("text-auto", "table-auto", "gda")])
def test_a_compact_model_says_that_it_cannot_learn(case):
    X, y = case.data()
    model = clone(case.model).fit(X, y)
    small = model.compact()
    for attempt in (
        lambda: small.partial_fit(X, y),
        lambda: small.forget(X, y),
        lambda: small.merge(model),
        lambda: model.merge(small),
        lambda: small.blank().fit(X, y),
        lambda: small.score_samples(X),
        lambda: small.is_novel(X),
        lambda: small.sample(),
        small.compact,
    ):
        with pytest.raises(TallyError, match="this model is compact"):
            attempt()


def test_pruning_keeps_the_telling_terms_within_the_size(tmp_path, capsys):
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=6000)
    X = [
        f"topic{label}x{rng.integers(30)} " + " ".join(map(str, rng.integers(10**6, size=20))) for label in y
    ]
    TextClassifier("multinomial", alpha=0.1).fit(X[:5000], y[:5000]).save(tmp_path / "whole.model")
    paths = [str(tmp_path / name) for name in ("whole.model", "small.model")]
    assert main(["compact", paths[0], "-o", paths[1], "--megabytes", "0.02"]) == 0
    assert (
        (tmp_path / "small.model").stat().st_size < 35_000 < 1e6 < (tmp_path / "whole.model").stat().st_size
    )
    assert load(paths[1]).score(X[5000:], y[5000:]) == 1
    assert main(["inspect", paths[1]]) == 0
    assert main(["compact", paths[0], "-o", paths[0]]) == 1
    assert "also an input" in capsys.readouterr().err
