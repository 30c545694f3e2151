"""What every estimator does, in terms of the `Classifier` that it holds."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import column_or_1d

from tallybayes.analysis.explain import explain
from tallybayes.analysis.explanation import Explanation
from tallybayes.classifier import compaction, density, novelty, shares, storage
from tallybayes.classifier.answers import UNDECIDED
from tallybayes.classifier.core import Classifier, label_array
from tallybayes.classifier.decisions import Decider, Rule, checked_top
from tallybayes.classifier.estimate import Estimate
from tallybayes.classifier.held_rows import naming_unheld
from tallybayes.classifier.settings import Settings
from tallybayes.data.arguments import Data, Labels, Weights
from tallybayes.data.examples import Examples, Label, as_classes, encode_labels, warn_of_twins
from tallybayes.data.rows import Rows
from tallybayes.data.sample import Sample
from tallybayes.data.schema import Schema
from tallybayes.errors import DataError, TallyError
from tallybayes.estimators.holder import Holder
from tallybayes.io.keys import is_integer
from tallybayes.models import bayes
from tallybayes.options import Options
from tallybayes.tuning import fitting, tuner, updating


class Estimator(Holder[Classifier, Settings]):
    """The methods that every estimator has, as a thin layer over a `Classifier`."""

    _input: ClassVar[str]
    _option_names: ClassVar[dict[str, str]] = {}  # of the parameters that `Options` calls otherwise

    # Learning

    def fit(self, X: Data, y: Labels, sample_weight: Weights = None) -> Self:
        """Learn these rows and no others, choosing any settings that are left to the data.

        Parameters
        ----------
        X : texts, an array or a table, as the estimator takes them
        y : array-like
            A label for each row: a string or a whole number.
        sample_weight : array-like, optional
            How many times each row counts.

        Examples
        --------
        >>> from tallybayes import GaussianNB
        >>> model = GaussianNB().fit([[0], [2], [8], [10]], ["low", "low", "high", "high"])
        >>> model.classes_.tolist()
        ['high', 'low']
        """
        plan = self.plan()
        schema, examples = self._examples(plan, X, y, sample_weight)
        if not len(examples.codes):
            raise fitting.no_rows_error()
        classifier = fitting.fit_to_plan(plan, schema, fitting.LocalData(lambda: [examples]))
        if (name := getattr(y, "name", None)) and isinstance(name, str):  # for the command line
            classifier.settings = replace(classifier.settings, label_column=name)
        return self.adopt(classifier)

    def partial_fit(
        self,
        X: Data,
        y: Labels,
        classes: Iterable[Label] | None = None,
        sample_weight: Weights = None,
        *,
        retune: bool = True,
    ) -> Self:
        """Add rows, which may bring new words, categories and classes.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        classes : array-like, optional
            Classes that persist from now on, with rows or without.
        retune : bool, default=True
            Whether a blend whose rows have doubled is tuned again.

        Examples
        --------
        >>> from tallybayes import TextClassifier
        >>> model = TextClassifier("multinomial").fit(["win cash", "lunch soon"], ["spam", "ham"])
        >>> model.partial_fit(["invoice due"], ["bill"]).classes_.tolist()
        ['bill', 'ham', 'spam']
        """
        declared = [] if classes is None else encode_labels(list(classes))[0]
        if self._fitted is None:
            return self.adopt(self._first_partial_fit(X, y, sample_weight, declared))
        classifier = self._updatable()
        count = len(classifier.labels)
        examples = self._labelled(X, y, sample_weight)
        updating.learn(classifier, [examples], as_classes(declared, classifier.labels), retune)
        if len(classifier.labels) > count:
            warn_of_twins(classifier.labels)
        return self

    def forget(self, X: Data, y: Labels, sample_weight: Weights = None) -> Self:
        """Take away rows that were learnt. If that is impossible, raise and change nothing.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Examples
        --------
        >>> from tallybayes import TextClassifier
        >>> model = TextClassifier("multinomial").fit(["win cash", "lunch soon"], ["spam", "ham"])
        >>> model.forget(["win cash"], ["spam"]).classes_.tolist()
        ['ham']
        """
        classifier = self._updatable()
        examples = self._labelled(X, y, sample_weight)
        with naming_unheld(classifier, lambda: [(examples, "row {}".format)]):
            updating.forget(classifier, [examples])
        return self

    def merge(self, other: Estimator) -> Self:
        """Return a new model that holds the rows of both, with this one's parameters.

        Parameters
        ----------
        other : estimator
            It must count as this one does, as a model from `blank()` will. Of two blends, the weights that were
            tuned on more rows are kept.

        Examples
        --------
        >>> from tallybayes import TextClassifier
        >>> model = TextClassifier("multinomial").fit(["win cash", "lunch soon"], ["spam", "ham"])
        >>> model.merge(model.blank().fit(["win big"], ["spam"])).class_count_.tolist()
        [1.0, 2.0]
        """
        if not isinstance(other, Estimator):
            raise TallyError(
                f"cannot merge with a {type(other).__name__}, which is not a tallybayes model of single rows"
            )
        ours = self._held()
        merged = ours.merged(ours.blank())
        updating.merge_in(merged, other._held())
        return clone(self).adopt(merged)

    def blank(self) -> Self:
        """Return a model with the same settings and no rows. It keeps its weights, whatever it learns.

        Examples
        --------
        >>> from tallybayes import TextClassifier
        >>> model = TextClassifier("multinomial").fit(["win cash", "lunch soon"], ["spam", "ham"])
        >>> model.blank().fit(["invoice due"], ["bill"]).classes_.tolist()
        ['bill']
        """
        blank = clone(self)
        if self._fitted is not None:
            blank._fixed = self._fitted.settings.frozen()
        return blank

    def compact(self, megabytes: float = compaction.MEGABYTES) -> Self:
        """Return a small copy of the model that only predicts and explains.

        Parameters
        ----------
        megabytes : float, default=4.0
            The room for terms. The least telling are dropped until the rest fit.

        Examples
        --------
        >>> from tallybayes import TextClassifier
        >>> model = TextClassifier("multinomial").fit(["win cash", "lunch soon"], ["spam", "ham"])
        >>> model.compact().predict(["cash"]).tolist()
        ['spam']
        """
        return clone(self).adopt(compaction.compact(self.classifier_, megabytes))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, which `load` reads.

        Parameters
        ----------
        path : str or path
            An older file is replaced only on success.

        Examples
        --------
        >>> from tallybayes import TextClassifier
        >>> model = TextClassifier("multinomial").fit(["win cash", "lunch soon"], ["spam", "ham"])
        >>> model.save("spam.model")
        """
        storage.save(self._held(), path)

    # Predicting

    def predict(
        self,
        X: Data,
        *,
        threshold: Mapping[Label, float] | None = None,
        min_probability: float | None = None,
        max_error: float | None = None,
        undecided: object = None,
    ) -> np.ndarray:
        """Return each row's class: the likeliest, unless a threshold or a demand for certainty says otherwise.

        Parameters
        ----------
        X : rows of the kind that the model was fitted on
        threshold : dict of class to probability, optional
            Such a class is predicted when, and only when, it reaches its probability.
        min_probability : float, optional
            Less sure rows are left undecided.
        max_error : float, optional
            So many rows are left undecided that the rest keep to this error rate. It needs a tuned model, and
            raises if that has seen too few rows to promise it.
        undecided : object, default None
            What an undecided row gets.

        Examples
        --------
        >>> from tallybayes import TextClassifier
        >>> model = TextClassifier("multinomial").fit(["win cash", "lunch soon"], ["spam", "ham"])
        >>> model.predict(["win", "win cash"], threshold={"spam": 0.75}).tolist()
        ['ham', 'spam']
        """
        classifier = self.classifier_
        labels = classifier.parameters.labels
        if threshold is None and min_probability is None and max_error is None:
            return labels[classifier.predict_scores(self._rows_to_score(X), bayes.Output.BEST)]
        decider = Decider(
            classifier, Rule(threshold=threshold, min_probability=min_probability, max_error=max_error)
        )
        places = decider.choose(self._rows_to_score(X))
        if not decider.may_abstain:
            return labels[places]
        answers = labels.astype(object)[places]
        answers[places == UNDECIDED] = undecided
        return answers

    def predict_top(self, X: Data, k: int = 3) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's likeliest classes and their probabilities, the likeliest first.

        Parameters
        ----------
        X : rows of the kind that the model was fitted on
        k : int, default 3
            How many. A model with fewer classes gives them all.

        Returns
        -------
        labels, probabilities : ndarray of shape (rows, k)

        Examples
        --------
        >>> from tallybayes import TextClassifier
        >>> model = TextClassifier("multinomial").fit(["pay", "ship ship", "bug"], ["billing", "post", "tech"])
        >>> model.predict_top(["ship my bug, ship it"], k=2)[0].tolist()
        [['post', 'tech']]
        """
        places, probabilities = Decider(self.classifier_, Rule(top=checked_top(k))).top(
            self._rows_to_score(X)
        )
        return self.classifier_.parameters.labels[places], probabilities

    def estimate_priors(self, X: Data) -> dict[Label, float]:
        """Estimate each class's share among unlabelled rows, however far that is from its share in training.

        Parameters
        ----------
        X : rows of the kind that the model was fitted on

        Examples
        --------
        >>> from tallybayes import GaussianNB
        >>> model = GaussianNB().fit([[0], [1], [9], [10]], ["low", "low", "high", "high"])
        >>> round(model.estimate_priors([[0]] * 900 + [[10]] * 100)["low"], 2)
        0.9
        """
        return shares.estimate_shares(self.classifier_, [self._rows(X)])

    def with_priors(self, priors: Mapping[Label, float]) -> Self:
        """Return a new model with the same rows and other class shares.

        Parameters
        ----------
        priors : dict of class to share
            Classes that are not named divide the rest in their present proportions.

        Examples
        --------
        >>> from tallybayes import GaussianNB
        >>> model = GaussianNB().fit([[0], [1], [9], [10]], ["low", "low", "high", "high"])
        >>> model.with_priors({"low": 0.9}).predict_proba([[5]]).round(2).tolist()
        [[0.1, 0.9]]
        """
        classifier = shares.with_shares(self.classifier_, priors)
        name = next((ours for ours, option in self._option_names.items() if option == "priors"), "priors")
        return (
            clone(self).set_params(**{name: classifier.settings.options.argument("priors")}).adopt(classifier)
        )

    def predict_proba(self, X: Data) -> np.ndarray:
        """Return p(y|x), with a column for each of `classes_`.

        Parameters
        ----------
        X : rows of the kind that the model was fitted on

        Examples
        --------
        >>> from tallybayes import TextClassifier
        >>> model = TextClassifier("multinomial").fit(["win cash", "lunch soon"], ["spam", "ham"])
        >>> model.predict_proba(["win cash"]).round(2).tolist()
        [[0.2, 0.8]]
        """
        return self.classifier_.predict_scores(self._rows_to_score(X), bayes.Output.PROBABILITY)

    def predict_log_proba(self, X: Data) -> np.ndarray:
        """Return log p(y|x), exact even where the probability is too small to hold.

        Parameters
        ----------
        X : rows of the kind that the model was fitted on

        Examples
        --------
        >>> from tallybayes import GaussianNB
        >>> model = GaussianNB().fit([[0], [2], [8], [10]], ["low", "low", "high", "high"])
        >>> model.predict_log_proba([[1000]]).round().tolist()
        [[0.0, -7960.0]]
        """
        return self.classifier_.predict_scores(self._rows_to_score(X), bayes.Output.LOG_PROBABILITY)

    def predict_joint_log_proba(self, X: Data) -> np.ndarray:
        """Return log p(x, y) or, for a blend, the scores whose softmax is `predict_proba`.

        Parameters
        ----------
        X : rows of the kind that the model was fitted on

        Examples
        --------
        >>> from tallybayes import GaussianNB
        >>> model = GaussianNB().fit([[0], [2], [8], [10]], ["low", "low", "high", "high"])
        >>> model.predict_joint_log_proba([[1]]).round(1).tolist()
        [[-33.6, -1.6]]
        """
        return self.classifier_.predict_scores(self._rows_to_score(X), bayes.Output.JOINT)

    def score(self, X: Data, y: Labels, sample_weight: Weights = None) -> float:
        """Return the share of rows that `predict` gets right.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`. Where the classes are whole numbers, their strings will do.

        Examples
        --------
        >>> from tallybayes import GaussianNB
        >>> model = GaussianNB().fit([[0], [2], [8], [10]], ["low", "low", "high", "high"])
        >>> model.score([[1], [9]], ["low", "low"])
        0.5
        """
        given: Any = y  # any container of labels
        if np.ndim(given) == 1 and len(given) and is_integer(next(iter(given))):
            y = as_classes(list(given), self.classifier_.labels)
        return super().score(X, y, sample_weight)

    def explain(self, X: Data, label: Label | None = None, against: Label | None = None) -> list[Explanation]:
        """Return what each word or column adds to each row's log-odds of one class against another.

        Parameters
        ----------
        X : rows of the kind that the model was fitted on
        label, against : class, optional
            By default, the likeliest class against the next.

        Examples
        --------
        >>> from tallybayes import TextClassifier
        >>> model = TextClassifier("multinomial").fit(["win cash", "lunch soon"], ["spam", "ham"])
        >>> round(model.explain(["cash"])[0].contributions["cash"], 2)
        0.69
        """
        return explain(self.classifier_, self._rows(X), label, against)

    # Fitted attributes

    @property
    def classifier_(self) -> Classifier:
        """The classifier itself, which plots and Dask take."""
        return self._model

    @property
    def classes_(self) -> np.ndarray:
        return label_array(self.classifier_.labels)

    @property
    def class_count_(self) -> np.ndarray:
        return self.classifier_.class_weights.copy()

    @property
    def class_log_prior_(self) -> np.ndarray:
        settings = self.classifier_.settings
        if settings.is_density or settings.options.priors is not None:
            return self.classifier_.parameters.log_priors[0].copy()
        return bayes.log_shares(
            self.class_count_ if settings.options.fit_prior else 1 + 0 * self.class_count_
        )

    @property
    def class_prior_(self) -> np.ndarray:
        return np.exp(self.class_log_prior_)

    # For scikit-learn, and for subclasses

    def __getstate__(self) -> dict[str, object]:
        if self._fitted is not None:
            novelty.score_probes(self._fitted)
        return dict(super().__getstate__())

    def options(self) -> Options:
        """Return the parameters, checked."""
        given = {
            self._option_names.get(name, name): getattr(self, name) for name in _parameter_names(type(self))
        }
        return Options.of(self._input, **self._as_options(given))

    def _as_options(self, given: dict[str, object]) -> dict[str, object]:
        return given

    @classmethod
    def _with_options(cls, options: Options) -> Self:
        return cls(
            **{name: options.argument(cls._option_names.get(name, name)) for name in _parameter_names(cls)}
        )

    def _infer_schema(self, X: Data, options: Options) -> tuple[Schema, Rows]:
        """Return a schema for rows like these, and these rows prepared."""
        raise NotImplementedError

    def _rows(self, X: Data, settings: Settings | None = None) -> Rows:
        return (settings or self.classifier_.settings).schema.prepare(X)

    def _rows_to_score(self, X: Data) -> Rows:
        return self._rows(X)

    def _labelled(self, X: Data, y: Labels, sample_weight: Weights) -> Examples:
        return labelled(self._rows(X), y, sample_weight).labelled_like(self.classifier_.labels)

    def _scorer(self) -> Any:
        return self.classifier_.parameters.scorers[0]

    def plan(self) -> Settings | Options:
        """Return what a fit starts from: fixed settings if the model is a blank, and otherwise its parameters."""
        return self._fixed_settings() or self.options()

    def adopt(self, classifier: Classifier) -> Self:
        """Wrap a `Classifier` that was fitted elsewhere.

        Parameters
        ----------
        classifier : Classifier
            It is held, not copied.
        """
        self._fitted = classifier
        return self

    def _fixed_settings(self) -> Settings | None:
        return None if self._fixed is None else fitting.rescored(self._fixed, self.options())

    def _held(self) -> Classifier:
        fixed = self._fixed_settings() if self._fitted is None else None
        return self.classifier_ if fixed is None else Classifier(fixed)

    def _updatable(self) -> Classifier:
        """The classifier, in step with any parameters that were set since it was fitted."""
        classifier = self.classifier_
        options = self.options()
        if options != classifier.settings.options:
            settings = fitting.rescored(classifier.settings, options)
            if settings is None:
                raise TallyError(
                    "a parameter that shapes the tally has changed since fitting: call fit again"
                )
            classifier.rescore(settings)
        return classifier

    def _examples(
        self, plan: Settings | Options, X: Data, y: Labels, sample_weight: Weights
    ) -> tuple[Schema, Examples]:
        schema, rows = (
            self._infer_schema(X, plan) if isinstance(plan, Options) else (plan.schema, self._rows(X, plan))
        )
        examples = labelled(rows, y, sample_weight)
        warn_of_twins(examples.labels)
        return schema, examples

    def _first_partial_fit(
        self, X: Data, y: Labels, sample_weight: Weights, classes: list[Label]
    ) -> Classifier:
        """Unlike `fit`, it leaves a shrinkage target to follow the tally, so that chunking doesn't matter."""
        plan = self.plan()
        schema, examples = self._examples(plan, X, y, sample_weight)
        if isinstance(plan, Settings):
            classifier = Classifier(plan)
            updating.learn(classifier, [examples], classes)
            return classifier
        if not len(examples.codes):
            raise fitting.no_rows_error()
        return fitting.fit(plan, schema, fitting.LocalData(lambda: [examples]), classes)


class Generative(Estimator):
    """An estimator that models p(x)."""

    def score_samples(self, X: Data) -> np.ndarray:
        """Return log p(x) for each row.

        Parameters
        ----------
        X : rows of the kind that the model was fitted on

        Examples
        --------
        >>> from tallybayes import GaussianNB
        >>> model = GaussianNB().fit([[0], [2], [8], [10]], ["low", "low", "high", "high"])
        >>> model.score_samples([[1], [5]]).round(1).tolist()
        [-1.6, -8.9]
        """
        return density.log_density(self.classifier_, self._rows(X))

    def class_log_likelihood(self, X: Data) -> np.ndarray:
        """Return log p(x|y), with a column for each of `classes_`.

        Parameters
        ----------
        X : rows of the kind that the model was fitted on

        Examples
        --------
        >>> from tallybayes import GaussianNB
        >>> model = GaussianNB().fit([[0], [2], [8], [10]], ["low", "low", "high", "high"])
        >>> model.class_log_likelihood([[1]]).round(1).tolist()
        [[-32.9, -0.9]]
        """
        return density.class_log_likelihood(self.classifier_, self._rows(X))

    def is_novel(self, X: Data, rate: float = novelty.NOVEL_RATE) -> np.ndarray:
        """Tell which rows are less likely, word for word or cell for cell, than nearly all left-out rows.

        Parameters
        ----------
        X : rows
            As for `predict`. Dates are ignored.
        rate : float, default=0.01
            About this share of rows like the learnt ones is flagged.

        Examples
        --------
        >>> from tallybayes import GaussianNB
        >>> model = GaussianNB().fit([[row % 10] for row in range(100)], ["a", "b"] * 50)
        >>> model.is_novel([[4], [40]]).tolist()
        [False, True]
        """
        return novelty.Detector(self.classifier_, rate).flags(self._rows(X))

    def sample(
        self,
        n: int = 1,
        random_state: int | np.random.Generator | np.random.RandomState | None = None,
        label: Label | None = None,
    ) -> tuple[Rows, np.ndarray]:
        """Draw new rows from the model, and return them with their labels.

        Parameters
        ----------
        n : int, default=1
            How many.
        random_state : int, Generator or RandomState, optional
        label : class, optional
            The class of every row. By default, classes are drawn by the priors.

        Examples
        --------
        >>> from tallybayes import GaussianNB
        >>> model = GaussianNB().fit([[0], [2], [8], [10]], ["low", "low", "high", "high"])
        >>> rows, labels = model.sample(2, random_state=0, label="low")
        >>> rows.shape, labels.tolist()
        ((2, 1), ['low', 'low'])
        """
        if isinstance(random_state, np.random.RandomState):
            random_state = random_state.randint(2**31)
        return density.draw(self.classifier_, n, np.random.default_rng(random_state), label)


class SelfTuning(Generative):
    """An estimator whose default is a blend."""

    def plan(self) -> Settings | Options:
        options = self.options()
        plain = Options.of(self._input)
        for name in ("alpha", "ngrams", "binary", "shrinkage") if options.kind == "auto" else ():
            if getattr(options, name) != getattr(plain, name):
                warnings.warn(
                    f"the 'auto' model tunes itself and ignores {name}: name another to use it", stacklevel=3
                )
        return super().plan()

    def retune(self, X: Data, y: Labels, sample_weight: Weights = None, held_out: bool = False) -> Self:
        """Fit the blend's weights again, leaving the tally as it is.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        held_out : bool, default=False
            Whether the model has never seen these rows. If false, it must have learnt them.

        Examples
        --------
        >>> from tallybayes import TextClassifier
        >>> days = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday"]
        >>> X = [f"{word} {day}" for day in days for word in ("win", "lunch")]
        >>> y = ["spam", "ham"] * 6
        >>> TextClassifier().fit(X, y).retune(X, y).predict(["win"]).tolist()
        ['spam']
        """
        tuner.retune(self._updatable(), Sample.of(self._labelled(X, y, sample_weight)), not held_out)
        return self

    @property
    def estimate_(self) -> Estimate | None:
        """Accuracy and log-loss on left-out rows, or None if none is known for the model as it now is."""
        return self.classifier_.estimate


def labelled(rows: Rows, y: Labels, sample_weight: Weights) -> Examples:
    if y is None:
        raise DataError("a classifier requires y to be passed, but the target y is None")
    if isinstance(y, str):
        raise DataError(f"y should be a 1d array, with a label for each row, not the string {y!r:.40}")
    is_nested = (
        isinstance(y, list) and len(y) > 0 and all(isinstance(row, list) and len(row) == 1 for row in y)
    )
    if is_nested or len(getattr(y, "shape", ())) == 2:
        y = column_or_1d(y, warn=True)
    return Examples.of(rows, y, sample_weight)


_parameter_names: Callable[[type], list[str]] = cache(lambda estimator: list(estimator().get_params()))
