"""Rows that skip Arrow score just as those that don't."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from cases import EXAMPLES
from numpy.testing import assert_allclose

from tallybayes import TableClassifier
from tallybayes.data.plain_rows import PlainRows
from tallybayes.encoders.bins import bin_codes

TICKETS = pd.read_csv(EXAMPLES / "tickets.csv")
NOISE = pd.DataFrame(np.random.default_rng(0).normal(size=(len(TICKETS), 7))).add_prefix("n")
X = pd.concat([TICKETS.drop(columns="team"), NOISE], axis=1)


@pytest.fixture(scope="module")
def model():
    return TableClassifier().fit(X[:250], TICKETS.team[:250])


@pytest.mark.parametrize("rows", [slice(0, 1), slice(260, 261), slice(230, 280)])
def test_dicts_and_frames_score_as_arrow_tables_do(model, rows):
    frame = X[rows].assign(plan=X.plan.str.upper().where(X.index % 3 > 0))
    expected = model.predict_log_proba(pa.table(frame))
    dicts = [{key: cell for key, cell in row.items() if cell == cell} for row in frame.to_dict("records")]
    for given in (frame, frame[frame.columns[::-1]], dicts):
        assert isinstance(model.classifier_.settings.schema.prepare_to_score(given), PlainRows)
        assert_allclose(model.predict_log_proba(given), expected, atol=1e-9)


@pytest.mark.parametrize("amount", [np.inf, -np.inf, 10**400])
def test_infinity_is_refused_either_way(model, amount):
    with pytest.raises(ValueError, match="'amount'"):
        model.predict([{"amount": amount}])
    with pytest.raises(ValueError, match="'amount'"):
        model.predict(X.assign(amount=np.inf))


@pytest.mark.parametrize("edges", range(10))
def test_bins_are_those_of_a_sorted_search(edges):
    values = np.append(np.arange(-2, 90) / 8, np.nan)
    expected = np.arange(edges).searchsorted(values[:-1], side="right")
    assert bin_codes(values, list(range(edges))).tolist() == [*expected, -1]
