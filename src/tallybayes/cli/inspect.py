import argparse

from tallybayes.cli import arguments as shared


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    parser.add_argument(
        "--top", metavar="N", type=shared.positive, default=10, help="words for each class (default: 10)"
    )
    shared.add_json(parser)
    shared.example(parser, run, "inspect reviews.model")


def run(arguments: argparse.Namespace) -> None:
    from dataclasses import fields

    from tallybayes import wrappers
    from tallybayes.analysis.summary import telling_words
    from tallybayes.cli import console, describing, gaussians

    model = wrappers.load(arguments.model)
    classifier = wrappers.classifier_of(model)
    facts = wrappers.summary(model)
    words = telling_words(classifier, arguments.top)
    normals = gaussians.gaussians_of(classifier) if model is classifier else None
    options = classifier.settings.options
    given = {
        item.name: options.argument(item.name)
        for item in fields(options)[2:]
        if getattr(options, item.name) != item.default
    }
    if arguments.json:
        more = {"gaussians": normals.as_plain()} if normals else {}
        console.show_json({**facts, **more, "options": given, "telling_words": words})
        return
    console.show(
        f"Model {facts['model']}, for column {facts['label']!r}, holding {describing.holding(facts)}"
    )
    console.show(*(f"  {name} = {value!r:.100}" for name, value in given.items()), "", "Classes")
    console.show_table(
        [[f"  {label}", f"{rows:,.10g}"] for label, rows in facts["classes"].items()] or [["  none"]]
    )
    describing.show_summary(facts, whole=True)
    if normals:
        gaussians.show_gaussians(normals)
    for column, by_class in words.items():
        console.show("", f"Most telling words in {column!r}")
        console.show_table([[f"  {label}", " ".join(item)] for label, item in by_class.items()], left=2)
