"""What all plots share: their axes, their colours, and text that stays text."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from typing import Any

from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap, to_hex
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator, MaxNLocator, PercentFormatter

from tallybayes.analysis import display
from tallybayes.data.matrices import shown_date
from tallybayes.errors import TallyBayesError
from tallybayes.report.fonts import cjk_families

# Okabe and Ito's, which colour-blind readers tell apart.
PALETTE = BLUE, VERMILION, *_ = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#5d3a9b"
INK = "#222222"
GREY = "#777777"
PALE = "#c8c8c8"
BLUES = LinearSegmentedColormap.from_list("blues", ["white", BLUE])
ORANGES = LinearSegmentedColormap.from_list("oranges", ["white", VERMILION])
WIDTH = 5.2
HEIGHT = 4.2  # inches: on a phone, the text is still legible
MOST_CLASSES = 30
_NOT_IN_XML = re.compile("[\ufffe\uffff]")
_is_off_screen = ContextVar("is_off_screen", default=False)


@contextmanager
def off_screen() -> Iterator[None]:
    """For the while, new figures bypass pyplot, which would keep them and might open a window."""
    token = _is_off_screen.set(True)
    try:
        yield
    finally:
        _is_off_screen.reset(token)


def axes(ax: Axes | None, width: float = WIDTH, height: float = HEIGHT) -> Axes:
    """The user's axes, or new ones of a size that suits the plot."""
    if ax is None:
        new_figure = Figure if _is_off_screen.get() else import_module("matplotlib.pyplot").figure
        ax = new_figure(figsize=(width, height), layout="constrained").add_subplot()
    elif not isinstance(ax, Axes):
        raise TallyBayesError(f"ax must be one Matplotlib Axes, not a {type(ax).__name__}")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def height_for(rows: int, inches_a_row: float = 0.26) -> float:
    return max(1.3 + inches_a_row * rows, 2.4)


def colours(count: int) -> list[str]:
    if count <= len(PALETTE):
        return list(PALETTE[:count])
    many = [colormaps["tab20"](2 * at) for at in range(10)]
    many += [colormaps["tab20b"](4 * at + shade) for shade in (0, 2) for at in range(5)]
    many += [colormaps["Dark2"](at) for at in range(8)]
    return [to_hex(many[at % len(many)]) for at in range(count)]


def shown(label: object, width: int = 26) -> str:
    """A user's text on one line, cut to so many Latin letters' width."""
    text = _NOT_IN_XML.sub(" ", display.printable(label))
    length = width  # a Chinese character is two letters wide
    while display.width_of(clipped := display.clipped(text, length)) > width:
        length -= 1
    return clipped


def label_rows(ax: Axes, names: Sequence[str]) -> None:
    """Names the rows at y = 0, 1, ..., from the top."""
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)


def as_percent(*scales: Axis) -> None:
    for scale in scales:
        scale.set_major_formatter(PercentFormatter(1))


def as_dates(scale: Axis) -> None:
    """For days since 1970."""
    scale.set_major_locator(MaxNLocator(4, integer=True))
    scale.set_major_formatter(lambda days, _: shown_date(days))


def legend(
    ax: Axes, handles: Sequence[Artist | tuple[Artist, ...]], names: Sequence[str], **placing: Any
) -> None:
    # Matplotlib drops an entry whose name starts with an underscore, so the names go in afterwards.
    box = ax.legend(handles, ["-"] * len(names), fontsize="small", framealpha=0.85, **placing)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set_text(name)


def legend_beside(ax: Axes, handles: Sequence[Artist | tuple[Artist, ...]], names: Sequence[str]) -> None:
    legend(ax, handles, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, handlelength=1.6)


def finished(ax: Axes, title: str, across: str = "", down: str = "") -> Axes:
    """Each text is set by itself, so that the user's rcParams stay as they are."""
    ax.set(title=title, xlabel=across, ylabel=down)
    numbered = [
        scale for scale in (ax.xaxis, ax.yaxis) if not isinstance(scale.get_major_locator(), FixedLocator)
    ]
    numbers = {text for scale in numbered for text in scale.findobj(Text) if text is not scale.label}
    for text in set(ax.findobj(Text)) - numbers:  # Matplotlib may typeset its own numbers as mathematics
        text.set(parse_math=False, usetex=False)
        if display.width_of(text.get_text()) > len(text.get_text()):
            text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *cjk_families()])))
    return ax
