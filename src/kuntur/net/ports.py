"""Opens the TCP ports on which daemons listen, and checks the settings for them."""

import ipaddress
import os
import socket
from fnmatch import fnmatchcase

from kuntur.config import Config
from kuntur.config.settings.monitoring import METRICS_ADDRESS
from kuntur.config.settings.pool import NETWORK_INTERFACE
from kuntur.errors import KunturError
from kuntur.host import system
from kuntur.host.membership import Membership, split_address
from kuntur.macros.syntax import excerpt

BACKLOG = 4096


def listener(address: str, config: Config) -> socket.socket:
    """Listen on the port of `address`, to which others connect. A loopback pool stays there."""
    host, port = split_address(address)
    interface = _interface(host, config) or (host if _is_loopback(host) else "")
    both = not interface and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in interface else socket.AF_INET
    system.allow_many_files()  # Each peer takes a descriptor.
    try:
        return socket.create_server(
            (interface, port), family=family, backlog=BACKLOG, dualstack_ipv6=both
        )
    except OSError as error:
        fix = "stop what uses that port (HTCondor does too), or check NETWORK_INTERFACE"
        raise KunturError(f"cannot listen on port {port}: {_why(error)}", fix) from None


def check(own: Membership | None, config: Config) -> None:
    """Refuse the settings with which this host could not open its ports."""
    if own and own.role in ("worker", "user"):
        return  # It opens none.
    if own:
        _interface(split_address(own.address)[0], config)
    if not (metrics := config[METRICS_ADDRESS]):
        return
    host, port = metrics
    first = split_address(own.address)[1] if own else 0
    if own and port in (first + 1, first if own.role == "manager" else 0):
        cause, fix = f"the pool itself uses port {port}", f"choose another, such as {first + 2}"
    elif not _is_own(host):
        cause, fix = f"this host has no address {host}", "write only the port, or 0.0.0.0:PORT"
    elif _is_forbidden(host, port):
        cause, fix = f"only root may open port {port}", "choose one above 1023"
    else:
        return
    raise KunturError(f"METRICS_ADDRESS: {cause}", fix, config.where(METRICS_ADDRESS.name))


def _interface(host: str, config: Config) -> str:
    """The one address that NETWORK_INTERFACE names, or nothing for all. Of several, it is the one
    that others connect to, or else the one that most hosts can reach."""
    import psutil  # Few hosts name a network card, and every command for daemons loads this.

    if not (patterns := config[NETWORK_INTERFACE]):
        return ""
    interfaces = {
        device: [one.address for one in found if one.family in (socket.AF_INET, socket.AF_INET6)]
        for device, found in psutil.net_if_addrs().items()
    }
    matching = [pattern for pattern in patterns if _is_address(pattern) and _is_own(pattern)]
    matching += [
        address
        for device, addresses in interfaces.items()
        for address in addresses
        if any(fnmatchcase(name, one) for name in (device.lower(), address) for one in patterns)
    ]
    if not matching:
        known = "; ".join(f"{device} {' '.join(own)}" for device, own in interfaces.items() if own)
        raise KunturError(
            f"NETWORK_INTERFACE: no interface of this host matches {excerpt(', '.join(patterns))}",
            f"name one of these interfaces or addresses, or remove the line: {known}",
            config.where(NETWORK_INTERFACE.name),
        )
    resolved = _resolved(host) if len(set(matching)) > 1 else set()

    def preference(address: str) -> tuple[bool, ...]:
        ip = ipaddress.ip_address(address)
        is_near = ip.is_loopback or ip.is_link_local
        return address in resolved, not is_near, ip.version == 4, ip.is_global

    return max(matching, key=preference)


def _resolved(host: str) -> set[str]:
    try:
        return {str(found[4][0]) for found in socket.getaddrinfo(host, None)}
    except (OSError, UnicodeError):
        return set()


def _is_address(text: str) -> bool:
    try:
        return bool(ipaddress.ip_address(text))
    except ValueError:
        return False


def _is_own(host: str) -> bool:
    """Whether `host` is an address of this host, on which a port can be opened."""
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            probe.bind((host, 0))
    except (OSError, UnicodeError, TypeError):
        return False
    return True


def _is_forbidden(host: str, port: int) -> bool:
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            probe.bind((host, port))
    except OSError as error:
        return isinstance(error, PermissionError)  # If it is in use, that may be by the pool.
    return False


def plain_listener(host: str, port: int, fix: str) -> socket.socket:
    """Listen on exactly this host and port. `fix` is the advice if that fails."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise KunturError(f"cannot listen on {host}, port {port}: {_why(error)}", fix) from None


def _why(error: OSError) -> str | None:
    return os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
