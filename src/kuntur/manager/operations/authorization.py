"""Who may call an operation. Each rule returns the error that refuses a caller, or None."""

from collections.abc import Callable

from kuntur.errors import KunturError
from kuntur.model.identity import Caller

Right = Callable[[Caller], KunturError | None]


def anyone(caller: Caller) -> None:
    """Allow every caller. The operation itself checks who owns the jobs or the machine."""


def submitter(caller: Caller) -> KunturError | None:
    """Allow every caller who is not on a worker."""
    if caller.peer.role != "worker":
        return None
    cause = f"{caller.peer.name} joined the pool as a worker, and jobs come only from submit hosts"
    return KunturError(cause, "log in to one of those, which `kuntur members` lists")


def daemon_owner(caller: Caller) -> KunturError | None:
    """Allow only whoever runs the daemons of the calling host."""
    if caller.keeps_host:
        return None
    cause = f"you are {caller}, and only whoever runs a host's daemons may start or stop them"
    return KunturError(cause, "do it as root")


def administrator(caller: Caller) -> KunturError | None:
    if caller.is_admin:
        return None
    if caller.peer.role == "worker":
        cause = f"you are {caller} on a worker, and the pool is administered only from submit hosts"
        return KunturError(cause, "log in to one of those, which `kuntur members` lists")
    cause = f"you are {caller}, and only the users in POOL_ADMINISTRATORS may do this"
    return KunturError(cause, "ask one of them, or have your name added on the manager's host")
