"""The spam filter as Python sees it."""

import math
import os
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from tallybayes.errors import DataError, TallyBayesError
from tallybayes.mail import folders, schema, scoring
from tallybayes.mail.counts import HAM, SPAM
from tallybayes.mail.database import IN_MEMORY
from tallybayes.mail.fields import Extract, extract
from tallybayes.mail.mailboxes import FiledMessage, Message
from tallybayes.mail.schema import State
from tallybayes.mail.stamping import stamp
from tallybayes.mail.store import Changes, Record, Store
from tallybayes.mail.terms import Terms, spellings, terms_of
from tallybayes.mail.verdicts import (
    HAM_CUTOFF,
    MIN_MESSAGES,
    NO_OPINION,
    SPAM_CUTOFF,
    TEST_SPAM,
    Cutoffs,
    Verdict,
)
from tallybayes.tokens.tokenizer import LATEST_VERSION

# A message's bytes, what `read_messages` yields, or what worker processes have made of one.
Mail = bytes | Message | Extract

MESSAGES_A_TRANSACTION = 50_000  # bounds a learner's memory
ENOUGH_MESSAGES = 500  # of a class: past this, more of it adds little
_MESSAGES_A_BATCH = 200
_FOLDS = 5


class Explanation(NamedTuple):
    """A verdict and its reasons."""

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
    """What a store holds."""

    path: str
    ham: int
    spam: int
    tokens: int
    ready: bool


class Forecast(NamedTuple):
    """What to expect of a store. The shares are None while it has too few messages to measure them."""

    caught: float | None
    """The share of spam that is called spam."""
    lost: float | None
    """The share of ham that is called spam."""
    unsure: float | None
    """The share of ham that is called unsure."""
    ham_judged: int
    spam_judged: int
    feed: str | None
    """Which class more messages would help: "ham", "spam", "both", or None if there are enough."""


class SpamFilter:
    """Learn from labelled mail and judge new mail. Threads and processes may share one store.

    A message is `bytes`, or an item from `read_messages`.

    Parameters
    ----------
    db : str or path, optional
        The store's file: by default `$TALLYBAYES_MAIL_DB`, or else one in the user's data folder.
        ":memory:" keeps nothing.
    spam_cutoff : float, default=0.99
        A probability of spam of at least this is spam.
    ham_cutoff : float, default=0.2
        One of at most this is ham. What lies between is unsure.

    Examples
    --------
    >>> ham = [b"Subject: Minutes %d\\n\\nThe notes of our meeting" % number for number in range(10)]
    >>> spam = [b"Subject: WIN $%d!\\n\\nClaim your FREE prize now!" % number for number in range(10)]
    >>> with SpamFilter(":memory:") as spam_filter:
    ...     _ = spam_filter.learn(ham, spam=False)
    ...     _ = spam_filter.learn(spam, spam=True)
    ...     spam_filter.check(b"Subject: WIN $99!\\n\\nClaim your FREE cruise now!").label
    'spam'
    """

    def __init__(
        self,
        db: str | os.PathLike[str] | None = None,
        spam_cutoff: float = SPAM_CUTOFF,
        ham_cutoff: float = HAM_CUTOFF,
    ) -> None:
        self.cutoffs = Cutoffs(spam_cutoff, ham_cutoff)
        self.store = Store(default_path() if db is None else os.fspath(db))

    @property
    def path(self) -> str:
        """The store's absolute path."""
        return self.store.path

    def learn(self, messages: Mail | Iterable[Mail], *, spam: bool) -> Changes:
        """Learn one message or many. A repeat does nothing, and the opposite label corrects.

        Parameters
        ----------
        messages : message or iterable of messages
            Where `read_messages` was given a tree of folders, its Junk and Trash are not learnt as ham,
            nor its inbox as spam.
        spam : bool
            Their class.

        Returns
        -------
        Changes
            How many were learnt, corrected and left unchanged.

        Examples
        --------
        >>> spam_filter = SpamFilter(":memory:")
        >>> spam_filter.learn(b"Subject: Lunch?", spam=True).learnt
        1
        >>> spam_filter.learn(b"Subject: Lunch?", spam=False).corrected
        1
        """
        label = SPAM if spam else HAM
        tokenizer = self.store.state().tokenizer
        done = []
        pending: dict[bytes, Record] = {}
        given = 0
        for batch in _batches(messages, identify=True):
            given += len(batch)
            if batch := [item for item in batch if not is_misfiled(item, spam)]:
                for item, terms in zip(batch, terms_of(batch, tokenizer).pack(), strict=True):
                    pending.setdefault(item.identity, Record(terms, item.day))
            if len(pending) >= MESSAGES_A_TRANSACTION:
                done.append(self.store.learn(pending, label, tokenizer))
                pending = {}
        done.append(self.store.learn(pending, label, tokenizer))
        learnt = sum(changes.learnt for changes in done)
        corrected = sum(changes.corrected for changes in done)
        return Changes(learnt, corrected, 0, given - learnt - corrected)

    def forget(self, messages: Mail | Iterable[Mail]) -> Changes:
        """Undo the learning of one message or many.

        Parameters
        ----------
        messages : message or iterable of messages
            Those that were never learnt are passed over.

        Returns
        -------
        Changes
            How many were forgotten and left unchanged.

        Examples
        --------
        >>> spam_filter = SpamFilter(":memory:")
        >>> _ = spam_filter.learn(b"Subject: Lunch?", spam=True)
        >>> spam_filter.forget([b"Subject: Lunch?", b"Subject: Tea?"])
        Changes(learnt=0, corrected=0, forgotten=1, unchanged=1)
        """
        return self._forget([item.identity for item in _extracts(messages, identify=True)])

    def expire(self, *, keep: int | None = None, older_than: int | None = None) -> Changes:
        """Forget the oldest messages, by their day of arrival. Nothing else ever does.

        Parameters
        ----------
        keep : int, optional
            How many of each class's newest messages stay. The default is the 10 that verdicts need.
        older_than : int, optional
            Only messages that arrived more than this many days ago go.

        Returns
        -------
        Changes
            How many were forgotten.

        Examples
        --------
        >>> spam_filter = SpamFilter(":memory:")
        >>> _ = spam_filter.learn([b"Subject: note %d" % number for number in range(30)], spam=False)
        >>> spam_filter.expire(keep=25).forgotten
        5
        """
        if keep is None and older_than is None:
            raise TallyBayesError("say how many messages to keep, or how old those that go must be")
        if keep is not None and keep < MIN_MESSAGES:
            raise TallyBayesError(f"keep at least {MIN_MESSAGES} of each class, or there will be no verdicts")
        if older_than is not None and older_than < 0:
            raise TallyBayesError(f"an age can't be {older_than} days")
        first_kept_day = math.inf if older_than is None else schema.today() - older_than
        candidates = [
            row for label in (HAM, SPAM) for row in self.store.by_age(label)[keep or MIN_MESSAGES :]
        ]
        return self._forget([identity for identity, day in candidates if day < first_kept_day])

    def check(self, message: Mail) -> Verdict:
        """Judge one message.

        Parameters
        ----------
        message : message

        Returns
        -------
        Verdict
            Unsure until 10 ham and 10 spam have been learnt.

        Examples
        --------
        >>> SpamFilter(":memory:").check(b"Subject: Lunch?")
        Verdict(label='unsure', probability=0.5, score=0.0)
        """
        return self._judge([_extracted(message)])[0]

    def check_many(self, messages: Iterable[Mail]) -> Iterator[tuple[str, Verdict]]:
        """Judge many messages, much faster than one `check` each.

        Parameters
        ----------
        messages : iterable of messages

        Yields
        ------
        source : str
            Where `read_messages` found the message; empty for bytes.
        verdict : Verdict

        Examples
        --------
        >>> [verdict.label for _, verdict in SpamFilter(":memory:").check_many([b"Subject: Lunch?"])]
        ['unsure']
        """
        for extracts in _batches(messages):
            yield from zip([item.source for item in extracts], self._judge(extracts), strict=True)

    def filter(self, message: bytes) -> bytes:
        """Return the message with its verdict in `X-Spam-*` headers.

        Parameters
        ----------
        message : bytes

        Examples
        --------
        >>> SpamFilter(":memory:").filter(b"Subject: Lunch?")[:28]
        b'X-Spam-Status: No, score=0.0'
        """
        return stamp(message, self.check(message))

    def explain(self, message: Mail, top: int | None = 15) -> Explanation:
        """Judge one message, and list the tokens that decide it.

        Parameters
        ----------
        message : message
        top : int or None, default=15
            How many of the strongest tokens to list. None lists all.

        Returns
        -------
        Explanation

        Examples
        --------
        >>> spam_filter = SpamFilter(":memory:")
        >>> _ = spam_filter.learn([b"Message-ID: %d\\n\\ntea" % number for number in range(10)], spam=False)
        >>> _ = spam_filter.learn([b"Message-ID: %d\\n\\ncash" % number for number in range(10)], spam=True)
        >>> [token for token, weight in spam_filter.explain(b"\\ncash").clues if weight > 0]
        ['cash']
        """
        if top is not None and top < 0:
            raise TallyBayesError(f"the number of tokens to show can't be {top}")
        item = _extracted(message)
        terms, held, state = self._look_up([item])
        verdict = self._verdicts([item], terms, held, state)[0]
        if item.is_test or not scoring.is_ready(state.sizes.all):
            return Explanation(verdict, [])
        weights = scoring.contributions(terms, held, state.sizes, state.calibration)
        tokens = spellings(item, state.tokenizer)
        strongest = (-abs(weights)).argsort(kind="stable")[:top].tolist()
        return Explanation(
            verdict, [(tokens[term], float(weights[term])) for term in strongest if weights[term]]
        )

    def evaluate(self, ham: Iterable[Mail], spam: Iterable[Mail]) -> Evaluation:
        """Cross-validate on a copy of the store, so that no message is judged by a filter that has learnt it.

        Parameters
        ----------
        ham, spam : iterable of messages
            A message given as both counts as spam.

        Returns
        -------
        Evaluation

        Examples
        --------
        >>> ham = [b"Subject: Minutes %d" % number for number in range(20)]
        >>> spam = [b"Subject: WIN $%d!" % number for number in range(20)]
        >>> sum(verdict.is_spam for _, verdict in SpamFilter(":memory:").evaluate(ham, spam).ham)
        0
        """
        junk = {item.identity: item for item in _extracts(spam, True) if not is_misfiled(item, True)}
        good = {item.identity: item for item in _extracts(ham, True) if not is_misfiled(item, False)}
        classes = [[item for item in good.values() if item.identity not in junk], list(junk.values())]
        evaluation = Evaluation([], [])
        with self.copy() as trial:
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
        """Count what the store holds. This reads all of it, and raises ModelFileError if any is damaged.

        Examples
        --------
        >>> SpamFilter(":memory:").status()
        Status(path=':memory:', ham=0, spam=0, tokens=0, ready=False)
        """
        counts, state = self.store.verify()
        return Status(self.path, *state.sizes.all, len(counts.entries), scoring.is_ready(state.sizes.all))

    def forecast(self) -> Forecast:
        """Estimate the catch and the loss, by judging the newest messages as if each had not been learnt.

        Examples
        --------
        >>> spam_filter = SpamFilter(":memory:")
        >>> _ = spam_filter.learn([b"Subject: note %d" % number for number in range(30)], spam=False)
        >>> spam_filter.forecast().feed
        'spam'
        """
        messages = self.store.state().sizes.all
        feed = _class_to_feed(*messages)
        ham, spam = (
            [self.cutoffs.verdict(value).label for value in log_odds.tolist()]
            for log_odds in self.store.left_out_log_odds()
        )
        if not ham or not spam:
            return Forecast(None, None, None, 0, 0, feed)
        filed = self.store.filed()
        caught = (filed + messages[SPAM] * spam.count("spam") / len(spam)) / (filed + messages[SPAM])
        lost = ham.count("spam") / len(ham)
        return Forecast(caught, lost, ham.count("unsure") / len(ham), len(ham), len(spam), feed)

    def is_ready(self) -> bool:
        """Tell whether enough of both classes has been learnt for verdicts other than unsure.

        Examples
        --------
        >>> SpamFilter(":memory:").is_ready()
        False
        """
        return scoring.is_ready(self.store.state().sizes.all)

    def backup(self, path: str | os.PathLike[str]) -> None:
        """Write a verified copy of the store, even while others use it.

        Parameters
        ----------
        path : str or path
            An earlier backup there is replaced; a file of any other kind is refused.

        Examples
        --------
        >>> import tempfile
        >>> spam_filter = SpamFilter(":memory:")
        >>> _ = spam_filter.learn(b"Subject: Lunch?", spam=False)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     spam_filter.backup(f"{folder}/backup.db")
        ...     _ = spam_filter.forget(b"Subject: Lunch?")
        ...     spam_filter.restore(f"{folder}/backup.db")
        >>> spam_filter.status().ham
        1
        """
        from tallybayes.mail import backups

        backups.back_up(self.store, os.fspath(path))

    def restore(self, path: str | os.PathLike[str]) -> None:
        """Replace all that the store holds with a backup, even if the store is damaged or in use.

        Parameters
        ----------
        path : str or path
            What `backup` wrote; see the example there. It is verified first.
        """
        from tallybayes.mail import backups

        backups.restore(self.store, os.fspath(path))

    def copy(self) -> SpamFilter:
        """Return a filter in memory that knows what this one does.

        Examples
        --------
        >>> SpamFilter(":memory:").copy().path
        ':memory:'
        """
        other = SpamFilter(IN_MEMORY, self.cutoffs.spam, self.cutoffs.ham)
        self.store.copy_to(other.store)
        return other

    def preload(self) -> None:
        """Read all counts and compile all kernels now, so that no later call is slow."""
        from tallybayes import kernels

        kernels.always_compile()
        self.store.counts()
        self._look_up([extract(b"Subject: one two")])

    def close(self) -> None:
        """Release the store's file. It is opened again if it is needed."""
        self.store.database.close()

    def __enter__(self) -> SpamFilter:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _look_up(self, extracts: list[Extract]) -> tuple[Terms, np.ndarray, State]:
        state = self.store.last_state if self.store.last_state.format else self.store.state()
        while True:  # twice only if the store has been replaced by one with another tokenizer
            tokenizer = state.tokenizer
            terms = terms_of(extracts, tokenizer)
            counts, state = self.store.counts(terms.slots)
            if state.tokenizer == tokenizer:
                return terms, counts.find(terms.slots), state

    def _judge(self, extracts: list[Extract]) -> list[Verdict]:
        return self._verdicts(extracts, *self._look_up(extracts))

    def _verdicts(
        self, extracts: list[Extract], terms: Terms, held: np.ndarray, state: State
    ) -> list[Verdict]:
        verdicts = [NO_OPINION] * len(extracts)
        if scoring.is_ready(state.sizes.all):
            log_odds = state.calibration.log_odds(scoring.columns_of(terms, held, state.sizes))
            verdicts = list(map(self.cutoffs.verdict, log_odds.tolist()))
        return [
            TEST_SPAM if item.is_test else verdict for item, verdict in zip(extracts, verdicts, strict=True)
        ]

    def _forget(self, identities: list[bytes]) -> Changes:
        forgotten = 0
        for start in range(0, len(identities), MESSAGES_A_TRANSACTION):
            forgotten += self.store.forget(identities[start : start + MESSAGES_A_TRANSACTION]).forgotten
        return Changes(forgotten=forgotten, unchanged=len(identities) - forgotten)


def tokens_of(message: Mail) -> list[str]:
    """List all that a new filter sees of a message: words, pairs, triples, and then whole tokens.

    Parameters
    ----------
    message : message

    Examples
    --------
    >>> [token for token in tokens_of(b"From: ann@example.org\\n\\nHello") if "@" in token or ":" not in token]
    ['hello', 'sender:ann@example.org']
    """
    return spellings(_extracted(message), LATEST_VERSION)


def is_misfiled(item: Extract, spam: bool) -> bool:
    """Tell whether the folder that a message was found in says that it is not of this class."""
    return item.folder == folders.INBOX if spam else item.folder in (folders.JUNK, folders.TRASH)


def default_path() -> str:
    if chosen := os.environ.get("TALLYBAYES_MAIL_DB"):
        return chosen
    from platformdirs import user_data_dir

    return os.path.join(user_data_dir("tallybayes", appauthor=False), "mail.db")


def _class_to_feed(ham: int, spam: int) -> str | None:
    if min(ham, spam) >= ENOUGH_MESSAGES:
        return None
    if max(ham, spam) < ENOUGH_MESSAGES and max(ham, spam) <= 1.5 * min(ham, spam):
        return "both"
    return "ham" if ham < spam else "spam"


def _extracted(message: object, identify: bool = False) -> Extract:
    if isinstance(message, Extract):
        return message
    source, data = message if isinstance(message, Message) else ("", message)
    if not isinstance(data, bytes):
        raise TypeError(f"a message is bytes, not {type(data).__name__}: read_messages(path) reads files")
    return extract(data, source, identify, message.folder if isinstance(message, FiledMessage) else "")


def _extracts(messages: Mail | Iterable[Mail], identify: bool) -> Iterator[Extract]:
    # A path counts as one message here, to be refused as such and not a letter at a time.
    single = isinstance(messages, bytes | Message | Extract | str | os.PathLike)
    many: Iterable[object] = [messages] if single else messages
    return (_extracted(message, identify) for message in many)


def _batches(messages: Mail | Iterable[Mail], identify: bool = False) -> Iterator[list[Extract]]:
    extracts = _extracts(messages, identify)
    while batch := list(islice(extracts, _MESSAGES_A_BATCH)):
        yield batch
