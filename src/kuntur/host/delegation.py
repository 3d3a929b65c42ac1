"""The cgroups of a shared host. All are root's, so that no job can change its limits or leave.

They lie side by side in the pool's top group, so that CPU is divided by job and not by user. Each
runner has one, `runner.NAME`, and its launcher makes `job.NAME.N` for its jobs. Under systemd, the
top group is inside the delegated unit `kuntur-jobs`.
"""

import contextlib
import errno
import glob
import hashlib
import logging
import os

from kuntur.host import cgroups, priority, processes, top_cgroup
from kuntur.host.accounts import Account
from kuntur.host.home import Home
from kuntur.host.inherited import numbered
from kuntur.host.linux import units
from kuntur.host.process_tree import kill_until_gone

CONTROLLERS = (*cgroups.CONTROLLERS, "pids", "devices")  # Version 2 has BPF for the last.
RUNNER_SHARE = 4  # A runner, with its threads and tools, may have this part of all processes.

log = logging.getLogger(__name__)


def _name(kind: str, account: Account, number: int) -> str:
    return f"{numbered(kind, number)}.{account.name}"


class Delegation:
    """The cgroups that the root helper makes for the runners of one pool."""

    def __init__(self, home: Home, helper: int | str = "self") -> None:
        name = f"kuntur-{hashlib.sha256(os.fsencode(home.root)).hexdigest()[:12]}-users"
        own, root = cgroups.directories_of(".", helper), cgroups.directories_of("", helper)
        self._unified = "memory" not in own
        kinds, found = ((cgroups.UNIFIED,), root) if self._unified else (CONTROLLERS, own)
        # Without systemd they lie there. So do those of runners that an earlier release started.
        self._plain_tops = [f"{found[kind]}/{name}" for kind in kinds if kind in found]
        self._unit = units.jobs_cgroups(home)
        found = self._unit or found
        bases = {kind: found[kind] for kind in kinds if os.access(found.get(kind, ""), os.W_OK)}
        self._tops = {kind: f"{base}/{name}" for kind, base in bases.items()}
        if not (self._unified or "memory" in self._tops):
            self._tops.clear()
        self.totals: top_cgroup.Totals | None = None  # Until the agent has sent them.

    def can_limit(self) -> bool:
        roots = map(os.path.dirname, self._tops.values())
        return any(not self._unified or cgroups.has_memory(root, "controllers") for root in roots)

    @property
    def is_current(self) -> bool:
        """False if systemd's unit for the jobs has ended since, and its cgroup with it."""
        return all(os.path.isdir(f"{path}/{units.KEEPER}") for path in self._unit.values())

    def enter_unit(self, pid: int) -> None:
        """Move a user's process out of the helper's unit, into that of the jobs."""
        for path in set(self._unit.values()):
            with contextlib.suppress(OSError):
                cgroups.write_control(f"{path}/{units.KEEPER}/cgroup.procs", pid)

    def admit(self, account: Account, pid: int, number: int = 0) -> None:
        """Make a runner's cgroup, and move the runner into it."""
        self.enter_unit(pid)  # On version 1, systemd follows it in a hierarchy of its own.
        for top in self._tops.values():
            group = f"{top}/{_name('runner', account, number)}"
            os.makedirs(group, exist_ok=True)
            for above in (os.path.dirname(top), top) if self._unified else ():
                _enable_controllers(above)
            with contextlib.suppress(FileNotFoundError):
                cgroups.write_control(f"{group}/pids.max", processes.most() // RUNNER_SHARE)
            cgroups.write_control(f"{group}/cgroup.procs", pid)
        if self.totals:
            self.limit(self.totals)

    def limit(self, totals: top_cgroup.Totals) -> None:
        """Set what all jobs get together, now and whenever a runner is admitted."""
        if self._unit and (not self.totals or self.totals.nice != totals.nice):
            # A weight counts only among siblings, and the owner's sessions are those of the slice.
            units.set_cpu_weight(priority.weight("cpu.weight", totals.nice))
        self.totals = totals
        top_cgroup.apply(self._tops.values(), totals)

    def for_jobs(self, account: Account, number: int = 0) -> tuple[dict[str, str], str]:
        """The parents, by controller, and the name of the groups of a runner's jobs."""
        return self._tops, _name("job", account, number)

    def kill(self, account: Account, number: int = 0) -> None:
        """Kill a runner and its jobs, and remove their cgroups."""
        # A runner of an earlier release has its jobs' groups inside one that is called `user`.
        own, jobs = (_name(kind, account, number) for kind in ("runner", "job"))
        groups = [
            path
            for path in self._groups()
            if (name := os.path.basename(path)) in (own, _name("user", account, number))
            or name.rpartition(".")[0] == jobs
        ]
        for group in groups:
            with contextlib.suppress(OSError):
                cgroups.write_control(f"{group}/pids.max", 0)  # So that no fork escapes.
        kill_until_gone(lambda: _members(groups))
        _remove(groups)
        for top in self._plain_tops if self._unit else ():
            with contextlib.suppress(OSError):
                os.rmdir(top)

    def remove_empty(self) -> None:
        """Remove the cgroups of runners that have ended. Those of a living one all stay."""
        _remove([group for group in self._groups() if not _members([group])])
        for top in self._all_tops():
            with contextlib.suppress(OSError):
                os.rmdir(top)

    def _all_tops(self) -> set[str]:
        return {*self._tops.values(), *self._plain_tops}

    def _groups(self) -> list[str]:
        patterns = (f"{glob.escape(top)}/*.*/" for top in self._all_tops())
        return [path.rstrip("/") for pattern in patterns for path in glob.glob(pattern)]


def _enable_controllers(group: str) -> None:
    """Give a group's children those of version 2's controllers that it has."""
    for kind in CONTROLLERS:
        try:
            cgroups.write_control(f"{group}/cgroup.subtree_control", f"+{kind}")
        except OSError as error:
            # Beside processes, cpu and pids are allowed, and would shut every child.
            if error.errno == errno.EBUSY:
                log.warning("no cgroup can limit jobs, since %s has processes of its own", group)
                return


def _members(groups: list[str]) -> list[int]:
    directories = (directory for group in groups for directory, _, _ in os.walk(group))
    lists = (cgroups.read_control(f"{directory}/cgroup.procs") for directory in directories)
    return [pid for pid in map(int, " ".join(lists).split()) if pid]


def _remove(groups: list[str]) -> None:
    for group in groups:
        for directory, _, _ in os.walk(group, topdown=False):
            with contextlib.suppress(OSError):
                os.rmdir(directory)
