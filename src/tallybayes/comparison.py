"""Generative models beside scikit-learn's discriminative ones, on the same folds."""

import math
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedKFold

from tallybayes import baselines, kernels
from tallybayes.classifier.evaluation import Evaluation
from tallybayes.classifier.folds import Split, cross_validate
from tallybayes.classifier.options import EVENT_MODELS, TEXT, Options
from tallybayes.errors import DataError
from tallybayes.features import kinds
from tallybayes.features.examples import Examples, places_in
from tallybayes.features.table import DATE, NUMBER

GENERATIVE, DISCRIMINATIVE = "generative", "discriminative"
_CURVE_POINTS, _CURVE_FOLDS = 5, 2
_MOST_COLUMNS_FOR_COVARIANCE = 500


def at_most(batches: Iterable[Examples], rows: int) -> Examples:
    """All the rows in order, or a seeded sample of them."""
    rng, pieces, keys = np.random.default_rng(0), [], np.zeros(0)
    for batch in batches:
        pieces.append(batch)
        keys = np.append(keys, rng.random(len(batch.codes)))
        if len(keys) > rows:
            kept = np.sort(keys.argsort()[:rows])
            pieces, keys = [Examples.joined(pieces).take(kept)], keys[kept]
    return Examples.joined(pieces)


class Contest:
    def __init__(self, options: Options, outline: Any, examples: Examples, folds: int, curves: bool) -> None:
        kernels.always_compile()
        present = examples.present
        self._examples = examples = examples._replace(
            labels=present, codes=places_in(present, examples.labels)[examples.codes]
        )
        if not 2 <= folds <= np.bincount(examples.codes).max():
            raise DataError(
                f"--folds must be from 2 to the rows of the largest class, {np.bincount(examples.codes).max()}"
            )
        rng = np.random.default_rng(0)
        with warnings.catch_warnings(action="ignore"):  # that a small class misses some folds
            splits = StratifiedKFold(folds, shuffle=True, random_state=0).split(
                examples.codes, examples.codes
            )
            self._splits = [
                (_interleaved(rng.permutation(train), examples.codes), test) for train, test in splits
            ]
        largest = min(len(train) for train, _ in self._splits)
        smallest = min(max(2 * len(present), 20, largest // 256), largest)
        self._sizes = (
            np.unique(np.geomspace(smallest, largest, _CURVE_POINTS).round().astype(int)).tolist() * curves
        )
        features = outline
        if options.input != TEXT:
            features = kinds.refined(
                outline, examples.rows, len(examples.codes), list(dict(options.columns or ()))
            )
        self._entrants: list[tuple[str, str, Callable[[Sequence[Split]], np.ndarray]]] = [
            (kind, GENERATIVE, partial(self._generative, replace(options, kind=kind), outline))
            for kind in _kinds(options, features)
        ]
        self._entrants += [
            (name, DISCRIMINATIVE, partial(baselines.probabilities, name, features, examples))
            for name in baselines.NAMES
        ]
        self.steps = len(self._entrants) * (1 + len(self._sizes))

    def run(self, advance: Callable[[int], None]) -> dict[str, Any]:
        models, right = [], {}
        for name, family, score in self._entrants:
            if family == GENERATIVE:
                score([(train[:200], test[:20]) for train, test in self._splits[:1]])  # compiling isn't timed
            started = time.perf_counter()
            probabilities = score(self._splits)
            seconds, curve = time.perf_counter() - started, []
            advance(1)
            for size in self._sizes:
                splits = [(train[:size], test) for train, test in self._splits[:_CURVE_FOLDS]]
                tested = np.concatenate([test for _, test in splits])
                curve.append(
                    float((score(splits)[tested].argmax(axis=1) == self._examples.codes[tested]).mean())
                )
                advance(1)
            evaluation = Evaluation(self._examples.labels)
            evaluation.add(self._examples.codes.astype(np.int64), probabilities)
            figures, right[name] = evaluation.result(), probabilities.argmax(axis=1) == self._examples.codes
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
        facts = {"rows": len(self._examples.codes), "folds": len(self._splits), "curve_rows": self._sizes}
        return facts | {"models": models, "verdict": _verdict(models, right)}

    def _generative(self, options: Options, outline: Any, splits: Sequence[Split]) -> np.ndarray:
        return cross_validate(options, outline, self._examples, splits)[1]


def _interleaved(rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """In an order whose every opening has all the classes, then about their usual shares."""
    own = codes[rows]
    sizes = np.bincount(own)
    ranks = own.argsort(kind="stable").argsort() - (sizes.cumsum() - sizes)[own]
    return rows[(ranks / sizes[own]).argsort(kind="stable")]


def _kinds(options: Options, features: Any) -> list[str]:
    if options.input == TEXT:
        return ["auto", *EVENT_MODELS]
    numbers = sum(column.kind in (NUMBER, DATE) for column in features.used.values())
    return (
        ["auto", "categorical"]
        + ["gaussian"] * (numbers > 0)
        + ["gda", "qda"] * (1 < numbers <= _MOST_COLUMNS_FOR_COVARIANCE)
    )


def _verdict(models: list[dict[str, Any]], right: dict[str, np.ndarray]) -> str:
    ours, theirs = (
        next(model for model in models if model["family"] == family)
        for family in (GENERATIVE, DISCRIMINATIVE)
    )
    gap = 100 * (theirs["accuracy"] - ours["accuracy"])
    if not gap:
        return f"A tie: {ours['name']} and {theirs['name']} are equally accurate."
    winner, loser = (theirs, ours) if gap > 0 else (ours, theirs)
    # McNemar's test, on the rows where just one of the two is right.
    wins, losses = (
        int((right[a["name"]] & ~right[b["name"]]).sum()) for a, b in ((winner, loser), (loser, winner))
    )
    doubt = " That is within chance." * (wins - losses < 2 * math.sqrt(wins + losses))
    return (
        f"A {winner['family']} model wins: {winner['name']} is {abs(gap):.2f} points more accurate than the best"
        f" {loser['family']} one, {loser['name']}.{doubt}"
    )
