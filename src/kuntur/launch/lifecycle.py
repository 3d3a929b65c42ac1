"""Starts and stops this host's daemons, under one lock."""

import contextlib
import glob
import math
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator

from kuntur.client.pool import START, ManagerAwayError, Pool, UnreachableError
from kuntur.client.progress_timeout import ProgressTimeout
from kuntur.errors import KunturError
from kuntur.host import (
    accounts,
    daemons,
    disk_space,
    installation,
    membership,
    processes,
    services,
    supervision,
    system,
)
from kuntur.host.home import Home
from kuntur.host.inherited import role_of
from kuntur.launch import shared
from kuntur.model.codes import DISK_FULL_ERRORS

ROLES = ("helper", "manager", "access", "courier", "agent", "runner")
# A parent goes before its child, which it would otherwise start again.
STOP_ORDER = (("agent", "access"), ("runner", "courier", "manager"), ("helper",))
START_SECONDS = 120
STOP_SECONDS = 20
POLL_SECONDS = 0.02
LONGEST_PAUSE_SECONDS = 1

Children = dict[str, "subprocess.Popen[bytes] | None"]  # None for one that the system started.


def running(home: Home) -> dict[str, int]:
    """The process id of each running daemon, by name. On a shared host, a user's daemons are named
    as in `runner.alice`, or `runner-2.alice`."""
    if home.is_shared and not system.is_root():
        fix = "ask an administrator, or set KUNTUR_HOME to have a pool of your own"
        cause = f"only {system.ROOT} may start, stop or list the daemons of this shared host"
        raise KunturError(cause, fix)
    locks = glob.glob("*.*.lock" if home.is_shared else "runner-*.lock", root_dir=home.path("run"))
    names = [*ROLES, *sorted(name.removesuffix(".lock") for name in locks)]
    return {name: pid for name in names if (pid := daemons.holder(home, name))}


def environment(home: Home) -> dict[str, str]:
    """The environment for a new daemon: that of the running ones, so that all read one
    configuration."""
    own = membership.load(home)
    if own and home.is_shared:
        return shared.environment(own)
    theirs = filter(None, map(processes.environment, running(home).values()))
    name = {"_CONDOR_NETWORK_HOSTNAME": own.name} if own else {}
    return next(theirs, None) or daemons.own_environment() | name


def up(home: Home, *, restart: bool = False) -> None:
    """Start what is not running, and return when jobs can run. A first start is all or nothing,
    except that a member whose manager is away goes on trying to reach it.

    Daemons whose installation was moved or deleted are restarted from this one.
    """
    if not membership.load(home):
        system.require("manager", "this host has joined no pool, and a pool of its own")
    supervision.check_restored(home)
    with _launch_lock(home):
        supervision.set_wanted(home, wanted=True)
        first, variables = not running(home), environment(home)
        restart |= installation.is_gone(home, running(home))
        if home.is_shared:
            restart |= services.repair(home, variables, restarts=restart or first)
        for roles in STOP_ORDER if restart else ():
            _stop(home, tuple(role for role in roles if role != "runner"))
        children: Children = {}
        try:
            _start(home, children, variables)
        except KunturError as error:
            if first and not isinstance(error, ManagerAwayError):
                for child in filter(None, children.values()):
                    child.kill()  # It may have no lock yet, and has nothing to finish.
                    child.wait()
                _stop(home, ROLES)
                if home.is_shared:
                    services.stop_jobs(home)
            raise


def _start(home: Home, children: Children, variables: dict[str, str] | None = None) -> None:
    """Start this host's missing daemons, and wait until the pool is ready."""
    variables, own = variables or environment(home), membership.load(home)
    roles = shared.roles(own, is_shared=home.is_shared)
    needed = {*roles, *(() if own else ("courier", "runner"))}

    def ready() -> bool:
        alive = running(home)
        for role in roles:
            if child := children.get(role):
                _check_alive(home, role, child.poll())
            elif role not in alive and role not in children:
                children[role] = _start_one(home, role, variables)
            elif role not in alive:
                _check_alive(home, role, services.failed_status(home, role))
        try:
            return needed <= alive.keys() and Pool(home, start=False).call("open", {})["ready"]
        except ManagerAwayError as error:
            error.cause = f"this host's daemons run, and keep trying, but {error.cause}"
            raise
        except UnreachableError:
            return False

    if roles and not _wait(ready, START_SECONDS, START):
        cause = f"the pool was not ready after {START_SECONDS} seconds"
        raise KunturError(cause, f"see the logs in {home.path('log')}")


def _start_one(
    home: Home, role: str, variables: dict[str, str]
) -> "subprocess.Popen[bytes] | None":
    if home.is_shared and services.start(home, role):
        return None
    account = accounts.service() if home.is_shared and role != "helper" else None
    return daemons.start_from_shell(home, role, variables, account)


def _check_alive(home: Home, role: str, status: int | None) -> None:
    if status is None or daemons.holder(home, role):
        return
    if disk_space.is_full(home.root):  # Its log may then say nothing.
        raise KunturError(
            f"the {role} cannot start: the disk of {home.root} is full", disk_space.FREE_SPACE
        )
    if error := supervision.last_error(home, role):
        raise KunturError(f"the {role} cannot start: {error}")
    raise KunturError(f"the {role} ended at once, with status {status}", f"see {home.log(role)}")


def down(home: Home, grace: float | None) -> None:
    """Evict running jobs, which go back to the queue, and stop the daemons. With no `grace`, the
    manager is not asked."""
    if not os.path.isdir(home.root):
        return
    with _launch_lock(home):
        supervision.set_wanted(home, wanted=False)
        if grace is not None:
            with contextlib.suppress(KunturError):
                Pool(home, start=False).call("close", {"grace": grace})
        for roles in STOP_ORDER:
            _stop(home, roles)
        if home.is_shared:
            services.stop_jobs(home)


@contextlib.contextmanager
def without_manager(home: Home) -> Iterator[None]:
    """Stop the manager for a block, and start it again if the block succeeds. Running jobs go on,
    and commands wait."""
    with _launch_lock(home):
        was_up = bool(running(home))
        _stop(home, ("manager",))
        yield
        if was_up:
            _start(home, {})


def _stop(home: Home, roles: tuple[str, ...]) -> None:
    if home.is_shared:
        services.stop(home, roles)
    for how in (signal.SIGTERM, processes.KILL):
        for role in roles:
            signal_daemon(home, role, how)
        if _wait(lambda: not _holders(home, roles), STOP_SECONDS, "the daemons to stop"):
            return
    raise KunturError(f"the {' or '.join(roles)} will not stop", "`kuntur ps` shows its process")


def signal_daemon(home: Home, role: str, how: int) -> None:
    pids = _holders(home, (role,))
    if any(pid < 0 for pid in pids):  # That is what NFS gives, and `kill` takes it for a group.
        fix = "run the command there, or set KUNTUR_HOME to a directory on a local disk"
        raise KunturError(f"the {role} of {home.root} runs on another host", fix)
    processes.send(pids, how)


def _holders(home: Home, roles: tuple[str, ...]) -> list[int]:
    return [pid for name, pid in running(home).items() if role_of(name) in roles]


def _wait(done: Callable[[], bool], seconds: float, what: str) -> bool:
    """Poll until `done`, or return False after `seconds`. A slow poll takes time from the daemons,
    so a longer pause follows it."""
    deadline = (began := time.monotonic()) + seconds
    timeout = ProgressTimeout(what, math.inf)
    while not done():
        timeout.check()
        if (now := time.monotonic()) > deadline:
            return False
        time.sleep(max(POLL_SECONDS, min(now - began, LONGEST_PAUSE_SECONDS)))
        began = time.monotonic()
    return True


def _wake_stopped(home: Home) -> None:
    """Continue stopped daemons. If a signal has stopped all, none is left to replace the others."""
    for pid in running(home).values():
        daemons.resume(pid)


@contextlib.contextmanager
def _launch_lock(home: Home) -> Iterator[None]:
    """Hold the lock that lets one command at a time start or stop the pool."""
    _wake_stopped(home)  # It also refuses those who may not.
    try:
        home.create()
        lock = open(home.lock("launch"), "a", opener=daemons.open_own)  # noqa: SIM115
    except OSError as error:
        cause = f"cannot keep the pool in {home.root}: {error.strerror}"
        fix = (
            disk_space.FREE_SPACE
            if error.errno in DISK_FULL_ERRORS
            else "set KUNTUR_HOME to a directory of your own"
        )
        raise KunturError(cause, fix) from None
    with lock:
        timeout = ProgressTimeout("another command that starts or stops the pool", math.inf)
        timeout.call(lambda: daemons.wait_for_turn(lock.fileno()))
        yield
