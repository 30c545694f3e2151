import tracemalloc

import numpy as np
import pandas as pd
import pytest
from cli.support import run
from sklearn import datasets, metrics

from tallybayes import GaussianNB
from tallybayes.classifier import core


def saved(classes, rows=900, **options):
    X, y = datasets.make_blobs(rows, 3, centers=classes, cluster_std=5, random_state=0, **options)
    frame = pd.DataFrame(X, columns=list("abc"))
    y = pd.Series(y, name="label").map("class {:05}".format)
    model = GaussianNB().fit(frame, y)
    model.save("m")
    frame.assign(label=y).to_csv("d.csv", index=False)
    return model, frame, y


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(core, "_CHUNK_SCORES", 1)


def test_two_classes_are_measured_by_the_rarer():
    model, X, y = saved(None, [150, 750])
    rarer = model.classes_[0]
    chances = model.predict_proba(X)[:, 0]
    result = run("evaluate", "m", "d.csv", "--json").json
    assert result["positive_class"] == rarer
    assert result["f1"] == pytest.approx(metrics.f1_score(y, model.predict(X), pos_label=rarer))
    assert result["auc"] == pytest.approx(metrics.roc_auc_score(y == rarer, chances))
    assert result["average_precision"] == pytest.approx(metrics.average_precision_score(y == rarer, chances))
    assert result["top_3_accuracy"] is None
    assert (result["majority_class"], result["majority_accuracy"]) == (model.classes_[1], 750 / 900)
    shown = run("evaluate", "m", "d.csv").out
    assert f"For {str(rarer)!r}: F1 {result['f1']:.2%}, AUC {result['auc']:.4f}" in shown
    assert "would get 83.33%" in shown


def test_several_classes_are_averaged_as_scikit_learn_does():
    model, X, y = saved(6)
    chances = model.predict_proba(X)
    result = run("evaluate", "m", "d.csv", "--json").json
    assert result["macro_f1"] == pytest.approx(metrics.f1_score(y, model.predict(X), average="macro"))
    assert result["top_3_accuracy"] == pytest.approx(metrics.top_k_accuracy_score(y, chances, k=3))
    assert result["auc"] == pytest.approx(metrics.roc_auc_score(y, chances, multi_class="ovr"))
    assert result["average_precision"] == pytest.approx(metrics.average_precision_score(y, chances))
    each = [own["f1"] for own in result["classes"].values()]
    assert each == pytest.approx(metrics.f1_score(y, model.predict(X), average=None))
    assert result["f1"] is None


def test_each_line_of_coverage_is_what_its_probability_gives():
    model, X, y = saved(6)
    points = run("evaluate", "m", "d.csv", "--json").json["coverage"]
    assert [point["coverage"] for point in points] == pytest.approx([1, 0.95, 0.9, 0.8, 0.7, 0.5, 0.25])
    for point in points:
        answers = model.predict(X, min_probability=point["min_probability"], undecided="")
        assert (answers != "").mean() == pytest.approx(point["coverage"])
        assert (answers != y)[answers != ""].mean() == pytest.approx(point["error"])
    shown = [line.split() for line in run("evaluate", "m", "d.csv").out.splitlines()[-7:]]
    for line, point in zip(shown, points, strict=True):
        assert 0 <= point["min_probability"] - float(line[2]) < 0.01


def test_many_classes_are_listed_weakest_first():
    model, X, y = saved(40)
    lines = run("evaluate", "m", "d.csv").out.partition("Weakest classes first\n")[2].splitlines()[1:41]
    scores = dict(zip(model.classes_, metrics.f1_score(y, model.predict(X), average=None), strict=True))
    assert [scores[line[:11]] for line in lines] == pytest.approx(sorted(scores.values()))


def test_memory_follows_neither_rows_times_classes_nor_classes_squared(monkeypatch):
    monkeypatch.setenv("TALLYBAYES_THREADS", "1")
    model, X, y = saved(2500, rows=7500)
    run("evaluate", "m", "d.csv")
    tracemalloc.start()
    result = run("evaluate", "m", "d.csv", "--json").json
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2500 * 2500
    assert result["confusion"] is None
    assert sum(each["rows"] for each in result["mistakes"]) == (model.predict(X) != y).sum()
    chances = model.predict_proba(X)
    assert result["top_3_accuracy"] == pytest.approx(metrics.top_k_accuracy_score(y, chances, k=3), abs=1e-3)
    assert np.isclose(result["log_loss"], metrics.log_loss(y, chances))
