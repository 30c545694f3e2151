import argparse

from tallybayes.cli import arguments as shared

_AT_ONCE = 50_000


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    parser.add_argument(
        "-n", "--rows", metavar="N", type=shared.positive, default=10, help="how many (default: 10)"
    )
    parser.add_argument("--class", dest="label", metavar="CLASS", help="of this class, and not by the priors")
    parser.add_argument(
        "--seed", metavar="N", type=int, default=0, help="another seed gives other rows (default: 0)"
    )
    shared.add_table_output(parser)
    shared.example(parser, run, "sample reviews.model -n 5 --class good")


def run(arguments: argparse.Namespace) -> None:
    import numpy as np

    from tallybayes.classifier import density, files, storage
    from tallybayes.cli import inputs
    from tallybayes.io.writers import open_writer

    shared.check_output(arguments.output, [arguments.model])
    classifier = storage.load(arguments.model)
    label = inputs.named_class(classifier, arguments.label)
    rng = np.random.default_rng(abs(arguments.seed))
    classifier.rescore(files.drawing_for_files(classifier.settings))
    sizes = (min(arguments.rows - done, _AT_ONCE) for done in range(0, arguments.rows, _AT_ONCE))
    draws = (density.draw(classifier, size, rng, label) for size in sizes)
    with open_writer(arguments.output, arguments.output_format) as writer:
        writer.write(
            files.labelled_table(classifier.settings, rows, labels.tolist()) for rows, labels in draws
        )
