"""Classifying the rows of a table as it is."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, ClassVar, cast

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import Tags, check_array

from tallybayes.classifier.settings import Settings
from tallybayes.data.arguments import Data, Priors
from tallybayes.data.rows import Rows
from tallybayes.data.schema import Schema
from tallybayes.errors import DataError
from tallybayes.estimators.few_labels import Encoder, FewLabels
from tallybayes.options import TABLE, Options

if TYPE_CHECKING:
    from tallybayes.data.table import TableSchema


class TableClassifier(FewLabels):
    """Classify a pandas, Polars or Arrow table, or dict rows, of numbers, categories, dates, text and missing cells.

    Parameters
    ----------
    columns : dict of column to kind, optional
        Overrides the inferred kinds, as in `{"zip": "category"}`. A kind is "number", "category", "date", "text",
        "vector" or "identifier", which is ignored.
    model : str, default="auto"
        "auto" is a self-tuned blend. "categorical", "gaussian", "gda", "qda", "multinomial", "bernoulli" and
        "complement" are the textbook models, and only they read `alpha` and `shrinkage`.
    bins : int or dict, optional
        The number of bins for every number column, or some columns' own numbers or edges.
    binning : {"quantile", "uniform"}, default="quantile"
        Whether bins hold equally many rows or are equally wide.
    alpha : float, default=1.0
        The pseudo-count that is added to each category, bin or term in each class.
    shrinkage : float, default=0.0
        A number of pseudo-rows with independent columns, added to each covariance.
    priors : array-like of shape (n_classes,) or dict, optional
        The classes' probabilities, if not their shares of the rows.
    prior_alpha : float, default=0.0
        The pseudo-count that is added to each class's rows for its prior.
    hash_slots : int, optional
        Hash terms into this many slots, which bounds memory.
    encoder : str, path or object, optional
        A sentence encoder, whose vectors join the blend: a Hugging Face name, a folder, or an object with
        `encode(texts)`.

    Examples
    --------
    >>> rows = [{"plan": "free", "days": 3}, {"plan": "paid", "days": 400}] * 3
    >>> model = TableClassifier().fit(rows, ["left", "stayed"] * 3)
    >>> model.predict([{"plan": "paid", "days": None}]).tolist()
    ['stayed']
    """

    _input = TABLE
    _option_names: ClassVar[dict[str, str]] = {"model": "kind"}

    def __init__(
        self,
        columns: Mapping[str, str] | None = None,
        *,
        model: str = "auto",
        bins: int | Mapping[str, int | Iterable[object]] | None = None,
        binning: str = "quantile",
        alpha: float = 1.0,
        shrinkage: float | str = 0.0,
        priors: Priors = None,
        prior_alpha: float = 0.0,
        hash_slots: int | None = None,
        encoder: Encoder = None,
    ) -> None:
        self.columns = columns
        self.model = model
        self.bins = bins
        self.binning = binning
        self.alpha = alpha
        self.shrinkage = shrinkage
        self.priors = priors
        self.prior_alpha = prior_alpha
        self.hash_slots = hash_slots
        self.encoder = encoder

    @property
    def column_kinds_(self) -> dict[str, str]:
        schema = cast("TableSchema", self.classifier_.settings.schema)
        return {column.name: column.kind for column in schema.columns}

    @property
    def feature_names_in_(self) -> np.ndarray:
        return np.array(list(self.column_kinds_), object)

    @property
    def n_features_in_(self) -> int:
        return len(self.column_kinds_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.allow_nan = tags.input_tags.dict = True
        return tags

    def _infer_schema(self, X: Data, options: Options) -> tuple[Schema, Rows]:
        from tallybayes.data.inference import infer_and_prepare  # loads Arrow

        return infer_and_prepare(_checked(X), options.columns, options.bins)

    def _rows(self, X: Data, settings: Settings | None = None) -> Rows:
        return super()._rows(self._of_right_width(X, settings), settings)

    def _rows_to_score(self, X: Data) -> Rows:
        return self.classifier_.settings.schema.prepare_to_score(
            X if type(X) is list else self._of_right_width(X)
        )

    def _of_right_width(self, X: Data, settings: Settings | None = None) -> Data:
        X = _checked(X)
        width = len((settings or self.classifier_.settings).schema.kinds)
        if isinstance(X, np.ndarray) and X.ndim == 2 and X.shape[1] != width:
            raise DataError(
                f"X has {X.shape[1]} features, but TableClassifier is expecting {width} features as input"
            )
        return X


def _checked(X: Data) -> Data:
    """Check an array as scikit-learn does. Tables and lists of rows have checks of their own."""
    is_array = hasattr(X, "__array__") and not hasattr(X, "columns")
    if not (is_array or issparse(X)) or (getattr(X, "ndim", 2) == 1 and getattr(X, "dtype", None) == "O"):
        return X
    try:
        return check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=0)
    except (TypeError, ValueError) as error:
        raise DataError(str(error)) from None
