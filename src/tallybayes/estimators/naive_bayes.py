"""The five naive Bayes classifiers of arrays, with scikit-learn's arguments and attributes."""

import warnings
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from tallybayes.data.arguments import Priors
from tallybayes.estimators.base import Estimator, Generative
from tallybayes.estimators.matrix import MatrixEstimator
from tallybayes.models.counts import CountScorer
from tallybayes.options import Options, Value


class GaussianNB(MatrixEstimator, Generative):
    """Naive Bayes with a normal distribution for each column in each class.

    Parameters
    ----------
    priors : array-like of shape (n_classes,) or dict, default=None
        The classes' probabilities, if not their shares of the rows.
    var_smoothing : float, default=1e-9
        No variance falls below this share of its column's pooled variance.
    prior_alpha : float, default=0.0
        The pseudo-count that is added to each class's rows for its prior.

    Examples
    --------
    >>> model = GaussianNB().fit([[1.0], [2.0], [8.0], [9.0]], ["a", "a", "b", "b"])
    >>> model.predict([[7.5]]).tolist()
    ['b']
    """

    _kind = "gaussian"

    def __init__(
        self, *, priors: Priors = None, var_smoothing: float = 1e-9, prior_alpha: float = 0.0
    ) -> None:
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

    def _counts(self) -> CountScorer:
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
        alpha: float | ArrayLike = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Priors = None,
        prior_alpha: float = 0.0,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.prior_alpha = prior_alpha

    def options(self) -> Options:
        options = super().options()
        if not options.force_alpha and np.min(options.alpha) < 1e-10:
            warnings.warn(
                "alpha too small will result in numeric errors, setting alpha = 1.0e-10. Use `force_alpha=True` to keep"
                " alpha unchanged.",
                stacklevel=4,
            )
        return options

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on the Gaussian blobs that scikit-learn's checks use
        tags.input_tags.positive_only = self._kind in ("multinomial", "complement")
        tags.input_tags.categorical = tags.input_tags.string = self._kind == "categorical"
        return tags


class MultinomialNB(_DiscreteNB, LinearCounts, Generative):
    """Naive Bayes for counts: each row is draws from its class's distribution over the columns.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        The pseudo-count that smoothing adds to each count: 1 is Laplace's.
    force_alpha : bool, default=True
        If False, an `alpha` below 1e-10 is raised to that, with a warning.
    fit_prior : bool, default=True
        If False, the classes are equally likely before a row is seen.
    class_prior : array-like of shape (n_classes,) or dict, default=None
        The classes' probabilities, if not their shares of the rows.
    prior_alpha : float, default=0.0
        The pseudo-count that is added to each class's rows for its prior.

    Examples
    --------
    >>> model = MultinomialNB().fit([[3, 0], [2, 1], [0, 4], [0, 2]], ["a", "a", "b", "b"])
    >>> model.predict([[1, 5]]).tolist()
    ['b']
    """

    _kind = "multinomial"


class ComplementNB(_DiscreteNB, LinearCounts):
    """Naive Bayes that scores a class by how badly all the others fit the row (Rennie et al., 2003).

    It suits classes of very unequal size, and is not a density.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        The pseudo-count that smoothing adds to each count: 1 is Laplace's.
    force_alpha : bool, default=True
        If False, an `alpha` below 1e-10 is raised to that, with a warning.
    fit_prior : bool, default=True
        If False, the classes are equally likely before a row is seen.
    class_prior : array-like of shape (n_classes,) or dict, default=None
        The classes' probabilities, if not their shares of the rows.
    norm : bool, default=False
        Whether each class's weights are scaled to sum to 1.

    Examples
    --------
    >>> model = ComplementNB().fit([[3, 0], [2, 1], [0, 4], [0, 2]], ["a", "a", "b", "b"])
    >>> model.predict([[1, 5]]).tolist()
    ['b']
    """

    _kind = "complement"

    def __init__(
        self,
        *,
        alpha: float | ArrayLike = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Priors = None,
        norm: bool = False,
    ) -> None:
        super().__init__(alpha=alpha, force_alpha=force_alpha, fit_prior=fit_prior, class_prior=class_prior)
        del self.prior_alpha
        self.norm = norm

    @property
    def feature_all_(self) -> np.ndarray:
        return self.feature_count_.sum(axis=0)


class BernoulliNB(_DiscreteNB, LinearCounts, Generative):
    """Naive Bayes in which each column is present or absent, and both are evidence.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        The pseudo-count that smoothing adds to each count: 1 is Laplace's.
    force_alpha : bool, default=True
        If False, an `alpha` below 1e-10 is raised to that, with a warning.
    binarize : float or None, default=0.0
        What a cell exceeds if it is present. With None, cells are taken as they are, from 0 to 1.
    fit_prior : bool, default=True
        If False, the classes are equally likely before a row is seen.
    class_prior : array-like of shape (n_classes,) or dict, default=None
        The classes' probabilities, if not their shares of the rows.
    prior_alpha : float, default=0.0
        The pseudo-count that is added to each class's rows for its prior.

    Examples
    --------
    >>> model = BernoulliNB().fit([[3, 0], [2, 1], [0, 4], [0, 2]], ["a", "a", "b", "b"])
    >>> model.predict([[0, 5]]).tolist()
    ['b']
    """

    _kind = "bernoulli"

    def __init__(
        self,
        *,
        alpha: float | ArrayLike = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Priors = None,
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
    """Naive Bayes for columns of codes or strings.

    Parameters
    ----------
    alpha : float, default=1.0
        The pseudo-count that smoothing adds to each count: 1 is Laplace's.
    force_alpha : bool, default=True
        If False, an `alpha` below 1e-10 is raised to that, with a warning.
    fit_prior : bool, default=True
        If False, the classes are equally likely before a row is seen.
    class_prior : array-like of shape (n_classes,) or dict, default=None
        The classes' probabilities, if not their shares of the rows.
    min_categories : int or array-like of shape (n_features,), default=None
        The codes below this count as categories even if never seen.
    categories : list of lists, default=None
        For each column, values that count as categories even if never seen.
    prior_alpha : float, default=0.0
        The pseudo-count that is added to each class's rows for its prior.

    Examples
    --------
    >>> model = CategoricalNB().fit([["red"], ["red"], ["blue"], ["green"]], ["a", "a", "b", "b"])
    >>> model.predict([["blue"]]).tolist()
    ['b']
    """

    _kind = "categorical"

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Priors = None,
        min_categories: int | ArrayLike | None = None,
        categories: Sequence[Sequence[Value]] | None = None,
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
