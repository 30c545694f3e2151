import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tallybayes import TextClassifier
from tallybayes.tokens import scan
from tallybayes.tokens.characters import fold, kind_of
from tallybayes.tokens.terms import TermSpace, bag_of
from tallybayes.tokens.tokenizer import VERSIONS, Spans, tokenize, words


def by_the_rules(text, version):
    tokens, last = [], scan.SEPARATOR
    folded = fold(text, version)
    for at, character in enumerate(folded):
        kind = kind_of(character, version)
        if kind == scan.SUFFIX:
            if last == scan.LETTER and re.fullmatch("[a-z]", tokens[-1]):
                tokens[-1] += "++" if folded[at : at + 2] == "++" else character
            kind = scan.SEPARATOR
        if kind == scan.IGNORED or (kind == scan.MARK and last == scan.SEPARATOR):
            continue
        if kind == scan.MARK or kind == last == scan.LETTER:
            tokens[-1] += character
            continue
        if kind != scan.SEPARATOR:
            tokens.append(character)
        last = kind
    return tokens


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ＦＲＥＥ Straße ﬁn", "free strasse fin"),
        ("I a, don't x_y 3.14", "i a don t x y 3 14"),
        ("cafe\u0301 CAFÉ", "café café"),
        ("नमस्ते दुनिया", "नमस्ते दुनिया"),
        ("win$5 £10😀👍🏽!", "win $ 5 £ 10 😀 👍"),
        ("买iPhone15手机，很好", "买 iphone15 手 机 很 好"),
        ("ｶﾞｷとカタカナ", "ガ キ と カ タ カ ナ"),
        ("vi\u00adag\u200dra a\0b \ud800x", "viagra a b x"),
        ("", ""),
    ],
)
@pytest.mark.parametrize("version", VERSIONS)
def test_known_cuts(text, expected, version):
    assert words(text, version) == expected.split()


@pytest.mark.parametrize(
    ("text", "first", "second"),
    [
        ("İyi iyi KIRMIZI kırmızı", "i\u0307yi iyi kirmizi kırmızı", "iyi iyi kirmizi kirmizi"),
        ("جمـــيل جَمِيل جميل", "جمـــيل جَمِيل جميل", "جميل جميل جميل"),
        ("أَحمد ا\u0654حمد", "أَحمد أحمد", "أحمد أحمد"),
        ("שָׁלוֹם", "שָׁלוֹם", "שלום"),
        (
            "via\u200bgra via\u034fgra via\u3164gra",
            "via gra via\u034fgra via\u1160gra",
            "viagra viagra viagra",
        ),
        ("배송은 배송이", "배송은 배송이", "배 송 은 배 송 이"),
        ("C++, C#, C, Ｃ＋＋11, 用c#写", "c c c c 11 用 c 写", "c++ c# c c++ 11 用 c# 写"),
        ("me+you page#top 1+1 #a", "me you page top 1 1 a", "me you page top 1 1 a"),
    ],
)
def test_each_version_keeps_its_own_cuts(text, first, second):
    assert words(text, 1) == first.split()
    assert words(text, 2) == second.split()


AWKWARD = st.sampled_from(
    "aZ9 $+#＋\0\u0301\u0307\u0338\u200b\u200d\ufe0fßİıΣς面ｶﾞ😀½™ﷺاـ\u064e\u0654ก้한\u1100\u1161\u11a8<=\ud800"
)


@pytest.mark.parametrize("version", VERSIONS)
@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text(AWKWARD | st.characters(), max_size=12), max_size=4))
def test_any_text_is_cut_by_the_rules(version, texts):
    tokens = tokenize(Spans.of(texts), version)
    assert [tokens.words(row) for row in range(len(texts))] == [by_the_rules(text, version) for text in texts]


@pytest.mark.parametrize("version", VERSIONS)
def test_every_character_of_the_first_planes_is_cut_by_the_rules(version):
    texts = [f"a{chr(point)}b" for point in range(0x20100)]
    tokens = tokenize(Spans.of(texts), version)
    assert [text for row, text in enumerate(texts) if tokens.words(row) != by_the_rules(text, version)] == []


def test_runs_of_characters_stay_inside_words():
    bag = bag_of(tokenize(Spans.of(["héllo", "héll o", "a"])), TermSpace(characters=4))
    rows = [set(bag.terms[start:end]) for start, end in zip(bag.indptr, bag.indptr[1:], strict=False)]
    assert list(map(len, rows)) == [4, 4, 1]  # " hél", "héll", "éllo", "llo "
    assert len(rows[0] & rows[1]) == 2


TEXTS, Y = ["good 面 food", None, "bad food", "", "so good", "很差"], [1, 0, 0, 1, 1, 0]


@pytest.mark.parametrize(
    "container",
    [
        tuple,
        pd.Series,
        pl.Series,
        pa.array,
        lambda texts: np.array(texts, object),
        lambda texts: np.array([text or "" for text in texts]),
        lambda texts: pd.Series(texts, dtype=object),
        lambda texts: pd.Series(texts, dtype="category"),
        lambda texts: pd.DataFrame({"body": texts}),
        lambda texts: pl.DataFrame({"body": texts}),
        lambda texts: pa.array(["cut off", *texts, "too"], pa.large_string())[1:-1],
        lambda texts: pa.chunked_array([texts[:2], [], texts[2:]], pa.string()),
        lambda texts: pa.array(texts).dictionary_encode(),
        lambda texts: pa.array(texts, pa.string_view()),
        lambda texts: [text and text.encode() for text in texts],
    ],
)
@pytest.mark.parametrize("event", ["auto", "multinomial"])
def test_every_container_gives_one_model(container, event):
    expected = TextClassifier(event).fit(TEXTS, Y).predict_proba(TEXTS)
    np.testing.assert_allclose(
        TextClassifier(event).fit(container(TEXTS), Y).predict_proba(container(TEXTS)), expected
    )


def test_given_tokens_are_taken_as_they_are():
    model = TextClassifier("multinomial").fit([["New York", "A"], ["a", "!"]], [0, 1])
    assert list(model.vocabulary_) == ["!", "A", "New York", "a"]
    assert all(isinstance(row, list) for row in model.sample(3, 0)[0])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ("one text", "put it in a list"),
        ([1.5, 2.5], "not float"),
        ([["a"], "b"], "one form"),
        (np.eye(2), "token must be"),
    ],
)
def test_what_is_not_texts_is_refused(X, message):
    with pytest.raises(ValueError, match=message):
        TextClassifier().fit(X, [0, 1])


def test_an_arrow_array_with_wild_offsets_is_refused():
    offsets = pa.py_buffer(np.array([0, 10**6, 4], np.int32))
    wild = pa.Array.from_buffers(pa.string(), 2, [None, offsets, pa.py_buffer(b"abcd")])
    with pytest.raises(ValueError, match="malformed"):
        TextClassifier("multinomial").fit(wild, [0, 1])
