"""Which rows a classifier holds, by their fingerprints. Only the default models know."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import cast

import numpy as np

from tallybayes.classifier.core import Classifier
from tallybayes.data.examples import Examples, places_in
from tallybayes.data.rows import Rows
from tallybayes.data.schema import Batch
from tallybayes.encoders.fingerprints import FINGERPRINTS
from tallybayes.errors import NotHeldError
from tallybayes.tally.fingerprints import FingerprintTable, is_kept
from tallybayes.tally.term_kernels import LENGTH

_MANY_ROWS = 200


@contextmanager
def naming_unheld(
    classifier: Classifier, batches: Callable[[], Iterable[tuple[Examples, Callable[[int], str]]]]
) -> Iterator[None]:
    """If forgetting is refused, name the first row that was never learnt. Each batch has a way to name its rows."""
    try:
        yield
    except NotHeldError:
        if (part := _position(classifier)) is None:
            raise
        for examples, place in batches():
            if len(unheld := _unheld(classifier, part, examples)):
                row = int(unheld[0])
                raise NotHeldError(
                    f"cannot forget {place(row)}: the model does not hold such a row with the label"
                    f" {examples.labels[examples.codes[row]]!r}"
                ) from None
        raise


class RepeatCounter:
    """Counts the rows added to a classifier from now on that it holds already, with the same label."""

    def __init__(self, classifier: Classifier) -> None:
        classifier.settings.require_whole()
        self._classifier = classifier
        self._labels = classifier.labels
        self._part = _position(classifier)
        self._before = None if self._part is None else _table(classifier, self._part).snapshot()

    def repeats(self) -> int | None:
        """Return their number, estimated if the fingerprints are past their bound, or None if there are none."""
        if self._part is None or self._before is None:
            return None
        tally = _table(self._classifier, self._part)
        before = self._before.halved(tally.halvings)
        classes = places_in(self._classifier.labels, self._labels)[before.classes]
        now = tally.counts_at(before.keys.repeat(before.runs[:, LENGTH]), classes)
        return round(float((now - before.values[:, 0]).sum()) * 2**tally.halvings)


def are_repeats(classifier: Classifier, rows: Rows) -> np.ndarray:
    """Tell which rows are held, with any label. None counts if so few rows are possible that repeats are chance."""
    repeats = np.zeros(len(rows), bool)
    if (part := _position(classifier)) is not None:
        settings = classifier.settings
        tally = _table(classifier, part)
        if tally.table.size >= min(_MANY_ROWS, classifier.class_weights.sum() / 4):
            repeats[tally.entries(settings.parts[part].encoder.encode(Batch(settings.schema, rows)))[0]] = (
                True
            )
    return repeats


def _position(classifier: Classifier) -> int | None:
    parts = enumerate(classifier.settings.parts)
    return next((position for position, part in parts if part.encoder.gives == FINGERPRINTS), None)


def _table(classifier: Classifier, part: int) -> FingerprintTable:
    return cast(FingerprintTable, classifier.tallies[part])


def _unheld(classifier: Classifier, part: int, examples: Examples) -> np.ndarray:
    settings = classifier.settings
    tally = _table(classifier, part)
    keys = settings.parts[part].encoder.encode(Batch(settings.schema, examples.rows))
    classes = places_in(classifier.labels, examples.labels)[examples.codes]
    return (is_kept(keys, tally.halvings) & (classes >= 0) & (tally.counts_at(keys, classes) == 0)).nonzero()[
        0
    ]
