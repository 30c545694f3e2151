"""A corpus replayed in date order through `sync`, on a Maildir, with a user who corrects its mistakes."""

import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.mail_corpora import Labelled, arrival, by_date
from tallybayes.mail import SpamFilter, Verdict
from tallybayes.mail.schema import SECONDS_A_DAY
from tallybayes.mail.sync.maildir import Maildir
from tallybayes.mail.sync.rounds import sync

DAYS = 3
_LONG_AGO = (1e9, 1e9)
_MESSAGES_A_VISIT = 10


class Judged(NamedTuple):
    spam: bool
    verdict: Verdict
    after_seeds: bool
    """Whether it is newer than all the messages that the filter started from."""


def replay(folder: Path, corpus: Labelled, seed: int = 20) -> list[Judged]:
    """Learn the earliest `seed` messages of each class, and replay all the others.

    The user looks once a day, or after ten messages. They read their ham, move missed spam to Junk and
    lost ham out of it, and never open Junk's spam.
    """
    inbox = folder / "Maildir"
    junk = inbox / ".Junk"
    for maildir in (inbox, junk):
        for name in ("new", "cur", "tmp"):
            (maildir / name).mkdir(parents=True)
    dated = list(enumerate(by_date(corpus)))
    seeds = [row for spam in (False, True) for row in [row for row in dated if row[1][1] == spam][:seed]]
    for number, (message, spam) in seeds:
        path = (junk if spam else inbox) / "cur" / f"{number}:2,S"
        path.write_bytes(message)
        os.utime(path, _LONG_AGO)
    judged = []
    ripening: deque[tuple[float, Path]] = deque()
    account = Maildir(str(inbox))
    with SpamFilter(folder / "mail.db") as spam_filter:
        sync(account, spam_filter, DAYS)
        seeded = {number for number, _ in seeds}
        for visit in _visits([row for row in dated if row[0] not in seeded]):
            now = arrival(visit[-1][1][0])
            while ripening and ripening[0][0] <= now - DAYS * SECONDS_A_DAY:
                os.utime(ripening.popleft()[1], _LONG_AGO)
            for number, (message, _) in visit:
                (inbox / "new" / str(number)).write_bytes(message)
            sync(account, spam_filter, DAYS)
            for number, (message, spam) in visit:
                verdict = spam_filter.check(message)
                judged.append(Judged(spam, verdict, number > max(seeded)))
                path = (junk if verdict.is_spam else inbox) / "new" / str(number)
                assert path.exists(), "sync and check disagree"
                if not spam:
                    ripening.append((arrival(message), path.rename(inbox / "cur" / f"{number}:2,S")))
                elif not verdict.is_spam:
                    path.rename(junk / "cur" / f"{number}:2,S")
    return judged


def _visits(rows: list[tuple[int, tuple[bytes, bool]]]) -> Iterator[list[tuple[int, tuple[bytes, bool]]]]:
    visit = []
    for row in rows:
        if visit and (
            len(visit) == _MESSAGES_A_VISIT or arrival(row[1][0]) - arrival(visit[0][1][0]) > SECONDS_A_DAY
        ):
            yield visit
            visit = []
        visit.append(row)
    yield visit
