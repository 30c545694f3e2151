import argparse
import os

from tallybayes.cli import arguments as shared


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    parser.add_argument("-o", "--output", metavar="SMALL", required=True, help="the file to write")
    parser.add_argument("--megabytes", metavar="N", type=float, help="the room for terms (default: 4)")
    shared.add_json(parser)
    shared.example(parser, run, "compact reviews.model -o small.model")


def run(arguments: argparse.Namespace) -> None:
    from tallybayes.classifier import compaction, storage
    from tallybayes.cli import console, inputs

    # The whole model is the only one that can learn, so it is never replaced.
    shared.check_model_output(arguments.output, [arguments.model])
    megabytes = compaction.MEGABYTES if arguments.megabytes is None else arguments.megabytes
    small = compaction.compact(storage.load(arguments.model), megabytes)
    with inputs.model_lock(arguments.output):
        storage.save(small, arguments.output)
    before = os.path.getsize(arguments.model)
    after = os.path.getsize(arguments.output)
    if arguments.json:
        console.show_json({"output": arguments.output, "bytes": after, "bytes_before": before})
    else:
        console.show(
            f"{arguments.output} takes {after / 1e6:.3g} MB, where {arguments.model} takes {before / 1e6:.3g} MB."
            " It predicts and explains, but can't learn."
        )
