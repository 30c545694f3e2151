"""An explanation for people: in a terminal, and as HTML. Users' text stays text in both."""

import html
import re
from collections import Counter
from dataclasses import dataclass

from tallybayes.analysis.display import clipped, padded, printable, width_of
from tallybayes.data.examples import Label
from tallybayes.tokens import tokenizer
from tallybayes.tokens.characters import is_unspaced

FOR = "0,114,178"
AGAINST = "213,94,0"  # blue and vermilion, which colour-blind readers tell apart
_BAR_CELLS = 12
_SHOWN_CHARACTERS = 1200
_VALUE_WIDTH = 36


@dataclass(frozen=True)
class Explanation:
    """`prior + sum(contributions.values())` is `log_odds`: the log of p(label) / p(against)."""

    label: Label
    against: Label
    probability: float  # of `label`, among all classes
    prior: float  # with a blend's biases
    contributions: dict[str, float]  # largest first; positive ones speak for `label`
    values: dict[str, str]  # the row's cells, by column
    texts: dict[str, str]  # for each text column, what its contributions' names start with

    @property
    def log_odds(self) -> float:
        return self.prior + sum(self.contributions.values())

    def __str__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)


def leading(explanation: Explanation, top: int) -> list[tuple[str, str, float]]:
    """Name, value and amount of the largest contributions, then of the rest together, then of the prior."""
    items = [item for item in explanation.contributions.items() if item[1]]
    values = {name: value for name, value in explanation.values.items() if name not in explanation.texts}
    lines = [(name, values.get(name, ""), amount) for name, amount in items[:top]]
    if rest := items[top:]:
        lines.append((f"({len(rest)} more)", "", sum(amount for _, amount in rest)))
    return [*lines, ("(prior)", "", explanation.prior)]


def coloured_words(explanation: Explanation, column: str) -> list[tuple[str, float]]:
    """A text's start in pieces, each with its evidence from -1 to 1. An n-gram's is shared among its words."""
    text = explanation.values[column]
    prefix = explanation.texts[column]
    terms = [
        (name[len(prefix) :], amount)
        for name, amount in explanation.contributions.items()
        if name.startswith(prefix)
    ]
    terms = [(term, amount) for term, amount in terms if not term.startswith("(")]
    pieces = [
        piece
        for run in re.findall(
            r"\s+|\b[A-Za-z](?:\+\+?|#)|[!-/:-@\[-`{-~]|[^\s!-/:-@\[-`{-~]+", clipped(text, _SHOWN_CHARACTERS)
        )
        for piece in (
            run
            if not run.isascii() and any(is_unspaced(letter, tokenizer.LATEST_VERSION) for letter in run)
            else [run]
        )
    ]
    pieces = _with_latin_runs_joined(pieces)
    tokens = tokenizer.tokenize(
        tokenizer.Spans.of([text, *pieces, *(term for term, _ in terms)]), tokenizer.LATEST_VERSION
    )
    occurrences = Counter(tokens.words(0))
    evidence = dict[str, float]()
    for row, (_, amount) in enumerate(terms, 1 + len(pieces)):
        words = tokens.words(row)
        for word in words:
            evidence[word] = evidence.get(word, 0.0) + amount / len(words) / max(occurrences[word], 1)
    amounts = [sum(evidence.get(word, 0.0) for word in tokens.words(row + 1)) for row in range(len(pieces))]
    largest = max(map(abs, amounts), default=0.0) or 1.0
    return [(piece, amount / largest) for piece, amount in zip(pieces, amounts, strict=True)]


def headline(explanation: Explanation) -> str:
    label = explanation.label
    against = explanation.against
    return (
        f"{label} (p = {explanation.probability:.3f}) against {against}: log-odds {explanation.log_odds:+.2f}"
    )


def as_text(explanation: Explanation, top: int = 10, colour: bool = False) -> str:
    def painted(text: str, amount: float) -> str:
        if not colour or abs(amount) < 0.1:
            return text
        bold = "1;" if abs(amount) > 0.5 else ""
        return f"\x1b[{bold}38;5;{33 if amount > 0 else 202}m{text}\x1b[0m"

    lines = [printable(headline(explanation))]
    for column in explanation.texts:
        pieces = (
            coloured_words(explanation, column)
            if colour
            else [(clipped(explanation.values[column], _SHOWN_CHARACTERS), 0.0)]
        )
        lines.append("  " + "".join(painted(printable(piece), amount) for piece, amount in pieces))
    items = [
        (printable(clipped(f"{name} = {value}" if value else name, 2 * _VALUE_WIDTH)), amount)
        for name, value, amount in leading(explanation, top)
    ]
    width = max(width_of(name) for name, _ in items)
    largest = _largest([amount for _, amount in items])
    for name, amount in items:
        bar = "█" * round(_BAR_CELLS * min(abs(amount) / largest, 1))
        left, right = (bar, "") if amount < 0 else ("", bar)
        bars = painted(left.rjust(_BAR_CELLS), -1) + "│" + painted(right, 1)
        lines.append(f"  {padded(name, width)} {amount:+8.2f} {bars}")
    return "\n".join(lines)


def as_html(explanation: Explanation, top: int = 10) -> str:
    def tint(amount: float, strength: float) -> str:
        return f"background:rgba({FOR if amount > 0 else AGAINST},{strength:.2f})"

    def escaped(text: object) -> str:
        return html.escape(printable(text))

    parts = [f"<p><b>{escaped(headline(explanation))}</b></p>"]
    for column in explanation.texts:
        words = [
            f'<span style="{tint(amount, 0.55 * abs(amount))}">{escaped(piece)}</span>'
            if abs(amount) > 0.05
            else escaped(piece)
            for piece, amount in coloured_words(explanation, column)
        ]
        parts.append(f'<p dir="auto" style="overflow-wrap:anywhere">{"".join(words)}</p>')
    items = leading(explanation, top)
    largest = _largest([amount for *_, amount in items])
    parts.append("<table>")
    for name, value, amount in items:
        share = 50 * min(abs(amount) / largest, 1)
        style = (
            f"height:.8em;width:{share:.0f}%;margin-left:{50 - share * (amount < 0):.0f}%;{tint(amount, 1)}"
        )
        label = escaped(clipped(f"{name} = {value}" if value else name, 2 * _VALUE_WIDTH))
        parts.append(
            f'<tr><td style="text-align:left;overflow-wrap:anywhere">{label}</td>'
            f'<td style="text-align:right">{amount:+.2f}</td>'
            f'<td style="width:8em"><div style="{style}"></div></td></tr>'
        )
    return f'<div class="explanation tex2jax_ignore mathjax_ignore">{"".join(parts)}</table></div>'


def _largest(amounts: list[float]) -> float:
    return max((abs(amount) for amount in amounts if abs(amount) < float("inf")), default=0.0) or 1.0


def _with_latin_runs_joined(pieces: list[str]) -> list[str]:
    """Cutting Chinese by character also cut the Latin words that touch it."""
    joined: list[str] = []
    for piece in pieces:
        if joined and piece.isascii() and piece.isalnum() and joined[-1].isascii() and joined[-1].isalnum():
            joined[-1] += piece
        else:
            joined.append(piece)
    return joined
