"""The final kill: removing all that a runner's jobs have left on the machine."""

import glob
import os

from kuntur.agent import runtimes
from kuntur.agent.protocol import Terms
from kuntur.host import folders, processes
from kuntur.host.cgroups import Groups
from kuntur.host.family import kill_until_gone


def sweep(terms: Terms, leaders: list[tuple[int, int]]) -> None:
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
