"""What the commands that change a model in place share."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from tallybayes.cli import arguments as shared
from tallybayes.cli import wrapped

if TYPE_CHECKING:
    from tallybayes.analysis.results import ModelSummary
    from tallybayes.classifier.files import LabelledFiles
    from tallybayes.data.examples import Examples
    from tallybayes.wrappers import Model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    shared.add_encoder(parser)
    shared.add_data(parser)
    shared.add_columns(parser, weight=True)
    wrapped.add_arguments(parser)
    parser.add_argument("-o", "--output", metavar="MODEL", help="write here, and leave MODEL as it is")
    shared.add_json(parser)


def update(
    arguments: argparse.Namespace, verb: str, change: Callable[[Model, Iterator[Examples]], None]
) -> ModelSummary:
    """`change(model, batches)`, then save. Returns the model's summary."""
    from dataclasses import replace

    from tallybayes import wrappers
    from tallybayes.classifier.held_rows import RepeatCounter, naming_unheld
    from tallybayes.cli import console, describing, inputs

    output = arguments.output or arguments.model
    shared.check_model_output(output, arguments.data)
    with inputs.model_lock(output):
        model = wrapped.load(arguments.model, arguments)
        classifier = wrappers.classifier_of(model)
        classifier.settings.require_whole()
        before = set(classifier.labels)
        tuned_on = classifier.settings.tuned_on
        counter = RepeatCounter(wrappers.rows_of(model)) if verb == "Learnt" else None
        with (
            inputs.labelled_for(classifier, arguments) as data,
            naming_unheld(classifier, lambda: () if arguments.label_separator else _named(data)),
        ):
            change(model, data())
        repeats = counter.repeats() if counter else None
        if arguments.weight and arguments.weight not in classifier.settings.schema.kinds:
            column = classifier.settings.weight_column or arguments.weight
            classifier.settings = replace(classifier.settings, weight_column=column)
        wrappers.save(model, output, like=[arguments.model])
    facts = wrappers.summary(model)
    new = [str(label) for label in classifier.labels if label not in before]
    if arguments.json:
        console.show_json(
            facts
            | {
                "rows_read": data.rows,
                "unlabelled_rows": data.unlabelled,
                "new_classes": new,
                "repeated_rows": repeats,
            }
        )
    else:
        console.show(
            f"{verb} {console.counted(data.rows, 'row')}. {output} holds {describing.holding(facts)}."
            + (f" New: {', '.join(new[:10])}." if new else "")
            + held_already(repeats)
            + inputs.left_out(data.unlabelled)
        )
        if verb == "Learnt" and classifier.settings.tuned_on not in (tuned_on, 0.0):
            console.show("The blend was retuned.")
            describing.show_quality(facts)
    return facts


def held_already(repeats: int | None) -> str:
    from tallybayes.cli import console

    return f" It had {console.counted(repeats, 'row')} already, which now count again." if repeats else ""


def _named(data: LabelledFiles) -> Iterator[tuple[Examples, Callable[[int], str]]]:
    """Read the batches again, each with a way to name its rows."""
    for examples, locate in data.with_places():
        yield examples, partial(_place, locate)


def _place(locate: Callable[[int], tuple[int, str]], row: int) -> str:
    return locate(row)[1]
