import argparse
import os
from typing import TYPE_CHECKING

from tallybayes.cli import arguments as shared
from tallybayes.errors import TallyBayesError

if TYPE_CHECKING:
    from tallybayes.analysis.audit import LabelIssue
    from tallybayes.io.source import Source

_EVIDENCE_ITEMS = 5
_DEFAULT_TOP = 20
_FIELDS = ("row", "place", "label", "suggested", "p_label", "p_suggested", "evidence", "text")


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_data(parser)
    parser.add_argument(
        "--label", metavar="COLUMN", default="label", help="the column to check (default: label)"
    )
    parser.add_argument(
        "--top", metavar="N", type=shared.positive, help="list N rows (default: up to 20 doubted ones)"
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="write the list as .csv, .tsv, .jsonl or .parquet"
    )
    shared.add_keep(parser)
    shared.add_json(parser)
    shared.add_report(parser)
    shared.add_model_options(parser)
    shared.example(parser, run, "audit reviews.csv --label rating --top 50 -o doubts.csv")


def run(arguments: argparse.Namespace) -> None:
    from tallybayes.analysis.audit import audit
    from tallybayes.classifier import files
    from tallybayes.cli import console, inputs
    from tallybayes.report.findings import Findings
    from tallybayes.tuning import fitting

    _check_outputs(arguments)
    label = arguments.label
    given = shared.model_options(arguments)
    with inputs.open_data(arguments, label) as source:
        _kept(source, arguments.keep, {1})  # names a missing column before the long work
        options, schema = files.infer_plan(source, [label], given)
        with inputs.labelled(source, schema, label, list(given.get("priors", ()))) as data:
            classifier = fitting.fit_to_plan(options, schema, fitting.LocalData(data), bounded=True)
            inputs.require_classes(classifier.labels, label)
            findings = Findings(classifier) if arguments.report else None
            most = arguments.top or _DEFAULT_TOP
            found = audit(classifier, data.with_places(), most, findings.add if findings else None)
        kept = _kept(source, arguments.keep, {suspect.row for suspect in found.suspects})
    if not arguments.top:
        found = found._replace(
            suspects=[row for row in found.suspects if row.suggested_probability > row.label_probability]
        )
    records = [kept.get(suspect.row, {}) | _record(suspect) for suspect in found.suspects]
    if arguments.output:
        _write(records, [*arguments.keep, *_FIELDS], arguments.output)
    if findings:
        from tallybayes.report import page

        page.write_audit(
            arguments.report, page.Subject(arguments.data, label, data.unlabelled), findings, found
        )
    if arguments.json:
        console.show_json(
            {
                "rows": found.rows,
                "doubted": found.doubted,
                "unlabelled_rows": data.unlabelled,
                "suspects": records,
            }
        )
    elif arguments.output != "-":
        more = f" The worst {len(records):,} are listed; --top lists more."
        console.show(
            f"Another class is likelier for {found.doubted:,} of {console.counted(found.rows, 'row')},"
            f" each judged by all the others.{inputs.left_out(data.unlabelled)}"
            + (more if len(records) < found.doubted else "")
        )
        for record in [] if arguments.output else records:
            chances = [f"{record[name]} (p = {record[f'p_{name}']:.3f})" for name in ("label", "suggested")]
            cells = "".join(f", {name} {record[name]}" for name in arguments.keep)
            console.show("", f"{record['place']}{cells}: labelled {chances[0]}, suggested {chances[1]}")
            if record["text"]:
                console.show(f"  {record['text']}")
            console.show(f"  evidence: {record['evidence']}")


def _check_outputs(arguments: argparse.Namespace) -> None:
    read = [*arguments.data, arguments.vocabulary]
    output = arguments.output
    report = arguments.report
    shared.check_output(output, read)
    shared.check_report(report, read)
    if output and report and os.path.realpath(output) == os.path.realpath(report):
        raise TallyBayesError(f"--output and --report both name {report}: give each a file of its own")


def _kept(source: Source, names: list[str], rows: set[int]) -> dict[int, dict[str, object]]:
    """The named cells of these data rows, as text."""
    from tallybayes.io.cells import as_text

    if clashes := set(names) & set(_FIELDS):
        raise TallyBayesError(f"--keep {clashes.pop()} would have the same name as a column of the output")
    kept: dict[int, dict[str, object]] = {}
    for batch in source.batches({}, keep=names) if names else ():
        for row in rows.intersection(range(batch.first_row + 1, batch.first_row + len(batch.table) + 1)):
            at = row - batch.first_row - 1
            kept[row] = {name: as_text(column[at : at + 1])[0].as_py() for name, column in batch.kept.items()}
        if len(kept) == len(rows):
            break
    return kept


def _record(suspect: LabelIssue) -> dict[str, object]:
    from tallybayes.analysis.display import clipped
    from tallybayes.analysis.explanation import leading

    explanation = suspect.explanation
    items = [item for item in leading(explanation, _EVIDENCE_ITEMS) if not item[0].startswith("(")]
    return {
        "row": suspect.row,
        "place": suspect.place,
        "label": suspect.label,
        "suggested": suspect.suggested,
        "p_label": suspect.label_probability,
        "p_suggested": suspect.suggested_probability,
        "evidence": "; ".join(
            f"{name} = {value} {amount:+.1f}" if value else f"{name} {amount:+.1f}"
            for name, value, amount in items
        ),
        "text": " | ".join(clipped(explanation.values[column], 200) for column in explanation.texts),
    }


def _write(records: list[dict[str, object]], names: list[str], path: str) -> None:
    import pyarrow as pa

    from tallybayes.io.writers import open_writer

    with open_writer(path) as writer:
        writer.write([pa.table({name: [record[name] for record in records] for name in names})])
