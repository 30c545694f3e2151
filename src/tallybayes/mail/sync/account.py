"""What `sync` needs of a mail account."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from tallybayes.errors import TallyBayesError

MAX_MESSAGES = 10_000  # the newest of each folder
NOT_JUNK_KEYWORDS = frozenset({b"$notjunk", b"notjunk", b"nonjunk"})


class AccountError(TallyBayesError):
    """The account can't be used as it was given, so trying again would not help."""


class TemporaryError(TallyBayesError):
    """The account can't be reached, or failed on the way. A later round takes up the work."""


class Folders(NamedTuple):
    inbox: str
    junk: str
    """It need not exist yet."""
    kept: list[str]
    """Where else the user keeps good mail."""
    views: frozenset[str] = frozenset()
    """Those that also show other folders' messages, as Gmail's All Mail does."""


class Copy(NamedTuple):
    """A message in a folder."""

    folder: str
    key: bytes
    """Never used for another message in that folder."""
    origin: bytes
    """Changes if the message leaves the folder and comes back."""
    arrived: float
    size: int
    read: bool
    deleted: bool
    wanted: bool
    """Whether the user has flagged it, answered it, or marked it as not junk."""
    name: str
    """Its file or UID."""


class Account(Protocol):
    name: str
    """What the store knows this account by."""

    def folders(self) -> Folders: ...

    def copies(self, folder: str) -> list[Copy]:
        """List the folder's newest messages, oldest first."""

    def fetch(self, copies: Sequence[Copy]) -> Iterator[tuple[Copy, bytes]]:
        """Read messages of one folder without marking them as read. Those that have gone are left out."""

    def move(self, copy: Copy, junk: str) -> bool:
        """Move a message to Junk, unless it has gone. At no moment is it in neither folder."""

    def finish_move(self, copy: Copy) -> None:
        """Remove a message whose move was cut short after it had been copied."""

    def wait(self, seconds: float) -> None:
        """Pause, at most until new mail comes."""

    def close(self) -> None: ...
