"""A sequence model adds and subtracts by whole sequences."""

import pickle

import numpy as np
import pytest
from cases import CASES, each_case, rows_of
from sklearn.base import clone

from tallybayes import GaussianNB, SequenceClassifier, TextClassifier, cross_val_proba, load
from tallybayes.errors import DataError, ModelFileError, TallyError

NAMES = "text-auto text-multinomial text-complement gaussian gda qda-gaps multinomial categorical table-auto"
SOME = [case for case in CASES if case.name in NAMES.split()]
GROUPS = np.arange(6).repeat([1, 20, 9, 30, 2, 28])


def fitted(case):
    X, y = case.data()
    return SequenceClassifier(case.model).fit(X, y, GROUPS), X, y


def part(X, y, rows):
    return rows_of(X, rows), y[rows], GROUPS[rows]


def assert_same(first, second, X):
    assert first.classes_.tolist() == second.classes_.tolist()
    for name in ("transition_count_", "startprob_", "endprob_"):
        np.testing.assert_allclose(getattr(first, name), getattr(second, name), rtol=1e-12)
    assert first._model.transitions.patterns == pytest.approx(second._model.transitions.patterns)
    np.testing.assert_allclose(
        first.predict_log_proba(X, GROUPS), second.predict_log_proba(X, GROUPS), atol=1e-7
    )


@each_case(SOME)
def test_batches_merging_forgetting_weights_and_files_agree_with_one_fit(case, tmp_path):
    model, X, y = fitted(case)
    first = part(X, y, slice(0, 60))
    second = part(X, y, slice(60, 90))
    streamed = model.blank()
    for start in range(0, 90, 7):  # most cuts fall inside a sequence
        streamed.partial_fit(*part(X, y, slice(start, start + 7)))
    assert_same(streamed, model, X)
    assert_same(model.blank().fit(*second).merge(model.blank().fit(*first)), model, X)
    assert_same(model.blank().fit(X, y, GROUPS, 2.0), model.merge(model), X)
    model.save(tmp_path / "m")
    assert_same(pickle.loads(pickle.dumps(model)), model, X)
    assert_same(load(tmp_path / "m"), model, X)
    assert_same(load(tmp_path / "m").forget(*second), model.blank().fit(*first), X)


@each_case(SOME)
def test_an_explanation_adds_up_to_the_marginal_log_odds(case):
    model, X, _ = fitted(case)
    logs = model.predict_log_proba(X, GROUPS)
    place = model.classes_.tolist().index
    explanations = model.explain(X, GROUPS)
    assert [each.label for each in explanations] == model.predict(X, GROUPS).tolist()
    for row, each in [*enumerate(explanations), *enumerate(model.explain(X, GROUPS, against="bee"))]:
        assert each.log_odds == pytest.approx(
            logs[row, place(each.label)] - logs[row, place(each.against)], abs=1e-6
        )


@each_case(SOME[:4])
def test_cross_validation_leaves_whole_sequences_out(case):
    model, X, y = fitted(case)
    probabilities = cross_val_proba(model, X, y, "loo", groups=GROUPS)
    for group in (1, 3):
        held = group == GROUPS
        rest = model.blank().fit(*part(X, y, ~held))
        np.testing.assert_allclose(probabilities[held], rest.predict_proba(rows_of(X, held)), atol=1e-9)
    np.testing.assert_allclose(cross_val_proba(clone(model), X, y, 3).sum(axis=1), 1)


@pytest.mark.parametrize("rows", [slice(1, 10), slice(10, 21), slice(20, 0, -1)])
def test_a_piece_of_a_sequence_or_its_reverse_cannot_be_forgotten(rows):
    model, X, y = fitted(SOME[1])
    with pytest.raises(TallyError, match="each must be whole and in order"):
        model.forget(*part(X, y, rows))
    assert_same(model, fitted(SOME[1])[0], X)


def test_a_forgotten_class_and_the_names_of_sequences_are_not_in_the_file(tmp_path):
    model = SequenceClassifier(TextClassifier()).fit(list("abc"), ["x", "y", "secret"], ["Ana", "Ana", "Zed"])
    model.save(tmp_path / "m")
    assert b"Zed" not in (tmp_path / "m").read_bytes()
    model.forget(["c"], ["secret"]).save(tmp_path / "m")
    assert b"secret" not in (tmp_path / "m").read_bytes()


def test_a_row_of_no_weight_is_a_gap_that_no_transition_crosses():
    model = SequenceClassifier(GaussianNB()).fit(
        np.arange(5.0)[:, None], list("aacbb"), None, [1, 1, 0, 1, 1]
    )
    assert model.classes_.tolist() == ["a", "b"]
    assert model.transition_count_.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (["a", "b", "a"], "row 2 goes back to the sequence 'a'"),
        ([1, None, 2], "row 1 has no number or string"),
        (np.array([1.0, 1.0, np.nan]), "row 2 has no number or string"),
        ([[1], [1], [2]], "row 0 has no number or string"),
        ([1, 2], "each of the 3 rows"),
    ],
)
def test_bad_groups_are_refused_and_change_nothing(groups, message):
    model = SequenceClassifier(TextClassifier()).fit(list("ab"), list("xy"))
    with pytest.raises(DataError, match=message):
        model.partial_fit(list("abc"), list("xyz"), groups)
    with pytest.raises(DataError, match=message):
        model.predict(list("abc"), groups)
    assert model.class_count_.tolist() == [1, 1]


def test_no_rows_get_no_answers():
    model = SequenceClassifier(TextClassifier()).fit(list("ab"), list("xy"))
    for method in (
        model.predict,
        model.predict_proba,
        model.predict_log_proba,
        model.filter_proba,
        model.explain,
    ):
        assert len(method([], [])) == 0


@pytest.mark.parametrize(
    "damage", [lambda counts: counts[1:], lambda counts: -counts, lambda counts: counts * np.nan]
)
def test_damaged_transitions_are_refused(damage, tmp_path):
    from tallybayes.classifier.archive import read_archive, write_archive

    fitted(SOME[1])[0].save(tmp_path / "m")
    header, arrays = read_archive(tmp_path / "m")
    write_archive(
        tmp_path / "m", header, arrays | {"transitions/counts": damage(arrays["transitions/counts"])}
    )
    with pytest.raises(ModelFileError, match="damaged"):
        load(tmp_path / "m")
