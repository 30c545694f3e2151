import argparse

from tallybayes.cli import arguments as shared
from tallybayes.cli import updating


def configure(parser: argparse.ArgumentParser) -> None:
    updating.add_arguments(parser)
    shared.example(parser, run, "forget reviews.model mistakes.csv")


def run(arguments: argparse.Namespace) -> None:
    from tallybayes.wrappers import updates_of

    updating.update(arguments, "Forgot", lambda model, batches: updates_of(model).forget(model, batches))
