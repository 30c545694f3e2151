"""A Gaussian model's parameters φ, μ and Σ, for `inspect`."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tallybayes.classifier.core import Classifier
from tallybayes.classifier.recipes import COVARIANCES
from tallybayes.classifier.shares import current_shares
from tallybayes.cli import console

_MOST_SHOWN_COLUMNS = 12
_MOST_SHOWN_MATRICES = 12
_MOST_VALUES = 1_000_000  # of Σ, in JSON


class Gaussians(NamedTuple):
    """The normal distributions of a named Gaussian model, over its columns of numbers."""

    columns: list[str]
    labels: list[str]
    phi: np.ndarray
    mu: np.ndarray  # classes × columns
    sigma: np.ndarray | None  # one matrix if shared, or one for each class; None if that would be huge
    is_shared: bool

    def as_plain(self) -> dict[str, object]:
        """Return the parameters as JSON can hold them, by class."""
        sigma: object = None
        if self.sigma is not None:
            matrices = self.sigma.tolist()
            sigma = matrices[0] if self.is_shared else dict(zip(self.labels, matrices, strict=True))
        return {
            "columns": self.columns,
            "phi": dict(zip(self.labels, self.phi.tolist(), strict=True)),
            "mu": dict(zip(self.labels, self.mu.tolist(), strict=True)),
            "sigma": sigma,
        }


def gaussians_of(classifier: Classifier) -> Gaussians | None:
    """Return the parameters, or None for any other kind of model."""
    if classifier.settings.options.kind not in COVARIANCES:
        return None
    from tallybayes.report.columns import gaussian_part  # loads Arrow

    if not classifier.class_weights.any() or (part := gaussian_part(classifier)) is None:
        return None
    scorer, columns = part
    normals = scorer.normals(scorer.likelihood.views[0])
    labels = list(map(str, classifier.labels))
    is_shared = classifier.settings.options.kind == "gda"
    values = (1 if is_shared else len(labels)) * len(columns) ** 2
    sigma = normals.covariances_along(np.eye(len(columns))) if values <= _MOST_VALUES else None
    return Gaussians(columns, labels, current_shares(classifier), normals.means, sigma, is_shared)


def show_gaussians(gaussians: Gaussians) -> None:
    """Print the parameters of the first few columns."""
    columns = gaussians.columns[:_MOST_SHOWN_COLUMNS]
    width = len(columns)
    cut = (
        f" (the first {width} of {len(gaussians.columns):,} columns)"
        if width < len(gaussians.columns)
        else ""
    )
    console.show("", f"Priors φ and means μ{cut}")
    _show(gaussians.labels, ["φ", *columns], np.column_stack([gaussians.phi, gaussians.mu[:, :width]]))
    if gaussians.sigma is None:
        return
    titles = (
        ["shared by all classes"] if gaussians.is_shared else [f"of {label}" for label in gaussians.labels]
    )
    for title, matrix in zip(titles[:_MOST_SHOWN_MATRICES], gaussians.sigma, strict=False):
        console.show("", f"Covariance Σ, {title}")
        _show(columns, columns, matrix[:width, :width])
    if len(titles) > _MOST_SHOWN_MATRICES:
        console.show("", f"--json has the other {len(titles) - _MOST_SHOWN_MATRICES:,} classes' too")


def _show(names: Sequence[str], headings: Sequence[str], table: Iterable[Iterable[float]]) -> None:
    rows = [
        [f"  {name}", *(f"{value + 0.0:.5g}" for value in row)]
        for name, row in zip(names, table, strict=True)
    ]
    console.show_table([["", *headings], *rows])
