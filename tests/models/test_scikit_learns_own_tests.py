"""scikit-learn's two test files, from the installed package, run against our classes."""

import importlib
import importlib.util
import inspect
from unittest.mock import patch

import numpy as np
import pytest

import tallybayes

# Each is a row of "Deliberate differences" in docs/scikit-learn.md.
EXPECTED_FAILURES = {}


@pytest.fixture
def global_random_seed():
    np.random.seed(42)  # one test draws from NumPy's own generator
    return 42


@pytest.fixture
def global_dtype():
    return np.float64


def their_tests(name):
    theirs = importlib.import_module(f"sklearn.{name}")
    ours = {kind: getattr(tallybayes, kind) for kind in theirs.__all__}
    spec = importlib.util.find_spec(f"sklearn.tests.test_{name}")
    module = importlib.util.module_from_spec(spec)
    with patch.multiple(theirs, **ours):
        spec.loader.exec_module(module)
    assert all(getattr(module, kind) is estimator for kind, estimator in ours.items())
    return {
        name: test
        for name, test in vars(module).items()
        if name.startswith("test_") and inspect.isfunction(test)
    }


for name, test in (their_tests("naive_bayes") | their_tests("discriminant_analysis")).items():
    reason = EXPECTED_FAILURES.get(name)
    globals()[name] = pytest.mark.xfail(reason=reason)(test) if reason else test
