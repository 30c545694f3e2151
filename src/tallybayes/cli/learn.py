import argparse

from tallybayes.cli import arguments as shared
from tallybayes.cli import updating


def configure(parser: argparse.ArgumentParser) -> None:
    updating.add_arguments(parser)
    shared.example(parser, run, "learn reviews.model more.csv")


def run(arguments: argparse.Namespace) -> None:
    updating.update(arguments, "Learnt", lambda classifier, batches: classifier.learn(batches))
