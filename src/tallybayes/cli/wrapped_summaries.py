"""What the commands print about a sequence model or a multi-label one."""

from tallybayes.analysis.results import ChainSummary, SetMeasures
from tallybayes.cli import console

_MOST_STATES_IN_MATRIX = 12
_SUCCESSORS_SHOWN = 3


def show_chain(facts: ChainSummary, whole: bool) -> None:
    """Show a sequence model's part of a summary. With `whole`, show the transitions too."""
    weight = facts["transition_weight"]
    effect = (
        f"Transitions have the weight {weight:.2f}."
        if weight
        else "Their order does not help, so is not used."
    )
    console.show("", f"The rows are {console.counted(facts['sequences'], 'sequence')}. {effect}")
    if not whole or not facts["starts"]:
        return
    lines = {"(start)": facts["starts"]} | {
        name: line | ({"(end)": facts["ends"][name]} if facts["ends"] else {})
        for name, line in facts["transitions"].items()
    }
    if len(facts["starts"]) <= _MOST_STATES_IN_MATRIX:
        heads = list(next(reversed(lines.values())))
        console.show("", "Transitions: from each class down, to each across")
        rows = [[f"  {name}", *(f"{share:.1%}" for share in line.values())] for name, line in lines.items()]
        console.show_table([["", *heads], *(row + [""] * (1 + len(heads) - len(row)) for row in rows)])
        return
    console.show("", "What most often follows each class (--json has all)")
    rows = []
    for name, line in lines.items():
        likeliest = sorted(line, key=line.__getitem__, reverse=True)[:_SUCCESSORS_SHOWN]
        rows.append([f"  {name}", ", ".join(f"{label} {line[label]:.1%}" for label in likeliest)])
    console.show_table(rows, left=2)


def show_label_estimate(estimate: dict[str, float]) -> None:
    console.show(
        "",
        f"Estimated micro-F1 {estimate['micro_f1']:.1%}, macro-F1 {estimate['macro_f1']:.1%},"
        f" from {estimate['rows']:,} left-out rows",
    )


def show_set_measures(result: SetMeasures) -> None:
    """Show the headline of a multi-label evaluation."""
    precisions = ", ".join(f"at {k} {share:.2%}" for k, share in result["precision_at_k"].items())
    console.show(
        f"Micro-F1 {result['micro_f1']:.2%} and macro-F1 {result['macro_f1']:.2%}"
        f" on {console.counted(result['rows'], 'row')}. Just the right labels: {result['exact_match']:.2%}.",
        f"Precision {precisions}.",
    )
