"""The addresses that inferwatch listens on, over IPv4 and IPv6."""

import socket
from ipaddress import IPv4Address, IPv6Address, ip_address

from streams.errors import InputError


def parse_listen(address: str, flag: str = "--listen") -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise InputError(f"{flag} {address}: give PORT or HOST:PORT")
    return host.strip("[]") or "127.0.0.1", int(port)


def listen_on(host: str, port: int) -> socket.socket:
    """Opens a listening socket. The host `::` means every address of both families, or of IPv4 if IPv6 is off."""
    if host != "::":
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    if socket.has_dualstack_ipv6():
        return socket.create_server((host, port), family=socket.AF_INET6, dualstack_ipv6=True)
    return socket.create_server(("0.0.0.0", port))


def is_same_address(first: str, second: str) -> bool:
    """Whether both are the same IP address. A dual-stack socket reports 10.0.0.1 as ::ffff:10.0.0.1."""
    try:
        return _unmapped(first) == _unmapped(second)
    except ValueError:
        return False


def _unmapped(text: str) -> IPv4Address | IPv6Address:
    address = ip_address(text)
    return address.ipv4_mapped or address if isinstance(address, IPv6Address) else address
