"""Classifying texts."""

from collections.abc import Iterable
from typing import ClassVar

import numpy as np
from sklearn.utils import Tags

from tallybayes.classifier.density import class_place
from tallybayes.data.arguments import Data, Priors
from tallybayes.data.examples import Label
from tallybayes.data.rows import Rows
from tallybayes.data.text import TextSchema, form_of, text_rows
from tallybayes.estimators.few_labels import Encoder, FewLabels
from tallybayes.estimators.naive_bayes import LinearCounts
from tallybayes.models.counts import CountScorer
from tallybayes.models.dense_terms import DenseTerms, dense_terms
from tallybayes.options import EVENT_MODELS, TEXT, Options, choice


class TextClassifier(LinearCounts, FewLabels):
    """Naive Bayes on strings, or on sequences of tokens or word numbers.

    Parameters
    ----------
    event_model : {"auto", "multinomial", "bernoulli", "complement"}, default="auto"
        "auto" is a self-tuned blend. The others are the textbook models, and only they read `alpha`, `ngrams`
        and `binary`.
    alpha : float, default=1.0
        The pseudo-count that is added to each term in each class.
    ngrams : int, default=1
        The most words in a term.
    binary : bool, default=False
        Whether a term counts only once in a text.
    vocabulary : list of words or word numbers, optional
        The only terms that count. They are smoothed whether seen or not.
    priors : array-like of shape (n_classes,) or dict, optional
        The classes' probabilities, if not their shares of the rows.
    prior_alpha : float, default=0.0
        The pseudo-count that is added to each class's rows for its prior.
    hash_slots : int, optional
        Hash terms into this many slots, which bounds memory.
    encoder : str, path or object, optional
        A sentence encoder, whose vectors join the blend: a Hugging Face name, a folder, or an object with
        `encode(texts)`.

    Examples
    --------
    >>> model = TextClassifier().fit(["win cash now", "lunch at noon"], ["spam", "ham"])
    >>> model.predict(["cash prize"]).tolist()
    ['spam']
    """

    _input = TEXT
    _option_names: ClassVar[dict[str, str]] = {"event_model": "kind"}

    def __init__(
        self,
        event_model: str = "auto",
        *,
        alpha: float = 1.0,
        ngrams: int = 1,
        binary: bool = False,
        vocabulary: Iterable[str | int] | None = None,
        priors: Priors = None,
        prior_alpha: float = 0.0,
        hash_slots: int | None = None,
        encoder: Encoder = None,
    ) -> None:
        self.event_model = event_model
        self.alpha = alpha
        self.ngrams = ngrams
        self.binary = binary
        self.vocabulary = vocabulary
        self.priors = priors
        self.prior_alpha = prior_alpha
        self.hash_slots = hash_slots
        self.encoder = encoder

    def top_words(self, label: Label, n: int = 10) -> list[tuple[str, float]]:
        """Return a class's most telling words, each with its log-ratio against the other classes.

        Parameters
        ----------
        label : class
        n : int, default=10
            At most so many words.

        Examples
        --------
        >>> model = TextClassifier("multinomial").fit(["cash cash now", "lunch now"], ["spam", "ham"])
        >>> [word for word, _ in model.top_words("spam", 1)]
        ['cash']
        """
        return self._scorer().words.top_words(class_place(self.classifier_, label), n)

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Return the known terms, sorted: the columns of `coef_`. For a blend, its single words.

        Parameters
        ----------
        input_features : ignored
            Pipelines pass it.

        Examples
        --------
        >>> model = TextClassifier("multinomial").fit(["win cash", "lunch soon"], ["spam", "ham"])
        >>> model.get_feature_names_out().tolist()
        ['cash', 'lunch', 'soon', 'win']
        """
        return np.array(self._dense().terms, object)

    @property
    def vocabulary_(self) -> dict[str, int]:
        return self._dense().columns

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags

    def _as_options(self, given: dict[str, object]) -> dict[str, object]:
        choice(self.event_model, "event_model", ("auto", *EVENT_MODELS))
        return given

    def _infer_schema(self, X: Data, options: Options) -> tuple[TextSchema, Rows]:
        rows = text_rows(X)
        name = getattr(X, "name", None)
        return TextSchema(column=name if name and isinstance(name, str) else "text", form=form_of(rows)), rows

    def _dense(self) -> DenseTerms:
        if self._scorer().likelihood.space.shares_keys:
            raise AttributeError("this model's terms are hashed, so it has no vocabulary")
        return dense_terms(self._scorer())

    def _counts(self) -> CountScorer:
        if self.classifier_.settings.is_blend:
            raise AttributeError("a blend's log-odds are not linear in counts: name an event_model")
        return self._dense().scorer
