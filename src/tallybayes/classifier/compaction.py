"""A small copy of a classifier that only predicts and explains."""

from dataclasses import replace

from tallybayes.classifier.core import Classifier
from tallybayes.classifier.part import Part
from tallybayes.errors import TallyBayesError

MEGABYTES = 4.0  # room for some 400,000 terms


def compact(classifier: Classifier, megabytes: float = MEGABYTES) -> Classifier:
    """Drop the parts of no weight, keep only the slopes of linear ones, and prune the terms to fit."""
    settings = classifier.settings
    settings.require_whole()
    if not (isinstance(megabytes, int | float) and 0 < megabytes < 1e6):
        raise TallyBayesError(f"megabytes must be a number above 0, not {megabytes!r}")
    classifier = classifier.with_guesses()
    scorers = classifier.parameters.scorers
    kept = [at for at, part in enumerate(settings.parts) if any(part.weights) or not part.weights or at == 0]
    parts = {}
    tallies = {}
    spare = megabytes * 1e6
    # Small parts come first, so that what they don't need of their share goes to the large ones.
    waiting = sorted(kept, key=lambda at: classifier.tallies[at].bytes_used)
    while waiting:
        weights = [sum(map(abs, settings.parts[at].weights)) + 1e-9 for at in waiting]
        at = waiting.pop(0)
        likelihood, view_weights, arrays = scorers[at].compacted(spare * weights[0] / sum(weights))
        if classifier.tallies[at].bytes_used:
            spare -= sum(array.nbytes for array in arrays.values())
        parts[at] = Part.of(settings.parts[at].encoder, likelihood, view_weights)
        tallies[at] = likelihood.restore(arrays, classifier.class_weights)
    settings = replace(settings, parts=tuple(parts[at] for at in kept), is_compact=True, typicality=None)
    return Classifier.holding(
        settings, classifier.labels, classifier.class_weights, [tallies[at] for at in kept]
    )
