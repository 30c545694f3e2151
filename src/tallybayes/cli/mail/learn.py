"""`mail learn` and `mail forget`."""

import argparse
from typing import Any

from tallybayes.cli.mail import options


def configure(commands: Any) -> None:
    learning = options.add_command(
        commands, learn, "learn", "learn messages as spam or ham", "--spam Junk.mbox"
    )
    label = learning.add_mutually_exclusive_group(required=True)
    label.add_argument("--spam", action="store_true", help="the messages are spam")
    label.add_argument("--ham", action="store_true", help="the messages are good mail")
    forgetting = options.add_command(
        commands, forget, "forget", "undo the learning of messages", "mistake.eml"
    )
    for parser in (learning, forgetting):
        options.add_sources(parser)
        options.add_store(parser)
        options.add_json(parser)


def learn(args: argparse.Namespace) -> None:
    """Learn messages. A repeat does nothing, and the opposite label corrects."""
    _change(args, args.spam)


def forget(args: argparse.Namespace) -> None:
    """Remove messages from the store, as if they had never been learnt."""
    _change(args, None)


def _change(args: argparse.Namespace, spam: bool | None) -> None:
    from tallybayes.mail.bulk import extracting

    with extracting(args.paths, identify=True, gmail_label=args.gmail_label) as extracts:
        from tallybayes.mail import SpamFilter

        with SpamFilter(args.db) as spam_filter:
            messages = options.with_progress(extracts)
            changes = spam_filter.forget(messages) if spam is None else spam_filter.learn(messages, spam=spam)
    if args.json:
        options.print_json(changes._asdict())
    elif spam is None:
        print(f"{changes.forgotten:,} forgotten, {changes.unchanged:,} not in the store")
    else:
        print(
            f"{changes.learnt:,} learnt as {'spam' if spam else 'ham'},"
            f" {changes.corrected:,} corrected, {changes.unchanged:,} already known"
        )
