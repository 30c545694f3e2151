"""A model's summary, for people."""

from typing import Any

from tallybayes.cli import console

_MOST_LISTED = 12


def show_summary(summary: dict[str, Any], whole: bool) -> None:
    """Unless `whole`, long lists are cut short."""
    most = None if whole else _MOST_LISTED
    if summary["input"] != "text":
        console.show("", "Columns")
        by_kind: dict[str, list[str]] = {}
        for name, kind in summary["columns"].items():
            by_kind.setdefault(kind + " (ignored)" * (kind == "identifier"), []).append(name)
        console.show_table([[f"  {kind}", _listed(names, most)] for kind, names in by_kind.items()], left=2)
    parts = summary["parts"]
    is_blend = summary["model"] == "auto"
    if is_blend and summary["input"] != "text":
        parts = sorted((part for part in parts if whole or part["weight"]), key=lambda part: -part["weight"])
    if is_blend or whole or any("hashed_slots" in part for part in parts):
        console.show("", "Blend, with each part's weight" if is_blend else "Parts")
        console.show_table(
            [[f"  {part['name']}", f"{part['weight']:.2f}" * is_blend, _size(part)] for part in parts[:most]]
            + [[f"  and {len(parts) - _MOST_LISTED} more", "", ""]] * (len(parts[:most]) < len(parts)),
            last_left=True,
        )
    if estimate := summary["estimate"]:
        console.show(
            "",
            f"Estimated accuracy {estimate['accuracy']:.1%}, log-loss {estimate['log_loss']:.3f}"
            f" (leaving out each of {estimate['rows']:,} rows; near-repeats flatter it)",
        )
    elif is_blend:
        console.show(
            "", "The weights are defaults: there were too few rows to tune them or to estimate accuracy."
        )


def holding(summary: dict[str, Any]) -> str:
    return f"{console.counted(summary['rows'], 'row')} in {console.counted(len(summary['classes']), 'class')}"


def _listed(names: list[str], most: int | None) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - len(names[:most])} more" * (
        len(names[:most]) < len(names)
    )


def _size(part: dict[str, Any]) -> str:
    if "hashed_slots" in part:
        return f"hashed into {part['hashed_slots']:,} slots, to bound memory"
    return console.counted(part["terms"], "term") if "terms" in part else ""
