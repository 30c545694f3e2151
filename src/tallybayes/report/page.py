"""The HTML reports of `evaluate`, `compare` and `audit`: one page each, which loads nothing."""

import os
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from tallybayes import __version__
from tallybayes.analysis import display
from tallybayes.analysis.audit import Audit
from tallybayes.analysis.explanation import as_html
from tallybayes.analysis.metrics import listed_classes
from tallybayes.analysis.results import Comparison
from tallybayes.analysis.summary import summary
from tallybayes.classifier.core import Classifier
from tallybayes.data.examples import Examples
from tallybayes.io.atomic import replacing
from tallybayes.report import boundaries, columns, comparisons, distributions, evidence, quality
from tallybayes.report.findings import Findings
from tallybayes.report.pictures import Picture, picture
from tallybayes.report.plane import has_plane

_WORDS = 8
_COLUMNS = 4
_TEXT_COLUMNS = 3
_CONFUSIONS = 5
_MOST_CLASSES = 200
_EVIDENCE_ITEMS = 6
_MOST_SUSPECTS = 100


class Subject(NamedTuple):
    """The data that a report is about."""

    paths: list[str]
    label: str  # the column
    unlabelled: int  # rows left out


def write_evaluation(path: str, subject: Subject, findings: Findings, model: str) -> None:
    parts = _performance(findings) | _what_it_learnt(findings)
    _write(path, "evaluate", subject, model_file=_short_name(model), **parts)


def write_comparison(path: str, subject: Subject, findings: Findings, result: Comparison) -> None:
    """`findings` are of the best generative model."""
    parts = _performance(findings) | _what_it_learnt(findings)
    accuracies, curves = (
        picture(draw, result) for draw in (comparisons.accuracies, comparisons.learning_curves)
    )
    _write(
        path, "compare", subject, comparison=result, accuracies=accuracies, learning_curves=curves, **parts
    )


def write_audit(path: str, subject: Subject, findings: Findings, found: Audit) -> None:
    parts = _performance(findings, down="Label", across="Likeliest class") | _what_it_learnt(findings)
    _write(path, "audit", subject, audit=found, suspects=found.suspects[:_MOST_SUSPECTS], **parts)


def _performance(findings: Findings, **axis_names: str) -> dict[str, object]:
    card = findings.card
    result = card.evaluation.result()
    rankings = card.rankings
    focus = None if card.focus is None else card.classes[card.focus]
    return {
        "result": result,
        "wrong_rows": sum(mistake["rows"] for mistake in result["mistakes"]),
        "listed_classes": listed_classes(result["classes"], _MOST_CLASSES),
        "confusions": result["mistakes"][:_CONFUSIONS],
        "confusion": picture(quality.confusion, card, **axis_names),
        "roc": rankings and picture(quality.roc, card),
        "precision_recall": rankings and picture(quality.precision_recall, card),
        "calibration": picture(quality.calibration, card),
        "focus": focus,
        "trade_offs": card.trade_offs() if focus in rankings else [],
        "mistakes": findings.mistakes,
    }


def _what_it_learnt(findings: Findings) -> dict[str, object]:
    classifier = findings.classifier
    words = []
    for column in evidence.text_columns(classifier)[:_TEXT_COLUMNS]:
        if any((by_class := evidence.words_of(classifier, column, _WORDS)).values()):
            # Many classes' words go in a table, which wraps on a phone as a picture can't.
            are_few = len(by_class) <= evidence.MOST_CLASSES_AS_BARS
            words.append((column, by_class, are_few and picture(evidence.telling_words, by_class)))
    sample = findings.sample.examples if findings.sample and len(classifier.labels) > 1 else None
    return {
        "model": summary(classifier),
        "words": words,
        "boundary": sample and has_plane(classifier) and picture(boundaries.boundary, classifier, sample),
        "distributions": _distributions(classifier, sample) if sample else [],
    }


def _distributions(classifier: Classifier, sample: Examples) -> list[Picture]:
    names = columns.most_telling(classifier, sample.rows, _COLUMNS)
    return [picture(distributions.distribution, classifier, sample, name) for name in names]


def _write(path: str, template: str, subject: Subject, **values: object) -> None:
    data = subject.paths
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tallybayes.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else display.printable(value),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": "{:,.10g}".format,
        "percent": lambda share: "–" if share is None else f"{share:.1%}",
        "chance": _chance,
        "explained": lambda explanation: Markup(as_html(explanation, _EVIDENCE_ITEMS)),
        "without_folders": lambda place: _without_folders(place, data),
    }
    more = f" and {len(data) - 1} more" if len(data) > 1 else ""
    page = environment.get_template(f"{template}.html").render(
        data_name=_short_name(data[0]) + more,
        subject=subject,
        version=__version__,
        **values,
    )
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))


def _chance(probability: float) -> str:
    return (
        "over 99.9%" if probability > 0.999 else "under 0.1%" if probability < 0.001 else f"{probability:.1%}"
    )


def _short_name(path: str) -> str:
    """A report is passed around, and its readers have no use for the writer's folders."""
    return "standard input" if path == "-" else os.path.basename(os.path.abspath(path))


def _without_folders(place: str, data: list[str]) -> str:
    """Files in different folders keep their paths, which may be all that tells them apart."""
    folder, *others = {os.path.dirname(path.rstrip(os.sep)) for path in data}
    return place if others else place.removeprefix(os.path.join(folder, ""))
