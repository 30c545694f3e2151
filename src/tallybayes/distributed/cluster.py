"""Data files read in pieces by the workers of a Dask cluster.

Workers read their pieces at once, on the guess that nothing earlier in the files matters: not an open quote, a
decimal mark or a label's spelling. The guess is checked in order here, so the rows are those of a local read.
"""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

import pyarrow as pa

from tallybayes.classifier import files
from tallybayes.classifier.core import TallyFullError
from tallybayes.data.examples import Label
from tallybayes.data.sample import Sample
from tallybayes.data.schema import Schema
from tallybayes.distributed import ClusterData, Work
from tallybayes.errors import DataError, MissingExtraError, TallyBayesError
from tallybayes.io.labels import Labels
from tallybayes.io.notation import Notation
from tallybayes.io.notes import SKIPPED, Note, combined
from tallybayes.io.source import Piece, Source
from tallybayes.tuning import fitting

try:
    import dask
    from distributed import Client, Future, KilledWorker
except ImportError:
    raise MissingExtraError("--scheduler", "dask") from None

Tables = Callable[[Source], Iterable[pa.Table]]
# From a piece and the known labels, to a result, the labels met, and the number of rows without one.
PieceWork = Callable[[Source, list[Label]], tuple[object, Labels, int]]
SMALLEST_PIECE = 8 << 20
# Adding tallies costs time, so pieces to learn from are large. A piece's predictions are held in memory.
_LARGEST_TO_TALLY = 512 << 20
_LARGEST_TO_PREDICT = 32 << 20
_SECONDS_TO_CONNECT = 10


class _Report(NamedTuple):
    """What a worker found in a piece, apart from the result."""

    rows: int
    notation: Notation
    labels: Labels
    unlabelled: int
    notes: list[Note]


@contextmanager
def connect(address: str, note: Callable[[str], None]) -> Iterator[Cluster]:
    logging.disable()  # Dask logs tracebacks for the faults that we report in a line
    try:
        # The graph is large when the model is, and sending it so lets any worker fetch it again.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            try:
                client = Client(address, timeout=_SECONDS_TO_CONNECT)
            except (OSError, ValueError, TypeError) as error:
                raise TallyBayesError(f"no Dask scheduler answers at {address}: {_one_line(error)}") from None
            with client:
                yield Cluster(client, note)
    finally:
        logging.disable(logging.NOTSET)


class Cluster:
    def __init__(self, client: Client, note: Callable[[str], None]) -> None:
        self._client = client
        with _plain_errors():
            if not client.nthreads():
                note("waiting for a worker to join the cluster")
                client.wait_for_workers(1)
            self._threads = max(sum(client.nthreads().values()), 1)

    def call(self, function: Callable[..., object], *arguments: object) -> Future:
        with _plain_errors():
            return self._client.submit(function, *arguments, pure=False)

    def fetch(self, future: Future) -> Any:
        with _plain_errors():
            return future.result()

    def predictions(self, source: Source, tables_of: Tables, progress: files.Progress) -> Iterator[pa.Table]:
        for future, _ in self.read(
            source, partial(_predict_piece, tables_of), Labels(), _LARGEST_TO_PREDICT, progress
        ):
            yield from self.fetch(future)

    def read(
        self, source: Source, work: PieceWork, labels: Labels, largest: int, progress: files.Progress
    ) -> Iterator[tuple[Future, _Report]]:
        """For each piece in order, a future of its result, and its report. `labels` meets every label."""
        held = self.call(partial(_same, work))  # sent once, however many pieces there are

        def start(file: int, piece: Piece) -> tuple[Future, Future]:
            both = self.call(partial(_read_piece, source.opener(file, piece), labels.known), held)
            return self.call(itemgetter(0), both), self.call(itemgetter(1), both)

        pieces = source.pieces(min(max(-(-source.size // self._threads), SMALLEST_PIECE), largest))
        started = (start(file, piece) for file, file_pieces in enumerate(pieces) for piece in file_pieces)
        ahead = _with_lead(started, 2 * self._threads)
        every_note: list[Note] = []
        for file, file_pieces in enumerate(pieces):
            rows = 0
            notes: list[Note] = []
            notation = replace(source.notations[file])
            is_read = False
            for piece in file_pieces:
                result, pending = next(ahead)
                if is_read:
                    continue
                try:
                    report = self.fetch(pending)
                except DataError:
                    report = None
                if report is None or not notation.follow(report.notation):
                    # One worker reads on from the top of the file, so a true fault gets its true row number.
                    piece = Piece(skipped_rows=rows)
                    is_read = True
                    result, pending = start(file, piece)
                    report = self.fetch(pending)
                while not labels.follow(report.labels):
                    result, pending = start(file, piece)
                    report = self.fetch(pending)
                if is_read:
                    notes = report.notes
                else:  # a piece numbers its rows as if it were the file's first
                    before = rows + sum(note.times for note in notes if note.oddity in SKIPPED)
                    notes += [note._replace(number=note.number + before) for note in report.notes]
                rows += report.rows
                progress(source.sizes[file] // len(file_pieces))
                yield result, report
            every_note += notes
            source.notations[file].follow(notation)
        source.notes = combined(every_note)


class ClusterFiles(ClusterData[Future]):
    """What `LabelledFiles` gives, but on the workers."""

    def __init__(
        self,
        cluster: Cluster,
        source: Source,
        schema: Schema,
        label: str,
        known: Sequence[Label],
        weight: str | None,
        progress: Callable[[], files.Progress],
    ) -> None:
        self._cluster = cluster
        self._source = source
        self._label = label
        self._progress = progress
        self._labelled = partial(files.LabelledFiles, schema=schema, label=label, weight=weight)
        self.labels = Labels(known)
        self.unlabelled = 0

    def head(self) -> Sample:
        return fitting.LocalData(self._labelled(self._source, known=self.labels.known)).head()

    def _each_partition(self, work: Work) -> Iterator[Future]:
        rows = self.unlabelled = 0
        on_piece = partial(_learn_piece, self._labelled, work)
        for future, report in self._cluster.read(
            self._source, on_piece, self.labels, _LARGEST_TO_TALLY, self._progress()
        ):
            rows = rows + report.rows
            self.unlabelled = self.unlabelled + report.unlabelled
            yield future
        if rows == self.unlabelled:
            raise files.no_labels_error(self._source, self._label)

    def _call(self, function: Callable[..., object], *handles: Future) -> Future:
        return self._cluster.call(function, *handles)

    def _fetch_all(self, handles: list[Future]) -> Sequence[Any]:
        return list(map(self._cluster.fetch, handles))


def _same[Item](value: Item) -> Item:
    return value


def _with_lead[Item](items: Iterator[Item], lead: int) -> Iterator[Item]:
    """The items, each made `lead` items before it is given."""
    waiting = deque(islice(items, lead))
    while waiting:
        waiting.extend(islice(items, 1))
        yield waiting.popleft()


def _read_piece(
    open_source: Callable[[], Source], known: list[Label], work: PieceWork
) -> tuple[object, _Report]:
    with open_source() as source:
        result, labels, unlabelled = work(source, known)
        return result, _Report(source.rows_read, source.notations[0], labels, unlabelled, source.notes)


def _learn_piece(
    labelled: Callable[..., files.LabelledFiles], work: Work, source: Source, known: list[Label]
) -> tuple[object, Labels, int]:
    data = labelled(source, known=known)
    return work(data()), data.labels, data.unlabelled


def _predict_piece(tables_of: Tables, source: Source, known: list[Label]) -> tuple[object, Labels, int]:
    # In a list, tables would go to Dask's own serialiser, which in some releases lacks an import.
    return deque(tables_of(source)), Labels(known), 0


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except TallyBayesError, TallyFullError:
        raise
    except KilledWorker:
        raise TallyBayesError(
            "workers died again and again on one piece of the data: they may need more memory"
        ) from None
    except Exception as error:  # a worker can raise anything
        raise TallyBayesError(
            f"the Dask cluster failed: {type(error).__name__}: {_one_line(error)}"
        ) from None


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:300]
