"""Generative models beside scikit-learn's discriminative ones, on the same folds."""

import math
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import cast

import numpy as np
import pyarrow as pa
from sklearn.model_selection import StratifiedKFold

from tallybayes import kernels
from tallybayes.analysis import baselines
from tallybayes.analysis.metrics import Evaluation
from tallybayes.analysis.results import ComparedModel, Comparison
from tallybayes.classifier.core import Classifier
from tallybayes.data import inference
from tallybayes.data.arguments import Data, Labels
from tallybayes.data.examples import Examples, places_in
from tallybayes.data.schema import Schema
from tallybayes.data.table import DATE, NUMBER, TableSchema
from tallybayes.data.text import TextSchema, strings_of, text_rows
from tallybayes.errors import DataError
from tallybayes.io.arrays import from_python
from tallybayes.options import EVENT_MODELS, TABLE, TEXT, Options
from tallybayes.tuning import fitting
from tallybayes.tuning.folds import Split, cross_validate, refit_splits

GENERATIVE = "generative"
DISCRIMINATIVE = "discriminative"
_CURVE_POINTS = 5
_CURVE_FOLDS = 2
_MOST_COLUMNS_FOR_COVARIANCE = 500


class ModelComparison:
    """Cross-validation of every suitable model on the same folds."""

    def __init__(
        self,
        options: Options,
        schema: Schema,
        examples: Examples,
        folds: int,
        curves: bool,
        keep_models: bool = False,
    ) -> None:
        kernels.always_compile()
        self._options = options
        self._schema = schema
        self._keep_models = keep_models
        self._blends: list[Classifier] = []  # of the folds, which would take long to fit again
        present = examples.present
        self.examples = examples = examples._replace(
            labels=present, codes=places_in(present, examples.labels)[examples.codes]
        )
        if not isinstance(folds, Integral) or not 2 <= folds <= np.bincount(examples.codes).max():
            raise DataError(
                f"--folds must be from 2 to the rows of the largest class, {np.bincount(examples.codes).max()}"
            )
        rng = np.random.default_rng(0)
        with warnings.catch_warnings(action="ignore"):  # that a small class misses some folds
            splits = StratifiedKFold(folds, shuffle=True, random_state=0).split(
                examples.codes, examples.codes
            )
            self.splits: list[Split] = [
                (_interleaved(rng.permutation(train), examples.codes), test) for train, test in splits
            ]
        largest = min(len(train) for train, _ in self.splits)
        smallest = min(max(2 * len(present), 20, largest // 256), largest)
        sizes = np.unique(np.geomspace(smallest, largest, _CURVE_POINTS).round().astype(int))
        self._sizes: list[int] = sizes.tolist() if curves else []
        self._entrants: list[tuple[str, str, Callable[[Sequence[Split]], np.ndarray]]] = [
            (kind, GENERATIVE, partial(self._generative, kind)) for kind in _kinds(options, schema)
        ]
        rivals = baselines.Baselines(schema, examples)
        self._entrants += [
            (name, DISCRIMINATIVE, partial(rivals.probabilities, name)) for name in rivals.names
        ]
        self.steps: int = len(self._entrants) * (1 + len(self._sizes))

    def run(self, advance: Callable[[int], None]) -> Comparison:
        models: list[ComparedModel] = []
        right = {}
        for name, family, score in self._entrants:
            if family == GENERATIVE:
                score([(train[:200], test[:20]) for train, test in self.splits[:1]])  # compiling isn't timed
            started = time.perf_counter()
            probabilities = score(self.splits)
            seconds = time.perf_counter() - started
            curve = []
            advance(1)
            for size in self._sizes:
                splits = [(train[:size], test) for train, test in self.splits[:_CURVE_FOLDS]]
                tested = np.concatenate([test for _, test in splits])
                # The last size is that of the whole folds, give or take a row.
                found = probabilities if size == self._sizes[-1] else score(splits)
                curve.append(float((found[tested].argmax(axis=1) == self.examples.codes[tested]).mean()))
                advance(1)
            evaluation = Evaluation(self.examples.labels)
            evaluation.add(self.examples.codes.astype(np.int64), probabilities)
            figures = evaluation.result()
            right[name] = probabilities.argmax(axis=1) == self.examples.codes
            loss = figures["log_loss"] if name != baselines.SVM else None
            models.append(
                {
                    "name": name,
                    "family": family,
                    "accuracy": figures["accuracy"],
                    "log_loss": loss,
                    "seconds": seconds,
                    "curve": curve,
                }
            )
        models.sort(key=lambda model: -model["accuracy"])
        return {
            "rows": len(self.examples.codes),
            "folds": len(self.splits),
            "curve_rows": self._sizes,
            "models": models,
            "verdict": _verdict(models, right),
        }

    def fitted(self, kind: str, examples: Examples) -> Classifier:
        """One of the generative models, fitted to some of the rows."""
        options = replace(self._options, kind=kind)
        return fitting.fit_to_plan(options, self._schema, fitting.LocalData(lambda: [examples]))

    def fold_models(self, kind: str) -> Iterable[Classifier]:
        """Return one of the generative models as it was on each fold."""
        if kind == "auto" and self._blends:
            return self._blends
        return (self.fitted(kind, self.examples.take(train)) for train, _ in self.splits)

    def _kept_blend(self, examples: Examples) -> Classifier:
        self._blends.append(self.fitted("auto", examples))
        return self._blends[-1]

    def _generative(self, kind: str, splits: Sequence[Split]) -> np.ndarray:
        if self._keep_models and kind == "auto" and splits is self.splits:
            return refit_splits(self._kept_blend, self.examples, splits)[1]
        return cross_validate(replace(self._options, kind=kind), self._schema, self.examples, splits)[1]


def compare(
    X: Data,
    y: Labels,
    *,
    folds: int = 5,
    learning_curves: bool = True,
    columns: Mapping[str, str] | None = None,
) -> Comparison:
    """Cross-validate every model that suits the rows, generative and discriminative, on the same folds.

    Parameters
    ----------
    X : a list of texts, or a table as `TableClassifier` takes it
    y : array-like
        A label for each row.
    folds : int, default=5
        The number of stratified folds.
    learning_curves : bool, default=True
        Whether to train on smaller shares of the folds too.
    columns : dict of column to kind, optional
        As for `TableClassifier`.

    Returns
    -------
    dict
        What `tallybayes compare --json` prints, and what `plots.learning_curves` draws.

    Examples
    --------
    >>> rows = [{"size": size} for size in (1, 2, 3, 4, 11, 12, 13, 14)]
    >>> result = compare(rows, ["small"] * 4 + ["large"] * 4, folds=2, learning_curves=False)
    >>> result["models"][0]["accuracy"]
    1.0
    """
    schema: Schema
    if _is_texts(X):
        options = Options.of(TEXT)
        schema = TextSchema()
        rows = from_python(strings_of(text_rows(X)))
    else:
        options = Options.of(TABLE, columns=columns)
        schema, rows = inference.infer_and_prepare(X, options.columns, options.bins)
    examples = Examples.of(rows, y)
    if len(examples.present) < 2:
        raise DataError("a comparison needs rows of two or more classes")
    return ModelComparison(options, schema, examples, folds, learning_curves).run(lambda steps: None)


def _is_texts(X: Data) -> bool:
    if isinstance(X, list | tuple):
        return any(isinstance(row, str) for row in X)
    return isinstance(X, pa.Array | pa.ChunkedArray) or len(getattr(X, "shape", ())) == 1


def _interleaved(rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Order the rows so that every prefix has all the classes, then about their usual shares."""
    labels = codes[rows]
    sizes = np.bincount(labels)
    ranks = labels.argsort(kind="stable").argsort() - (sizes.cumsum() - sizes)[labels]
    return rows[(ranks / sizes[labels]).argsort(kind="stable")]


def _kinds(options: Options, schema: Schema) -> list[str]:
    if options.input == TEXT:
        return ["auto", *EVENT_MODELS]
    numbers = sum(column.kind in (NUMBER, DATE) for column in cast(TableSchema, schema).used.values())
    kinds = ["auto", "categorical"]
    if numbers:
        kinds.append("gaussian")
    if 1 < numbers <= _MOST_COLUMNS_FOR_COVARIANCE:
        kinds += ["gda", "qda"]
    return kinds


def _verdict(models: list[ComparedModel], right: dict[str, np.ndarray]) -> str:
    ours, theirs = (
        next(model for model in models if model["family"] == family)
        for family in (GENERATIVE, DISCRIMINATIVE)
    )
    delta = 100 * (theirs["accuracy"] - ours["accuracy"])
    if not delta:
        return f"A tie: {ours['name']} and {theirs['name']} are equally accurate."
    winner, loser = (theirs, ours) if delta > 0 else (ours, theirs)
    # McNemar's test, on the rows where just one of the two is right.
    wins, losses = (
        int((right[a["name"]] & ~right[b["name"]]).sum()) for a, b in ((winner, loser), (loser, winner))
    )
    doubt = " That is within chance." if wins - losses < 2 * math.sqrt(wins + losses) else ""
    return (
        f"A {winner['family']} model wins: {winner['name']} is {abs(delta):.2f} points more accurate than the best"
        f" {loser['family']} one, {loser['name']}.{doubt}"
    )
