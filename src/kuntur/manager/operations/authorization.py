"""Who may call an operation. Each rule returns the error that refuses a caller, or None."""

from collections.abc import Callable

from kuntur.config.settings.authorization import ALLOW_READ, ALLOW_WRITE, DENY_READ, DENY_WRITE
from kuntur.errors import KunturError
from kuntur.manager.engine.engine import Engine
from kuntur.model.access_lists import allows, denies
from kuntur.model.identity import Caller

Right = Callable[[Caller], KunturError | None]

UNLISTED = ("whoami", "metrics")  # The access point asks these itself, for its monitoring port.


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


def administrator_or_submit_host(caller: Caller) -> KunturError | None:
    """Also allow whoever runs a submit host's daemons."""
    return None if caller.keeps_host and caller.peer.role == "submit" else administrator(caller)


def listed(engine: Engine, caller: Caller, operation: str, only_reads: bool) -> KunturError | None:
    """Apply ALLOW_WRITE, DENY_WRITE, ALLOW_READ and DENY_READ to an operation for users."""
    config = engine.config
    if operation in UNLISTED or (operation == "manage" and (caller.is_admin or caller.keeps_host)):
        return None
    if not any(config[one] for one in (ALLOW_READ, ALLOW_WRITE, DENY_READ, DENY_WRITE)):
        return None
    origin, fix = engine.members.origin(caller), "an administrator can change that on the manager"
    for deny in (DENY_READ,) if only_reads else (DENY_WRITE, DENY_READ):
        if denies(config[deny], origin):
            return KunturError(f"permission denied: {deny.name} has {origin}", fix)
    allow = ALLOW_READ if only_reads else ALLOW_WRITE
    is_exempt = caller.is_admin and engine.members.is_shared
    if not config[allow] or is_exempt or (only_reads and caller.keeps_host):
        return None
    if allows(config[allow], origin) or allows(config[ALLOW_WRITE], origin):
        return None
    return KunturError(f"permission denied: {allow.name} does not have {origin}", fix)
