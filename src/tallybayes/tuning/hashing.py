"""Keeping a huge vocabulary within bounds, by hashing its n-grams and then, if need be, its words."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tallybayes.classifier.core import Classifier, TallyFullError
from tallybayes.classifier.part import Part
from tallybayes.classifier.settings import Settings
from tallybayes.data.sample import Sample
from tallybayes.tokens.terms import TERMS

MAX_VOCABULARY_BYTES = 400 << 20  # bytes of exact terms, past which they are hashed
_MAX_SLOT_BYTES = 100 << 20  # for one space's slots, with up to 20 classes in each
# So many terms come from hundreds of thousands of short texts, or from long ones, to which a sketch adds little.
_SKETCHED_SHARE = 1 / 8
_DOUBLINGS = 4


def tally_within_bounds(
    tally: Callable[[Settings, int | None], Classifier], settings: Settings, sample: Sample | None
) -> Classifier:
    """Call `tally` with settings and a bound on its bytes, hashing more each time that it is full."""
    classes = len(sample.examples.labels) if sample else 0
    try:
        if not (sample and _will_overflow(settings, sample)):
            return tally(settings, MAX_VOCABULARY_BYTES)
    except TallyFullError as full:
        classes = max(classes, full.classes)
    ngrams_hashed = _for_huge_input(settings, 0, _slots_for(classes))
    if ngrams_hashed.parts != settings.parts:
        try:
            return tally(ngrams_hashed, MAX_VOCABULARY_BYTES + _MAX_SLOT_BYTES)
        except TallyFullError as full:
            classes = max(classes, full.classes)
    return tally(_for_huge_input(settings, _slots_for(classes), _slots_for(classes)), None)


def _will_overflow(settings: Settings, sample: Sample) -> bool:
    """Foretell from a sample whether exact n-grams will be too many, which spares counting most of them twice.

    By Heaps' law, each doubling of the rows multiplies the terms by about as much as the one before, or a little
    less. So ever more of the sample is counted, until the forecast fits or the sample is used up.
    """
    if sample.is_whole or _for_huge_input(settings, 0, 1).parts == settings.parts:
        return False
    parts = tuple(part for part in settings.parts if part.encoder.gives.sort == TERMS)
    pilot = Classifier(replace(settings, parts=parts))
    doublings_left = np.log2(sample.rows_seen / sample.copies.sum()) + _DOUBLINGS
    counted = 0
    size = 0
    for halvings in range(_DOUBLINGS, -1, -1):
        rows = slice(counted, len(sample.keys) >> halvings)
        earlier = size
        size = pilot.add_batches([sample.examples.cut(rows)]).bytes_used
        if counted and size * min(size / earlier, 2) ** doublings_left <= MAX_VOCABULARY_BYTES:
            return False
        counted = rows.stop
        doublings_left -= 1
    return True


def _slots_for(classes: int) -> int:
    return 1 << int(np.log2(_MAX_SLOT_BYTES / (48 + 12 * min(classes, 20))))


def _for_huge_input(settings: Settings, word_slots: int, ngram_slots: int) -> Settings:
    def lightened(part: Part) -> Part:
        hashed = part.hashed(word_slots, ngram_slots)
        return part if hashed == part else hashed.resampled(_SKETCHED_SHARE)

    return replace(settings, parts=tuple(map(lightened, settings.parts)))
