"""What the commands that change a model in place share."""

import argparse
from collections.abc import Callable
from typing import Any

from tallybayes.cli import arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    shared.add_data(parser)
    shared.add_columns(parser, weight=True)
    parser.add_argument("-o", "--output", metavar="MODEL", help="write here, and leave MODEL as it is")
    shared.add_json(parser)


def update(arguments: argparse.Namespace, verb: str, change: Callable[[Any, Any], None]) -> dict[str, Any]:
    """`change(classifier, batches)`, then save. Returns the model's summary."""
    from dataclasses import replace

    from tallybayes.analysis.summary import summary
    from tallybayes.classifier import storage
    from tallybayes.cli import console, describing, inputs

    output = arguments.output or arguments.model
    shared.check_model_output(output, arguments.data)
    with inputs.model_lock(output):
        classifier = storage.load(arguments.model)
        before = set(classifier.labels)
        tuned_on = classifier.settings.tuned_on
        with inputs.labelled_for(classifier, arguments) as data:
            change(classifier, data())
        if arguments.weight and arguments.weight not in classifier.settings.schema.kinds:
            column = classifier.settings.weight_column or arguments.weight
            classifier.settings = replace(classifier.settings, weight_column=column)
        storage.save(classifier, output, like=[arguments.model])
    facts = summary(classifier)
    new = [str(label) for label in classifier.labels if label not in before]
    if arguments.json:
        console.show_json(
            facts | {"rows_read": data.rows, "unlabelled_rows": data.unlabelled, "new_classes": new}
        )
    else:
        console.show(
            f"{verb} {console.counted(data.rows, 'row')}. {output} holds {describing.holding(facts)}."
            + f" New: {', '.join(new[:10])}." * bool(new)
            + inputs.left_out(data.unlabelled)
        )
        if verb == "Learnt" and classifier.settings.tuned_on not in (tuned_on, 0.0):
            console.show("The blend was retuned.")
            describing.show_estimate(facts["estimate"])
    return facts
