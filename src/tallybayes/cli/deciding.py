"""The options of `predict` and `serve` that say how to decide."""

import argparse
from typing import TYPE_CHECKING

from tallybayes.cli import arguments as shared
from tallybayes.errors import TallyBayesError

if TYPE_CHECKING:
    from collections.abc import Callable

    from tallybayes.classifier.decisions import Rule
    from tallybayes.data.examples import Label


def add_decisions(parser: argparse.ArgumentParser, title: str = "deciding") -> argparse._ArgumentGroup:
    """Add an option for each field of a `Rule`."""
    group = parser.add_argument_group(title)
    group.add_argument(
        "--top", metavar="K", type=shared.positive, help="give the K likeliest classes, not all"
    )
    group.add_argument(
        "--threshold",
        metavar="CLASS=P",
        action="append",
        type=_class_share,
        help="predict CLASS when, and only when, it reaches P; repeatable",
    )
    group.add_argument(
        "--min-probability", metavar="P", type=shared.probability, help="leave less sure rows undecided"
    )
    group.add_argument(
        "--max-error",
        metavar="RATE",
        type=shared.probability,
        help="leave so many rows undecided that the rest keep to this error rate, such as 0.05",
    )
    group.add_argument(
        "--flag-novel", action="store_true", help="mark the rows that are unlike any in training"
    )
    group.add_argument(
        "--novel-rate",
        type=shared.probability,
        metavar="RATE",
        help="flag about this share of ordinary rows (default: 0.01)",
    )
    group.add_argument(
        "--prior",
        metavar="CLASS=P",
        action="append",
        type=_class_share,
        help="a class's share among these rows; the other classes divide the rest; repeatable",
    )
    return group


def rule_of(arguments: argparse.Namespace, label_of: Callable[[str], Label | None] = str) -> Rule:
    """Return the rule that the options give. `label_of` finds the class that a name stands for."""
    from tallybayes.classifier.decisions import Rule

    def by_class(pairs: list[tuple[str, float]] | None, flag: str) -> dict[Label, float] | None:
        shares: dict[Label, float] = {}
        for name, share in pairs or ():
            label = name if (found := label_of(name)) is None else found
            if label in shares:
                raise TallyBayesError(f"{flag} is given twice for {name!r}")
            shares[label] = share
        return shares or None

    return Rule(
        top=arguments.top,
        threshold=by_class(arguments.threshold, "--threshold"),
        min_probability=arguments.min_probability,
        max_error=arguments.max_error,
        priors=by_class(arguments.prior, "--prior"),
        flag_novel=arguments.flag_novel or arguments.novel_rate is not None,
        novel_rate=Rule.novel_rate if arguments.novel_rate is None else arguments.novel_rate,
    )


def _class_share(text: str) -> tuple[str, float]:
    name, equals, share = text.rpartition("=")
    try:
        if equals:
            return name, shared.probability(share)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a class, = and a number from 0 to 1, not {text!r}")
