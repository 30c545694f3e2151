import numpy as np
import pandas as pd
import pytest
from cases import EXAMPLES

import tallybayes
from tallybayes import TableClassifier, TextClassifier
from tallybayes.cli import main
from tallybayes.errors import TallyBayesError

TEXTS = ["good food", "good wine", "good staff", "bad food", "bad wine", "bad staff"]


@pytest.fixture(scope="module")
def model():
    return TextClassifier().fit(TEXTS, ["praise"] * 3 + ["complaint"] * 3)


def test_doubtful_rows_come_first(model):
    pool = ["good good meal", "bad bad meal", "the wine", "very good", "so bad"]
    assert model.suggest(pool, n=1).tolist() == [2]
    assert sorted(model.suggest(pd.Series(pool, index=[9, 8, 7, 6, 5]), n=50)) == [0, 1, 2, 3, 4]


def test_empty_rows_copies_and_learnt_rows_are_left_out(model):
    assert model.suggest(["", None, "Good food!", "the wine", "The wine"]).tolist() == [3]
    assert model.suggest([]).tolist() == []


def test_a_flood_of_one_template_gets_one_suggestion(model):
    flood = [f"your parcel number {number} has left our depot today" for number in range(3000)]
    others = ["lovely evening", "rude waiter", "too salty", "quick service"]
    chosen = model.suggest(flood + others, n=5)
    assert sorted(chosen)[1:] == [3000, 3001, 3002, 3003]


def test_a_table_gets_rows_from_all_along_the_boundary():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(3000, 2)), columns=["x", "y"])
    model = TableClassifier().fit(table[:100], table.x[:100] > 0)
    chosen = table.iloc[model.suggest(table, n=20)]
    assert chosen.x.abs().median() < 0.2
    assert chosen.y.std() > 0.7


@pytest.mark.parametrize("count", [0, -1, 2.5, True, 10_001])
def test_a_wrong_count_is_refused(model, count):
    with pytest.raises(TallyBayesError, match="n must be"):
        model.suggest(TEXTS, n=count)


def test_the_command_writes_a_file_for_learn_and_never_repeats_itself(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tickets = pd.read_csv(EXAMPLES / "tickets.csv", dtype=str)
    tickets[:30].to_csv("few.csv", index=False)
    tickets[30:100].drop(columns="team").to_csv("a.csv", index=False)
    tickets[100:].drop(columns="team").to_csv("b.csv", index=False)
    assert main(["train", "few.csv", "--label", "team", "-o", "m"]) == 0
    seen = set()
    for _ in range(2):
        expected = tallybayes.load("m").suggest(tickets[30:], n=10)
        assert main(["suggest", "m", "a.csv", "b.csv", "-n", "10", "-o", "next.csv"]) == 0
        chosen = pd.read_csv("next.csv", dtype=str)
        assert chosen.columns[0] == "team"
        assert chosen.team.isna().all()
        assert chosen.id.tolist() == tickets.id[30:].iloc[expected].tolist()
        seen |= set(chosen.id)
        chosen.assign(team=chosen.id.map(tickets.set_index("id").team)).to_csv("next.csv", index=False)
        assert main(["learn", "m", "next.csv"]) == 0
    assert len(seen) == 20
    assert tallybayes.load("m").class_count_.sum() == 50


def test_a_text_that_looks_like_a_formula_is_guarded_and_reads_back(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("m")
    (tmp_path / "pool.csv").write_text('text\n"=SUM(1), the wine"\n')
    assert main(["suggest", "m", "pool.csv", "-o", "next.csv"]) == 0
    chosen = pd.read_csv("next.csv")
    assert chosen.text.tolist() == ["'=SUM(1), the wine"]
    chosen.assign(label="praise").to_csv("next.csv", index=False)
    assert main(["learn", "m", "next.csv"]) == 0
    assert tallybayes.load("m").suggest(["=SUM(1), the wine"]).tolist() == []
