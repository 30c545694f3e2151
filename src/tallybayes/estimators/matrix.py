"""Estimators of arrays: how scikit-learn expects their input to be checked."""

from typing import Any, ClassVar

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import check_array, validate_data

from tallybayes.classifier.options import MATRIX, Options
from tallybayes.classifier.recipes import matrix_outline
from tallybayes.classifier.settings import Settings
from tallybayes.data.matrices import MatrixFeatures, check_sparse
from tallybayes.data.rows import Rows, is_arrow
from tallybayes.estimators.base import Estimator


class MatrixEstimator(Estimator):
    _input = MATRIX
    _kind: ClassVar[str] = ""

    @property
    def n_features_in_(self) -> int:
        return self._features().width

    @property
    def feature_names_in_(self) -> np.ndarray:
        if (names := self._features().names) is None:
            raise AttributeError("the model was fitted without column names")
        return np.array(names, object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _as_options(self, given: dict[str, Any]) -> dict[str, Any]:
        return given | {"kind": self._kind}

    def _features(self) -> Any:
        return (self._fixed if self._fitted is None and self._fixed else self.classifier_.settings).features

    def _outline(self, X: Any, options: Options) -> tuple[MatrixFeatures, Rows]:
        columns = X.column_names if is_arrow(X) else list(getattr(X, "columns", [None]))
        names = tuple(map(str, columns)) if all(isinstance(name, str) for name in columns) else None
        X = self._checked(X)
        features = matrix_outline(options, X.shape[1], names, issparse(X))
        return features, features.prepare(X)

    def _rows(self, X: Any, settings: Settings | None = None) -> Rows:
        features: Any = (settings or self.classifier_.settings).features
        if type(X) is not np.ndarray and not issparse(X):
            validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)  # the names
        X = self._checked(X)
        if X.shape[1] != features.width:
            name = type(self).__name__
            raise ValueError(
                f"X has {X.shape[1]} features, but {name} is expecting {features.width} features as input"
            )
        return features.prepare(X)

    def _checked(self, X: Any) -> Any:
        """Values are checked as they are used, which saves a pass over them."""
        is_plain = type(X) is np.ndarray or getattr(X, "format", None) == "csr"
        if is_plain and X.ndim == 2 and X.dtype.kind in "fiub" and min(X.shape):
            return X
        if issparse(X):
            check_sparse(X)
        dtype = "numeric" if self._kind != "categorical" else object if isinstance(X, list | tuple) else None
        checked = check_array(X, accept_sparse="csr", dtype=dtype, ensure_all_finite=False, estimator=self)
        return checked.astype(float) if checked.dtype == object and dtype == "numeric" else checked
