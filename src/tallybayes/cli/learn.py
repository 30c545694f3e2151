import argparse

from tallybayes.cli import arguments as shared
from tallybayes.cli import updating


def configure(parser: argparse.ArgumentParser) -> None:
    updating.add_arguments(parser)
    parser.add_argument("--no-retune", action="store_true", help="keep a blend's weights as they are")
    shared.example(parser, run, "learn reviews.model more.csv")


def run(arguments: argparse.Namespace) -> None:
    from tallybayes.wrappers import updates_of

    updating.update(
        arguments,
        "Learnt",
        lambda model, batches: updates_of(model).learn(model, batches, retune=not arguments.no_retune),
    )
