import argparse

from tallybayes.cli import arguments as shared


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    shared.add_data(parser, or_text=True)
    shared.add_columns(parser, label=False)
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


def run(arguments: argparse.Namespace) -> None:
    from tallybayes.analysis.explain import as_plain, explain
    from tallybayes.analysis.explanation import as_text
    from tallybayes.classifier import storage
    from tallybayes.cli import console, inputs

    classifier = storage.load(arguments.model)
    texts = inputs.given_texts(classifier, arguments)
    batches = [texts] if texts else (rows for rows, _ in inputs.unlabelled_batches(classifier, arguments))
    first, second = (inputs.named_class(classifier, name) for name in (arguments.first, arguments.against))
    pieces = (rows[start : start + 100] for rows in batches for start in range(0, len(rows), 100))
    for number, found in enumerate(
        (each for rows in pieces for each in explain(classifier, rows, first, second)), 1
    ):
        if arguments.json:
            console.show_json({"row": number} | as_plain(found))
        else:
            print("\n" * (number > 1) + f"{number}. " + as_text(found, arguments.top, console.wants_colour()))
