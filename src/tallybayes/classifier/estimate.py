"""How well a blend does on rows that it has not learnt."""

from dataclasses import dataclass, field

import numpy as np

from tallybayes.classifier.coverage import Coverage
from tallybayes.data.examples import Label
from tallybayes.records import stored

_STALE_GROWTH = 1.5
_STALE_NEW_SHARE = 0.05


@stored("estimate")
@dataclass(frozen=True)
class Estimate:
    """A blend's quality on left-out rows, each scored without its repeats.

    Attributes
    ----------
    accuracy, log_loss : float
        With the classes' own shares as priors. A class's only row counts as an error.
    rows : int
        How many rows were scored.
    baseline : float or None
        The accuracy of always answering the commonest class.
    recalls : tuple of (label, float or None)
        The share of each class's rows that were found, or None if none was scored.
    coverage : Coverage or None
        How often its surer answers were wrong, from which `max_error` finds its cutoff.

    Examples
    --------
    >>> Estimate(accuracy=0.9, log_loss=0.25, rows=400, baseline=0.5)
    Estimate(accuracy=0.9, log_loss=0.25, rows=400, baseline=0.5)
    """

    accuracy: float
    log_loss: float
    rows: int
    baseline: float | None = None
    recalls: tuple[tuple[Label, float | None], ...] = field(default=(), repr=False)
    coverage: Coverage | None = field(default=None, repr=False)
    held: float = field(default=0.0, repr=False)  # the weight of the rows that the model had then

    def describes(self, labels: list[Label], class_weights: np.ndarray) -> bool:
        """Tell whether a model of these classes is still much like the one that was measured."""
        total = class_weights.sum()
        known = dict(self.recalls).keys() or set(labels)
        new = class_weights[[label not in known for label in labels]].sum()
        return bool(1 / _STALE_GROWTH < total / max(self.held, 1e-300) < _STALE_GROWTH) and bool(
            new <= _STALE_NEW_SHARE * total
        )
