"""Embedding each distinct text once in a fit, which reads its rows several times.

Vectors wait in a nameless temporary file, and go with it when the fit ends.
"""

import hashlib
import re
import sys
import tempfile
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from tqdm import tqdm

_STEP_TEXTS = 1024
_PATIENCE = 2.0  # seconds of silence before the progress bar appears
_SURROGATES = re.compile("[\ud800-\udfff]")


class _Memory:
    def __init__(self) -> None:
        self.users = 0
        self.expected = 0
        self.offsets: dict[Hashable, dict[bytes, int]] = {}  # by encoder, then by a text's hash
        self.file: IO[bytes] | None = None
        self.bar: tqdm | None = None
        self.resources = ExitStack()

    def advance(self, texts: int) -> None:
        if self.bar is None:
            from tqdm import tqdm

            # A log needs few lines.
            interval = 0.2 if sys.stderr and sys.stderr.isatty() else 10
            self.bar = tqdm(
                desc="embedding", unit=" texts", delay=_PATIENCE, mininterval=interval, leave=False
            )
            self.resources.callback(self.bar.close)
        self.bar.total = self.expected if self.expected >= self.bar.n + texts else None
        self.bar.update(texts)


_lock = threading.RLock()
_memory = _Memory()  # of the whole process, since a fit's work is spread over threads


@contextmanager
def remembering() -> Iterator[None]:
    """Keep vectors until the outermost such block ends, and show progress."""
    global _memory
    with _lock:
        _memory.users += 1
    try:
        yield
    finally:
        with _lock:
            _memory.users -= 1
            if not _memory.users:
                _memory.resources.close()
                _memory = _Memory()


def expect(texts: int) -> None:
    """Tell the progress bar that up to so many more texts will come."""
    with _lock:
        if _memory.users:
            _memory.expected = texts + (_memory.bar.n if _memory.bar is not None else 0)


def recall(
    encoder: Hashable, texts: list[str], width: int, compute: Callable[[list[str]], np.ndarray]
) -> np.ndarray:
    """Return the texts' vectors, computing only those of distinct texts that are neither blank nor remembered."""
    places: dict[str, int] = {}
    rows = [places.setdefault(text, len(places)) if text.strip() else -1 for text in texts]
    distinct = [_SURROGATES.sub("\ufffd", text) for text in places]
    vectors = np.zeros((len(distinct) + 1, width), np.float32)
    with _lock:
        if _memory.users:
            _fill(vectors, distinct, _memory.offsets.setdefault(encoder, {}), compute)
        elif distinct:
            vectors[:-1] = compute(distinct)
    return vectors[rows]


def _fill(
    vectors: np.ndarray,
    texts: list[str],
    offsets: dict[bytes, int],
    compute: Callable[[list[str]], np.ndarray],
) -> None:
    if _memory.file is None:
        _memory.file = _memory.resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    file = _memory.file
    keys = [hashlib.blake2b(text.encode(), digest_size=16).digest() for text in texts]
    unseen = []
    for row, key in enumerate(keys):
        if key in offsets:
            file.seek(offsets[key])
            vectors[row] = np.frombuffer(file.read(vectors[row].nbytes), np.float32)
        else:
            unseen.append(row)
    unseen.sort(key=lambda row: len(texts[row]))  # texts of a like length batch best
    for start in range(0, len(unseen), _STEP_TEXTS):
        step = unseen[start : start + _STEP_TEXTS]
        vectors[step] = compute([texts[row] for row in step])
        end = file.seek(0, 2)
        file.write(vectors[step].tobytes())
        offsets.update((keys[row], end + at * vectors[0].nbytes) for at, row in enumerate(step))
        _memory.advance(len(step))
