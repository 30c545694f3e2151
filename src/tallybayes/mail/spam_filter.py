"""The spam filter as Python sees it."""

import math
import os
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from tallybayes.errors import DataError, TallyBayesError
from tallybayes.mail import scoring
from tallybayes.mail.counts import HAM, SPAM
from tallybayes.mail.fields import Extract, extract
from tallybayes.mail.mailboxes import Message
from tallybayes.mail.stamping import stamp
from tallybayes.mail.store import IN_MEMORY, Changes, Store
from tallybayes.mail.terms import slots_by_message, terms_of
from tallybayes.mail.verdicts import HAM_CUTOFF, MIN_MESSAGES, NO_OPINION, SPAM_CUTOFF, Cutoffs, Verdict

# A message's bytes, what `read_messages` yields, or what worker processes have made of one.
Mail = bytes | Message | Extract

MESSAGES_A_TRANSACTION = 50_000  # bounds a learner's memory
_MESSAGES_A_BATCH = 200
_FOLDS = 5


class Explanation(NamedTuple):
    verdict: Verdict
    clues: list[tuple[str, float]]
    """Tokens, strongest first, with what each adds to the log-odds of spam."""

    def __str__(self) -> str:
        heading = (
            f"{self.verdict.label}: p(spam) = {self.verdict.probability:.6g}, score {self.verdict.score}"
        )
        return "\n".join([heading, *(f"{weight:+7.2f}  {token}" for token, weight in self.clues)])


class Evaluation(NamedTuple):
    """Each distinct message's source and verdict, by its true class."""

    ham: list[tuple[str, Verdict]]
    spam: list[tuple[str, Verdict]]


class Status(NamedTuple):
    path: str
    ham: int
    spam: int
    tokens: int
    ready: bool


class SpamFilter:
    """Learns from labelled mail and judges new mail. Threads and processes may share one store.

    `db` is the store's file, by default in the user's data folder; ":memory:" keeps nothing.
    A probability of at least `spam_cutoff` is spam, and one of at most `ham_cutoff` is ham.
    """

    def __init__(
        self,
        db: str | os.PathLike[str] | None = None,
        spam_cutoff: float = SPAM_CUTOFF,
        ham_cutoff: float = HAM_CUTOFF,
    ) -> None:
        self._cutoffs = Cutoffs(spam_cutoff, ham_cutoff)
        self._store = Store(default_path() if db is None else os.fspath(db))

    @property
    def path(self) -> str:
        return self._store.path

    def learn(self, messages: Mail | Iterable[Mail], *, spam: bool) -> Changes:
        """Learn one message or many. A repeat does nothing, and the opposite label corrects."""
        return self._change(messages, SPAM if spam else HAM)

    def forget(self, messages: Mail | Iterable[Mail]) -> Changes:
        """Undo the learning of one message or many."""
        return self._change(messages, None)

    def check(self, message: Mail) -> Verdict:
        return self._judge([_extracted(message)])[0]

    def check_many(self, messages: Iterable[Mail]) -> Iterator[tuple[str, Verdict]]:
        """Each message's source and verdict, in order. Much faster than one `check` each."""
        for extracts in _batches(messages):
            yield from zip([item.source for item in extracts], self._judge(extracts), strict=True)

    def filter(self, message: bytes) -> bytes:
        """The message with its verdict in `X-Spam-*` headers."""
        return stamp(message, self.check(message))

    def explain(self, message: Mail, top: int | None = 15) -> Explanation:
        """The verdict and its `top` strongest tokens, or all of them if that is None."""
        if top is not None and top < 0:
            raise TallyBayesError(f"the number of tokens to show can't be {top}")
        batch = terms_of([_extracted(message)])
        counts = self._store.counts([terms.slots for terms in batch])
        if not scoring.is_ready(counts.messages):
            return Explanation(NO_OPINION, [])
        weights = scoring.contributions(batch, counts)
        spelt = [token for terms in batch for token in terms.spelt()]
        strongest = (-abs(weights)).argsort(kind="stable")[:top].tolist()
        clues = [(spelt[cell], float(weights[cell])) for cell in strongest if weights[cell]]
        return Explanation(self._cutoffs.verdict(scoring.log_odds(batch, counts)[0]), clues)

    def evaluate(self, ham: Iterable[Mail], spam: Iterable[Mail]) -> Evaluation:
        """Cross-validate on a copy of the store, so that no message is judged by a filter that has learnt it.

        A message given as both counts as spam.
        """
        junk, good = ({item.identity: item for item in _extracts(mail, True)} for mail in (spam, ham))
        classes = [[item for item in good.values() if item.identity not in junk], list(junk.values())]
        evaluation = Evaluation([], [])
        with SpamFilter(IN_MEMORY, self._cutoffs.spam, self._cutoffs.ham) as trial:
            self._store.copy_to(trial._store)
            held_out = classes
            for fold in range(_FOLDS):
                trial.learn(held_out[HAM], spam=False)
                trial.learn(held_out[SPAM], spam=True)
                held_out = [messages[fold::_FOLDS] for messages in classes]
                trial.forget(held_out[HAM] + held_out[SPAM])
                if not all(classes) or not trial.is_ready():
                    raise DataError(
                        f"{len(classes[HAM])} ham and {len(classes[SPAM])} spam are too few to evaluate:"
                        f" give at least {math.ceil(MIN_MESSAGES * _FOLDS / (_FOLDS - 1))} of each"
                    )
                for judged, messages in zip(evaluation, held_out, strict=True):
                    judged += trial.check_many(messages)
        return evaluation

    def status(self) -> Status:
        """What the store holds. Reads all of it, and raises ModelFileError if any is damaged."""
        counts = self._store.verify()
        return Status(self.path, *counts.messages, len(counts.entries), scoring.is_ready(counts.messages))

    def is_ready(self) -> bool:
        """Whether enough of both classes has been learnt for verdicts other than unsure."""
        return scoring.is_ready(self._store.counts([]).messages)

    def preload(self) -> None:
        """Read all counts and compile all kernels now, so that no later call is slow."""
        from tallybayes import kernels

        kernels.always_compile()
        batch = terms_of([extract(b"Subject: one two")])
        scoring.log_odds(batch, self._store.counts()._replace(messages=(MIN_MESSAGES,) * 2))

    def close(self) -> None:
        self._store.close()

    def __enter__(self) -> "SpamFilter":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _judge(self, extracts: list[Extract]) -> list[Verdict]:
        batch = terms_of(extracts)
        counts = self._store.counts([terms.slots for terms in batch])
        if not scoring.is_ready(counts.messages):
            return [NO_OPINION] * len(extracts)
        return list(map(self._cutoffs.verdict, scoring.log_odds(batch, counts)))

    def _change(self, messages: Mail | Iterable[Mail], label: int | None) -> Changes:
        done = []
        pending: dict[bytes, bytes] = {}
        given = 0
        for extracts in _batches(messages, identify=True):
            given += len(extracts)
            slots = [b""] * len(extracts) if label is None else slots_by_message(terms_of(extracts))
            for item, its_slots in zip(extracts, slots, strict=True):
                pending.setdefault(item.identity, its_slots)
            if len(pending) >= MESSAGES_A_TRANSACTION:
                done.append(self._store.change(pending, label))
                pending = {}
        done.append(self._store.change(pending, label))
        learnt, corrected, forgotten, _ = map(sum, zip(*done, strict=True))
        return Changes(learnt, corrected, forgotten, given - learnt - corrected - forgotten)


def tokens_of(message: Mail) -> list[str]:
    """All that the filter sees of a message: its words, then its word pairs."""
    return [token for terms in terms_of([_extracted(message)]) for token in terms.spelt()]


def default_path() -> str:
    if chosen := os.environ.get("TALLYBAYES_MAIL_DB"):
        return chosen
    from platformdirs import user_data_dir

    return os.path.join(user_data_dir("tallybayes", appauthor=False), "mail.db")


def _extracted(message: Mail, identify: bool = False) -> Extract:
    if isinstance(message, Extract):
        return message
    source, data = message if isinstance(message, Message) else ("", message)
    if not isinstance(data, bytes):
        raise TypeError(f"a message is bytes, not {type(data).__name__}: read_messages(path) reads files")
    return extract(data, source, identify)


def _extracts(messages: Mail | Iterable[Mail], identify: bool) -> Iterator[Extract]:
    # A path counts as one message here, to be refused as such and not a letter at a time.
    single = isinstance(messages, bytes | Message | Extract | str | os.PathLike)
    many: Iterable[Any] = [messages] if single else messages
    return (_extracted(message, identify) for message in many)


def _batches(messages: Mail | Iterable[Mail], identify: bool = False) -> Iterator[list[Extract]]:
    extracts = _extracts(messages, identify)
    while batch := list(islice(extracts, _MESSAGES_A_BATCH)):
        yield batch
