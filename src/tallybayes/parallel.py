"""Threads over fixed chunks, with results in order, so that no answer depends on the thread count."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController


_lock = threading.Lock()
_worker = threading.local()
_pools = 0
_blas: ThreadpoolController | None = None
_blas_limit: Any = None


def thread_count() -> int:
    """The usable cores, or what TALLYBAYES_THREADS or OMP_NUM_THREADS (which joblib and Dask set) say."""
    for name in ("TALLYBAYES_THREADS", "OMP_NUM_THREADS"):
        if os.environ.get(name, "").isdigit():
            return max(1, int(os.environ[name]))
    return min(os.process_cpu_count() or 1, 16)  # each thread holds a chunk in memory


def map_in_order[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, on threads, reading only a little ahead of the consumer."""
    if (isinstance(items, list) and len(items) < 2) or hasattr(_worker, "busy") or thread_count() == 1:
        return map(function, items)
    return _map_on_threads(function, items, thread_count())


def read_ahead[Item](items: Iterator[Item]) -> Iterator[Item]:
    """The same items, each made on another thread while the one before is in use."""
    if hasattr(_worker, "busy") or thread_count() == 1:
        yield from items
        return
    from concurrent.futures import ThreadPoolExecutor

    yield from islice(items, 1)  # often only the first is wanted
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(list, islice(items, 1))
        while made := coming.result():
            coming = pool.submit(list, islice(items, 1))
            yield made.pop()


@contextmanager
def on_this_thread() -> Iterator[None]:
    """Keep the block's work on the calling thread, where nothing is read ahead."""
    was_busy = hasattr(_worker, "busy")
    _worker.busy = True
    try:
        yield
    finally:
        if not was_busy:
            del _worker.busy


def _map_on_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    from concurrent.futures import Future, ThreadPoolExecutor

    pending: deque[Future[Result]] = deque()
    # A pool per call, because one that outlived the call would hang a forked child.
    pool = ThreadPoolExecutor(threads, initializer=setattr, initargs=(_worker, "busy", True))
    with one_blas_thread():
        try:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > threads + 1:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS from competing with our threads. The limit is process-wide, so the last pool lifts it."""
    global _pools, _blas, _blas_limit
    with _lock:
        if _blas is None:
            from threadpoolctl import ThreadpoolController

            _blas = ThreadpoolController().select(user_api="blas")
        if _pools == 0:
            _blas_limit = _blas.limit(limits=1)
        _pools += 1
    try:
        yield
    finally:
        with _lock:
            _pools -= 1
            if _pools == 0:
                _blas_limit.restore_original_limits()
