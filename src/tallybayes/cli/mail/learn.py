"""`mail learn` and `mail forget`."""

import argparse
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from tallybayes.cli.mail import options

if TYPE_CHECKING:
    from tallybayes.mail.fields import Extract


def configure(commands: options.Commands) -> None:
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
            if spam is None:
                changes = spam_filter.forget(messages)
            else:
                changes = spam_filter.learn(_rightly_filed(messages, spam), spam=spam)
    if args.json:
        options.print_json(changes._asdict())
    elif spam is None:
        print(f"{changes.forgotten:,} forgotten, {changes.unchanged:,} not in the store")
    else:
        print(
            f"{changes.learnt:,} learnt as {'spam' if spam else 'ham'},"
            f" {changes.corrected:,} corrected, {changes.unchanged:,} already known"
        )


def _rightly_filed(messages: Iterable[Extract], spam: bool) -> Iterator[Extract]:
    """Leave out the messages whose folder says that they are not of this class, and say so."""
    from tallybayes.mail.spam_filter import is_misfiled

    skipped = 0
    for message in messages:
        if is_misfiled(message, spam):
            skipped += 1
        else:
            yield message
    if skipped:
        folders = "an inbox" if spam else "Junk or Trash"
        options.warn(f"left out {skipped:,} in {folders}: to learn those too, name their folder")
