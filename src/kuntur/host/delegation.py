"""Cgroup delegation: root gives each runner a cgroup, in which the runner makes one for each
job."""

import contextlib
import glob
import hashlib
import os

from kuntur.host import cgroups
from kuntur.host.accounts import Account
from kuntur.host.home import Home
from kuntur.host.inherited import numbered
from kuntur.host.process_tree import kill_until_gone

DELEGATED_FILES = ("", "tasks", "cgroup.procs", "cgroup.threads", "cgroup.subtree_control")


def _group_name(account: Account, number: int) -> str:
    return f"{numbered('user', number)}.{account.name}"


class Delegation:
    """The cgroups that the root helper gives to the runners of one pool."""

    def __init__(self, home: Home, helper: int | str = "self") -> None:
        name = f"kuntur-{hashlib.sha256(os.fsencode(home.root)).hexdigest()[:12]}-users"
        own, root = cgroups.directories_of(".", helper), cgroups.directories_of("", helper)
        # Version 2's lie outside the service's own group, which systemd must be able to restart.
        self._unified = "memory" not in own
        self._leaf = cgroups.DAEMONS if self._unified else "."
        bases = [own.get(kind) for kind in cgroups.CONTROLLERS]
        found = [root.get(cgroups.UNIFIED)] if self._unified else bases
        self._tops = [f"{base}/{name}" for base in found if base and os.access(base, os.W_OK)]

    def can_limit(self) -> bool:
        roots = map(os.path.dirname, self._tops)
        return any(not self._unified or cgroups.has_memory(root, "controllers") for root in roots)

    def admit(self, account: Account, pid: int, number: int = 0) -> None:
        """Make a runner's cgroup, give it to the account, and move the runner into it."""
        for top in self._tops:
            group = f"{top}/{_group_name(account, number)}"
            os.makedirs(f"{group}/{self._leaf}", exist_ok=True)
            for above in (os.path.dirname(top), top) if self._unified else ():
                for kind in cgroups.CONTROLLERS:
                    with contextlib.suppress(OSError):
                        cgroups.write_control(f"{above}/cgroup.subtree_control", f"+{kind}")
            for directory in (group, f"{group}/{self._leaf}"):
                for file in DELEGATED_FILES:
                    with contextlib.suppress(FileNotFoundError):
                        os.chown(f"{directory}/{file}", account.uid, account.gid)
            cgroups.write_control(f"{group}/{self._leaf}/cgroup.procs", pid)

    def kill(self, account: Account, number: int = 0) -> None:
        """Kill every process in a runner's cgroup and below it."""

        def members() -> list[int]:
            lists = [
                cgroups.read_control(f"{directory}/cgroup.procs")
                for top in self._tops
                for directory, _, _ in os.walk(f"{top}/{_group_name(account, number)}")
            ]
            return [pid for pid in map(int, " ".join(lists).split()) if pid]

        kill_until_gone(members)

    def remove_empty(self) -> None:
        """Remove the cgroups of runners that have ended. Those of a living one all stay."""
        for top in self._tops:
            for group in glob.glob(f"{glob.escape(top)}/user*"):
                if not cgroups.read_control(f"{group}/{self._leaf}/cgroup.procs").strip():
                    for directory, _, _ in os.walk(group, topdown=False):
                        with contextlib.suppress(OSError):
                            os.rmdir(directory)
            with contextlib.suppress(OSError):
                os.rmdir(top)
