"""`mail sync`."""

import argparse
import os
import signal
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING

from tallybayes.cli.mail import options
from tallybayes.errors import TallyBayesError

if TYPE_CHECKING:
    from tallybayes.mail import SpamFilter
    from tallybayes.mail.sync.account import Account
    from tallybayes.mail.sync.imap import Secret

_PASSWORD_VARIABLE = "TALLYBAYES_IMAP_PASSWORD"
_TOKEN_VARIABLE = "TALLYBAYES_IMAP_TOKEN"
_DAYS = 3
_WATCH_SECONDS = 60


def configure(commands: options.Commands) -> None:
    parser = options.add_command(
        commands,
        run,
        "sync",
        "learn from an account's folders, and move its new spam to Junk",
        "imaps://ann@imap.example.org --password-command 'pass show mail' --dry-run",
    )
    # Or "--password SECRET" would be taken for --password-command, and run the secret.
    parser.allow_abbrev = False
    parser.add_argument("account", metavar="ACCOUNT", help="a Maildir, or imaps://USER@HOST[:PORT]")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--dry-run", action="store_true", help="say what would happen, and change nothing")
    mode.add_argument("--watch", action="store_true", help="keep going until SIGTERM or Ctrl-C")
    parser.add_argument(
        "--interval",
        type=options.seconds,
        default=_WATCH_SECONDS,
        metavar="SECONDS",
        help="the longest pause while watching (default: %(default)s)",
    )
    parser.add_argument(
        "--days",
        type=options.day_count,
        default=_DAYS,
        metavar="N",
        help="how old read mail must be to be learnt as ham (default: %(default)s)",
    )
    parser.add_argument("--no-move", action="store_true", help="only learn")
    parser.add_argument("--junk", metavar="FOLDER", help="the folder for spam (default: the account's own)")
    parser.add_argument(
        "--ham-folder",
        action="append",
        default=[],
        metavar="FOLDER",
        help="besides the inbox, learn ham only from these (default: all but Trash, Sent and the like)",
    )
    secret = parser.add_mutually_exclusive_group()
    secret.add_argument(
        "--password-command", metavar="COMMAND", help=f"prints the password (or set ${_PASSWORD_VARIABLE})"
    )
    secret.add_argument(
        "--token-command", metavar="COMMAND", help=f"prints an OAuth access token (or set ${_TOKEN_VARIABLE})"
    )
    parser.add_argument("--ca-file", metavar="FILE", help="trust these certificates, and not the system's")
    options.add_filter(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    """Learn Junk as spam, and mail that you have read and kept as ham; then move new spam to Junk.

    Moving a message into or out of Junk corrects the filter. Nothing is deleted or marked as read.
    """
    account = _open_account(args)
    with (
        closing(account),
        options.open_filter(args) as spam_filter,
        nullcontext() if args.dry_run else _only_sync(spam_filter.path, account.name),
    ):
        if args.watch:
            _watch(account, spam_filter, args)
        else:
            _round(account, spam_filter, args)
            if not args.dry_run:
                options.warn_unless_ready(spam_filter)


def _watch(account: Account, spam_filter: SpamFilter, args: argparse.Namespace) -> None:
    from tallybayes.mail.database import StoreBusyError
    from tallybayes.mail.sync.account import TemporaryError

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        while True:
            try:
                _round(account, spam_filter, args)
                account.wait(args.interval)
            except (TemporaryError, StoreBusyError) as error:
                options.warn(f"{error}; trying again in {args.interval:g} s")
                time.sleep(args.interval)


def _round(account: Account, spam_filter: SpamFilter, args: argparse.Namespace) -> None:
    from tallybayes.mail.sync.rounds import sync

    learnt, moved = ("would learn", "would move") if args.dry_run else ("learnt", "moved")

    def announce(subject: str) -> None:
        print(f"{moved} to Junk: {options.printable(subject)}", flush=True)

    outcome = sync(
        account, spam_filter, args.days, args.dry_run, not args.no_move, None if args.json else announce
    )
    if args.watch and not any(outcome):
        return
    if args.json:
        options.print_json(outcome._asdict(), flush=True)
    else:
        print(
            f"{learnt} {outcome.ham:,} ham and {outcome.spam:,} spam ({outcome.corrected:,} corrected),"
            f" {moved} {outcome.moved:,} to Junk",
            flush=True,
        )


def _open_account(args: argparse.Namespace) -> Account:
    if "://" not in args.account:
        from tallybayes.mail.sync.maildir import Maildir

        return Maildir(args.account, args.junk, args.ham_folder)
    from tallybayes.mail.sync.imap import Address, Imap

    return Imap(Address.parse(args.account), partial(_secret, args), args.junk, args.ham_folder, args.ca_file)


def _secret(args: argparse.Namespace) -> Secret:
    import subprocess

    from tallybayes.mail.sync.account import TemporaryError
    from tallybayes.mail.sync.imap import Secret

    if command := args.password_command or args.token_command:
        done = subprocess.run(command, shell=True, stdout=subprocess.PIPE)
        lines = done.stdout.decode(errors="replace").splitlines()
        if done.returncode or not lines or not lines[0]:
            option = "--password-command" if args.password_command else "--token-command"
            problem = f"exited with status {done.returncode}" if done.returncode else "printed nothing"
            raise TemporaryError(f"{option} {problem}")
        return Secret(lines[0], is_token=not args.password_command)
    for variable in (_PASSWORD_VARIABLE, _TOKEN_VARIABLE):
        if lines := os.environ.get(variable, "").splitlines():
            return Secret(lines[0], is_token=variable == _TOKEN_VARIABLE)
    raise TallyBayesError(
        f"give --password-command or --token-command, or set {_PASSWORD_VARIABLE} or {_TOKEN_VARIABLE}"
    )


@contextmanager
def _only_sync(store: str, account: str) -> Iterator[None]:
    """Keep out a second sync of this account, which could copy a message twice. The lock dies with us."""
    import zlib

    from filelock import FileLock, Timeout

    from tallybayes.mail.database import IN_MEMORY

    if store == IN_MEMORY:
        raise TallyBayesError("sync needs a store on disk, to remember what it has moved")
    os.makedirs(os.path.dirname(store), 0o700, exist_ok=True)
    lock = FileLock(f"{os.path.realpath(store)}.{zlib.crc32(os.fsencode(account)):08x}.lock", mode=0o600)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise TallyBayesError(f"{account}: another sync of this account is running") from None
    try:
        yield
    finally:
        lock.release()
