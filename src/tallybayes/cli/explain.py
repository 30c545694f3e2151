import argparse
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tallybayes.cli import arguments as shared
from tallybayes.cli import wrapped

if TYPE_CHECKING:
    from tallybayes.analysis.explanation import Explanation
    from tallybayes.data.examples import Label


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    shared.add_encoder(parser)
    shared.add_data(parser, or_text=True)
    shared.add_columns(parser, label=False)
    wrapped.add_arguments(parser, label=False)
    parser.add_argument(
        "--for", dest="first", metavar="CLASS", help="the class to argue for (default: the likeliest)"
    )
    parser.add_argument(
        "--against", metavar="CLASS", help="the class to argue against (default: the next likeliest)"
    )
    parser.add_argument(
        "--top", metavar="N", type=shared.positive, default=10, help="items for each row (default: 10)"
    )
    parser.add_argument("--json", action="store_true", help="print every item, a line of JSON for each row")
    shared.example(
        parser, run, 'explain reviews.model --text "Cold, and late"', "explain tickets.model new.csv"
    )


def _explained(
    model: Any, arguments: argparse.Namespace, first: Label | None, second: Label | None
) -> Iterator[Explanation]:
    from tallybayes import wrappers
    from tallybayes.analysis.explain import explain
    from tallybayes.cli import inputs

    if arguments.sequence is not None:
        from tallybayes.cli.sequences import explained

        yield from explained(model, arguments, first, second)
        return
    classifier = wrappers.classifier_of(model)
    texts = inputs.given_texts(classifier, arguments)
    for rows in [texts] if texts else (rows for rows, _ in inputs.unlabelled_batches(classifier, arguments)):
        for start in range(0, len(rows), 100):
            some = rows[start : start + 100]
            yield from (
                explain(model, some, first, second) if model is classifier else model.explain(some, first)
            )


def run(arguments: argparse.Namespace) -> None:
    from tallybayes import wrappers
    from tallybayes.analysis.explain import as_plain
    from tallybayes.analysis.explanation import as_text
    from tallybayes.cli import console, inputs

    model = wrapped.load(arguments.model, arguments)
    classifier = wrappers.classifier_of(model)
    first, second = (inputs.named_class(classifier, name) for name in (arguments.first, arguments.against))
    for number, found in enumerate(_explained(model, arguments, first, second), 1):
        if arguments.json:
            console.show_json({"row": number} | as_plain(found))
        else:
            if number > 1:
                print()
            print(f"{number}. " + as_text(found, arguments.top, console.wants_colour()))
