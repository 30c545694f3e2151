"""Rows and options as JSON gives them, for each kind of model."""

import asyncio
import json
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tallybayes import GDA, BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB
from tallybayes.classifier.decisions import Rule
from tallybayes.errors import TallyBayesError
from tallybayes.serving import service as services
from tallybayes.serving.batching import Batcher
from tallybayes.serving.rows import RowError, parse_json
from tallybayes.serving.service import Service, TooLargeError
from tallybayes.serving.wrapped import open_service

X = pd.DataFrame({"a": [1, 2, 1, 7, 8, 7], "b": [5, 3, 4, 0, 1, 2]})
Y = [2, 2, 2, 10, 10, 10]


@pytest.fixture(scope="module")
def served(models):
    found = {name: open_service(models / f"{name}.model", Rule()) for name in ("reviews", "tickets")}
    arrays = {"gda": GDA(), "counts": MultinomialNB(), "categories": CategoricalNB()}
    return found | {name: Service(model.fit(X, Y).classifier_, Rule()) for name, model in arrays.items()}


@pytest.mark.parametrize(
    "model", [GDA(), GaussianNB(), MultinomialNB(), ComplementNB(), BernoulliNB(), CategoricalNB()], ids=repr
)
def test_an_array_model_takes_lists_or_objects_and_keeps_numbers_for_classes(model):
    service = Service(model.fit(X, Y).classifier_, Rule())
    service.warm()
    for rows in (X.to_numpy().tolist(), X[["b", "a"]].to_dict("records")):
        found = pd.DataFrame(service.predict({"rows": rows})["predictions"])
        assert found.prediction.tolist() == model.predict(X).tolist()
        assert found.p_10.to_numpy() == pytest.approx(model.predict_proba(X)[:, 1])
    assert service.predict({"rows": [[1, 5]], "threshold": {"10": 0}})["predictions"][0]["prediction"] == 10


@pytest.mark.parametrize(
    ("name", "good", "bad", "column", "problem"),
    [
        ("reviews", "a", {"body": "b"}, "body", "lacks 'text'"),
        ("reviews", "a", {"text": {"a": 1}}, "text", "not an object"),
        ("reviews", ["a"], [1.5], "text", "must hold tokens"),
        ("reviews", "a", ["a"], "text", "all in one form"),
        ("tickets", {"amount": 1}, "text", None, "expected an object"),
        ("tickets", {"amount": 1}, {"amout": 1}, "amout", "no such column"),
        ("tickets", {"amount": 1}, {"amount": [1]}, "amount", "not a list"),
        ("tickets", {"amount": 1}, {"amount": math.inf}, "amount", "finite"),
        ("tickets", {"amount": 1}, {"opened": "some day"}, "opened", "some day"),
        ("gda", [1, 2], [1], None, "list of 2 values"),
        ("gda", [1, 2], [1, "2"], "b", "expected a number"),
        ("gda", [1, 2], [1, 10**400], "b", "too large"),
        ("counts", [1, 2], [1, -2], "b", "egative"),
    ],
)
def test_a_fault_is_traced_to_its_row_and_column(served, name, good, bad, column, problem):
    with pytest.raises(RowError, match=problem) as caught:
        served[name].predict({"rows": [good] * 5 + [bad] + [good] * 3})
    assert (caught.value.row, caught.value.column) == (5, column)


def test_missing_cells_and_other_spellings_of_a_name_give_the_same_answer(served):
    rows = parse_json(
        '[{"amount": 5}, {"Amount ": 5, "team": "x"}, {"amount": 5, "opened": null, "message": NaN}]'
    )
    first, *rest = served["tickets"].predict({"rows": rows})["predictions"]
    assert rest == [first, first]
    assert first != served["tickets"].predict({"rows": [{}]})["predictions"][0]


def test_rows_can_be_kept_beside_their_answers(served):
    found = served["reviews"].predict({"rows": [{"id": 4, "text": "cold"}, "hot"], "keep_all": True})[
        "predictions"
    ]
    assert (found[0]["id"], found[1]["text"]) == (4, "hot")
    with pytest.raises(RowError, match="can't be kept"):
        served["reviews"].predict({"rows": [{"prediction": 4, "text": "cold"}], "keep_all": True})


def test_a_wide_answer_is_refused_unless_top_narrows_it(monkeypatch):
    monkeypatch.setattr(services, "MOST_VALUES", 100)
    service = Service(GaussianNB().fit(np.arange(40.0)[:, None], np.arange(40) // 2).classifier_, Rule())
    with pytest.raises(TooLargeError, match="set top"):
        service.predict({"rows": [[1]] * 10})
    assert len(service.predict({"rows": [[1]] * 10, "top": 2})["predictions"]) == 10


def outcomes(service, requests):
    async def together():
        batcher = Batcher()
        return await asyncio.gather(
            *(batcher.predict(service, each) for each in requests), return_exceptions=True
        )

    return asyncio.run(together())


@pytest.mark.parametrize(
    ("name", "rows", "bad"),
    [
        ("reviews", ["cold", "hot and tasty", None, "late"], 3),
        (
            "tickets",
            [{"amount": 5}, {"message": "broken", "opened": "2024-03-01"}, {}, {"channel": 7}],
            {"amount": "x"},
        ),
    ],
)
def test_requests_that_arrive_together_are_scored_once_and_answered_as_if_alone(
    served, monkeypatch, name, rows, bad
):
    service = served[name]
    requests = [{"rows": [row]} for row in rows] + [{"rows": rows[::-1]}, {"rows": []}]
    requests += [{"rows": [row], "top": 1} for row in rows] + [{"rows": rows, "adapt_priors": True}]
    expected = [list(map(pytest.approx, service.predict(each)["predictions"])) for each in requests]
    assert [each["predictions"] for each in outcomes(service, requests)] == expected
    fault, *rest = outcomes(service, [{"rows": [rows[0], bad]}, *requests])
    assert fault.row == 1
    assert [each["predictions"] for each in rest] == expected
    scored = []
    encode = service.classifier.encode
    monkeypatch.setattr(service.classifier, "encode", lambda rows: scored.append(len(rows)) or encode(rows))
    assert [each["predictions"] for each in outcomes(service, requests[:5])] == expected[:5]
    assert scored == [8]


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=4)
KEYS = st.sampled_from(["text", "amount", "opened", "message", "channel", "a", "b", "good", "billing", "2"])
CELLS = SCALARS | st.lists(SCALARS, max_size=2) | st.dictionaries(KEYS, SCALARS, max_size=2)
OPTIONS = st.sampled_from(sorted({*Service.predict_keys, *Service.explain_keys} - {"rows"}))


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    st.lists(CELLS | st.dictionaries(KEYS, CELLS), max_size=2), st.dictionaries(OPTIONS, CELLS, max_size=1)
)
def test_any_json_is_answered_or_refused_clearly(served, rows, options):
    for service in served.values():
        for body in ({"rows": rows}, service.example() | options):
            for work in (service.predict, service.explain):
                try:
                    answer = work(parse_json(json.dumps(body)))
                except TallyBayesError:
                    continue
                json.dumps(answer, allow_nan=False)
