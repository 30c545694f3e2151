"""One round of `sync`: list the folders, learn what they say, and move new spam.

Each step may be repeated. A message is learnt before the ledger says so, and the ledger announces a move
before it is made, so a round that is cut short anywhere is finished by the next.
"""

import hashlib
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from tallybayes.mail import mime
from tallybayes.mail.counts import HAM, SPAM
from tallybayes.mail.fields import TEXT_FIELDS, Extract, extract
from tallybayes.mail.schema import SECONDS_A_DAY
from tallybayes.mail.spam_filter import SpamFilter
from tallybayes.mail.sync.account import Account, Copy
from tallybayes.mail.sync.ledger import Entry, Ledger, Stage, place_of

_OUR_SPAM_VERDICT = re.compile(rb"\bTALLY_SPAM\b")
_STAMP_FIRST = re.compile(rb"(?:\n(?!received:|x-spam-status:)[^\n]*+)*+\nx-spam-status:", re.I)
_MESSAGES_A_SAVE = 2000
_MAX_CACHED_MESSAGES = 20_000  # past this, a message is downloaded again when it is needed


class Outcome(NamedTuple):
    """How many messages a round learnt, and moved to Junk. `corrected` counts some of the first two again."""

    ham: int = 0
    spam: int = 0
    corrected: int = 0
    moved: int = 0


class _Content(NamedTuple):
    extract: Extract
    """As it is learnt."""
    shown: Extract
    """As it is judged."""
    stamped_spam: bool
    """Whether `filter` or the server called it spam on its way in."""
    stamped_last: bool
    """Whether that verdict stands above every Received field, where no sender can write."""


class _Delivery(NamedTuple):
    """Where one delivered message lies now. Copies that are marked as deleted don't count."""

    junk: list[Copy]
    kept: list[Copy]


def sync(
    account: Account,
    spam_filter: SpamFilter,
    days: float,
    dry_run: bool = False,
    move: bool = True,
    on_move: Callable[[str], None] | None = None,
) -> Outcome:
    """Run one round. `on_move` is told the subject of each message that is moved, or in a dry run would be."""
    if not dry_run:
        return _Round(account, spam_filter, days, on_move, dry_run).run(move)
    with spam_filter.copy() as trial:
        return _Round(account, trial, days, on_move, dry_run).run(move)


class _Round:
    def __init__(
        self,
        account: Account,
        spam_filter: SpamFilter,
        days: float,
        on_move: Callable[[str], None] | None,
        dry_run: bool,
    ) -> None:
        self._account = account
        self._filter = spam_filter
        self._on_move = on_move
        self._dry_run = dry_run
        self._settled_before = time.time() - days * SECONDS_A_DAY
        self._ledger = Ledger(spam_filter.store, account.name)
        self._folders = account.folders()
        self._contents: dict[bytes, _Content] = {}

    def run(self, move: bool) -> Outcome:
        copies = self._survey()
        deliveries: dict[bytes, _Delivery] = {}
        for delivery, copy in copies:
            if not copy.deleted:
                places = deliveries.setdefault(delivery, _Delivery([], []))
                (places.junk if copy.folder == self._folders.junk else places.kept).append(copy)
        self._resume_moves(copies, deliveries)
        outcome = self._learn(deliveries)
        return outcome._replace(moved=self._file_new_spam(deliveries)) if move else outcome

    def _survey(self) -> list[tuple[bytes, Copy]]:
        """List every copy with the delivery that it is of, downloading those that are new."""
        copies: list[Copy] = []
        for folder in (self._folders.inbox, *self._folders.kept, self._folders.junk):
            listed = self._account.copies(folder)
            copies += listed
            unknown = [copy for copy in listed if place_of(folder, copy.key) not in self._ledger.places]
            for start in range(0, len(unknown), _MESSAGES_A_SAVE):
                fetched = self._read(
                    [copy for copy in unknown[start : start + _MESSAGES_A_SAVE] if not copy.deleted]
                )
                self._ledger.add_places(
                    {place_of(folder, copy.key): delivery for copy, delivery, _ in fetched}
                )
        present = {place_of(copy.folder, copy.key): copy for copy in copies}
        self._ledger.drop_places(self._ledger.places.keys() - present.keys())
        places = self._ledger.places
        return [(places[place], copy) for place, copy in present.items() if place in places]

    def _read(self, copies: Sequence[Copy]) -> Iterator[tuple[Copy, bytes, _Content]]:
        for copy, data in self._account.fetch(copies):
            entity = mime.parse(data)
            learnt = extract(data, identify=True)
            shown = learnt if mime.unwrapped(entity) is entity else extract(data)
            # The newest Received field tells a message that is sent again from one that the user has moved.
            relay = b"".join(entity.named.get(b"received", b"").split())
            delivery = hashlib.sha256(learnt.identity + relay).digest()[:16]
            stamped = _OUR_SPAM_VERDICT.search(entity.named.get(b"x-spam-status", b""))
            content = _Content(
                learnt, shown, bool(stamped), bool(stamped and _STAMP_FIRST.match(entity.head))
            )
            if len(self._contents) < _MAX_CACHED_MESSAGES:
                self._contents[delivery] = content
            yield copy, delivery, content

    def _contents_of(self, wanted: Mapping[bytes, Copy]) -> dict[bytes, _Content]:
        """Return the contents of these deliveries, less any that have gone meanwhile."""
        found = {delivery: self._contents[delivery] for delivery in wanted if delivery in self._contents}
        missing = sorted(copy for delivery, copy in wanted.items() if delivery not in found)
        for _, copies in groupby(missing, lambda copy: copy.folder):
            found |= {
                delivery: content for _, delivery, content in self._read(list(copies)) if delivery in wanted
            }
        return found

    def _stage(self, delivery: bytes) -> Stage:
        return self._ledger.entries.get(delivery, Entry()).stage

    def _resume_moves(self, copies: list[tuple[bytes, Copy]], deliveries: dict[bytes, _Delivery]) -> None:
        """Settle the moves that an earlier round announced and may not have made."""
        for delivery, entry in list(self._ledger.entries.items()):
            if entry.stage != Stage.MOVING:
                continue
            places = deliveries.get(delivery, _Delivery([], []))
            unmoved = [
                copy
                for its_delivery, copy in copies
                if (its_delivery, copy.folder, copy.origin) == (delivery, self._folders.inbox, entry.origin)
            ]
            if unmoved and places.junk:
                if not self._dry_run:
                    self._account.finish_move(unmoved[0])
                places.kept[:] = [copy for copy in places.kept if copy != unmoved[0]]
                stage = Stage.FILED
            elif unmoved:
                stage = Stage.NEW if places.kept == unmoved else Stage.LEFT
            else:  # if it is outside Junk, the user may have taken it out, or it may never have gone in
                stage = Stage.LEFT if places.kept else Stage.FILED
            self._ledger.record({delivery: Entry(stage)})

    def _learn(self, deliveries: dict[bytes, _Delivery]) -> Outcome:
        junked: dict[bytes, Copy] = {}
        rescued: dict[bytes, Copy] = {}
        settled: dict[bytes, Copy] = {}
        for delivery, (junk, kept) in deliveries.items():
            stage = self._stage(delivery)
            if junk and kept:  # a move of the user's is under way, or they have made a copy
                continue
            if junk:
                if stage != Stage.SPAM and (stage != Stage.FILED or any(map(self._is_settled, junk))):
                    junked[delivery] = junk[0]
            elif stage in (Stage.FILED, Stage.SPAM):
                rescued[delivery] = kept[0]
            elif stage != Stage.HAM and any(map(self._is_settled, kept)):
                settled[delivery] = kept[0]

        spam = self._contents_of(junked)
        filed_on_delivery = [
            delivery
            for delivery, content in spam.items()
            if content.stamped_spam
            and self._stage(delivery) == Stage.NEW
            and not self._is_settled(junked[delivery])
        ]
        self._ledger.record(dict.fromkeys(filed_on_delivery, Entry(Stage.FILED)))
        for delivery in filed_on_delivery:
            del spam[delivery]
        as_spam, corrected_to_spam = self._teach(spam, Stage.SPAM)

        # Merely keeping a message doesn't overrule a label that it was given.
        ham = self._contents_of(settled)
        labels = self._filter.store.labels([content.extract.identity for content in ham.values()])
        disputed = [delivery for delivery, label in zip(ham, labels, strict=True) if label == SPAM]
        self._ledger.record(dict.fromkeys(disputed, Entry(Stage.HAM)))
        for delivery in disputed:
            del ham[delivery]
        as_ham, corrected_to_ham = self._teach(ham | self._contents_of(rescued), Stage.HAM)
        return Outcome(as_ham, as_spam, corrected_to_ham + corrected_to_spam)

    def _is_settled(self, copy: Copy) -> bool:
        """Tell whether the user has read a message, and it has been there for long enough."""
        return copy.read and copy.arrived <= self._settled_before

    def _is_untouched(self, copy: Copy) -> bool:
        return copy.folder == self._folders.inbox and not copy.read and not copy.wanted

    def _teach(self, contents: dict[bytes, _Content], stage: Stage) -> tuple[int, int]:
        """Return how many messages got the label, and how many of those had had the other."""
        if not contents:
            return 0, 0
        changes = self._filter.learn(
            [content.extract for content in contents.values()], spam=stage == Stage.SPAM
        )
        self._ledger.record(dict.fromkeys(contents, Entry(stage)))
        return changes.learnt + changes.corrected, changes.corrected

    def _file_new_spam(self, deliveries: dict[bytes, _Delivery]) -> int:
        new = {
            delivery: places for delivery, places in deliveries.items() if self._stage(delivery) == Stage.NEW
        }
        untouched = {}
        for delivery, (junk, kept) in new.items():
            copies = [copy for copy in kept if copy.folder not in self._folders.views]
            if copies and not junk and all(map(self._is_untouched, copies)):
                untouched[delivery] = copies
        left = [delivery for delivery, places in new.items() if places.kept and delivery not in untouched]
        spam = {}
        if self._filter.is_ready():
            contents = self._contents_of({delivery: copies[0] for delivery, copies in untouched.items()})
            verdicts = self._filter.check_many(content.shown for content in contents.values())
            labels = self._filter.store.labels([content.extract.identity for content in contents.values()])
            for (delivery, content), (_, verdict), label in zip(
                contents.items(), verdicts, labels, strict=True
            ):
                # What was called spam on delivery and is in the inbox may have been taken out of Junk.
                if verdict.is_spam and label != HAM and not content.stamped_last:
                    spam[delivery] = content
                else:
                    left.append(delivery)
        self._ledger.record(dict.fromkeys(left, Entry(Stage.LEFT)))
        return sum(self._move(delivery, untouched[delivery], content) for delivery, content in spam.items())

    def _move(self, delivery: bytes, copies: list[Copy], content: _Content) -> int:
        moved = 0
        for copy in copies:
            self._ledger.record({delivery: Entry(Stage.MOVING, copy.origin)})
            if self._dry_run or self._account.move(copy, self._folders.junk):
                moved += 1
                if self._on_move is not None:
                    subject = content.shown.texts[TEXT_FIELDS.index("subject")]
                    self._on_move(" ".join(subject.decode(errors="replace").split()))
        self._ledger.record({delivery: Entry(Stage.FILED if moved == len(copies) else Stage.NEW)})
        return moved
