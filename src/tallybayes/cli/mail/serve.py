"""`mail serve`."""

import argparse
import os
from typing import Any

from tallybayes.cli.mail import options
from tallybayes.errors import TallyBayesError

_DEFAULT_MAX_WORKERS = 4  # each may come to hold its own copy of the counts


def configure(commands: Any) -> None:
    parser = options.add_command(
        commands, run, "serve", "answer spamc and Exim, as spamd does", "--socket /run/tallybayes/spamd.sock"
    )
    place = parser.add_mutually_exclusive_group()
    place.add_argument("--socket", metavar="PATH", help="listen on this unix socket")
    place.add_argument(
        "--listen", default="127.0.0.1:783", metavar="[IP:]PORT", help="listen on TCP (default: %(default)s)"
    )
    parser.add_argument(
        "--socket-mode", type=octal_mode, default="600", metavar="MODE", help="who may connect (default: 600)"
    )
    parser.add_argument(
        "--allow",
        action="append",
        default=[],
        metavar="NETWORK",
        help="serve these addresses besides loopback",
    )
    parser.add_argument("--allow-tell", action="store_true", help="let every client learn and forget")
    parser.add_argument(
        "--max-bytes",
        type=positive_integer,
        default=64 << 20,
        metavar="N",
        help="of a message (default: 64 MiB)",
    )
    parser.add_argument(
        "--timeout", type=seconds, default=30, metavar="SECONDS", help="for a whole request (default: 30)"
    )
    parser.add_argument(
        "--workers", type=positive_integer, metavar="N", help="processes (default: one a core, up to 4)"
    )
    options.add_filter(parser)


def run(args: argparse.Namespace) -> None:
    """Serve the spamd protocol until SIGTERM or Ctrl-C."""
    if not hasattr(os, "fork"):
        raise TallyBayesError("the server needs Linux, macOS or another Unix")
    from tallybayes.mail.listening import Guests, address_of, tcp_listener, unix_listener
    from tallybayes.mail.server import Policy, serve
    from tallybayes.parallel import thread_count

    guests = Guests(args.allow)
    policy = Policy(guests, args.allow_tell, args.max_bytes, args.timeout)
    listening = (
        unix_listener(args.socket, args.socket_mode) if args.socket else tcp_listener(args.listen, guests)
    )
    with options.open_filter(args) as spam_filter:
        options.warn_unless_ready(spam_filter)
        spam_filter.preload()
        with listening as listener:
            workers = args.workers or min(thread_count(), _DEFAULT_MAX_WORKERS)
            serve(
                listener,
                spam_filter,
                policy,
                workers,
                lambda: options.warn(f"listening on {address_of(listener)}"),
            )


# argparse names these functions in its errors: "invalid octal_mode value".
def octal_mode(text: str) -> int:
    if not 0 <= (mode := int(text, 8)) <= 0o777:
        raise ValueError(text)
    return mode


def positive_integer(text: str) -> int:
    if (number := int(text)) < 1:
        raise ValueError(text)
    return number


def seconds(text: str) -> float:
    if not 0 < (number := float(text)) <= 86_400:
        raise ValueError(text)
    return number
