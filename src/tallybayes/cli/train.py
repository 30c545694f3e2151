import argparse
import os
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

from tallybayes.cli import arguments as shared
from tallybayes.cli import wrapped
from tallybayes.errors import TallyBayesError

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from tallybayes.classifier.core import Classifier
    from tallybayes.classifier.settings import Settings
    from tallybayes.data.examples import Label
    from tallybayes.data.rows import Rows
    from tallybayes.data.sample import Sample
    from tallybayes.data.schema import Schema
    from tallybayes.io.sampling import CellSample
    from tallybayes.io.source import Source
    from tallybayes.options import Options
    from tallybayes.wrappers import Model

_MOST_NAMED = 10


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
    parser.add_argument(
        "--unlabelled",
        metavar="DATA",
        action="append",
        help="rows without labels, which are learnt too if that proves to help; repeatable",
    )
    wrapped.add_arguments(parser, trains=True)
    shared.add_scheduler(parser)
    shared.add_json(parser)
    shared.add_model_options(parser)
    shared.example(parser, run, "train reviews.csv --label rating -o reviews.model")


def run(arguments: argparse.Namespace) -> None:
    from tallybayes import wrappers
    from tallybayes.cli import console, describing, heap, inputs

    output = arguments.output or _default_output(arguments.data)
    given = shared.model_options(arguments)
    shared.check_model_output(output, [*arguments.data, *(arguments.unlabelled or ()), arguments.vocabulary])
    shared.check_scheduler(arguments)
    wrapped.check(arguments)
    if arguments.unlabelled and arguments.scheduler:
        raise TallyBayesError("--unlabelled runs on this machine alone: leave out --scheduler")
    if arguments.like and given:
        raise TallyBayesError("--like takes every setting from that model, so no other can be given")
    heap.share_between_threads()
    model, unlabelled = _train_like(arguments) if arguments.like else _train(arguments, given)
    heap.release_unused()  # saving needs large arrays, which can't use the gaps that counting leaves
    with inputs.model_lock(output):
        wrappers.save(model, output)
    facts = wrappers.summary(model)
    if arguments.json:
        return console.show_json(facts | {"unlabelled_rows": unlabelled, "output": output})
    console.show(
        f"Trained {facts['model']} on {describing.holding(facts)}, into {output}.{inputs.left_out(unlabelled)}"
    )
    return None if arguments.like else describing.show_summary(facts, whole=False)


def _train(arguments: argparse.Namespace, given: dict[str, Any]) -> tuple[Model, int]:
    """Return a new model, and how many rows had no label."""
    from dataclasses import replace

    from tallybayes import wrappers
    from tallybayes.classifier import files
    from tallybayes.cli import inputs
    from tallybayes.io.keys import is_integer
    from tallybayes.io.notation import conventions_of

    label = arguments.label or "label"
    weight = arguments.weight or None
    fit = _fit_on_cluster if arguments.scheduler else _fit_here
    with inputs.open_data(arguments, label) as source:
        sample = source.sample(source.columns if source.find(label) else [label])
        plan, schema = files.infer_plan(
            source, [label, *filter(None, [weight, arguments.sequence])], given, sample
        )
        label_column = source.find(label) or label
        _warn_of_columns(source, schema, sample, label_column)
        priors = given.get("priors", {})
        trained = None
        if (
            numbers := files.whole_number_labels(
                wrapped.single_labels(sample.columns[label_column], arguments)
            )
        ) and all(map(is_integer, priors)):
            by_number = tuple(sorted((int(name), share) for name, share in priors.items()))
            with suppress(files.NotANumberError):  # a word that the sample missed makes them all strings
                numeric_plan = replace(plan, priors=by_number or None)
                trained = fit(arguments, source, numeric_plan, schema, label, numbers, weight)
        model, unlabelled = trained or fit(arguments, source, plan, schema, label, list(priors), weight)
        classifier = wrappers.classifier_of(model)
        if arguments.label_separator is None:
            inputs.require_classes(classifier.labels, label_column)
            wrapped.hint_at_lists(classifier.labels)
    schema = replace(cast(Any, classifier.settings.schema), conventions=conventions_of(source.notations))
    classifier.settings = replace(
        classifier.settings, schema=schema, label_column=label_column, weight_column=weight
    )
    return model, unlabelled


def _train_like(arguments: argparse.Namespace) -> tuple[Model, int]:
    from dataclasses import replace

    from tallybayes import wrappers
    from tallybayes.classifier import files
    from tallybayes.cli import inputs

    stored = wrapped.load(arguments.like, arguments)
    like = wrappers.classifier_of(stored)
    label = arguments.label or like.settings.label_column
    fit = _fit_on_cluster if arguments.scheduler else _fit_here
    with inputs.open_data_for(like.settings.schema, arguments, label) as source:
        weight = inputs.weight_column(like.settings, arguments, source)
        model, unlabelled = fit(
            arguments, source, like.settings.frozen(), files.reading(like), label, like.labels, weight
        )
    wrapped.score_like(model, stored)
    classifier = wrappers.classifier_of(model)
    classifier.settings = replace(
        classifier.settings, label_column=source.find(label) or label, weight_column=weight
    )
    return model, unlabelled


def _warn_of_columns(source: Source, schema: Schema, sample: CellSample, label: str) -> None:
    from tallybayes.analysis.giveaways import giveaways
    from tallybayes.cli import console, describing
    from tallybayes.data.table import TableSchema

    for file, names in source.columns_of_later_files().items():
        listed = describing.listed(list(map(repr, names)), _MOST_NAMED)
        console.note(f"warning: left out {listed} of {file}, which the first file lacks")
    for name in giveaways(schema, sample, label)[:_MOST_NAMED] if isinstance(schema, TableSchema) else ():
        console.note(
            f"warning: column {name!r} gives the label away. If new rows won't have it, leave it out with --ignore"
        )


def _fit_here(
    arguments: argparse.Namespace,
    source: Source,
    plan: Settings | Options,
    schema: Schema,
    label: str,
    known: Sequence[Label],
    weight: str | None,
) -> tuple[Model, int]:
    from tallybayes.cli import inputs
    from tallybayes.data.sample import draw_sample
    from tallybayes.embedding.memory import remembering

    with remembering():
        with inputs.labelled(source, schema, label, known, weight, arguments) as data:
            model = wrapped.fit(plan, schema, data, arguments)
            sample = draw_sample(data()) if arguments.unlabelled else None
        if sample:
            _learn_unlabelled(arguments, cast("Classifier", model), sample, label)
    return model, data.unlabelled


def _learn_unlabelled(
    arguments: argparse.Namespace, classifier: Classifier, sample: Sample, label: str
) -> None:
    from tallybayes.classifier.files import unlabelled_rows
    from tallybayes.cli import console, inputs
    from tallybayes.tuning.unlabelled import learn_unlabelled

    schema = classifier.settings.schema
    files = argparse.Namespace(**vars(arguments) | {"data": arguments.unlabelled})
    with inputs.open_data_for(schema, files, label) as source, console.Progress(source.size) as progress:

        def batches() -> Iterator[Rows]:
            return (rows for rows, _ in unlabelled_rows(source, schema, label, progress=progress.new_pass()))

        outcome = learn_unlabelled(classifier, sample, batches)
    console.note(str(outcome))


def _fit_on_cluster(
    arguments: argparse.Namespace,
    source: Source,
    plan: Settings | Options,
    schema: Schema,
    label: str,
    known: Sequence[Label],
    weight: str | None,
) -> tuple[Model, int]:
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
        reason = "" if data[0] == "-" else f": {name} exists already"
        raise TallyBayesError(f"name the model's file with -o{reason}")
    return name
