"""`mail evaluate`."""

import argparse

from tallybayes.cli.mail import options

_LABELS = ("spam", "unsure", "ham")


def configure(commands: options.Commands) -> None:
    parser = options.add_command(
        commands, run, "evaluate", "report what would be caught and lost", "--ham Inbox.mbox --spam Junk.mbox"
    )
    for name in ("ham", "spam"):
        parser.add_argument(
            f"--{name}", nargs="+", action="extend", required=True, metavar="PATH", help=options.SOURCES
        )
        parser.add_argument(
            f"--{name}-gmail-label", metavar="LABEL", help=f"the {name} is this label of a Takeout export"
        )
    options.add_filter(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    """Judge your own ham and spam, each message by a filter that has not learnt it. The store is not changed.

    That filter knows what the store knows, and four fifths of the messages given.
    """
    from tallybayes.mail.bulk import extracting

    classes = []
    for paths, gmail_label in ((args.ham, args.ham_gmail_label), (args.spam, args.spam_gmail_label)):
        with extracting(paths, identify=True, gmail_label=gmail_label) as extracts:
            classes.append(list(options.with_progress(extracts)))
    with options.open_filter(args) as spam_filter:
        ham, spam = spam_filter.evaluate(*classes)
    table = {
        name: {label: sum(verdict.label == label for _, verdict in judged) for label in _LABELS}
        for name, judged in (("ham", ham), ("spam", spam))
    }
    lost = [source for source, verdict in ham if verdict.is_spam]
    if args.json:
        missed = [source for source, verdict in spam if not verdict.is_spam]
        options.print_json({**table, "lost": lost, "missed": missed})
        return
    print("judged as" + "".join(f"{label:>9}" for label in _LABELS))
    for name, row in table.items():
        print(f"your {name:<4}" + "".join(f"{count:>9,}" for count in row.values()))
    caught = table["spam"]["spam"]
    print(f"\nspam caught: {caught:,} of {len(spam):,} ({caught / len(spam):.1%})")
    print(f"ham lost: {len(lost):,} of {len(ham):,} ({len(lost) / len(ham):.2%})")
    for source in lost:
        print(f"  {options.printable(source)}")
