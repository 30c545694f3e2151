"""Accuracy: on halves of a corpus, on few or lopsided messages, and in date order through `sync`."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import mail_corpora, mail_replay
from benchmarks.mail_corpora import Labelled
from benchmarks.mail_programs import Bogofilter, Ours, write_folder
from benchmarks.measure import Table
from tallybayes.mail.verdicts import SPAM_CUTOFF

_SIZES = [(20, 20), (100, 100), (20, 900), (2000, 30), (2000, 100)]  # ham and spam


class Score(NamedTuple):
    area: str  # above the ROC curve
    outcome: str  # at the default cut-off, which is bogofilter's too

    @classmethod
    def of(cls, probabilities: list[float], labels: list[bool]) -> Score:
        from sklearn.metrics import roc_auc_score  # here, to keep the processes that time others small

        spam = np.array(labels)
        flagged = np.array(probabilities) >= SPAM_CUTOFF
        return cls(
            f"{100 - 100 * roc_auc_score(spam, probabilities):.4f}%",
            f"{flagged[spam].mean():.1%} caught, {flagged[~spam].sum()} of {(~spam).sum():,} lost",
        )


def tables(folder: Path) -> Iterator[Table]:
    english = mail_corpora.for_accuracy("spamassassin")
    first, second = mail_corpora.halves(english)
    trials = {
        "spamassassin, the first half": (first, second),
        # ccert-6k has no such row: nearly all its spam is dated after all its ham.
        "spamassassin, the earlier half by date": mail_corpora.halves(mail_corpora.by_date(english)),
        "ccert-6k, the first half": mail_corpora.halves(mail_corpora.for_accuracy("ccert-6k")),
    }
    for ham, spam in _SIZES:
        learnt = [row for row in first if not row[1]][:ham] + [row for row in first if row[1]][:spam]
        trials[f"spamassassin, {ham:,} ham and {spam:,} spam"] = (learnt, second)
    rows = [("learnt", "tallybayes, 1 − AUC", "default cut-off", "bogofilter, 1 − AUC", "default cut-off")]
    for number, (name, (learnt, checked)) in enumerate(trials.items()):
        ours, theirs = _scores(folder / str(number), learnt, checked)
        rows.append((name, *ours, *theirs))
    yield "Mail: some messages learnt, and the other half checked", rows

    judged = mail_replay.replay(folder / "replay", english)
    rows = [("messages", "1 − AUC", "default cut-off", "ham called unsure")]
    for name, some in (
        ("all", judged),
        ("those newer than the first 40", [j for j in judged if j.after_seeds]),
    ):
        score = Score.of([item.verdict.probability for item in some], [item.spam for item in some])
        unsure = np.mean([item.verdict.label == "unsure" for item in some if not item.spam])
        rows.append((name, *score, f"{unsure:.1%}"))
    yield "Mail: spamassassin in date order through `sync`", rows


def _scores(folder: Path, learnt: Labelled, checked: Labelled) -> list[Score]:
    filters = Ours(folder), Bogofilter(folder)
    for spam in (False, True):
        files = write_folder(folder / str(spam), [message for message, label in learnt if label == spam])
        for program in filters:
            program.learn(files, spam)
    files = write_folder(folder / "checked", [message for message, _ in checked])
    return [Score.of(program.check(files), [spam for _, spam in checked]) for program in filters]
