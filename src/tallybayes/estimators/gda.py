"""Gaussian discriminant analysis."""

from typing import Self, cast

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from tallybayes.data.arguments import Data, Priors
from tallybayes.estimators.base import Generative
from tallybayes.estimators.matrix import MatrixEstimator
from tallybayes.models import bayes
from tallybayes.models.fisher import Projection
from tallybayes.models.gaussian import PER_CLASS, SHARED, GaussianLikelihood
from tallybayes.models.multivariate import FullNormals
from tallybayes.models.spreads import LOG_TWO_PI
from tallybayes.options import Options, choice

_KINDS = {SHARED: "gda", PER_CLASS: "qda"}


class GDA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, MatrixEstimator, Generative):
    """Gaussian discriminant analysis: a multivariate normal distribution for each class.

    Parameters
    ----------
    covariance : {"shared", "per_class"}, default="shared"
        One covariance for all classes (LDA), or one for each (QDA).
    shrinkage : float or "auto", default=0.0
        A number of pseudo-rows with independent columns, added to each covariance. With "auto", `fit` or the
        first `partial_fit` chooses it by leave-one-out, as `shrinkage_`.
    priors : array-like of shape (n_classes,) or dict, default=None
        The classes' probabilities, if not their shares of the rows.
    prior_alpha : float, default=0.0
        The pseudo-count that is added to each class's rows for its prior.
    n_components : int, default=None
        The most directions that `transform` keeps.

    Examples
    --------
    >>> model = GDA().fit([[1, 2], [2, 1], [8, 8], [9, 10]], ["a", "a", "b", "b"])
    >>> model.predict([[7, 9]]).tolist()
    ['b']
    """

    def __init__(
        self,
        covariance: str = SHARED,
        shrinkage: float | str = 0.0,
        priors: Priors = None,
        *,
        prior_alpha: float = 0.0,
        n_components: int | None = None,
    ) -> None:
        self.covariance = covariance
        self.shrinkage = shrinkage
        self.priors = priors
        self.prior_alpha = prior_alpha
        self.n_components = n_components

    def decision_function(self, X: Data) -> np.ndarray:
        """Return each class's score or, for two classes, the log-odds of the second.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Examples
        --------
        >>> model = GDA().fit([[1, 2], [2, 1], [8, 8], [9, 10]], ["a", "a", "b", "b"])
        >>> (model.decision_function([[1, 1], [9, 9]]) > 0).tolist()
        [False, True]
        """
        scores = self.classifier_.predict_scores(self._rows(X), bayes.Output.SCORE)
        if scores.shape[1] == 2:
            return scores[:, 1] - scores[:, 0]
        if not self._is_shared():
            return scores + self.n_features_in_ * LOG_TWO_PI / 2
        # Each row's scores are off by a constant, which would swamp a calibrator. Their mean shows it.
        priors = self.priors_[self.priors_ > 0]
        possible = self.priors_ > 0
        return scores - (scores[:, possible] @ priors - priors @ self.intercept_[possible])[:, None]

    def transform(self, X: Data) -> np.ndarray:
        """Return Fisher's projection of the rows, onto at most `n_components` directions.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Examples
        --------
        >>> model = GDA().fit([[1, 2], [2, 1], [8, 8], [9, 10]], ["a", "a", "b", "b"])
        >>> model.transform([[1, 1], [9, 9]]).shape
        (2, 1)
        """
        classifier = self.classifier_
        projection = self._projection()
        kept = self._n_features_out
        return classifier.map_chunks(
            self._rows(X),
            lambda inputs: classifier.map_parts(lambda part: projection.apply(inputs[part])[:, :kept])[0],
        )

    @property
    def priors_(self) -> np.ndarray:
        return self.class_prior_

    @property
    def shrinkage_(self) -> float:
        """The number of pseudo-rows in use."""
        return cast(GaussianLikelihood, self.classifier_.settings.parts[0].likelihood).views[0].shrinkage

    @property
    def means_(self) -> np.ndarray:
        return self._normals().means.copy()

    @property
    def covariance_(self) -> np.ndarray:
        """Columns × columns if shared, and otherwise one such for each class."""
        matrices = self._normals().covariances.matrices.copy()
        return matrices[0] if self._is_shared() else matrices

    @property
    def coef_(self) -> np.ndarray:
        """A row for each class or, for two classes, one row: the weights of a logistic regression."""
        return _for_two_classes(self._linear()[0])

    @property
    def intercept_(self) -> np.ndarray:
        return _for_two_classes(self._linear()[1] + self.class_log_prior_)

    @property
    def scalings_(self) -> np.ndarray:
        return self._projection().scalings

    @property
    def xbar_(self) -> np.ndarray:
        return self._projection().centre

    @property
    def explained_variance_ratio_(self) -> np.ndarray:
        return self._projection().explained[: self._n_features_out]

    @property
    def _n_features_out(self) -> int:
        possible = max(min(len(self.classifier_.labels) - 1, self.n_features_in_), 1)
        return min(possible, self.classifier_.settings.options.n_components or possible)

    def _as_options(self, given: dict[str, object]) -> dict[str, object]:
        return {"kind": _KINDS[choice(given.pop("covariance"), "covariance", tuple(_KINDS))]} | given

    @classmethod
    def _with_options(cls, options: Options) -> Self:
        rest = {name: options.argument(name) for name in cls().get_params() if name != "covariance"}
        return cls(SHARED if options.kind == _KINDS[SHARED] else PER_CLASS, **rest)

    def _is_shared(self) -> bool:
        return self.classifier_.settings.options.kind == _KINDS[SHARED]

    def _normals(self) -> FullNormals:
        return self._scorer().normals(self._scorer().likelihood.views[0])

    def _linear(self) -> tuple[np.ndarray, np.ndarray]:
        if not self._is_shared():
            raise AttributeError("only a shared covariance gives log-odds that are linear")
        return self._normals().linear(self.priors_)

    def _projection(self) -> Projection:
        return Projection(self._scorer(), self.priors_)


def _for_two_classes(by_class: np.ndarray) -> np.ndarray:
    return by_class[1:] - by_class[:1] if len(by_class) == 2 else by_class.copy()
