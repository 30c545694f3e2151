"""What only a generative model gives: p(x), and new rows."""

import numpy as np

from tallybayes.classifier.core import Classifier, Inputs
from tallybayes.data.examples import Label, as_classes
from tallybayes.data.rows import Rows
from tallybayes.data.schema import ColumnName
from tallybayes.errors import TallyBayesError
from tallybayes.models import bayes
from tallybayes.models.base import draw_indices

MAX_DRAWS = 10_000_000


def class_log_likelihood(classifier: Classifier, rows: Rows) -> np.ndarray:
    """log p(x|y), rows × classes."""
    return classifier.map_chunks(rows, lambda inputs: _log_density(classifier, inputs)[0])


def log_density(classifier: Classifier, rows: Rows) -> np.ndarray:
    priors = classifier.parameters.log_priors
    return classifier.map_chunks(
        rows, lambda inputs: bayes.log_sum(_log_density(classifier, inputs)[0] + priors)
    )


def draw(
    classifier: Classifier, count: int, rng: np.random.Generator, label: Label | None = None
) -> tuple[Rows, np.ndarray]:
    """Rows as the user gives them, and their labels."""
    require_density(classifier)
    if not isinstance(count, int | np.integer) or not 1 <= count <= MAX_DRAWS:
        raise TallyBayesError(f"the number of rows to draw must be from 1 to {MAX_DRAWS:,}, not {count!r}")
    scorers, priors, _, labels = classifier.parameters
    if label is None:
        codes = draw_indices(np.exp(priors[0]), count, rng)
    else:
        codes = np.full(count, class_place(classifier, label))
    return decode(classifier, [scorer.draw(codes, rng) for scorer in scorers]), labels[codes]


def decode(classifier: Classifier, draws: Inputs) -> Rows:
    """Assemble rows as the user gives them from what each part drew."""
    schema = classifier.settings.schema
    cells: dict[ColumnName, object] = {}
    for part, drawn in zip(classifier.settings.parts, draws, strict=True):
        if drawn is not None:
            cells = part.encoder.decode(schema, drawn) | cells
    return schema.decode(cells)


def class_place(classifier: Classifier, label: Label) -> int:
    [label] = as_classes([label], classifier.labels)
    if label not in classifier.labels:
        listed = ", ".join(map(repr, classifier.labels[:30]))
        raise TallyBayesError(f"the model has no class {label!r}; its classes are {listed}")
    return classifier.labels.index(label)


def require_density(classifier: Classifier) -> None:
    classifier.settings.require_whole()
    if not classifier.settings.is_density:
        raise TallyBayesError(
            "the complement model is not a density: it can't score, draw or flag novel rows"
        )


def _log_density(classifier: Classifier, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
    require_density(classifier)
    scorers = classifier.parameters.scorers
    factors = classifier.map_parts(lambda part: scorers[part].log_density(inputs[part]))
    (density, items), *rest = filter(None, factors)
    for more, more_items in rest:
        density = density + more
        items = items + more_items
    return density, items
