import argparse

from tallybayes.cli import arguments as shared
from tallybayes.cli.updating import held_already
from tallybayes.errors import TallyBayesError, TallyError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "models", metavar="MODEL", nargs="+", help="the one that was tuned on most rows gives the weights"
    )
    parser.add_argument("-o", "--output", metavar="MODEL", required=True, help="the file to write")
    shared.add_json(parser)
    shared.example(parser, run, "merge january.model february.model -o both.model")


def run(arguments: argparse.Namespace) -> None:
    from tallybayes import wrappers
    from tallybayes.classifier.held_rows import RepeatCounter
    from tallybayes.cli import console, describing, inputs
    from tallybayes.io.keys import label_key

    shared.check_model_output(arguments.output, [])
    with inputs.model_lock(arguments.output):
        merged = wrappers.load(arguments.models[0])
        repeats = 0
        for path in arguments.models[1:]:
            other = wrappers.load(path)
            ours = {label_key(label): label for label in merged.labels}
            try:
                for label in set(other.labels).difference(merged.labels):
                    if (known := ours.get(label_key(label))) is not None:
                        raise TallyError(
                            f"its class {label!r} is {known!r} in an earlier model: train it with --like"
                        )
                counter = RepeatCounter(wrappers.rows_of(merged))
                wrappers.merge_in(merged, other)
                repeats += counter.repeats() or 0
            except TallyBayesError as error:
                raise TallyError(f"{path}: {error}") from None
        wrappers.save(merged, arguments.output, like=arguments.models)
    facts = wrappers.summary(merged)
    if arguments.json:
        console.show_json(facts | {"repeated_rows": repeats})
    else:
        console.show(f"{arguments.output} holds {describing.holding(facts)}.{held_already(repeats)}")
