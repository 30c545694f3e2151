import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_normal

from tallybayes import GDA
from tallybayes.models import multivariate


@pytest.mark.parametrize("covariance", ["shared", "per_class"])
@pytest.mark.parametrize(
    ("noise", "complete_rows"), [(1.0, 0), (1.0, 300), (1e-4, 0)], ids=["gaps", "later", "twins"]
)
def test_missing_cells_are_marginalised_wherever_they_start_and_beside_twin_columns(
    covariance, noise, complete_rows, monkeypatch
):
    monkeypatch.setattr(multivariate, "_TILE_CELLS", 1)
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=600)
    X = rng.normal(size=(600, 6)) + y[:, None]
    X[:, 5] = X[:, 4] + noise * rng.normal(size=600)
    X = X * [1e-3, 1, 1, 1e3, 1, 1]
    model = GDA(covariance).fit(X, y)
    covariances = np.broadcast_to(model.covariance_, (3, 6, 6))
    X[:, 4] *= 1 if noise == 1 else 30  # far from where its missing twin is first put
    X[complete_rows:, 5] = np.nan
    X[complete_rows:, 1:4][rng.random((600 - complete_rows, 3)) < 0.3] = np.nan
    rows = np.arange(0, 600, 13)
    expected = np.empty((len(rows), 3))
    for at, row in enumerate(X[rows]):
        seen = row == row
        for label, (mean, matrix) in enumerate(zip(model.means_, covariances, strict=True)):
            scale = np.sqrt(matrix.diagonal()[seen])
            normal = multivariate_normal(cov=matrix[np.ix_(seen, seen)] / np.outer(scale, scale))
            expected[at, label] = normal.logpdf((row - mean)[seen] / scale) - np.log(scale).sum()
    np.testing.assert_allclose(model.class_log_likelihood(X)[rows], expected, rtol=1e-9)
    np.testing.assert_allclose(
        model.predict_proba(X)[rows], softmax(expected + model.class_log_prior_, axis=1), atol=1e-7
    )
