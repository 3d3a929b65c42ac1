"""A sweep: killing the processes and removing the files that a runner's jobs have left."""

import contextlib
import glob
import os
import sys

import msgspec

from kuntur.agent.execution import engine_state, temporary
from kuntur.agent.protocol import RunnerSettings, Sweep
from kuntur.host import accounts, directories, processes, system
from kuntur.host.cgroups import Groups
from kuntur.host.home import Home
from kuntur.host.process_tree import kill_until_gone
from kuntur.transfer.sandbox.cache import Cache

PUBLIC_DIRECTORIES = ("/tmp", "/var/tmp", "/dev/shm")


def sweep(settings: RunnerSettings, leaders: list[tuple[int, int]]) -> None:
    """Kill the jobs' processes, and remove their cgroups, containers and scratch directories.
    `leaders` are the jobs' first processes, by id and start time."""
    groups = Groups(settings.cgroup_base, settings.cgroup_name)
    # A dead leader's id is not given out again while its session has members.
    sessions = {pid for pid, start_time in leaders if processes.identity(pid)[1] in (start_time, 0)}

    def belongs(pid: int) -> bool:
        in_session = processes.session(pid) in sessions
        return in_session or os.path.dirname(processes.mark(pid)) == settings.execute

    def find() -> list[int]:
        found = list(filter(belongs, processes.everyone()))
        found += [pid for group in groups.existing() for pid in group.members()]
        return [pid for pid in processes.with_descendants(found) if processes.is_alive(pid)]

    kill_until_gone(find)
    for group in groups.existing():
        group.remove()
    for scratch in glob.glob(f"{glob.escape(settings.execute)}/dir_*"):
        if scratch.endswith(engine_state.DIRECTORY_SUFFIX):
            engine_state.remove_container(settings, scratch)
        directories.remove(scratch)
    engine_state.clear(settings)
    temporary.remove_links(settings.execute)


def sweep_runner(order: Sweep, home: Home) -> None:
    """Sweep a runner's jobs, and empty its input cache. `home` is that of its account."""
    sweep(order.terms, order.leaders)
    Cache.wipe(home, order.number)
    if order.number:
        with contextlib.suppress(OSError):
            os.rmdir(order.terms.execute)


def main() -> None:
    """Sweep the calling account. On a shared host, the root helper runs this as that account."""
    order = msgspec.json.decode(sys.stdin.buffer.read(), type=Sweep)
    processes.send(filter(None, [order.runner]))
    is_dedicated = accounts.is_free(system.uid())
    if is_dedicated:
        processes.send([-1])  # Every other process of this account, at one stroke.
    sweep_runner(order, Home.locate().of(system.user_name()))
    if is_dedicated:
        leftovers = [*map(glob.escape, PUBLIC_DIRECTORIES), glob.escape(order.terms.execute)]
        for path in (
            path for top in leftovers for path in glob.glob(f"{top}/*", include_hidden=True)
        ):
            with contextlib.suppress(OSError):
                if os.lstat(path).st_uid == system.uid():
                    directories.remove(path)


if __name__ == "__main__":
    main()
