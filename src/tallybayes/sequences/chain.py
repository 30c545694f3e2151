"""Inference on a chain of labels: Viterbi, forward-backward and filtering (Rabiner, 1989).

A path's score is the sum of its rows' scores and of its links. `links` is square, with one more line than there
are classes: `links[i, j]` scores class j after class i, the last row scores starts, and the last column ends.
Sequence s is the rows from `bounds[s]` up to `bounds[s + 1]`.
"""

import itertools
import math
from collections.abc import Callable

import numpy as np

from tallybayes.kernels import kernel, summing_kernel
from tallybayes.parallel import map_in_order

# No link is less likely than this, relative to the best, so that a product of two stays above underflow.
_LOWEST_LINK = -200.0
_CHUNK_STEPS = 1 << 21  # rows × classes², for one thread


def best_path(scores: np.ndarray, bounds: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Return each row's class on the likeliest path of its sequence."""
    path = np.empty(len(scores), np.int64)

    def work(rows: slice, within: np.ndarray) -> None:
        chunk = scores[rows]
        _viterbi(chunk.size * len(links), chunk, within, links, np.empty(chunk.shape), path[rows])

    _each_chunk(work, bounds, len(links))
    return path


def marginals(scores: np.ndarray, bounds: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Return p(class | the whole sequence) for each row."""
    result = np.empty(scores.shape)
    factors = _factors(links)

    def work(rows: slice, within: np.ndarray) -> None:
        emissions = _emissions(scores[rows])
        steps = emissions.size * len(links)
        _forward(steps, emissions, within, factors, factors[-1, :-1].copy(), result[rows])
        _backward(steps, emissions, within, factors, result[rows])

    _each_chunk(work, bounds, len(links))
    return result


def filtered(
    scores: np.ndarray, bounds: np.ndarray, links: np.ndarray, before: np.ndarray | None = None
) -> np.ndarray:
    """Return p(class | the sequence so far). The first sequence goes on from the probabilities `before`."""
    result = np.empty(scores.shape)
    factors = _factors(links)
    initial = factors[-1, :-1].copy() if before is None else before @ factors[:-1, :-1]
    _forward(scores.size * len(links), _emissions(scores), bounds, factors, initial, result)
    return result


def context(scores: np.ndarray, bounds: np.ndarray, links: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return what the rows before each row say of its classes, and what those after it say.

    Added to `scores`, the two give the log-marginals, give or take a constant for each row. They are always finite.
    """
    reversed_bounds = bounds[-1] - bounds[::-1]
    after = _from_before(np.ascontiguousarray(scores[::-1]), reversed_bounds, np.ascontiguousarray(links.T))
    return _from_before(scores, bounds, links), after[::-1]


def _from_before(scores: np.ndarray, bounds: np.ndarray, links: np.ndarray) -> np.ndarray:
    factors = _factors(links)
    reached = np.roll(filtered(scores, bounds, links), 1, axis=0) @ factors[:-1, :-1]
    reached[bounds[:-1]] = factors[-1, :-1]
    return np.log(reached)


def _factors(links: np.ndarray) -> np.ndarray:
    return np.exp(np.maximum(links - links.max(), _LOWEST_LINK))


def _emissions(scores: np.ndarray) -> np.ndarray:
    """Return exp(scores), scaled so that each row's largest is 1."""
    emissions = np.empty(scores.shape)
    _shift(scores.size, scores, emissions)
    return np.exp(emissions, out=emissions)


def _each_chunk(work: Callable[[slice, np.ndarray], None], bounds: np.ndarray, size: int) -> None:
    """Call `work` on threads, with the rows of some whole sequences and their bounds among those rows."""
    every = np.arange(0, bounds[-1], max(_CHUNK_STEPS // size**2, 1))
    cuts = np.unique(np.append(bounds.searchsorted(every), len(bounds) - 1)).tolist()
    chunks = [bounds[first : last + 1] for first, last in itertools.pairwise(cuts)]
    list(map_in_order(lambda chunk: work(slice(chunk[0], chunk[-1]), chunk - chunk[0]), chunks))


@kernel
def _shift(scores: np.ndarray, shifted: np.ndarray) -> None:
    for row in range(len(scores)):
        top = -math.inf
        for label in range(scores.shape[1]):
            top = max(top, scores[row, label])
        for label in range(scores.shape[1]):
            delta = scores[row, label] - top
            # Subnormal numbers are slow, and no two links make up for so much.
            shifted[row, label] = delta if delta > -480.0 else -math.inf


@kernel
def _viterbi(
    scores: np.ndarray, bounds: np.ndarray, links: np.ndarray, best: np.ndarray, path: np.ndarray
) -> None:
    classes = scores.shape[1]
    reached = np.empty(classes)
    for sequence in range(len(bounds) - 1):
        first = bounds[sequence]
        last = bounds[sequence + 1] - 1
        for label in range(classes):
            reached[label] = links[classes, label]
        for row in range(first, last + 1):
            top = -math.inf
            for label in range(classes):
                best[row, label] = score = reached[label] + scores[row, label]
                top = score if score > top else top
                reached[label] = -math.inf
            # Only the best scores are kept, which vectorises. The way back finds where each came from.
            for source in range(classes):
                # Taking the top away keeps one wild row from swamping the digits of all that follow.
                best[row, source] = score = best[row, source] - top
                for label in range(classes):
                    tried = score + links[source, label]
                    reached[label] = tried if tried > reached[label] else reached[label]
        following = classes
        for row in range(last, first - 1, -1):
            top = -math.inf
            winner = 0
            for label in range(classes):
                score = best[row, label] + links[label, following]
                winner = label if score > top else winner
                top = score if score > top else top
            path[row] = following = winner


@summing_kernel
def _forward(
    emissions: np.ndarray,
    bounds: np.ndarray,
    factors: np.ndarray,
    initial: np.ndarray,
    result: np.ndarray,
) -> None:
    classes = emissions.shape[1]
    reached = np.empty(classes)
    for sequence in range(len(bounds) - 1):
        for label in range(classes):
            reached[label] = factors[classes, label] if sequence else initial[label]
        for row in range(bounds[sequence], bounds[sequence + 1]):
            total = 0.0
            for label in range(classes):
                result[row, label] = joint = reached[label] * emissions[row, label]
                total += joint
                reached[label] = 0.0
            scale = 1.0 / total
            for source in range(classes):
                result[row, source] = share = result[row, source] * scale
                for label in range(classes):
                    reached[label] += share * factors[source, label]


@summing_kernel
def _backward(emissions: np.ndarray, bounds: np.ndarray, factors: np.ndarray, result: np.ndarray) -> None:
    """Turn filtered probabilities into marginals."""
    classes = emissions.shape[1]
    future = np.empty(classes)
    ahead = np.empty(classes)
    for sequence in range(len(bounds) - 1):
        last = bounds[sequence + 1] - 1
        for label in range(classes):
            future[label] = factors[label, classes]
        for row in range(last, bounds[sequence] - 1, -1):
            total = 0.0
            mass = 0.0
            for label in range(classes):
                total += result[row, label] * future[label]
                mass += emissions[row, label] * future[label]
            scale = 1.0 / total
            rescale = 1.0 / mass
            for label in range(classes):
                result[row, label] *= future[label] * scale
                ahead[label] = emissions[row, label] * future[label] * rescale
            for source in range(classes):
                reach = 0.0
                for label in range(classes):
                    reach += factors[source, label] * ahead[label]
                future[source] = reach
