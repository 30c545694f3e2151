"""The multi-label model: one classifier with a class for each label, and one that holds every row once."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from tallybayes.analysis.explain import explained_slices, explanations
from tallybayes.analysis.explanation import Explanation
from tallybayes.analysis.results import ModelSummary
from tallybayes.analysis.summary import summary
from tallybayes.classifier import storage
from tallybayes.classifier.core import BatchStats, Classifier, Inputs
from tallybayes.classifier.density import class_place
from tallybayes.classifier.settings import Settings
from tallybayes.classifier.shares import checked_share
from tallybayes.data.examples import Examples, Label
from tallybayes.data.rows import Rows, even_slices, take
from tallybayes.data.schema import Batch
from tallybayes.encoders.contributions import Cells
from tallybayes.encoders.fingerprints import FINGERPRINTS
from tallybayes.errors import NotHeldError, TallyBayesError
from tallybayes.multilabel.pairs import Pairs
from tallybayes.multilabel.ratios import Ratios, has_keywords, ratios_of
from tallybayes.multilabel.sets import memberships, set_keys, sets_of
from tallybayes.parallel import map_in_order
from tallybayes.records import from_plain, require, stored, to_plain
from tallybayes.tally.arithmetic import Commit, remainder

OTHER_LABELS = "(the row's best label)"
_EVERY_ROW: list[Label] = ["rows"]  # the total's one class


@stored("label_estimate")
class LabelEstimate(NamedTuple):
    """A multi-label blend's quality on left-out rows.

    Attributes
    ----------
    micro_f1, macro_f1 : float
        F1 over all (row, label) pairs, and the mean F1 of the labels that those rows had.
    rows : int
        How many rows were scored.

    Examples
    --------
    >>> LabelEstimate(micro_f1=0.9, macro_f1=0.6, rows=400).micro_f1
    0.9
    """

    micro_f1: float
    macro_f1: float
    rows: int


@stored("label_settings")
@dataclass(frozen=True)
class LabelSettings:
    """How ratios become probabilities and labels, beside the classifier's own weights and biases.

    With s a label's blended ratio, bias and weighted prior log-odds, its log-odds are
    `s + competition × the row's highest s + intercept`. The defaults are Bayes' rule.
    """

    keyword_weights: tuple[float, ...] = ()  # one for each part of terms, once tuned
    prior_weight: float = 1.0
    competition: float = 0.0
    intercept: float = 0.0
    threshold: float = 0.0  # the log-odds that a label must reach, plus
    threshold_slope: float = 0.0  # this times its prior log-odds, so that rare labels may need less
    estimate: LabelEstimate | None = None
    separator: str = "|"  # between the labels in a cell of a data file

    def validate(self) -> None:
        require(self.separator, "the label separator is empty")


class SetStats(NamedTuple):
    """What some rows add to a multi-label model."""

    by_label: BatchStats
    total: BatchStats
    bare: float  # the weight of the rows that have no label


class MultiLabelModel:
    kind = "multi-label"

    def __init__(self, counting: Settings, settings: LabelSettings) -> None:
        self.classifier = Classifier(counting)  # a row is in it once for each of its labels
        self.total = Classifier(_for_total(counting))
        self.bare = 0.0
        self.settings = settings
        self.backlog: Pairs | None = None  # scores that wait until there are enough to retune on
        self._ratios: list[Ratios | None] | None = None

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_ratios": None}

    @property
    def labels(self) -> list[Label]:
        return self.classifier.labels

    @property
    def rows(self) -> float:
        return float(self.total.class_weights.sum())

    @property
    def estimate(self) -> LabelEstimate | None:
        """The blend's quality on left-out rows, unless the model has grown or shrunk much since."""
        return (
            self.settings.estimate
            if 2 / 3 < (self.classifier.settings.tuned_on or 0) / (self.rows or 1) < 1.5
            else None
        )

    def blank(self) -> MultiLabelModel:
        """Return a model with the same settings and no rows, which keeps its weights."""
        return MultiLabelModel(self.classifier.settings.frozen(), replace(self.settings, estimate=None))

    def copy(self) -> MultiLabelModel:
        copy = MultiLabelModel(self.classifier.settings, self.settings)
        copy.add(self.stats())
        return copy

    # Adding and subtracting

    def count_batches(self, batches: Iterable[Examples]) -> SetStats:
        chunks = self._chunks(batches)
        if isinstance(chunks, list) and len(chunks) == 1:
            return self._count(chunks[0])
        return MultiLabelModel(self.classifier.settings, self.settings).add_batches(chunks).stats()

    def add_batches(self, batches: Iterable[Examples], max_bytes: int | None = None) -> MultiLabelModel:
        """Learn chunk by chunk, so that a fault leaves some learnt."""
        for stats in map_in_order(self._count, self._chunks(batches)):
            self.add(stats)
            self.classifier.check_size(max_bytes)
        return self

    def stats(self) -> SetStats:
        return SetStats(self.classifier.stats(), self.total.stats(), self.bare)

    def add(self, stats: SetStats, labels: Sequence[Label] = ()) -> None:
        """`labels` are declared from now on."""
        self.classifier.add(stats.by_label, labels)
        self.total.add(stats.total)
        self.bare += stats.bare
        self._ratios = None

    def prepare_subtraction(self, stats: SetStats) -> Commit:
        """Raise if the rows can't have been learnt. Nothing changes until the result is called."""
        commits = [
            self.classifier.prepare_subtraction(stats.by_label),
            self.total.prepare_subtraction(stats.total),
        ]
        bare = float(remainder(np.array([self.bare]), np.array([stats.bare]))[0])
        weights = self.classifier.class_weights - stats.by_label.numbered_as(self.labels).weights
        if weights.max(initial=0.0) + bare > self.rows * (1 + 1e-9) - stats.total.weights.sum():
            raise NotHeldError("cannot forget rows without all the labels that they were learnt with")

        def commit() -> None:
            for commit_one in commits:
                commit_one()
            self.bare = bare
            self._ratios = None

        return commit

    def rescore(self, counting: Settings) -> None:
        """Take other scoring settings."""
        self.classifier.rescore(counting)
        self.total.rescore(_for_total(counting))
        self._ratios = None

    def _chunks(self, batches: Iterable[Examples]) -> Iterable[Examples]:
        def cut(batch: Examples) -> list[Examples]:
            count = len(batch.codes)
            return (
                list(map(batch.cut, even_slices(count, self.total.chunk_rows(batch.rows, 1))))
                if count
                else []
            )

        chunks = chain.from_iterable(map(cut, batches))
        return list(chunks) if isinstance(batches, list) else chunks

    def _count(self, chunk: Examples) -> SetStats:
        inputs = self.total.encode(chunk.rows)
        labels, rows, codes = memberships(chunk)
        by_label = self.classifier.blank().stats()
        if labels:
            by_label = self.classifier.count(
                [take(x, rows) for x in inputs], labels, codes, chunk.weights[rows]
            )
        for at, part in enumerate(self.total.settings.parts):
            if part.encoder.gives == FINGERPRINTS:  # so that a row can be forgotten only with all its labels
                inputs[at] = inputs[at] ^ set_keys(sets_of(chunk))[chunk.codes]
        total = self.total.count(inputs, _EVERY_ROW, np.zeros(len(chunk.codes), np.int32), chunk.weights)
        return SetStats(
            by_label, total, float(chunk.weights[np.bincount(rows, minlength=len(chunk.codes)) == 0].sum())
        )

    # Scoring

    @property
    def ratios(self) -> list[Ratios | None]:
        """Each part's ratios, or None if it has no view."""
        if (ratios := self._ratios) is None:  # threads that race here derive the same
            classifier = self.classifier
            if not classifier.class_weights.any():
                raise TallyBayesError("the model holds no labelled rows: it must learn some first")
            keyword_weights = iter(self.settings.keyword_weights)
            ratios = []
            for part, by_label, total in zip(
                classifier.settings.parts, classifier.tallies, self.total.tallies, strict=True
            ):
                weight = next(keyword_weights, 0.0) if has_keywords(part, by_label) else 0.0
                given = weight if classifier.settings.is_blend else None
                ratios.append(
                    ratios_of(part, by_label, total, len(self.labels), given) if part.weights else None
                )
            self._ratios = ratios
        return ratios

    @property
    def keyword_views(self) -> np.ndarray:
        """Whether each view of a blend's `view_ratios` is a keyword's, and so none of the classifier's own."""
        parts = zip(self.classifier.settings.parts, self.classifier.tallies, strict=True)
        marks = [
            [False] * len(part.weights) + ([True] if has_keywords(part, tally) else [])
            for part, tally in parts
        ]
        return np.array(list(chain.from_iterable(marks)))

    @property
    def prior_log_odds(self) -> np.ndarray:
        """Each label's log-odds before a row is seen. Those of a label that every row has are finite too."""
        options = self.classifier.settings.options
        if not options.fit_prior:
            return np.zeros(len(self.labels))
        having = self.classifier.class_weights + options.prior_alpha
        lacking = self.rows - self.classifier.class_weights + options.prior_alpha
        least = 1e-6 * self.rows
        return np.log(np.where(having > 0, having, least)) - np.log(np.maximum(lacking, least))

    def view_ratios(self, rows: Rows) -> np.ndarray:
        """Return every view's ratios for prepared rows: rows × views × labels."""
        return np.concatenate(self._map_ratios(self.total.encode(rows), "by_view"), axis=1)

    def log_odds(self, rows: Rows) -> np.ndarray:
        """Return each label's log-odds for prepared rows: rows × labels."""
        return np.concatenate(list(self.map_log_odds(rows, lambda _, log_odds: log_odds)))

    def map_log_odds[Result](
        self, rows: Rows, work: Callable[[slice, np.ndarray], Result]
    ) -> Iterator[Result]:
        """Apply `work` to a chunk of rows and its log-odds at a time, so that rows × labels is never held whole."""
        _ = self.ratios
        return map_in_order(
            lambda chunk: work(chunk, self._log_odds(self.total.encode(rows[chunk]))[0]), self.slices(rows)
        )

    def slices(self, rows: Rows, views: int = 1) -> list[slice]:
        """Cut rows into pieces of work whose scores take a bounded space."""
        most = max((1 << 20) // (max(len(self.labels), 1) * views), 256)
        return even_slices(len(rows), min(self.total.chunk_rows(rows, 0), most) if len(rows) > 1 else 1)

    def thresholds(self, given: float | Mapping[Label, float] | None = None) -> np.ndarray:
        """Return the log-odds that each label must reach, with any probabilities that are `given` for them."""
        thresholds = self.settings.threshold + self.settings.threshold_slope * self.prior_log_odds
        if given is not None:
            for label, value in given.items() if isinstance(given, Mapping) else [(None, given)]:
                share = checked_share(value, "a threshold")
                place = slice(None) if label is None else class_place(self.classifier, label)
                thresholds[place] = (
                    math.log(share / (1 - share)) if 0 < share < 1 else math.inf * (share - 0.5)
                )
        return thresholds

    def choose(
        self, log_odds: np.ndarray, threshold: float | Mapping[Label, float] | None = None
    ) -> np.ndarray:
        """Return whether each row gets each label. A blend that has only seen rows with labels gives at least one."""
        thresholds = self.thresholds(threshold)
        chosen = log_odds > thresholds
        if (
            self.classifier.settings.is_blend
            and not self.bare
            and (threshold is None or isinstance(threshold, Mapping))
        ):
            is_free = thresholds == self.thresholds()
            rows = (~chosen.any(axis=1) & is_free.any()).nonzero()[0]
            chosen[rows, np.where(is_free, log_odds[rows], -np.inf).argmax(axis=1)] = True
        return chosen

    def label_lists(self, chosen: np.ndarray) -> list[list[Label]]:
        """Return each row's chosen labels, in the order of `labels`."""
        rows, places = chosen.nonzero()
        names = list(map(self.labels.__getitem__, places.tolist()))
        bounds = rows.searchsorted(np.arange(len(chosen) + 1)).tolist()
        return [names[bounds[row] : bounds[row + 1]] for row in range(len(chosen))]

    def explain(self, rows: Rows, label: Label | None = None) -> list[Explanation]:
        """Explain each row's log-odds of one label, by default its likeliest, against not having it."""
        place = None if label is None else class_place(self.classifier, label)
        return [each for chunk in explained_slices(rows) for each in self._explain(rows[chunk], place)]

    def _explain(self, rows: Rows, place: int | None) -> list[Explanation]:
        classifier = self.classifier
        batch = Batch(classifier.settings.schema, rows, to_explain=True)
        inputs = classifier.encode_batch(batch)
        log_odds, competition = self._log_odds(inputs)
        places = log_odds.argmax(axis=1) if place is None else np.full(len(rows), place)
        parts = zip(classifier.settings.parts, self.ratios, inputs, strict=True)
        by_part = [
            part.encoder.attribute(batch, ratios.contributions(x, places))
            for part, ratios, x in parts
            if ratios
        ]
        by_part.append(
            Cells.of([[(OTHER_LABELS, amount)] if amount else [] for amount in competition.tolist()])
        )
        labels = [self.labels[place] for place in places.tolist()]
        return explanations(
            classifier,
            batch,
            by_part,
            [(label, f"not {label}") for label in labels],
            probabilities(log_odds[np.arange(len(rows)), places]),
            (self._offsets + self.settings.intercept)[places],
        )

    @property
    def _offsets(self) -> np.ndarray:
        biases = dict(self.classifier.settings.biases)
        offsets = self.settings.prior_weight * self.prior_log_odds + [
            biases.get(label, 0.0) for label in self.labels
        ]
        return np.where(self.classifier.class_weights > 0, offsets, -np.inf)

    def _log_odds(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        """Return the log-odds, and each row's share of them that is owed to its best label."""
        scores = sum(self._map_ratios(inputs, "blended"), self._offsets)
        # With no rest to compare it with, a label that every row has is simply certain.
        is_universal = self.classifier.class_weights >= self.rows
        competition = self.settings.competition * scores.max(axis=1, where=~is_universal, initial=-1e3)
        scores += (competition + self.settings.intercept)[:, None]
        scores[:, is_universal] = np.inf
        return scores, competition

    def _map_ratios(self, inputs: Inputs, method: str) -> list[np.ndarray]:
        ratios = self.ratios
        results: list[Any] = self.total.map_parts(
            lambda part: ratios[part] and getattr(ratios[part], method)(inputs[part])
        )
        return [result for result in results if result is not None]

    # Describing and storing

    def summary(self) -> ModelSummary:
        """Return the classifier's summary, with the rows counted once each."""
        thresholds = probabilities(self.thresholds()).tolist() if self.rows else []
        return summary(self.classifier) | {
            "rows": int(self.rows) if self.rows.is_integer() else self.rows,
            "multi_label": {
                "separator": self.settings.separator,
                "rows_without_labels": int(self.bare) if self.bare.is_integer() else self.bare,
                "thresholds": dict(zip(map(str, self.labels), thresholds, strict=False)),
                "estimate": self.estimate._asdict() if self.estimate else None,
            },
        }

    def contents(self) -> tuple[dict[str, object], dict[str, np.ndarray]]:
        """Return the header and the arrays that a file holds."""
        header = {}
        arrays: dict[str, np.ndarray] = {}
        for name, classifier in (("labels", self.classifier), ("total", self.total)):
            header[name], held = storage.contents(classifier)
            arrays |= storage.prefixed(f"{name}/", held)
        return header | {"sets": to_plain((self.settings, self.bare, self.backlog), arrays)}, arrays

    @classmethod
    def restore(cls, plain: dict[str, object], arrays: dict[str, np.ndarray]) -> MultiLabelModel:
        """Build a model from its `contents`, or raise ValueError."""
        classifier = storage.restore(plain["labels"], storage.section("labels/", arrays))
        total = storage.restore(plain["total"], storage.section("total/", arrays))
        settings, bare, backlog = from_plain(plain["sets"], tuple[LabelSettings, float, Pairs | None], arrays)
        counts_alike = not classifier.settings.counting_difference(total.settings)
        require(counts_alike and total.labels == _EVERY_ROW, "the labels and the total disagree")
        model = cls(classifier.settings, settings)
        model.classifier = classifier
        model.total = total
        model.bare = bare
        model.backlog = backlog
        most = max(classifier.class_weights.max(initial=0.0), bare)
        require(bare >= 0 and most <= model.rows * (1 + 1e-9), "a label has more rows than there are")
        views = len(model.keyword_views)
        require(not backlog or backlog.ratios.values.shape[1] == views, "the kept scores disagree")
        return model


def probabilities(log_odds: np.ndarray) -> np.ndarray:
    """Apply the logistic function."""
    return np.exp(-np.logaddexp(0.0, -log_odds))


def _for_total(counting: Settings) -> Settings:
    return replace(counting, declared=tuple(_EVERY_ROW), biases=())
