"""Learning and judging, through the Python class."""

import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mail.support import EXAMPLES, HAM, SPAM, contents, fuzz, mbox, numbered

from tallybayes.errors import DataError, TallyBayesError
from tallybayes.mail import SpamFilter, read_messages, terms
from tallybayes.mail.verdicts import MIN_MESSAGES, Cutoffs


def test_unseen_mail_is_judged_alike_alone_and_in_a_batch(trained):
    messages = list(read_messages(EXAMPLES / "unseen"))
    judged = list(trained.check_many(messages))
    assert [verdict.label for _, verdict in judged] == ["spam", "ham", "ham", "spam"]
    assert judged == [(message.source, trained.check(message)) for message in messages]


def test_it_is_unsure_until_it_has_enough_of_both_classes():
    with SpamFilter(":memory:", spam_cutoff=0.3) as spam_filter:
        spam_filter.learn(read_messages(EXAMPLES / "spam.mbox"), spam=True)
        for message in list(read_messages(EXAMPLES / "ham.mbox"))[:MIN_MESSAGES]:
            assert spam_filter.check(SPAM) == spam_filter.explain(SPAM).verdict == ("unsure", 0.5, 0.0)
            spam_filter.learn(message, spam=False)
        assert spam_filter.check(SPAM).is_spam


def test_a_repeat_does_nothing_and_the_opposite_label_corrects(trained):
    assert trained.learn([SPAM, SPAM], spam=False) == (1, 0, 0, 1)
    assert trained.learn(SPAM, spam=True) == (0, 1, 0, 0)
    assert trained.learn(SPAM, spam=True) == (0, 0, 0, 1)
    assert trained.status()[1:3] == (24, 25)


def test_any_history_leaves_what_learning_the_final_labels_would(tmp_path):
    chance, labels = random.Random(0), {}
    with SpamFilter(tmp_path / "a") as wandering, SpamFilter(tmp_path / "b") as direct:
        for _ in range(40):
            messages = [numbered(chance.randrange(25)) for _ in range(chance.randrange(4))]
            label = chance.choice([True, False, None])
            wandering.forget(messages) if label is None else wandering.learn(messages, spam=label)
            labels |= dict.fromkeys(messages, label)
        for spam in (False, True):
            direct.learn([message for message, label in labels.items() if label is spam], spam=spam)
        assert wandering.status()[1:] == direct.status()[1:]
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_forgetting_is_exact_after_delivery_and_after_the_tokenizer_changes(trained, db, monkeypatch):
    before = contents(db)
    message = SPAM + b"From here on\n"
    trained.learn(message, spam=True)
    monkeypatch.setattr(terms, "_TEXT_SALTS", terms._TEXT_SALTS[::-1])
    delivered = mbox([b"Status: RO\n" + trained.filter(message).replace(b"\nFrom ", b"\n>From ")])
    assert trained.forget(delivered.replace(b"\n", b"\r\n")).forgotten == 1
    assert contents(db) == before


def test_judging_teaches_nothing(trained, db):
    before = db.read_bytes()
    trained.filter(SPAM)
    trained.evaluate([HAM], [SPAM])
    assert db.read_bytes() == before


def test_padding_with_unknown_words_changes_nothing(trained):
    padding = " ".join(f"zq{number}" for number in range(5000)).encode()
    assert trained.check(SPAM + padding).probability == pytest.approx(
        trained.check(SPAM).probability, abs=1e-12
    )


def test_the_clues_add_up_to_the_verdict(trained):
    gaps = []
    for message in (HAM, b"Subject: free meeting\n\nreview the offer"):
        verdict, clues = trained.explain(message, top=None)
        assert verdict == trained.check(message)
        assert clues == sorted(clues, key=lambda clue: -abs(clue[1]))
        gaps.append(math.log(verdict.probability / (1 - verdict.probability)) - sum(w for _, w in clues))
    assert gaps[0] == pytest.approx(gaps[1])  # all that is left is the bias


def test_evaluating_never_judges_a_message_by_itself(tmp_path):
    ham, spam = (
        list(map(numbered, range(40))),
        list(map(numbered, range(40, 80))),
    )  # nothing tells these apart
    with SpamFilter(tmp_path / "noise.db", spam_cutoff=0.5) as spam_filter:
        with pytest.raises(DataError, match="at least 13 of each"):
            spam_filter.evaluate(ham[:12], spam)
        spam_filter.learn(ham, spam=False)
        spam_filter.learn(spam, spam=True)
        assert all(verdict.is_spam for _, verdict in spam_filter.check_many(spam))
        evaluation = spam_filter.evaluate(ham + ham, spam)
    assert (len(evaluation.ham), len(evaluation.spam)) == (40, 40)
    assert sum(verdict.is_spam for _, verdict in evaluation.spam) < 30


@fuzz
@given(st.floats(-1e4, 1e4) | st.floats(4.5, 4.7), st.sampled_from([0.5, 0.99, 0.999999]))
def test_the_rounded_score_reaches_five_exactly_for_spam(log_odds, cutoff):
    verdict = Cutoffs(cutoff).verdict(log_odds)
    assert verdict.is_spam == (verdict.probability >= cutoff) == (float(f"{verdict.score:.1f}") >= 5)


@pytest.mark.parametrize("cutoffs", [(1.0, 0.2), (0.5, 0.6), (0.9, -0.1), (math.nan, 0.2), (0, 0)])
def test_impossible_cutoffs_are_refused(cutoffs):
    with pytest.raises(TallyBayesError, match="cut-offs"):
        SpamFilter(":memory:", *cutoffs)


def test_a_path_is_not_taken_for_a_message(trained):
    with pytest.raises(TypeError, match="read_messages"):
        trained.learn(EXAMPLES / "spam.mbox", spam=True)
