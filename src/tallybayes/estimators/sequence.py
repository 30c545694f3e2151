"""Labelling rows that come in order."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral, Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator, GroupKFold, KFold, check_cv

from tallybayes.analysis.explanation import Explanation
from tallybayes.classifier.core import label_array
from tallybayes.classifier.estimate import Estimate
from tallybayes.data.arguments import Data, Groups, Labels, Weights
from tallybayes.data.examples import Label, encode_labels, sorted_labels
from tallybayes.data.rows import Rows, take
from tallybayes.errors import TallyBayesError
from tallybayes.estimators.base import Estimator, labelled
from tallybayes.estimators.wrapper import Wrapper, scored_by_splits
from tallybayes.sequences import training
from tallybayes.sequences.model import ChainSettings, SequenceModel
from tallybayes.sequences.steps import Order, Steps, starts_of
from tallybayes.sequences.transitions import Tail
from tallybayes.tuning import fitting


class SequenceClassifier(Wrapper[SequenceModel]):
    """A supervised hidden Markov model: any tallybayes model as the emission, and a tally of transitions.

    With a named model it is the textbook one. With an `"auto"` model, the blend and the weight of the transitions
    are tuned together, on sequences that are left out whole.

    Parameters
    ----------
    estimator : tallybayes model
        The model of one row, such as `TextClassifier()` or `GaussianNB()`. It is not changed.
    alpha : float, default=1.0
        The pseudo-count added to every start, transition and end. It must be above 0.
    ends : bool, default=True
        Whether it matters which class ends a sequence. Say False if sequences are cut off at arbitrary points.

    Attributes
    ----------
    startprob_, transmat_, endprob_ : ndarray
        The probabilities of starting with each class, of going from each class (down) to each (across), and of
        ending after each. A row of `transmat_` and its `endprob_` add up to 1.
    transition_weight_ : float
        1 for a named model, and 0 if tuning found that order says nothing.
    estimate_ : Estimate or None
        The accuracy of the best path on left-out sequences, if the model was tuned and has not changed much since.

    Examples
    --------
    >>> from tallybayes import SequenceClassifier, TextClassifier
    >>> words = ["the", "can", "they", "can"] * 3
    >>> tags = ["det", "noun", "pron", "verb"] * 3
    >>> sentences = [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5]
    >>> model = SequenceClassifier(TextClassifier("multinomial")).fit(words, tags, groups=sentences)
    >>> model.predict(["they", "can", "the", "can"], groups=[0, 0, 1, 1]).tolist()
    ['pron', 'verb', 'det', 'noun']
    """

    def __init__(self, estimator: Estimator, *, alpha: float = 1.0, ends: bool = True) -> None:
        self.estimator = estimator
        self.alpha = alpha
        self.ends = ends

    def fit(self, X: Data, y: Labels, groups: Groups = None, sample_weight: Weights = None) -> Self:
        """Learn these sequences and no others.

        Parameters
        ----------
        X : rows, as the wrapped model takes them
        y : array-like of labels
        groups : array-like, optional
            A number or string for each row, naming its sequence. A sequence's rows must be together and in order.
            By default all the rows are one sequence.
        sample_weight : array-like, optional
            How many times each row counts, with the transition into it. A row of weight 0 is a gap.

        Examples
        --------
        >>> from tallybayes import GaussianNB, SequenceClassifier
        >>> X = [[0.1], [0.2], [0.9], [1.1]]
        >>> SequenceClassifier(GaussianNB()).fit(X, ["off", "off", "on", "on"]).classes_.tolist()
        ['off', 'on']
        """
        plan, schema, rows = self._plan(X)
        order = Order()
        steps = _steps(rows, y, groups, sample_weight, order)
        if not steps.counted.any():
            raise fitting.no_rows_error()
        model, tail = training.fit(plan, schema, self._settings(self._fixed), lambda: [steps])
        if (name := getattr(groups, "name", None)) and isinstance(name, str):  # for the command line
            model.settings = replace(model.settings, column=name)
        _leave_open(model, order, tail)
        return self._adopt(model, y)

    def partial_fit(
        self,
        X: Data,
        y: Labels,
        groups: Groups = None,
        sample_weight: Weights = None,
        *,
        classes: Iterable[Label] | None = None,
        retune: bool = True,
    ) -> Self:
        """Add sequences. If the first has the name of the one that was learnt last, it goes on from that.

        Parameters
        ----------
        X, y, groups, sample_weight
            As for `fit`.
        classes : array-like, optional
            Classes that persist from now on, with rows or without.
        retune : bool, default=True
            Whether a blend whose rows have doubled is tuned again.

        Examples
        --------
        >>> from tallybayes import GaussianNB, SequenceClassifier
        >>> model = SequenceClassifier(GaussianNB()).fit([[0.1], [0.2]], ["off", "off"], groups=[7, 7])
        >>> model.partial_fit([[0.9], [1.1]], ["on", "on"], groups=[7, 7]).transition_count_.tolist()
        [[1.0, 1.0], [0.0, 1.0]]
        """
        declared = [] if classes is None else encode_labels(list(classes))[0]
        if self._fitted is None:
            training.learn(self.fit(X, y, groups, sample_weight)._model, [], declared)
            return self
        model = self._updatable()
        order = Order()
        steps = _steps(self._rows(X), y, groups, sample_weight, order)
        tail = None
        if model.open and model.open[0] == order.first:
            tail = model.open[1]
            steps.starts[0] = False
        tail = training.learn(model, [steps], declared, retune, tail)
        if len(steps.starts):
            _leave_open(model, order, tail)
        return self

    def forget(self, X: Data, y: Labels, groups: Groups = None, sample_weight: Weights = None) -> Self:
        """Take away whole sequences that were learnt. If that is impossible, raise and change nothing.

        Parameters
        ----------
        X, y, groups, sample_weight
            As for `fit`. The sequences need not have the names that they were learnt under.

        Examples
        --------
        >>> from tallybayes import SequenceClassifier, TextClassifier
        >>> model = SequenceClassifier(TextClassifier()).fit(["a", "b", "c"], ["x", "y", "z"], groups=[0, 0, 1])
        >>> model.forget(["c"], ["z"]).classes_.tolist()
        ['x', 'y']
        """
        training.forget(self._updatable(), [_steps(self._rows(X), y, groups, sample_weight)])
        return self

    def predict(self, X: Data, groups: Groups = None) -> np.ndarray:
        """Return each row's class on the likeliest path through its sequence (Viterbi).

        Parameters
        ----------
        X, groups
            As for `fit`.

        Examples
        --------
        >>> from tallybayes import SequenceClassifier, TextClassifier
        >>> model = SequenceClassifier(TextClassifier("multinomial")).fit(["hi", "bye"], ["open", "close"])
        >>> model.predict(["hi", "anything"]).tolist()
        ['open', 'close']
        """
        return label_array(self._model.labels)[self._model.best_path(*self._scored(X, groups))]

    def predict_proba(self, X: Data, groups: Groups = None) -> np.ndarray:
        """Return p(class | the row's whole sequence), with a column for each of `classes_` (forward-backward).

        Parameters
        ----------
        X, groups
            As for `fit`.

        Examples
        --------
        >>> from tallybayes import SequenceClassifier, TextClassifier
        >>> model = SequenceClassifier(TextClassifier("multinomial")).fit(["hi", "bye"], ["open", "close"])
        >>> model.predict_proba(["hi", "anything"]).round(2).tolist()
        [[0.13, 0.87], [0.78, 0.22]]
        """
        return self._model.marginals(*self._scored(X, groups))

    def predict_log_proba(self, X: Data, groups: Groups = None) -> np.ndarray:
        """Return the logs of `predict_proba`, exact even where a probability is too small to hold.

        Parameters
        ----------
        X, groups
            As for `fit`.

        Examples
        --------
        >>> from tallybayes import SequenceClassifier, TextClassifier
        >>> model = SequenceClassifier(TextClassifier("multinomial")).fit(["hi", "bye"], ["open", "close"])
        >>> model.predict_log_proba(["hi", "anything"]).argmax(axis=1).tolist()
        [1, 0]
        """
        return self._model.log_marginals(*self._scored(X, groups))

    def filter_proba(
        self, X: Data, groups: Groups = None, *, previous: ArrayLike | None = None
    ) -> np.ndarray:
        """Return p(class | the row and those before it), for a live stream.

        Parameters
        ----------
        X, groups
            As for `fit`.
        previous : array-like, optional
            The last row of an earlier answer. The first sequence then goes on from it.

        Examples
        --------
        >>> from tallybayes import SequenceClassifier, TextClassifier
        >>> model = SequenceClassifier(TextClassifier("multinomial")).fit(["hi", "bye"], ["open", "close"])
        >>> state = model.filter_proba(["hi"])[-1]
        >>> model.filter_proba(["anything"], previous=state).round(2).tolist()
        [[0.64, 0.36]]
        """
        return self._model.filtered(*self._scored(X, groups), previous)

    def explain(
        self, X: Data, groups: Groups = None, *, label: Label | None = None, against: Label | None = None
    ) -> list[Explanation]:
        """Split each row's log-odds among its words or columns, the rows before it and the rows after it.

        Parameters
        ----------
        X, groups
            As for `fit`.
        label, against : class, optional
            By default, the row's predicted class against the likeliest other.

        Examples
        --------
        >>> from tallybayes import SequenceClassifier, TextClassifier
        >>> model = SequenceClassifier(TextClassifier("multinomial")).fit(["hi", "bye"], ["open", "close"])
        >>> sorted(model.explain(["hi", "bye"])[1].contributions)
        ['(rows after)', '(rows before)', 'bye']
        """
        rows = self._rows(X)
        return self._model.explain(rows, starts_of(groups, len(rows)), label, against)

    def score(self, X: Data, y: Labels, groups: Groups = None, sample_weight: Weights = None) -> float:
        """Return the share of rows that `predict` gets right.

        Parameters
        ----------
        X, y, groups, sample_weight
            As for `fit`.

        Examples
        --------
        >>> from tallybayes import SequenceClassifier, TextClassifier
        >>> model = SequenceClassifier(TextClassifier("multinomial")).fit(["hi", "bye"], ["open", "close"])
        >>> model.score(["hi", "anything"], ["open", "close"])
        1.0
        """
        weights = None if sample_weight is None else np.asarray(sample_weight)
        return float(np.average(self.predict(X, groups) == np.asarray(y), weights=weights))

    @property
    def startprob_(self) -> np.ndarray:
        return self._model.probabilities[-1, :-1]

    @property
    def transmat_(self) -> np.ndarray:
        return self._model.probabilities[:-1, :-1]

    @property
    def endprob_(self) -> np.ndarray:
        ends = self._model.probabilities[:-1, -1]
        return ends if self._model.settings.ends else np.zeros(len(ends))

    @property
    def transition_count_(self) -> np.ndarray:
        """The weight of each class (across) after each class (down), before smoothing."""
        return self._model.transitions.counts_for(self._model.labels)[:-1, :-1]

    @property
    def transition_weight_(self) -> float:
        return self._model.settings.weight

    @property
    def estimate_(self) -> Estimate | None:
        return self._model.classifier.estimate

    def _settings(self, like: SequenceModel | None) -> ChainSettings:
        if not isinstance(self.alpha, Real) or not 1e-50 <= float(self.alpha) < 1e50:
            raise TallyBayesError(f"alpha must be a number above 0, not {self.alpha!r:.40}")
        if not isinstance(self.ends, bool | np.bool_):
            raise TallyBayesError(f"ends must be True or False, not {self.ends!r:.40}")
        is_blend = self._inner().options().kind == "auto"
        settings = ChainSettings(weight=training.UNTUNED_WEIGHT if is_blend else 1.0)
        if like and like.classifier.settings.is_blend == is_blend:
            settings = like.settings
        return replace(settings, alpha=float(self.alpha), ends=bool(self.ends))

    def _updatable(self) -> SequenceModel:
        self._update_scoring()
        self._model.settings = self._settings(self._model)
        return self._model

    def _scored(self, X: Data, groups: Groups) -> tuple[np.ndarray, np.ndarray]:
        rows = self._rows(X)
        starts = starts_of(groups, len(rows))
        return self._model.row_scores(rows), starts

    def _cross_val_proba(
        self, X: Data, y: Labels, cv: int | str | BaseCrossValidator, groups: Groups, sample_weight: Weights
    ) -> np.ndarray:
        """A lone sequence is cut into stretches. Rows that a split leaves apart are not linked."""
        blank = self.blank()
        plan, schema, rows = blank._plan(X)
        steps = _steps(rows, y, groups, sample_weight)
        numbers = steps.starts.cumsum()
        sequences = int(steps.starts.sum())
        if isinstance(cv, str) and (cv != "loo" or sequences < 2):
            raise TallyBayesError(
                f"cv must be a number of folds, a splitter, or 'loo' with groups, not {cv!r}"
            )
        if isinstance(cv, str | Integral):
            cv = GroupKFold(sequences if cv == "loo" else min(cv, sequences)) if sequences > 1 else KFold(cv)

        def part(positions: np.ndarray) -> Steps:
            some = steps.take(positions)
            return some._replace(starts=some.starts | (np.diff(positions, prepend=-2) != 1))

        def score(train: np.ndarray, test: np.ndarray) -> tuple[list[Label], np.ndarray]:
            model = training.fit(plan, schema, blank._settings(blank._fixed), lambda: [part(train)])[0]
            return model.labels, model.marginals(model.row_scores(take(rows, test)), part(test).starts)

        every = np.arange(len(numbers))
        splits = check_cv(cv).split(every, steps.examples.codes, numbers if sequences > 1 else None)
        labels = sorted_labels([*steps.examples.present, *getattr(plan, "declared", ())])
        ordered = ((np.sort(every[train]), np.sort(every[test])) for train, test in splits)
        return scored_by_splits(labels, len(every), ordered, score)


def _steps(
    rows: Rows, y: Labels, groups: Groups, sample_weight: Weights, order: Order | None = None
) -> Steps:
    examples = labelled(rows, y, sample_weight)
    if len(examples.codes) < len(rows):  # rows of no weight keep their places
        weights = np.broadcast_to(np.array(sample_weight, float), len(rows))
        examples = labelled(rows, y, None)._replace(weights=weights)
    return Steps(examples, starts_of(groups, len(rows), order))


def _leave_open(model: SequenceModel, order: Order, tail: Tail | None) -> None:
    model.open = None if order.last is None or tail is None else (order.last, tail)
