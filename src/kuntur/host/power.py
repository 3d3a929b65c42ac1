"""Sleep, and wake-on-LAN."""

import contextlib
import ipaddress
import re
import socket
import sys
from typing import NamedTuple

from kuntur.host.clock import seconds_slept as seconds_slept

WAKE_PORT = 9
HARDWARE_ADDRESS = re.compile(r"[0-9a-f]{2}(:[0-9a-f]{2}){5}")


class Card(NamedTuple):
    """A network card."""

    hardware_address: str
    interface: ipaddress.IPv4Interface


def card(name: str) -> Card | None:
    """The named card, or that of the default route, or else the only one there is."""
    import psutil

    cards = {}
    for one, addresses in psutil.net_if_addrs().items():
        link = next((a.address for a in addresses if a.family == psutil.AF_LINK), "")
        link = link.lower().replace("-", ":")
        inet = next((a for a in addresses if a.family == socket.AF_INET and a.netmask), None)
        if inet and HARDWARE_ADDRESS.fullmatch(link) and link.strip("0:"):
            cards[one] = Card(link, ipaddress.IPv4Interface(f"{inet.address}/{inet.netmask}"))
    only = next(iter(cards)) if len(cards) == 1 else ""
    return cards.get(name or _default_route() or only)


def own_command() -> list[str]:
    """The default of HIBERNATE_COMMAND. Empty where the agent has no right to sleep the machine."""
    if sys.platform == "win32":
        return [sys.executable, "-P", "-m", "kuntur.host.windows.power"]
    return []


def await_inhibitors() -> None:
    """Wait until Kuntur no longer keeps the machine awake for jobs that have ended."""
    if sys.platform == "linux":
        from kuntur.host.linux.inhibitor import await_release

        await_release()


def _default_route() -> str:
    if sys.platform == "win32":
        from kuntur.host.windows.power import default_route

        return default_route()
    with contextlib.suppress(OSError), open("/proc/net/route") as lines:
        routes = [row for row in map(str.split, lines) if row[1] == row[7] == "00000000"]
        return min(routes, key=lambda row: int(row[6]))[0] if routes else ""
    return ""


def send_magic_packet(hardware_address: str, through: Card) -> None:
    """Broadcast a wake-on-LAN packet to the card's own subnet, and nowhere else."""
    if not HARDWARE_ADDRESS.fullmatch(hardware_address):
        raise ValueError(f"{hardware_address[:40]!r} is not a hardware address")
    packet = b"\xff" * 6 + bytes.fromhex(hardware_address.replace(":", "")) * 16
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        sender.sendto(packet, (str(through.interface.network.broadcast_address), WAKE_PORT))
