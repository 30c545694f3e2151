"""The unlabelled rows most worth labelling: those that the model doubts, and that are unlike one another."""

import heapq
from collections.abc import Iterable
from numbers import Integral
from typing import NamedTuple

import numpy as np

from tallybayes.classifier.core import Classifier, Inputs
from tallybayes.data.rows import Rows, concatenate, take
from tallybayes.data.schema import Batch
from tallybayes.encoders.fingerprints import FingerprintEncoder
from tallybayes.errors import TallyBayesError
from tallybayes.models import bayes
from tallybayes.parallel import map_in_order
from tallybayes.tuning.repeats import signatures_of

MAX_SUGGESTIONS = 10_000
_CANDIDATES = 10  # for each suggestion, within these bounds
_FEWEST_CANDIDATES = 500
_MOST_CANDIDATES = 5000
_LEAST_DOUBT = 1e-12


class _Candidates(NamedTuple):
    rows: Rows
    positions: np.ndarray
    fingerprints: np.ndarray
    doubts: np.ndarray

    def take(self, chosen: np.ndarray) -> _Candidates:
        return _Candidates(*(take(field, chosen) for field in self))


def suggest(classifier: Classifier, batches: Iterable[Rows], count: int) -> np.ndarray:
    """Return the positions, among all the batches' rows, of up to `count` rows, the most useful first.

    One pass keeps the most doubtful rows, but for empty ones, copies and those that are learnt already. Of these,
    each choice is the row that resembles the most doubt which no earlier choice resembles.
    """
    if isinstance(count, bool) or not isinstance(count, Integral) or not 0 < count <= MAX_SUGGESTIONS:
        raise TallyBayesError(f"n must be a whole number from 1 to {MAX_SUGGESTIONS:,}, not {count!r}")
    if len(classifier.parameters.labels) < 2:
        raise TallyBayesError("a model of one class has no doubts: learn a row of another class first")
    most = max(min(_CANDIDATES * count, _MOST_CANDIDATES), _FEWEST_CANDIDATES, 2 * count)
    chunks = (rows[chunk] for rows in batches if len(rows) for chunk in classifier.slices(rows))
    kept: _Candidates | None = None
    start = 0
    for chunk in map_in_order(lambda rows: _judged(classifier, rows), chunks):
        fresh = chunk._replace(positions=chunk.positions + start).take((chunk.doubts > 0).nonzero()[0])
        start += len(chunk.rows)
        if len(fresh.rows):
            kept = _best(
                classifier,
                _Candidates(*map(concatenate, zip(kept, fresh, strict=True))) if kept else fresh,
                most,
            )
    return kept.positions[_covering(classifier, kept, count)] if kept else np.zeros(0, np.int64)


def _judged(classifier: Classifier, rows: Rows) -> _Candidates:
    """Give each row its doubt: the odds of its second class against its first, and more if those have few rows."""
    batch = Batch(classifier.settings.schema, rows)
    inputs = classifier.encode_batch(batch)
    logs = classifier.score_encoded(inputs, bayes.Output.LOG_PROBABILITY)
    pairs = np.argpartition(logs, -2, axis=1)[:, -2:]
    second, first = np.take_along_axis(logs, pairs, axis=1).T
    scarcity = (1 / (classifier.class_weights[pairs] + 1)).mean(axis=1)
    doubts = np.maximum(
        np.exp(second - first) * np.sqrt(scarcity), _LEAST_DOUBT / (1 + first - second) + 1e-300
    )
    fingerprints = FingerprintEncoder.of(batch.schema).encode(batch)
    doubts[fingerprints == 0] = 0.0
    doubts[_learnt(classifier, inputs)] = 0.0
    return _Candidates(rows, np.arange(len(rows)), fingerprints, doubts)


def _learnt(classifier: Classifier, inputs: Inputs) -> np.ndarray:
    """Return the rows that the model has learnt, which are those whose scores a part would correct."""

    def even(rows: np.ndarray) -> np.ndarray:
        return np.zeros((len(rows), len(classifier.labels)))

    scorers = classifier.parameters.scorers
    corrections = (scorer.correction(x, even, None) for scorer, x in zip(scorers, inputs, strict=True))
    return np.concatenate([np.zeros(0, int), *(found[0] for found in corrections if found)])


def _best(classifier: Classifier, candidates: _Candidates, most: int) -> _Candidates:
    """Keep the most doubtful. Near-copies come last, so that one template can't crowd out all else."""
    order = np.lexsort((candidates.positions, -candidates.doubts))
    candidates = candidates.take(
        order[np.sort(np.unique(candidates.fingerprints[order], return_index=True)[1])]
    )
    if len(candidates.rows) <= most:
        return candidates
    signatures = np.ascontiguousarray(signatures_of(classifier, candidates.rows))
    is_near_copy = np.ones(len(signatures), bool)
    is_near_copy[np.unique(signatures.view(f"V{signatures.shape[1]}"), return_index=True)[1]] = False
    return candidates.take(is_near_copy.argsort(kind="stable")[:most])


def _covering(classifier: Classifier, candidates: _Candidates, count: int) -> list[int]:
    """Choose by greedy facility location. Rows are alike if they share words or cells, and also likely classes."""
    signatures = np.ascontiguousarray(signatures_of(classifier, candidates.rows).T)
    roots = np.sqrt(classifier.predict_scores(candidates.rows, bayes.Output.PROBABILITY), dtype=np.float32)
    covered = np.zeros(len(roots))

    def likeness(row: int) -> np.ndarray:
        shared = (signatures == signatures[:, row, None]).sum(axis=0, dtype=np.uint16) / len(signatures)
        return np.minimum(shared * np.square(roots @ roots[row]), 1.0)

    def loss(row: int) -> tuple[float, int]:
        return -float(np.maximum(likeness(row) - covered, 0.0) @ candidates.doubts) * (1 - covered[row]), row

    # A row's worth only falls as others are chosen, so most need no second look.
    queue = sorted(map(loss, range(len(roots))))
    chosen: list[int] = []
    while queue and len(chosen) < count:
        current = loss(heapq.heappop(queue)[1])
        if queue and current > queue[0]:
            heapq.heappush(queue, current)
        else:
            chosen.append(current[1])
            np.maximum(covered, likeness(current[1]), out=covered)
    return chosen
