"""Estimators of arrays: how scikit-learn expects their input to be checked."""

from typing import Any, ClassVar, cast

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, validate_data

from tallybayes.classifier.recipes import matrix_schema
from tallybayes.classifier.settings import Settings
from tallybayes.data.arguments import Data
from tallybayes.data.matrices import MatrixSchema, check_sparse
from tallybayes.data.rows import Rows, is_arrow
from tallybayes.estimators.base import Estimator
from tallybayes.options import MATRIX, Options


class MatrixEstimator(Estimator):
    _input = MATRIX
    _kind: ClassVar[str] = ""

    @property
    def n_features_in_(self) -> int:
        return self._schema().width

    @property
    def feature_names_in_(self) -> np.ndarray:
        if (names := self._schema().names) is None:
            raise AttributeError("the model was fitted without column names")
        return np.array(names, object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _as_options(self, given: dict[str, object]) -> dict[str, object]:
        return given | {"kind": self._kind}

    def _schema(self) -> MatrixSchema:
        settings = self._fixed if self._fitted is None and self._fixed else self.classifier_.settings
        return cast(MatrixSchema, settings.schema)

    def _infer_schema(self, X: Any, options: Options) -> tuple[MatrixSchema, Rows]:
        columns = X.column_names if is_arrow(X) else list(getattr(X, "columns", [None]))
        names = tuple(map(str, columns)) if all(isinstance(name, str) for name in columns) else None
        X = self._checked(X)
        schema = matrix_schema(options, X.shape[1], names, issparse(X))
        return schema, schema.prepare(X)

    def _rows(self, X: Data, settings: Settings | None = None) -> Rows:
        schema = cast(MatrixSchema, (settings or self.classifier_.settings).schema)
        if type(X) is not np.ndarray and not issparse(X):
            validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)  # the names
        X = self._checked(X)
        if X.shape[1] != schema.width:
            name = type(self).__name__
            raise ValueError(
                f"X has {X.shape[1]} features, but {name} is expecting {schema.width} features as input"
            )
        return schema.prepare(X)

    def _checked(self, X: Any) -> Rows:
        """Values are checked as they are used, which saves a pass over them."""
        is_plain = type(X) is np.ndarray or getattr(X, "format", None) == "csr"
        if is_plain and X.ndim == 2 and X.dtype.kind in "fiub" and min(X.shape):
            return X
        if issparse(X):
            check_sparse(X)
        dtype = "numeric" if self._kind != "categorical" else object if isinstance(X, list | tuple) else None
        checked = check_array(X, accept_sparse="csr", dtype=dtype, ensure_all_finite=False, estimator=self)
        return checked.astype(float) if checked.dtype == object and dtype == "numeric" else checked
