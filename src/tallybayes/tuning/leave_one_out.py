"""Scoring learnt rows against the tally less themselves."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np

from tallybayes.classifier.core import BatchStats, Classifier, Inputs
from tallybayes.data.examples import Examples, places_in
from tallybayes.data.rows import Rows, take
from tallybayes.errors import ColumnError, TallyError
from tallybayes.models import bayes
from tallybayes.models.base import LeftOut
from tallybayes.parallel import map_in_order, one_blas_thread

_Use = Callable[[slice, Inputs, LeftOut, list[np.ndarray]], None]


def view_log_likelihoods(classifier: Classifier, rows: Rows, left_out: LeftOut) -> np.ndarray:
    """Return every view's left-out scores, rows × views × classes."""
    scores = np.empty((len(rows), len(classifier.settings.weights), len(classifier.labels)))

    def use(chunk: slice, _inputs: Inputs, _left_out: LeftOut, by_part: list[np.ndarray]) -> None:
        np.concatenate(by_part, axis=1, out=scores[chunk])

    _score_chunks(classifier, rows, left_out, True, use)
    return scores


def leave_one_out(
    classifier: Classifier, examples: Examples, form: bayes.Output, exact: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's posterior from the classifier less that row, and whether it is only approximate.

    If `exact`, a part whose formula is approximate for a row subtracts that row instead, where it can.
    """
    settings = classifier.settings
    parameters = classifier.parameters
    labels = places_in(classifier.labels, examples.labels)[examples.codes]
    posteriors = np.empty((len(labels), len(classifier.labels)))
    class_weights = classifier.class_weights[labels]
    emptied = class_weights - examples.weights <= 1e-9 * class_weights

    def use(chunk: slice, inputs: Inputs, left_out: LeftOut, by_part: list[np.ndarray]) -> None:
        scores = np.ascontiguousarray(by_part[0][:, 0])
        for more in by_part[1:]:
            scores += more[:, 0]
        classifier.correct(scores, inputs, left_out)
        priors = parameters.log_priors
        if settings.learns_priors:
            # A row's absence changes only its own class's prior, the rest being a constant.
            share = left_out.weights * ~emptied[chunk] / (class_weights[chunk] + settings.options.prior_alpha)
            priors = priors.repeat(len(scores), axis=0)
            priors[np.arange(len(scores)), left_out.labels] += np.log1p(-share)
        posteriors[chunk] = bayes.posterior(scores, priors, parameters.biases, form)

    left_out = LeftOut(labels, examples.weights)
    inexact = _score_chunks(classifier, examples.rows, left_out, False, use, ~emptied if exact else None)
    return posteriors, inexact | emptied


@contextmanager
def trained(
    whole: Classifier, less: Iterator[BatchStats] | None, of: Iterator[BatchStats]
) -> Iterator[Classifier]:
    """A classifier `of` some counts: for the while, `whole` `less` the others, if that keeps its precision."""
    removed = []
    classifier = whole
    try:
        for stats in less or ():
            whole.prepare_subtraction(stats)()
            removed.append(stats)
    except TallyError:
        less = None
    if less is None:
        classifier = whole.blank()
        for stats in of:
            classifier.add(stats)
    yield classifier
    for stats in removed:
        whole.add(stats)


def _score_chunks(
    classifier: Classifier,
    rows: Rows,
    left_out: LeftOut,
    by_view: bool,
    use: _Use,
    wanted_exact: np.ndarray | None = None,
) -> np.ndarray:
    """Hand each chunk's scores, part by part, to `use` on threads. Return which rows' are only approximate."""
    scorers = classifier.parameters.scorers
    inexact = np.zeros(len(rows), bool)

    def score(chunk: slice) -> None:
        inputs = classifier.encode(rows[chunk])
        taken = LeftOut(left_out.labels[chunk], left_out.weights[chunk])

        def score_part(part: int) -> np.ndarray:
            scores, flags = scorers[part].left_out(inputs[part], taken, by_view)
            flags = np.full(len(scores), flags)
            for row in () if wanted_exact is None else (flags & wanted_exact[chunk]).nonzero()[0][:, None]:
                alone = LeftOut(taken.labels[row], taken.weights[row])
                with suppress(TallyError, ColumnError):  # too little would be left to compute with
                    scores[row] = scorers[part].subtracting_each(take(inputs[part], row), alone, by_view)
                    flags[row] = False
            inexact[chunk] |= flags
            return scores

        use(chunk, inputs, taken, classifier.map_parts(score_part))

    with one_blas_thread():  # BLAS's own threads would go on spinning while ours work
        for scorer in scorers:
            scorer.prepare_left_out()
        list(map_in_order(score, classifier.slices(rows, len(classifier.settings.weights) if by_view else 1)))
    return inexact
