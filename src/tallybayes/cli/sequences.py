"""What the commands do with a sequence model, whose rows can't be answered one by one."""

import argparse
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from tallybayes.analysis.explanation import Explanation
from tallybayes.analysis.metrics import Evaluation
from tallybayes.classifier.answers import Answers
from tallybayes.classifier.decisions import Decider
from tallybayes.cli import console, inputs
from tallybayes.data.examples import Label
from tallybayes.data.rows import Rows, concatenate
from tallybayes.sequences.deciding import SequenceDecider
from tallybayes.sequences.model import SequenceModel
from tallybayes.sequences.steps import Order, with_whole_sequences

if TYPE_CHECKING:  # these load Arrow, which a lone text doesn't need
    import pyarrow as pa

    from tallybayes.sequences.files import SequenceFiles

    Kept = dict[str, pa.Array]


def answered(decider: Decider, arguments: argparse.Namespace) -> Iterator[tuple[Answers, Kept]]:
    """Yield the answers to the data's rows, in order, with their kept columns."""
    decider = cast(SequenceDecider, decider)
    model = decider.model
    keep = None if arguments.keep_all else arguments.keep
    scored = (
        ((model.row_scores(rows), starts, kept), starts)
        for rows, starts, kept in _read(model, arguments, keep)
    )
    if arguments.filter:
        previous = None
        for (scores, starts, kept), _ in scored:
            answers, previous = decider.filtered(scores, starts, None if starts[0] else previous)
            yield answers, kept
        return
    for pieces in with_whole_sequences(scored):
        scores, starts = (
            np.concatenate([cast(Any, batch)[at][rows] for batch, rows in pieces]) for at in (0, 1)
        )
        logs = model.log_marginals(scores, starts)
        path = model.best_path(scores, starts)
        done = 0
        for (_, batch_starts, kept), rows in pieces:
            some = slice(done, done := done + len(batch_starts[rows]))
            yield (
                decider.from_path(path[some], logs[some]),
                {name: cells[rows] for name, cells in kept.items()},
            )


def explained(
    model: SequenceModel, arguments: argparse.Namespace, label: Label | None, against: Label | None
) -> Iterator[Explanation]:
    """Yield an explanation of each row of the data, or of the texts as one sequence."""
    if texts := inputs.given_texts(model.classifier, arguments):
        yield from model.explain(texts, np.arange(len(texts)) == 0, label, against)
        return
    for pieces in with_whole_sequences((batch, batch[1]) for batch in _read(model, arguments)):
        rows = concatenate([batch[0][some] for batch, some in pieces])
        yield from model.explain(
            rows, np.concatenate([batch[1][some] for batch, some in pieces]), label, against
        )


def measured(model: SequenceModel, data: SequenceFiles) -> Evaluation:
    """Measure the best paths and the marginals. Rows without a label take part, but are not counted."""
    evaluation = Evaluation(model.labels, model.classifier.class_weights)

    def scored() -> Iterator[tuple[tuple[np.ndarray, ...], np.ndarray]]:
        for steps in data():
            truth = np.full(len(steps.starts), -1)
            truth[steps.counted] = evaluation.truth(
                steps.examples.labels, steps.examples.codes[steps.counted]
            )
            yield (model.row_scores(steps.examples.rows), steps.starts, truth), steps.starts

    for pieces in with_whole_sequences(scored()):
        scores, starts, truth = (
            np.concatenate([batch[at][rows] for batch, rows in pieces]) for at in range(3)
        )
        if (known := truth >= 0).any():
            logs = model.log_marginals(scores, starts)
            evaluation.add_logs(truth[known], logs[known], model.best_path(scores, starts)[known])
    return evaluation


def _read(
    model: SequenceModel, arguments: argparse.Namespace, keep: Sequence[str] | None = ()
) -> Iterator[tuple[Rows, np.ndarray, Kept]]:
    """Yield batches of rows, whether each starts a sequence, and the columns to `keep`: all, for None."""
    from tallybayes.sequences.files import starts_in

    named = [arguments.sequence] if arguments.sequence else []
    order = Order()
    done = 0
    with (
        inputs.unlabelled(model.classifier, arguments, [*(keep or ()), *named]) as (source, read),
        console.Progress(source.size) as progress,
    ):
        keep = source.columns if keep is None else keep
        batches: Any = read(source, keep=[*keep, *named], others=named, progress=progress.new_pass())
        for rows, kept in batches:
            place = lambda row, first=done + 1: f"data row {first + row:,} of {source.name}"  # noqa: E731
            starts = starts_in(kept.get(arguments.sequence) if named else None, len(rows), order, place)
            done += len(rows)
            yield rows, starts, {name: kept[name] for name in keep}
