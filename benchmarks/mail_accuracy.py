"""Accuracy: learn the first half of a corpus and check the second; learn only a few; go in date order."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import mail_corpora
from benchmarks.mail_corpora import Labelled
from benchmarks.mail_programs import Bogofilter, Ours, write_folder
from benchmarks.measure import Table
from tallybayes.mail import SpamFilter
from tallybayes.mail.verdicts import MIN_MESSAGES, SPAM_CUTOFF

_FEW = (50, 200)


class Score(NamedTuple):
    area: str  # above the ROC curve
    outcome: str  # at the default cut-off, which is bogofilter's too

    @classmethod
    def of(cls, probabilities: list[float], checked: Labelled) -> "Score":
        from sklearn.metrics import roc_auc_score  # here, to keep the processes that time others small

        spam = np.array([spam for _, spam in checked])
        flagged = np.array(probabilities) >= SPAM_CUTOFF
        return cls(
            f"{100 - 100 * roc_auc_score(spam, probabilities):.4f}%",
            f"{flagged[spam].mean():.1%} caught, {flagged[~spam].sum()} of {(~spam).sum():,} ham lost",
        )


def tables(folder: Path) -> Iterator[Table]:
    corpora = {name: mail_corpora.for_accuracy(name) for name in mail_corpora.CORPORA}
    scores = {}
    for name, corpus in corpora.items():
        learnt, checked = mail_corpora.halves(corpus)
        files = write_folder(folder / name, [message for message, _ in checked])
        for size in (*_FEW, None):
            filters = _taught(folder / f"{name}-{size}", learnt[:size])
            scores[name, size] = [Score.of(program.check(files), checked) for program in filters]
    english = scores["spamassassin", None]
    chinese = scores["ccert-6k", None]
    rows = [
        ("measure", "target", "tallybayes", "bogofilter"),
        ("spamassassin, 1 − AUC", "0.0125% or less", *(score.area for score in english)),
        (
            "spamassassin, default cut-off",
            "93% caught, at most 1 lost",
            *(score.outcome for score in english),
        ),
        ("ccert-6k, subject and body, 1 − AUC", "0.3% or less", *(score.area for score in chinese)),
        ("ccert-6k, default cut-off", "", *(score.outcome for score in chinese)),
    ]
    yield "Mail: the first half learnt, the second checked", rows
    rows = [
        (
            "corpus",
            "learnt",
            "tallybayes, 1 − AUC",
            "default cut-off",
            "bogofilter, 1 − AUC",
            "default cut-off",
        )
    ]
    for (name, size), (ours, theirs) in scores.items():
        if size:
            rows.append((name, f"the first {size}", *ours, *theirs))
    # ccert-6k is left out: nearly all its spam is dated after all its ham.
    dated = mail_corpora.by_date(corpora["spamassassin"])
    histories = _one_at_a_time(folder / "by-date", dated)
    labels = np.array([spam for _, spam in dated])
    ready = 1 + max(np.flatnonzero(labels == spam)[MIN_MESSAGES - 1] for spam in (False, True))
    for start, which in ((0, "all"), (ready, f"once {MIN_MESSAGES} of each class have come")):
        ours, theirs = (Score.of(history[start:], dated[start:]) for history in histories)
        rows.append(("spamassassin", f"in date order: {which}", *ours, *theirs))
    yield "Mail: a filter that is still learning", rows


def _taught(folder: Path, learnt: Labelled) -> tuple[Ours, Bogofilter]:
    filters = Ours(folder), Bogofilter(folder)
    for spam in (False, True):
        files = write_folder(folder / str(spam), [message for message, label in learnt if label == spam])
        for program in filters:
            program.learn(files, spam)
    return filters


def _one_at_a_time(folder: Path, corpus: Labelled) -> tuple[list[float], list[float]]:
    """Our p(spam) and bogofilter's, for each message just before it is learnt."""
    folder.mkdir()
    bogofilter = Bogofilter(folder)
    ours = []
    theirs = []
    with SpamFilter(":memory:") as spam_filter:
        for message, spam in corpus:
            ours.append(spam_filter.check(message).probability)
            theirs.append(bogofilter.check_one(message) if theirs else 0.5)  # at first it has no database
            spam_filter.learn(message, spam=spam)
            bogofilter.learn_one(message, spam)
    return ours, theirs
