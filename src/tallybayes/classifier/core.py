"""The classifier itself: it adds and subtracts tallies, and applies Bayes' rule."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from tallybayes.classifier.backlog import Backlog
from tallybayes.classifier.estimate import Estimate
from tallybayes.classifier.settings import Settings
from tallybayes.data.examples import Examples, Label, places_in, sorted_labels
from tallybayes.data.rows import Rows, even_slices
from tallybayes.data.schema import Batch
from tallybayes.errors import ColumnError, NotHeldError, TallyBayesError, TallyError, warn
from tallybayes.models import bayes
from tallybayes.models.base import LeftOut, Scorer
from tallybayes.parallel import map_in_order
from tallybayes.tally.arithmetic import Commit, Stats, Tally, remainder, renumbered, stats_bytes

Inputs = list[Any]  # what each part's encoder gives for some rows
_POSTPONED_LOCK = threading.Lock()
_CHUNK_SCORES = 1 << 20  # rows × classes
_MOST_MERGED_PROBES = 32
_THREADED_BYTES = 4 << 20  # of a chunk's statistics, past which its parts are added side by side


class BatchStats(NamedTuple):
    """What some rows add to a classifier."""

    labels: list[Label]
    weights: np.ndarray  # of each class's rows; a class without any is not really here
    part_stats: list[Stats]  # one for each part

    @property
    def present(self) -> list[Label]:
        return [label for label, weight in zip(self.labels, self.weights.tolist(), strict=True) if weight]

    def numbered_as(self, labels: list[Label]) -> BatchStats:
        if labels == self.labels:
            return self
        places = places_in(labels, self.labels)
        part_stats = [stats.renumbered(places, len(labels)) for stats in self.part_stats]
        return BatchStats(labels, renumbered(self.weights, places, len(labels)), part_stats)


class Probe(NamedTuple):
    """Some rows of a learnt batch, which stay in memory until they have been scored for novelty."""

    examples: Examples
    weight: float  # of the whole batch


class Parameters(NamedTuple):
    scorers: list[Scorer[Any]]
    log_priors: np.ndarray  # 1 × classes
    biases: np.ndarray  # one for each class, or none
    labels: np.ndarray


class TallyFullError(Exception):
    """The vocabulary has outgrown the memory that it was given."""

    def __init__(self, classes: int) -> None:
        super().__init__(classes)
        self.classes = classes


class Classifier:
    """Settings, and a tally for each of their parts."""

    def __init__(self, settings: Settings) -> None:
        settings.require_whole()
        self.settings = settings
        self.labels: list[Label] = []
        self.class_weights = np.zeros(0)
        self._tallies = [part.likelihood.new_tally() for part in settings.parts]
        self._postponed: list[tuple[BatchStats, int]] = []  # merged in but not yet added, each with its bytes
        self.backlog: Backlog | None = None  # scores of the rows learnt since tuning
        # Unlabelled rows, under the classes that were guessed. They count in scoring, and nowhere else.
        self.guessed: Classifier | None = None
        self.probes: list[Probe] = []
        self._parameters: Parameters | None = None
        self._relabel(sorted_labels(settings.declared))

    @classmethod
    def holding(
        cls, settings: Settings, labels: list[Label], class_weights: np.ndarray, tallies: list[Tally[Any]]
    ) -> Classifier:
        """Assemble a classifier from tallies of these classes."""
        classifier = cls(replace(settings, parts=(), is_compact=False))
        classifier.labels = labels
        classifier.class_weights = class_weights
        classifier._tallies = tallies
        classifier.rescore(settings)
        return classifier

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_parameters": None, "probes": []}

    # Adding and subtracting

    @property
    def tallies(self) -> list[Tally[Any]]:
        """A tally for each part."""
        if self._postponed:
            with _POSTPONED_LOCK:  # any number of threads may predict at once
                while self._postponed:
                    stats = self._postponed[0][0].numbered_as(self.labels)
                    for tally, more in zip(self._tallies, stats.part_stats, strict=True):
                        tally.add(more)
                    del self._postponed[0]
        return self._tallies

    def blank(self) -> Classifier:
        return Classifier(self.settings)

    def learn(self, batches: Iterable[Examples], classes: Sequence[Label] = ()) -> None:
        """All of the rows or, if any is at fault, none. `classes` are declared from now on."""
        self.add(self.count_batches(batches), classes)

    def forget(self, batches: Iterable[Examples]) -> None:
        """Subtract rows, and drop from the settings the classes and spellings that only they had."""
        self.prepare_subtraction(self.count_batches(batches))()
        settings = self.settings
        by_part = zip(settings.parts, self.tallies, strict=True)
        categories = {category for part, tally in by_part for category in part.encoder.held_categories(tally)}
        self.rescore(
            replace(settings.only_for(self.labels), schema=settings.schema.only_spelling(categories))
        )

    def merged(self, other: Classifier) -> Classifier:
        """Return a new classifier with the rows of both.

        Its tallies are added up when they are first needed. Until then it shares unchanging statistics with this one,
        so a chain of merges doesn't copy all that came before at each link.
        """
        merged = self.blank()
        merged.backlog = self.backlog
        merged.guessed = self.guessed
        merged.probes = self.probes
        merged._relabel(self.labels)
        merged.class_weights = self.class_weights
        with _POSTPONED_LOCK:
            merged._postponed = self._postponed.copy()
        if not merged._postponed and self.class_weights.any():
            stats = self.stats()
            merged._postponed = [(stats, stats_bytes(stats))]
        merged.merge_in(other)
        return merged

    def merge_in(self, other: Classifier) -> None:
        """Add another classifier's rows to this one."""
        self.settings.require_whole()
        other.settings.require_whole()
        if difference := self.settings.counting_difference(other.settings):
            raise TallyError(
                f"cannot merge models that count differently: {difference}. Train the parts"
                " alike, from one model's blank() or with --like"
            )
        self.add(other.stats(), other.settings.declared)
        self.probes = (self.probes + other.probes)[-_MOST_MERGED_PROBES:]
        if other.guessed:
            self.guessed = self.guessed.merged(other.guessed) if self.guessed else other.guessed

    def add_batches(self, batches: Iterable[Examples], max_bytes: int | None = None) -> Classifier:
        """Learn chunk by chunk, so that a fault leaves some learnt."""
        for stats in map_in_order(self._count_chunk, self._chunks(batches)):
            self.add(stats, on_threads=stats_bytes(stats) > _THREADED_BYTES)
            self.check_size(max_bytes)
        return self

    @property
    def bytes_used(self) -> int:
        return sum(tally.bytes_used for tally in self.tallies)

    def check_size(self, max_bytes: int | None) -> None:
        if max_bytes is not None and self.bytes_used > max_bytes:
            raise TallyFullError(len(self.labels))

    def count_batches(self, batches: Iterable[Examples]) -> BatchStats:
        self.settings.require_whole()
        chunks = self._chunks(batches)
        if isinstance(chunks, list) and len(chunks) == 1:
            return self._count_chunk(chunks[0])
        return self.blank().add_batches(chunks).stats()

    def count(
        self, inputs: Inputs, labels: list[Label], codes: np.ndarray, weights: np.ndarray
    ) -> BatchStats:
        parts = self.settings.parts
        classes = len(labels)
        part_stats = self.map_parts(
            lambda part: parts[part].likelihood.count(inputs[part], codes, weights, classes)
        )
        return BatchStats(labels, np.bincount(codes, weights, classes), part_stats)

    def with_guesses(self) -> Classifier:
        """Return a classifier whose own tallies hold all that this one scores by."""
        if self.guessed is None:
            return self
        whole = Classifier(replace(self.settings, declared=tuple(self.labels)))
        whole.add(self.stats())
        whole.add(self.guessed.stats())
        return whole

    @property
    def unlabelled_weights(self) -> np.ndarray:
        """How many unlabelled rows were taken for each class."""
        if self.guessed is None:
            return np.zeros(len(self.labels))
        places = places_in(self.labels, self.guessed.labels)
        return renumbered(self.guessed.class_weights, places, len(self.labels))

    def stats(self) -> BatchStats:
        return BatchStats(self.labels, self.class_weights, [tally.snapshot() for tally in self.tallies])

    def add(self, stats: BatchStats, classes: Sequence[Label] = (), on_threads: bool = False) -> None:
        if stats.labels != self.labels or classes:
            settings = self.settings
            labels = sorted_labels([*self.labels, *stats.present, *classes])
            if not set(classes) <= set(settings.declared):
                settings = replace(settings, declared=tuple(sorted_labels([*settings.declared, *classes])))
            self.settings = settings.with_priors_for(labels)
            self._relabel(labels)
            stats = stats.numbered_as(labels)
        self._parameters = None
        if not stats.weights.any():
            return
        # What waits never outweighs the first, which bounds the memory and adds each row only a few times.
        sizes = [size for _, size in self._postponed]
        if sizes and sum(sizes[1:]) + (size := stats_bytes(stats)) <= sizes[0]:
            self._postponed.append((stats, size))
        else:
            pairs = list(zip(self.tallies, stats.part_stats, strict=True))
            list((map_in_order if on_threads else map)(lambda pair: pair[0].add(pair[1]), pairs))
        self.class_weights = self.class_weights + stats.weights

    def prepare_subtraction(self, stats: BatchStats) -> Commit:
        """Raises if the rows can't have been learnt. Nothing changes until the result is called."""
        if unknown := set(stats.present).difference(self.labels):
            raise NotHeldError(
                f"cannot forget rows labelled {unknown.pop()!r}: the model has no such class, only {self.labels!r:.200}"
            )
        if not stats.weights.any():
            return lambda: None
        stats = stats.numbered_as(self.labels)
        weights = remainder(self.class_weights, stats.weights)
        commits = self.map_parts(lambda part: self.tallies[part].prepare_subtraction(stats.part_stats[part]))

        def commit() -> None:
            for commit_part in commits:
                commit_part()
            self.class_weights = weights
            self.probes = []
            self._parameters = None
            self._relabel(
                sorted_labels([*BatchStats(self.labels, weights, []).present, *self.settings.declared])
            )
            if self.guessed and not set(self.guessed.labels) <= set(self.labels):
                self._drop_guesses()

        return commit

    def _drop_guesses(self) -> None:
        settings = self.settings
        self.guessed = None
        self.rescore(replace(settings.reweighted(settings.default_weights), biases=(), estimate=None))
        warn(
            "a class is gone, and so are the unlabelled rows, some of which were taken for it: train again to"
            " use them"
        )

    def rescore(self, settings: Settings) -> None:
        """Take other scoring settings."""
        self.settings = settings.with_priors_for(self.labels)
        self._parameters = None

    # Scoring

    @property
    def estimate(self) -> Estimate | None:
        """The blend's quality on left-out rows, unless the model has changed too much since."""
        estimate = self.settings.estimate
        return estimate if estimate and estimate.describes(self.labels, self.class_weights) else None

    @property
    def parameters(self) -> Parameters:
        if (parameters := self._parameters) is None:  # threads that race here derive the same
            settings = self.settings
            if not self.class_weights.any():
                raise TallyBayesError("the model holds no rows: it must learn some first")
            biases = dict(settings.biases)
            whole = self.with_guesses()
            self._parameters = parameters = Parameters(
                [
                    part.likelihood.scorer(tally, part.weights)
                    for part, tally in zip(settings.parts, whole.tallies, strict=True)
                ],
                settings.log_priors(self.labels, whole.class_weights)[None],
                np.array([biases.get(label, 0.0) for label in self.labels] if biases else [], float),
                label_array(self.labels),
            )
        return parameters

    def predict_scores(self, rows: Rows, form: bayes.Output) -> np.ndarray:
        """One of the forms of `bayes.posterior`, for prepared rows."""
        if len(rows) == 1:
            return self.score_encoded(self.encode(rows), form)
        return self.map_chunks(rows, lambda inputs: self.score_encoded(inputs, form))

    def score_encoded(self, inputs: Inputs, form: bayes.Output) -> np.ndarray:
        parameters = self.parameters
        scores = self.log_likelihoods(inputs, form is bayes.Output.JOINT)
        self.correct(scores, inputs)
        return bayes.posterior(scores, parameters.log_priors, parameters.biases, form)

    def log_likelihoods(self, inputs: Inputs, exact: bool = False) -> np.ndarray:
        """Return the weighted sum of all views, rows × classes."""
        scorers = self.parameters.scorers
        scores, *rest = self.map_parts(lambda part: scorers[part].log_likelihood(inputs[part], exact))
        for more in rest:
            scores += more
        return scores

    def correct(self, scores: np.ndarray, inputs: Inputs, left_out: LeftOut | None = None) -> None:
        """Add to blended log-likelihoods the evidence of having learnt these very rows."""
        parameters = self.parameters

        def log_posterior(rows: np.ndarray) -> np.ndarray:
            # Under the classes' own shares, so that given priors still move the odds by just their ratio.
            held = self.class_weights + self.unlabelled_weights
            weights = np.tile(held + self.settings.options.prior_alpha, (len(rows), 1))
            if left_out is not None:
                weights[np.arange(len(rows)), left_out.labels[rows]] -= left_out.weights[rows]
            log_priors = np.log(np.maximum(weights, 1e-300))
            return bayes.posterior(scores[rows], log_priors, parameters.biases, bayes.Output.LOG_PROBABILITY)

        for scorer, x in zip(parameters.scorers, inputs, strict=True):
            if correction := scorer.correction(x, log_posterior, left_out):
                scores[correction[0]] += correction[1]

    def map_chunks(self, rows: Rows, work: Callable[[Inputs], np.ndarray]) -> np.ndarray:
        """Apply `work` to the encoded rows, a chunk at a time on threads, and stack the results."""
        slices = self.slices(rows)
        results = map_in_order(lambda chunk: work(self.encode(rows[chunk])), slices)
        first = next(results)
        if len(slices) == 1:
            return first
        stacked = np.empty((len(rows), *first.shape[1:]), first.dtype)
        stacked[slices[0]] = first
        for chunk, result in zip(slices[1:], results, strict=True):
            stacked[chunk] = result
        return stacked

    def slices(self, rows: Rows, views: int = 1) -> list[slice]:
        most = max(_CHUNK_SCORES // (len(self.parameters.labels) * views), 64)
        return even_slices(len(rows), min(self.chunk_rows(rows, 0), most))

    def chunk_rows(self, rows: Rows, classes: int) -> int:
        settings = self.settings
        limits = filter(None, (part.encoder.most_chunk_rows for part in settings.parts))
        return min([settings.schema.chunk_rows(rows, classes, settings.workload), *limits])

    def encode(self, rows: Rows) -> Inputs:
        return self.encode_batch(Batch(self.settings.schema, rows))

    def encode_batch(self, batch: Batch) -> Inputs:
        parts = self.settings.parts
        return self.map_parts(lambda part: parts[part].encoder.encode(batch))

    def map_parts[Result](self, work: Callable[[int], Result]) -> list[Result]:
        """Call `work` with each part's position. Parts know columns by position, so errors get the names here."""
        results: list[Result] = []
        try:
            for part in range(len(self._tallies)):
                results.append(work(part))
        except ColumnError as error:
            encoder = self.settings.parts[len(results)].encoder
            raise error.named(encoder.feature_name(self.settings.schema, error.column)) from None
        return results

    def _chunks(self, batches: Iterable[Examples]) -> Iterable[Examples]:
        chunks = chain.from_iterable(map(self._cut, batches))
        return list(chunks) if isinstance(batches, list) else chunks

    def _cut(self, batch: Examples) -> list[Examples]:
        count = len(batch.codes)
        if count < 2:
            return [batch] * count
        most = self.chunk_rows(batch.rows, len(batch.labels))
        return [batch] if count <= most else list(map(batch.cut, even_slices(count, most)))

    def _count_chunk(self, chunk: Examples) -> BatchStats:
        return self.count(self.encode(chunk.rows), *chunk[1:])

    def _relabel(self, labels: list[Label]) -> None:
        if labels != self.labels:
            places = places_in(labels, self.labels)
            for tally in self._tallies:
                tally.renumber(places, len(labels))
            self.labels = labels
            self.class_weights = renumbered(self.class_weights, places, len(labels))


def label_array(labels: list[Label]) -> np.ndarray:
    array = np.array(labels)
    return array if array.tolist() == labels else np.array(labels, object)  # NumPy drops trailing NULs
