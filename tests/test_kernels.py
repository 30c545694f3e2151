"""Compiling: when it happens, what it survives, and that it changes no answer."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from cases import CASES, ROOT
from sklearn.base import clone

from tallybayes import TextClassifier, cross_val_proba

_ANSWERS = """
import pickle, sys
from sklearn.base import clone
from tallybayes import cross_val_proba, kernels

kernels._steps_left = 10**18
from cases import CASES

answers = {}
for case in CASES:
    X, y = case.data(24)
    model = clone(case.model).fit(X, y)
    answers[case.name] = model, model.predict_log_proba(case.data(8, 1)[0]), cross_val_proba(model, X, y, "loo")
assert "numba" not in sys.modules
sys.stdout.buffer.write(pickle.dumps(answers))
"""
_ONE_KERNEL = """
import numpy as np
from tallybayes import kernels
from tallybayes.models import bayes

def posterior():
    return bayes.posterior(np.log([[1.0, 3.0]]), np.zeros((1, 2)), np.zeros(0), bayes.Output.PROBABILITY)[0, 1]
"""


def python(code, **environment):
    path = os.pathsep.join([str(ROOT / "tests"), *sys.path])
    environment = (
        os.environ | {"PYTHONPATH": path} | {name: str(value) for name, value in environment.items()}
    )
    return subprocess.check_output([sys.executable, "-c", code], env=environment)


def test_uncompiled_kernels_give_the_compiled_answers():

    answers = pickle.loads(python(_ANSWERS))
    for case in CASES:
        uncompiled, logs, left_out = answers[case.name]
        X, y = case.data(24)
        compiled = clone(uncompiled.blank()).fit(X, y)
        np.testing.assert_allclose(compiled.predict_log_proba(case.data(8, 1)[0]), logs, rtol=1e-6, atol=1e-6)
        np.testing.assert_allclose(cross_val_proba(compiled, X, y, "loo"), left_out, atol=1e-6)


@pytest.mark.parametrize("suffix", [".nbi", ".nbc"])
def test_a_truncated_cache_is_compiled_afresh_and_mended(suffix, tmp_path):
    code = _ONE_KERNEL + "kernels.always_compile(); print(round(posterior(), 9))"
    assert python(code, NUMBA_CACHE_DIR=tmp_path).strip() == b"0.75"
    (cached,) = tmp_path.rglob(f"*{suffix}")
    size = cached.stat().st_size
    os.truncate(cached, size // 2)
    assert python(code, NUMBA_CACHE_DIR=tmp_path).strip() == b"0.75"
    assert cached.stat().st_size > size // 2


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    no_room = "import resource, signal\nsignal.signal(signal.SIGXFSZ, signal.SIG_IGN)\n"
    no_room += "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
    code = _ONE_KERNEL + no_room + "kernels.always_compile(); print(round(posterior(), 9))"
    assert python(code, NUMBA_CACHE_DIR=tmp_path, PYTHONDONTWRITEBYTECODE=1).strip() == b"0.75"


def test_a_call_is_answered_while_the_compiler_is_busy(tmp_path):
    code = """
kernels.compile_in_background()
with kernels._lock:  # the compiler can make no progress
    assert all(abs(posterior() - 0.75) < 1e-12 for _ in range(7000))
    assert not bayes._apply._is_ready
kernels.wait_for_compiler()
print(bayes._apply._is_ready, round(posterior(), 9))
"""
    assert python(_ONE_KERNEL + code, NUMBA_CACHE_DIR=tmp_path).strip() == b"True 0.75"


def test_loading_and_a_first_prediction_need_no_compiler(tmp_path):
    X, y = CASES[0].data(3000)
    model = TextClassifier().fit(X, y)
    model.save(tmp_path / "model")
    code = f"""
import sys, tallybayes
print(tallybayes.load({str(tmp_path / "model")!r}).predict([{X[0]!r}])[0], "numba" in sys.modules)
"""
    assert python(code).decode().split() == [model.predict(X[:1])[0], "False"]
