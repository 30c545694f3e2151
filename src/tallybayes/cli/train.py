import argparse
import os
from typing import Any, cast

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
    from tallybayes.io.notation import conventions_of

    output = arguments.output or _default_output(arguments.data)
    given = shared.model_options(arguments)
    shared.check_model_output(output, [*arguments.data, arguments.vocabulary])
    shared.check_scheduler(arguments)
    like = storage.load(arguments.like) if arguments.like else None
    if like and given:
        raise TallyBayesError("--like takes every setting from that model, so no other can be given")
    label = arguments.label or (like.settings.label_column if like else "label")
    opened = (
        inputs.open_data_for(like.settings.schema, arguments, label)
        if like
        else inputs.open_data(arguments, label)
    )
    with opened as source:
        for name, columns in () if like else source.columns_of_later_files().items():
            console.note(
                f"left out {', '.join(map(repr, columns[:10]))} of {name}: the first file has no such column"
            )
        plan: Any
        if like:
            plan = like.settings
            schema = files.reading(like)
            known = like.labels
            weight = inputs.weight_column(like.settings, arguments, source)
        else:
            weight = arguments.weight or None
            plan, schema = files.infer_plan(source, [label, *filter(None, [weight])], given)
            known = list(given.get("priors", ()))
        fit = _fit_on_cluster if arguments.scheduler else _fit_here
        classifier, unlabelled = fit(arguments, source, plan, schema, label, known, weight)
        settings = replace(
            classifier.settings, label_column=source.find(label) or label, weight_column=weight
        )
        if not like:
            inputs.require_classes(classifier.labels, settings.label_column)
            schema = replace(cast(Any, settings.schema), conventions=conventions_of(source.notations))
            settings = replace(settings, schema=schema)
    classifier.settings = settings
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
    arguments: argparse.Namespace,
    source: Any,
    plan: Any,
    schema: Any,
    label: str,
    known: Any,
    weight: str | None,
) -> Any:
    from tallybayes.cli import inputs
    from tallybayes.tuning import fitting

    with inputs.labelled(source, schema, label, known, weight) as data:
        return fitting.fit_to_plan(plan, schema, fitting.LocalData(data), bounded=True), data.unlabelled


def _fit_on_cluster(
    arguments: argparse.Namespace,
    source: Any,
    plan: Any,
    schema: Any,
    label: str,
    known: Any,
    weight: str | None,
) -> Any:
    from tallybayes.cli import console, inputs
    from tallybayes.distributed.cluster import ClusterFiles, connect
    from tallybayes.tuning import fitting

    with connect(arguments.scheduler, console.note) as cluster, console.Progress(source.size) as progress:
        data = ClusterFiles(cluster, source, schema, label, known, weight, progress.new_pass)
        classifier = fitting.fit_to_plan(plan, schema, data, bounded=True)
    inputs.note_labels(data.labels)
    return classifier, data.unlabelled


def _default_output(data: list[str]) -> str:
    """In the working folder. Only a name that the user gave may replace a file."""
    name = os.path.basename(os.path.abspath(data[0])).lstrip(".").partition(".")[0] + ".model"
    if data[0] == "-" or os.path.exists(name):
        raise TallyBayesError("name the model's file with -o" + f": {name} exists already" * (data[0] != "-"))
    return name
