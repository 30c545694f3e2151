"""What scikit-learn sees of every estimator's state: whether it is fitted, and what a clone keeps."""

from typing import Self

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError


class Holder[Fitted, Fixed](ClassifierMixin, BaseEstimator):
    """An estimator that keeps all that it has learnt in one object."""

    _fitted: Fitted | None = None
    _fixed: Fixed | None = None  # what `blank` hands on, and a fit then starts from

    @property
    def _model(self) -> Fitted:
        if self._fitted is None:
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")
        return self._fitted

    def _alias(self) -> Self:
        """Return another estimator with the same attributes. `copy.copy` would first ready the model for pickling."""
        alias = object.__new__(type(self))
        alias.__dict__.update(self.__dict__)
        return alias

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def __sklearn_clone__(self) -> Self:
        copy = super().__sklearn_clone__()
        if self._fixed is not None:
            copy._fixed = self._fixed
        return copy
