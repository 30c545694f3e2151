"""scikit-learn's two test files, from the installed package, run against our classes."""

import importlib
import importlib.util
import inspect
from unittest.mock import patch

import numpy as np
import pytest

import tallybayes

pytest.importorskip("sklearn", minversion="1.9", reason="the expected failures are those of 1.9")

# Each is a row of "Deliberate differences" in docs/scikit-learn.md.
_REASONS = {
    "a new class in partial_fit is learnt": [
        "test_gnb",
        "test_NB_partial_fit_no_first_classes",
        "test_discretenb_provide_prior",
    ],
    "an error has other words": [
        "test_gnb_neg_priors",
        "test_gnb_prior_greater_one",
        "test_cnb",
        "test_alpha_vector",
        "test_categoricalnb_min_categories_errors",
    ],
    "it calls a private method": ["test_gnb_check_update_with_no_data", "test_check_alpha"],
    "a column's categories are those seen": ["test_categoricalnb"],
    "var_smoothing is a floor": ["test_check_accuracy_on_digits"],
    "every solver can transform": ["test_lda_transform"],
    "a covariance estimator needs the rows": ["test_lda_ledoitwolf", "test_qda_ledoitwolf"],
    "parameters are float64": ["test_lda_dtype_match"],
    "a singular covariance is repaired": [
        "test_qda",
        "test_qda_regularization",
        "test_raises_value_error_on_one_sample_per_class",
        "test_raises_value_error_on_same_number_of_classes_and_samples",
    ],
}
EXPECTED_FAILURES = {name: reason for reason, names in _REASONS.items() for name in names}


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
