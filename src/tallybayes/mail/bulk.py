"""Reading many messages on all cores. Workers only parse, so they load neither NumPy nor Numba."""

import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice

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
    """Give the messages at `paths`, in order. Work starts at once, so enter this before importing NumPy."""
    jobs = _jobs(paths)
    work = partial(_run, identify=identify, gmail_label=gmail_label)
    workers = min(thread_count(), _MAX_WORKERS)
    if len(jobs) <= 2 or workers == 1:
        yield _flatten(map(work, jobs), paths, gmail_label)
        return
    with _pooled(work, jobs, workers) as results:
        yield _flatten(results, paths, gmail_label)


def _jobs(paths: Sequence[str]) -> list[Job]:
    jobs: list[Job] = []
    bytes_left = 0
    for path in paths:
        for stretch in locate(path):
            if bytes_left <= 0:
                jobs.append([])
                bytes_left = STRETCH_BYTES
            jobs[-1].append((path, stretch))
            bytes_left -= stretch.size
    return jobs


def _run(job: Job, identify: bool, gmail_label: str | None) -> Result:
    paths_with_mail = set()
    extracts = []
    for path, stretch in job:
        for source, data in read_stretch(stretch, gmail_label):
            paths_with_mail.add(path)
            extracts.append(extract(data, source, identify, stretch.folder))
    return paths_with_mail, extracts


def _flatten(results: Iterator[Result], paths: Sequence[str], gmail_label: str | None) -> Iterator[Extract]:
    empty = dict.fromkeys(paths)
    for paths_with_mail, extracts in results:
        for path in paths_with_mail:
            empty.pop(path, None)
        yield from extracts
    if empty:
        raise no_messages(next(iter(empty)), gmail_label)


@contextmanager
def _pooled(work: Callable[[Job], Result], jobs: list[Job], workers: int) -> Iterator[Iterator[Result]]:
    """Give the jobs' results in order. Only a few jobs run ahead, so memory is bounded."""
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    pool = ProcessPoolExecutor(workers, initializer=_follow_parent)
    futures = (pool.submit(work, job) for job in jobs)

    def results() -> Iterator[Result]:
        while running:
            running.extend(islice(futures, 1))
            yield running.popleft().result()

    try:
        running = deque(islice(futures, _JOBS_AHEAD * workers))
        yield results()
    except BrokenProcessPool:
        raise ChildProcessError("a process that was reading mail was killed") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end when it does, even if it is killed."""
    from multiprocessing import parent_process

    def wait() -> None:
        if parent := parent_process():
            parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
