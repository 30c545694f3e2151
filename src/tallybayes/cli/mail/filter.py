"""`mail filter`: the whole message comes out, or the status asks for delivery to be retried."""

import argparse
import os
import signal
from contextlib import suppress

from tallybayes.cli.mail import options
from tallybayes.mail.verdicts import NO_OPINION, Verdict

EX_TEMPFAIL = 75
_STDIN, _STDOUT, _STDERR = range(3)


def configure(commands: options.Commands) -> None:
    parser = options.add_command(
        commands, run, "filter", "copy a message, adding X-Spam-* headers", "< message.eml > judged.eml"
    )
    parser.usage_status = EX_TEMPFAIL  # a slip in a delivery recipe must not bounce mail
    options.add_filter(parser)


def run(args: argparse.Namespace) -> int:
    """Copy one message from standard input to standard output, with its verdict in X-Spam-* headers.

    If it can't be judged, it passes as unsure. If it can't be copied whole, the exit status is 75.
    """
    try:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        from tallybayes.mail.stamping import stamp

        # Not through sys.stdout, whose failure to flush at exit would replace our status.
        with open(_STDIN, "rb", closefd=False) as source, open(_STDOUT, "wb", closefd=False) as target:
            message = source.read()
            target.write(stamp(message, _judge(message, args)))
    except BaseException as error:
        _complain("delivery must be retried", error)
        return EX_TEMPFAIL
    return 0


def _judge(message: bytes, args: argparse.Namespace) -> Verdict:
    try:
        with options.open_filter(args) as spam_filter:
            if not os.path.exists(spam_filter.path):  # a wrong path or user would otherwise go unnoticed
                missing = FileNotFoundError(f"nothing has been learnt into {spam_filter.path}")
                _complain("mail passes as unsure", missing)
            return spam_filter.check(message)
    except Exception as error:
        _complain("the message passes as unsure", error)
        return NO_OPINION


def _complain(outcome: str, error: BaseException) -> None:
    with suppress(Exception):
        os.write(
            _STDERR, f"tallybayes: {outcome}: {str(error) or type(error).__name__}\n".encode(errors="replace")
        )
