"""Gives each job what keeps it apart from others: a cgroup of root's, and directories of its own.

Making those takes longer than a short job does. So while such jobs follow each other and need the
same, they pass it on.
"""

import contextlib
import os
import threading
import time
from typing import NamedTuple

from kuntur.agent.execution import visible_paths
from kuntur.agent.protocol import RunnerSettings
from kuntur.classad import Ad, evaluate, parse
from kuntur.host import directories
from kuntur.host.cgroups import Groups
from kuntur.host.isolation import IsolatedGroup, Launcher
from kuntur.host.program import SHARED_MEMORY, Isolation, Launch
from kuntur.model.codes import Hold, Universe
from kuntur.transfer.sandbox.sandbox import Sandbox, TransferError

STORAGE_SUFFIX = ".mounts"  # After the name of a scratch directory, so that sweeps find it.
SPARE_SECONDS = 1
MOST_SPARES = 64


class Wanted(NamedTuple):
    """A job's isolation, and the inode numbers of what stays visible to it."""

    isolation: Isolation
    inodes: tuple[int, ...]


class Isolated(NamedTuple):
    """A job's group, and the directory that holds its /tmp. That is empty if it has none."""

    wanted: Wanted
    group: IsolatedGroup
    storage: str

    def cap_note(self) -> str:
        """What to tell the owner of a job that was refused a process. Empty if it was not."""
        if not self.group.reached_process_cap():
            return ""
        return (
            f"The job reached its limit of {self.wanted.isolation.processes} processes and "
            "threads, and could not start more. If it needs more, raise request_cpus, or ask the "
            "administrator to raise MAX_PROCESSES_PER_CPU."
        )

    def files_note(self) -> str:
        """What to tell the owner of a job that has left a file in its own /tmp. Empty if none."""
        isolation = self.wanted.isolation
        for number, place in enumerate(isolation.directories if self.group.has_files else ()):
            for directory, _, names in os.walk(top := f"{self.storage}/{number}"):
                paths = (f"{place}{directory.removeprefix(top)}/{name}" for name in names)
                if path := next((one for one in paths if one not in isolation.kept), ""):
                    return (
                        f"The job's own {place} is deleted with it, including {path!r}. "
                        "Write results to the job's directory."
                    )
        return ""

    def remove(self) -> None:
        self.group.remove()
        if self.storage:
            directories.remove(self.storage)


def wanted(
    settings: RunnerSettings,
    job: Ad,
    slot: Ad,
    sandbox: Sandbox,
    command: Launch,
    *,
    pool: str,
    memory_mib: int,
    is_contained: bool,
) -> Wanted:
    """What a job gets. A container has directories of its own already, and a job of the local or
    scheduler universe works with the submit host's files."""
    places: tuple[str, ...] = ()
    if not (is_contained or job.integer("JobUniverse") in (Universe.LOCAL, Universe.SCHEDULER)):
        places = _places(settings, job, slot)
    private, kept = visible_paths.divide(places, job, sandbox, command, (pool, settings.execute))
    isolation = limits(settings, slot, memory_mib)._replace(
        directories=tuple(place for place in private if place != SHARED_MEMORY),
        has_own_shared_memory=SHARED_MEMORY in private,
        kept=tuple(sorted(kept)),
        reaches_own_account=is_contained,  # Podman joins a process that it has started earlier.
    )
    return Wanted(isolation, tuple(kept[path] for path in isolation.kept))


def limits(settings: RunnerSettings, slot: Ad, memory_mib: int) -> Isolation:
    """A slot's limits alone, with the host's directories."""
    cpus, own = slot.integer("Cpus", 1), slot.string("AssignedGPUs").split(",")
    allowed = {node for id in own for node in settings.gpu_nodes.get(id.strip(), ())}
    return Isolation(
        has_cgroup=bool(settings.cgroup_base),
        memory_mib=memory_mib,
        cpus=cpus,
        processes=settings.processes_per_cpu * max(cpus, 1),
        denied_devices=tuple(sorted(set().union(*settings.gpu_nodes.values()) - allowed)),
        directories=(),
        has_own_shared_memory=False,
        kept=(),
        reaches_own_account=True,
    )


def _places(settings: RunnerSettings, job: Ad, slot: Ad) -> tuple[str, ...]:
    """The directories that the machine's settings make a job's own."""
    names = settings.private_directories
    if settings.private_directories_expression:
        value = evaluate(parse(settings.private_directories_expression), job, slot)
        if not isinstance(value, str):
            reason = f"MOUNT_UNDER_SCRATCH on {settings.machine} is no string for this job"
            raise TransferError(Hold.FAILED_TO_CREATE_PROCESS, 0, reason)
        names = [*names, *visible_paths.existing(value.replace(",", " ").split())]
    return tuple(dict.fromkeys(names))


class IsolatedGroups:
    """A runner's supply of isolated groups."""

    def __init__(self, groups: Groups) -> None:
        self._groups = groups
        self._launcher = Launcher.inherited
        self._lock = threading.Lock()
        self._spare: list[tuple[float, Isolated]] = []

    def are_needed(self, settings: RunnerSettings) -> bool:
        """A personal pool needs them only for its jobs' own directories."""
        has_places = settings.private_directories or settings.private_directories_expression
        return bool(Launcher.inherited or has_places)

    def take(self, wanted: Wanted, scratch: str) -> Isolated:
        while spare := self._take_spare(wanted):
            if spare.group.has_shim:
                return spare
            spare.remove()
        count = len(wanted.isolation.directories)
        storage = scratch + STORAGE_SUFFIX if count else ""
        try:
            for number in range(count):
                os.makedirs(storage, 0o700, exist_ok=True)
                os.mkdir(f"{storage}/{number}")
                os.chmod(f"{storage}/{number}", 0o1777)
            with self._lock:
                parents = self._groups.lend()  # Each time, since controllers may come later.
                launcher = self._launcher = self._launcher or Launcher.start(*parents)
            return Isolated(wanted, IsolatedGroup(launcher, wanted.isolation, storage), storage)
        except OSError as error:
            if storage:
                directories.remove(storage)
            reason = f"Cannot keep the job apart from others: {error}. Tell the administrator"
            raise TransferError(Hold.FAILED_TO_CREATE_PROCESS, error.errno or 0, reason) from None

    def _take_spare(self, wanted: Wanted) -> Isolated | None:
        with self._lock:
            for index in reversed(range(len(self._spare))):
                if self._spare[index][1].wanted == wanted:
                    return self._spare.pop(index)[1]
        return None

    def give_back(self, isolated: Isolated) -> None:
        """Keep a group for the next job if it is as good as new, or else remove it."""
        if isolated.group.reset() and len(self._spare) < MOST_SPARES:
            isolated.group.keep_open()
            with self._lock:
                self._spare.append((time.monotonic(), isolated))
        else:
            isolated.remove()

    def drop_spares(self, *, is_idle: bool) -> None:
        """Remove those that no job has wanted for a while, or all if the runner `is_idle`."""
        oldest = time.monotonic() - SPARE_SECONDS * (not is_idle)
        with self._lock:
            dropped = [one for since, one in self._spare if since <= oldest]
            del self._spare[: len(dropped)]
        for one in dropped:
            with contextlib.suppress(OSError):
                one.remove()

    def close(self) -> None:
        if self._launcher:
            self._launcher.close()
