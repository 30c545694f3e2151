import numpy as np
import pandas as pd
import pytest
from cases import shared_data
from cli.support import run


@pytest.mark.parametrize(
    ("name", "label", "least"),
    [
        ("text/sms-spam.train.csv.gz", "label", 0.98),
        ("text/20news.train.csv.gz", "label", 0.9),
        ("text/rt-polarity.train.csv.gz", "label", 0.76),
        ("text/waimai.train.csv.gz", "label", 0.87),
        ("text/thucnews-titles.train.csv.gz", "label", 0.83),
        ("tables/adult.train.csv", "income", 0.84),
        ("tables/cs229-ds1.train.csv", "y", 0.83),
        ("tables/cs229-ds2.train.csv", "y", 0.88),
        ("tables/house-votes-84.csv", "Class", 0.93),
        ("tables/letter-recognition.csv", "letter", 0.87),
        ("tables/mushroom.csv", "class", 0.99),
        ("tables/penguins.csv", "species", 0.97),
        ("tables/spambase.csv", "class", 0.92),
        ("tables/titanic.csv", "Survived", 0.79),
        ("tables/vowel.train.csv", "y", 0.85),
    ],
)
def test_train_needs_only_the_label(name, label, least):
    facts = run("train", shared_data(name), "--label", label, "--json").json
    assert facts["input"] == ("text" if name.startswith("text") else "table")
    assert facts["estimate"]["accuracy"] > least


@pytest.mark.parametrize(("kind", "errors"), [("gda", [0.316, 0.556]), ("qda", [0.011, 0.528])])
def test_vowel_has_the_textbook_errors(kind, errors):
    train, test = (shared_data(f"tables/vowel.{part}.csv") for part in ("train", "test"))
    run("train", train, "--label", "y", "--model", kind)
    found = [1 - run("evaluate", "vowel.model", data, "--json").json["accuracy"] for data in (train, test)]
    assert found == pytest.approx(errors, abs=5e-4)


def test_audit_finds_flipped_labels():
    frame = pd.read_csv(shared_data("text/sms-spam.train.csv.gz"), keep_default_na=False)
    flipped = np.random.default_rng(0).choice(len(frame), len(frame) // 20, replace=False)
    frame.loc[flipped, "label"] = frame.label[flipped].map({"ham": "spam", "spam": "ham"})
    frame.to_csv("flipped.csv", index=False)
    suspects = run("audit", "flipped.csv", "--top", len(flipped), "--json").json["suspects"]
    assert len(suspects) == len(flipped)
    assert np.isin([own["row"] - 1 for own in suspects], flipped).mean() >= 0.85
