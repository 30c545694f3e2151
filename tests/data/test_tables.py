import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from cases import EXAMPLES, shared_data
from numpy.testing import assert_allclose

from tallybayes import GDA, CategoricalNB, TableClassifier
from tallybayes.encoders.bins import bin_codes, equal_width_edges, quantile_edges

TICKETS = pd.read_csv(EXAMPLES / "tickets.csv")
X, Y = TICKETS.drop(columns="team"), TICKETS.team


@pytest.fixture(scope="module")
def model():
    return TableClassifier().fit(X, Y)


def test_kinds_are_inferred_and_can_be_overridden(model):
    assert list(model.column_kinds_.values()) == [
        "identifier",
        "date",
        "category",
        "category",
        "number",
        "number",
        "text",
    ]
    assert (
        TableClassifier({"Days_Since_Order": "category"}).fit(X, Y).column_kinds_["days_since_order"]
        == "category"
    )
    with pytest.raises(ValueError, match="columns names 'zip'"):
        TableClassifier({"zip": "category"}).fit(X, Y)


def test_titanics_passenger_number_carries_no_weight():
    frame = pd.read_csv(shared_data("tables/titanic.csv"))
    model = TableClassifier().fit(frame.drop(columns="Survived"), frame.Survived)
    assert (model.column_kinds_["PassengerId"], model.column_kinds_["Name"]) == ("identifier", "text")
    assert_allclose(model.predict_proba(frame.drop(columns="PassengerId")), model.predict_proba(frame))


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda frame: frame.to_dict("records"),
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.astype(object),
        lambda frame: frame.astype({"plan": "category"}).assign(opened=pd.to_datetime(frame.opened)),
        lambda frame: frame.assign(amount=frame.amount.astype(object).fillna("?")),
        lambda frame: frame.assign(
            plan=[plan.upper() + " " if row % 3 else plan for row, plan in enumerate(frame.plan)]
        ),
    ],
)
def test_every_container_gives_one_model(model, convert):
    expected = model.predict_proba(X)
    assert_allclose(model.predict_proba(convert(X)), expected)
    assert_allclose(TableClassifier().fit(convert(X), Y).predict_proba(X), expected, atol=1e-9)


def test_columns_match_by_name(model):
    assert_allclose(
        model.predict_proba(TICKETS[TICKETS.columns[::-1]].rename(columns=str.upper)), model.predict_proba(X)
    )
    with pytest.raises(ValueError, match="no column 'plan'"):
        model.predict(X.drop(columns="plan"))
    with pytest.warns(UserWarning, match="column 'amount' as missing .row 1: 'lots' is not a number"):
        model.predict([{"amount": 5}, {"amount": "lots"}])
    with pytest.raises(ValueError, match="none of the model's columns"):
        model.predict([{"typo": 5}])


def test_a_row_with_no_evidence_gets_the_prior(model):
    assert_allclose(
        model.predict_proba([{}, {"plan": "never seen", "message": "zzz"}]), [model.class_prior_] * 2
    )


def test_no_answer_depends_on_units_or_row_order(model):
    moved = X.assign(amount=X.amount * 1e-6, days_since_order=X.days_since_order + 1e6)
    order = np.random.default_rng(0).permutation(len(Y))
    assert_allclose(
        TableClassifier().fit(moved.iloc[order], Y[order]).predict_proba(moved),
        model.predict_proba(X),
        atol=1e-7,
    )


def test_given_edges_make_a_category_and_show_as_a_range():
    amounts = X[["amount"]].dropna()
    model = TableClassifier(model="categorical", bins={"amount": [50, 100]}).fit(amounts, Y[amounts.index])
    codes = np.digitize(amounts, [50, 100])
    assert_allclose(
        model.predict_proba(amounts), CategoricalNB().fit(codes, Y[amounts.index]).predict_proba(codes)
    )
    assert model.explain([{"amount": 75}])[0].values == {"amount": "75, bin [50, 100)"}
    by_date = TableClassifier(bins={"opened": [datetime.date(2026, 3, 1)]}).fit(X, Y)
    assert by_date.explain([{"opened": "2 March 2026"}])[0].values["opened"] == "2026-03-02, bin ≥ 2026-03-01"


def test_a_named_model_of_numbers_is_the_array_model():
    numbers = X[["amount", "days_since_order"]]
    assert_allclose(
        TableClassifier(model="qda").fit(numbers, Y).predict_proba(numbers),
        GDA("per_class").fit(numbers, Y).predict_proba(numbers),
    )


def test_a_first_small_batch_goes_on_learning():
    model = TableClassifier().partial_fit(X[:5], Y[:5])
    assert model.partial_fit(X[5:200], Y[5:200]).score(X[200:], Y[200:]) > 0.85


def test_samples_come_as_the_rows_came_and_are_not_novel(model):
    rows, labels = model.sample(500, random_state=0)
    assert list(rows.columns) == list(X.columns[1:])
    assert model.score(rows, labels) > 0.8
    assert model.is_novel(X).mean() < 0.05
    assert model.is_novel(X[:3].assign(amount=1e5)).all()


def test_quantiles_never_split_ties_and_spend_no_bins_on_them():
    values = np.append(np.zeros(900), np.arange(1, 101))
    assert np.bincount(bin_codes(values, quantile_edges(values, np.ones(1000), 5))).tolist() == [
        900,
        25,
        25,
        25,
        25,
    ]


def test_equal_widths_are_numpys():
    values = np.random.default_rng(0).normal(size=500)
    assert (
        np.bincount(bin_codes(values, equal_width_edges(values, np.ones(500), 7))).tolist()
        == np.histogram(values, 7)[0].tolist()
    )


@pytest.mark.parametrize("wild", [{"amount": 5000}, {"opened": "1970-01-01"}, {"opened": "2099-12-31"}])
def test_one_wild_cell_does_not_decide_a_row(model, wild):
    assert model.score(X.assign(**wild), Y) > 0.8


def test_codes_match_after_a_data_frame_has_dropped_their_zeros():
    codes = Y.map({"billing": "007", "shipping": "010", "technical": "120"})
    model = TableClassifier().fit(pd.DataFrame({"code": codes}), Y)
    for kind in (int, float):
        assert model.score(pd.DataFrame({"code": codes.astype(kind)}), Y) == 1


def test_an_ambiguous_date_says_what_to_do_in_python(model):
    with pytest.raises(ValueError, match=r"'opened'.*day or the month first: convert the column first"):
        model.predict(X[:1].assign(opened="03/02/2026"))
