"""Which of a host's daemons should run, and what is wrong with those that do not."""

import contextlib
import glob
import json
import os
import sys
import threading
import time
from typing import NamedTuple

from kuntur.errors import KunturError
from kuntur.host import daemons, membership
from kuntur.host.home import Home
from kuntur.host.membership import Membership

WANTED = "run/wanted"  # It exists from `kuntur up` until `kuntur down`, also across a reboot.
RESTORING = "restore.unfinished"  # It exists while a restore has done only a part of its work.
LATE_SECONDS = 10  # Without a heartbeat, before a daemon is reported.
RECENT_SECONDS = 600
MOST_TIMES = 10
LOG_TAIL_BYTES = 1 << 16
STARTED = "started as process"  # In a log, it marks where the lines of a new process begin.


class Restarts(NamedTuple):
    """A role's latest restarts. `failures` counts those since it last had a heartbeat."""

    failures: int = 0
    times: tuple[float, ...] = ()

    @classmethod
    def load(cls, home: Home, role: str) -> "Restarts":
        try:
            with open(home.path("run", f"{role}.restarts"), "rb") as file:
                failures, times = json.load(file)
            return cls(max(int(failures), 0), tuple(map(float, times)))
        except (OSError, ValueError, TypeError, OverflowError):
            return cls()

    def save(self, home: Home, role: str) -> None:
        path = home.path("run", f"{role}.restarts")
        with contextlib.suppress(OSError), open(path, "w", opener=daemons.open_own) as file:
            json.dump(self, file)

    def one_more(self) -> "Restarts":
        return Restarts(self.failures + 1, (*self.times, time.time())[-MOST_TIMES:])

    @property
    def recent(self) -> int:
        return sum(0 <= time.time() - moment < RECENT_SECONDS for moment in self.times)


def roles(own: Membership | None, *, is_shared: bool) -> list[str]:
    """The daemons that `up` starts. The access point and the agent start the others."""
    if own and own.role == "user":
        return []
    manager = ["manager"] if not own or own.role == "manager" else []
    return [*(["helper"] if is_shared else []), *manager, "access", "agent"]


def names_of(home: Home, role: str) -> list[str]:
    """The names of all the couriers, or all the runners, that have ever run here."""
    locks = glob.glob(f"{role}*.lock", root_dir=home.path("run"))
    return sorted(lock.removesuffix(".lock") for lock in locks)


def is_wanted(home: Home) -> bool:
    return os.path.exists(home.path(WANTED))


def set_wanted(home: Home, *, wanted: bool) -> None:
    with contextlib.suppress(OSError):  # A start on a full disk reports that by itself.
        if wanted:
            os.close(daemons.open_own(home.path(WANTED), os.O_RDONLY))
        else:
            os.unlink(home.path(WANTED))


def check_restored(home: Home) -> None:
    """Raise if a restore was cut short. The pool would then lack jobs, results or keys."""
    if os.path.exists(home.path(RESTORING)):
        fix = f"run it again with -force, or delete {home.path(RESTORING)} to go on without it"
        raise KunturError("a `kuntur restore` on this host did not finish", fix)


def count_runs(home: Home) -> int:
    """How many runs the agent has recorded on this host. It needs no daemon."""
    with contextlib.suppress(OSError):
        return sum(map(str.isdecimal, os.listdir(home.path("run", "runs"))))
    return 0


def supervise(home: Home, name: str) -> threading.Event:
    """Have this daemon watch the others, until the event is set. On Windows, the service does."""
    ending = threading.Event()
    if sys.platform == "linux":
        from kuntur.host.linux.supervisor import Supervisor

        Supervisor(home, name, ending).start()
        if name == ("helper" if home.is_shared else "agent"):  # logind refuses a service account.
            from kuntur.host.linux import inhibitor

            inhibitor.start(home)
    return ending


def last_error(home: Home, role: str) -> str:
    """The error with which the daemon's latest process ended, if its log has one."""
    with contextlib.suppress(OSError), open(home.log(role), "rb") as log:
        log.seek(max(log.seek(0, os.SEEK_END) - LOG_TAIL_BYTES, 0))
        last_life = log.read().decode(errors="replace").rpartition(f"{role} {STARTED}")[2]
        _, explained, error = last_life.rpartition("\nERROR: ")
        return error.strip() if explained else ""
    return ""


def problems(home: Home) -> list[KunturError]:
    """The daemons of a running pool that are frozen or fail to start, as far as we may look."""
    own, runners, found = membership.load(home), names_of(home, "runner"), []
    needed = roles(own, is_shared=home.is_shared)
    if needed and not home.is_shared:
        needed += [] if own and own.role == "worker" else ["courier"]
        needed += [] if any(daemons.holder(home, name) for name in runners) else ["runner"]
    for name in dict.fromkeys([*needed, *names_of(home, "courier"), *runners]):
        with contextlib.suppress(PermissionError):
            found.append(_problem(home, name, is_needed=name in needed))
    return [problem for problem in found if problem]


def _problem(home: Home, name: str, *, is_needed: bool) -> KunturError | None:
    """Return an error if the daemon is frozen, or is needed and not running."""
    see_log = f"see {home.log(name)}"
    if pid := daemons.holder(home, name):
        silence = daemons.silence(home, name)
        if daemons.is_stopped(pid):
            cause = f"the {name} (process {pid}) is frozen: a signal has stopped it"
        elif silence >= LATE_SECONDS:
            cause = f"the {name} (process {pid}) has been busy or frozen for {silence:.0f} seconds"
        else:
            return None
        return KunturError(cause, f"wait 30 seconds; if it lasts, run `kuntur up` and {see_log}")
    if not is_needed:
        return None
    cause, failures = f"the {name} is not running", Restarts.load(home, name).failures
    if failures > 1:
        cause += f", after {failures} attempts to start it"
    if error := last_error(home, name):
        cause += f": {error.splitlines()[0]}"
    return KunturError(cause, f"run `kuntur up`, and {see_log}")
