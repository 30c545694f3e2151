"""The addresses that servers listen at."""

import ipaddress
import os
import socket

from tallybayes.errors import TallyBayesError


def parse_address(address: str) -> tuple[ipaddress.IPv4Address | ipaddress.IPv6Address, int]:
    """Read IP:PORT, [IPV6]:PORT, or PORT on loopback."""
    host, _, port = address.rpartition(":")
    try:
        ip = ipaddress.ip_address("127.0.0.1" if host in ("", "localhost") else host.strip("[]"))
        if not 0 <= int(port) < 65536:
            raise ValueError(port)
    except ValueError:
        raise TallyBayesError(
            f"--listen takes a port, or an IP address and a port like 127.0.0.1:8000, not {address!r}"
        ) from None
    return ip, int(port)


def address_of(listener: socket.socket) -> str:
    """Say where a socket listens."""
    name = listener.getsockname()
    if not isinstance(name, tuple):
        return os.fsdecode(name)
    return f"[{name[0]}]:{name[1]}" if listener.family == socket.AF_INET6 else f"{name[0]}:{name[1]}"
