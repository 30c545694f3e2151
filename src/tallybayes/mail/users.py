"""Which store answers for which of the server's users."""

import hashlib
import os
from urllib.parse import quote

from tallybayes.mail.spam_filter import SpamFilter

MAX_OPEN_STORES = 32  # in each worker
_MAX_NAME_LENGTH = 200
_PATIENCE_SECONDS = 0.02


def store_name(user: str) -> str:
    """Return the name of a user's store. Whatever the user is called, it is one plain file's.

    Examples
    --------
    >>> store_name("ann@example.org"), store_name("../etc/passwd")
    ('ann@example.org.db', '%2E.%2Fetc%2Fpasswd.db')
    """
    name = quote(user.encode("latin-1"), safe="@+")
    if name.startswith((".", "-")):
        name = f"%{ord(name[0]):02X}{name[1:]}"
    if len(name) > _MAX_NAME_LENGTH:
        name = f"={hashlib.sha256(name.encode()).hexdigest()}"
    return f"{name}.db"


class Filters:
    """The shared filter, and with a `folder` one for each user. For one thread."""

    def __init__(self, shared: SpamFilter, folder: str | None) -> None:
        self._shared = shared
        self._folder = folder and os.path.abspath(folder)
        self._open: dict[str, SpamFilter] = {}  # least recently used first
        self._wait_seconds = shared.store.database.wait_seconds

    def stop_waiting(self) -> None:
        """From now on, raise StoreBusyError at once where a store is locked."""
        self.close()
        self._wait_seconds = self._shared.store.database.wait_seconds = _PATIENCE_SECONDS

    def reopened(self) -> Filters:
        """Return the same filters on connections of their own, which wait for locks."""
        return Filters(self._filter_at(self._shared.path), self._folder)

    def for_learning(self, user: str) -> SpamFilter:
        if not self._folder or not user:
            return self._shared
        user_filter = self._open.pop(user, None) or self._filter_at(
            os.path.join(self._folder, store_name(user))
        )
        user_filter.store.database.wait_seconds = self._wait_seconds
        self._open[user] = user_filter
        if len(self._open) > MAX_OPEN_STORES:
            self._open.pop(next(iter(self._open))).close()
        return user_filter

    def for_judging(self, user: str) -> SpamFilter:
        """Return the user's own filter once it is ready, and until then the shared one."""
        user_filter = self.for_learning(user)
        return user_filter if user_filter is self._shared or user_filter.is_ready() else self._shared

    def close(self) -> None:
        for spam_filter in (self._shared, *self._open.values()):
            spam_filter.close()

    def _filter_at(self, path: str) -> SpamFilter:
        return SpamFilter(path, self._shared.cutoffs.spam, self._shared.cutoffs.ham)
