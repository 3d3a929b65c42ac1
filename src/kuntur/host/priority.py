"""Puts jobs behind the machine's owner for the CPU, and in order for the out-of-memory killer.

A process's nice value counts only within its cgroup or, with none, within its session (sched(7)).
So the owner comes first only if the group itself has a low weight.
"""

import contextlib
from collections.abc import Iterable

from kuntur.host import small_files

NICE_STEP = 1.25  # The kernel divides a weight by this for each step of nice.
USUAL_WEIGHTS = {"cpu.weight": (100, 1, 10_000), "cpu.shares": (1024, 2, 1 << 18)}  # And the range.


def weigh(directory: str, nice: int, cpus: int = 1) -> None:
    """Give a cgroup of either version the weight of `cpus` processes with that nice value."""
    for file in USUAL_WEIGHTS:
        with contextlib.suppress(FileNotFoundError, PermissionError):
            small_files.write(f"{directory}/{file}", b"%d" % weight(file, nice, cpus))


def weight(file: str, nice: int, cpus: int = 1) -> int:
    usual, least, most = USUAL_WEIGHTS[file]
    return min(max(round(usual * cpus / NICE_STEP**nice), least), most)


def renice_session(pid: int, nice: int) -> bool:
    """Set the nice value of a process's autogroup. False if that must be tried again: without
    root, the kernel allows ten such changes a second."""
    try:
        small_files.write(f"/proc/{pid}/autogroup", b"%d" % nice)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True


def kill_first(pids: Iterable[int | str]) -> None:
    """Have the kernel kill these processes, or their later children, before any other when memory
    runs out. If root has asked for that, they cannot undo it."""
    for pid in pids:
        with contextlib.suppress(OSError):
            small_files.write(f"/proc/{pid}/oom_score_adj", b"1000")
