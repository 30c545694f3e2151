import shutil

import pytest
from cli.support import REVIEWS, TICKETS, run

from tallybayes.cli import console


@pytest.fixture(autouse=True)
def _in_an_empty_folder_with_no_progress_bar(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(console, "_PATIENCE", float("inf"))


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    run("train", REVIEWS, "-o", folder / "reviews.model")
    run("train", TICKETS, "--label", "team", "-o", folder / "tickets.model")
    return folder


@pytest.fixture
def reviews(originals, tmp_path):
    return shutil.copy(originals / "reviews.model", tmp_path / "reviews.model")


@pytest.fixture
def tickets(originals, tmp_path):
    return shutil.copy(originals / "tickets.model", tmp_path / "tickets.model")
