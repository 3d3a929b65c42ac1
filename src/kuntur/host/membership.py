"""A host's membership in a pool of several machines, and the files that store it."""

import json
import os
from typing import NamedTuple

from kuntur.errors import KunturError
from kuntur.host import system
from kuntur.host.home import Home
from kuntur.model.identity import Peer, Role

PORT = 9618  # A manager's. An access point serves files on the next.
FILE = "pool.json"
TOKEN = "token"
AUTHORITY = "authority.pem"  # With its key, on the hosts that run a manager.


class Membership(NamedTuple):
    """The contents of pool.json. It is a stored format, and every user of the host may read it."""

    name: str
    role: Role
    authority: str  # Its certificate.
    managers: list[str]  # HOST:PORT
    owner: str  # The one user of the pool. Empty if it is shared.
    address: str  # HOST:PORT, for a manager or a submit host.
    first: bool = False

    @property
    def peer(self) -> Peer:
        return Peer(self.name, self.role, "" if self.first else self.name)

    def save(self, home: Home) -> None:
        write(home, FILE, json.dumps(self._asdict(), indent=2), 0o644)


def load(home: Home) -> Membership | None:
    try:
        with open(home.path(FILE), "rb") as file:
            return parse(file.read(), home.path(FILE))
    except (FileNotFoundError, NotADirectoryError):
        return None


def parse(text: str | bytes, where: str) -> Membership:
    try:
        fields = json.loads(text)
        return Membership(**{name: fields[name] for name in Membership._fields if name in fields})
    except (ValueError, TypeError) as error:
        fix = "restore it from a backup, or delete it and run `kuntur join` again"
        raise KunturError(f"it is damaged: {error}", fix, where) from None


def read(home: Home, name: str) -> str:
    try:
        with open(home.path(name), encoding="utf-8") as file:
            return file.read().strip()
    except (OSError, UnicodeDecodeError) as error:
        why = getattr(error, "strerror", "it is damaged")
        fix = "restore it from a backup, or enrol this host again with `kuntur join`"
        raise KunturError(f"cannot read {home.path(name)}: {why}", fix) from None


def write(home: Home, name: str, text: str, mode: int = 0o600) -> None:
    """Replace a file in the pool's directory, atomically and durably."""
    draft = home.path(f"{name}.{os.urandom(4).hex()}")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "w") as file:
        system.set_mode(file.fileno(), draft, mode)
        file.write(f"{text}\n")
        file.flush()
        os.fsync(file.fileno())
    os.replace(draft, home.path(name))


def split_address(address: str, port: int = PORT) -> tuple[str, int]:
    """Parse HOST, HOST:PORT, or either with an IPv6 address in brackets."""
    from urllib.parse import urlsplit

    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.netloc == address and address.isascii():
            return parts.hostname, parts.port or port
    except ValueError:
        pass
    raise KunturError(f"{address!r} is not an address", "write HOST, HOST:PORT or [IPV6]:PORT")


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def files_address(address: str) -> str:
    """The address at which a submit host serves files, which has the next port."""
    host, port = split_address(address)
    return join_address(host, port + 1)
