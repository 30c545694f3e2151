import numpy as np
import pandas as pd
import pytest
from cases import EXAMPLES
from cli.support import run

from tallybayes import GaussianNB


@pytest.mark.parametrize("kind", ["gda", "qda", "gaussian"])
def test_inspect_gives_phi_mu_and_sigma(kind):
    run("train", EXAMPLES / "pets.csv", "--label", "pet", "--model", kind, "-o", "m")
    found = run("inspect", "m", "--json").json["gaussians"]
    cats, dogs = (rows for _, rows in pd.read_csv(EXAMPLES / "pets.csv", index_col="pet").groupby("pet"))
    assert found["columns"] == ["weight", "height"]
    assert found["phi"] == pytest.approx({"cat": 0.6, "dog": 0.4})
    assert found["mu"]["dog"] == pytest.approx(dogs.mean().tolist())
    if kind == "gda":
        np.testing.assert_allclose(found["sigma"], 0.6 * cats.cov(ddof=0) + 0.4 * dogs.cov(ddof=0))
    else:
        kept = np.eye(2) if kind == "gaussian" else 1
        np.testing.assert_allclose(found["sigma"]["dog"], kept * dogs.cov(ddof=0), rtol=1e-6)
        assert "Covariance Σ, of dog" in run("inspect", "m").out


def test_a_wide_model_is_cut_short_and_a_blend_has_none(tickets):
    GaussianNB().fit(np.random.default_rng(0).normal(size=(6, 800)), [0, 1] * 3).save("m")
    assert "the first 12 of 800 columns" in run("inspect", "m").out
    assert run("inspect", "m", "--json").json["gaussians"]["sigma"] is None
    assert "gaussians" not in run("inspect", tickets, "--json").json
