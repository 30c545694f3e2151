"""One column's distribution in each class."""

from collections import Counter

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from tallybayes.classifier.core import Classifier
from tallybayes.data.examples import Examples
from tallybayes.data.table import CATEGORY, DATE
from tallybayes.errors import DataError
from tallybayes.report import columns, style
from tallybayes.report.plane import class_normals

_MOST_OVERLAID = 4
_MOST_BINS = 40
_TAIL = 0.005  # the share at either end that may be left out, so that an outlier can't squash the rest


def distribution(classifier: Classifier, examples: Examples, name: str, ax: Axes | None = None) -> Axes:
    sizes = np.bincount(examples.codes)
    codes = np.sort(np.argsort(-sizes, kind="stable")[: min(style.MOST_CLASSES, np.count_nonzero(sizes))])
    title = f"{style.shown(name)} by class"
    if len(codes) < np.count_nonzero(sizes):
        title = f"{style.shown(name)} in the {len(codes)} largest classes"
    draw = _categories if columns.kinds_of(classifier)[name] == CATEGORY else _numbers
    ax, across, down = draw(classifier, examples, codes, name, ax)
    return style.finished(ax, title, across, down)


def _categories(
    classifier: Classifier, examples: Examples, codes: np.ndarray, name: str, ax: Axes | None
) -> tuple[Axes, str, str]:
    cells = np.array(columns.categories(classifier, examples.rows, name), object)
    counts = Counter(cells.tolist())
    common = [category for category, _ in counts.most_common(columns.MOST_CATEGORIES)]
    shares = np.array(
        [[(cells[examples.codes == code] == value).mean() for code in codes] for value in common]
    )
    names = [style.shown(category, 18) for category in common]
    colours = style.colours(len(common))
    if len(counts) > len(common):
        shares = np.vstack([shares, 1 - shares.sum(axis=0)])
        names = [*names, f"({len(counts) - len(common):,} more)"]
        colours = [*colours, style.PALE]
    ax = style.axes(ax, height=max(style.height_for(len(codes)), 3.2))
    bars = [
        ax.barh(range(len(codes)), value_shares, left=start, color=colour, edgecolor="white", linewidth=0.5)
        for value_shares, start, colour in zip(shares, shares.cumsum(axis=0) - shares, colours, strict=True)
    ]
    style.label_rows(ax, [style.shown(examples.labels[code], 18) for code in codes])
    ax.set_xlim(0, 1)
    style.as_percent(ax.xaxis)
    style.legend_beside(ax, bars, names)
    return ax, "Share of the class's rows", ""


def _numbers(
    classifier: Classifier, examples: Examples, codes: np.ndarray, name: str, ax: Axes | None
) -> tuple[Axes, str, str]:
    values = columns.numbers(classifier, examples.rows, name)
    if not (known := np.isfinite(values)).any():
        raise DataError(f"column {name!r} has no value in these rows")
    edges = _edges(values[known])
    labels = [examples.labels[code] for code in codes]
    groups = [values[known & (examples.codes == code)] for code in codes]
    heights = np.array([np.histogram(group, edges)[0] / max(len(group), 1) for group in groups])
    grid = np.linspace(edges[0], edges[-1], 200)
    bells = _bells(classifier, name, grid)
    is_stacked = len(codes) > _MOST_OVERLAID
    ax = style.axes(ax, height=style.height_for(len(codes)) if is_stacked else 3.2)
    # Stacked, each class rises from a line of its own, on an axis that points down.
    scale = -1.3 / (heights.max() or 1) if is_stacked else 1.0
    colours = style.colours(len(codes))
    for row, (label, class_heights, colour) in enumerate(zip(labels, heights, colours, strict=True)):
        base = row * is_stacked
        ax.stairs(
            base + scale * class_heights,
            edges,
            baseline=base,
            fill=True,
            color=colour,
            alpha=0.4,
            linewidth=0,
        )
        if label in bells:
            peak = 1.5 * heights.max()  # a class that is constant here has a spike
            ax.plot(grid, base + scale * np.minimum(bells[label] * (edges[1] - edges[0]), peak), color=colour)
        else:
            ax.stairs(base + scale * class_heights, edges, baseline=base, color=colour)
    names = list(map(style.shown, labels))
    if is_stacked:
        style.label_rows(ax, names)
        ax.set_ylim(len(codes) - 0.7, -1.6)
    else:
        style.as_percent(ax.yaxis)
        style.legend(ax, [Patch(color=colour, alpha=0.6) for colour in colours], names, loc="best")
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=edges[1] - edges[0] >= 1, steps=[1, 2, 5, 10]))
    if columns.kinds_of(classifier)[name] == DATE:
        style.as_dates(ax.xaxis)
    return ax, style.shown(name, 40), "" if is_stacked else "Share of the class's rows"


def _edges(values: np.ndarray) -> np.ndarray:
    low = np.quantile(values, _TAIL, method="lower")
    high = np.quantile(values, 1 - _TAIL, method="higher")
    if low == high or np.ptp(values) < 2 * (high - low):
        low = values.min()
        high = values.max()
    bins = int(np.clip(1.5 * len(values) ** 0.5, 5, _MOST_BINS))
    if low == high or (values == values.round()).all():
        # Bins that held unequal numbers of whole values would look like a comb.
        step = np.ceil((high - low + 1) / bins)
        return low - 0.5 + step * np.arange(np.ceil((high - low + 1) / step) + 1)
    return np.linspace(low, high, bins + 1)


def _bells(classifier: Classifier, name: str, grid: np.ndarray) -> dict[object, np.ndarray]:
    """Each class's fitted density, if the model takes the column to be normal."""
    scorer, names = columns.gaussian_part(classifier) or (None, [])
    if scorer is None or name not in names or not scorer.spreads.active[at := names.index(name)]:
        return {}
    means, variances = class_normals(scorer, (np.arange(len(names)) == at)[:, None].astype(float))
    bells = np.exp(-((grid - means) ** 2) / (2 * variances[:, 0])) / np.sqrt(2 * np.pi * variances[:, 0])
    return dict(zip(classifier.labels, bells, strict=True))
