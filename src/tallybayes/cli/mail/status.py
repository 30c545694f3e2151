"""`mail status`."""

import argparse
from typing import Any

from tallybayes.cli.mail import options
from tallybayes.mail.verdicts import MIN_MESSAGES


def configure(commands: Any) -> None:
    parser = options.add_command(commands, run, "status", "show and verify the store", "--json")
    options.add_store(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    """Show where the store is, what it holds and whether it gives verdicts yet. Fails if it is damaged."""
    from tallybayes.mail import SpamFilter

    with SpamFilter(args.db) as spam_filter:
        status = spam_filter.status()
    if args.json:
        options.print_json(status._asdict())
        return
    print(f"store   {options.printable(status.path)}")
    print(f"ham     {status.ham:,}\nspam    {status.spam:,}\ntokens  {status.tokens:,}")
    print(f"ready   {'yes' if status.ready else f'no: it needs {MIN_MESSAGES} ham and {MIN_MESSAGES} spam'}")
