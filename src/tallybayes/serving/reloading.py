"""Following a model file: a replacement is loaded beside the old model, which answers until the new one can."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import NamedTuple

from tallybayes.classifier.decisions import Rule
from tallybayes.serving.service import Service
from tallybayes.serving.wrapped import open_service

_POLL_SECONDS = 0.25
_log = logging.getLogger("tallybayes")


class State(NamedTuple):
    """What is being served. It is replaced whole, so that a request sees one model."""

    service: Service
    loaded_at: str
    reload_error: str | None = None  # why the file as it now is isn't served


class ServedModel:
    """The latest sound version of a model file."""

    def __init__(self, path: str, rule: Rule) -> None:
        self._path = path
        self._rule = rule
        self._seen = self._signature()
        self.state = self._load()

    @contextmanager
    def following(self) -> Iterator[None]:
        """Look for a replacement on another thread, while the block runs."""
        stopped = threading.Event()

        def follow() -> None:
            while not stopped.wait(_POLL_SECONDS):
                self.refresh()

        threading.Thread(target=follow, name="reload", daemon=True).start()
        try:
            yield
        finally:
            stopped.set()

    def refresh(self) -> None:
        """Load the file if it has changed. If that fails, keep the old model until it changes again."""
        # Taken before reading, so that a file that was still being written is read again.
        signature = self._signature()
        if signature == self._seen:
            return
        self._seen = signature
        try:
            self.state = self._load()
        except Exception as error:  # whatever is wrong with the new file, the old model must go on
            cause = (isinstance(error, OSError) and error.strerror) or str(error) or type(error).__name__
            # Clients have no use for the server's folders.
            public = cause.replace(self._path, os.path.basename(self._path))
            self.state = self.state._replace(reload_error=public)
            _log.warning("still serving the old %s: %s", self._path, cause)
        else:
            _log.info("reloaded %s", self._path)

    def _load(self) -> State:
        service = open_service(self._path, self._rule)
        service.warm()
        return State(service, datetime.now(UTC).isoformat(timespec="milliseconds"))

    def _signature(self) -> tuple[int, ...] | None:
        """It follows links, as a mounted volume's update needs. The ctime changes with the permissions too."""
        try:
            status = os.stat(self._path)
        except OSError:
            return None
        return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
