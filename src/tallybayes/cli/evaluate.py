import argparse
from collections.abc import Iterator
from typing import Any

from tallybayes.cli import arguments as shared

_MOST_CLASSES_IN_MATRIX = 30


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    shared.add_data(parser)
    shared.add_columns(parser)
    shared.add_json(parser)
    shared.add_report(parser)
    shared.example(parser, run, "evaluate reviews.model held-out.csv --report report.html")


def run(arguments: argparse.Namespace) -> None:
    from tallybayes.classifier import storage
    from tallybayes.cli import console, inputs

    shared.check_report(arguments.report, [arguments.model, *arguments.data])
    classifier = storage.load(arguments.model)
    with inputs.labelled_for(classifier, arguments) as data:
        evaluation = _report(classifier, data, arguments) if arguments.report else _measure(classifier, data)
    result = evaluation.result() | {"unlabelled_rows": data.unlabelled}
    if arguments.json:
        console.show_json(result)
    else:
        _show(result)


def _measure(classifier: Any, data: Any) -> Any:
    import numpy as np

    from tallybayes.analysis.metrics import Evaluation

    evaluation = Evaluation(classifier.labels)
    for examples, _, logs in _scored(classifier, data):
        evaluation.add(evaluation.truth(examples.labels, examples.codes), np.exp(logs))
    return evaluation


def _report(classifier: Any, data: Any, arguments: argparse.Namespace) -> Any:
    from tallybayes.report import page
    from tallybayes.report.findings import Findings

    findings = Findings(classifier)
    for examples, locate, logs in _scored(classifier, data):
        findings.add_from(classifier, examples, logs, locate)
    subject = page.Subject(
        arguments.data, arguments.label or classifier.settings.label_column, data.unlabelled
    )
    page.write_evaluation(arguments.report, subject, findings, arguments.model)
    return findings.card.evaluation


def _scored(classifier: Any, data: Any) -> Iterator[tuple[Any, Any, Any]]:
    """Each batch, with a way to locate its rows, and their log-probabilities."""
    from tallybayes.models import bayes
    from tallybayes.parallel import map_in_order

    return map_in_order(
        lambda batch: (*batch, classifier.predict_scores(batch[0].rows, bayes.Output.LOG_PROBABILITY)),
        data.with_places(),
    )


def _show(result: dict[str, Any]) -> None:
    from tallybayes.cli import console, inputs

    console.show(
        f"Accuracy {result['accuracy']:.2%} on {console.counted(result['rows'], 'row')}."
        f" Log-loss {result['log_loss']:.4f}, calibration error {result['calibration_error']:.4f}."
        + inputs.left_out(result["unlabelled_rows"])
    )
    if result["unknown_classes"]:
        console.show(
            f"The model has never seen {', '.join(map(repr, result['unknown_classes'][:10]))}, so gets those wrong."
        )
    console.show("")
    rows = [
        [
            label,
            *("-" if own[key] is None else f"{own[key]:.1%}" for key in ("precision", "recall")),
            f"{own['rows']:,}",
        ]
        for label, own in result["classes"].items()
    ]
    console.show_table([["class", "precision", "recall", "rows"], *rows])
    labels = list(result["classes"])
    matrix = result["confusion"]
    if len(labels) > _MOST_CLASSES_IN_MATRIX:
        mistakes = [
            (n, labels[i], labels[j])
            for i, row in enumerate(matrix)
            for j, n in enumerate(row)
            if n and i != j
        ]
        commonest = [
            [true, predicted, f"{n:,}"] for n, true, predicted in sorted(mistakes, reverse=True)[:20]
        ]
        console.show("", "The commonest mistakes (--json has the whole confusion matrix)")
        return console.show_table([["true", "predicted", "rows"], *commonest], left=2)
    numbered = sum(map(len, labels)) > 60
    heads = [str(at + 1) for at in range(len(labels))] if numbered else labels
    names = [f"{head:>2} {label}" for head, label in zip(heads, labels, strict=True)] if numbered else labels
    console.show("", "Confusion: true classes down, predicted across")
    return console.show_table(
        [["", *heads], *([name, *row] for name, row in zip(names, matrix, strict=True))]
    )
