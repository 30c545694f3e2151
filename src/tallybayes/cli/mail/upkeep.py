"""`mail backup`, `mail restore` and `mail expire`."""

import argparse

from tallybayes.cli.mail import options


def configure(commands: options.Commands) -> None:
    backing_up = options.add_command(
        commands, backup, "backup", "write a safe copy of the store", "backup.db"
    )
    restoring = options.add_command(
        commands, restore, "restore", "replace the store with a backup", "backup.db"
    )
    expiring = options.add_command(commands, expire, "expire", "forget the oldest messages", "--keep 5000")
    for parser in (backing_up, restoring):
        parser.add_argument("file", metavar="FILE", help="the backup")
    expiring.add_argument("--keep", type=int, metavar="N", help="keep this many of each class")
    expiring.add_argument(
        "--older-than", type=options.day_count, metavar="DAYS", help="forget only what arrived before then"
    )
    for parser in (backing_up, restoring, expiring):
        options.add_store(parser)
    options.add_json(expiring)


def backup(args: argparse.Namespace) -> None:
    """Write a verified copy of the store, even while others use it."""
    from tallybayes.mail import SpamFilter

    with SpamFilter(args.db) as spam_filter:
        spam_filter.backup(args.file)
    print(f"backed up to {options.printable(args.file)}")


def restore(args: argparse.Namespace) -> None:
    """Verify a backup, and put it in place of all that the store holds. The server may keep running."""
    from tallybayes.mail import SpamFilter

    with SpamFilter(args.db) as spam_filter:
        spam_filter.restore(args.file)
    print(f"restored from {options.printable(args.file)}")


def expire(args: argparse.Namespace) -> None:
    """Forget the oldest messages, by their day of arrival. The newest 10 of each class always stay."""
    from tallybayes.mail import SpamFilter

    with SpamFilter(args.db) as spam_filter:
        changes = spam_filter.expire(keep=args.keep, older_than=args.older_than)
    if args.json:
        options.print_json(changes._asdict())
    else:
        print(f"{changes.forgotten:,} forgotten")
