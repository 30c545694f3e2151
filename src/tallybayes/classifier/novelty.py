"""Flagging rows that are less typical than nearly all of the left-out training rows."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from numbers import Real

import numpy as np

from tallybayes.classifier.core import Classifier, Inputs, Probe
from tallybayes.classifier.density import decode, require_density
from tallybayes.classifier.typicality import MOST_SCORES, Typicality
from tallybayes.data.examples import Examples, places_in
from tallybayes.data.rows import Rows
from tallybayes.data.schema import DATE, TEXT
from tallybayes.errors import TallyBayesError
from tallybayes.models import bayes
from tallybayes.models.base import LeftOut, draw_indices

NOVEL_RATE = 0.01  # of rows like the training ones, about this many are flagged
STALE_GROWTH = 1.25
_PROBE_ROWS = 1000
_MOST_APART = 16  # probes: small arrays that outlive their batches keep the allocator from reusing those
_FEWEST_TO_REPLACE = 100
_FEWEST_ROWS = 4  # to show how far rows stray; a smaller model flags nothing
_ENTROPY_WEIGHT = 1.5  # in deviations of the density: about as much as the entropy's own deviation


class Detector:
    """A classifier's test for novelty, which flags about `rate` of the rows that are like its own."""

    _classifier: Classifier
    _entropy_weight: float
    _threshold: float

    def __init__(self, classifier: Classifier, rate: float = NOVEL_RATE) -> None:
        require_density(classifier)
        if not isinstance(rate, Real) or not 0 < float(rate) < 1:
            raise TallyBayesError(f"the rate of novel rows must be between 0 and 1, not {rate!r:.40}")
        score_probes(classifier)
        self._classifier = classifier
        self._entropy_weight = 0.0
        settings = classifier.settings
        typicality = settings.typicality
        threshold = typicality.threshold(rate) if typicality else None
        if typicality and max(len(typicality), classifier.class_weights.sum()) < _FEWEST_ROWS:
            threshold = None
        elif typicality and threshold is not None:
            self._entropy_weight = typicality.entropy_weight
        elif settings.novelty_threshold is not None and rate == NOVEL_RATE:
            threshold = settings.novelty_threshold
        else:
            drawn = _from_draws(classifier)
            threshold = drawn.threshold(rate) if drawn else None
        self._threshold = -math.inf if threshold is None else threshold

    def flags(self, rows: Rows) -> np.ndarray:
        """Return whether each prepared row is novel. An empty one is not."""
        classifier = self._classifier

        def score(inputs: Inputs) -> np.ndarray:
            scores = _mean_log_density(classifier, inputs, None)
            if self._entropy_weight:
                logs = bayes.posterior(
                    classifier.log_likelihoods(inputs),
                    bayes.log_shares(classifier.class_weights)[None],
                    classifier.parameters.biases,
                    bayes.Output.LOG_PROBABILITY,
                )
                scores -= self._entropy_weight * _entropy(logs)
            return scores

        return classifier.map_chunks(_without_dates(classifier, rows), score) < self._threshold


def mean_log_densities(classifier: Classifier, rows: Rows, left_out: LeftOut | None = None) -> np.ndarray:
    """Return log p(x) for each word or cell but the dates, so that long and short rows compare. NaN if empty."""
    rows = _without_dates(classifier, rows)
    densities = [np.zeros(0)]
    for chunk in classifier.slices(rows) if len(rows) else ():
        taken = left_out and LeftOut(left_out.labels[chunk], left_out.weights[chunk])
        densities.append(_mean_log_density(classifier, classifier.encode(rows[chunk]), taken))
    return np.concatenate(densities)


def blend_typicality(classifier: Classifier, densities: np.ndarray, logs: np.ndarray) -> Typicality | None:
    """Summarise left-out rows by their densities and a blend's log-probabilities.

    An off-topic text of everyday words is likely enough, but fits no class. So for text, doubt counts too.
    """
    known = densities[np.isfinite(densities)]
    weight = 0.0
    if classifier.settings.schema.input == TEXT and len(known):
        weight = _ENTROPY_WEIGHT * float(known.std())
    return Typicality.of(densities - weight * _entropy(logs), classifier.class_weights.sum(), weight)


def probing(classifier: Classifier, batches: Iterable[Examples], probes: list[Probe]) -> Iterator[Examples]:
    """Hand on batches that are about to be learnt, and add some evenly spaced rows of each to `probes`.

    Scoring them would slow every fit, so that waits until the model is asked about novelty, or is stored.
    """
    held = float(classifier.class_weights.sum())
    for batch in batches:
        rows = len(batch.codes)
        weight = float(batch.weights.sum())
        if rows and classifier.settings.is_density:
            unit = weight / rows
            count = min(_probed(held / unit + rows) - _probed(held / unit), rows, _PROBE_ROWS)
            if count > _FEWEST_TO_REPLACE:  # of very wide rows, fewer
                count = min(count, max(4 * classifier.chunk_rows(batch.rows, 0), 2 * _FEWEST_TO_REPLACE))
            if count:
                positions = np.linspace(0, rows, count, endpoint=False).astype(np.int64)
                probes.append(Probe(batch.take(positions), weight))
                if len(probes) % _MOST_APART == 0:
                    probes[:] = _joined(probes)
        held += weight
        yield batch


def score_probes(classifier: Classifier) -> None:
    """Turn the rows that were set aside into left-out scores, and let go of them."""
    probes = classifier.probes
    classifier.probes = []
    settings = classifier.settings
    typicality = settings.typicality
    held = float(classifier.class_weights.sum())
    # A tuner's scores are better, since it keeps repeats together.
    if not probes or (settings.is_blend and typicality and typicality.is_fresh(held, STALE_GROWTH)):
        return
    try:
        scores = np.concatenate([_left_out(classifier, probe.examples) for probe in _joined(probes)])
    except TallyBayesError:  # the model can't score yet, as when it has fewer classes than priors
        return
    is_all = sum(probe.weight for probe in probes) > 0.9 * held
    if typicality and not is_all and not typicality.entropy_weight:
        typicality = typicality.extended(scores, held)
    elif is_all or not typicality or len(scores) >= _FEWEST_TO_REPLACE:
        typicality = Typicality.of(scores, held)
    classifier.settings = replace(settings, typicality=typicality)


def _joined(probes: list[Probe]) -> list[Probe]:
    """Return the newest rows that can be of use, in one probe for each run of one type of container."""
    joined = []
    room = MOST_SCORES
    for _, run in itertools.groupby(reversed(probes), lambda probe: type(probe.examples.rows)):
        pieces, weights = zip(*run, strict=True)
        examples = Examples.joined(pieces[::-1])
        joined.append(Probe(examples.take(np.arange(len(examples.codes))[-room:]), sum(weights)))
        if (room := room - len(examples.codes)) <= 0:
            break
    return joined[::-1]


def _probed(rows: float) -> int:
    """Return how many of a stream's first `rows` are set aside: at first all, then ever fewer."""
    return round(rows if rows < _PROBE_ROWS else _PROBE_ROWS * (1 + math.log(rows / _PROBE_ROWS)))


def _left_out(classifier: Classifier, examples: Examples) -> np.ndarray:
    labels = places_in(classifier.labels, examples.labels)[examples.codes]
    # A class's only row is far from the other classes, so it serves only if there is no better.
    judged = (~_is_emptied(classifier, LeftOut(labels, examples.weights))).nonzero()[0]
    if not len(judged) and np.count_nonzero(classifier.class_weights) > 1:
        judged = np.arange(len(labels))
    left_out = LeftOut(labels[judged], examples.weights[judged])
    return mean_log_densities(classifier, examples.take(judged).rows, left_out)


def _is_emptied(classifier: Classifier, left_out: LeftOut) -> np.ndarray:
    return left_out.weights >= (1 - 1e-9) * classifier.class_weights[left_out.labels]


def _mean_log_density(classifier: Classifier, inputs: Inputs, left_out: LeftOut | None) -> np.ndarray:
    scorers = classifier.parameters.scorers

    def factor(part: int) -> tuple[np.ndarray, np.ndarray] | None:
        if left_out is None:
            return scorers[part].log_density(inputs[part])
        return scorers[part].left_out_log_density(inputs[part], left_out)

    factors = list(filter(None, classifier.map_parts(factor)))
    if not factors:
        return np.full(len(classifier.log_likelihoods(inputs)), np.nan)
    joint = sum(density for density, _ in factors) + bayes.log_shares(classifier.class_weights)[None]
    if left_out is not None:
        emptied = _is_emptied(classifier, left_out).nonzero()[0]
        joint[emptied, left_out.labels[emptied]] = -1e300
    items = sum(count for _, count in factors)
    return bayes.log_sum(joint) / np.where(items > 0, items, np.nan)


def _without_dates(classifier: Classifier, rows: Rows) -> Rows:
    """Blank a table's dates, since every new row is later than the learnt ones."""
    for name in [name for name, kind in classifier.settings.schema.kinds.items() if kind == DATE]:
        import pyarrow as pa

        blank = pa.nulls(len(rows), rows[name].type)
        rows = rows.set_column(rows.column_names.index(name), name, blank)
    return rows


def _entropy(logs: np.ndarray) -> np.ndarray:
    logs = np.maximum(logs, -100.0)
    return -(np.exp(logs) * logs).sum(axis=1)


def _from_draws(classifier: Classifier) -> Typicality | None:
    """Let the model's own draws stand in for left-out rows, of which it has too few."""
    rng = np.random.default_rng(0)
    labels = draw_indices(classifier.class_weights, MOST_SCORES, rng)
    draws = [scorer.draw_unseen(labels, rng) for scorer in classifier.parameters.scorers]
    rows = classifier.settings.schema.prepare(decode(classifier, draws))
    return Typicality.of(mean_log_densities(classifier, rows), 0.0)
