"""Fonts for Chinese, Japanese and Korean, which Matplotlib's own lack."""

from contextlib import suppress
from functools import cache

from matplotlib import font_manager

# Those of Linux, macOS and Windows. Before 3.11, Matplotlib sees only the JP face of Noto's collection.
_CJK_FAMILIES = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Noto Sans SC",
    "Source Han Sans SC",
    "Source Han Sans CN",
    "WenQuanYi Micro Hei",
    "WenQuanYi Zen Hei",
    "Droid Sans Fallback",
    "PingFang SC",
    "Hiragino Sans GB",
    "Heiti TC",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "SimHei",
    "Microsoft JhengHei",
    "Yu Gothic",
    "Malgun Gothic",
)


@cache
def cjk_families() -> list[str]:
    """The installed ones, best first."""
    if not _known_families():
        _add_new_fonts()
    return _known_families()


def _known_families() -> list[str]:
    names = {font.name for font in font_manager.fontManager.ttflist}
    return [family for family in _CJK_FAMILIES if family in names]


def _add_new_fonts() -> None:
    """Matplotlib lists the system's fonts once, and so misses any that were installed since."""
    listed = {font.fname for font in font_manager.fontManager.ttflist}
    for path in sorted(set(font_manager.findSystemFonts()) - listed):
        with suppress(OSError, RuntimeError, ValueError):  # a damaged font, or one of bitmaps
            font_manager.fontManager.addfont(path)
