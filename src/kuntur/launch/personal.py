"""A personal pool: all the daemons under one user, started and stopped under one lock."""

import contextlib
import fcntl
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator

from kuntur.client.pool import Pool, UnreachableError
from kuntur.errors import KunturError
from kuntur.host import daemons, processes
from kuntur.host.home import Home

STARTED = ("manager", "access", "agent")  # The last two start the courier and the runner.
ROLES = ("manager", "access", "courier", "agent", "runner")
# A parent goes before its child, which it would otherwise start again.
STOP_ORDER = (("agent", "access"), ("runner", "courier", "manager"))
START_SECONDS = 120
STOP_SECONDS = 20
LOOK_SECONDS = 0.02


def running(home: Home) -> dict[str, int]:
    return {role: pid for role in ROLES if (pid := daemons.holder(home, role))}


def environment(home: Home) -> dict[str, str]:
    """That of the running daemons, if there are any: all must read the same configuration."""
    theirs = filter(None, map(processes.environment, running(home).values()))
    return next(theirs, None) or daemons.own_environment()


def up(home: Home) -> None:
    """Start what is not running, and return when jobs can run. A first start is all or nothing."""
    with _one_at_a_time(home):
        first = not running(home)
        children: dict[str, subprocess.Popen[bytes]] = {}
        try:
            _start(home, children)
        except KunturError:
            if first:
                for child in children.values():
                    child.terminate()
                    child.wait()
                _stop(home, ROLES)
            raise


def _start(home: Home, children: dict[str, subprocess.Popen[bytes]]) -> None:
    variables = environment(home)

    def ready() -> bool:
        alive = running(home)
        for role in STARTED:
            if role in children:
                _check_alive(home, role, children[role])
            elif role not in alive:
                children[role] = daemons.start(home, role, f"kuntur.{role}", variables)
        with contextlib.suppress(UnreachableError):
            return len(alive) == len(ROLES) and Pool(home, start=False).call("open", {})["ready"]
        return False

    if not _wait(ready, START_SECONDS):
        cause = f"the pool was not ready after {START_SECONDS} seconds"
        raise KunturError(cause, f"see the logs in {home.path('log')}")


def _check_alive(home: Home, role: str, child: subprocess.Popen[bytes]) -> None:
    status = child.poll()
    if status is None or daemons.holder(home, role):
        return
    with open(home.log(role), errors="replace") as log:
        last_life = log.read().rpartition(f"{role} started as")[2]
    _, explained, error = last_life.rpartition("\nERROR: ")
    if explained:
        raise KunturError(f"the {role} cannot start: {error.strip()}")
    raise KunturError(f"the {role} ended at once, with status {status}", f"see {home.log(role)}")


def down(home: Home, grace: float) -> None:
    """Evict running jobs, which go back to the queue, and stop the daemons."""
    if not os.path.isdir(home.root):
        return
    with _one_at_a_time(home):
        with contextlib.suppress(KunturError):
            Pool(home, start=False).call("close", {"grace": grace})
        for roles in STOP_ORDER:
            _stop(home, roles)


@contextlib.contextmanager
def without_manager(home: Home) -> Iterator[None]:
    """Running jobs go on, and commands wait. It is started again if the work succeeds."""
    with _one_at_a_time(home):
        was_up = bool(running(home))
        _stop(home, ("manager",))
        yield
        if was_up:
            _start(home, {})


def _stop(home: Home, roles: tuple[str, ...]) -> None:
    for how in (signal.SIGTERM, signal.SIGKILL):
        for role in roles:
            signal_daemon(home, role, how)
        if _wait(lambda: running(home).keys().isdisjoint(roles), STOP_SECONDS):
            return
    raise KunturError(f"the {' or '.join(roles)} will not stop", "`kuntur ps` shows its process")


def signal_daemon(home: Home, role: str, how: signal.Signals) -> None:
    if pid := daemons.holder(home, role):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, how)


def _wait(done: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not done():
        if time.monotonic() > deadline:
            return False
        time.sleep(LOOK_SECONDS)
    return True


@contextlib.contextmanager
def _one_at_a_time(home: Home) -> Iterator[None]:
    try:
        home.create()
        lock = open(home.lock("launch"), "w")  # noqa: SIM115
    except OSError as error:
        cause = f"cannot keep the pool in {home.root}: {error.strerror}"
        raise KunturError(cause, "set KUNTUR_HOME to a folder of your own") from None
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
