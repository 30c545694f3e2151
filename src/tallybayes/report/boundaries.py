"""A Gaussian model's contours and decision boundary, over the data."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from tallybayes.classifier.core import Classifier
from tallybayes.data.examples import Examples, places_in
from tallybayes.data.table import DATE
from tallybayes.report import style
from tallybayes.report.columns import kinds_of
from tallybayes.report.plane import Plane, plane_of

_GRID = 300
_MOST_POINTS = 4000
_MOST_GRID_SCORES = 8_000_000
# Mahalanobis radii that enclose half, and nine tenths, of a two-dimensional normal.
_RADII = np.sqrt(-2 * np.log([0.5, 0.1]))
_CIRCLE = np.array([np.cos(turn := np.linspace(0, 2 * np.pi, 100)), np.sin(turn)])


def boundary(
    classifier: Classifier, examples: Examples, columns: object = None, ax: Axes | None = None
) -> Axes:
    if (count := len(examples.codes)) > _MOST_POINTS:
        examples = examples.take(np.random.default_rng(0).choice(count, _MOST_POINTS, replace=False))
    plane = plane_of(classifier, examples.rows, columns)
    names = list(map(style.shown, classifier.labels))
    is_crowded = len(names) > len(style.PALETTE)
    ax = style.axes(ax, *((7.5, 6.5) if is_crowded else (style.WIDTH, style.HEIGHT)))
    colours = to_rgba_array([*style.colours(len(names)), style.GREY])  # the last is for an unknown class
    ellipses = {
        place: [
            plane.means[place] + radius * (np.linalg.cholesky(covariance) @ _CIRCLE).T for radius in _RADII
        ]
        for place, covariance in enumerate(plane.covariances)
        if classifier.class_weights[place]
    }
    known = np.isfinite(plane.points).all(axis=1)
    points = plane.points[known]
    places = places_in(classifier.labels, examples.labels)[examples.codes[known]]
    low, high = _limits(points, np.concatenate([outer for _, outer in ellipses.values()]))
    _regions(ax, plane, low, high, colours)
    size = np.clip(6000 / max(len(points), 1), 5, 18)
    alpha = 0.4 if is_crowded else 0.65
    ax.scatter(points[:, 0], points[:, 1], size, colours[places], alpha=alpha, linewidths=0, rasterized=True)
    for place, rings in ellipses.items():
        for ring, width in zip(rings[: 1 if is_crowded else 2], (1.5, 0.8), strict=False):
            ax.plot(*ring.T, color=colours[place], linewidth=width)
    if is_crowded:
        _name_means(ax, plane, classifier.class_weights, names, colours)
    else:
        dots = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in colours[:-1]]
        style.legend(ax, dots, names, loc="best")
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    for scale, name in zip((ax.xaxis, ax.yaxis), plane.names, strict=True):
        if kinds_of(classifier).get(name) == DATE:
            style.as_dates(scale)
    across, down = (style.shown(name, 40) for name in plane.names)
    return style.finished(ax, "Classes and the decision boundary", across, down)


def _limits(points: np.ndarray, rings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All the contours, and the points but for any so far out that they would squash the rest."""
    low = rings.min(axis=0)
    high = rings.max(axis=0)
    near = points[((points > 2 * low - high) & (points < 2 * high - low)).all(axis=1)]
    low = np.vstack([low, near]).min(axis=0)
    high = np.vstack([high, near]).max(axis=0)
    return low - 0.04 * (high - low), high + 0.04 * (high - low)


def _regions(ax: Axes, plane: Plane, low: np.ndarray, high: np.ndarray, colours: np.ndarray) -> None:
    side = min(_GRID, int((_MOST_GRID_SCORES / len(plane.means)) ** 0.5))
    grid = np.meshgrid(*np.linspace(low, high, side).T)
    scores = plane.scores(np.reshape(grid, (2, -1)).T).reshape(side, side, -1)
    ranked = np.sort(scores, axis=2)
    winners = scores.argmax(axis=2)
    for place in np.unique(winners).tolist():
        # A class's lead over the best other is smooth, so its zero contour has no stair steps.
        rival = np.where(winners == place, ranked[..., -min(2, len(plane.means))], ranked[..., -1])
        lead = np.minimum(scores[..., place] - rival, 1e300)
        ax.contourf(*grid, lead, [0, np.inf], colors=[colours[place]], alpha=0.1)
        if lead.min() < 0 < lead.max():
            ax.contour(*grid, lead, [0], colors=style.INK, linewidths=1 if len(plane.means) < 8 else 0.4)


def _name_means(ax: Axes, plane: Plane, weights: np.ndarray, names: list[str], colours: np.ndarray) -> None:
    """In place of a legend, whose colours would be too many to tell apart."""
    for place in np.argsort(-weights, kind="stable")[: min(style.MOST_CLASSES, np.count_nonzero(weights))]:
        box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": colours[place], "alpha": 0.85}
        across, down = plane.means[place]
        ax.text(across, down, names[place], ha="center", va="center", fontsize="small", bbox=box)
