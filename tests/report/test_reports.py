import json
import re
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from cases import EXAMPLES, shared_data
from matplotlib import pyplot
from report.pages import AWKWARD_LABELS, MARKUP, Page, write_awkward_table, write_csv
from sklearn import datasets

from tallybayes import GDA, CategoricalNB, MultinomialNB, TextClassifier, load
from tallybayes.data.examples import Examples
from tallybayes.models import bayes
from tallybayes.report.findings import Findings

REVIEWS, TICKETS = EXAMPLES / "reviews.csv", EXAMPLES / "tickets.csv"
COMMANDS = [["evaluate", "m"], ["compare"], ["audit"]]
each_command = pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
OF_ANY_MODEL = ["Confusion matrix", "ROC curve", "Precision and recall", "Calibration"]


def quoted_rows(page, file):
    return [int(row) for row in re.findall(rf"{file}, row (\d+)", page.text)]


def test_an_evaluation_has_the_figures_the_thresholds_and_the_worst_mistakes(run):
    data = pd.read_csv(REVIEWS)
    data[:31].to_csv("train.csv", index=False)
    run("train", "train.csv", "--model", "multinomial", "-o", "m")
    printed = run("evaluate", "m", REVIEWS, "--json", "--report", "r.html")
    assert printed == run("evaluate", "m", REVIEWS, "--json")
    page, model = Page("r.html"), load("m")
    assert f"{json.loads(printed)['accuracy']:.1%}accuracy" in page.text
    assert list(page.pictures) == [*OF_ANY_MODEL, "The most telling words"]

    chances = pd.DataFrame(model.predict_proba(data.text), columns=model.classes_)
    rarer = data.label[:31].value_counts().idxmin()
    flagged, is_own = chances[rarer] >= 0.7, data.label == rarer
    counts = [(flagged & is_own).sum(), (~flagged & is_own).sum(), (flagged & ~is_own).sum()]
    assert ["70%", *map(str, counts)] in [row[:4] for row in page.tables["thresholds"]]

    own = chances.to_numpy()[data.index, model.classes_.searchsorted(data.label)]
    shown = np.array(quoted_rows(page, "reviews.csv")) - 2  # a file's rows count from its header
    np.testing.assert_allclose(own[shown], np.unique(own[model.predict(data.text) != data.label])[:12])
    assert data.text[shown[0]] in page.text
    assert any("background:rgba" in span.get("style", "") for span in page.all("span"))
    assert str(EXAMPLES) not in page.text


def test_the_worst_mistakes_do_not_depend_on_batches_and_skip_copies():
    X, y = datasets.make_classification(900, 4, flip_y=0.3, random_state=0)
    classifier = GDA().fit(X, y).classifier_
    findings, logs = Findings(classifier), classifier.predict_scores(X, bayes.Output.LOG_PROBABILITY)
    for rows in np.split(np.arange(900), 30) * 2:
        rows = rows.repeat(2)
        locate = [(row, "") for row in rows].__getitem__
        findings.add_from(classifier, Examples.of(X[rows], y[rows]), logs[rows], locate)
    assert [own.row for own in findings.mistakes] == logs[np.arange(900), y].argsort()[:12].tolist()
    for own in findings.mistakes:
        assert own.explanation.log_odds == pytest.approx(np.ptp(logs[own.row]))


@pytest.mark.parametrize("model", [GDA("per_class"), MultinomialNB(), CategoricalNB()], ids=repr)
def test_a_model_of_arrays_gets_the_plots_that_fit_it(run, model):
    X, y = datasets.load_iris(return_X_y=True, as_frame=True)
    X = X.round().astype(int).astype(str if isinstance(model, CategoricalNB) else int)
    model.fit(X, y).save("m")
    X.assign(target=y).to_csv("iris.csv", index=False)
    run("evaluate", "m", "iris.csv", "--report", "r.html")
    page = Page("r.html")
    assert ("Classes and the decision boundary" in page.pictures) == isinstance(model, GDA)
    assert "petal width (cm) by class" in page.pictures
    assert "thresholds" not in page.tables


@pytest.mark.parametrize("labels", [["good"], ["new"], ["good", "new", ""]], ids="+".join)
def test_rows_of_one_class_or_of_unknown_ones_still_get_a_report(run, labels):
    run("train", REVIEWS, "--hash-slots", 64, "-o", "m")
    write_csv("few.csv", ["label", "text"], [[label, "cold and late"] for label in labels])
    run("evaluate", "m", "few.csv", "--report", "r.html")
    page = Page("r.html")
    assert ("never learnt new" in page.text) == ("new" in labels)
    assert ("no label: 1" in page.text) == ("" in labels)
    assert "Confusion matrix" in page.pictures and "The most telling words" not in page.pictures


def test_a_model_of_one_class_still_gets_a_report(run):
    TextClassifier().fit(["hot", "fresh"], ["good", "good"]).save("m")
    run("evaluate", "m", REVIEWS, "--report", "r.html")
    assert "never learnt bad" in Page("r.html").text


def test_a_comparison_details_its_best_generative_model_on_the_same_folds(run):
    data = pd.read_csv(TICKETS).drop(columns="message")
    data.loc[7, "team"] = "lone"  # so one fold's model lacks a class
    data.to_csv("t.csv", index=False)
    result = json.loads(
        run(
            "compare",
            "t.csv",
            "--label",
            "team",
            "--max-rows",
            290,
            "--folds",
            2,
            "--json",
            "--report",
            "r.html",
        )
    )
    page, best = Page("r.html"), next(own for own in result["models"] if own["family"] == "generative")
    assert result["verdict"] in page.text and "290 rows, a sample of 300" in page.text
    assert [row[0] for row in page.tables["models"][1:]] == [own["name"] for own in result["models"]]
    assert "linear SVM" in page.pictures["Generative (solid), discriminative (dashed)"]
    assert f"{best['accuracy']:.1%}accuracy" in page.text and f"{best['log_loss']:.3f}log-loss" in page.text
    labelled = re.findall(r"Labelled (\w+) \(", page.text)
    assert labelled == [data.team[row - 2] for row in quoted_rows(page, "t.csv")] and len(labelled) == 12


def test_an_audit_quotes_its_suspects(run):
    printed = run("audit", REVIEWS, "--json", "--report", "r.html")
    assert printed == run("audit", REVIEWS, "--json")
    result, page = json.loads(printed), Page("r.html")
    assert quoted_rows(page, "reviews.csv") == [own["row"] + 1 for own in result["suspects"]] != []
    half = next(row for row in page.tables["thresholds"] if row[0] == "50%")
    assert int(half[2]) + int(half[3]) == result["doubted"]


@each_command
@pytest.mark.filterwarnings("error")
def test_users_text_stays_text_and_nothing_is_fetched(run, command):
    write_awkward_table("<q>.csv")
    run("train", "<q>.csv", "-o", "m")
    run(*command, "<q>.csv", "--report", "r.html")
    page = Page("r.html")
    assert MARKUP in page.text and "<q>.csv" in page.text
    assert sorted(row[0] for row in page.tables["classes"][1:]) == sorted(AWKWARD_LABELS)
    assert set(AWKWARD_LABELS) <= set(page.pictures["Confusion matrix"])
    assert not {tag for tag, _ in page.tags} & {"script", "link", "a", "q", "u", "s", "i"}
    assert all(image["src"].startswith("data:") for image in page.all("img"))
    assert page.all("meta")[1]["content"].startswith("default-src 'none'")


def test_a_report_is_the_same_whatever_matplotlibs_settings_and_leaves_no_figure(run):
    run("train", REVIEWS, "-o", "m")
    run("evaluate", "m", REVIEWS, "--report", "plain.html")
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        run("evaluate", "m", REVIEWS, "--report", "styled.html")
    assert Path("plain.html").read_bytes() == Path("styled.html").read_bytes()
    assert not pyplot.get_fignums()


@each_command
def test_a_report_never_replaces_an_input(run, command):
    Path("texts/good").mkdir(parents=True)
    for name in ("data.csv", "m", "texts/good/1.txt"):
        Path(name).write_text("kept")
    Path("link.html").symlink_to("data.csv")
    for report in ("data.csv", "link.html", *command[1:]):
        assert "also an input" in run(*command, "data.csv", "--report", report, fails=True)
    assert "inside the input" in run(*command, "texts", "--report", "texts/good/1.txt", fails=True)
    assert "no folder" in run(*command, "data.csv", "--report", "absent/r.html", fails=True)
    assert "needs a file's name" in run(*command, "data.csv", "--report", "-", fails=True)


def test_an_audits_two_outputs_must_differ(run):
    assert "both name" in run("audit", REVIEWS, "-o", "out.csv", "--report", "./out.csv", fails=True)


def test_a_failure_leaves_the_older_report(run):
    run("train", TICKETS, "--label", "team", "-o", "m")
    Path("r.html").write_text("older")
    run("evaluate", "m", REVIEWS, "--report", "r.html", fails=True)
    assert Path("r.html").read_text() == "older"


@each_command
@pytest.mark.parametrize("package", ["matplotlib", "jinja2"])
def test_a_missing_extra_is_named_before_any_data_is_read(run, monkeypatch, command, package):
    monkeypatch.setitem(sys.modules, package, None)
    assert "tallybayes[plot]" in run(*command, "absent.csv", "--report", "r.html", fails=True)


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        *(([command[0], "--help"], {"numpy", "matplotlib"}) for command in COMMANDS),
        (["audit", REVIEWS], {"matplotlib", "jinja2"}),
        (["audit", REVIEWS, "--report", "r.html"], {"sklearn", "matplotlib.pyplot"}),
    ],
)
def test_commands_import_only_what_they_need(tmp_path, arguments, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "tallybayes", *arguments]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "argparse" in imported and not imported & unwanted


def test_the_report_on_20_newsgroups_is_small(run):
    run("train", shared_data("text/20news.train.csv.gz"), "--model", "multinomial", "-o", "m")
    run("evaluate", "m", shared_data("text/20news.test.csv.gz"), "--report", "r.html")
    assert len(Page("r.html").all("article")) == 12
    assert Path("r.html").stat().st_size < 3e6
