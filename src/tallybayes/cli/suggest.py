"""`suggest`."""

import argparse
from typing import TYPE_CHECKING

from tallybayes.cli import arguments as shared

if TYPE_CHECKING:
    from collections.abc import Iterable

    import numpy as np
    import pyarrow as pa


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    shared.add_data(parser)
    shared.add_encoder(parser)
    parser.add_argument("-n", type=shared.positive, default=20, help="how many rows (default: 20)")
    shared.add_table_output(parser)
    shared.add_columns(parser, label=False)
    shared.example(
        parser,
        run,
        "suggest router.model inbox.csv -n 20 -o to-label.csv",
    )


def run(arguments: argparse.Namespace) -> None:
    import pyarrow as pa

    from tallybayes import wrappers
    from tallybayes.analysis.suggest import suggest
    from tallybayes.classifier import storage
    from tallybayes.cli import console, inputs
    from tallybayes.embedding.memory import remembering
    from tallybayes.io.writers import open_writer

    shared.check_output(arguments.output, [arguments.model, *arguments.data])
    classifier = storage.load(arguments.model)
    wrappers.use_encoder(classifier, arguments.encoder)
    label = classifier.settings.label_column
    with (
        inputs.unlabelled(classifier, arguments) as (source, read),
        console.Progress(source.size) as progress,
    ):
        with remembering():
            batches = (rows for rows, _ in read(source, progress=progress.new_pass()))
            positions = suggest(classifier, batches, arguments.n)
        # The user's own cells are written, so that `learn` reads just what was judged.
        names = [name for name in source.columns if name != source.find(label)]
        cells = (kept for _, kept in read(source, keep=names, progress=progress.new_pass()))
        columns = {label: pa.nulls(len(positions), pa.string())} | _chosen(cells, names, positions)
    with open_writer(arguments.output, arguments.output_format) as writer:
        writer.write([pa.Table.from_arrays(list(columns.values()), names=list(columns))])
    if len(positions) < arguments.n:
        console.note(
            f"found only {console.counted(len(positions), 'row')}: the rest are empty, copies, or learnt"
        )
    console.note(
        f"fill in the column {label!r}, and give the file to learn. Rows left blank there are skipped"
    )


def _chosen(
    batches: Iterable[dict[str, pa.Array]], names: list[str], positions: np.ndarray
) -> dict[str, pa.Array]:
    """Return the cells of the rows at these positions, in that order."""
    import numpy as np
    import pyarrow as pa

    from tallybayes.io.arrays import from_numpy
    from tallybayes.io.cells import as_text, unpacked

    ordered = np.sort(positions)
    pieces: dict[str, list[pa.Array]] = {name: [] for name in names}
    start = 0
    for kept in batches:
        end = start + len(next(iter(kept.values())))
        rows = from_numpy(ordered[(start <= ordered) & (ordered < end)] - start)
        for name, cells in zip(names, kept.values(), strict=True):
            pieces[name].append(unpacked(cells).take(rows))
        start = end
    order = from_numpy(ordered.searchsorted(positions))
    for cells in pieces.values():
        if len({piece.type for piece in cells}) > 1:  # files may store one column differently
            cells[:] = map(as_text, cells)
    return {name: pa.concat_arrays(cells).take(order) for name, cells in pieces.items()}
