"""The server process: its socket, its log, and how it stops."""

import logging
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress

import uvicorn

from tallybayes import kernels
from tallybayes.addresses import address_of, parse_address
from tallybayes.analysis.display import printable
from tallybayes.classifier.decisions import Rule
from tallybayes.errors import TallyBayesError
from tallybayes.serving.app import Limits, build_app
from tallybayes.serving.reloading import ServedModel

_BACKLOG = 2048
# Longer than load balancers keep an idle connection, which they would otherwise reuse as we close it.
_KEEP_ALIVE_SECONDS = 75
_log = logging.getLogger("tallybayes")


def serve(
    path: str, rule: Rule, address: str, max_bytes: int, timeout: int, hosts: Sequence[str] = ()
) -> None:
    """Answer requests until SIGTERM or Ctrl-C, and then finish those that are open, for up to `timeout` seconds."""
    ip, port = parse_address(address)
    _log_to_stderr()
    kernels.compile_in_background()
    kernels.always_compile()  # starting now, with what the model's warming calls
    model = ServedModel(path, rule)
    allowed = {host.lower() for host in hosts} if hosts or ip.is_loopback else None
    config = uvicorn.Config(
        build_app(model, Limits(max_bytes, timeout, allowed)),
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        backlog=_BACKLOG,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=timeout,
    )
    config.load()
    try:
        listener = socket.create_server(
            (str(ip), port), family=socket.AF_INET6 if ip.version == 6 else socket.AF_INET
        )
    except OSError as error:
        raise TallyBayesError(f"can't listen at {address}: {error.strerror}") from None
    # Having shut down, uvicorn raises its signal again, and the command line makes that a KeyboardInterrupt.
    with listener, model.following(), suppress(KeyboardInterrupt):
        _log.info("serving %s at http://%s", path, address_of(listener))
        if not ip.is_loopback:
            _log.warning("other machines can reach this address, and the server asks for no password")
        uvicorn.Server(config).run([listener])


def warm_cache(path: str, rule: Rule) -> None:
    """Compile what serving a model takes into Numba's cache."""
    kernels.always_compile()
    ServedModel(path, rule)


class _OneLine(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return f"tallybayes: {printable(record.message)}"


def _log_to_stderr() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_OneLine())
    for name, level in (("tallybayes", logging.INFO), ("uvicorn", logging.WARNING)):
        logging.getLogger(name).addHandler(handler)
        logging.getLogger(name).setLevel(level)
