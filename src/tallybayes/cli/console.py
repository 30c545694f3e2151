"""Results to standard output; notes and progress to standard error."""

import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from tallybayes.analysis.display import padded, printable, width_of

if TYPE_CHECKING:
    from tqdm import tqdm

_PATIENCE = 2.0  # seconds of silence before a progress bar appears


def note(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def show(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def show_json(value: object) -> None:
    print(json.dumps(value, allow_nan=False))


def show_table(rows: Sequence[Sequence[object]], left: int = 1, last_left: bool = False) -> None:
    """The first `left` columns are set to the left, and the rest to the right."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(width_of, column)) for column in zip(*cells, strict=True)]
    right = [left <= at < len(widths) - last_left for at in range(len(widths))]
    for row in cells:
        print("  ".join(map(padded, row, widths, right, strict=True)).rstrip())


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def counted(number: float, noun: str) -> str:
    return f"{number:,.10g} {noun}" + ("" if number == 1 else "es" if noun.endswith("s") else "s")


class Progress:
    """A bar for each pass over the data, once the work has proved long."""

    def __init__(self, total: int, unit: str = "B") -> None:
        self._total = total
        self._unit = unit
        self._started = time.monotonic()
        self._bar: tqdm | None = None
        self._done = self._passes = 0

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None

    def new_pass(self) -> Callable[[int], None]:
        self.__exit__()
        self._done = 0
        self._passes = self._passes + 1
        return self._advance

    def _advance(self, amount: int) -> None:
        self._done += amount
        if self._bar is not None:
            self._bar.update(amount)
        elif time.monotonic() - self._started > _PATIENCE and self._done < self._total:
            from tqdm import tqdm

            self._bar = tqdm(
                desc=f"pass {self._passes}" if self._passes > 1 else None,
                total=self._total,
                initial=self._done,
                unit=self._unit,
                unit_scale=self._unit == "B",
                leave=not sys.stderr.isatty(),
                mininterval=0.2 if sys.stderr.isatty() else 10,  # a log needs few lines
                maxinterval=60,
            )
