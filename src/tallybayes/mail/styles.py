"""As much of CSS as tells whether a reader can see an element's text."""

import functools
import re
from typing import NamedTuple

Colour = tuple[int, int, int]
Declarations = tuple[tuple[bytes, bytes], ...]  # properties and values, in lower case; the last one wins

BLACK = (0, 0, 0)
WHITE = (255, 255, 255)
_NAMED_COLOURS = {
    b"black": BLACK,
    b"white": WHITE,
    b"snow": (255, 250, 250),
    b"ivory": (255, 255, 240),
    b"ghostwhite": (248, 248, 255),
    b"whitesmoke": (245, 245, 245),
    b"gray": (128, 128, 128),
    b"grey": (128, 128, 128),
    b"silver": (192, 192, 192),
    b"red": (255, 0, 0),
    b"green": (0, 128, 0),
    b"blue": (0, 0, 255),
    b"yellow": (255, 255, 0),
}
_SAME_COLOUR_DISTANCE = 32  # summed over red, green and blue
_PIXELS_PER_UNIT = {b"em": 16.0, b"rem": 16.0, b"%": 0.16, b"pt": 4 / 3, b"in": 96.0, b"cm": 38.0, b"mm": 3.8}
_UNREADABLE_PIXELS = 2
_OFF_SCREEN_PIXELS = -900
_UNREADABLE_OPACITY = 0.05
_MAX_VALUE_BYTES = 60
_OFFSETS = (b"text-indent", b"left", b"top", b"margin-left", b"margin-top")
_EXTENTS = (b"height", b"max-height", b"width", b"max-width")
_PROPERTIES = {
    *b"display visibility opacity overflow font font-size color".split(),
    *b"background background-color background-image".split(),
    *_OFFSETS,
    *_EXTENTS,
}

_HEX_COLOUR = re.compile(rb"#?([0-9a-f]{6}|[0-9a-f]{3})\b")
_RGB_COLOUR = re.compile(rb"rgba?\(\s*(\d{1,3})[\s,]+(\d{1,3})[\s,]+(\d{1,3})")
_TRANSPARENT = re.compile(rb"transparent|rgba?\((?:\s*\d+[\s,/]+){3}0?\.?0*\s*\)")
_LENGTH = re.compile(rb"(-?(?:\d{1,9}(?:\.\d{0,9})?|\.\d{1,9}))([a-z%]*)")
_COMMENT = re.compile(rb"/\*.*?(?:\*/|\Z)", re.S)
_UP_TO_BRACE = re.compile(rb"([^{}]*+)([{}]|\Z)")
_SIMPLE_SELECTOR = re.compile(rb"[a-z0-9]*+[.#][\w-]++|[a-z0-9]++")
# Separate patterns, since each is quick only while it starts with a literal.
_HIDING_HINTS = (
    re.compile(rb"none(?<=[:\s/]none)(?<!decoration:none)(?<!decoration: none)"),
    re.compile(rb"hidden(?<![=\"']hidden)"),
    re.compile(rb"opacity"),
    re.compile(rb"collapse(?<!-collapse)(?<!collapse:collapse)(?<!collapse: collapse)"),
    re.compile(rb"font(?:-size)?\s*+:\s*+(?:[012](?!\d)|\.|\d\d?%)"),
    re.compile(rb":\s*+-\d\d"),
)
_ESCAPED_STYLE = re.compile(rb"style\s*+=\s*+[\"']?[^\"'>&=]*+&#")
_COLOUR_SETTING = re.compile(rb"colo(?:(?:(?<=bgcolo)|(?<=d-colo))(r)|r)\s*+[:=][\s\"']*+([^;\"'>}]{1,30})")
_BACKGROUND_SETTING = re.compile(rb"background\s*+:\s*+([^;\"'>}]{1,30})")


class Appearance(NamedTuple):
    """What an element inherits. A colour of None is unknown, and so hides nothing."""

    removed: bool = False  # no descendant can undo this, as it can the rest
    invisible: bool = False
    tiny: bool = False
    transparent: bool = False
    colour: Colour | None = BLACK
    background: Colour | None = WHITE
    hides_text: bool = False


def may_hide_text(html: bytes) -> bool:
    """Tell cheaply whether a page in lower case has any style that could hide text."""
    if any(hint.search(html) for hint in _HIDING_HINTS):
        return True
    if b"&#" in html and _ESCAPED_STYLE.search(html):
        return True
    colours = {BLACK}
    backgrounds = {WHITE, *map(_colour, _BACKGROUND_SETTING.findall(html)[:100])}
    settings = set(_COLOUR_SETTING.findall(html))
    if len(settings) > 100:
        return True
    for is_background, value in settings:
        if is_background:
            backgrounds.add(_colour(value))
        elif _TRANSPARENT.match(value):
            return True
        elif colour := _colour(value):
            colours.add(colour)
    return any(_alike(colour, background) for colour in colours for background in backgrounds)


def declarations(block: bytes) -> Declarations:
    """Parse a `style` attribute or a rule's block, given in lower case."""
    pairs = (item.partition(b":") for item in _COMMENT.sub(b"", block).split(b";"))
    return tuple((name.strip(), value.partition(b"!")[0].strip()) for name, _, value in pairs if value)


def style_rules(sheet: bytes) -> dict[bytes, dict[bytes, bytes]]:
    """Map each simple selector (`p`, `.a`, `p.a`, `#b`) to its declarations, outside any `@media` block."""
    rules: dict[bytes, dict[bytes, bytes]] = {}
    open_blocks: list[bytes] = []
    for text, brace in _UP_TO_BRACE.findall(_COMMENT.sub(b"", sheet).replace(b"<!--", b"")):
        if brace == b"{":
            open_blocks.append(text.rpartition(b";")[2])
        elif open_blocks:
            selectors = open_blocks.pop()
            if not open_blocks:
                block = relevant(dict(declarations(text)))
                for selector in map(bytes.strip, selectors.split(b",")):
                    if block and _SIMPLE_SELECTOR.fullmatch(selector):
                        rules.setdefault(selector, {}).update(block)
    return rules


def relevant(style: dict[bytes, bytes]) -> Declarations:
    """Keep what can hide text, cut short so that caches stay small."""
    return tuple((name, value[:_MAX_VALUE_BYTES]) for name, value in style.items() if name in _PROPERTIES)


@functools.lru_cache(maxsize=4096)
def styled(parent: Appearance, style: Declarations) -> Appearance:
    """Return the appearance of an element with this style."""
    removed, invisible, tiny, transparent, colour, background, _ = parent
    values = dict(style)
    removed = removed or _removes(values)
    if b"visibility" in values:
        invisible = values[b"visibility"] in (b"hidden", b"collapse")
    if size := values.get(b"font-size") or values.get(b"font"):
        inherited = tiny and size.endswith((b"%", b"em", b"inherit")) and not size.endswith(b"rem")
        tiny = inherited or _pixels(size) <= _UNREADABLE_PIXELS
    if values.get(b"color", b"inherit") != b"inherit":
        transparent = bool(_TRANSPARENT.match(values[b"color"]))
        colour = _colour(values[b"color"])
    for name in (b"background-color", b"background", b"background-image"):
        value = values.get(name, b"none")
        if value not in (b"none", b"inherit") and not _TRANSPARENT.match(value):
            background = None if b"url(" in value else _colour(value)
    hides_text = removed or invisible or tiny or transparent or _alike(colour, background)
    return Appearance(removed, invisible, tiny, transparent, colour, background, hides_text)


def _removes(values: dict[bytes, bytes]) -> bool:
    if values.get(b"display") == b"none":
        return True
    if b"opacity" in values and _pixels(values[b"opacity"]) <= _UNREADABLE_OPACITY:
        return True
    if any(_pixels(values[name]) <= _OFF_SCREEN_PIXELS for name in _OFFSETS if name in values):
        return True
    clipped = values.get(b"overflow") == b"hidden"
    return clipped and any(_pixels(values[name]) <= _UNREADABLE_PIXELS for name in _EXTENTS if name in values)


def _pixels(value: bytes) -> float:
    """Convert a length. A keyword is taken for a size that can be read."""
    length = _LENGTH.match(value)
    return float(length[1]) * _PIXELS_PER_UNIT.get(length[2], 1.0) if length else float("inf")


@functools.lru_cache(maxsize=1024)
def _colour(value: bytes) -> Colour | None:
    if found := _HEX_COLOUR.match(value):
        digits = found[1] if len(found[1]) == 6 else bytes(digit for digit in found[1] for _ in range(2))
        red, green, blue = bytes.fromhex(digits.decode())
        return red, green, blue
    if found := _RGB_COLOUR.match(value):
        return int(found[1]), int(found[2]), int(found[3])
    return _NAMED_COLOURS.get(value.partition(b" ")[0])


def _alike(one: Colour | None, other: Colour | None) -> bool:
    if one is None or other is None:
        return False
    distance = abs(one[0] - other[0]) + abs(one[1] - other[1]) + abs(one[2] - other[2])
    return distance <= _SAME_COLOUR_DISTANCE
