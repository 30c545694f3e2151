"""Timing calls and processes, and setting ours beside a peer's."""

import os
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

TALLYBAYES = str(Path(sysconfig.get_path("scripts"), "tallybayes"))

Row = tuple[str, ...]
Table = tuple[str, list[Row]]  # a title, and rows of which the first is the heading
RACE = ("work", "peer", "tallybayes", "on one thread", "ratio")

_LONG = 4.0
_ENOUGH = 0.6  # seconds: a run too long to repeat, and how long to go on repeating
# A child's peak memory starts from its parent's, so a small process stands between.
_WATCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.spawnvp(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(f"\\n{time.perf_counter() - start} {usage.ru_maxrss}", file=sys.stderr)
sys.exit(status != 0)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    printed: bytes
    notes: str

    def __str__(self) -> str:
        return f"{duration(self.seconds)}, {self.megabytes:,.0f} MB"


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """The median seconds of warm runs, and the result."""
    times: list[float] = []
    while len(times) < 4 or sum(times[1:]) < _ENOUGH:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
        if times[-1] > _LONG * (1 if len(times) > 1 else 5):
            return times[-1], result
    return median(times[1:]), result


def race(name: str, ours: Callable[[], Any], peer: Callable[[], Any], *, same: bool = False) -> Row:
    """If `same`, the two must give the same answers."""
    (their_time, theirs) = timed(peer)
    (our_time, result) = timed(ours)
    with one_thread():
        alone, _ = timed(ours)
    if same:
        require_same(result, theirs)
    return name, *map(duration, (their_time, our_time, alone)), ratio(their_time, our_time)


def require_same(ours: Any, theirs: Any) -> None:
    if np.asarray(ours).dtype.kind == "f":
        np.testing.assert_allclose(ours, theirs, atol=1e-6)
    else:
        np.testing.assert_array_equal(ours, theirs)


def process(*command: object, given: bytes = b"", runs: int = 1, **environment: str) -> Cost:
    """A whole process: its median run."""
    costs = []
    for _ in range(runs):
        watched = [sys.executable, "-S", "-c", _WATCHER, *map(str, command)]
        done = subprocess.run(watched, input=given, capture_output=True, env=os.environ | environment)
        notes, _, figures = done.stderr.decode().rstrip().rpartition("\n")
        if done.returncode:
            raise RuntimeError(f"{command} failed: {notes}")
        seconds, kilobytes = map(float, figures.split())
        costs.append(Cost(seconds, kilobytes * 1024 / 1e6, done.stdout, notes))
    return sorted(costs)[runs // 2]


@contextmanager
def one_thread() -> Iterator[None]:
    with patch.dict(os.environ, TALLYBAYES_THREADS="1"), threadpool_limits(1):
        yield


def duration(seconds: float) -> str:
    if seconds >= 99.95:
        return f"{seconds:.0f} s"
    unit, scale = ("s", 1) if seconds >= 0.9995 else ("ms", 1e3) if seconds >= 0.9995e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def ratio(theirs: float, ours: float) -> str:
    times = theirs / ours
    return f"{times:.2g}x" if times < 1 else f"{times:.1f}x" if times < 99.5 else f"{times:,.0f}x"
