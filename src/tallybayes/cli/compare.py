import argparse
from typing import TYPE_CHECKING

from tallybayes.cli import arguments as shared

if TYPE_CHECKING:
    from tallybayes.analysis.results import Comparison
    from tallybayes.comparison import ModelComparison


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_data(parser)
    parser.add_argument(
        "--label", metavar="COLUMN", default="label", help="the column to predict (default: label)"
    )
    parser.add_argument("--folds", metavar="K", type=shared.positive, default=5, help="(default: 5)")
    parser.add_argument(
        "--max-rows",
        metavar="N",
        type=shared.positive,
        default=20_000,
        help="use a seeded sample of more (default: 20,000)",
    )
    parser.add_argument(
        "--learning-curves",
        action="store_true",
        help="also train on smaller shares of each fold, as --report does",
    )
    shared.add_json(parser)
    shared.add_report(parser)
    shared.add_model_options(parser, kinds=False)
    shared.example(parser, run, "compare reviews.csv --label rating --learning-curves")


def run(arguments: argparse.Namespace) -> None:
    shared.check_report(arguments.report, arguments.data)

    from tallybayes import comparison
    from tallybayes.classifier import files
    from tallybayes.cli import console, inputs
    from tallybayes.report.reservoir import Reservoir

    label = arguments.label
    sample = Reservoir(arguments.max_rows)
    with inputs.open_data(arguments, label) as source:
        options, schema = files.infer_plan(source, [label], shared.model_options(arguments))
        with inputs.labelled(source, schema, label) as data:
            for batch, locate in data.with_places():
                sample.add(batch, locate if arguments.report else None)
    examples = sample.examples
    curves = arguments.learning_curves or bool(arguments.report)
    inputs.require_classes(examples.present, label)
    compared = comparison.ModelComparison(
        options, schema, examples, arguments.folds, curves, keep_models=bool(arguments.report)
    )
    with console.Progress(compared.steps, "run") as progress:
        result = compared.run(progress.new_pass()) | {
            "rows_read": data.rows,
            "unlabelled_rows": data.unlabelled,
        }
    if arguments.report:
        _report(compared, result, sample.places, arguments)
    if arguments.json:
        console.show_json(result)
    else:
        _show(result)


def _report(
    compared: ModelComparison,
    result: Comparison,
    places: list[tuple[int, str]],
    arguments: argparse.Namespace,
) -> None:
    from tallybayes.comparison import GENERATIVE
    from tallybayes.models import bayes
    from tallybayes.report import page
    from tallybayes.report.findings import Findings

    kind = next(model["name"] for model in result["models"] if model["family"] == GENERATIVE)
    findings = Findings(compared.fitted(kind, compared.examples))
    for (_, test), judge in zip(compared.splits, compared.fold_models(kind), strict=True):
        unseen = compared.examples.take(test)
        logs = judge.predict_scores(unseen.rows, bayes.Output.LOG_PROBABILITY)
        findings.add_from(judge, unseen, logs, [places[row] for row in test].__getitem__)
    subject = page.Subject(arguments.data, arguments.label, result["unlabelled_rows"])
    page.write_comparison(arguments.report, subject, findings, result)


def _show(result: Comparison) -> None:
    from tallybayes.cli import console, inputs

    sampled = f", a sample of {result['rows_read']:,}" if result["rows"] < result["rows_read"] else ""
    console.show(
        f"{result['folds']}-fold cross-validation on {console.counted(result['rows'], 'row')}{sampled}."
        + inputs.left_out(result["unlabelled_rows"]),
        "",
    )
    rows = [
        [
            model["name"],
            model["family"],
            f"{model['accuracy']:.2%}",
            "-" if model["log_loss"] is None else f"{model['log_loss']:.3f}",
            f"{model['seconds']:.2f}",
        ]
        for model in result["models"]
    ]
    console.show_table([["model", "family", "accuracy", "log-loss", "seconds"], *rows], left=2)
    if result["curve_rows"]:
        console.show("", "Accuracy by training rows")
        curves = [
            [model["name"], *(f"{accuracy:.1%}" for accuracy in model["curve"])] for model in result["models"]
        ]
        console.show_table([["", *(f"{size:,}" for size in result["curve_rows"])], *curves])
    console.show("", result["verdict"])
