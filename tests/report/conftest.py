import matplotlib
import pytest
from matplotlib import pyplot

from tallybayes.cli import main

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder. Returns what it printed, or its error if it is to fail."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False):
        status, printed = main(list(map(str, arguments))), capsys.readouterr()
        assert status == fails, printed.err
        return printed.err if fails else printed.out

    return run
