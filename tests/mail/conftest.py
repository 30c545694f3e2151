import shutil

import pytest
from mail.support import EXAMPLES

from tallybayes.mail import SpamFilter, read_messages


@pytest.fixture(autouse=True)
def _no_real_store(tmp_path, monkeypatch):
    monkeypatch.setenv("TALLYBAYES_MAIL_DB", str(tmp_path / "default.db"))


@pytest.fixture(scope="session")
def original_db(tmp_path_factory):
    """The example mail, learnt. Tests must not change it."""
    path = tmp_path_factory.mktemp("mail") / "original.db"
    with SpamFilter(path) as spam_filter:
        spam_filter.learn(read_messages(EXAMPLES / "ham.mbox"), spam=False)
        spam_filter.learn(read_messages(EXAMPLES / "spam.mbox"), spam=True)
    return path


@pytest.fixture
def db(original_db, tmp_path):
    return shutil.copy(original_db, tmp_path / "mail.db")


@pytest.fixture
def trained(db):
    with SpamFilter(db) as spam_filter:
        yield spam_filter
