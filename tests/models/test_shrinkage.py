"""`shrinkage="auto"`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from tallybayes import GDA, TableClassifier, load


def wide(factors, rows=1100):
    """Twenty classes in 120 columns, whose noise has so many common factors. The first 100 rows are for training."""
    rng = np.random.default_rng(0)
    y = np.arange(rows) % 20
    shared = rng.normal(size=(rows, factors)) @ rng.normal(size=(factors, 120))
    return rng.normal(size=(rows, 120)) + shared + 0.5 * rng.normal(size=(20, 120))[y], y


@pytest.mark.parametrize("factors", [0, 8])
def test_it_matches_scikit_learn_with_five_rows_a_class(factors):
    X, y = wide(factors)
    models = GDA(shrinkage="auto"), LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto"), GDA()
    ours, theirs, plain = (model.fit(X[:100], y[:100]).score(X[100:], y[100:]) for model in models)
    assert ours > max(theirs - 0.01, plain)


@pytest.mark.parametrize("covariance", ["shared", "per_class"])
def test_independent_columns_get_more_than_correlated_ones(covariance):
    chosen = [GDA(covariance, "auto").fit(*wide(factors, 300)).shrinkage_ for factors in (0, 8)]
    assert chosen[0] > 2 * chosen[1]


def test_the_choice_survives_updates_and_storage(tmp_path):
    X, y = wide(8, 140)
    model = GDA(shrinkage="auto").fit(X[:100], y[:100])
    chosen = model.shrinkage_
    model.partial_fit(X[100:], y[100:]).save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert (loaded.shrinkage, loaded.shrinkage_) == ("auto", chosen)
    np.testing.assert_allclose(loaded.predict_proba(X), model.blank().fit(X, y).predict_proba(X), atol=1e-8)


def test_too_few_rows_get_one_for_each_column():
    assert GDA(shrinkage="auto").partial_fit(np.eye(3), [0, 1, 2]).shrinkage_ == 3


def test_a_table_chooses_as_an_array_does():
    X, y = wide(8, 100)
    table = TableClassifier(model="gda", shrinkage="auto").fit(pd.DataFrame(X), y)
    np.testing.assert_allclose(
        table.predict_proba(pd.DataFrame(X)), GDA(shrinkage="auto").fit(X, y).predict_proba(X), atol=1e-8
    )
