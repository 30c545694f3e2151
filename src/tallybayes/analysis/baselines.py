"""The discriminative models that `compare` runs, each behind the preparation that its users would give it."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.svm import LinearSVC

from tallybayes.data.examples import Examples
from tallybayes.data.schema import CATEGORY, NUMBER, TEXT, VECTOR, Batch, ColumnName, Schema
from tallybayes.parallel import map_in_order
from tallybayes.tokens.terms import TermSpace, bag_of
from tallybayes.tuning.folds import Split

# scikit-learn would import it during a fold, while another fold's thread looks into the half-made module.
with suppress(ImportError):
    import pandas  # noqa: F401

LOGISTIC = "logistic regression"
SVM = "linear SVM"
NETWORK = "neural network"
BOOSTING = "gradient boosting"
_MOST_TERMS = {LOGISTIC: 30_000, SVM: 200_000, NETWORK: 10_000, BOOSTING: 10_000}
_TEXT_COMPONENTS = 64  # trees need a few dense columns
_MOST_LEVELS = 250  # scikit-learn's trees take up to 255
_MOST_TREES = 3000
_ROWS_TO_STOP_EARLY = 2000

type Matrix = np.ndarray | sparse.csr_matrix
Halves = tuple[Matrix, Matrix]  # the training rows, and the tested ones


class Baselines:
    """The rows as scikit-learn takes them. Texts are cut once, by our tokenizer, so that Chinese has words too."""

    def __init__(self, schema: Schema, examples: Examples) -> None:
        self._examples = examples
        self._batch = Batch(schema, examples.rows)
        self._columns: dict[str, list[ColumnName]] = {NUMBER: [], CATEGORY: [], TEXT: [], VECTOR: []}
        for column, kind in sorted(schema.readable, key=str):
            self._columns.setdefault(kind, []).append(column)
        self.names = [LOGISTIC, SVM, NETWORK]
        if self._columns[NUMBER] or self._columns[CATEGORY]:  # on text alone, boosting is slow and weak
            self.names.append(BOOSTING)

    def probabilities(self, name: str, splits: Sequence[Split]) -> np.ndarray:
        """Score the tested rows. The SVM has no probabilities, and gives 1 to its choice."""
        out = np.zeros((len(self._examples.codes), len(self._examples.labels)))
        _ = self._counts, self._numbers, self._categories  # before threads race to make them
        # Boosting has threads of its own, and the SVM's random numbers are global.
        mapped = map if name in (BOOSTING, SVM) else map_in_order
        with warnings.catch_warnings(action="ignore"):  # that a solver stopped at its limit
            for (_, test), found in zip(
                splits, mapped(partial(self._score, name), list(splits)), strict=True
            ):
                out[test] = found
        return out

    def _score(self, name: str, split: Split) -> np.ndarray:
        train, test = split
        labels = self._examples.codes[train]
        out = np.zeros((len(test), len(self._examples.labels)))
        if len(np.unique(labels)) == 1:
            out[:, labels[0]] = 1.0
            return out
        seen, unseen = map(_stacked, zip(*self._blocks(name, split), strict=True))
        model = self._model(name, labels).fit(seen, labels)
        if name == SVM:
            out[np.arange(len(test)), model.predict(unseen)] = 1.0
        else:
            out[:, model.classes_] = model.predict_proba(unseen)
        return out

    def _model(self, name: str, labels: np.ndarray) -> BaseEstimator:
        has_text = bool(self._columns[TEXT])
        counts = np.unique(labels, return_counts=True)[1]
        if name == LOGISTIC and has_text:  # unit-length rows need less penalty
            return LogisticRegression(alpha=0.1, solver="newton-cg", tol=5e-4)
        if name == LOGISTIC:
            return LogisticRegression(max_iter=200)
        if name == SVM:
            return LinearSVC(tol=0.1 if has_text else 1e-4, dual=has_text or "auto", random_state=0)
        if name == BOOSTING:
            return HistGradientBoostingClassifier(
                max_iter=int(np.clip(_MOST_TREES // len(counts), 10, 100)),
                min_samples_leaf=min(20, len(labels) // 20 + 1),
                l2_regularization=1.0,  # without it, rare classes make the steps diverge
                categorical_features=list(range(len(self._columns[CATEGORY]))) or None,
                early_stopping=False,
                random_state=0,
            )
        stop_early = bool(len(labels) >= max(_ROWS_TO_STOP_EARLY, 20 * len(counts)) and counts.min() > 1)
        return MLPClassifier(
            (64,),
            learning_rate_init=0.005,
            early_stopping=stop_early,
            n_iter_no_change=3 if has_text else 10,
            tol=1e-3 if has_text else 1e-4,
            random_state=0,
        )

    def _blocks(self, name: str, split: Split) -> list[Halves]:
        """Prepare each group of columns, the categories first."""
        blocks = []
        if self._columns[CATEGORY]:
            encoder = OneHotEncoder(handle_unknown="ignore")
            if name == BOOSTING:
                encoder = OrdinalEncoder(
                    handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=_MOST_LEVELS
                )
            blocks.append(_transformed(encoder, *(self._categories[rows] for rows in split)))
        if self._numbers.size:
            seen, unseen = (self._numbers[rows] for rows in split)
            if name == BOOSTING:  # it takes missing cells, but not a column of nothing else
                blocks.append((np.where(np.isnan(seen).all(axis=0), 0.0, seen), unseen))
            else:
                scaler = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
                blocks.append(_transformed(scaler, seen, unseen))
        return blocks + [_text_block(name, counts, split) for counts in self._counts]

    @cached_property
    def _numbers(self) -> np.ndarray:
        batch = self._batch
        numbers = [batch.numbers(str(column)) for column in self._columns[NUMBER]]
        vectors = [batch.schema.vectors(batch.rows, str(column)) for column in self._columns[VECTOR]]
        return np.column_stack([np.zeros((len(batch.rows), 0)), *numbers, *vectors])

    @cached_property
    def _categories(self) -> np.ndarray:
        return np.array([self._batch.categories(str(column))[0] for column in self._columns[CATEGORY]]).T

    @cached_property
    def _counts(self) -> list[sparse.csr_matrix]:
        """Each text column's words and pairs, with two empty columns so that it has some."""
        matrices = []
        for column in self._columns[TEXT]:
            bag = bag_of(self._batch.tokens(column), TermSpace(1, 2))
            shape = len(bag.indptr) - 1, len(bag.keys) + 2
            matrices.append(sparse.csr_matrix((bag.amounts[:, 0], bag.terms, bag.indptr), shape, np.float32))
        return matrices


def _text_block(name: str, counts: sparse.csr_matrix, split: Split) -> Halves:
    """Return TF-IDF of the terms that most training rows have."""
    seen, unseen = (counts[rows] for rows in split)
    frequencies = np.bincount(seen.indices, minlength=counts.shape[1])
    most = max(min(_MOST_TERMS[name], int(np.count_nonzero(frequencies))), 2)
    kept = np.sort((-frequencies).argsort(kind="stable")[:most])
    steps = [TfidfTransformer(sublinear_tf=True)]
    if name == BOOSTING:
        steps.append(TruncatedSVD(min(_TEXT_COMPONENTS, most), random_state=0))
    return _transformed(make_pipeline(*steps), seen[:, kept], unseen[:, kept])


def _transformed(transformer: BaseEstimator, seen: Matrix, unseen: Matrix) -> Halves:
    return transformer.fit_transform(seen), transformer.transform(unseen)


def _stacked(blocks: Sequence[Matrix]) -> Matrix:
    if any(map(sparse.issparse, blocks)):
        return sparse.hstack(list(map(sparse.csr_matrix, blocks)), format="csr")
    return np.hstack(blocks)
