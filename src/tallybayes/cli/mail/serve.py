"""`mail serve`."""

import argparse
import os

from tallybayes.cli.mail import options
from tallybayes.errors import TallyBayesError

_DEFAULT_MAX_WORKERS = 4  # each may come to hold its own copy of the counts


def configure(commands: options.Commands) -> None:
    parser = options.add_command(
        commands, run, "serve", "answer spamc and Exim, as spamd does", "--socket /run/tallybayes/spamd.sock"
    )
    place = parser.add_mutually_exclusive_group()
    place.add_argument("--socket", metavar="PATH", help="listen on this unix socket")
    place.add_argument(
        "--listen", default="127.0.0.1:783", metavar="[IP:]PORT", help="listen on TCP (default: %(default)s)"
    )
    parser.add_argument(
        "--socket-mode",
        type=options.octal_mode,
        default="600",
        metavar="MODE",
        help="who may connect (default: 600)",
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
        type=options.positive_integer,
        default=64 << 20,
        metavar="N",
        help="of a message (default: 64 MiB)",
    )
    parser.add_argument(
        "--timeout",
        type=options.seconds,
        default=30,
        metavar="SECONDS",
        help="for a whole request (default: 30)",
    )
    parser.add_argument(
        "--workers",
        type=options.positive_integer,
        metavar="N",
        help="processes (default: one a core, up to 4)",
    )
    parser.add_argument(
        "--user-stores", metavar="FOLDER", help="keep a store here for each User that clients name"
    )
    parser.add_argument("--quiet", action="store_true", help="log no line for each verdict")
    options.add_filter(parser)


def run(args: argparse.Namespace) -> None:
    """Serve the spamd protocol until SIGTERM or Ctrl-C."""
    if not hasattr(os, "fork"):
        raise TallyBayesError("the server needs Linux, macOS or another Unix")
    from tallybayes.addresses import address_of
    from tallybayes.mail.listening import AllowList, tcp_listener, unix_listener
    from tallybayes.mail.server import Policy, serve
    from tallybayes.mail.users import Filters
    from tallybayes.parallel import thread_count

    allow_list = AllowList(args.allow)
    policy = Policy(allow_list, args.allow_tell, args.max_bytes, args.timeout, not args.quiet)
    listening = (
        unix_listener(args.socket, args.socket_mode) if args.socket else tcp_listener(args.listen, allow_list)
    )
    with options.open_filter(args) as spam_filter:
        options.warn_unless_ready(spam_filter)
        spam_filter.preload()
        with listening as listener:
            workers = args.workers or min(thread_count(), _DEFAULT_MAX_WORKERS)
            serve(
                listener,
                Filters(spam_filter, args.user_stores),
                policy,
                workers,
                lambda: options.warn(f"listening on {address_of(listener)}"),
            )
