"""The model file: settings as JSON, tallies as arrays. Loading runs no code, and trusts nothing."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tallybayes.classifier import recipes  # noqa: F401 (registers the usual parts, which spares searching for them)
from tallybayes.classifier.archive import damaged, read_archive, write_archive
from tallybayes.classifier.backlog import Backlog
from tallybayes.classifier.core import Classifier
from tallybayes.classifier.migration import migrate
from tallybayes.classifier.novelty import score_probes
from tallybayes.classifier.settings import Settings
from tallybayes.data.examples import Label, sorted_labels
from tallybayes.errors import ModelFileError
from tallybayes.records import from_plain, require, stored, to_plain

FORMAT = 2
WRAPPER = "wrapper"  # in the header of a model that wraps classifiers: which kind it is
_GUESSED = "unlabelled/"


@stored("header")
@dataclass(frozen=True)
class Header:
    format: int
    settings: Settings
    labels: tuple[Label, ...]
    backlog: Backlog | None = None


def save(classifier: Classifier, path: str | os.PathLike[str], like: Sequence[str] = ()) -> None:
    """Write a classifier to one file, replacing an older one only on success.

    A new file is as private as any of `like`, the model files whose rows it holds.
    """
    write_archive(path, *contents(classifier), like)


def load(path: str | os.PathLike[str]) -> Classifier:
    """Read a model file of any released format."""

    def unwrapped(plain: dict[str, object], arrays: dict[str, np.ndarray]) -> Classifier | str:
        return str(plain[WRAPPER]) if WRAPPER in plain else restore(plain, arrays)

    if isinstance(found := read(path, unwrapped), str):
        raise ModelFileError(f"{os.fspath(path)} is a {found:.40} model, which this command does not take")
    return found


def contents(classifier: Classifier) -> tuple[object, dict[str, np.ndarray]]:
    """Return the header and the arrays that a file holds of a classifier."""
    arrays = _tally_arrays(classifier)
    if classifier.guessed:
        guessed = Classifier(replace(classifier.settings, declared=tuple(classifier.labels)))
        guessed.add(classifier.guessed.stats())  # numbered as the labelled rows are
        arrays |= prefixed(_GUESSED, _tally_arrays(guessed))
    return to_plain(
        Header(FORMAT, classifier.settings, tuple(classifier.labels), classifier.backlog), arrays
    ), arrays


def restore(plain: object, arrays: dict[str, np.ndarray]) -> Classifier:
    """Build a classifier from its `contents`."""
    header = from_plain(plain, Header, arrays)
    classifier = _restored(header, arrays)
    if guessed := section(_GUESSED, arrays):
        classifier.guessed = classifier.blank()
        classifier.guessed.add(_restored(header, guessed).stats())
    return classifier


def read[Model](
    path: str | os.PathLike[str], build: Callable[[dict[str, object], dict[str, np.ndarray]], Model]
) -> Model:
    """Hand a file's header and arrays, in the present format, to `build`. What that refuses is damage."""
    plain, arrays = read_archive(path)
    version = plain.get("format") if isinstance(plain, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise ModelFileError(
            f"{os.fspath(path)} has format {version}, from a newer tallybayes than this one: upgrade to read it"
        )
    try:
        require(version in (1, FORMAT), "it has no format version")
        if version == 1:
            plain, arrays = migrate(plain, arrays)
        return build(plain, arrays)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError, OverflowError) as error:
        raise damaged(path, error) from None


def prefixed(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Put a prefix before each array's name."""
    return {prefix + name: array for name, array in arrays.items()}


def section(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the arrays that were `prefixed` so, under their own names."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _tally_arrays(classifier: Classifier) -> dict[str, np.ndarray]:
    score_probes(classifier)
    arrays = {"class_weights": classifier.class_weights}
    for part, tally in enumerate(classifier.tallies):
        arrays |= prefixed(f"{part}/", tally.to_arrays())
    return arrays


def _restored(header: Header, arrays: dict[str, np.ndarray]) -> Classifier:
    settings = header.settings
    labels = list(header.labels)
    weights = arrays["class_weights"]
    require(labels == sorted_labels([*labels, *settings.declared]), "the classes are out of order")
    require(
        weights.shape == (len(labels),) and weights.dtype == float, "the class weights have the wrong shape"
    )
    require(((weights >= 0) & (weights < 1e300)).all(), "a class weight is out of range")
    tallies = [
        part.likelihood.restore(section(f"{at}/", arrays), weights) for at, part in enumerate(settings.parts)
    ]
    classifier = Classifier.holding(settings, labels, weights, tallies)
    classifier.backlog = header.backlog
    require(not header.backlog or header.backlog.views == len(settings.weights), "the kept scores disagree")
    return classifier
