"""The spam filter: reading mail, a store of what was learnt, verdicts, and a spamd server."""

TYPE_CHECKING = False  # importing `typing` would slow every command's start
if TYPE_CHECKING:
    from tallybayes.mail.mailboxes import read_messages
    from tallybayes.mail.spam_filter import SpamFilter, tokens_of
    from tallybayes.mail.verdicts import Verdict

_HOMES = {
    "SpamFilter": "spam_filter",
    "Verdict": "verdicts",
    "read_messages": "mailboxes",
    "tokens_of": "spam_filter",
}
__all__ = ["SpamFilter", "Verdict", "read_messages", "tokens_of"]


def __getattr__(name: str) -> object:
    # Lazy, so that `filter` can still pass a message on when NumPy fails to import.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(__import__(f"{__name__}.{_HOMES[name]}", fromlist=[name]), name)
