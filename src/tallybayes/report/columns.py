"""A classifier's columns of numbers, dates and categories, by name."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from numbers import Integral
from typing import cast

import numpy as np

from tallybayes.analysis.explain import explain
from tallybayes.classifier.core import Classifier
from tallybayes.classifier.recipes import COVARIANCES
from tallybayes.data.levels import plain_value
from tallybayes.data.matrices import CATEGORIES, NUMBERS, MatrixSchema, Sparse, shown_value
from tallybayes.data.rows import Rows, take
from tallybayes.data.schema import VECTOR
from tallybayes.data.table import CATEGORY, NUMBER, TEXT, TableSchema, numbers_of
from tallybayes.errors import TallyBayesError
from tallybayes.io.reader import name_key
from tallybayes.models.gaussian import GaussianScorer

MOST_CATEGORIES = 7  # in a picture, one for each colour
_ROWS_TO_RANK_BY = 300
_CELLS_TO_RANK_BY = 200_000


def kinds_of(classifier: Classifier) -> dict[str, str]:
    """The columns that have a distribution, which a text has not."""
    schema = classifier.settings.schema
    if isinstance(schema, MatrixSchema):
        kind = CATEGORY if schema.holds == CATEGORIES else NUMBER
        return {schema.column_name(column): kind for column in range(schema.width)}
    used = schema.used if isinstance(schema, TableSchema) else {}
    return {name: column.kind for name, column in used.items() if column.kind not in (TEXT, VECTOR)}


def gaussian_part(classifier: Classifier) -> tuple[GaussianScorer, list[str]] | None:
    """With the names of its columns. A blend's Gaussians are only some of its voices, so they don't count."""
    settings = classifier.settings
    encoder = settings.parts[0].encoder
    if settings.options.kind not in COVARIANCES or encoder.gives.sort != NUMBERS:
        return None
    scorer = cast(GaussianScorer, classifier.parameters.scorers[0])
    return scorer, [
        encoder.feature_name(settings.schema, column) for column in range(scorer.likelihood.width)
    ]


def find(column: object, names: Sequence[str], what: str) -> int:
    """The place of a column that is given by name or by position. `what` says which columns `names` are."""
    if isinstance(column, Integral) and 0 <= int(column) < len(names):
        return int(column)
    for spelling in (str, name_key):
        if isinstance(column, str) and spelling(column) in (known := list(map(spelling, names))):
            return known.index(spelling(column))
    listed = ", ".join(map(repr, names[:30])) or "none"
    raise TallyBayesError(f"{column!r} is not among the model's {what}: it has {listed}")


def numbers(classifier: Classifier, rows: Rows, name: str) -> np.ndarray:
    """NaN where missing. A date is its days since 1970."""
    is_table = isinstance(classifier.settings.schema, TableSchema)
    return numbers_of(rows[name]) if is_table else _matrix_column(classifier, rows, name).astype(float)


def categories(classifier: Classifier, rows: Rows, name: str) -> list[str]:
    """Spellings that the model takes for one category are one here too."""
    schema = cast(MatrixSchema | TableSchema, classifier.settings.schema)
    if isinstance(schema, MatrixSchema):
        return [shown_value(plain_value(cell)) for cell in _matrix_column(classifier, rows, name).tolist()]
    keys = map(schema.used[name].category, rows[name].to_pylist())
    return [shown_value(schema.spelt(name, key) or None) for key in keys]


def most_telling(classifier: Classifier, rows: Rows, most: int) -> list[str]:
    """The columns worth drawing that give the most evidence for or against these rows' predictions."""
    kinds = kinds_of(classifier)
    evidence = Counter[str]()
    count = min(len(rows), _ROWS_TO_RANK_BY, _CELLS_TO_RANK_BY // max(len(kinds), 1) + 1)
    for explanation in explain(classifier, take(rows, np.arange(count) * len(rows) // count)):
        amounts = explanation.contributions
        evidence.update({name: abs(amount) for name, amount in amounts.items() if amount and name in kinds})
    ranked = (name for name, _ in evidence.most_common())
    drawable = (
        name for name in ranked if kinds[name] != CATEGORY or _has_common_values(classifier, rows, name)
    )
    return list(islice(drawable, most))


def _has_common_values(classifier: Classifier, rows: Rows, name: str) -> bool:
    """Otherwise, as for ticket numbers, a picture would show little but "more"."""
    counts = Counter(categories(classifier, rows, name))
    return 4 * sum(count for _, count in counts.most_common(MOST_CATEGORIES)) >= len(rows)


def _matrix_column(classifier: Classifier, rows: Rows, name: str) -> np.ndarray:
    at = list(kinds_of(classifier)).index(name)
    return rows.to_scipy()[:, [at]].toarray()[:, 0] if isinstance(rows, Sparse) else rows[:, at]
