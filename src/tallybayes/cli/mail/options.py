"""What the mail commands share: options, and the way that they read and report."""

import argparse
import functools
import os
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NoReturn, cast

from tallybayes.mail.verdicts import HAM_CUTOFF, MIN_MESSAGES, SPAM_CUTOFF

if TYPE_CHECKING:
    from tallybayes.mail import SpamFilter

Command = Callable[[argparse.Namespace], int | None]
type Commands = argparse._SubParsersAction[CommandParser]

SOURCES = "a message, mbox, Maildir or folder of messages; - is standard input"
_NUMBA_BLAS = "scipy.linalg.cython_blas"


class CommandParser(argparse.ArgumentParser):
    """Reports all its own usage errors, unknown options included, with a status that a command may set."""

    usage_status = 2

    def parse_known_args(self, *args: Any, **kwargs: Any) -> Any:
        namespace, unknown = super().parse_known_args(*args, **kwargs)
        if unknown:
            # Only the first, and no value, since that may be a password.
            self.error(f"unrecognized argument: {unknown[0].partition('=')[0]}")
        return namespace, unknown

    def error(self, message: str) -> NoReturn:
        self.exit(self.usage_status, f"{self.format_usage()}{self.prog}: error: {message}\n")


def add_command(commands: Commands, run: Command, name: str, summary: str, example: str) -> CommandParser:
    parser = commands.add_parser(
        name,
        help=summary,
        description=run.__doc__ and "\n".join(map(str.strip, run.__doc__.splitlines())),
        epilog=f"example:\n  tallybayes mail {name} {example}".rstrip(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(run=functools.partial(_run_lean, run))
    return parser


def _run_lean(run: Command, args: argparse.Namespace) -> int | None:
    """Run a command without the start-up costs that mail has no use for."""
    # Mail has no matrix products. BLAS would start threads, and Numba would load SciPy just to find it.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    modules = cast("dict[str, object]", sys.modules)
    hidden = modules.setdefault(_NUMBA_BLAS, None) is None
    try:
        return run(args)
    finally:
        if hidden:
            del modules[_NUMBA_BLAS]


def add_store(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--db",
        metavar="FILE",
        help="the store (default: $TALLYBAYES_MAIL_DB, or mail.db in your data folder)",
    )


def add_filter(parser: argparse.ArgumentParser) -> None:
    """The options that `open_filter` reads."""
    add_store(parser)
    for name, default, side in (("spam", SPAM_CUTOFF, "least"), ("ham", HAM_CUTOFF, "most")):
        parser.add_argument(
            f"--{name}-cutoff",
            type=float,
            default=default,
            metavar="P",
            help=f"{name} is a p(spam) of at {side} this (default: {default})",
        )


def add_sources(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", default=["-"], metavar="PATH", help=f"{SOURCES} (the default)")
    parser.add_argument("--gmail-label", metavar="LABEL", help="read only this label of a Takeout export")


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def open_filter(args: argparse.Namespace) -> SpamFilter:
    from tallybayes.mail import SpamFilter

    return SpamFilter(args.db, args.spam_cutoff, args.ham_cutoff)


def warn_unless_ready(spam_filter: SpamFilter) -> None:
    if not spam_filter.is_ready():
        warn(f"all mail is unsure until {spam_filter.path} holds {MIN_MESSAGES} ham and {MIN_MESSAGES} spam")


def warn(text: str) -> None:
    print(f"tallybayes: {printable(text)}", file=sys.stderr, flush=True)


def print_json(value: object, flush: bool = False) -> None:
    import json

    print(json.dumps(value), flush=flush)


def printable(text: str) -> str:
    """With tabs, line ends and terminal controls spelt out, since a file's name may hold any."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def with_progress[Item](messages: Iterable[Item]) -> Iterable[Item]:
    if not sys.stderr.isatty():
        return messages
    from tqdm import tqdm

    return tqdm(messages, unit=" messages", delay=1, leave=False)


# argparse names these functions in its errors: "invalid octal_mode value".
def octal_mode(text: str) -> int:
    if not 0 <= (mode := int(text, 8)) <= 0o777:
        raise ValueError(text)
    return mode


def positive_integer(text: str) -> int:
    if (number := int(text)) < 1:
        raise ValueError(text)
    return number


def day_count(text: str) -> int:
    if not 0 <= (number := int(text)) <= 100_000:
        raise ValueError(text)
    return number


def seconds(text: str) -> float:
    if not 0 < (number := float(text)) <= 86_400:
        raise ValueError(text)
    return number
