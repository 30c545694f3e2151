"""`mail status`."""

import argparse

from tallybayes.cli.mail import options
from tallybayes.mail.verdicts import MIN_MESSAGES

_ADVICE = {
    "ham": "more ham would help most",
    "spam": "more spam would help most",
    "both": "more ham and more spam would help",
    None: "there is enough of both: keep correcting its mistakes",
}


def configure(commands: options.Commands) -> None:
    parser = options.add_command(commands, run, "status", "show and verify the store", "--json")
    options.add_filter(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    """Show where the store is, what it holds, and what to expect of it. Fails if it is damaged.

    The catch and the loss are those of the newest messages, each judged as if it had not been learnt.
    """
    with options.open_filter(args) as spam_filter:
        status = spam_filter.status()
        forecast = spam_filter.forecast()
    if args.json:
        options.print_json(status._asdict() | forecast._asdict())
        return
    print(f"store   {options.printable(status.path)}")
    print(f"ham     {status.ham:,}\nspam    {status.spam:,}\ntokens  {status.tokens:,}")
    print(f"ready   {'yes' if status.ready else f'no: it needs {MIN_MESSAGES} ham and {MIN_MESSAGES} spam'}")
    if forecast.caught is not None:
        print(f"catch   {forecast.caught:.1%} of spam, judging by {forecast.spam_judged:,}")
        print(f"loss    {forecast.lost:.2%} of ham, judging by {forecast.ham_judged:,}")
        print(f"unsure  {forecast.unsure:.1%} of ham")
    elif status.ready:
        print("catch   unknown: an older release learnt this mail, so learn some again or add more")
    print(f"feed    {_ADVICE[forecast.feed]}")
