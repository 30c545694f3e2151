"""Fitting a blend: a weight for each view and a bias for each class, by log-loss on left-out evidence."""

import itertools
from typing import NamedTuple

import numpy as np

MAX_FREE_WEIGHTS = 160  # Newton's method is quadratic in these; more views than this share weights
_BIAS_L2_PENALTY = 2.0  # a prior of about ±0.7 on each bias
_CONVERGED = 1e-4  # log-loss a row that a further step would gain
_MAX_STEPS = 40


class Blend(NamedTuple):
    weights: np.ndarray  # one a view
    biases: np.ndarray  # one a class
    accuracy: float  # on the rows that it was fitted to
    log_loss: float


def fit_blend(
    scores: np.ndarray,
    labels: np.ndarray,
    row_weights: np.ndarray,
    log_priors: np.ndarray,
    defaults: np.ndarray,
    l2_penalty: np.ndarray | float,
    constraints: np.ndarray | None = None,
) -> Blend:
    """Minimise the log-loss of `softmax(log_priors + biases + weights · evidence)`.

    `scores` is rows × views × classes. Each weight is drawn to its default by a Gaussian prior of
    precision `l2_penalty`, so that few rows move it little. No entry of `floors @ weights` is negative or,
    without `constraints`, no weight.
    """
    rows, views, classes = scores.shape
    l2_penalty = np.broadcast_to(l2_penalty, views)
    # Relative to the true class, which makes the gradient a plain expectation; and with views outermost.
    margins = (scores - scores[np.arange(rows), :, labels][:, :, None]).transpose(1, 2, 0)
    ties = _ties(margins, row_weights) if constraints is None else None
    if ties is not None:
        members = ties.sum(axis=1)
        margins = np.tensordot(ties, margins, 1)
        defaults = ties @ defaults / members
        l2_penalty = ties @ l2_penalty
    problem = _Problem(np.ascontiguousarray(margins), labels, row_weights, log_priors)
    centre = np.append(defaults, np.zeros(classes))
    constraints = np.pad(
        np.eye(len(defaults)) if constraints is None else constraints, ((0, 0), (0, classes))
    )
    point = _minimise(problem, centre, np.append(l2_penalty, np.full(classes, _BIAS_L2_PENALTY)), constraints)
    point[np.abs(point) < 1e-9] = 0.0  # a view of no weight is never scored
    loss, probabilities = problem.loss(point)
    weights = point[:-classes]
    total = row_weights.sum()
    accuracy = row_weights @ (probabilities.argmax(axis=0) == labels) / total
    return Blend(weights if ties is None else weights @ ties, point[-classes:], accuracy, loss / total)


def _ties(margins: np.ndarray, row_weights: np.ndarray) -> np.ndarray | None:
    """Groups × views: 1 where a view belongs to a group of about equally telling ones."""
    if len(margins) <= MAX_FREE_WEIGHTS:
        return None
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
        self.log_priors = log_priors
        self.views, self.classes, self.rows = margins.shape
        self.class_weights = np.bincount(labels, row_weights, self.classes)

    def loss(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """The summed loss, and the probabilities as classes × rows."""
        offsets = self.log_priors + point[self.views :]
        scores = np.tensordot(point[: self.views], self.margins, 1) + offsets[:, None]
        top = scores.max(axis=0)
        scores -= top
        np.exp(scores, out=scores)
        total = scores.sum(axis=0)
        scores /= total
        return float(self.row_weights @ (top + np.log(total) - offsets[self.labels])), scores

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


def _minimise(
    problem: _Problem, centre: np.ndarray, l2_penalty: np.ndarray, constraints: np.ndarray
) -> np.ndarray:
    """Newton's method with `floors @ point >= 0`, and a backtracking line search."""

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        loss, probabilities = problem.loss(point)
        return loss + l2_penalty @ (point - centre) ** 2 / 2, probabilities

    point = centre
    value, probabilities = objective(point)
    # Where the defaults are overconfident the loss is nearly linear, and Newton's steps are wild.
    while (halved := objective(point / 2))[0] < value:
        point = point / 2
        (value, probabilities) = halved
    for _ in range(_MAX_STEPS):
        gradient, hessian = problem.derivatives(probabilities)
        gradient += l2_penalty * (point - centre)
        # By the dual: find how hard each floor must push back on the free step.
        solved = np.linalg.solve(hessian + np.diag(l2_penalty), np.column_stack([-gradient, constraints.T]))
        free = solved[:, 0]
        responses = solved[:, 1:]
        step = free + responses @ _nonnegative_minimum(constraints @ responses, constraints @ (point + free))
        gain = -(gradient @ step)
        for length in 0.5 ** np.arange(30):
            trial = point + length * step
            if (tried := objective(trial))[0] <= value - 0.05 * length * gain:
                point = trial
                (value, probabilities) = tried
                break
        else:
            break
        if gain < 2 * _CONVERGED * problem.class_weights.sum():
            break
    return point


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
