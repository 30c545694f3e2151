"""`predict`."""

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from tallybayes.cli import arguments as shared
from tallybayes.cli import deciding, wrapped
from tallybayes.errors import TallyBayesError

if TYPE_CHECKING:
    import pyarrow as pa

    from tallybayes.classifier.answers import Answers
    from tallybayes.classifier.decisions import Decider
    from tallybayes.data.rows import Rows
    from tallybayes.io.source import Source

    Kept = dict[str, pa.Array]
    Read = Callable[..., Iterator[tuple[Rows, Kept]]]

_MOST_SHARES_SHOWN = 10


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    shared.add_encoder(parser)
    shared.add_data(parser, or_text=True)
    parser.add_argument(
        "--lines",
        action="store_true",
        help="answer each line of standard input as it comes: a text, or a JSON row",
    )
    shared.add_table_output(parser)
    shared.add_columns(parser, label=False)
    wrapped.add_arguments(parser, label=False)
    parser.add_argument(
        "--filter", action="store_true", help="judge a row of a sequence by no later row, as --lines does"
    )
    shared.add_keep(parser)
    parser.add_argument(
        "--keep-all", action="store_true", help="write every column of DATA, and then the answers"
    )
    deciding.add_decisions(parser).add_argument(
        "--adapt-priors",
        action="store_true",
        help="estimate the classes' shares from these rows, and use those",
    )
    shared.add_scheduler(parser)
    shared.example(
        parser,
        run,
        "predict reviews.model new.csv --keep id -o rated.csv",
        "predict intents.model new.csv --keep-all --top 3 --max-error 0.05",
        'predict reviews.model --text "Cold, and late"',
    )


def run(arguments: argparse.Namespace) -> None:
    from tallybayes import wrappers
    from tallybayes.cli import inputs
    from tallybayes.io.writers import open_writer
    from tallybayes.parallel import on_this_thread

    _check(arguments)
    model = wrapped.load(arguments.model, arguments)
    classifier = wrappers.classifier_of(model)
    texts = None if arguments.lines else inputs.given_texts(classifier, arguments)
    decider = wrapped.decider(
        model, deciding.rule_of(arguments, partial(inputs.named_class, classifier)), arguments
    )
    with open_writer(arguments.output, arguments.output_format) as writer:
        if arguments.lines:
            with on_this_thread():  # threads would wait for more lines before writing an answer
                writer.write(_tables_of_lines(decider, arguments))
        elif texts:
            decider = _adapted(decider, [texts]) if arguments.adapt_priors else decider
            writer.write([_table(decider.answers(texts), _kept_texts(decider, texts, arguments), arguments)])
        elif arguments.sequence is not None:
            from tallybayes.cli.sequences import answered

            writer.write(_table(answers, kept, arguments) for answers, kept in answered(decider, arguments))
        else:
            writer.write(_tables_of_files(decider, arguments))


def _check(arguments: argparse.Namespace) -> None:
    shared.check_output(arguments.output, [arguments.model, *arguments.data])
    shared.check_scheduler(arguments)
    if arguments.keep and (arguments.text or arguments.lines):
        flag = "--lines" if arguments.lines else "--text"
        raise TallyBayesError(f"--keep copies columns of data files, and {flag} has none: try --keep-all")
    if arguments.lines and (arguments.text or arguments.data not in ([], ["-"])):
        raise TallyBayesError("--lines reads standard input: give no DATA or --text")
    if arguments.adapt_priors and arguments.lines:
        raise TallyBayesError(
            "--adapt-priors needs all of the rows first, and --lines can't wait: give --prior"
        )
    if arguments.adapt_priors and (arguments.prior or arguments.max_error is not None):
        raise TallyBayesError(
            f"give either --adapt-priors or {'--prior' if arguments.prior else '--max-error'}"
        )


def _adapted(decider: Decider, batches: Iterable[Rows]) -> Decider:
    """Return a decider with the class shares of these rows, and say what they are."""
    from tallybayes.classifier.decisions import Decider
    from tallybayes.classifier.shares import estimate_shares
    from tallybayes.cli import console

    shares = estimate_shares(decider.classifier, batches)
    largest = sorted(shares, key=shares.__getitem__, reverse=True)[:_MOST_SHARES_SHOWN]
    rest = f" and {len(shares) - len(largest):,} more" if len(shares) > len(largest) else ""
    console.note(f"estimated shares: {', '.join(f'{label} {shares[label]:.1%}' for label in largest)}{rest}")
    return Decider(decider.classifier, replace(decider.rule, priors=shares))


def _table(answers: Answers, kept: Kept, arguments: argparse.Namespace) -> pa.Table:
    import pyarrow as pa

    from tallybayes.classifier.answers import as_arrow

    columns = as_arrow(answers)
    if clashes := sorted(columns.keys() & kept.keys()):
        raise TallyBayesError(
            f"the kept column {clashes[0]!r} would have the same name as a column of the output"
        )
    columns = kept | columns if arguments.keep_all else columns | kept
    return pa.Table.from_arrays(list(columns.values()), names=list(columns))


def _kept_texts(decider: Decider, texts: list[str], arguments: argparse.Namespace) -> Kept:
    from tallybayes.io.arrays import from_python

    schema = decider.classifier.settings.schema
    name = schema.column_name(0) if schema.input == "text" else "line"
    return {name: from_python(texts)} if arguments.keep_all else {}


def _tables_of_lines(decider: Decider, arguments: argparse.Namespace) -> Iterator[pa.Table]:
    from tallybayes.cli.lines import answered_lines

    for answers, lines in answered_lines(decider, shared.read_options(arguments).encoding):
        yield _table(answers, _kept_texts(decider, lines, arguments), arguments)
        sys.stdout.flush()  # the writer asks for the next table only once it has written this one


def _tables_of_files(decider: Decider, arguments: argparse.Namespace) -> Iterator[pa.Table]:
    from tallybayes.cli import console, inputs

    with (
        inputs.unlabelled(decider.classifier, arguments, arguments.keep) as (source, read),
        console.Progress(source.size) as progress,
    ):
        if arguments.adapt_priors:
            decider = _adapted(decider, (rows for rows, _ in read(source, progress=progress.new_pass())))
        if arguments.keep_all:
            for name, columns in source.columns_of_later_files().items():
                raise TallyBayesError(
                    f"--keep-all would lose column {columns[0]!r} of {name}, which the first file lacks"
                )
            read = partial(read, keep=source.columns)
        if not arguments.scheduler:
            yield from _tables(decider, arguments, partial(read, progress=progress.new_pass()), source)
            return
        from tallybayes.distributed.cluster import connect

        with connect(arguments.scheduler, console.note) as cluster:
            yield from cluster.predictions(
                source, partial(_tables, decider, arguments, read), progress.new_pass()
            )


def _tables(
    decider: Decider, arguments: argparse.Namespace, read: Read, source: Source
) -> Iterator[pa.Table]:
    from tallybayes.parallel import map_in_order

    return map_in_order(lambda batch: _table(decider.answers(batch[0]), batch[1], arguments), read(source))
