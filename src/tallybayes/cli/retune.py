import argparse

from tallybayes.cli import arguments as shared
from tallybayes.cli import updating


def configure(parser: argparse.ArgumentParser) -> None:
    updating.add_arguments(parser)
    parser.add_argument("--held-out", action="store_true", help="DATA is rows that the model has not learnt")
    shared.example(parser, run, "retune reviews.model reviews.csv more.csv")


def run(arguments: argparse.Namespace) -> None:
    from tallybayes.cli import describing
    from tallybayes.data.sample import draw_sample
    from tallybayes.tuning.tuner import retune

    facts = updating.update(
        arguments,
        "Tuned on",
        lambda classifier, batches: retune(classifier, draw_sample(batches), not arguments.held_out),
    )
    if not arguments.json:
        describing.show_summary(facts, whole=False)
