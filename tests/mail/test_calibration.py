"""Scoring, and how a store fits itself to its own mail."""

import math
import sys

import numpy as np
import pytest
from mail.support import DATA, EXAMPLES, ROOT, letter, needs_data, numbered

from tallybayes.mail import SpamFilter, read_messages, scoring
from tallybayes.mail.fields import extract
from tallybayes.mail.terms import terms_of


def taught(ham, spam):
    spam_filter = SpamFilter(":memory:")
    spam_filter.learn(ham, spam=False)
    spam_filter.learn(spam, spam=True)
    return spam_filter


def test_a_terms_clue_is_the_weighted_damped_log_ratio_of_smoothed_counts():
    def messages(name, bodies):
        return [f"Message-ID: {name}{number}\n\n{body}".encode() for number, body in enumerate(bodies)]

    spam_filter = taught(
        messages("h", ["cash"] * 2 + ["tea"] * 18), messages("s", ["cash"] * 7 + ["tea"] * 3)
    )
    weights = dict(zip(scoring.COLUMNS, spam_filter.store.state().calibration.weights, strict=True))
    alpha = 0.05 * 0.5**0.4
    ratio = math.log((7 + alpha) / (1 + alpha)) + 0.3 * math.log(2)
    clues = dict(spam_filter.explain(b"\ncash", top=None).clues)
    assert clues["cash"] == pytest.approx(weights["body words for spam"] * 5 * math.asinh(ratio / 5))


def test_leaving_a_message_out_is_forgetting_it():
    spam = [message.data for message in read_messages(EXAMPLES / "spam.mbox")]
    spam_filter = taught(read_messages(EXAMPLES / "ham.mbox"), spam)
    fitted = spam_filter.store.state().calibration
    expected = []
    for message in spam:
        with spam_filter.copy() as without:
            without.forget(message)
            counts, state = without.store.counts()
        terms = terms_of([extract(message)], state.tokenizer)
        expected += fitted.log_odds(scoring.columns_of(terms, counts.find(terms.slots), state.sizes)).tolist()
    assert sorted(spam_filter.store.left_out_log_odds()[1]) == pytest.approx(sorted(expected))


def test_on_random_labels_it_learns_to_doubt_and_forecasts_no_catch():
    spam_filter = taught([numbered(n) for n in range(300)], [numbered(n) for n in range(300, 600)])
    state = spam_filter.store.state()
    assert sum(state.calibration.weights) < 0.9 * sum(scoring.default_calibration(state.sizes).weights)
    assert spam_filter.forecast()[:2] == (0, 0)
    assert not any(verdict.is_spam for _, verdict in spam_filter.check_many(map(numbered, range(600, 800))))


def test_the_forecast_follows_the_cut_off_and_names_the_class_to_feed():
    spam_filter = taught([letter(n, False) for n in range(60)], [letter(n, True) for n in range(20)])
    assert spam_filter.forecast() == (1, 0, 0, 60, 20, "spam")
    spam_filter.learn([letter(n, True) for n in range(200)], spam=True)
    assert spam_filter.forecast().feed == "ham"
    with SpamFilter(":memory:", spam_cutoff=1e-30, ham_cutoff=0) as rash:
        spam_filter.store.copy_to(rash.store)
        assert rash.forecast().lost == 1


@pytest.mark.parametrize("sizes", [(10, 2000), (2000, 10)])
def test_a_lopsided_store_has_no_opinion_of_what_it_has_never_seen(sizes):
    spam_filter = taught(*([letter(n, spam) for n in range(size)] for spam, size in enumerate(sizes)))
    clues = spam_filter.explain("Subject: 你好\n\n明天见".encode(), top=None)
    assert clues.verdict.label != "spam"
    assert [spam_filter.check(letter(-1, spam)).label for spam in (False, True)] == ["ham", "spam"]


def test_calibration_waits_for_a_share_of_a_class_to_change_but_not_after_forgetting():
    spam_filter = taught([letter(n, False) for n in range(200)], [letter(n, True) for n in range(200)])
    first = spam_filter.store.state().calibration
    changed = []
    for number in range(5):
        spam_filter.learn(numbered(number), spam=True)
        changed.append(spam_filter.store.state().calibration != first)
    assert changed == [False] * 4 + [True]
    spam_filter.forget(map(numbered, range(5)))
    assert spam_filter.store.state().calibration == first


@needs_data
def test_more_mail_of_either_class_never_switches_it_off(monkeypatch):
    monkeypatch.setattr(sys, "path", [str(ROOT), *sys.path])
    monkeypatch.setenv("TALLYBAYES_DATA", str(DATA))
    from benchmarks import mail_corpora

    corpus = [(extract(message, identify=True), spam) for message, spam in mail_corpora.load("spamassassin")]
    first, second = mail_corpora.halves(corpus)
    ham, spam = ([item for item, label in first if label == wanted] for wanted in (False, True))
    truth = np.array([label for _, label in second])
    for sizes, least in {(20, 900): 0.5, (2000, 30): 0.6, (2000, 100): 0.8}.items():
        judged = taught(ham[: sizes[0]], spam[: sizes[1]]).check_many(item for item, _ in second)
        flagged = np.array([verdict.is_spam for _, verdict in judged])
        assert flagged[truth].mean() >= least
        assert flagged[~truth].mean() <= 0.002
    careless = taught(ham[:2000] + spam[900:940], spam[:900])  # some spam was left in the inbox
    assert np.mean([careless.check(item).is_spam for item, label in second if label]) > 0.85
