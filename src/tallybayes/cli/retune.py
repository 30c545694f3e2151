import argparse
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tallybayes.cli import arguments as shared
from tallybayes.cli import updating
from tallybayes.errors import TallyBayesError

if TYPE_CHECKING:
    from tallybayes.data.examples import Examples
    from tallybayes.wrappers import Model


def configure(parser: argparse.ArgumentParser) -> None:
    updating.add_arguments(parser)
    parser.add_argument("--held-out", action="store_true", help="DATA is rows that the model has not learnt")
    shared.example(parser, run, "retune reviews.model reviews.csv more.csv")


def run(arguments: argparse.Namespace) -> None:
    from tallybayes import wrappers
    from tallybayes.cli import describing
    from tallybayes.data.sample import draw_sample
    from tallybayes.tuning.tuner import retune

    def change(model: Model, batches: Iterator[Examples]) -> None:
        if model is not (classifier := wrappers.classifier_of(model)):
            raise TallyBayesError(
                f"a {wrappers.kind_of(model)} model retunes only as it learns: train it again"
            )
        retune(classifier, draw_sample(batches), not arguments.held_out)

    facts = updating.update(arguments, "Tuned on", change)
    if not arguments.json:
        describing.show_summary(facts, whole=False)
