"""A Gaussian model seen in two dimensions. A normal's projection is normal, so nothing is approximated."""

from typing import NamedTuple

import numpy as np

from tallybayes.classifier.core import Classifier
from tallybayes.data.rows import Rows
from tallybayes.errors import TallyBayesError
from tallybayes.models.fisher import Projection
from tallybayes.models.gaussian import DIAGONAL, GaussianScorer
from tallybayes.report.columns import find, gaussian_part

FISHER = "fisher"


class Plane(NamedTuple):
    names: list[str]  # of the two axes
    points: np.ndarray  # rows × 2; NaN where a cell is missing
    means: np.ndarray  # classes × 2
    covariances: np.ndarray  # classes × 2 × 2
    log_priors: np.ndarray

    def scores(self, points: np.ndarray) -> np.ndarray:
        """log p(x, y), give or take a constant, as points × classes."""
        roots = np.linalg.cholesky(self.covariances)
        squares = [
            np.square((points - mean) @ whitener.T).sum(axis=1)
            for mean, whitener in zip(self.means, np.linalg.inv(roots), strict=True)
        ]
        return self.log_priors - np.transpose(squares) / 2 - np.log(roots[:, 0, 0] * roots[:, 1, 1])


def has_plane(classifier: Classifier) -> bool:
    part = gaussian_part(classifier)
    return part is not None and part[0].spreads.active.sum() >= 2


def plane_of(classifier: Classifier, rows: Rows, columns: object = None) -> Plane:
    """`columns` is two names or positions, or "fisher". By default, the best view that the model allows."""
    if (part := gaussian_part(classifier)) is None or not has_plane(classifier):
        raise TallyBayesError(
            "a boundary needs a Gaussian model of two or more columns that vary: GDA, GaussianNB,"
            " or TableClassifier with model='gda', 'qda' or 'gaussian'"
        )
    scorer, names = part
    log_priors = classifier.parameters.log_priors[0]
    x = classifier.map_chunks(rows, lambda inputs: inputs[0])
    if columns is None:
        has_fisher = scorer.spreads.active.sum() > 2 and scorer.likelihood.layout != DIAGONAL
        columns = FISHER if has_fisher else _best_parted(scorer, np.exp(log_priors))
    if isinstance(columns, str) and columns == FISHER:
        projection = _fisher(scorer, np.exp(log_priors))
        means, covariances = class_normals(scorer, projection.scalings)
        second = "Fisher's second direction" if len(log_priors) > 2 else "The widest direction across it"
        means -= projection.centre @ projection.scalings
        return Plane(
            ["Fisher's first direction", second], projection.apply(x), means, covariances, log_priors
        )
    chosen = _chosen(columns, scorer, names)
    directions = (np.arange(len(names))[:, None] == chosen).astype(float)
    return Plane([names[at] for at in chosen], x[:, chosen], *class_normals(scorer, directions), log_priors)


def class_normals(scorer: GaussianScorer, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each class's mean and covariance along `directions`, which is columns × dimensions."""
    normals = scorer.normals(scorer.likelihood.views[0])
    covariances = normals.covariances_along(directions)
    means = normals.means @ directions
    return means, np.broadcast_to(covariances, (len(means), *covariances.shape[1:]))


def _chosen(columns: object, scorer: GaussianScorer, names: list[str]) -> list[int]:
    given = columns if isinstance(columns, list | tuple | np.ndarray) else []
    chosen = [find(column, names, "Gaussian columns") for column in given]
    if len(chosen) != 2 or chosen[0] == chosen[1]:
        raise TallyBayesError(f"columns must be two different columns, or {FISHER!r}, not {columns!r}")
    for at in chosen:
        if not scorer.spreads.active[at]:
            raise TallyBayesError(
                f"column {names[at]!r} is constant, so the model ignores it: choose another"
            )
    return chosen


def _best_parted(scorer: GaussianScorer, priors: np.ndarray) -> list[int]:
    """The two columns whose class means lie farthest apart, for their spread."""
    spreads = scorer.spreads
    separations = priors @ np.square(spreads.means - priors @ spreads.means) / spreads.scale
    return sorted(np.argsort(np.where(spreads.active, -separations, np.inf), kind="stable")[:2].tolist())


def _fisher(scorer: GaussianScorer, priors: np.ndarray) -> Projection:
    if scorer.likelihood.layout == DIAGONAL:
        raise TallyBayesError(
            "Fisher's projection needs covariances, which naive Bayes lacks: name two columns"
        )
    projection = Projection(scorer, priors)
    scalings = projection.scalings[:, :2]
    if scalings.shape[1] == 1:
        scalings = np.column_stack([scalings, _widest_across(scorer, scalings[:, 0])])
    projection.scalings = scalings
    return projection


def _widest_across(scorer: GaussianScorer, first: np.ndarray) -> np.ndarray:
    """Two classes have one Fisher direction. Of those uncorrelated with it, this has most of the spread."""
    covariances = scorer.pooled.covariances
    root = covariances.roots[0]
    along = first @ covariances.roots[0]  # `along` is a unit vector, once whitened
    rest = (root - np.outer(root @ along, along)) / np.sqrt(scorer.spreads.scale)[:, None]
    return np.linalg.svd(rest)[2][0] @ covariances.whiteners[0]
