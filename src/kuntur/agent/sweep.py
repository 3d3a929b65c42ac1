"""The final kill: removing all that a runner's jobs have left on the machine."""

import contextlib
import glob
import os
import sys

import msgspec

from kuntur.agent.execution import temporary
from kuntur.agent.machine import runtimes
from kuntur.agent.protocol import RunnerSettings, Sweep
from kuntur.host import accounts, folders, processes, system
from kuntur.host.cgroups import Groups
from kuntur.host.home import Home
from kuntur.host.process_tree import kill_until_gone
from kuntur.transfer.sandbox.cache import Cache

PUBLIC_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")


def sweep(terms: RunnerSettings, leaders: list[tuple[int, int]]) -> None:
    groups = Groups(terms.cgroup_base, terms.cgroup_name)
    # A dead leader's id is not given out again while its session has members.
    sessions = {pid for pid, born in leaders if processes.identity(pid)[1] in (born, 0)}

    def belongs(pid: int) -> bool:
        in_session = processes.session(pid) in sessions
        return in_session or os.path.dirname(processes.mark(pid)) == terms.execute

    def find() -> list[int]:
        found = list(filter(belongs, processes.everyone()))
        found += [pid for group in groups.existing() for pid in group.members()]
        return [pid for pid in processes.with_descendants(found) if processes.is_alive(pid)]

    kill_until_gone(find)
    for group in groups.existing():
        group.remove()
    for scratch in glob.glob(f"{glob.escape(terms.execute)}/dir_*"):
        if scratch.endswith(runtimes.FOLDER_SUFFIX):
            runtimes.remove_container(terms, scratch)
        folders.remove(scratch)
    temporary.remove_links(terms.execute)


def sweep_runner(order: Sweep, home: Home) -> None:
    """`home` is that of the runner's account."""
    sweep(order.terms, order.leaders)
    Cache.wipe(home, order.number)
    if order.number:
        with contextlib.suppress(OSError):
            os.rmdir(order.terms.execute)


def main() -> None:
    """On a shared host, the root helper runs this as the account that is to be swept."""
    order = msgspec.json.decode(sys.stdin.buffer.read(), type=Sweep)
    processes.send(filter(None, [order.runner]))
    is_dedicated = accounts.is_free(system.uid())
    if is_dedicated:
        processes.send([-1])  # Every other process of this account, at one stroke.
    sweep_runner(order, Home.locate().of(system.user_name()))
    if is_dedicated:
        leftovers = [*map(glob.escape, PUBLIC_FOLDERS), glob.escape(order.terms.execute)]
        for path in (
            path for top in leftovers for path in glob.glob(f"{top}/*", include_hidden=True)
        ):
            with contextlib.suppress(OSError):
                if os.lstat(path).st_uid == system.uid():
                    folders.remove(path)


if __name__ == "__main__":
    main()
