"""Classifying texts."""

from typing import Any, ClassVar

import numpy as np

from tallybayes.classifier.density import class_place
from tallybayes.data.rows import Rows
from tallybayes.data.text import TextSchema, form_of, text_rows
from tallybayes.estimators.few_labels import Encoder, FewLabels
from tallybayes.estimators.naive_bayes import LinearCounts
from tallybayes.models.dense_terms import DenseTerms, dense_terms
from tallybayes.options import EVENT_MODELS, TEXT, Options, choice


class TextClassifier(LinearCounts, FewLabels):
    """Naive Bayes on strings, or on sequences of tokens or word numbers.

    `"auto"` is a self-tuned blend. A named `event_model` is the textbook one, and only it reads `alpha`,
    `ngrams` (the longest) and `binary` (count a term once a text).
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
        vocabulary: Any = None,
        priors: Any = None,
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

    def top_words(self, label: Any, n: int = 10) -> list[tuple[str, float]]:
        """A class's most telling words, each with its log-ratio against the other classes."""
        return self._scorer().words.top_words(class_place(self.classifier_, label), n)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The known terms, sorted: the columns of `coef_`. For a blend, its single words."""
        return np.array(self._dense().terms, object)

    @property
    def vocabulary_(self) -> dict[str, int]:
        return self._dense().columns

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags

    def _as_options(self, given: dict[str, Any]) -> dict[str, Any]:
        choice(self.event_model, "event_model", ("auto", *EVENT_MODELS))
        return given

    def _infer_schema(self, X: Any, options: Options) -> tuple[TextSchema, Rows]:
        rows = text_rows(X)
        name = getattr(X, "name", None)
        return TextSchema(column=name if name and isinstance(name, str) else "text", form=form_of(rows)), rows

    def _dense(self) -> DenseTerms:
        if self._scorer().likelihood.space.shares_keys:
            raise AttributeError("this model's terms are hashed, so it has no vocabulary")
        return dense_terms(self._scorer())

    def _counts(self) -> Any:
        if self.classifier_.settings.is_blend:
            raise AttributeError("a blend's log-odds are not linear in counts: name an event_model")
        return self._dense().scorer
