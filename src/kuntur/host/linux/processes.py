"""Inspects and signals other processes, through /proc. Any of them may end at any moment."""

import contextlib
import ctypes
import functools
import os
import signal
from collections.abc import Iterable

from kuntur.host.small_files import Control, read

MARK = "_CONDOR_SCRATCH_DIR"  # A job's processes inherit it, even if they leave its group.
KILL, HANG_UP = signal.SIGKILL, signal.SIGHUP
PR_SET_DUMPABLE, PR_SET_NAME, PR_SET_CHILD_SUBREAPER = 4, 15, 36
TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
PAGE_KIB = os.sysconf("SC_PAGE_SIZE") >> 10
NOT_ORPHANS: set[int] = set()  # Children of the main thread that it did not adopt.


def status_fields(pid: int) -> list[bytes]:
    """The fields of /proc/PID/stat after the program's name, which may hold anything."""
    return read(f"/proc/{pid}/stat").rpartition(b") ")[2].split()


def adopt_orphans() -> None:
    """Make descendants whose parents die become children of this process's main thread."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def forbid_tracing() -> None:
    """Keep the account's other processes out of this one's memory and descriptors."""
    ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)


def set_name(name: str) -> None:
    """Set the name that `top` shows, and that a job's `pkill python` looks at."""
    ctypes.CDLL(None).prctl(PR_SET_NAME, name.encode(), 0, 0, 0)


@functools.cache
def _children() -> Control:
    return Control(f"/proc/self/task/{os.getpid()}/children", "r", is_kept=True)


def _adopted() -> bytes:
    return _children().read() and read(f"/proc/self/task/{os.getpid()}/children")


def orphans() -> list[int]:
    """The adopted processes that still live. The main thread must start none of its own."""
    living = []
    for pid in {*map(int, _adopted().split())} - NOT_ORPHANS:
        with contextlib.suppress(ChildProcessError):
            if os.waitpid(pid, os.WNOHANG)[0] == 0:
                living.append(pid)
    return living


def most() -> int:
    """How many processes and threads the kernel allows in all."""
    return min(int(read(f"/proc/sys/kernel/{name}")) for name in ("pid_max", "threads-max"))


def everyone() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def with_descendants(pids: Iterable[int]) -> list[int]:
    found = list(pids)
    for pid in found:
        with contextlib.suppress(OSError):
            for thread in os.listdir(f"/proc/{pid}/task"):
                found += map(int, read(f"/proc/{pid}/task/{thread}/children").split())
    return list(dict.fromkeys(found))


def identity(pid: int) -> tuple[int, int]:
    """A process's id and start time. Together they never name another process."""
    fields = status_fields(pid)
    return pid, int(fields[19]) if fields else 0


def is_alive(pid: int) -> bool:
    fields = status_fields(pid)
    return bool(fields) and (fields[0] not in b"ZX" or int(fields[17]) > 1)  # Or it has threads.


def has_runnable_thread(pid: int) -> bool:
    with contextlib.suppress(OSError):
        stats = (read(f"/proc/{pid}/task/{one}/stat") for one in os.listdir(f"/proc/{pid}/task"))
        return any(stat.rpartition(b") ")[2].startswith(b"R") for stat in stats)
    return False


def session(pid: int) -> int:
    try:
        return os.getsid(pid)
    except OSError:
        return 0


def environment(pid: int) -> dict[str, str]:
    variables = os.fsdecode(read(f"/proc/{pid}/environ")).split("\0")
    return {name: value for name, _, value in (one.partition("=") for one in variables) if name}


def mark(pid: int) -> str:
    """The scratch directory of the job that a process belongs to, from its environment."""
    return environment(pid).get(MARK, "")


def send(pids: Iterable[int], number: int = signal.SIGKILL) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def kill_group(leader: int) -> None:
    """Kill a process that was started in a session of its own, and all that it has started."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def cpu_seconds(pids: Iterable[int]) -> tuple[float, float]:
    """User and system time, with that of the children that they have waited for."""
    user = system = 0
    for fields in filter(None, map(status_fields, pids)):
        user += int(fields[11]) + int(fields[13])
        system += int(fields[12]) + int(fields[14])
    return user / TICKS_PER_SECOND, system / TICKS_PER_SECOND


def tree_cpu_seconds(roots: list[int]) -> float:
    return sum(cpu_seconds(with_descendants(roots)))


def memory_kib(pids: list[int]) -> int:
    """Resident memory that no file backs. Pages that forked processes share count once."""
    if len(pids) == 1:
        return _field_sum(f"/proc/{pids[0]}/status", (b"RssAnon:", b"RssShmem:"))
    return sum(
        _field_sum(f"/proc/{pid}/smaps_rollup", (b"Pss_Anon:", b"Pss_Shmem:"))
        or memory_kib([pid])  # Linux before 5.3 has no such fields.
        for pid in pids
    )


def _field_sum(path: str, names: tuple[bytes, ...]) -> int:
    return sum(int(line.split()[1]) for line in read(path).splitlines() if line.startswith(names))


def terminals(pids: Iterable[int]) -> set[int]:
    """The device numbers of their controlling terminals."""
    return {int(fields[4]) for fields in filter(None, map(status_fields, pids))} - {0}
