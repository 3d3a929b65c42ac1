"""Identities: a member of the pool, and the person for whom it makes a request."""

from typing import Literal, NamedTuple

Role = Literal["manager", "submit", "worker", "user"]
HOST_NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,200}"


class Peer(NamedTuple):
    """An enrolled host, or a remote user."""

    name: str
    role: Role = "manager"
    point: str = ""  # Its name as a submit host. Empty for the pool's first, which may be renamed.


class Caller(NamedTuple):
    """The person who makes a request. One on a worker is `NAME@HOST`, and so owns no job."""

    name: str
    peer: Peer
    is_admin: bool = True
    keeps_host: bool = True  # Root, or the account of the daemons, on the host that they call from.

    def commands(self, owner: str) -> bool:
        """Whether they may change, and read all of, the jobs of `owner`."""
        return self.is_admin or self.name == owner

    def __str__(self) -> str:
        return self.name


def courier_name(owner: str, point: str) -> str:
    """The name of a user's courier on one submit host. It always has an @ if the owner has one."""
    return f"{owner}@{point}" if point or "@" in owner else owner


def courier_place(courier: str) -> tuple[str, str]:
    """Split a courier's name into the owner and the submit host."""
    owner, at, point = courier.rpartition("@")
    return (owner, point) if at else (courier, "")
