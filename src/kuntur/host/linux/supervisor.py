"""Restarts a host's dead daemons, and kills its frozen ones.

There is no supervisor process. Each daemon of an ordinary user runs this in a thread, so any one
that survives brings the others back. On a shared host, the root helper runs it.
"""

import contextlib
import ctypes
import fcntl
import logging
import os
import select
import subprocess
import sys
import threading
import time
from typing import NamedTuple

from kuntur.errors import KunturError
from kuntur.host import membership, supervision
from kuntur.host.home import Home
from kuntur.host.linux import accounts, daemons, processes, units
from kuntur.host.supervision import Restarts

FROZEN_LOOKS = 8  # In a row, with no heartbeat and no progress. A query gives up before that.
LOOPING_LOOKS = 200  # In a row, with no heartbeat, however busy it is.
SETTLE_SECONDS = 0.3  # After a death, so that a script can kill all the daemons.
QUICK_RESTARTS = 3  # Before the pauses begin.
LONGEST_PAUSE_SECONDS = 60
CLAIM_SECONDS = 20
CLAIM_POLL_SECONDS = 0.05
START_ORPHAN = (
    "import sys; from kuntur.host import daemons, home; role = sys.argv[1]; "
    "print(daemons.start(home.Home.locate(), role, f'kuntur.{role}').pid)"
)

log = logging.getLogger(__name__)


class HealthSample(NamedTuple):
    """What one poll of a daemon shows."""

    pid: int
    heartbeat: int  # Its latest heartbeat, or 0 before the first.
    state: str  # Of its main thread, as `ps` shows it.
    switches: int  # How often that thread has left a CPU.


class FreezeDetector:
    """Decides whether one daemon is frozen. It counts polls and not time, so sleep is ignored."""

    def __init__(self) -> None:
        self._last = HealthSample(0, 0, "", 0)
        self._silent = self._still = 0

    def is_frozen(self, now: HealthSample) -> bool:
        """Take one poll. A daemon that computes, or waits for a CPU or a disk, gets far longer."""
        last, self._last = self._last, now
        is_silent = (now.pid, now.heartbeat) == (last.pid, last.heartbeat)
        is_blocked = now.state in daemons.STOPPED or (now.state == "S" and now.heartbeat > 0)
        is_still = is_silent and is_blocked and now.switches == last.switches
        self._silent = self._silent + 1 if is_silent and now.heartbeat else 0
        self._still = self._still + 1 if is_still else 0
        return self._still >= FROZEN_LOOKS or self._silent >= LOOPING_LOOKS


def pause_after(failures: int) -> float:
    """The least time from one start to the next."""
    if failures < QUICK_RESTARTS:
        return 0
    return min(1 << min(failures - QUICK_RESTARTS, 10), LONGEST_PAUSE_SECONDS)


class Supervisor:
    """The thread in one daemon that watches the host's other daemons."""

    def __init__(self, home: Home, name: str, ending: threading.Event) -> None:
        self._ending = ending
        self._home = home
        self._name = name
        self._is_shared = home.is_shared
        needed = supervision.roles(membership.load(home), is_shared=self._is_shared)
        # A process loses its lock if it so much as opens and closes that file.
        self._roles = [role for role in needed if role != name]
        self._detectors: dict[str, FreezeDetector] = {}
        self._restarts: dict[str, Restarts] = {}  # In case the disk is too full for the record.
        self._children: list[subprocess.Popen[bytes]] = []
        self._next_poll = 0.0

    def start(self) -> None:
        if self._name == "helper" or not self._is_shared:
            threading.Thread(target=self._run_forever, name="supervisor", daemon=True).start()

    def _should_run(self) -> bool:
        """Whether this daemon is not ending, and the pool's directory still exists."""
        return not self._ending.is_set() and daemons.is_claimed()

    def _run_forever(self) -> None:
        while self._should_run():
            try:
                self._step()
            except (OSError, ValueError, KunturError, subprocess.SubprocessError) as error:
                log.error("cannot supervise the other daemons: %s", error)
                time.sleep(daemons.HEARTBEAT_SECONDS)

    def _step(self) -> None:
        self._children = [child for child in self._children if child.poll() is None]
        if time.monotonic() >= self._next_poll:
            self._next_poll = time.monotonic() + daemons.until_next_heartbeat()
            couriers = supervision.names_of(self._home, "courier")
            for name in {*self._roles, *couriers} - {self._name}:
                self._check_frozen(name)
        pids = [daemons.holder(self._home, role) for role in self._roles]
        if all(pids) or not supervision.is_wanted(self._home):
            _await_end(list(filter(None, pids)), self._next_poll - time.monotonic())
        else:
            time.sleep(SETTLE_SECONDS)
            if any(map(self._is_due, self._roles)):
                self._restart_missing()

    def _check_frozen(self, name: str) -> None:
        if (pid := daemons.holder(self._home, name) or 0) <= 0:  # NFS hides another host's ids.
            return
        sample = HealthSample(pid, daemons.last_heartbeat(self._home, name), *daemons.activity(pid))
        if self._detectors.setdefault(name, FreezeDetector()).is_frozen(sample):
            if not (supervision.is_wanted(self._home) or self._is_systemds("helper")):
                return  # Nothing would replace it.
            log.error("the %s (process %d) is frozen, so it is killed and replaced", name, pid)
            processes.send([pid])
        elif sample.heartbeat and name in self._roles:
            self._restarts.pop(name, None)
            if (restarts := Restarts.load(self._home, name)).failures:
                restarts._replace(failures=0).save(self._home, name)

    def _restart_missing(self) -> None:
        """Restart dead daemons, under the lock of `kuntur up` and `down`, so that no two race."""
        with open(self._home.lock("launch"), "a", opener=daemons.open_own) as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return
            if not (supervision.is_wanted(self._home) and self._should_run()):
                return
            started = {role: self._restart(role) for role in [*filter(self._is_due, self._roles)]}
            deadline = time.monotonic() + CLAIM_SECONDS
            for role, pid in started.items():  # Until it has its lock, `down` would miss it.
                while processes.is_alive(pid) and time.monotonic() < deadline:
                    if daemons.holder(self._home, role) or daemons.is_stopped(pid):
                        break
                    time.sleep(CLAIM_POLL_SECONDS)

    def _record(self, role: str) -> Restarts:
        saved = Restarts.load(self._home, role)
        return saved if saved.times else self._restarts.get(role, saved)

    def _is_systemds(self, role: str) -> bool:
        return self._is_shared and units.is_managed(self._home, role)

    def _is_due(self, role: str) -> bool:
        if daemons.holder(self._home, role) or self._is_systemds(role):
            return False
        if self._name.startswith("runner") and self._has_other_supervisor():
            return False
        failures, times = self._record(role)
        return not times or not 0 <= time.time() - times[-1] < pause_after(failures)

    def _has_other_supervisor(self) -> bool:
        names = [*self._roles, "courier"]
        pids = filter(None, (daemons.holder(self._home, name) for name in names))
        return not all(map(daemons.is_stopped, pids))

    def _restart(self, role: str) -> int:
        restarts = self._restarts[role] = self._record(role).one_more()
        restarts.save(self._home, role)
        if restarts.failures < QUICK_RESTARTS:
            log.warning("the %s has ended, so it is started again", role)
        else:
            text = "the %s ends at every start; this is attempt %d, and the next follows in %d s"
            log.error(text, role, restarts.failures, pause_after(restarts.failures))
        if self._name.startswith("runner"):
            return _start_orphan(role)
        account = accounts.service() if self._is_shared else None
        self._children.append(daemons.start(self._home, role, f"kuntur.{role}", None, account))
        return self._children[-1].pid


def _start_orphan(role: str) -> int:
    """Start a daemon that is not this runner's descendant. A runner adopts its descendants, and
    kills those that no job owns."""
    tuning = daemons.tuning("runner").items()
    variables = {name: value for name, value in os.environ.items() if (name, value) not in tuning}
    ctypes.CDLL(None).prctl(processes.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
    try:
        command = [sys.executable, "-P", "-c", START_ORPHAN, role]
        return int(subprocess.check_output(command, env=variables))
    finally:
        processes.adopt_orphans()


def _await_end(pids: list[int], seconds: float) -> None:
    """Return when one of the processes has ended, or after that time."""
    poll = select.poll()
    with contextlib.ExitStack() as stack:
        for pid in pids:
            with contextlib.suppress(AttributeError, OSError):  # Then the next poll notices it.
                stack.callback(os.close, descriptor := os.pidfd_open(pid))
                poll.register(descriptor, select.POLLIN)
        poll.poll(max(seconds, 0) * 1000)
