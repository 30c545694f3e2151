"""Opening what a command was given: its model, and its data."""

import argparse
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import TYPE_CHECKING

from tallybayes.classifier.core import Classifier
from tallybayes.classifier.settings import Settings
from tallybayes.cli import console, wrapped
from tallybayes.cli.arguments import read_options
from tallybayes.data.examples import Label
from tallybayes.data.rows import Rows
from tallybayes.data.schema import Schema
from tallybayes.errors import DataError, TallyBayesError
from tallybayes.io.atomic import take_owner
from tallybayes.io.options import NO_CONVENTIONS, Conventions
from tallybayes.options import TEXT

if TYPE_CHECKING:  # these load Arrow, which a lone text doesn't need
    import pyarrow as pa

    from tallybayes.classifier.files import LabelledFiles
    from tallybayes.io.labels import Labels
    from tallybayes.io.source import Source

_MOST_FILES_NAMED = 5


@contextmanager
def model_lock(path: str) -> Iterator[None]:
    """Held from reading a model to replacing it, so that no other update is lost. It dies with its process."""
    if not os.path.isfile(path):
        yield
        return
    from filelock import FileLock, Timeout

    folder, name = os.path.split(os.path.realpath(path))
    lock = FileLock(os.path.join(folder, f".{name}.lock"))
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        console.note(f"waiting for another command to finish with {path}")
        held = lock.acquire()
    with held:
        take_owner(lock.lock_file, os.stat(path))  # or root's lock would shut the model's owner out
        yield


@contextmanager
def open_data(
    arguments: argparse.Namespace,
    label: str,
    expected: Sequence[str] = (),
    conventions: Conventions = NO_CONVENTIONS,
) -> Iterator[Source]:
    """Open the command's data files, and afterwards say what in them was not read just as it stands."""
    from tallybayes.io.source import Source

    with Source(arguments.data, read_options(arguments, conventions), expected, label) as source:
        try:
            yield source
        finally:  # a wrong guess may be why the command failed
            for name, encodings in list(source.encodings.items())[:_MOST_FILES_NAMED]:
                console.note(f"read {name} as {', '.join(encodings)} (if that is wrong, give --encoding)")
        for note in source.notes:
            console.note(str(note))


def open_data_for(
    schema: Schema, arguments: argparse.Namespace, label: str, keep: Sequence[str] = ()
) -> AbstractContextManager[Source]:
    """Open the command's data files, to read them as a model's training data was."""
    from tallybayes.classifier.files import expected_columns

    return open_data(arguments, label, [*expected_columns(schema), *keep], schema.conventions)


def weight_column(settings: Settings, arguments: argparse.Namespace, source: Source) -> str | None:
    """Return the column that --weight names, or else the model's own if the data has it."""
    if "weight" not in arguments:
        return None
    if arguments.weight is not None or not settings.weight_column:
        return arguments.weight or None
    if source.find(settings.weight_column):
        return settings.weight_column
    console.note(f"each row counts once: {source.name} has no weight column {settings.weight_column!r}")
    return None


@contextmanager
def labelled(
    source: Source,
    schema: Schema,
    label: str,
    known: Sequence[Label] = (),
    weight: str | None = None,
    arguments: argparse.Namespace | None = None,
) -> Iterator[LabelledFiles]:
    """Read rows with their labels, as the kind of model in `arguments` takes them."""
    with console.Progress(source.size) as progress:
        data = wrapped.file_reader(arguments)(source, schema, label, known, weight, progress.new_pass)
        yield data
    note_labels(data.labels)


@contextmanager
def labelled_for(classifier: Classifier, arguments: argparse.Namespace) -> Iterator[LabelledFiles]:
    from tallybayes.classifier.files import reading

    schema = reading(classifier, arguments.text_column)
    label = arguments.label or classifier.settings.label_column
    with open_data_for(schema, arguments, label) as source:
        weight = weight_column(classifier.settings, arguments, source)
        with labelled(source, schema, label, classifier.labels, weight, arguments) as data:
            yield data


def note_labels(labels: Labels) -> None:
    if labels.respelt:
        pairs = [f"{spelling!r} as {label!r}" for spelling, label in labels.respelt.items()]
        more = f" and {len(pairs) - 5} more" if len(pairs) > 5 else ""
        console.note(f"read the label {', '.join(pairs[:5])}{more}")


def left_out(unlabelled: int) -> str:
    return f" Left out {console.counted(unlabelled, 'row')} with no label." if unlabelled else ""


def require_classes(labels: Sequence[Label], column: str) -> None:
    if len(labels) < 2:
        raise DataError(
            f"column {column!r} has only one class, {labels[0]!r}: a classifier needs two or more"
        )


def given_texts(classifier: Classifier, arguments: argparse.Namespace) -> list[str] | None:
    """The --text arguments, or None if there are files instead."""
    if bool(arguments.text) == bool(arguments.data):
        raise TallyBayesError("give either data files (- for standard input) or --text")
    if arguments.text and classifier.settings.options.input != TEXT:
        raise TallyBayesError("--text is for a model of text, but this one reads a table: give it a file")
    return arguments.text and [_piped_text(arguments) if text == "-" else text for text in arguments.text]


def _piped_text(arguments: argparse.Namespace) -> str:
    encoding = read_options(arguments).encoding or "utf-8"
    try:
        return sys.stdin.buffer.read().decode(encoding)
    except UnicodeError:
        from tallybayes.io.streams import undecodable

        raise undecodable("standard input", encoding) from None


@contextmanager
def unlabelled(
    classifier: Classifier, arguments: argparse.Namespace, keep: Sequence[str] = ()
) -> Iterator[tuple[Source, Callable[..., Iterator[tuple[Rows, dict[str, pa.Array]]]]]]:
    """The data, and `files.unlabelled_rows` ready to read it or a piece of it."""
    from tallybayes.classifier.files import reading, unlabelled_rows

    schema = reading(classifier, arguments.text_column)
    label = classifier.settings.label_column
    with open_data_for(schema, arguments, label, keep) as source:
        yield source, partial(unlabelled_rows, schema=schema, label=label, keep=keep)


def unlabelled_batches(
    classifier: Classifier, arguments: argparse.Namespace, keep: Sequence[str] = ()
) -> Iterator[tuple[Rows, dict[str, pa.Array]]]:
    with unlabelled(classifier, arguments, keep) as (source, read), console.Progress(source.size) as progress:
        yield from read(source, progress=progress.new_pass())


def named_class(classifier: Classifier, spelling: str | None) -> Label | None:
    """The class that the user means or, if there is none, the spelling itself."""
    if spelling is None or spelling in classifier.labels:
        return spelling
    from tallybayes.io.labels import Labels

    return Labels(classifier.labels).label(spelling)
