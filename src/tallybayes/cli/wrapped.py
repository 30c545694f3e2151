"""How the commands choose between a classifier and the two kinds of model that wrap one."""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from tallybayes.errors import TallyBayesError

if TYPE_CHECKING:
    import pyarrow as pa

    from tallybayes.classifier.decisions import Decider, Rule
    from tallybayes.classifier.files import LabelledFiles
    from tallybayes.classifier.settings import Settings
    from tallybayes.data.schema import Schema
    from tallybayes.options import Options
    from tallybayes.wrappers import Model


def add_arguments(parser: argparse.ArgumentParser, trains: bool = False, label: bool = True) -> None:
    """Add --sequence and, for a command that reads a `label`, --label-separator."""
    sequence = "COLUMN names each row's sequence, whose rows are in order; '' for one sequence"
    separator = "a row has any number of labels: in a cell with MARK between them, a list, or a fastText line"
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "--sequence",
        metavar="COLUMN",
        help=sequence if trains else "a sequence model's column, if not that of training",
    )
    if label:
        group.add_argument(
            "--label-separator",
            metavar="MARK",
            type=_mark,
            help=separator if trains else "a multi-label model's mark, if not that of training",
        )


def _mark(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("expected what stands between labels, such as '|'")
    return text


def load(path: str, arguments: argparse.Namespace) -> Model:
    """Load a model of any kind. From then on, just the option of its kind is set in `arguments`."""
    from tallybayes import wrappers

    model: Any = wrappers.load(path, getattr(arguments, "encoder", None))
    kind = wrappers.kind_of(model)
    for name, option_kind, setting in (
        ("sequence", wrappers.SEQUENCE, "column"),
        ("label_separator", wrappers.MULTI_LABEL, "separator"),
    ):
        given = getattr(arguments, name, None)
        if given is not None and kind != option_kind:
            raise TallyBayesError(
                f"--{name.replace('_', '-')} is for a {option_kind} model, and {path} is not one"
            )
        setattr(
            arguments,
            name,
            getattr(model.settings, setting) if given is None and kind == option_kind else given,
        )
    check(arguments)
    return model


def check(arguments: argparse.Namespace) -> None:
    """Refuse the options that the kind of model does not take."""
    is_sequence = arguments.sequence is not None
    if getattr(arguments, "filter", False) and not is_sequence:
        raise TallyBayesError("--filter is for a sequence model")
    if not is_sequence and arguments.label_separator is None:
        return
    for name in ("scheduler", "report", "adapt_priors", "unlabelled", *(() if is_sequence else ("against",))):
        if getattr(arguments, name, None):
            kind = "sequence" if is_sequence else "multi-label"
            raise TallyBayesError(f"--{name.replace('_', '-')} is not for a {kind} model")


def file_reader(arguments: argparse.Namespace | None) -> Callable[..., LabelledFiles]:
    """Return the class that reads labelled files for the kind of model."""
    if arguments is not None and arguments.sequence is not None:
        from tallybayes.sequences.files import SequenceFiles

        return partial(SequenceFiles, arguments.sequence)
    if arguments is not None and arguments.label_separator is not None:
        from tallybayes.multilabel.files import SetFiles

        return partial(SetFiles, arguments.label_separator)
    from tallybayes.classifier.files import LabelledFiles

    return LabelledFiles


def fit(plan: Settings | Options, schema: Schema, data: Any, arguments: argparse.Namespace) -> Model:
    """Fit the kind of model that the options ask for, to what `file_reader` reads."""
    if arguments.sequence is not None:
        from tallybayes.sequences import training as sequences
        from tallybayes.sequences.model import ChainSettings

        return sequences.fit(plan, schema, ChainSettings(column=arguments.sequence), data, bounded=True)[0]
    if arguments.label_separator is not None:
        from tallybayes.multilabel import training as sets
        from tallybayes.multilabel.model import LabelSettings

        return sets.fit(plan, schema, LabelSettings(separator=arguments.label_separator), data, bounded=True)
    from tallybayes.tuning import fitting

    return fitting.fit_to_plan(plan, schema, fitting.LocalData(data), bounded=True)


def score_like(model: Any, like: Any) -> None:
    """Give a model that was only counted the settings that `like` has beside its classifier's."""
    from dataclasses import replace

    from tallybayes import wrappers

    if wrappers.kind_of(model) == wrappers.SEQUENCE:
        model.settings = replace(like.settings, column=model.settings.column)
    elif wrappers.kind_of(model) == wrappers.MULTI_LABEL:
        model.settings = replace(like.settings, separator=model.settings.separator, estimate=None)


def single_labels(cells: pa.Array, arguments: argparse.Namespace) -> pa.Array:
    """Return a sample of the label column with one label in each cell."""
    if arguments.label_separator is None:
        return cells
    from tallybayes.io.arrays import from_python
    from tallybayes.io.cells import as_text
    from tallybayes.io.label_lists import split_labels

    lists = [split_labels(cell or "", arguments.label_separator) for cell in as_text(cells).to_pylist()]
    return from_python([name for names in lists for name in names])


def hint_at_lists(labels: Sequence[object]) -> None:
    from tallybayes.cli import console
    from tallybayes.io.label_lists import list_hint

    if hint := list_hint(labels):
        console.note(f"warning: each row was given one class.{hint}")


def decider(model: Any, rule: Rule, arguments: argparse.Namespace) -> Decider:
    """Check a rule against a model of any kind."""
    if arguments.sequence is not None:
        from tallybayes.sequences.deciding import LiveDecider, SequenceDecider

        return (LiveDecider if arguments.lines or arguments.filter else SequenceDecider)(model, rule)
    if arguments.label_separator is not None:
        from tallybayes.io.writers import format_of
        from tallybayes.multilabel.deciding import SetDecider

        return SetDecider(model, rule, joins=format_of(arguments.output, arguments.output_format) == "csv")
    from tallybayes.classifier.decisions import Decider

    return Decider(model, rule)
