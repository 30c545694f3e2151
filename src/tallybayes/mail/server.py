"""The spamd server: a few forked workers, each serving many connections without blocking on any."""

import os
import queue
import resource
import select
import selectors
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from typing import NamedTuple

from tallybayes.errors import TallyBayesError
from tallybayes.mail import spamd
from tallybayes.mail.database import StoreBusyError
from tallybayes.mail.listening import AllowList
from tallybayes.mail.users import Filters

MAX_CONNECTIONS = 4000  # for each worker, as is the next
MAX_BUFFERED_BYTES = 256 << 20
_SPARE_FILES = 100  # for the stores and their journals
_WAITING_THREADS = 4
_GRACE_SECONDS = 3  # for requests under way when the server is told to stop
_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}


class Policy(NamedTuple):
    allow_list: AllowList
    allow_tell: bool
    max_bytes: int
    timeout: float
    log_verdicts: bool


def serve(
    listener: socket.socket, filters: Filters, policy: Policy, workers: int, ready: Callable[[], None]
) -> None:
    """Answer requests until SIGTERM or SIGINT, replacing any worker that dies."""
    listener.setblocking(False)
    # Workers stop when this pipe closes, so they never outlive the supervisor, even after kill -9.
    stop_reader, stop_writer = os.pipe()
    awaited = {*_STOP_SIGNALS, signal.SIGCHLD, signal.SIGHUP}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    # An ignored signal may never arrive, and a second SIGTERM must not cut tidying short.
    for number in awaited:
        signal.signal(number, lambda *_: None)
    running: set[int] = set()

    def start_workers() -> None:
        while len(running) < workers:
            if pid := os.fork():
                running.add(pid)
                continue
            try:
                os.close(stop_writer)
                _Worker(listener, filters, policy).run(stop_reader)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)

    try:
        filters.close()  # an SQLite connection must not cross a fork
        start_workers()
        ready()
        # SIGHUP asks a server to read its files again, and this one always sees the newest.
        while signal.sigwait(awaited) not in _STOP_SIGNALS:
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
    with suppress(OSError):  # a log that is lost, or that nobody reads, must not stop the mail
        if select.select([], [sys.stderr], [], 0)[1]:
            os.write(sys.stderr.fileno(), f"tallybayes: {text}\n".encode(errors="replace"))


def _connection_limit() -> int:
    """Raise the limit on open files as far as is needed or allowed, and return how many clients then fit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MAX_CONNECTIONS + _SPARE_FILES
    if hard != resource.RLIM_INFINITY:
        wanted = min(wanted, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return max(wanted - _SPARE_FILES, 1)


class _Client:
    def __init__(self, connection: socket.socket, deadline: float) -> None:
        self.connection = connection
        self.deadline = deadline
        self.received = bytearray()
        self.unsent: memoryview | None = None
        self.job: Future[bytes] | None = None
        self.refused = False
        self.watched = False


class _Worker:
    """Answers on one thread. Learning, and whatever meets a locked store, is handed to other threads."""

    def __init__(self, listener: socket.socket, filters: Filters, policy: Policy) -> None:
        self._listener = listener
        self._filters = filters
        self._policy = policy
        self._max_connections = _connection_limit()
        self._selector = selectors.DefaultSelector()
        self._clients: dict[_Client, None] = {}  # oldest first
        self._learners = ThreadPoolExecutor(_WAITING_THREADS)
        self._checkers = ThreadPoolExecutor(_WAITING_THREADS)
        self._finished: queue.SimpleQueue[_Client] = queue.SimpleQueue()
        self._wake_reader, self._wake_writer = os.pipe()
        filters.stop_waiting()

    def run(self, stop_reader: int) -> None:
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._selector.register(stop_reader, selectors.EVENT_READ)
        self._selector.register(self._wake_reader, selectors.EVENT_READ)
        accepting = True
        while accepting or self._clients:
            oldest = next(iter(self._clients), None)
            for key, _ in self._selector.select(oldest.deadline - time.monotonic() if oldest else None):
                if key.data in self._clients:
                    self._advance(key.data)
                elif key.fileobj is self._listener and accepting:
                    self._accept()
                elif key.fd == self._wake_reader:
                    self._collect()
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
        except BlockingIOError, ConnectionError:  # another worker took it, or the client left
            return
        if not self._policy.allow_list.admits(peer):
            connection.close()
            return
        if len(self._clients) >= self._max_connections:  # idle connections must not lock others out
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
                if client.job is not None:
                    self._unwatch(client)
                    return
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
        except spamd.Refusal as refusal:
            client.refused = True
            self._reply(client, refusal.reply)
            return
        if request is None:
            return
        if request.verb == "TELL":
            self._hand_over(client, request, self._learners)
            return
        try:
            self._reply(client, self._answer(request, self._filters, may_wait=False))
        except StoreBusyError:
            self._hand_over(client, request, self._checkers)

    def _reply(self, client: _Client, reply: bytes) -> None:
        client.received = bytearray()
        client.unsent = memoryview(reply)

    def _answer(self, request: spamd.Request, filters: Filters, may_wait: bool) -> bytes:
        try:
            reply, log_line = spamd.answer(request, filters, self._policy.allow_tell)
        except spamd.Refusal as refusal:
            return refusal.reply
        except (TallyBayesError, OSError, MemoryError) as error:
            if isinstance(error, StoreBusyError) and not may_wait:
                raise
            _log(f"{request.verb} failed: {error}")
            return spamd.Refusal(spamd.UNAVAILABLE, "The filter failed: see the server's log").reply
        if log_line and self._policy.log_verdicts:
            _log(log_line)
        return reply

    def _hand_over(self, client: _Client, request: spamd.Request, threads: ThreadPoolExecutor) -> None:
        def answer() -> bytes:
            with closing(self._filters.reopened()) as filters:
                return self._answer(request, filters, may_wait=True)

        client.job = threads.submit(answer)
        client.job.add_done_callback(partial(self._announce, client))

    def _announce(self, client: _Client, job: Future[bytes]) -> None:
        if not job.cancelled():
            self._finished.put(client)
            os.write(self._wake_writer, b"!")

    def _collect(self) -> None:
        """Send the replies that other threads have made."""
        for _ in os.read(self._wake_reader, 4096):
            client = self._finished.get()
            if client in self._clients and client.job is not None:
                self._reply(client, client.job.result())
                self._advance(client)

    def _buffered_bytes(self) -> int:
        return sum(len(client.received) + len(client.unsent or b"") for client in self._clients)

    def _expel(self, client: _Client, refusal: spamd.Refusal) -> None:
        if client.unsent is None:
            with suppress(OSError):
                client.connection.send(refusal.reply)
        self._close(client)

    def _unwatch(self, client: _Client) -> None:
        if client.watched:
            self._selector.unregister(client.connection)
            client.watched = False

    def _close(self, client: _Client) -> None:
        if client.job is not None:
            client.job.cancel()
        self._unwatch(client)
        del self._clients[client]
        client.connection.close()
