"""The spamd server: a few forked workers, each serving many connections without blocking on any."""

import os
import selectors
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from tallybayes.errors import TallyBayesError
from tallybayes.mail import spamd
from tallybayes.mail.listening import Guests
from tallybayes.mail.spam_filter import SpamFilter

MAX_CONNECTIONS = 200  # for each worker, as is the next
MAX_BUFFERED_BYTES = 256 << 20
_GRACE_SECONDS = 3  # for requests under way when the server is told to stop
_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}


class Policy(NamedTuple):
    guests: Guests
    allow_tell: bool
    max_bytes: int
    timeout: float


def serve(
    listener: socket.socket, spam_filter: SpamFilter, policy: Policy, workers: int, ready: Callable[[], None]
) -> None:
    """Answer requests until SIGTERM or SIGINT, replacing any worker that dies."""
    listener.setblocking(False)
    # Workers stop when this pipe closes, so they never outlive the supervisor, even after kill -9.
    stop_reader, stop_writer = os.pipe()
    awaited = {*_STOP_SIGNALS, signal.SIGCHLD}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    for (
        number
    ) in awaited:  # an ignored signal may never arrive, and a second SIGTERM must not cut tidying short
        signal.signal(number, lambda *_: None)
    running: set[int] = set()

    def start_workers() -> None:
        while len(running) < workers:
            if pid := os.fork():
                running.add(pid)
                continue
            try:
                os.close(stop_writer)
                _Worker(listener, spam_filter, policy).run(stop_reader)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)

    try:
        spam_filter.close()  # an SQLite connection must not cross a fork
        start_workers()
        ready()
        while signal.sigwait(awaited) == signal.SIGCHLD:
            for pid in [pid for pid in running if os.waitpid(pid, os.WNOHANG)[0]]:
                running.remove(pid)
                _log(f"worker {pid} died, and is replaced")
            time.sleep(0.1)  # lest a worker that can't start be restarted in a tight loop
            start_workers()
    finally:
        os.close(stop_writer)
        os.close(stop_reader)
        for pid in running:
            os.waitpid(pid, 0)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _log(text: str) -> None:
    with suppress(OSError):  # a lost log must not stop the mail
        print(f"tallybayes: {text}", file=sys.stderr, flush=True)


class _Client:
    def __init__(self, connection: socket.socket, deadline: float) -> None:
        self.connection = connection
        self.deadline = deadline
        self.received = bytearray()
        self.unsent: memoryview | None = None
        self.refused = False
        self.watched = False


class _Worker:
    def __init__(self, listener: socket.socket, spam_filter: SpamFilter, policy: Policy) -> None:
        self._listener = listener
        self._filter = spam_filter
        self._policy = policy
        self._selector = selectors.DefaultSelector()
        self._clients: dict[_Client, None] = {}  # oldest first

    def run(self, stop_reader: int) -> None:
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._selector.register(stop_reader, selectors.EVENT_READ)
        accepting = True
        while accepting or self._clients:
            oldest = next(iter(self._clients), None)
            for key, _ in self._selector.select(oldest.deadline - time.monotonic() if oldest else None):
                if key.data in self._clients:
                    self._advance(key.data)
                elif key.fileobj is self._listener and accepting:
                    self._accept()
                elif key.fd == stop_reader:
                    accepting = False
                    self._selector.unregister(self._listener)
                    self._selector.unregister(stop_reader)
                    for client in self._clients:
                        client.deadline = min(client.deadline, time.monotonic() + _GRACE_SECONDS)
            while (oldest := next(iter(self._clients), None)) and oldest.deadline <= time.monotonic():
                self._expel(oldest, spamd.Refusal(spamd.TIMEOUT, "Timeout"))

    def _accept(self) -> None:
        try:
            connection, peer = self._listener.accept()
        except (BlockingIOError, ConnectionError):  # another worker took it, or the client left
            return
        if not self._policy.guests.admit(peer):
            connection.close()
            return
        if len(self._clients) >= MAX_CONNECTIONS:  # idle connections must not lock others out
            self._expel(next(iter(self._clients)), spamd.Refusal(spamd.UNAVAILABLE, "Too many connections"))
        connection.setblocking(False)
        client = _Client(connection, time.monotonic() + self._policy.timeout)
        self._clients[client] = None
        self._advance(client)

    def _advance(self, client: _Client) -> None:
        """Do what can be done for the client without waiting."""
        try:
            while client.unsent is None:
                self._receive(client)
            while client.unsent:
                client.unsent = client.unsent[client.connection.send(client.unsent) :]
            if client.refused:  # closing on unread data would reset the connection and lose our error
                client.connection.shutdown(socket.SHUT_WR)
                if client.connection.recv(1 << 18):
                    raise BlockingIOError
        except BlockingIOError:
            watch = self._selector.modify if client.watched else self._selector.register
            watch(client.connection, selectors.EVENT_WRITE if client.unsent else selectors.EVENT_READ, client)
            client.watched = True
        except OSError:  # the client has gone
            self._close(client)
        else:
            self._close(client)

    def _receive(self, client: _Client) -> None:
        data = client.connection.recv(1 << 16)
        client.received += data
        try:
            if len(client.received) > 1 << 16 and self._buffered_bytes() > MAX_BUFFERED_BYTES:
                raise spamd.Refusal(spamd.UNAVAILABLE, "Too much mail at once")
            request = spamd.parse_request(client.received, not data, self._policy.max_bytes)
            if request is None:
                return
            reply = self._answer(request)
        except spamd.Refusal as refusal:
            reply = refusal.reply
            client.refused = True
        client.received = bytearray()
        client.unsent = memoryview(reply)

    def _answer(self, request: spamd.Request) -> bytes:
        try:
            return spamd.answer(request, self._filter, self._policy.allow_tell)
        except (TallyBayesError, OSError, MemoryError) as error:
            _log(f"{request.verb} failed: {error}")
            raise spamd.Refusal(spamd.UNAVAILABLE, "The filter failed: see the server's log") from None

    def _buffered_bytes(self) -> int:
        return sum(len(client.received) + len(client.unsent or b"") for client in self._clients)

    def _expel(self, client: _Client, refusal: spamd.Refusal) -> None:
        if client.unsent is None:
            with suppress(OSError):
                client.connection.send(refusal.reply)
        self._close(client)

    def _close(self, client: _Client) -> None:
        if client.watched:
            self._selector.unregister(client.connection)
        del self._clients[client]
        client.connection.close()
