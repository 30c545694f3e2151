"""Fitting a blend: a weight for each view and a bias for each class, by log-loss on left-out scores."""

import itertools
from typing import NamedTuple

import numpy as np

MAX_FREE_WEIGHTS = 160  # Newton's method is quadratic in these; more views than this share weights
_L2_PENALTY = 2.0
_CAUTION = 400.0  # over the rows, more penalty: a few rows don't show what each view is worth
_LEAST_SPREAD = 0.05
_PROBE_CELLS = 1 << 16  # rows × classes that are enough to find a scale
_CONVERGED = 1e-4  # log-loss a row that a further step would gain
_MAX_STEPS = 40
_TILE_ROWS = 128  # transposed at a time, to stay in the processor's cache


class Blend(NamedTuple):
    weights: np.ndarray  # one a view
    biases: np.ndarray  # one a class
    by_row: np.ndarray  # rows × views: for each row, the weights that the other rows would have chosen


def fit_blend(
    scores: np.ndarray,
    labels: np.ndarray,
    row_weights: np.ndarray,
    log_priors: np.ndarray,
    defaults: np.ndarray,
    l2_penalty: np.ndarray | None = None,
    bias_penalty: float = 2.0,
) -> Blend:
    """Minimise the log-loss of `softmax(log_priors + biases + weights · scores)`.

    `scores` is rows × views × classes, and `log_priors` is one row or rows × classes. `row_weights` add up to
    the number of independent examples. No weight is negative: the difference of two views can show which class
    a row was left out of, and it doesn't last as the tally grows.

    Gaussian priors of precision `l2_penalty` and `bias_penalty` draw the weights to their defaults and the biases
    to zero. Without the former, the weights' prior is that of `weight_prior`.
    """
    rows, _, classes = scores.shape
    margins = _margins(scores, labels)
    offsets = np.ascontiguousarray(np.broadcast_to(log_priors, (rows, classes)).T, float)
    centre = defaults
    if l2_penalty is None:
        centre, l2_penalty = weight_prior(scores, labels, row_weights, log_priors, defaults)

    def fit(ties: np.ndarray | None) -> Blend:
        """`ties` is groups × views: 1 where a view takes the group's weight."""
        tied = margins if ties is None else np.tensordot(ties, margins, 1)
        means = centre if ties is None else ties @ centre / ties.sum(axis=1)
        penalties = np.append(
            l2_penalty if ties is None else ties @ l2_penalty, np.full(classes, bias_penalty)
        )
        problem = _Problem(tied, labels, row_weights, offsets)
        point, probabilities, hessian = _minimise(problem, np.append(means, np.zeros(classes)), penalties)
        point[np.abs(point) < 1e-9] = 0.0  # a view of no weight is never scored
        weights = point[:-classes]
        by_row = weights + problem.influences(probabilities, hessian, weights > 0)
        if ties is None:
            return Blend(weights, point[-classes:], by_row)
        return Blend(weights @ ties, point[-classes:], by_row @ ties)

    if len(margins) <= MAX_FREE_WEIGHTS:
        return fit(None)
    # Among hundreds of views some fit these rows by chance, so the rows can't judge a blend that ranks the views
    # by them. They judge one that only tells kinds of view apart, which is no better.
    by_kind = fit((np.unique(defaults)[:, None] == defaults).astype(float))
    return fit(_ties(margins, row_weights))._replace(by_row=by_kind.by_row)


def weight_prior(
    scores: np.ndarray,
    labels: np.ndarray,
    row_weights: np.ndarray,
    log_priors: np.ndarray,
    defaults: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the centre and precision of each weight's Gaussian prior, for the arguments of `fit_blend`.

    Defaults know the views' proportions better than their overall scale, so the centre is the defaults times
    the best scale. A view whose scores vary little needs a larger weight, and so gets more room.
    """
    rows, _, classes = scores.shape
    probe = slice(0, None, rows * classes // _PROBE_CELLS + 1)
    margins = _margins(scores[probe], labels[probe])
    offsets = np.ascontiguousarray(np.broadcast_to(log_priors, (rows, classes))[probe].T, float)
    blended = np.tensordot(defaults, margins, 1)
    examples = row_weights.sum()
    probe_weights = row_weights[probe] * examples / row_weights[probe].sum()
    problem = _Problem(blended[None], labels[probe], probe_weights, offsets)
    # Bisection on the slope, with a standard normal prior on the scale's logarithm.
    log_scale = -2.0
    for step in 4.0 * 0.5 ** np.arange(9):
        scale = np.exp(log_scale)
        _, probabilities = problem.loss(np.append(scale, np.zeros(classes)))
        slope = scale * (blended * probabilities).sum(axis=0) @ probe_weights + log_scale
        log_scale -= step * np.sign(slope)
    spreads = np.sqrt(np.minimum(margins.var(axis=1), 1e4).mean(axis=1))
    l2_penalty = (_L2_PENALTY + _CAUTION / examples) * np.maximum(spreads, _LEAST_SPREAD)
    return defaults * np.exp(log_scale), l2_penalty / np.exp(log_scale)


def _margins(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return views × classes × rows, relative to the true class, which makes the gradient a plain expectation."""
    rows, views, classes = scores.shape
    true_scores = scores[np.arange(rows), :, labels].T[:, None]
    margins = np.empty((views, classes, rows))
    for start in range(0, rows, _TILE_ROWS):
        tile = slice(start, start + _TILE_ROWS)
        np.subtract(scores[tile].transpose(1, 2, 0), true_scores[..., tile], margins[..., tile], dtype=float)
    return margins


def _ties(margins: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
    """Groups × views: 1 where a view belongs to a group of about equally telling ones."""
    ranks = (margins.mean(axis=1) @ row_weights).argsort(kind="stable").argsort()
    # Fine at the telling end, coarse in the long tail.
    groups = np.floor(np.sqrt(ranks / len(ranks)) * MAX_FREE_WEIGHTS / 2)
    return (np.unique(groups)[:, None] == groups).astype(float)


class _Problem:
    """The log-loss and its derivatives, at a point made of the weights and then the biases."""

    def __init__(
        self, margins: np.ndarray, labels: np.ndarray, row_weights: np.ndarray, log_priors: np.ndarray
    ) -> None:
        self.margins = margins
        self.labels = labels
        self.row_weights = row_weights
        self.log_priors = log_priors  # classes × rows
        self.views, self.classes, self.rows = margins.shape
        self.class_weights = np.bincount(labels, row_weights, self.classes)

    def loss(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """The summed loss, and the probabilities as classes × rows."""
        offsets = self.log_priors + point[self.views :, None]
        true_offsets = offsets[self.labels, np.arange(self.rows)]
        scores = np.tensordot(point[: self.views], self.margins, 1)
        scores += offsets
        top = scores.max(axis=0)
        scores -= top
        np.exp(np.maximum(scores, -100.0, out=scores), out=scores)  # tinier results are slow
        total = scores.sum(axis=0)
        scores /= total
        return float(self.row_weights @ (top + np.log(total) - true_offsets)), scores

    def derivatives(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weighted = probabilities * self.row_weights
        expected = np.einsum("vcr,cr->vr", self.margins, probabilities)
        gradient = np.append(expected @ self.row_weights, weighted.sum(axis=1) - self.class_weights)
        # Most rows rule most classes out, and those cells add nothing to the curvature.
        labels, rows = np.nonzero((probabilities > 1e-4) & (probabilities < 1 - 1e-5))
        cells = self.margins.reshape(self.views, -1).take(labels * self.rows + rows, axis=1)
        root = np.sqrt(weighted[labels, rows])
        cells -= expected.take(rows, axis=1)
        cells *= root
        bounds = np.searchsorted(labels, np.arange(self.classes + 1))
        mixed = np.column_stack([cells[:, a:b] @ root[a:b] for a, b in itertools.pairwise(bounds)])
        between_biases = np.diag(weighted.sum(axis=1)) - weighted @ probabilities.T
        return gradient, np.block([[cells @ cells.T, mixed], [mixed.T, between_biases]])

    def influences(self, probabilities: np.ndarray, hessian: np.ndarray, free: np.ndarray) -> np.ndarray:
        """Return how the weights would change without each row, by one Newton step: rows × views.

        Judged by weights that it helped to choose, a row would overestimate the blend (Rad and Maleki, 2020).
        """
        gradients = np.einsum("vcr,cr->rv", self.margins, probabilities)
        steps = np.zeros_like(gradients)
        places = free.nonzero()[0]
        steps[:, places] = gradients[:, places] @ np.linalg.inv(hessian[np.ix_(places, places)])
        # The row's own curvature goes with it, which lengthens the step.
        moves = np.einsum("vcr,vr->cr", self.margins, np.ascontiguousarray(steps.T))
        gains = (gradients * steps).sum(axis=1)
        curvatures = (probabilities * moves * moves).sum(axis=0) - gains * gains
        amounts = np.minimum(self.row_weights, 1.0)
        leverages = (amounts * curvatures / np.maximum(gains, 1e-300)).clip(0.0, 0.9)
        return steps * (amounts / (1 - leverages))[:, None]


def _minimise(
    problem: _Problem, centre: np.ndarray, l2_penalty: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Run Newton's method with no weight below zero. Return the point, its probabilities and the last Hessian."""
    constraints = np.eye(problem.views, len(centre))

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        loss, probabilities = problem.loss(point)
        return loss + l2_penalty @ (point - centre) ** 2 / 2, probabilities

    point = centre
    value, probabilities = objective(point)
    # Where the centre is overconfident the loss is nearly linear, and Newton's steps are wild.
    while (halved := objective(point / 2))[0] < value:
        point = point / 2
        value, probabilities = halved
    for _ in range(_MAX_STEPS):
        gradient, hessian = problem.derivatives(probabilities)
        gradient += l2_penalty * (point - centre)
        hessian += np.diag(l2_penalty)
        # By the dual: find how hard each constraint must push back on the free step.
        solved = np.linalg.solve(hessian, np.column_stack([-gradient, constraints.T]))
        free = solved[:, 0]
        responses = solved[:, 1:]
        step = free + responses @ _nonnegative_minimum(constraints @ responses, constraints @ (point + free))
        gain = -(gradient @ step)
        for length in 0.5 ** np.arange(30):
            trial = point + length * step
            if (tried := objective(trial))[0] <= value - 0.05 * length * gain:
                point = trial
                value, probabilities = tried
                break
        else:
            break
        if gain < 2 * _CONVERGED * problem.class_weights.sum():
            break
    return point, probabilities, hessian


def _nonnegative_minimum(hessian: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """The x ≥ 0 that minimises `x @ hessian @ x / 2 + gradient @ x`, by an active set."""
    x = np.zeros(len(gradient))
    held = gradient > 0
    for _ in range(3 * len(x)):
        free = ~held
        change = np.zeros(len(x))
        change[free] = np.linalg.solve(hessian[np.ix_(free, free)], -(gradient + hessian @ x)[free])
        blocked = free & (x + change < 0)
        if blocked.any():
            reach = np.where(blocked, -x / np.where(blocked, change, 1.0), np.inf)
            x = np.maximum(x + reach.min() * change, 0.0)
            held |= reach <= reach.min()
            continue
        x += change
        pull = np.where(held, gradient + hessian @ x, 0.0)
        if pull.min() >= -1e-12 * np.abs(gradient).max():
            break
        held[pull.argmin()] = False
    return x
