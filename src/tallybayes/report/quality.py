"""Plots of a scorecard: the confusion matrix, ROC, precision-recall and calibration."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from tallybayes.analysis.display import width_of
from tallybayes.analysis.ranking import Ranking
from tallybayes.errors import DataError
from tallybayes.report import style
from tallybayes.report.scorecard import Scorecard

_WEAKEST_NAMED = 4  # of more classes than there are colours
_CONFIDENCE = 1.96  # standard deviations, for 95%


def confusion(
    card: Scorecard, ax: Axes | None = None, down: str = "True class", across: str = "Predicted class"
) -> Axes:
    hits, predicted, actual = card.evaluation.class_counts()
    kept = np.sort(np.argsort(2 * hits - predicted - actual, kind="stable")[: style.MOST_CLASSES])
    title = "Confusion matrix"
    if len(kept) < len(hits):
        title = f"The {len(kept)} most confused of {len(hits):,} classes"
    matrix = card.evaluation.confusion_among(kept.tolist())
    shares = matrix / np.maximum(actual[kept, None], 1)
    count = len(kept)
    names = [style.shown(card.evaluation.labels[place]) for place in kept]
    longest = max(map(width_of, names))
    is_crowded = count > 8
    side = max(count * max(0.3, 0.075 * len(str(matrix.max()))), 3.2) + 0.075 * longest
    is_slanted = longest * count > (4 * count if is_crowded else 40)
    ax = style.axes(ax, max(side + 0.8, style.WIDTH), side + 1 if is_slanted or is_crowded else style.HEIGHT)
    # By the root of the share, so that a few mistakes still show.
    is_right = np.eye(count, dtype=bool)
    strengths = np.sqrt(shares)
    cells = np.where(is_right[..., None], style.BLUES(strengths), style.ORANGES(strengths))
    edges = np.arange(count + 1) - 0.5
    ax.pcolormesh(edges, edges, cells, edgecolors="#eeeeee", linewidth=0.5)
    for row, column in zip(*(matrix + (not is_crowded)).nonzero(), strict=True):
        ax.text(
            column,
            row,
            str(matrix[row, column]),
            ha="center",
            va="center",
            fontsize="x-small" if is_crowded else "large" if count < 5 else "medium",
            color="white" if strengths[row, column] > 0.75 else style.INK,
            in_layout=False,
        )
    style.label_rows(ax, names)
    slant: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_slanted else {}
    ax.set_xticks(range(count), names, **slant)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return style.finished(ax, title, across, down)


def roc(card: Scorecard, ax: Axes | None = None) -> Axes:
    ax = _curves(card, ax, Ranking.roc, lambda ranking: ranking.area, "AUC", "lower right")
    ax.plot([0, 1], [0, 1], ":", color=style.GREY, linewidth=1)
    return style.finished(ax, "ROC curve", "False alarms, of the other rows", "Caught, of the class's rows")


def precision_recall(card: Scorecard, ax: Axes | None = None) -> Axes:
    def steps(ranking: Ranking) -> tuple[np.ndarray, np.ndarray]:
        precisions, recalls = ranking.precision_recall()
        return np.append(0, recalls), np.append(precisions[0], precisions)

    ax = _curves(
        card, ax, steps, lambda curve: curve.average_precision, "AP", "lower left", drawstyle="steps-pre"
    )
    if card.focus is not None:
        ax.axhline(
            card.rankings[card.classes[card.focus]].positive_share, ls=":", color=style.GREY, linewidth=1
        )
    return style.finished(
        ax,
        "Precision and recall",
        "Recall: caught, of the class's rows",
        "Precision: right, of the flagged rows",
    )


def calibration(card: Scorecard, ax: Axes | None = None) -> Axes:
    ax = _unit_square(ax)
    chances, shares, rows = card.calibration()
    ax.plot(chances, shares, "o-", color=style.BLUE, markersize=5)
    ax.vlines(chances, *_wilson_interval(shares, rows), color=style.BLUE, alpha=0.35, linewidth=2)
    ax.plot([0, 1], [0, 1], ":", color=style.GREY, linewidth=1)
    if card.focus is None:
        return style.finished(ax, "Calibration", "Probability of the predicted class", "Rows that are right")
    name = style.shown(card.classes[card.focus])
    return style.finished(ax, "Calibration", f"Probability of {name}", f"Rows that are {name}")


def _curves(
    card: Scorecard,
    ax: Axes | None,
    points: Callable[[Ranking], tuple[np.ndarray, np.ndarray]],
    merit: Callable[[Ranking], float],
    merit_name: str,
    corner: str,
    **line: Any,
) -> Axes:
    rankings = card.rankings
    if not rankings:
        raise DataError("a curve needs some rows that are of the class, and some that are not")
    ax = _unit_square(ax)
    merits = {label: merit(ranking) for label, ranking in rankings.items()}
    named = list(rankings)
    if len(named) > len(style.PALETTE):
        named = sorted(named, key=merits.__getitem__)[:_WEAKEST_NAMED]
    handles = [
        ax.plot(*points(rankings[label]), color=colour, zorder=3, **line)[0]
        for label, colour in zip(named, style.PALETTE, strict=False)
    ]
    names = [f"{style.shown(label)} ({merit_name} {merits[label]:.3f})" for label in named]
    if rest := [label for label in rankings if label not in named]:
        pale = [
            ax.plot(*points(rankings[label]), color=style.PALE, linewidth=0.8, **line)[0] for label in rest
        ]
        handles.append(pale[0])
        names.append(f"{len(rest)} more ({merit_name} from {min(merits[label] for label in rest):.3f})")
    style.legend(ax, handles, names, loc=corner)
    return ax


def _unit_square(ax: Axes | None) -> Axes:
    ax = style.axes(ax)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    style.as_percent(ax.xaxis, ax.yaxis)
    return ax


def _wilson_interval(shares: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    pull = _CONFIDENCE**2 / rows
    reach = np.sqrt(pull * shares * (1 - shares) + pull**2 / 4)
    return (shares + pull / 2 - reach) / (1 + pull), (shares + pull / 2 + reach) / (1 + pull)
