import pandas as pd
import pytest
from cases import EXAMPLES

from tallybayes import TableClassifier, TextClassifier


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    reviews = pd.read_csv(EXAMPLES / "reviews.csv")
    tickets = pd.read_csv(EXAMPLES / "tickets.csv")
    TextClassifier().fit(reviews.text, reviews.label).save(folder / "reviews.model")
    TextClassifier("multinomial").fit(["cold", "hot"], ["ice", "fire"]).save(folder / "other.model")
    TableClassifier().fit(tickets.drop(columns="team"), tickets.team).save(folder / "tickets.model")
    return folder
