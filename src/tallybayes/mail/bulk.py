"""Reading many messages on all cores. Workers only parse, so they load neither NumPy nor Numba."""

import os
import pickle
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from queue import Queue
from typing import BinaryIO, NoReturn

from tallybayes.mail.fields import Extract, extract
from tallybayes.mail.mailboxes import STRETCH_BYTES, Stretch, locate, no_messages, read_stretch
from tallybayes.parallel import thread_count

_MAX_WORKERS = 4  # more would only wait for the process that counts
_JOBS_AHEAD = 24  # enough to keep a worker busy while that process loads Numba

Job = list[tuple[str, Stretch]]  # each stretch with the path that was given for it
Result = tuple[set[str], list[Extract]]  # the given paths that held messages, and those messages


@contextmanager
def extracting(
    paths: Sequence[str], identify: bool = False, gmail_label: str | None = None
) -> Iterator[Iterator[Extract]]:
    """The messages at `paths`, in order. Work starts at once, so enter this before importing NumPy."""
    jobs = _jobs(paths)
    work = partial(_run, identify=identify, gmail_label=gmail_label)
    workers = min(thread_count(), _MAX_WORKERS)
    with ExitStack() as stack:
        results: Iterator[Result] = map(work, jobs)
        if len(jobs) > 2 and workers > 1 and hasattr(os, "fork"):
            pipes: list[BinaryIO] = []
            for first in range(workers):
                pipes.append(stack.enter_context(_worker(map(work, jobs[first::workers]), pipes)))
            results = (_receive(pipes[number % workers]) for number in range(len(jobs)))
        yield _flatten(results, paths, gmail_label)


def _jobs(paths: Sequence[str]) -> list[Job]:
    jobs: list[Job] = []
    room = 0
    for path in paths:
        for stretch in locate(path):
            if room <= 0:
                jobs.append([])
                room = STRETCH_BYTES
            jobs[-1].append((path, stretch))
            room -= stretch.size
    return jobs


def _run(job: Job, identify: bool, gmail_label: str | None) -> Result:
    fruitful = set()
    extracts = []
    for path, stretch in job:
        for source, data in read_stretch(stretch, gmail_label):
            fruitful.add(path)
            extracts.append(extract(data, source, identify))
    return fruitful, extracts


def _flatten(results: Iterator[Result], paths: Sequence[str], gmail_label: str | None) -> Iterator[Extract]:
    barren = dict.fromkeys(paths)
    for fruitful, extracts in results:
        for path in fruitful:
            barren.pop(path, None)
        yield from extracts
    if barren:
        raise no_messages(next(iter(barren)), gmail_label)


@contextmanager
def _worker(results: Iterator[Result], other_pipes: list[BinaryIO]) -> Iterator[BinaryIO]:
    """A pipe from a child that works through `results`. Unlike a pool's, it ends when its reader does."""
    reader, writer = os.pipe()
    if not (pid := os.fork()):
        for descriptor in (reader, *(pipe.fileno() for pipe in other_pipes)):
            os.close(descriptor)
        _produce(results, writer)
    os.close(writer)
    try:
        with open(reader, "rb") as pipe:
            yield pipe
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def _produce(results: Iterator[Result], writer: int) -> NoReturn:
    try:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        outbox: Queue[bytes] = Queue(_JOBS_AHEAD)
        sender = threading.Thread(target=_send, args=(outbox.get, writer))
        sender.start()
        try:
            for result in results:
                outbox.put(pickle.dumps(result))
        except Exception as error:
            outbox.put(pickle.dumps(error))
        outbox.put(b"")
        sender.join()
    finally:
        os._exit(0)


def _send(next_item: Callable[[], bytes], writer: int) -> None:
    with open(writer, "wb") as pipe:
        for item in iter(next_item, b""):
            pipe.write(item)
            pipe.flush()


def _receive(pipe: BinaryIO) -> Result:
    try:
        result = pickle.load(pipe)
    except (EOFError, pickle.UnpicklingError):
        raise ChildProcessError("a process that was reading mail was killed") from None
    if isinstance(result, Exception):
        raise result
    return result
