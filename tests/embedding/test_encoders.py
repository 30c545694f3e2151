import json
import pickle
import re
import shlex
import shutil
import subprocess
import sys
import threading
import zlib
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from cases import EXAMPLES, ROOT
from sklearn.base import clone

import tallybayes
from tallybayes import TableClassifier, TextClassifier
from tallybayes.cli import main
from tallybayes.embedding import repository
from tallybayes.embedding.source import Source
from tallybayes.errors import EncoderError, TallyBayesError

MINILM = "Xenova/all-MiniLM-L6-v2"
TOPICS = {"cat": 0, "kitten": 0, "tabby": 0, "car": 1, "truck": 1, "lorry": 1}
TEXTS = [
    f"{article} {word}" for word in ("cat", "kitten", "car", "truck") for article in ("a", "the", "my", "no")
]
INBOX = [{"b": "billing", "d": "delivery", "l": "login"}[initial] for initial in "dbldbldbldbldbldblbl"]
LABELS = ["pet"] * 8 + ["vehicle"] * 8


class Synonyms:
    """Knows that a tabby is a cat."""

    def __init__(self, seed=0):
        self.seed = seed
        self.calls = Counter()

    def encode(self, texts):
        self.calls.update(texts)
        return [sum(map(self.vector, text.split())) for text in texts]

    def vector(self, word):
        key = TOPICS.get(word, zlib.crc32(word.encode()))
        return np.random.default_rng([self.seed, key]).normal(size=32) * (3 if word in TOPICS else 1)


class MovedByItsBatch(Synonyms):
    def encode(self, texts):
        vectors = np.array(super().encode(texts))
        return vectors + 0.1 * vectors.mean(axis=0)[::-1]


@pytest.fixture(scope="module")
def minilm():
    for library in ("onnxruntime", "tokenizers"):
        pytest.importorskip(library)
    hub = pytest.importorskip("huggingface_hub")
    try:
        return Source.of(MINILM)
    except EncoderError as error:
        if isinstance(error.__context__, hub.errors.LocalEntryNotFoundError):
            pytest.skip("the Hugging Face Hub is unreachable")
        raise


@pytest.fixture
def folder(minilm, tmp_path):
    folder = tmp_path / "encoder"
    (folder / "1_Pooling").mkdir(parents=True)
    for name in ("onnx", "tokenizer.json"):
        (folder / name).symlink_to(repository.folder_of(MINILM, minilm.revision) / name)
    return folder


def test_an_encoder_classifies_words_that_were_never_learnt():
    assert TextClassifier().fit(TEXTS, LABELS).predict_proba(["tabby"]).max() == 0.5
    model = TextClassifier(encoder=Synonyms()).fit(TEXTS, LABELS)
    assert model.predict(["tabby", "lorry"]).tolist() == ["pet", "vehicle"]
    [explanation] = model.explain(["tabby"])
    assert list(explanation.contributions) == ["(meaning)"]
    assert explanation.log_odds == pytest.approx(np.subtract(*model.predict_log_proba(["tabby"])[0]))
    np.testing.assert_allclose(model.predict_proba(["", " ", None]), 0.5)
    assert model.compact().predict(["tabby", "lorry"]).tolist() == ["pet", "vehicle"]


def test_a_table_embeds_its_text_columns():
    table = pd.DataFrame({"note": TEXTS, "size": [1, 2] * 8})
    model = TableClassifier({"note": "text"}, encoder=Synonyms()).fit(table, LABELS)
    rows = [{"note": "tabby", "size": 1}, {"note": "lorry", "size": 1}]
    assert model.predict(rows).tolist() == model.predict(pd.DataFrame(rows)).tolist() == ["pet", "vehicle"]
    with pytest.raises(EncoderError, match="no column was taken for text"):
        TableClassifier(encoder=Synonyms()).fit(table[["size"]], LABELS)


@pytest.mark.filterwarnings("ignore:did not use")
def test_a_fit_embeds_each_distinct_text_once():
    encoder = Synonyms()
    texts = [f"{text} {number % 100}" for number in range(200) for text in TEXTS]
    TextClassifier(encoder=encoder).fit(texts, LABELS * 200, unlabelled=[*texts[:50], "tabby", "tabby"])
    assert {encoder.calls[text] for text in [*texts, "tabby"]} == {1}


@pytest.mark.parametrize("encoder", [Synonyms, MovedByItsBatch])
def test_forgetting_and_merging_keep_the_law(encoder):
    model = TextClassifier(encoder=encoder()).fit(TEXTS, LABELS)
    queries = ["tabby", "my lorry", "a cat car"]
    halves = [model.blank().fit(TEXTS[start::2], LABELS[start::2]) for start in (0, 1)]
    np.testing.assert_allclose(
        halves[0].merge(halves[1]).predict_proba(queries), model.predict_proba(queries)
    )
    model.forget(TEXTS[1::2], LABELS[1::2])
    np.testing.assert_allclose(model.predict_proba(queries), halves[0].predict_proba(queries))


def test_separately_trained_models_merge_only_if_their_encoders_agree():
    first, same, other = (TextClassifier(encoder=Synonyms(seed)).fit(TEXTS, LABELS) for seed in (0, 0, 1))
    assert first.merge(same).class_count_.tolist() == [16, 16]
    with pytest.raises(TallyBayesError, match="encoders give different vectors"):
        first.merge(other)


def test_an_object_must_be_given_again_and_no_other_will_do(tmp_path, capsys):
    model = TextClassifier(encoder=Synonyms()).fit(TEXTS, LABELS)
    path = tmp_path / "m"
    model.save(path)
    with pytest.raises(EncoderError, match=r"Synonyms object.*load\(path, encoder="):
        tallybayes.load(path)
    with pytest.raises(EncoderError, match="makes other vectors"):
        tallybayes.load(path, encoder=Synonyms(1))
    for copy in (tallybayes.load(path, encoder=Synonyms()), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict_proba(["tabby"]), model.predict_proba(["tabby"]))
        assert copy.partial_fit(["a lorry"], ["vehicle"]).class_count_.tolist() == [8, 9]
    assert main(["inspect", str(path)]) == 0
    assert main(["predict", str(path), "--text", "tabby"]) == 1
    assert "give it again" in capsys.readouterr().err


def test_a_clone_shares_an_encoder_that_cannot_be_copied():
    encoder = Synonyms()
    encoder.lock = threading.Lock()
    assert clone(TextClassifier(encoder=encoder)).encoder is encoder


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda texts: np.ones(len(texts)), "an array of shape"),
        (lambda texts: np.ones((len(texts) + 1, 4)), "an array of shape"),
        (lambda texts: ["word"] * len(texts), "a vector of numbers"),
        (lambda texts: np.full((len(texts), 4), np.nan), "NaN"),
        (lambda texts: np.ones((len(texts), 5000)), "the limit is 4,096"),
    ],
)
def test_a_faulty_encoder_is_named_as_the_cause(answer, message):
    encoder = Synonyms()
    encoder.encode = answer
    with pytest.raises(EncoderError, match=message):
        TextClassifier(encoder=encoder).fit(TEXTS, LABELS)


def test_wrong_arguments_are_refused():
    with pytest.raises(TallyBayesError, match="object with encode"):
        TextClassifier(encoder=3).fit(TEXTS, LABELS)
    with pytest.raises(TallyBayesError, match="needs the 'auto' model"):
        TextClassifier("multinomial", encoder=Synonyms()).fit(TEXTS, LABELS)


def test_without_a_named_encoder_none_of_its_libraries_loads():
    code = "import sys, tallybayes; tallybayes.TextClassifier().fit(['a', 'b'], [0, 1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"huggingface_hub", "onnxruntime", "tokenizers"} & set(loaded)


def test_the_real_encoder_gives_the_vectors_that_sentence_transformers_does(minilm):
    assert (minilm.pooling, minilm.max_tokens, len(minilm.revision)) == ("mean", 256, 40)
    vectors = minilm.embed(["This is an example sentence", "cat " * 200 + "dog " * 200])
    expected = [[0.067657, 0.063496, 0.048713], [-0.01539, -0.029535, 0.020018]]
    np.testing.assert_allclose(vectors[:, :3], expected, atol=1e-5)


def test_a_real_vector_does_not_depend_on_its_batch(minilm):
    texts = [*pd.read_csv(EXAMPLES / "requests-inbox.csv").text, "lone \ud800 surrogate", "\0"]
    alone = np.concatenate([minilm.embed([text]) for text in texts])
    np.testing.assert_allclose(minilm.embed(texts), alone, atol=1e-6)


def test_a_folder_has_its_own_pooling_and_limit(minilm, folder):
    texts = ["one two three four", "one two three five"]
    np.testing.assert_allclose(Source.of(str(folder)).embed(texts), minilm.embed(texts), atol=1e-6)
    (folder / "1_Pooling" / "config.json").write_text(json.dumps({"pooling_mode_cls_token": True}))
    assert np.abs(Source.of(str(folder)).embed(texts) - minilm.embed(texts)).max() > 0.05
    (folder / "sentence_bert_config.json").write_text(json.dumps({"max_seq_length": 5}))
    np.testing.assert_array_equal(*Source.of(str(folder)).embed(texts))


def test_a_folder_may_move_but_not_change(folder, tmp_path, capsys):
    path = str(tmp_path / "m")
    assert main(["train", str(EXAMPLES / "requests.csv"), "--encoder", str(folder), "-o", path]) == 0
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    tokenizer["normalizer"]["lowercase"] = False
    (folder / "tokenizer.json").unlink()
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    with pytest.raises(EncoderError, match="has changed"):
        tallybayes.load(path)
    (folder / "tokenizer.json").write_text("{}")
    with pytest.raises(EncoderError, match="could not be loaded"):
        tallybayes.load(path)
    (folder / "tokenizer.json").unlink()
    with pytest.raises(EncoderError, match=r"needs tokenizer\.json"):
        tallybayes.load(path)
    shutil.rmtree(folder)
    assert main(["predict", path, "--text", "Package still missing"]) == 1
    assert "is gone" in capsys.readouterr().err
    assert main(["predict", path, "--text", "Package still missing", "--encoder", MINILM]) == 0
    assert "\ndelivery," in capsys.readouterr().out


def test_the_manual_walks_from_ten_labels_to_a_router(minilm, tmp_path, monkeypatch, capsys):
    (tmp_path / "examples").symlink_to(EXAMPLES)
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "few-labels.md").read_text(encoding="utf-8")
    for command in re.findall(r"^tallybayes (.*)", page, re.M):
        if command.startswith("learn"):
            chosen = pd.read_csv("to-label.csv")
            chosen.assign(label=[INBOX[chosen.id[0] - 1], *[None] * 4]).to_csv("to-label.csv", index=False)
        assert main(shlex.split(command)) == 0, command
    assert "\ndelivery," in capsys.readouterr().out
    assert tallybayes.load("router.model").class_count_.sum() == 11
    assert (pd.read_csv("routed.csv").prediction == INBOX).mean() > 0.6
