"""Merges are added up late, which nothing but the time may show."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate

import numpy as np
from cases import assert_same, each_case, rows_of
from sklearn.base import clone

from tallybayes import GaussianNB, TextClassifier
from tallybayes.tally.term_table import TermTable


@each_case()
def test_every_link_of_a_chain_is_a_model_of_its_own(case):
    X, y = case.data()
    queries = case.data(40, seed=1)[0]
    blank = clone(case.model).fit(X, y).blank()
    # Sorted, so that later links bring new classes.
    pieces = np.split(np.argsort(y, kind="stable")[::-1], [len(y) - 70, len(y) - 68, len(y) - 65, len(y) - 2])
    shards = [blank.blank().fit(rows_of(X, rows), y[rows]) for rows in pieces]
    links = list(accumulate(shards, type(blank).merge))
    for model in (shards[0], shards[3], links[1]):
        model.partial_fit(X, y)
    links[3] = pickle.loads(pickle.dumps(links[3]))
    for count in (3, 4, 5):
        rows = np.concatenate(pieces[:count])
        assert_same(links[count - 1], blank.blank().fit(rows_of(X, rows), y[rows]), queries)


def test_a_chain_adds_each_term_a_few_times_and_threads_agree_on_the_sum(monkeypatch):
    texts = [" ".join(f"w{row}x{word}" for word in range(50)) for row in range(200)]
    labels = np.arange(200) % 3
    shards = [
        TextClassifier("multinomial").fit([text], [label]) for text, label in zip(texts, labels, strict=True)
    ]
    expected = TextClassifier("multinomial").fit(texts, labels).predict_joint_log_proba(texts)
    added = []
    add = TermTable.add
    monkeypatch.setattr(
        TermTable, "add", lambda table, more: added.append(len(more.keys)) or add(table, more)
    )
    model = shards[0]
    for shard in shards[1:]:
        model = model.merge(shard)
        waiting = [size for _, size in model.classifier_._postponed]
        assert sum(waiting) <= 2 * sum(waiting[:1])
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(model.predict_joint_log_proba, [texts] * 4):
            np.testing.assert_allclose(found, expected)
    assert sum(added) < 8 * 200 * 50


def test_a_merged_model_judges_novelty_by_the_rows_of_both():
    rng = np.random.default_rng(0)
    wide, narrow = (
        GaussianNB().fit(rng.normal(0, spread, (500, 5)), [label] * 500)
        for label, spread in enumerate((1, 0.1))
    )
    assert wide.merge(narrow).is_novel(rng.normal(size=(1000, 5))).mean() < 0.05
