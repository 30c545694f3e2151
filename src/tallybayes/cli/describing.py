"""A model's summary, for people."""

from tallybayes.analysis.results import EstimateSummary, ModelSummary, PartSummary
from tallybayes.cli import console, wrapped_summaries

_MOST_LISTED = 60
_WEAKEST_SHOWN = 3
_FEWEST_ROWS_TO_JUDGE = 10


def show_summary(summary: ModelSummary, whole: bool) -> None:
    """Show the columns and the estimate. With `whole`, show every part too, and cut no list short."""
    if summary["input"] != "text" or not whole or len(summary["columns"]) > 1:
        _show_columns(summary["columns"], None if whole else _MOST_LISTED)
    is_blend = summary["model"] == "auto"
    if whole:
        _show_parts(summary["parts"], is_blend, by_weight=is_blend and summary["input"] != "text")
    elif slots := max(part.get("hashed_slots", 0) for part in summary["parts"]):
        console.show("", f"Terms are hashed into {slots:,} slots, to bound memory.")
    if "sequence" in summary:
        wrapped_summaries.show_chain(summary["sequence"], whole)
    show_quality(summary)


def show_quality(summary: ModelSummary) -> None:
    """Show a blend's estimate, or say that it has none."""
    if "multi_label" in summary and (label_estimate := summary["multi_label"]["estimate"]):
        wrapped_summaries.show_label_estimate(label_estimate)
    elif summary["estimate"]:
        show_estimate(summary["estimate"], summary["classes"])
    elif summary["model"] == "auto":
        console.show(
            "", "No estimate of accuracy: the weights were not tuned on these rows, or they are too few."
        )


def _show_columns(kinds: dict[str, str], most: int | None) -> None:
    by_kind: dict[str, list[str]] = {}
    for name, kind in kinds.items():
        by_kind.setdefault("identifier (ignored)" if kind == "identifier" else kind, []).append(name)
    console.show("", "Columns")
    console.show_table([[f"  {kind}", listed(names, most)] for kind, names in by_kind.items()], left=2)


def _show_parts(parts: list[PartSummary], is_blend: bool, by_weight: bool) -> None:
    if by_weight:
        parts = sorted(parts, key=lambda part: -part["weight"])
    console.show("", "Blend, with each part's weight" if is_blend else "Parts")
    rows = [[f"  {part['name']}", f"{part['weight']:.2f}" if is_blend else "", _size(part)] for part in parts]
    console.show_table(rows, last_left=True)


def show_estimate(estimate: EstimateSummary, class_rows: dict[str, float]) -> None:
    baseline = estimate.get("baseline")
    against = "" if baseline is None else f" (always the commonest class: {baseline:.1%})"
    console.show(
        "",
        f"Estimated accuracy {estimate['accuracy']:.1%}{against}, log-loss {estimate['log_loss']:.3f},"
        f" from {estimate['rows']:,} left-out rows",
    )
    recalls = dict(estimate.get("recalls") or ())
    # A class of a row or two is always weak, so it is named only if no class is larger.
    fewest = min(_FEWEST_ROWS_TO_JUDGE, max(class_rows.values(), default=0))
    missed = sorted(
        (recall, -rows, str(label))
        for label, recall in recalls.items()
        if recall is not None and recall < 1 and (rows := class_rows.get(str(label), 0)) >= fewest
    )
    weakest = [f"{label} {recall:.1%} of {-rows:,.10g}" for recall, rows, label in missed[:_WEAKEST_SHOWN]]
    if weakest:
        console.show(f"Weakest classes, by recall: {', '.join(weakest)}")


def holding(summary: ModelSummary) -> str:
    if "multi_label" in summary:
        return f"{console.counted(summary['rows'], 'row')} with {console.counted(len(summary['classes']), 'label')}"
    labelled = (
        f"{console.counted(summary['rows'], 'row')} in {console.counted(len(summary['classes']), 'class')}"
    )
    unlabelled = sum(summary.get("unlabelled_classes", {}).values())
    return f"{labelled}, and {console.counted(unlabelled, 'unlabelled row')}" if unlabelled else labelled


def listed(names: list[str], most: int | None) -> str:
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most} more" if most and len(names) > most else shown


def _size(part: PartSummary) -> str:
    if "hashed_slots" in part:
        return f"hashed into {part['hashed_slots']:,} slots, to bound memory"
    return console.counted(part["terms"], "term") if "terms" in part else ""
