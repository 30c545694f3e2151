"""Plots of a comparison between generative and discriminative models."""

from collections.abc import Mapping
from itertools import cycle

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from tallybayes.analysis.results import Comparison
from tallybayes.errors import TallyBayesError
from tallybayes.report import style

_COLOURS = {
    "generative": (style.BLUE, "#56b4e9", "#009e73", "#5d3a9b", "#00363f"),
    "discriminative": (style.VERMILION, "#e69f00", "#cc79a7", "#7a3b00"),
}
_LINES = {"generative": "-", "discriminative": "--"}


def learning_curves(result: Comparison, ax: Axes | None = None) -> Axes:
    if not isinstance(result, Mapping) or not result.get("curve_rows"):
        raise TallyBayesError(
            "learning curves need the result of tallybayes.comparison.compare(X, y),"
            " or the JSON of tallybayes compare --learning-curves"
        )
    ax = style.axes(ax)
    sizes = result["curve_rows"]
    lines = []
    names = []
    for family, colours in _COLOURS.items():
        models = sorted(
            (model for model in result["models"] if model["family"] == family),
            key=lambda model: model["name"],
        )
        for model, colour, marker in zip(models, cycle(colours), cycle("os^Dv")):
            lines += ax.plot(sizes, model["curve"], _LINES[family], color=colour, marker=marker, markersize=4)
            names.append(model["name"])
    ax.set_xscale("log")
    ax.set_xticks(sizes, [f"{size:,}" for size in sizes])
    ax.minorticks_off()
    style.as_percent(ax.yaxis)
    style.legend(ax, lines, names, loc="best", handlelength=3)
    return style.finished(ax, "Generative (solid), discriminative (dashed)", "Training rows", "Accuracy")


def accuracies(result: Comparison, ax: Axes | None = None) -> Axes:
    """With two standard errors to either side."""
    ax = style.axes(ax)
    for row, model in enumerate(result["models"]):
        accuracy = model["accuracy"]
        colour = _COLOURS[model["family"]][0]
        reach = 2 * (accuracy * (1 - accuracy) / result["rows"]) ** 0.5
        ax.hlines(
            row, max(accuracy - reach, 0), min(accuracy + reach, 1), color=colour, alpha=0.35, linewidth=3
        )
        ax.plot(accuracy, row, "o", color=colour)
    style.label_rows(ax, [model["name"] for model in result["models"]])
    ax.locator_params(axis="x", nbins=5)
    style.as_percent(ax.xaxis)
    dots = [Line2D([], [], marker="o", linestyle="", color=colours[0]) for colours in _COLOURS.values()]
    style.legend(ax, dots, list(_COLOURS), loc="best")
    return style.finished(ax, "Accuracy on unseen rows", "Accuracy")
