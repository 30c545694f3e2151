"""Speed and memory, of whole processes: in bulk, on one message, as a server, and on hostile messages."""

import base64
import multiprocessing
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median, quantiles

import psutil

from benchmarks import mail_corpora
from benchmarks.mail_programs import Bogofilter, Ours, write_folder
from benchmarks.measure import Row, Table, duration, process, ratio

_MESSAGES = 30_000
_UNSEEN = 2_000
_WARM_UP_REQUESTS = 10_000
_REQUESTS = 100_000
_CLIENTS = 2
_HEADING = ("measure", "tallybayes", "bogofilter", "ratio")
# Fresh processes: a fork of this large one would start others slowly, and count its memory as theirs.
_fresh_processes = partial(ProcessPoolExecutor, mp_context=multiprocessing.get_context("spawn"))


def tables(folder: Path) -> Iterator[Table]:
    generated = mail_corpora.generate(_MESSAGES + _UNSEEN)
    classes = [
        write_folder(folder / name, [message for message, spam in generated[:_MESSAGES] if spam == label])
        for label, name in enumerate(("ham", "spam"))
    ]
    unseen = [message for message, _ in generated[_MESSAGES:]]
    everything = write_folder(folder / "all", [message for message, _ in generated[:_MESSAGES]])
    _learn_and_check(Ours(folder / "warm-up"), classes, classes[1])  # fills Numba's cache
    ours = Ours(folder)
    bogofilter = Bogofilter(folder)
    times = [_learn_and_check(program, classes, everything) for program in (ours, bogofilter)]
    learning, checking = zip(*times, strict=True)
    one = [[_seconds(program.filter, message) for message in unseen[:30]] for program in (ours, bogofilter)]
    rows = [
        _HEADING,
        _duration(f"learning and checking {_MESSAGES:,} messages", *map(sum, times)),
        _duration("of which learning", *learning),
        _duration("of which checking", *checking),
        _duration("`filter` on one message, median of 30", *map(median, one)),
        _duration("the slowest of those", *map(max, one)),
        *_serving(ours, bogofilter, unseen),
    ]
    yield f"Mail: speed, with {_MESSAGES:,} messages learnt", rows
    rows = [("message", "`filter`, whole process")]
    for name, message in _hostile_messages().items():
        rows.append((name, str(process(*ours.command("filter"), given=message))))
    yield "Mail: hostile messages", rows


def _seconds(function: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def _duration(measure: str, ours: float, theirs: float) -> Row:
    return measure, duration(ours), duration(theirs), ratio(theirs, ours)


def _learn_and_check(program: Ours | Bogofilter, classes: list[Path], checked: Path) -> tuple[float, float]:
    learning = sum(_seconds(program.learn, folder, bool(label)) for label, folder in enumerate(classes))
    start = time.perf_counter()
    verdicts = program.check(checked)
    checking = time.perf_counter() - start
    assert len(verdicts) == len(list(checked.iterdir())), "a message went unchecked"
    return learning, checking


def _serving(ours: Ours, bogofilter: Bogofilter, messages: list[bytes]) -> list[Row]:
    path = str(ours.store.with_name("spamd.sock"))
    command = ours.command("serve", "--socket", path, "--quiet")
    with _fresh_processes(_CLIENTS) as pool, psutil.Popen(command, stderr=subprocess.PIPE) as server:
        try:
            assert b"listening" in server.stderr.readline()
            load = partial(_load, pool, partial(_ask, path), messages)
            load(_WARM_UP_REQUESTS)
            before = _megabytes(server)
            rate, slow = load(_REQUESTS)
            after = _megabytes(server)
        finally:
            server.terminate()
        their_rate, their_slow = _load(pool, bogofilter.check_one, messages, 3 * len(messages))
    return [
        (
            f"server, {_CLIENTS} clients, beside a bogofilter process a message from each",
            f"{rate:,.0f}/s",
            f"{their_rate:,.0f}/s",
            f"{rate / their_rate:.3g}x",
        ),
        ("99% answered within", f"{slow * 1000:.1f} ms", f"{their_slow * 1000:.1f} ms", ""),
        (
            f"a worker's memory, before and after {_REQUESTS:,} requests",
            f"{before:.0f}, {after:.0f} MB",
            "",
            "",
        ),
    ]


def _load(
    pool: Executor, ask: Callable[[bytes], object], messages: list[bytes], requests: int
) -> tuple[float, float]:
    """Requests a second, and the 99th percentile of their seconds."""
    shares = [messages[client::_CLIENTS] for client in range(_CLIENTS)]
    start = time.perf_counter()
    waits = [wait for some in pool.map(partial(_client, ask, requests // _CLIENTS), shares) for wait in some]
    return len(waits) / (time.perf_counter() - start), quantiles(waits, n=100)[-1]


def _client(ask: Callable[[bytes], object], requests: int, messages: list[bytes]) -> list[float]:
    return [_seconds(ask, message) for message in islice(cycle(messages), requests)]


def _ask(path: str, message: bytes) -> None:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(path)
        connection.sendall(b"CHECK SPAMC/1.5\r\nContent-length: %d\r\n\r\n%s" % (len(message), message))
        reply = b"".join(iter(partial(connection.recv, 4096), b""))
    assert reply.startswith(b"SPAMD/1.1 0 EX_OK\r\nSpam: "), reply


def _megabytes(server: psutil.Process) -> float:
    """Resident in its largest worker."""
    return max(worker.memory_info().rss for worker in server.children()) / 1e6


def _hostile_messages() -> dict[str, bytes]:
    multipart = b"Content-Type: multipart/mixed; boundary=b%d\n\n"
    attachment = b"--b0\nContent-Type: application/pdf\nContent-Transfer-Encoding: base64\n\n"
    return {
        "a 25 MB attachment": multipart % 0 + attachment + base64.encodebytes(bytes(25 << 20)) + b"--b0--\n",
        "10,000 parts": multipart % 0 + b"".join(b"--b0\n\npart %d\n" % part for part in range(10_000)),
        "10,000 levels": b"".join(multipart % level + b"--b%d\n" % level for level in range(10_000)),
        "100,000 styled tags": b"Content-Type: text/html\n\n<p hidden>"
        + b"".join(b"<b style='color:#%06x'>word " % number for number in range(100_000)),
        "100,000 unclosed tags": b"Content-Type: text/html\n\n" + b"<font size=2>word " * 100_000,
    }
