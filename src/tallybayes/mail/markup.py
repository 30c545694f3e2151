"""HTML sorted into what a reader sees and what is hidden.

Every pattern consumes what it scans, even when a tag is never closed, so time is linear in the input.
"""

import functools
import re
from itertools import repeat
from typing import NamedTuple

from tallybayes.mail import styles
from tallybayes.mail.styles import Appearance, Declarations

MAX_TAGS = 100_000
_MAX_ANCHORS = 50
_MAX_ANCHOR_TAGS = 12
_MAX_ANCHOR_BYTES = 500
_MAX_CACHED_BYTES = 300

_ATTRIBUTES = rb"[^>=]*+(?:=\s*+(?:\"[^\"]*+\"|'[^']*+')?+[^>=]*+)*+"
_MARKUP = re.compile(
    rb"<(?:(?i:(style|script|title|template|iframe|noembed|noframes)(?![^\s/>])[^>]*+>?"
    rb"((?:[^<]++|<(?!/\1[\s/>]))*+)(?:<[^>]*+>?)?)"
    rb"|(/?[a-zA-Z][^\s/>]*+)(%s)>?"
    rb"|!--(?:-?>|.*?(?:--!?>|\Z))"
    rb"|[!?/][^>]*+>?)" % _ATTRIBUTES,
    re.S,
)
_STRIDE = _MARKUP.groups + 1
_ATTRIBUTE = re.compile(rb"([^\s=/]++)(?:\s*+=\s*+(?:\"([^\"]*+)|'([^']*+)|(\S*+))[\"']?)?")
_ALT = re.compile(rb"alt(?<=[\s\"']alt)\s*+=\s*+(?:\"([^\"]*+)|'([^']*+)|(\S*+))")
_ENTITY = re.compile(rb"&(?:#[xX]?[0-9a-fA-F]{1,32}|\w{1,32});?")

_BLOCKS = b"""td th tr p br div table li dl ol ul dd dt h1 h2 h3 h4 h5 h6 hr img center option body
    blockquote pre section article header footer button""".split()
_SEPARATORS = {slash + name: b" " for name in _BLOCKS for slash in (b"", b"/")}
_VOID = frozenset(b"area base br col embed hr img input link meta source track wbr".split())
# An opening tag closes these elements, if one is the innermost.
_CLOSES = {
    **dict.fromkeys(b"p div table ul ol h1 h2 h3 h4 h5 h6 blockquote center pre".split(), (b"p",)),
    b"li": (b"p", b"li"),
    b"td": (b"p", b"td", b"th"),
    b"th": (b"p", b"td", b"th"),
    b"tr": (b"p", b"td", b"th", b"tr"),
}
_STYLE_ATTRIBUTES = {
    b"color": b"color",
    b"text": b"color",
    b"bgcolor": b"background-color",
    b"background": b"background-image",
}
_STYLING = re.compile(rb"color|style|text|background|hidden")
_LINK_STYLE = ((b"color", b"blue"),)


class Page(NamedTuple):
    """The content of one text part, as UTF-8."""

    visible: bytes
    hidden: bytes = b""
    labels: bytes = b""
    """The title, and images' `alt` texts."""
    attributes: bytes = b""
    """Those of all visible tags, in lower case."""
    anchors: tuple[tuple[bytes, bytes], ...] = ()
    """The attributes and the text of links whose text holds a dot."""

    @classmethod
    def joined(cls, pages: list[Page]) -> Page:
        """Put pages end to end."""
        return cls(
            b"\n".join(page.visible for page in pages),
            b" ".join(page.hidden for page in pages if page.hidden),
            b" ".join(page.labels for page in pages),
            b" ".join(page.attributes for page in pages),
            tuple(anchor for page in pages for anchor in page.anchors),
        )


def read_html(html: bytes) -> Page:
    """Read a page. Blocks become spaces; comments and inline tags vanish without splitting a word."""
    pieces = _MARKUP.split(html, MAX_TAGS)
    texts = pieces[::_STRIDE]
    names = _lowered(pieces[3::_STRIDE])
    attributes = _lowered(pieces[4::_STRIDE])
    unshown: dict[bytes, list[bytes]] = {b"style": [], b"title": []}
    for name, content in zip(filter(None, pieces[1::_STRIDE]), _present(pieces[2::_STRIDE]), strict=True):
        unshown.setdefault(name.lower(), []).append(content)
    hidden = []
    if styles.may_hide_text(html.lower()):
        rules = styles.style_rules(b"\n".join(unshown[b"style"]).lower())
        for position, removed in _hidden_positions(names, attributes, rules):
            hidden.append(texts[position + 1])
            texts[position + 1] = b" " if hidden[-1].isspace() else b""
            if removed:
                attributes[position] = names[position] = b""
    joined = [b""] * (2 * len(texts) - 1)
    joined[::2] = texts
    joined[1::2] = map(_SEPARATORS.get, names, repeat(b""))
    all_attributes = b" ".join(filter(None, attributes))
    labels = unshown[b"title"] + list(map(b"".join, _ALT.findall(all_attributes)))
    return Page(
        _unescape(b"".join(joined)),
        _unescape(b" ".join(hidden)),
        _unescape(b" ".join(labels)),
        all_attributes,
        _anchors(names, attributes, texts),
    )


def _lowered(items: list[bytes | None]) -> list[bytes]:
    return [item.lower() if item else b"" for item in items]


def _present(items: list[bytes | None]) -> list[bytes]:
    return [item for item in items if item is not None]


def _hidden_positions(
    names: list[bytes], attributes: list[bytes], rules: dict[bytes, dict[bytes, bytes]]
) -> list[tuple[int, bool]]:
    """List each tag that hidden text follows, and whether it takes up no room on the page."""
    found = []
    current = Appearance()
    open_names: list[bytes] = [b""]
    parents: list[Appearance] = []
    open_counts: dict[bytes, int] = {}
    element_style = functools.cache(functools.partial(_element_style, rules)) if rules else _own_style
    for position, name in enumerate(names):
        if name[:1] == b"/":
            name = name[1:]
            closed = None if open_counts.get(name) else name
            while closed != name:
                closed = open_names.pop()
                open_counts[closed] -= 1
                current = parents.pop()
        elif name and name not in _VOID:
            while open_names[-1] in _CLOSES.get(name, ()):
                open_counts[open_names.pop()] -= 1
                current = parents.pop()
            open_names.append(name)
            open_counts[name] = open_counts.get(name, 0) + 1
            parents.append(current)
            if style := element_style(name, attributes[position]):
                current = styles.styled(current, style)
        if current.hides_text:
            found.append((position, current.removed))
    return found


def _own_style(name: bytes, attributes: bytes) -> Declarations:
    """Do as `_element_style` on a page with no style sheet, where most tags can be passed over."""
    if not attributes or not _STYLING.search(attributes):
        return _LINK_STYLE if name == b"a" else ()
    if len(attributes) > _MAX_CACHED_BYTES:
        return _element_style({}, name, attributes)
    return _cached_style(name, attributes)


@functools.lru_cache(maxsize=8192)
def _cached_style(name: bytes, attributes: bytes) -> Declarations:
    return _element_style({}, name, attributes)


def _element_style(rules: dict[bytes, dict[bytes, bytes]], name: bytes, attributes: bytes) -> Declarations:
    """Gather an element's declarations, weakest first."""
    style = dict(_LINK_STYLE) if name == b"a" else {}
    if not attributes and not rules:
        return tuple(style.items())
    values = {key: a or b or c for key, a, b, c in reversed(_ATTRIBUTE.findall(attributes))}
    if b"hidden" in values:
        style[b"display"] = b"none"
    for key in values.keys() & _STYLE_ATTRIBUTES.keys():
        style[_STYLE_ATTRIBUTES[key]] = values[key]
    if rules:
        marks = [b"." + word for word in values.get(b"class", b"").split()] + [b"#" + values.get(b"id", b"")]
        style.update(rules.get(name, ()))
        for mark in marks:
            style.update(rules.get(mark, ()))
            style.update(rules.get(name + mark, ()))
    if b"style" in values:
        style.update(styles.declarations(_unescape(values[b"style"])))
    return styles.relevant(style)


def _anchors(
    names: list[bytes], attributes: list[bytes], texts: list[bytes]
) -> tuple[tuple[bytes, bytes], ...]:
    found = []
    start = -1
    for _ in range(min(names.count(b"a"), _MAX_ANCHORS)):
        start = names.index(b"a", start + 1)
        inside = names[start + 1 : start + _MAX_ANCHOR_TAGS]
        end = start + 1 + (inside.index(b"/a") if b"/a" in inside else 0)
        text = b"".join(texts[start + 1 : end + 1])
        if ord(".") in text:
            found.append((attributes[start], _unescape(text[:_MAX_ANCHOR_BYTES])))
    return tuple(found)


def _unescape(text: bytes) -> bytes:
    if ord("&") in text:
        text = _ENTITY.sub(lambda entity: _character(entity[0]), text.replace(b"&nbsp;", b" "))
    return b" ".join(text.split())


@functools.lru_cache(maxsize=1024)
def _character(entity: bytes) -> bytes:
    from html import unescape

    return unescape(entity.decode()).encode()
