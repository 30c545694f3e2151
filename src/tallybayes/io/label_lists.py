"""Cells that hold several labels: joined by a mark, or written as a list."""

import ast
import json
import re
from collections import Counter
from collections.abc import Sequence

_BRACKETED = re.compile(r"""\[(\s*|\s*["'].*|[-\d.,\s]+)\]""", re.DOTALL)
_MOST_LIST_CHARACTERS = 100_000
_USUAL_MARKS = "|;,"


def split_labels(cell: str, separator: str) -> list[str]:
    """Return the labels in a cell, which may also be a list as JSON or Python writes one."""
    names = _listed(cell)
    return [name for name in map(str.strip, cell.split(separator) if names is None else names) if name]


def list_hint(labels: Sequence[object]) -> str:
    """If these classes look like lists of labels, return a sentence that says what to do. Otherwise nothing."""
    spellings = [label for label in labels if isinstance(label, str)]
    for mark in _USUAL_MARKS:
        lists = [set(split_labels(spelling, mark)) for spelling in spellings]
        times = Counter(name for names in lists for name in names)
        alone = {name for names in lists if len(names) == 1 for name in names}
        # A mark may be part of a name. In a list, the pieces are met again, alone or in other lists.
        joined = [
            (
                spelling,
                _listed(spelling) is not None
                or bool(names & alone)
                or min(map(times.__getitem__, names)) > 1,
            )
            for spelling, names in zip(spellings, lists, strict=True)
            if len(names) > 1
        ]
        likely = [spelling for spelling, is_list in joined if is_list]
        if 2 * len(likely) > len(joined):
            remedy = f"for several labels a row, give --label-separator {mark!r}"
            return f" Labels such as {likely[0]!r:.60} look like lists: {remedy}"
    return ""


def _listed(cell: str) -> list[str] | None:
    if len(cell) < _MOST_LIST_CHARACTERS and _BRACKETED.fullmatch(cell):
        for parse in (json.loads, ast.literal_eval):
            try:
                return [str(name) for name in parse(cell) if name is not None]
            except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
                continue
    return None
