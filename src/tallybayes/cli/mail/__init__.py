"""`tallybayes mail`: the spam filter's commands."""

import argparse

from tallybayes.cli.mail import check, evaluate, filter, learn, serve, status, sync, upkeep
from tallybayes.cli.mail.options import CommandParser


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "example:\n  tallybayes mail learn --ham inbox.mbox\n  tallybayes mail check message.eml"
    commands = parser.add_subparsers(
        dest="mail_command", metavar="COMMAND", required=True, parser_class=CommandParser
    )
    for module in (sync, learn, check, filter, status, evaluate, serve, upkeep):
        module.configure(commands)
