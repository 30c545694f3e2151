"""How well an error rate is kept and class shares are estimated, and what `evaluate` costs with very many classes."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import inputs
from benchmarks.measure import TALLYBAYES, Row, Table, process
from tallybayes import TableClassifier, TextClassifier
from tallybayes.errors import TallyBayesError

# Each set with an error rate well under its model's own, so that some rows must be left undecided.
RATES = {
    "text/rt-polarity.train.csv.gz": 0.1,
    "text/waimai.train.csv.gz": 0.05,
    "text/thucnews-titles.train.csv.gz": 0.05,
    "intents/banking77.train.csv.gz": 0.05,
    "tables/adult.train.csv": 0.05,
}
SHIFTED = ("text/sms-spam.train.csv.gz", "text/waimai.train.csv.gz", "tables/adult.train.csv")
_SPLITS = 20
_MOST_ROWS = 5000
_TRAINING_SHARE = 0.13
_LATER_SHARE = 0.6


def tables(folder: Path) -> Iterator[Table]:
    heading = ("set", "`max_error`", "splits within it", "mean error", "answered", "of what hindsight allows")
    yield "Keeping to an error rate", [heading, *(kept_rate(name, rate) for name, rate in RATES.items())]
    heading = ("set", "rows", "counting predictions", "`estimate_priors`", "its worst split")
    yield "Points by which a class's share is missed", [heading, *map(estimated_share, SHIFTED)]
    yield "Very many classes", [("work", "tallybayes"), many_classes(folder)]


def halves(name: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    frame = pd.read_csv(inputs.DATA / name, keep_default_na=False, na_values="?")
    frame = frame.rename(columns={"income": "label"}).sample(frac=1, random_state=seed)
    return frame[: len(frame) // 2], frame[len(frame) // 2 :]


def features(frame: pd.DataFrame) -> pd.DataFrame | pd.Series:
    return frame["text"] if "text" in frame else frame.drop(columns="label")


def fitted(frame: pd.DataFrame) -> TextClassifier | TableClassifier:
    return (TextClassifier() if "text" in frame else TableClassifier()).fit(features(frame), frame["label"])


def kept_rate(name: str, rate: float) -> Row:
    results = []
    for seed in range(_SPLITS):
        train, test = (half[:_MOST_ROWS] for half in halves(name, seed))
        model = fitted(train)
        labels, chances = model.predict_top(features(test), k=1)
        is_wrong = labels[:, 0] != test["label"].to_numpy()
        errors = is_wrong[np.argsort(-chances[:, 0])].cumsum() / np.arange(1, len(test) + 1)
        hindsight = (errors <= rate).nonzero()[0][-1] + 1
        try:
            answered = model.predict(features(test), max_error=rate, undecided="") != ""
        except TallyBayesError:
            results.append((0.0, 0.0, 0.0))
        else:
            results.append((is_wrong[answered].mean(), answered.mean(), answered.sum() / hindsight))
    error, share, of_hindsight = np.mean(results, axis=0)
    within = sum(result[0] <= rate for result in results)
    return (
        _short(name),
        f"{rate:.0%}",
        f"{within} of {_SPLITS}",
        f"{error:.1%}",
        f"{share:.0%}",
        f"{of_hindsight:.0%}",
    )


def estimated_share(name: str, splits: int = 5) -> Row:
    misses = []
    for seed in range(splits):
        train, test = halves(name, seed)
        rare = pd.concat([train, test])["label"].value_counts().idxmin()
        model = fitted(_with_share(train, rare, _TRAINING_SHARE))
        test = _with_share(test, rare, _LATER_SHARE)
        found = [(model.predict(features(test)) == rare).mean(), model.estimate_priors(features(test))[rare]]
        misses.append(100 * np.abs(np.array(found) - (test["label"] == rare).mean()))
    counted, estimated = np.mean(misses, axis=0)
    return (
        _short(name),
        f"{len(test):,}",
        f"{counted:.1f}",
        f"{estimated:.1f}",
        f"{np.max(misses, axis=0)[1]:.1f}",
    )


def many_classes(folder: Path, classes: int = 20_000) -> Row:
    texts, labels = inputs.many_classes(classes, 2 * classes, 50_000, 10)
    pd.DataFrame({"label": labels, "text": texts}).to_csv(folder / "many.csv", index=False)
    process(TALLYBAYES, "train", folder / "many.csv", "--model", "multinomial", "-o", folder / "many")
    cost = process(TALLYBAYES, "evaluate", folder / "many", folder / "many.csv")
    return f"`evaluate`, {len(texts):,} texts in {classes:,} classes", str(cost)


def _with_share(frame: pd.DataFrame, label: str, share: float) -> pd.DataFrame:
    """Return as many of the rows as can have `label` for this share."""
    own = frame[frame["label"] == label]
    others = frame[frame["label"] != label]
    rows = min(len(own) / share, len(others) / (1 - share))
    return pd.concat([own[: round(rows * share)], others[: round(rows * (1 - share))]])


def _short(name: str) -> str:
    return Path(name).name.partition(".")[0]
