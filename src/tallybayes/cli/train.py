import argparse
import os
from typing import Any

from tallybayes.cli import arguments as shared
from tallybayes.errors import TallyBayesError


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_data(parser)
    parser.add_argument("--label", metavar="COLUMN", help="the column to predict (default: label)")
    parser.add_argument(
        "-o", "--output", metavar="MODEL", help="the file to write (default: DATA's name + .model)"
    )
    parser.add_argument("--weight", metavar="COLUMN", help="how many times each row counts")
    parser.add_argument(
        "--like", metavar="MODEL", help="take that model's settings, so that the two can merge"
    )
    shared.add_scheduler(parser)
    shared.add_json(parser)
    shared.add_model_options(parser)
    shared.example(parser, run, "train reviews.csv --label rating -o reviews.model")


def run(arguments: argparse.Namespace) -> None:
    from dataclasses import replace

    from tallybayes.analysis.summary import summary
    from tallybayes.classifier import files, storage
    from tallybayes.cli import console, describing, inputs
    from tallybayes.io.source import Source

    output = arguments.output or _default_output(arguments.data)
    given = shared.model_options(arguments)
    shared.check_model_output(output, [*arguments.data, arguments.vocabulary])
    shared.check_scheduler(arguments)
    like = storage.load(arguments.like) if arguments.like else None
    if like and given:
        raise TallyBayesError("--like takes every setting from that model, so no other can be given")
    label = arguments.label or (like.settings.label_column if like else "label")
    expected = files.expected_columns(like.settings.schema) if like else []
    with Source(arguments.data, shared.read_options(arguments), expected, label) as source:
        plan: Any
        if like:
            plan = like.settings
            schema = files.reading(like)
            known = like.labels
        else:
            plan, schema = files.outline_for(source, [label, *filter(None, [arguments.weight])], given)
            known = list(given.get("priors", ()))
        fit = _fit_on_cluster if arguments.scheduler else _fit_here
        classifier, unlabelled = fit(arguments, source, plan, schema, label, known)
        label = source.find(label) or label
    if not like:
        inputs.require_classes(classifier.labels, label)
    classifier.settings = replace(classifier.settings, label_column=label)
    with inputs.model_lock(output):
        storage.save(classifier, output)
    facts = summary(classifier)
    if arguments.json:
        return console.show_json(facts | {"unlabelled_rows": unlabelled, "output": output})
    console.show(
        f"Trained {facts['model']} on {describing.holding(facts)}, into {output}.{inputs.left_out(unlabelled)}"
    )
    return None if like else describing.show_summary(facts, whole=False)


def _fit_here(
    arguments: argparse.Namespace, source: Any, plan: Any, schema: Any, label: str, known: Any
) -> Any:
    from tallybayes.cli import inputs
    from tallybayes.tuning import fitting

    with inputs.labelled(source, schema, label, known, arguments.weight) as data:
        return fitting.fit_to_plan(plan, schema, fitting.LocalData(data), bounded=True), data.unlabelled


def _fit_on_cluster(
    arguments: argparse.Namespace, source: Any, plan: Any, schema: Any, label: str, known: Any
) -> Any:
    from tallybayes.cli import console, inputs
    from tallybayes.distributed.cluster import ClusterFiles, connect
    from tallybayes.tuning import fitting

    with connect(arguments.scheduler, console.note) as cluster, console.Progress(source.size) as progress:
        data = ClusterFiles(cluster, source, schema, label, known, arguments.weight, progress.new_pass)
        classifier = fitting.fit_to_plan(plan, schema, data, bounded=True)
    inputs.note_labels(data.labels)
    return classifier, data.unlabelled


def _default_output(data: list[str]) -> str:
    """In the working folder. Only a name that the user gave may replace a file."""
    name = os.path.basename(os.path.abspath(data[0])).lstrip(".").partition(".")[0] + ".model"
    if data[0] == "-" or os.path.exists(name):
        raise TallyBayesError("name the model's file with -o" + f": {name} exists already" * (data[0] != "-"))
    return name
