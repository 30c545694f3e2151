"""The five naive Bayes classifiers of arrays, with scikit-learn's arguments and attributes."""

from typing import Any, ClassVar

import numpy as np

from tallybayes.estimators.base import Estimator, Generative
from tallybayes.estimators.matrix import MatrixEstimator


class GaussianNB(MatrixEstimator, Generative):
    """Independent normal columns. No variance falls below `var_smoothing` times its column's pooled one."""

    _kind = "gaussian"

    def __init__(self, *, priors: Any = None, var_smoothing: float = 1e-9, prior_alpha: float = 0.0) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing
        self.prior_alpha = prior_alpha

    @property
    def theta_(self) -> np.ndarray:
        return self._scorer().spreads.means.copy()

    @property
    def var_(self) -> np.ndarray:
        scorer = self._scorer()
        return scorer.normals(scorer.likelihood.views[0]).variances * scorer.spreads.active

    @property
    def epsilon_(self) -> float:
        """What was added to the variances: nothing, since they are floored instead."""
        return 0.0 * self.n_features_in_


class LinearCounts(Estimator):
    """The attributes of a model whose log-odds are linear in counts."""

    def _counts(self) -> Any:
        return self._scorer()

    @property
    def feature_count_(self) -> np.ndarray:
        return self._counts().tally.counts.copy()

    @property
    def feature_log_prob_(self) -> np.ndarray:
        return self._counts().log_probabilities.copy()

    @property
    def coef_(self) -> np.ndarray:
        """Classes × columns: `softmax(counts @ coef_.T + intercept_)` is `predict_proba`."""
        return self._counts().coefficients.T.copy()

    @property
    def intercept_(self) -> np.ndarray:
        return self._counts().constants + self.classifier_.parameters.log_priors[0]


class _DiscreteNB(MatrixEstimator):
    _option_names: ClassVar[dict[str, str]] = {"class_prior": "priors"}

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        prior_alpha: float = 0.0,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.prior_alpha = prior_alpha

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on the Gaussian blobs that scikit-learn's checks use
        tags.input_tags.positive_only = self._kind in ("multinomial", "complement")
        tags.input_tags.categorical = tags.input_tags.string = self._kind == "categorical"
        return tags


class MultinomialNB(_DiscreteNB, LinearCounts, Generative):
    """Each row counts draws from its class's distribution over the columns."""

    _kind = "multinomial"


class ComplementNB(_DiscreteNB, LinearCounts):
    """Scores a class by how badly all the others fit the row (Rennie et al., 2003). It is not a density."""

    _kind = "complement"

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        norm: bool = False,
    ) -> None:
        super().__init__(alpha=alpha, force_alpha=force_alpha, fit_prior=fit_prior, class_prior=class_prior)
        del self.prior_alpha
        self.norm = norm

    @property
    def feature_all_(self) -> np.ndarray:
        return self.feature_count_.sum(axis=0)


class BernoulliNB(_DiscreteNB, LinearCounts, Generative):
    """Each column is present, if above `binarize`, or absent. Both are evidence."""

    _kind = "bernoulli"

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Any = None,
        prior_alpha: float = 0.0,
    ) -> None:
        super().__init__(
            alpha=alpha,
            force_alpha=force_alpha,
            fit_prior=fit_prior,
            class_prior=class_prior,
            prior_alpha=prior_alpha,
        )
        self.binarize = binarize


class CategoricalNB(_DiscreteNB, Generative):
    """Each column holds codes or strings. `categories` lists, for each, values that count even if never seen."""

    _kind = "categorical"

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        min_categories: Any = None,
        categories: Any = None,
        prior_alpha: float = 0.0,
    ) -> None:
        super().__init__(
            alpha=alpha,
            force_alpha=force_alpha,
            fit_prior=fit_prior,
            class_prior=class_prior,
            prior_alpha=prior_alpha,
        )
        self.min_categories = min_categories
        self.categories = categories

    @property
    def categories_(self) -> list[np.ndarray]:
        """Each column's known values, in the order that the other attributes have them."""
        return [
            np.array(values, object if len({*map(type, values)}) > 1 else None)
            for values, _ in self._scorer().levels
        ]

    @property
    def n_categories_(self) -> np.ndarray:
        return np.array([len(values) for values, _ in self._scorer().levels])

    @property
    def category_count_(self) -> list[np.ndarray]:
        return [self._scorer().counts[places].T for _, places in self._scorer().levels]

    @property
    def feature_log_prob_(self) -> list[np.ndarray]:
        return [self._scorer().log_probabilities[places].T for _, places in self._scorer().levels]
