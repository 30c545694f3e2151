import pyarrow as pa
import pytest

from tallybayes.io.labels import Labels


def labels_of(labels, cells):
    distinct, codes = labels.read(pa.array(cells))
    assert len(set(distinct)) == len(distinct)
    return [distinct[code] if code >= 0 else None for code in codes]


def test_spellings_fold_into_the_first_across_batches():
    labels = Labels()
    assert labels_of(labels, ["Spam", " Spam", "spam ", "", None]) == ["Spam", "Spam", "Spam", None, None]
    assert labels_of(labels, ["SPAM"]) == ["Spam"]
    assert labels.respelt == {"spam": "Spam", "SPAM": "Spam"}


def test_whole_numbers_are_one_class_in_any_type():
    labels = Labels()
    assert labels_of(labels, ["1.0", "1", "1,0", "+1"]) == ["1"] * 4
    assert labels_of(labels, [1.0, float("nan")]) == ["1", None]
    assert labels_of(labels, [1]) == ["1"]


def test_different_labels_stay_apart():
    cells = ["007", "7", "NA", "None", "1", "1,000", "1.1", "1.10"]
    assert labels_of(Labels(), cells) == cells


@pytest.mark.parametrize(
    ("known", "cell"), [(True, "TRUE"), (1, "1.0"), (2.0, "2"), (0.5, "0,5"), ("Ham", "ham")]
)
def test_a_known_label_keeps_its_type(known, cell):
    [label] = labels_of(Labels([known]), [cell])
    assert (label, type(label)) == (known, type(known))


def test_exact_spelling_picks_among_known_labels_with_one_key():
    assert labels_of(Labels(["a", "A"]), ["A", "a"]) == ["A", "a"]


def test_a_full_stop_makes_no_new_class():
    labels = Labels([">50K", "..", "1"])
    assert [labels.label(own) for own in (">50K.", "1.", ".", "...")] == [">50K", "1", ".", "..."]
