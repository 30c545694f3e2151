"""`mail check`, `mail explain` and `mail tokens`."""

import argparse

from tallybayes.cli.mail import options


def configure(commands: options.Commands) -> None:
    checking = options.add_command(commands, check, "check", "print a verdict for each message", "~/Maildir")
    explaining = options.add_command(
        commands, explain, "explain", "show the tokens that decide a verdict", "message.eml"
    )
    explaining.add_argument("--top", type=int, default=15, metavar="N", help="tokens to show (default: 15)")
    for parser in (checking, explaining):
        options.add_sources(parser)
        options.add_filter(parser)
        options.add_json(parser)
    options.add_sources(
        options.add_command(commands, tokens, "tokens", "print a message's tokens", "message.eml")
    )


def check(args: argparse.Namespace) -> None:
    """Print a line for each message: spam, ham or unsure; p(spam); and its source, with tabs between."""
    from tallybayes.mail.bulk import extracting

    with (
        extracting(args.paths, gmail_label=args.gmail_label) as extracts,
        options.open_filter(args) as spam_filter,
    ):
        options.warn_unless_ready(spam_filter)
        for source, verdict in spam_filter.check_many(extracts):
            if args.json:
                options.print_json({"source": source, **verdict._asdict()})
            else:
                print(f"{verdict.label}\t{verdict.probability!r}\t{options.printable(source)}")


def explain(args: argparse.Namespace) -> None:
    """Show each message's strongest tokens, with what each adds to the log-odds of spam."""
    from tallybayes.mail import read_messages

    with options.open_filter(args) as spam_filter:
        options.warn_unless_ready(spam_filter)
        for message in read_messages(*args.paths, gmail_label=args.gmail_label):
            explanation = spam_filter.explain(message, args.top)
            if args.json:
                verdict, clues = explanation
                options.print_json({"source": message.source, **verdict._asdict(), "clues": dict(clues)})
            else:
                print(f"{options.printable(message.source)}\n{explanation}")


def tokens(args: argparse.Namespace) -> None:
    """Print all that the filter sees of a message, a token a line: its words, then its word pairs."""
    from tallybayes.mail import read_messages, tokens_of

    for message in read_messages(*args.paths, gmail_label=args.gmail_label):
        for token in tokens_of(message):
            print(token)
