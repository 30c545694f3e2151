import functools
import io
import json
import operator
import pickle
import zipfile

import numpy as np
import pytest
from cases import CASES, assert_same, each_case
from sklearn.base import clone

from tallybayes import TextClassifier, load
from tallybayes.classifier.archive import HEADER
from tallybayes.errors import ModelFileError, TallyBayesError

SOME = [
    case for case in CASES if case.name in ("text-auto", "qda-gaps", "bernoulli", "categorical", "table-auto")
]


@pytest.fixture
def stored(case, tmp_path):
    clone(case.model).fit(*case.data(40)).save(tmp_path / "model")
    return tmp_path / "model"


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(path, contents, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in contents.items():
            archive.writestr(name, data)


def refused_or_works(path, case):
    """True if refused. A file that loads must be safe to use."""
    try:
        model = load(path)
    except ModelFileError:
        return True
    X, y = case.data(5)
    try:
        with np.errstate(all="ignore"):
            assert len(model.predict_proba(X)) == 5
            model.partial_fit(X, y)
    except TallyBayesError, ValueError:
        pass
    return False


@each_case()
def test_a_stored_model_is_the_same_model(case, tmp_path):
    model = clone(case.model).fit(*case.data())
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert type(loaded) is type(model)
    assert loaded.options() == model.options()
    assert_same(loaded, model, case.data(seed=1)[0], 1e-12)
    assert "class_weights" in np.load(tmp_path / "model", allow_pickle=False)


@each_case(SOME)
def test_damage_anywhere_is_refused_or_harmless(case, stored):
    data, rng = stored.read_bytes(), np.random.default_rng(0)
    queries = case.data(5)[0]
    expected = load(stored).predict_proba(queries)
    for length in [0, 1, 30, *rng.integers(len(data) - 22, size=20)]:
        stored.write_bytes(data[:length])
        with pytest.raises(ModelFileError, match="truncated"):
            load(stored)
    for place in [*rng.integers(len(data), size=60), *rng.integers(len(data) - 400, len(data), 60)]:
        stored.write_bytes(data[:place] + bytes([data[place] ^ 1 << rng.integers(8)]) + data[place + 1 :])
        try:
            np.testing.assert_array_equal(load(stored).predict_proba(queries), expected)
        except ModelFileError:
            continue


@each_case(SOME)
def test_wrong_arrays_with_right_checksums_never_reach_a_kernel(case, stored):
    contents, refused = members(stored), 0
    for name in list(contents)[1:12]:
        array = np.load(io.BytesIO(contents[name]))
        for wrong in (
            array[:-1],
            array.ravel(),
            array.astype("f4"),
            array[::-1],
            array * 0,
            array + 100,
            ~array if array.dtype.kind != "f" else -array,
        ):
            np.save(buffer := io.BytesIO(), wrong)
            rewrite(stored, contents | {name: buffer.getvalue()})
            refused += refused_or_works(stored, case)
    assert refused > 8


@each_case(SOME)
def test_wrong_settings_with_right_checksums_never_reach_a_kernel(case, stored):
    contents, rng, refused = members(stored), np.random.default_rng(0), 0
    for _ in range(150):
        header = holder = json.loads(contents[HEADER])
        while True:
            key = rng.choice(list(holder)) if isinstance(holder, dict) else rng.integers(len(holder))
            if not holder[key] or not isinstance(holder[key], dict | list) or rng.random() < 0.05:
                break
            holder = holder[key]
        holder[key] = [-1, 0, 3, 2**40, 10**400, None, "x", [], [1], {}, True][rng.integers(11)]
        rewrite(stored, contents | {HEADER: json.dumps(header)})
        refused += refused_or_works(stored, case)
    assert refused > 75


@each_case(SOME[:1])
def test_foreign_newer_and_inflated_files_say_so(case, stored):
    contents = members(stored)
    rewrite(stored, contents | {HEADER: json.dumps(json.loads(contents[HEADER]) | {"format": 99})})
    with pytest.raises(ModelFileError, match="newer tallybayes"):
        load(stored)
    rewrite(stored, contents | {"bomb.npy": bytes(20_000_000)}, zipfile.ZIP_DEFLATED)
    with pytest.raises(ModelFileError, match="claims more than it holds"):
        load(stored)
    np.lib.format.write_array_header_1_0(
        huge := io.BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    )
    rewrite(stored, contents | {"class_weights.npy": huge.getvalue()})
    with pytest.raises(ModelFileError, match="not what its header says"):
        load(stored)
    stored.write_bytes(pickle.dumps(case.model))
    with pytest.raises(ModelFileError, match="not a tallybayes model"):
        load(stored)


def test_a_forgotten_word_leaves_no_trace_in_the_file(tmp_path):
    model = TextClassifier().fit(["hello there", "secretword here", "bye"], [0, 1, 1])
    model.forget(["secretword here"], [1]).save(tmp_path / "model")
    assert b"hello" in (tmp_path / "model").read_bytes()
    assert b"secr" not in (tmp_path / "model").read_bytes()


def test_a_blank_model_can_be_stored_for_shards(tmp_path):
    X, y = CASES[0].data()
    model = TextClassifier().fit(X, y)
    model.blank().save(tmp_path / "blank")
    assert_same(load(tmp_path / "blank").fit(X, y), model, X)


@pytest.mark.parametrize(
    ("texts", "options"),
    [
        (["new york", "york new york", "北京 big apple"], {"ngrams": 3}),
        ([["new york", "is"], ["", "is", "new york"], ["new", "york"]], {"ngrams": 2}),
        (["x" * 5000 + " a", "b " + "x" * 5000, "c"], {"ngrams": 2}),
    ],
)
@pytest.mark.parametrize("weights", [None, [0.1, 2, 3e9]])
def test_terms_come_back_with_their_spellings_and_exact_counts(texts, options, weights, tmp_path):
    model = TextClassifier("multinomial", **options).fit(texts, [0, 1, 1], weights)
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    for each in (loaded, model):
        each.partial_fit(texts[::-1], [2, 0, 1])
    assert loaded.vocabulary_ == model.vocabulary_
    np.testing.assert_array_equal(loaded.feature_count_, model.feature_count_)


def test_a_loaded_index_finds_every_term(tmp_path):
    """With so many sizes, some index has keys that wrap round its end."""
    for size in range(1, 250, 3):
        words = [f"w{size}x{word}" for word in range(size)]
        TextClassifier("multinomial").fit([" ".join(words), "other"], [0, 1]).save(tmp_path / "model")
        assert load(tmp_path / "model").forget([" ".join(words)], [0]).vocabulary_ == {"other": 0}


@pytest.mark.parametrize(
    ("name", "where", "wrong", "problem"),
    [
        ("text-auto", "parts 0 weights", [1.0], "number of weights"),
        ("text-auto", "parts 0 likelihood views 0 measure", 7, "reads no measure"),
        ("text-auto", "parts 0 encoder space longest", 2, "disagree"),
        ("text-auto", "schema tokenizer", 99, "tokenizer"),
        ("text-auto", "options ngrams", 0, "ngrams"),
        ("table-auto", "parts 0 encoder columns 0", "colour", "columns disagree"),
        ("table-auto", "parts 0 likelihood target", [1.0], "shrinkage target"),
        ("qda", "parts 0 likelihood views 0 shrinkage", -1.0, "covariance"),
        ("categorical", "parts 0 likelihood alpha", -1.0, "categories"),
        ("multinomial", "parts 0 likelihood alpha", [1.0, 2.0], "alpha"),
    ],
)
def test_unsound_settings_are_refused_with_their_cause(name, where, wrong, problem, tmp_path):
    case = next(case for case in CASES if case.name == name)
    clone(case.model).fit(*case.data(40)).save(path := tmp_path / "model")
    contents = members(path)
    header = json.loads(contents[HEADER])
    *keys, last = (int(key) if key.isdigit() else key for key in ["settings", *where.split()])
    functools.reduce(operator.getitem, keys, header)[last] = wrong
    rewrite(path, contents | {HEADER: json.dumps(header)})
    with pytest.raises(ModelFileError, match=problem):
        load(path)
