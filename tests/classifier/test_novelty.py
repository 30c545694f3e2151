import pickle

import numpy as np
import pandas as pd
import pytest
from cases import CASES, EXAMPLES, each_case, rows_of, shared_data
from sklearn.base import clone

from tallybayes import GDA, TableClassifier, TextClassifier, load
from tallybayes.classifier.novelty import mean_log_densities, probing
from tallybayes.data.examples import Examples
from tallybayes.errors import TallyBayesError
from tallybayes.models.base import LeftOut

DENSITIES = [case for case in CASES if "complement" not in case.name and case.name != "custom-part"]
EXACT = ("text-auto", "text-multinomial", "gaussian", "gda", "qda", "multinomial", "bernoulli", "categorical")


@each_case(DENSITIES)
def test_the_share_of_ordinary_rows_flagged_is_the_rate(case):
    model = clone(case.model).fit(*case.data(600))
    new, _ = case.data(3000, seed=1)
    assert model.is_novel(new).mean() < 0.03
    assert 0.06 < model.is_novel(new, rate=0.1).mean() < 0.15


@each_case([case for case in CASES if case.name in EXACT])
def test_a_left_out_density_is_that_of_the_model_without_the_row(case):
    X, y = case.data(300)
    model = clone(case.model).fit(X, y)
    whole = model.classifier_
    left_out = LeftOut(np.searchsorted(model.classes_, y).astype(np.int32), np.ones(300))
    densities = mean_log_densities(whole, whole.settings.schema.prepare(X), left_out)
    for row in np.argsort(densities)[:3]:
        others = np.delete(np.arange(300), row)
        rest = model.blank().fit(rows_of(X, others), y[others]).classifier_
        expected = mean_log_densities(rest, rest.settings.schema.prepare(rows_of(X, [row])))
        assert densities[row] == pytest.approx(expected[0], abs=0.02)


def test_few_rows_of_many_columns_do_not_make_all_others_novel():
    X = np.random.default_rng(0).normal(size=(3200, 50))
    assert 0.001 < GDA().fit(X[:200], np.arange(200) % 20).is_novel(X[200:]).mean() < 0.03


@pytest.mark.parametrize("model", [TableClassifier(), GDA(shrinkage=10.0)], ids=["auto", "shrunk"])
@pytest.mark.parametrize("rows", [3, 10, 20])
def test_a_few_rows_of_skewed_columns_do_not_make_others_novel(model, rows):
    flagged = []
    for seed in range(6):
        X = pd.DataFrame(np.random.default_rng(seed).lognormal(0, 2, (500, 30))).add_prefix("x")
        flagged.append(clone(model).fit(X[:rows], np.arange(rows) % 2).is_novel(X[rows:]).mean())
    assert np.mean(flagged) < 0.08


def test_the_rows_set_aside_from_many_batches_stay_few_and_together():
    X, y = CASES[0].data(3000)
    batches = [Examples.of(list(X[at : at + 5]), y[at : at + 5]) for at in range(0, 3000, 5)]
    classifier = TextClassifier("multinomial").fit(X, y).classifier_.blank()
    probes = []
    list(probing(classifier, batches, probes))
    assert len(probes) < 16
    assert sum(probe.weight for probe in probes) == 3000
    assert 2000 <= sum(len(probe.examples.rows) for probe in probes) < 2100


@pytest.mark.parametrize("model", [TextClassifier(), TextClassifier("multinomial")], ids=["auto", "named"])
def test_the_threshold_follows_a_stream_through_its_files(model, tmp_path):
    X, y = CASES[0].data(1210)
    clone(model).fit(X[:10], y[:10]).save(tmp_path / "model")
    for start in range(10, 1210, 60):
        rows = slice(start, start + 60)
        load(tmp_path / "model").partial_fit(X[rows], y[rows]).save(tmp_path / "model")
    assert 0.04 < load(tmp_path / "model").is_novel(CASES[0].data(3000, seed=1)[0], rate=0.1).mean() < 0.15


def test_rows_set_aside_for_novelty_are_never_stored():
    X, y = CASES[0].data(50)
    model = TextClassifier("multinomial").fit([*X, "A Very Secret Row"], [*y, "ant"])
    assert b"Very Secret" not in pickle.dumps(model.classifier_)
    copy = pickle.dumps(model)
    assert b"Very Secret" not in copy
    assert (
        pickle.loads(copy).classifier_.settings.typicality
        == model.classifier_.settings.typicality
        is not None
    )


@pytest.mark.parametrize("kind", ["auto", "gda", "categorical"])
def test_the_passing_of_time_is_not_novelty(kind):
    tickets = pd.read_csv(EXAMPLES / "tickets.csv", parse_dates=["opened"])
    X = tickets.drop(columns="team")
    model = TableClassifier(model=kind).fit(X[:200], tickets.team[:200])
    later = X[200:].assign(opened=X.opened[200:] + pd.Timedelta(days=730))
    np.testing.assert_array_equal(model.is_novel(later), model.is_novel(X[200:]))
    assert model.is_novel(later).mean() < 0.05


@pytest.mark.parametrize("rate", [0, 1, "1%", np.nan])
def test_a_rate_must_be_a_share(rate):
    with pytest.raises(TallyBayesError, match="between 0 and 1"):
        GDA().fit([[0], [1], [5], [6]], [0, 0, 1, 1]).is_novel([[3]], rate=rate)


def test_a_quarter_of_out_of_scope_queries_are_novel():
    train, test, others = (
        pd.read_csv(shared_data(f"intents/clinc150.{part}.csv.gz"))
        for part in ("train", "test", "out-of-scope")
    )
    model = TextClassifier().fit(train.text, train.label)
    assert model.is_novel(test.text).mean() < 0.03
    assert model.is_novel(others.text).mean() > 0.25
