"""Plots as images that a page holds within itself."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import NamedTuple, cast

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tallybayes.report import style

_SETTINGS = {
    "svg.fonttype": "none",  # the reader's browser sets the text, so the writer needs no font for its script
    "svg.hashsalt": "tallybayes",  # the same findings give the same file
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
}
_PIXELS_AN_INCH = 96


class Picture(NamedTuple):
    title: str
    source: str  # a data: address
    width: int
    height: int

    @property
    def is_wide(self) -> bool:
        return self.width > 1.25 * style.WIDTH * _PIXELS_AN_INCH


def picture(draw: Callable[..., Axes], *arguments: object, **options: object) -> Picture:
    """Unaffected by the user's Matplotlib settings, and never in a window."""
    with matplotlib.style.context(["default", _SETTINGS]), style.off_screen(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        ax = draw(*arguments, **options)
        image = io.BytesIO()
        figure = cast(Figure, ax.figure)
        figure.savefig(
            image, format="svg", dpi=150, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    width, height = (round(inches * _PIXELS_AN_INCH) for inches in figure.get_size_inches())
    source = "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
    return Picture(ax.get_title(), source, width, height)
