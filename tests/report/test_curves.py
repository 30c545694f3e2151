import numpy as np
import pytest
from scipy.special import log_softmax
from sklearn import metrics
from sklearn.calibration import calibration_curve

from tallybayes.analysis.ranking import Ranking
from tallybayes.data.examples import Examples
from tallybayes.report.reservoir import Reservoir
from tallybayes.report.scorecard import Scorecard


def scored(rows):
    rng = np.random.default_rng(0)
    is_own = rng.random(rows) < 0.3
    return rng.normal(size=rows) + is_own, is_own


def ranking_of(scores, is_own, batches, **options):
    ranking = Ranking(**options)
    for rows in np.array_split(np.arange(len(scores)), batches):
        ranking.add(scores[rows], is_own[rows])
    return ranking


def card_of(scores, y, weights):
    card = Scorecard(range(len(weights)), np.array(weights))
    for rows in np.array_split(np.arange(len(y)), 3):
        card.add(Examples.of(scores[rows], y[rows]), log_softmax(scores[rows], axis=1))
    return card


@pytest.mark.parametrize("decimals", [1, 12], ids=["ties", "distinct"])
def test_curves_are_scikit_learns(decimals):
    scores, is_own = scored(900)
    ranking = ranking_of(scores := scores.round(decimals), is_own, 7)
    np.testing.assert_allclose(ranking.roc(), metrics.roc_curve(is_own, scores, drop_intermediate=False)[:2])
    expected = np.array(metrics.precision_recall_curve(is_own, scores)[:2])
    np.testing.assert_allclose(ranking.precision_recall(), expected[:, -2::-1])
    assert ranking.area == pytest.approx(metrics.roc_auc_score(is_own, scores))
    assert ranking.average_precision == pytest.approx(metrics.average_precision_score(is_own, scores))


def test_a_long_stream_keeps_some_exact_points_whatever_its_order():
    scores, is_own = scored(50_000)
    ranking = ranking_of(scores, is_own, 20, most=2000)
    points = set(zip(*ranking.roc(), strict=True))
    assert 500 < len(points) <= 2001
    assert points <= set(zip(*metrics.roc_curve(is_own, scores, drop_intermediate=False)[:2], strict=True))
    assert ranking.area == pytest.approx(metrics.roc_auc_score(is_own, scores), abs=1e-4)
    np.testing.assert_array_equal(ranking.roc(), ranking_of(scores[::-1], is_own[::-1], 3, most=2000).roc())


def test_rows_still_rank_when_their_probabilities_round_to_one():
    scores, is_own = scored(300)
    card = card_of(np.column_stack([0 * scores, 5000 + scores]), is_own.astype(int), [2, 1])
    assert card.rankings[1].area == pytest.approx(metrics.roc_auc_score(is_own, scores))


def test_two_classes_are_judged_by_the_rarer():
    scores, is_own = scored(600)
    card = card_of(np.column_stack([scores, 0 * scores]), 1 - is_own, [1, 2])
    chances = 1 / (1 + np.exp(-scores))
    np.testing.assert_allclose(
        card.calibration()[1::-1], calibration_curve(is_own, chances, n_bins=10, strategy="uniform")
    )
    for threshold, *counts in card.trade_offs():
        _, false_alarms, missed, caught = metrics.confusion_matrix(is_own, chances >= threshold).ravel()
        assert counts == [caught, missed, false_alarms]


def test_more_classes_are_each_judged_against_the_rest():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=600)  # none is of the fourth class
    scores = rng.normal(size=(600, 4)) + np.eye(4)[y]
    card, chances = card_of(scores, y, [1, 1, 1, 1]), np.exp(log_softmax(scores, axis=1))
    assert {label: own.area for label, own in card.rankings.items()} == pytest.approx(
        {label: metrics.roc_auc_score(y == label, chances[:, label]) for label in range(3)}
    )
    expected = calibration_curve(
        chances.argmax(axis=1) == y, chances.max(axis=1), n_bins=10, strategy="uniform"
    )
    np.testing.assert_allclose(card.calibration()[1::-1], expected)


def test_a_reservoir_samples_the_whole_stream_and_knows_where_its_rows_were():
    sample = Reservoir(200)
    for start in range(0, 3000, 150):
        numbers = np.arange(start, start + 150)
        sample.add(Examples.of(numbers[:, None], numbers % 7), lambda row, own=numbers: (own[row], ""))
    rows, labels, codes, _ = sample.examples
    assert rows[:, 0].tolist() == [number for number, _ in sample.places] == sorted(set(rows[:, 0]))
    assert np.array(labels)[codes].tolist() == (rows[:, 0] % 7).tolist()
    assert len(rows) == 200 and 1300 < rows.mean() < 1700
