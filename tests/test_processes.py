"""Models in other processes."""

import multiprocessing
import os
import subprocess
import sys

import numpy as np
import pytest
from cases import CASES, EXAMPLES, each_case
from joblib import Parallel, delayed

SOME = [case for case in CASES if case.name in ("text-auto", "qda", "multinomial", "table-auto")]


@each_case(SOME)
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_works_after_its_parent_has_used_threads(case):
    X, y = case.data(30_000)
    model = case.model.blank().fit(X, y)
    expected = model.predict(X)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(int((model.blank().fit(X, y).predict(X) != expected).any())), daemon=True
    )
    child.start()
    child.join(120)
    assert child.exitcode == 0


@each_case(SOME)
def test_joblib_workers_update_a_model_that_arrives_read_only(case):
    X, y = case.data(200)
    model = case.model.blank().fit(X, y)
    work = delayed(lambda own: own.partial_fit(X, y).predict_proba(X))
    (there,) = Parallel(2, max_nbytes=0)([work(model)])
    np.testing.assert_allclose(there, model.partial_fit(X, y).predict_proba(X), atol=1e-12)


def test_loops_compile_with_nowhere_to_cache_them():
    script = "import tallybayes; print(*tallybayes.GaussianNB().fit([[0], [1], [5], [6]], [0, 0, 1, 1]).predict([[7]]))"
    environment = {"TALLYBAYES_UNCOMPILED_STEPS": "0", "NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    assert (
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | environment).strip() == b"1"
    )


def test_compare_imports_pandas_before_its_folds_can_race_for_it():
    script = """
import sys, threading
from tallybayes.cli import main
threads = set()
sys.addaudithook(lambda event, given: event == "import" and given[0] == "pandas" and threads.add(threading.get_ident()))
assert main(["compare", sys.argv[1], "--label", "team"]) == 0
assert threads == {threading.get_ident()}
"""
    environment = os.environ | {"TALLYBAYES_THREADS": "2"}
    subprocess.run([sys.executable, "-c", script, EXAMPLES / "tickets.csv"], check=True, env=environment)
