"""What the checks share, and what they find."""

import ssl
from collections.abc import Iterator
from typing import Literal, NamedTuple

from kuntur.classad import Ad
from kuntur.client.pool import Pool
from kuntur.client.remote import RemotePool
from kuntur.config import Config
from kuntur.errors import KunturError
from kuntur.host import accounts, membership, system
from kuntur.host.home import Home

Level = Literal["ok", "skipped", "warning", "error"]


class Finding(NamedTuple):
    """One result of a check, with the fix if it is a fault."""

    level: Level
    text: str
    fix: str = ""

    @classmethod
    def of(cls, error: KunturError, level: Level = "error") -> "Finding":
        text = f"{error.where}: {error.cause}" if error.where else error.cause
        return cls(level, text, error.fix)


Findings = Iterator[Finding]


class CheckContext:
    """What the checks share. Each leaves here what later ones need, or nothing if it failed."""

    def __init__(self, home: Home, *, is_local: bool = False) -> None:
        """`is_local` leaves out what is the same on every host."""
        self.home, self.is_local = home, is_local
        self.own = own = membership.load(home)
        self.is_remote_user = bool(own and own.role == "user")
        self.may_see_daemons = system.is_root() or not home.is_shared
        self.is_service = home.is_shared and system.user_name() == accounts.SERVICE
        self.pool = Pool(home, start=False)
        if own and self.is_remote_user:
            self.pool = RemotePool(home, own, start=False)
        self.config: Config | None = None
        self.daemons: dict[str, int] = {}
        self.handshakes: dict[str, float | ssl.SSLCertVerificationError] = {}  # By address.
        self.has_manager = False
        self.clock_lead: float | None = None  # Over the manager's. None if it has not answered.
        self.members: list[list[str]] = []
        self.versions: dict[str, str] = {}  # Of the hosts that differ from the manager.
        self.has_agents = True
        self.slots: list[Ad] = []

    @property
    def as_admin(self) -> str:
        return f" as {system.ROOT}" if self.home.is_shared else ""
