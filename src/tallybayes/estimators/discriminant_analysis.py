"""`GDA` under scikit-learn's two names, with its arguments and their meanings."""

import warnings
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.covariance import EmpiricalCovariance, ShrunkCovariance

from tallybayes.data.arguments import Data, Labels, Priors
from tallybayes.errors import TallyBayesError
from tallybayes.estimators.gda import GDA
from tallybayes.options import Options, choice


class _Discriminant(GDA):
    _solvers: tuple[str, ...]
    solver: str
    store_covariance: bool

    @property
    def covariance_(self) -> np.ndarray:
        if (self.solver == "svd" or self._kind == "qda") and not self.store_covariance:
            raise AttributeError("covariance_ needs store_covariance=True")
        return super().covariance_

    def _as_options(self, given: dict[str, object]) -> dict[str, object]:
        solver = choice(given["solver"], "solver", self._solvers)
        share = given.pop("shrinkage")
        estimator = given.pop("covariance_estimator")
        if solver == "svd" and share is not None:
            raise NotImplementedError("shrinkage not supported with 'svd' solver.")
        if estimator is not None:
            if share:
                raise TallyBayesError(
                    "covariance_estimator and shrinkage parameters are not None. Only one of the two can be set."
                )
            share = _share_of(estimator, solver)
        return given | {
            "kind": self._kind,
            "shrinkage_share": share or 0.0,
            "priors": _normalised(given["priors"]),
        }

    @classmethod
    def _with_options(cls, options: Options) -> Self:
        names = cls().get_params().keys() - {"shrinkage", "covariance_estimator"}
        model = cls(**{name: options.argument(name) for name in names})
        return model.set_params(shrinkage=options.shrinkage_share or None)


class LinearDiscriminantAnalysis(_Discriminant):
    """Gaussian classes with one covariance, as in scikit-learn, that also learn, forget and merge.

    Parameters
    ----------
    solver : {"svd", "lsqr", "eigen"}, default="svd"
        All solve alike. As in scikit-learn, only the last two take `shrinkage`, and they pool the
        classes' covariances by `priors`.
    shrinkage : float from 0 to 1, or "auto", default=None
        The share of the covariance that is replaced by its mean variance on the diagonal. "auto" is the
        expectation of Ledoit and Wolf's share, given each class's covariance.
    priors : array-like of shape (n_classes,), default=None
        By default, the classes' shares of the rows.
    n_components : int, default=None
        The most directions that `transform` keeps.
    store_covariance : bool, default=False
        Whether the "svd" solver has `covariance_`.
    tol : float, default=1e-4
        Has no effect: a singular covariance is repaired, not truncated.
    covariance_estimator : ShrunkCovariance or EmpiricalCovariance, default=None
        Another way to give `shrinkage`. Other estimators need the rows, which a tally does not keep.

    Examples
    --------
    >>> X, y = [[-2, -1], [-1, -1], [-3, -2], [1, 1], [2, 1], [3, 2]], [1, 1, 1, 2, 2, 2]
    >>> LinearDiscriminantAnalysis("lsqr", shrinkage=0.5).fit(X, y).predict([[-0.8, -1]])
    array([1])
    """

    _kind = "gda"
    _solvers = ("svd", "lsqr", "eigen")

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: Priors = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: EmpiricalCovariance | None = None,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage  # type: ignore[assignment]
        self.priors = priors
        self.n_components = n_components
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator

    def fit(self, X: Data, y: Labels, sample_weight: ArrayLike | None = None) -> Self:
        """Learn these rows and no others.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            How many times each row counts.

        Examples
        --------
        >>> LinearDiscriminantAnalysis().fit([[0], [2], [8], [10]], [0, 0, 1, 1]).means_.tolist()
        [[1.0], [9.0]]
        """
        fitted = GDA.fit(clone(self), X, y, sample_weight)
        if (self.n_components or 0) > min(len(fitted.classes_) - 1, fitted.n_features_in_):
            raise TallyBayesError(
                "n_components cannot be larger than min(n_features, n_classes - 1),"
                f" and there are {len(fitted.classes_)} classes"
            )
        return self.adopt(fitted.classifier_)


class QuadraticDiscriminantAnalysis(_Discriminant):
    """Gaussian classes with a covariance each, as in scikit-learn, that also learn, forget and merge.

    Parameters
    ----------
    solver : {"svd", "eigen"}, default="svd"
        Both solve alike. As in scikit-learn, "svd" reads `reg_param`, and "eigen" `shrinkage`.
    shrinkage : float from 0 to 1, or "auto", default=None
        As for `LinearDiscriminantAnalysis`, in each class.
    priors : array-like of shape (n_classes,), default=None
        By default, the classes' shares of the rows.
    reg_param : float from 0 to 1, default=0.0
        The share of each covariance that is replaced by the identity matrix.
    store_covariance : bool, default=False
        Whether the model has `covariance_`.
    tol : float, default=1e-4
        Has no effect: a singular covariance is repaired, not refused.
    covariance_estimator : ShrunkCovariance or EmpiricalCovariance, default=None
        Another way to give `shrinkage`.

    Examples
    --------
    >>> X, y = [[-2, -1], [-1, -1], [-3, -2], [1, 1], [2, 1], [3, 2]], [1, 1, 1, 2, 2, 2]
    >>> QuadraticDiscriminantAnalysis(reg_param=0.1).fit(X, y).predict([[-0.8, -1]])
    array([1])
    """

    _kind = "qda"
    _solvers = ("svd", "eigen")

    def __init__(
        self,
        *,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: Priors = None,
        reg_param: float = 0.0,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: EmpiricalCovariance | None = None,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage  # type: ignore[assignment]
        self.priors = priors
        self.reg_param = reg_param
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator

    @property
    def scalings_(self) -> np.ndarray:
        """Each class's variances along its principal axes, largest first."""
        return np.linalg.eigvalsh(self._normals().covariances.matrices)[:, ::-1]

    @property
    def rotations_(self) -> np.ndarray:
        """Each class's principal axes, as columns."""
        return np.linalg.eigh(self._normals().covariances.matrices)[1][:, :, ::-1]

    def _as_options(self, given: dict[str, object]) -> dict[str, object]:
        return super()._as_options(given if self.solver == "svd" else given | {"reg_param": 0.0})


def _share_of(estimator: object, solver: str) -> float:
    if solver == "svd":
        raise TallyBayesError(
            "a covariance estimator is not supported with svd: covariance_estimator is not supported with"
            " solver='svd', so try 'eigen'"
        )
    if type(estimator) not in (EmpiricalCovariance, ShrunkCovariance):
        raise TallyBayesError(
            f"a {type(estimator).__name__} needs the rows, which a tally does not keep: use shrinkage='auto'"
        )
    return getattr(estimator, "shrinkage", 0.0)


def _normalised(priors: object) -> object:
    if priors is None or isinstance(priors, dict):
        return priors
    shares = np.asarray(priors, float)
    if (shares < 0).any():
        raise TallyBayesError("priors must be non-negative")
    if abs(shares.sum() - 1) <= 1e-5 or not shares.any():
        return shares
    warnings.warn("The priors do not sum to 1. Renormalizing", stacklevel=2)
    return shares / shares.sum()
