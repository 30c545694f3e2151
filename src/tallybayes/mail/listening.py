"""The server's socket, and who may use it."""

import ipaddress
import os
import socket
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from tallybayes.addresses import parse_address
from tallybayes.errors import TallyBayesError

_BACKLOG = 4096


class AllowList:
    """The TCP clients that are served: loopback, and the `allowed` addresses and networks."""

    def __init__(self, allowed: Sequence[str] = ()) -> None:
        try:
            self.networks = [ipaddress.ip_network(network, strict=False) for network in allowed]
        except ValueError as error:
            raise TallyBayesError(f"--allow: {error}") from None

    def admits(self, peer: tuple[str, int] | str | bytes) -> bool:
        if not isinstance(peer, tuple):  # a unix socket is guarded by its file mode
            return True
        address = ipaddress.ip_address(peer[0])
        return address.is_loopback or any(address in network for network in self.networks)


@contextmanager
def tcp_listener(address: str, allow_list: AllowList) -> Iterator[socket.socket]:
    """Listen at HOST:PORT, [IPV6]:PORT, or PORT on loopback."""
    ip, port = parse_address(address)
    if not ip.is_loopback and not allow_list.networks:
        raise TallyBayesError(f"{ip} is open to other machines: say which may connect, with --allow NETWORK")
    family = socket.AF_INET6 if ip.version == 6 else socket.AF_INET
    with socket.create_server((str(ip), port), family=family, backlog=_BACKLOG) as listener:
        yield listener


@contextmanager
def unix_listener(path: str, mode: int) -> Iterator[socket.socket]:
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            _remove_if_stale(path)
            listener.bind(path)
        except OSError as error:
            raise TallyBayesError(f"{path}: can't listen here: {error.strerror or error}") from None
        try:
            os.chmod(path, mode)  # nobody can connect until `listen`
            listener.listen(_BACKLOG)
            yield listener
        finally:
            with suppress(FileNotFoundError):
                os.unlink(path)


def _remove_if_stale(path: str) -> None:
    if os.path.lexists(path) and stat.S_ISSOCK(os.lstat(path).st_mode):
        with socket.socket(socket.AF_UNIX) as probe:
            try:
                probe.connect(path)
            except ConnectionRefusedError:
                os.unlink(path)
