"""The discriminative models that `compare` runs, each behind the preparation that its users would give it."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from tallybayes.data.examples import Examples
from tallybayes.data.table import CATEGORY, TEXT, numbers_of
from tallybayes.data.text import TextSchema, tokens_of
from tallybayes.io.arrays import one_chunk
from tallybayes.tuning.folds import Split

LOGISTIC, SVM, NETWORK = NAMES = "logistic regression", "linear SVM", "neural network"
_MOST_TERMS = {LOGISTIC: 50_000, SVM: None, NETWORK: 10_000}  # the first and last have dense weights
_ROWS_TO_STOP_EARLY = 2000


def probabilities(name: str, schema: Any, examples: Examples, splits: Sequence[Split]) -> np.ndarray:
    """For the tested rows. The SVM has no probabilities, and gives 1 to its choice."""
    out = np.zeros((len(examples.codes), len(examples.labels)))
    blocks = _blocks(name, schema, examples.rows)
    for train, test in splits:
        labels = examples.codes[train]
        if len(np.unique(labels)) == 1:
            out[test, labels[0]] = 1.0
            continue
        with warnings.catch_warnings(action="ignore"):  # that a solver stopped at its limit
            seen = _stacked([encoder.fit_transform(cells[train]) for encoder, cells in blocks])
            unseen = _stacked([encoder.transform(cells[test]) for encoder, cells in blocks])
            model = _model(name, labels, any(isinstance(own, TfidfVectorizer) for own, _ in blocks)).fit(
                seen, labels
            )
        if name == SVM:
            out[test, model.predict(unseen)] = 1.0
        else:
            out[np.ix_(test, model.classes_)] = model.predict_proba(unseen)
    return out


def _model(name: str, labels: np.ndarray, has_text: bool) -> Any:
    if name == LOGISTIC:
        return LogisticRegression(
            C=10.0 if has_text else 1.0, max_iter=200
        )  # unit-length rows need less penalty
    if name == SVM:
        return LinearSVC(random_state=0)
    counts = np.unique(labels, return_counts=True)[1]
    stop_early = bool(len(labels) >= max(_ROWS_TO_STOP_EARLY, 20 * len(counts)) and counts.min() > 1)
    patience = 3 if has_text else 10
    return MLPClassifier(
        (64,), learning_rate_init=0.005, early_stopping=stop_early, n_iter_no_change=patience, random_state=0
    )


def _blocks(name: str, schema: Any, rows: Any) -> list[tuple[Any, np.ndarray]]:
    """An encoder for each group of columns, with the cells that it takes."""
    if isinstance(schema, TextSchema):
        return [_text_block(name, rows)]
    columns = schema.used.values()
    blocks = [_text_block(name, one_chunk(rows[own.name])) for own in columns if own.kind == TEXT]
    if numbers := [numbers_of(rows[own.name]) for own in columns if own.kind not in (TEXT, CATEGORY)]:
        blocks.append(
            (make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler()), np.array(numbers).T)
        )
    cells = [
        [own.category(cell) for cell in rows[own.name].to_pylist()] for own in columns if own.kind == CATEGORY
    ]
    return blocks + [(OneHotEncoder(handle_unknown="ignore"), np.array(cells, object).T)] * bool(cells)


def _text_block(name: str, texts: Any) -> tuple[Any, np.ndarray]:
    """Cut by our tokenizer, so that Chinese has words for them too. A mark opens each, so none is empty."""
    tokens = tokens_of(texts)
    cut = np.array([" ".join(["^", *tokens.words(row)]) for row in range(len(texts))], object)
    options = {"tokenizer": str.split, "token_pattern": None, "lowercase": False, "ngram_range": (1, 2)}
    return TfidfVectorizer(sublinear_tf=True, max_features=_MOST_TERMS[name], **options), cut


def _stacked(blocks: list[Any]) -> Any:
    return (
        blocks[0] if len(blocks) == 1 else sparse.hstack(list(map(sparse.csr_matrix, blocks)), format="csr")
    )
