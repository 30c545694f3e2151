"""Any model that a file may hold: a classifier, or one of the two kinds that wrap one."""

import importlib
import os
from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from tallybayes.analysis.results import ModelSummary
from tallybayes.analysis.summary import summary as classifier_summary
from tallybayes.classifier import storage
from tallybayes.classifier.archive import write_archive
from tallybayes.classifier.core import Classifier
from tallybayes.errors import TallyError
from tallybayes.records import require

if TYPE_CHECKING:  # imported only when a file needs them, so that other models start no slower
    from tallybayes.multilabel.model import MultiLabelModel
    from tallybayes.sequences.model import SequenceModel

type Model = Classifier | SequenceModel | MultiLabelModel
SINGLE_LABEL = "single-label"
SEQUENCE = "sequence"
MULTI_LABEL = "multi-label"
_UPDATES = {
    SINGLE_LABEL: "tuning.updating",
    SEQUENCE: "sequences.training",
    MULTI_LABEL: "multilabel.training",
}


def kind_of(model: Model) -> str:
    return SINGLE_LABEL if isinstance(model, Classifier) else model.kind


def classifier_of(model: Model) -> Classifier:
    """Return the classifier that has the model's schema and labels."""
    return model if isinstance(model, Classifier) else model.classifier


def rows_of(model: Model) -> Classifier:
    """Return the classifier that holds each of the model's rows once."""
    return getattr(model, "total", None) or classifier_of(model)


def summary(model: Model) -> ModelSummary:
    """Return what the model is, as plain data."""
    return classifier_summary(model) if isinstance(model, Classifier) else model.summary()


def updates_of(model: Model) -> ModuleType:
    """Return the module that has `learn`, `forget` and `merge_in` for this kind of model."""
    return importlib.import_module(f"tallybayes.{_UPDATES[kind_of(model)]}")


def merge_in(model: Model, other: Model) -> None:
    """Add another model's rows to this one, which takes the weights that were tuned on more rows."""
    if kind_of(model) != kind_of(other):
        raise TallyError(f"cannot merge a {kind_of(model)} model with a {kind_of(other)} one")
    updates_of(model).merge_in(model, other)


def save(model: Model, path: str | os.PathLike[str], like: Sequence[str] = ()) -> None:
    """Write a model to one file, replacing an older one only on success. A new file is as private as `like`."""
    if isinstance(model, Classifier):
        storage.save(model, path, like)
        return
    header, arrays = model.contents()
    write_archive(path, {"format": storage.FORMAT, storage.WRAPPER: model.kind} | header, arrays, like)


def load(path: str | os.PathLike[str], encoder: object = None) -> Model:
    """Read a model file of any kind. `encoder` is its sentence encoder, if that is an object or has moved."""
    model = storage.read(path, _restore)
    use_encoder(classifier_of(model), encoder)
    return model


def use_encoder(classifier: Classifier, encoder: object) -> None:
    """Give a loaded classifier its sentence encoder again, unless `encoder` is None."""
    if encoder is not None:
        classifier.rescore(classifier.settings.with_encoder(encoder))


def _restore(plain: dict[str, object], arrays: dict[str, np.ndarray]) -> Model:
    if storage.WRAPPER not in plain:
        return storage.restore(plain, arrays)
    if (kind := plain[storage.WRAPPER]) == SEQUENCE:
        from tallybayes.sequences.model import SequenceModel

        return SequenceModel.restore(plain, arrays)
    require(kind == MULTI_LABEL, f"it is a {kind!r:.60} model, which this tallybayes does not know")
    from tallybayes.multilabel.model import MultiLabelModel

    return MultiLabelModel.restore(plain, arrays)
