"""`tallybayes serve` beside FastAPI around a scikit-learn pipeline: one worker each, over loopback."""

import asyncio
import json
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import psutil

from benchmarks import inputs, peers
from benchmarks.measure import Row, Table, duration
from tallybayes import TextClassifier

_OURS = (sys.executable, "-m", "tallybayes", "serve")
_PEER = (sys.executable, Path(__file__).with_name("peer_server.py"))
_CLIENTS = 8
_SOAK_STEPS = 5
_SOAK_REQUESTS = 20_000


class Server(NamedTuple):
    port: int
    process: psutil.Process


class Load(NamedTuple):
    rate: float  # requests a second
    slowest: float  # seconds within which 99% were answered
    processor: float  # seconds of the server's, for each request
    predictions: list[str]

    def __str__(self) -> str:
        return f"{self.rate:,.0f}/s, {duration(self.slowest)}, {duration(self.processor)}"


def tables(folder: Path) -> Iterator[Table]:
    rows: list[Row] = [("set", "clients", "FastAPI and an SVM", "tallybayes", "ratio", "same answer")]
    for name in ("20news", "sms-spam"):
        rows += race(folder, name)
    yield "Requests a second, 99th percentile, and the server's processor time for each", rows
    yield "The server's memory, with every text new", soak(folder)


def race(folder: Path, name: str, requests: int = 3000) -> Iterator[Row]:
    X, y = inputs.texts(name)
    TextClassifier().fit(X, y).save(folder / "ours")
    joblib.dump(peers.svm().fit(X, y), folder / "peer")
    texts = list(islice(cycle(inputs.texts(name, "test")[0]), requests))
    subprocess.run([*_OURS, folder / "ours", "--warm-cache"], check=True)
    with _running(*_PEER, folder / "peer") as peer, _running(*_OURS, folder / "ours", "--listen") as ours:
        for server in (peer, ours):
            _load(server, texts[:1000], 1)
        for clients in (1, _CLIENTS):
            theirs = _load(peer, texts, clients)
            found = _load(ours, texts, clients)
            same = np.mean(np.array(theirs.predictions) == found.predictions)
            yield (
                name,
                str(clients),
                str(theirs),
                str(found),
                f"{found.rate / theirs.rate:.1f}x",
                f"{same:.1%}",
            )


def soak(folder: Path) -> list[Row]:
    rows: list[Row] = [("requests", "memory")]
    with _running(*_OURS, folder / "ours", "--listen") as ours:
        for step in range(_SOAK_STEPS):
            texts = inputs.more_texts("sms-spam", _SOAK_REQUESTS, step)["text"].to_pylist()
            _load(ours, [f"{text} n{step}x{number}" for number, text in enumerate(texts)], _CLIENTS)
            rows.append(
                (f"{(step + 1) * _SOAK_REQUESTS:,}", f"{ours.process.memory_info().rss / 1e6:.1f} MB")
            )
    return rows


@contextmanager
def _running(*command: object) -> Iterator[Server]:
    """Start a server, whose last argument is its port, and wait until it listens."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with psutil.Popen([*map(str, command), str(port)], stderr=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + 120
            while not any(own.status == psutil.CONN_LISTEN for own in process.net_connections()):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command} did not start")
                time.sleep(0.1)
            yield Server(port, process)
        finally:
            process.terminate()


def _load(server: Server, texts: list[str], clients: int) -> Load:
    """Send a request for each text. An HTTP library would be slower than the server, so clients are bare streams."""
    head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    bodies = [json.dumps({"rows": [text]}).encode() for text in texts]
    unsent = enumerate([head % len(body) + body for body in bodies])
    answers = [b""] * len(texts)
    waits = np.zeros(len(texts))

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
        for number, request in unsent:
            start = time.perf_counter()
            writer.write(request)
            headers = await reader.readuntil(b"\r\n\r\n")
            answers[number] = await reader.readexactly(int(re.findall(rb"content-length: (\d+)", headers)[0]))
            waits[number] = time.perf_counter() - start
        writer.close()

    async def all_clients() -> None:
        await asyncio.gather(*(client() for _ in range(clients)))

    used = sum(server.process.cpu_times()[:2])
    start = time.perf_counter()
    asyncio.run(all_clients())
    seconds = time.perf_counter() - start
    used = sum(server.process.cpu_times()[:2]) - used
    predictions = [json.loads(answer)["predictions"][0]["prediction"] for answer in answers]
    return Load(len(texts) / seconds, float(np.quantile(waits, 0.99)), used / len(texts), predictions)
