import argparse
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from tallybayes.cli import arguments as shared
from tallybayes.cli import wrapped

if TYPE_CHECKING:
    import numpy as np

    from tallybayes.analysis.metrics import Evaluation
    from tallybayes.analysis.results import ClassMeasures, Measures, Mistake, SetMeasures
    from tallybayes.classifier.core import Classifier
    from tallybayes.classifier.files import LabelledFiles
    from tallybayes.data.examples import Examples

_MOST_CLASSES_IN_MATRIX = 30
_MOST_CLASSES_LISTED = 200
_MOST_MISTAKES = 20
_NAME_WIDTH = 60
Locate = Callable[[int], tuple[int, str]]  # from a position in a batch, to the row's number and place


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    shared.add_encoder(parser)
    shared.add_data(parser)
    shared.add_columns(parser)
    wrapped.add_arguments(parser)
    shared.add_json(parser)
    shared.add_report(parser)
    shared.example(parser, run, "evaluate reviews.model held-out.csv --report report.html")


def run(arguments: argparse.Namespace) -> None:
    from tallybayes import wrappers
    from tallybayes.cli import console, inputs, wrapped_summaries

    shared.check_report(arguments.report, [arguments.model, *arguments.data])
    model = wrapped.load(arguments.model, arguments)
    classifier = wrappers.classifier_of(model)
    with inputs.labelled_for(classifier, arguments) as data:
        if model is not classifier:
            result = _measure_wrapped(model, data, arguments)
        elif arguments.report:
            result = _report(classifier, data, arguments).result()
        else:
            result = _measure(classifier, data).result()
    if arguments.json:
        console.show_json({**result, "unlabelled_rows": data.unlabelled})
    elif "micro_f1" in result:
        wrapped_summaries.show_set_measures(result)
        show_classes(result["classes"])
    else:
        _show(result, data.unlabelled)


def _measure_wrapped(model: Any, data: Any, arguments: argparse.Namespace) -> Measures | SetMeasures:
    from tallybayes.cli.sequences import measured
    from tallybayes.multilabel.evaluation import SetEvaluation

    return SetEvaluation(model).of(data()) if arguments.sequence is None else measured(model, data).result()


def _measure(classifier: Classifier, data: LabelledFiles) -> Evaluation:
    from tallybayes.analysis.metrics import Evaluation

    evaluation = Evaluation(classifier.labels, classifier.class_weights)
    for examples, _, logs in _scored(classifier, data):
        evaluation.add_logs(evaluation.truth(examples.labels, examples.codes), logs)
    return evaluation


def _report(classifier: Classifier, data: LabelledFiles, arguments: argparse.Namespace) -> Evaluation:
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


def _scored(classifier: Classifier, data: LabelledFiles) -> Iterator[tuple[Examples, Locate, np.ndarray]]:
    """Yield each chunk of examples, a way to locate its rows, and their log-probabilities."""
    from tallybayes.models import bayes
    from tallybayes.parallel import map_in_order

    # A whole batch's rows × classes may not fit in memory.
    chunks = (
        (examples.cut(rows), _starting_at(rows.start, locate))
        for examples, locate in data.with_places()
        for rows in classifier.slices(examples.rows)
    )
    return map_in_order(
        lambda chunk: (*chunk, classifier.predict_scores(chunk[0].rows, bayes.Output.LOG_PROBABILITY)), chunks
    )


def _starting_at(start: int, locate: Locate) -> Locate:
    return lambda row: locate(start + row)


def _show(result: Measures, unlabelled: int) -> None:
    from tallybayes.cli import console, inputs

    console.show(
        f"Accuracy {result['accuracy']:.2%} on {console.counted(result['rows'], 'row')}."
        f" Log-loss {result['log_loss']:.4f}, calibration error {result['calibration_error']:.4f}."
        + inputs.left_out(unlabelled),
        f"Always answering {result['majority_class']!r} would get {result['majority_accuracy']:.2%}.",
        _other_measures(result),
    )
    if result["unknown_classes"]:
        console.show(
            f"The model has never seen {', '.join(map(repr, result['unknown_classes'][:10]))}, so gets those wrong."
        )
    show_classes(result["classes"])
    if result["confusion"] is None or len(result["classes"]) > _MOST_CLASSES_IN_MATRIX:
        _show_mistakes(result["mistakes"])
    else:
        _show_confusion(list(result["classes"]), result["confusion"])
    _show_coverage(result["coverage"])


def _other_measures(result: Measures) -> str:
    measures = [f"Macro-F1 {result['macro_f1']:.2%}"]
    if result["top_3_accuracy"] is not None:
        measures.append(f"top-3 accuracy {result['top_3_accuracy']:.2%}")
    of_class = [] if result["f1"] is None else [f"F1 {result['f1']:.2%}"]
    if result["auc"] is not None:
        of_class += [f"AUC {result['auc']:.4f}", f"average precision {result['average_precision']:.4f}"]
    subject = (
        "Averaged over classes" if result["positive_class"] is None else f"For {result['positive_class']!r}"
    )
    return ", ".join(measures) + (f". {subject}: {', '.join(of_class)}." if of_class else ".")


def show_classes(classes: dict[str, ClassMeasures]) -> None:
    """Print each class's precision, recall and F1: of many classes, the weakest first."""
    from tallybayes.analysis.display import clipped
    from tallybayes.analysis.metrics import listed_classes
    from tallybayes.cli import console

    listed = listed_classes(classes, _MOST_CLASSES_LISTED)
    console.show("")
    if list(listed) != list(classes):
        cut = f": {len(listed):,} of {len(classes):,} (--json has all)" if len(listed) < len(classes) else ""
        console.show(f"Weakest classes first{cut}")
    rows = [["class", "precision", "recall", "F1", "rows"]]
    for label, measures in listed.items():
        shares = [measures["precision"], measures["recall"], measures["f1"]]
        percentages = ["-" if share is None else f"{share:.1%}" for share in shares]
        rows.append([clipped(label, _NAME_WIDTH), *percentages, f"{measures['rows']:,}"])
    console.show_table(rows)


def _show_mistakes(mistakes: list[Mistake]) -> None:
    from tallybayes.cli import console

    if mistakes:
        rows = [[each["true"], each["predicted"], f"{each['rows']:,}"] for each in mistakes[:_MOST_MISTAKES]]
        console.show("", "The commonest mistakes (--json has all)")
        console.show_table([["true", "predicted", "rows"], *rows], left=2)


def _show_confusion(labels: list[str], matrix: list[list[int]]) -> None:
    from tallybayes.cli import console

    numbered = sum(map(len, labels)) > _NAME_WIDTH
    heads = [str(at + 1) for at in range(len(labels))] if numbered else labels
    names = [f"{head:>2} {label}" for head, label in zip(heads, labels, strict=True)] if numbered else labels
    console.show("", "Confusion: true classes down, predicted across")
    console.show_table([["", *heads], *([name, *row] for name, row in zip(names, matrix, strict=True))])


def _show_coverage(points: list[dict[str, float]]) -> None:
    from tallybayes.cli import console

    rows = [
        [f"{point['coverage']:.1%}", f"{point['error']:.2%}", _rounded_down(point["min_probability"])]
        for point in points
    ]
    console.show("", "Answering only the surest rows")
    console.show_table([["answered", "error", "--min-probability"], *rows], left=0)


def _rounded_down(probability: float) -> str:
    """Write a probability with three digits of its distance from 1, never rounding it up."""
    digits = 2 - math.floor(math.log10(1 - probability)) if probability > 0 else 2
    return f"{probability:.17f}"[: 2 + min(digits, 12)]
