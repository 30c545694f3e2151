"""What a table's columns are taken for, and how later rows are read by that."""

import datetime
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from tallybayes import TableClassifier, TextClassifier
from tallybayes.errors import DataWarning, TallyError

ROWS = 200
Y = np.arange(ROWS) % 2
NOISE = np.random.default_rng(0).normal(size=ROWS)


def fitted(y=Y, **columns):
    return TableClassifier(model="gaussian").fit(pd.DataFrame({"noise": NOISE, **columns}), y)


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        *((pd.to_timedelta(np.arange(ROWS), "s").as_unit(unit), "number") for unit in ("s", "ms", "ns")),
        (pd.to_timedelta(np.arange(ROWS), "s").astype(str), "number"),
        (pd.period_range("2001-01", periods=ROWS, freq="M"), "date"),
        (np.arange(1820, 1820 + ROWS), "number"),
        (np.arange(5000, 5000 + ROWS), "identifier"),
        (pd.cut(NOISE, 4), "category"),
        ([uuid.UUID(int=n) for n in range(ROWS)], "identifier"),
        ([uuid.UUID(int=n % 3) for n in range(ROWS)], "category"),
    ],
)
def test_kinds_of_pandas_own_types(cells, kind):
    assert fitted(x=cells).column_kinds_["x"] == kind


def test_string_views_with_a_null_and_any_arrow_stream():
    table = pa.table({"x": pa.array(["a", "b", None, "b"], pa.string_view())})
    model = TableClassifier().fit(table, [0, 1, 0, 1])
    assert model.predict(table.to_reader())[:2].tolist() == [0, 1]
    assert_allclose(model.predict_proba(pl.from_arrow(table)), model.predict_proba(table))


def test_the_order_of_many_rows_makes_no_difference():
    frame = pd.DataFrame({"x": [str(n % 50) for n in range(60_000)] + ["none given", "soon"] * 10_000})
    frame["z"] = np.arange(len(frame)) / 7
    for rows in (frame, frame[::-1]):
        model = TableClassifier(model="gaussian").fit(rows, np.arange(len(frame)) % 2)
        assert model.column_kinds_ == {"x": "category", "z": "number"}


def test_the_day_of_the_week_is_the_local_one():
    times = pd.date_range("2024-01-01 07:00", periods=ROWS, freq="D", tz="Asia/Tokyo")
    model = TableClassifier().fit(pd.DataFrame({"at": times}), times.day_of_week == 0)
    for monday in (times[7], times[7].tz_convert("UTC"), datetime.datetime(2024, 1, 8, 7)):
        assert model.predict([{"at": monday}])[0]
        assert model.explain([{"at": monday}])[0].values["at"].startswith("2024-01-08 07:00")


@pytest.mark.parametrize(
    ("trained", "later"),
    [
        ([False, True], [0, 1]),
        ([0, 1], ["false", "True"]),
        ([1234, 77], ["01234", "00077"]),
        (["01234", "00077"], [1234, 77]),
    ],
)
def test_a_value_is_the_same_however_a_frame_typed_it(trained, later):
    for columns in ({"x": "category"}, None):
        model = TableClassifier(columns, model="categorical").fit({"x": trained * 20}, [0, 1] * 20)
        assert_allclose(model.predict_proba({"x": later}), model.predict_proba({"x": trained}))
        assert model.predict({"x": later}).tolist() == [0, 1]


def test_padded_codes_and_their_numbers_merge_by_the_law():
    def model_of(codes):
        return TableClassifier({"zip": "category"}, model="categorical").fit({"zip": codes}, [0, 1])

    merged = model_of(["007", "008"]).merge(model_of([7, 8]))
    streamed = model_of(["007", "008"]).partial_fit({"zip": [7, 8]}, [0, 1])
    assert_allclose(merged.predict_proba({"zip": ["007"]}), [[0.75, 0.25]])
    assert_allclose(streamed.predict_proba({"zip": ["007"]}), [[0.75, 0.25]])
    twins = model_of(["007", "7"])
    assert twins.predict({"zip": ["007", "7"]}).tolist() == [0, 1]
    with pytest.raises(TallyError):
        twins.merge(merged)


def test_a_new_merchant_is_judged_by_its_words():
    names = [
        f"{owner} {trade}" for owner in ("Ann", "Bo", "Cy", "Di", "Ed", "Flo") for trade in ("Cafe", "Taxi")
    ]
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"merchant": names * 10, "amount": rng.normal(size=120)})
    model = TableClassifier().fit(frame, ["food", "travel"] * 60)
    assert model.column_kinds_["merchant"] == "category"
    assert model.predict_proba([{"merchant": "Zed Cafe"}, {"merchant": "Zed Taxi"}]).diagonal().min() > 0.7
    assert set(model.sample(20, 0)[0]["merchant"]) <= set(names)


def test_a_misspelt_key_and_a_column_too_many_are_named():
    with pytest.warns(DataWarning, match="no row has 'size', and the model has no column 'szie'") as caught:
        fitted(size=NOISE * 2).predict([{"noise": 1, "szie": 2}])
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match="no column 'x2'"):
        TableClassifier().fit(np.eye(2), [0, 1]).predict([[1, 1, 1]])


@pytest.mark.parametrize(
    ("trained", "ambiguous", "plain"),
    [(["0,5", "2.000,5"], "1.234", 1234.0), (["13/01/2024", "14/05/2024"], "01/02/2024", "2024-02-01")],
)
def test_an_ambiguous_cell_is_read_as_in_training(trained, ambiguous, plain):
    model = fitted(x=trained * (ROWS // 2))
    assert model.explain([{"x": ambiguous}])[0].values == model.explain([{"x": plain}])[0].values


def test_labels_that_differ_only_in_spelling_are_warned_of():
    with pytest.warns(DataWarning, match="'Spam' and 'spam'"):
        TextClassifier("multinomial").fit(["a", "b", "c"], ["Spam", "ham", "spam"])
    model = TextClassifier("multinomial").fit(["a", "b"], ["Spam", "ham"])
    with pytest.warns(DataWarning, match="'ham' and 'ham '"):
        model.partial_fit(["c"], ["ham "])


def test_new_models_have_the_latest_tokenizer():
    texts = ["İyi", "C++", "배송이", "x"]
    later = ["iyi", "c++", "배송은", "x"]
    assert TextClassifier("multinomial").fit(texts, [1, 2, 3, 0]).predict(later).tolist() == [1, 2, 3, 0]
    table = TableClassifier({"t": "text"}, model="multinomial").fit({"t": texts}, [1, 2, 3, 0])
    assert table.predict({"t": later}).tolist() == [1, 2, 3, 0]
