"""A stored classifier as the estimator that fits it."""

import os

from tallybayes import kernels, wrappers
from tallybayes.classifier.core import Classifier
from tallybayes.estimators.base import Estimator
from tallybayes.estimators.discriminant_analysis import (
    LinearDiscriminantAnalysis,
    QuadraticDiscriminantAnalysis,
)
from tallybayes.estimators.few_labels import Encoder
from tallybayes.estimators.gda import GDA
from tallybayes.estimators.multilabel import MultiLabelClassifier
from tallybayes.estimators.naive_bayes import (
    BernoulliNB,
    CategoricalNB,
    ComplementNB,
    GaussianNB,
    MultinomialNB,
)
from tallybayes.estimators.sequence import SequenceClassifier
from tallybayes.estimators.table import TableClassifier
from tallybayes.estimators.text import TextClassifier
from tallybayes.options import TABLE, TEXT
from tallybayes.sequences.model import SequenceModel

_BY_INPUT: dict[str, type[Estimator]] = {TEXT: TextClassifier, TABLE: TableClassifier}
_BY_KIND = {
    kind._kind: kind for kind in (GaussianNB, BernoulliNB, MultinomialNB, ComplementNB, CategoricalNB)
}
_BY_SOLVED_KIND = {kind._kind: kind for kind in (LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis)}


def load(
    path: str | os.PathLike[str], encoder: Encoder = None
) -> Estimator | SequenceClassifier | MultiLabelClassifier:
    """Read the model that `save` or the command line wrote, ready to predict and to go on learning.

    Parameters
    ----------
    path : str or path
    encoder : str, path or object, optional
        The model's sentence encoder, if it was given as an object or its folder has moved. Any encoder that makes
        other vectors is refused.

    Returns
    -------
    estimator
        Of the class that fits such a model.

    Examples
    --------
    >>> TextClassifier("multinomial").fit(["win cash", "lunch soon"], ["spam", "ham"]).save("spam.model")
    >>> load("spam.model").predict(["cash"]).tolist()
    ['spam']
    """
    kernels.compile_in_background()
    stored = wrappers.load(path, encoder)
    classifier = wrappers.classifier_of(stored)
    if source := classifier.settings.sentence_encoder:
        _ = source.model  # so that one that is absent or has changed is refused now
    options = classifier.settings.options
    estimator = _BY_INPUT.get(options.input) or _BY_KIND.get(options.kind, GDA)
    if options.solver:
        estimator = _BY_SOLVED_KIND[options.kind]
    model = estimator._with_options(options)
    if isinstance(stored, SequenceModel):
        return SequenceClassifier(model, alpha=stored.settings.alpha, ends=stored.settings.ends)._holding(
            stored
        )
    if not isinstance(stored, Classifier):
        return MultiLabelClassifier(model)._holding(stored)
    if classifier.class_weights.any():
        return model.adopt(classifier)
    model._fixed = classifier.settings
    return model
