import argparse
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from tallybayes.cli import arguments as shared
from tallybayes.errors import TallyBayesError


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    shared.add_data(parser, or_text=True)
    shared.add_table_output(parser)
    shared.add_columns(parser, label=False)
    shared.add_keep(parser)
    parser.add_argument(
        "--min-probability", metavar="P", type=shared.probability, help="leave less sure rows undecided"
    )
    parser.add_argument(
        "--flag-novel", action="store_true", help="mark the rows that are unlike any in training"
    )
    shared.add_scheduler(parser)
    shared.example(
        parser,
        run,
        "predict reviews.model new.csv --keep id -o rated.csv",
        'predict reviews.model --text "Cold, and late"',
    )


def run(arguments: argparse.Namespace) -> None:
    from tallybayes.classifier import novelty, storage
    from tallybayes.cli import inputs
    from tallybayes.io.writers import open_writer

    shared.check_output(arguments.output, [arguments.model, *arguments.data])
    shared.check_scheduler(arguments)
    classifier = storage.load(arguments.model)
    texts = inputs.given_texts(classifier, arguments)
    if texts and arguments.keep:
        raise TallyBayesError("--keep copies columns of data files, and --text has none")
    job = classifier, arguments, novelty.cutoff(classifier) if arguments.flag_novel else None
    with open_writer(arguments.output, arguments.output_format) as writer:
        tables: Iterable[Any]
        if texts:
            tables = [_table(job, (texts, {}))]
        else:
            tables = (
                _on_cluster(job)
                if arguments.scheduler
                else _tables(job, inputs.unlabelled_batches(classifier, arguments, arguments.keep))
            )
        writer.write(tables)


def _table(job: Any, batch: tuple[Any, dict[str, Any]]) -> Any:
    import pyarrow as pa

    from tallybayes.classifier.files import predictions

    (classifier, arguments, cutoff) = job
    (rows, kept) = batch
    columns = predictions(classifier, rows, arguments.min_probability, cutoff)
    if clashes := columns.keys() & kept.keys():
        raise TallyBayesError(f"--keep {clashes.pop()} would have the same name as a column of the output")
    return pa.Table.from_arrays([*columns.values(), *kept.values()], names=[*columns, *kept])


def _tables(job: Any, batches: Iterable[Any]) -> Iterator[Any]:
    from tallybayes.parallel import map_in_order

    return map_in_order(partial(_table, job), batches)


def _tables_of_piece(job: Any, read: Any, source: Any) -> Iterator[Any]:
    return _tables(job, read(source))


def _on_cluster(job: Any) -> Iterator[Any]:
    from tallybayes.cli import console, inputs
    from tallybayes.distributed.cluster import connect

    classifier, arguments, _ = job
    with (
        inputs.unlabelled(classifier, arguments, arguments.keep) as (source, read),
        connect(arguments.scheduler, console.note) as cluster,
        console.Progress(source.size) as progress,
    ):
        yield from cluster.predictions(source, partial(_tables_of_piece, job, read), progress.new_pass())
