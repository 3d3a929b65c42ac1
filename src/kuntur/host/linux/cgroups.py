"""Control groups, of either version: they hold all of a job's processes, and limit them."""

import contextlib
import functools
import glob
import itertools
import logging
import os
import re
import weakref
from collections.abc import Iterator

from kuntur.host import logins, priority, small_files
from kuntur.host.small_files import Control

CONTROLLERS = ("memory", "cpu")
UNIFIED = ""  # Version 2's one hierarchy, which /proc/self/cgroup gives no controller.
DAEMONS = "kuntur-daemons"  # A group that has processes cannot give controllers to its children.
MOST_DAEMON_NICE = 10  # With less of the CPU, daemons would miss their deadlines.
MOST_KEPT_OPEN = 64  # Each group has three descriptors. Many accounts may have only 1,024.

_SOME_KILLED = re.compile(rb"^oom_kill [1-9]", re.M)
_is_undelegated = functools.cache(logins.is_undelegated_unit)

log = logging.getLogger(__name__)


def write_control(path: str, text: object) -> None:
    small_files.write(path, str(text).encode())


def read_control(path: str) -> str:
    return small_files.read(path).decode()


def _counts(path: str) -> dict[str, int]:
    return {name: int(value) for name, value in map(str.split, read_control(path).splitlines())}


def directories_of(base: str, pid: int | str = "self") -> dict[str, str]:
    """Return the directory of the group `base` by controller. `.` is the process's own group."""
    own: dict[str, str] = {}
    for line in read_control(f"/proc/{pid}/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        own |= dict.fromkeys(controllers.split(","), path)
    found = {}
    if UNIFIED in own:
        own[UNIFIED] = own[UNIFIED].removesuffix(DAEMONS)
    for line in read_control("/proc/self/mountinfo").splitlines():
        if mount := re.fullmatch(r"\S+ \S+ \S+ (\S+) (\S+) .* - cgroup(2?) \S+ (\S+)", line):
            root, point, unified, options = mount.groups()
            for name in own.keys() & ({UNIFIED} if unified else set(options.split(","))):
                path = os.path.relpath(own[name] if base == "." else f"/{base}", root)
                if not path.startswith(".."):
                    found[name] = os.path.normpath(os.path.join(point, path))
    return found


@functools.cache
def _tasks_descriptor(directory: str) -> int:
    """An open `tasks` file of version 1, through which a thread returns to that group."""
    return os.open(f"{directory}/tasks", os.O_WRONLY)


def _tree(directory: str) -> list[str]:
    """The group and those that a job has made inside it, deepest first."""
    with contextlib.suppress(OSError):
        if os.stat(directory).st_nlink > 2:
            return [path for path, _, _ in os.walk(directory, topdown=False)]
    return [directory]


def _pids(directory: str) -> list[int]:
    return [pid for pid in map(int, read_control(f"{directory}/cgroup.procs").split()) if pid]


def has_memory(directory: str, file: str) -> bool:
    """Whether version 2 lists that controller in `controllers` or in `subtree_control`."""
    return "memory" in read_control(f"{directory}/cgroup.{file}").split()


def _processes_in(base: str) -> list[int]:
    """The processes that keep a group from limiting its children. The root group has none such."""
    return _pids(base) if os.path.exists(f"{base}/cgroup.type") else []


def _all_work_in(pids: list[int], directory: str) -> bool:
    try:
        return all(os.path.samefile(f"/proc/{pid}/cwd", directory) for pid in pids)
    except OSError:
        return False


def _enable_controllers(base: str) -> bool:
    """Enable version 2's controllers for the children of `base`. The pool's daemons are moved to a
    child group for that, but no other process is ever moved."""
    if not has_memory(base, "controllers"):
        return False
    with contextlib.suppress(OSError):
        if pids := _processes_in(base):
            if not _all_work_in(pids, ".") or _is_undelegated(base):
                return False
            os.makedirs(f"{base}/{DAEMONS}", exist_ok=True)
            for pid in pids:
                write_control(f"{base}/{DAEMONS}/cgroup.procs", pid)
        # Memory must be first. Beside processes, cpu alone is allowed, and shuts every child.
        for name in CONTROLLERS:
            write_control(f"{base}/cgroup.subtree_control", f"+{name}")
    return has_memory(base, "subtree_control")


class Group:
    """One job's group. `directories` has either version 1's controllers, or UNIFIED alone."""

    _was_reniced = False  # If any group was, the usual weights must be written again.

    def __init__(self, directories: dict[str, str], homes: dict[str, str]) -> None:
        self.directories = directories
        self._unified = UNIFIED in directories
        self._main = directories[UNIFIED if self._unified else "memory"]
        controllers = [] if self._unified else [name for name in directories if name in homes]
        self._task_files = [Control(f"{directories[name]}/tasks", "w") for name in controllers]
        self._exits = [homes[name] for name in controllers]
        name = "memory.events" if self._unified else "memory.oom_control"
        self._kills = Control(f"{self._main}/{name}", "r")
        self.was_killed = False
        self._limits: tuple[int, int] | None = None
        self.counts_memory = not self._unified or os.path.exists(f"{self._main}/memory.max")

    @property
    def unified_directory(self) -> str:
        """Where a new process must be started under version 2. Empty under version 1."""
        return self._main if self._unified else ""

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Put this thread in the group for a block, so that its children start inside. Version 1
        only."""
        try:
            for task_file in self._task_files:
                task_file.write(b"0")
            yield
        finally:
            for home in self._exits:
                os.write(_tasks_descriptor(home), b"0")

    def keep_open(self) -> None:
        for control in (*self._task_files, self._kills):
            control.is_kept = True

    def limit(self, memory_mib: int, cpus: int) -> None:
        """Set the memory limit and the CPU weight. A `memory_mib` of 0 means no limit."""
        if self._limits == (memory_mib, cpus):
            return
        self._limits = memory_mib, cpus
        size, main = memory_mib << 20, self._main
        if self._unified:
            writes: list[tuple[str, object]] = [
                (f"{main}/memory.max", size or "max"),
                (f"{main}/memory.swap.max", 0 if size else "max"),
                (f"{main}/memory.oom.group", 1),
                (f"{main}/cpu.weight", min(100 * cpus, 10_000)),
            ]
        else:
            writes = [
                (f"{main}/memory.memsw.limit_in_bytes", -1),  # It may never be the lower one.
                (f"{main}/memory.limit_in_bytes", size or -1),
                (f"{main}/memory.memsw.limit_in_bytes", size or -1),
            ]
            if "cpu" in self.directories:
                writes.append((f"{self.directories['cpu']}/cpu.shares", 1024 * cpus))
        for path, value in writes:
            with contextlib.suppress(FileNotFoundError):  # A controller or swap that is off.
                write_control(path, value)

    def renice(self, nice: int, cpus: int) -> None:
        """Lower the CPU weight that `limit` has set. Where the pool has a group to itself, that
        group's weight is what counts against other programs."""
        if not (nice or Group._was_reniced):
            return
        Group._was_reniced = True
        for directory in self.directories.values():
            priority.weigh(directory, nice, cpus)
            if os.path.isdir(f"{os.path.dirname(directory)}/{DAEMONS}"):
                priority.weigh(os.path.dirname(directory), min(nice, MOST_DAEMON_NICE))

    def members(self) -> list[int]:
        return [
            pid for directory in _tree(self._main) for pid in _pids(directory) if pid != os.getpid()
        ]

    def freeze(self, frozen: bool) -> bool:
        """Freeze or thaw the job; False if that fails. Unlike SIGSTOP, the job cannot see or undo
        it."""
        return self._try_write("cgroup.freeze", int(frozen))

    def kill(self) -> None:
        """Kill all processes at once where the kernel can, so that no fork escapes."""
        self.was_killed |= self._try_write("cgroup.kill", 1)

    def _try_write(self, file: str, value: int) -> bool:
        with contextlib.suppress(OSError):
            if self._unified:
                write_control(f"{self._main}/{file}", value)
                return True
        return False

    def memory_kib(self) -> int:
        """The memory in use, without the page cache, which the kernel takes back before it
        kills."""
        counts = _counts(f"{self._main}/memory.stat")
        names = ("anon", "shmem") if self._unified else ("total_rss", "total_shmem")
        return sum(counts.get(name, 0) for name in names) >> 10

    def ran_out(self) -> bool:
        """Whether the kernel has killed a process of the group for lack of memory."""
        return bool(_SOME_KILLED.search(self._kills.read()))

    def reached_limit(self) -> bool:
        """Whether the group has been at its own memory limit. If not, a kill had another cause."""
        if self._unified:
            return _counts(f"{self._main}/memory.events").get("oom", 0) > 0
        files = ("limit_in_bytes", "max_usage_in_bytes", "memsw.max_usage_in_bytes")
        limit, *peaks = (int(read_control(f"{self._main}/memory.{file}") or 0) for file in files)
        return max(peaks) >= 0.9 * limit

    def remove(self) -> None:
        for control in (*self._task_files, self._kills):
            control.close()
        for directory in itertools.chain(*map(_tree, self.directories.values())):
            with contextlib.suppress(OSError):
                os.rmdir(directory)


def group_of(pid: int, name: str) -> Group | None:
    """The group that another program has put a process in, if `name` is in its path."""
    directories = directories_of(".", pid)
    kind = "memory" if "memory" in directories else UNIFIED
    return Group({kind: directories[kind]}, {}) if name in directories.get(kind, "") else None


class Groups:
    """A pool's groups, all named `name`.N. Emptied ones are used again, which is quicker."""

    def __init__(self, base: str, name: str, maker: int | str = "self") -> None:
        self._name = name
        self._homes = directories_of(".", maker)
        self._bases = self._usable(directories_of(base, maker)) if base else {}
        self._numbers = itertools.count()
        self._spare: list[Group] = []
        self._kept: weakref.WeakSet[Group] = weakref.WeakSet()
        self._lacks_controllers = UNIFIED in self._bases

    def _usable(self, directories: dict[str, str]) -> dict[str, str]:
        """Those of the controllers' directories in which this account can make and fill groups."""

        def is_ours(name: str, file: str) -> bool:
            places = (directories.get(name), self._homes.get(name))
            return all(place and os.access(f"{place}/{file}", os.W_OK) for place in places)

        if is_ours("memory", "tasks"):
            return {name: directories[name] for name in CONTROLLERS if is_ours(name, "tasks")}
        if not is_ours(UNIFIED, "cgroup.procs"):
            return {}
        # To move a process, one must also be allowed to write to the groups' common ancestor.
        above = os.path.commonpath([directories[UNIFIED], self._homes[UNIFIED]])
        return (
            {UNIFIED: directories[UNIFIED]} if os.access(f"{above}/cgroup.procs", os.W_OK) else {}
        )

    def can_limit(self, pool_directory: str) -> bool:
        if not (base := self._bases.get(UNIFIED)):
            return bool(self._bases)
        pids = _processes_in(base)
        is_ours = _all_work_in(pids, pool_directory) and not (pids and _is_undelegated(base))
        return has_memory(base, "controllers") and is_ours

    def lend(self) -> tuple[dict[str, str], str]:
        """The parents and the name for groups that a launcher makes, and that `existing` finds."""
        if self._lacks_controllers:
            _enable_controllers(self._bases[UNIFIED])
        return self._bases, f"{self._name}.isolated"

    def _group(self, name: str) -> Group:
        return Group({kind: f"{base}/{name}" for kind, base in self._bases.items()}, self._homes)

    def take(self) -> Group | None:
        """An empty group for a job, or None if this machine gives us no cgroups."""
        # Tried for each job, since the command that started the pool soon leaves its group.
        if self._lacks_controllers and _enable_controllers(self._bases[UNIFIED]):
            self._lacks_controllers = False
            self._spare.clear()
        with contextlib.suppress(IndexError):
            return self._spare.pop()
        name = f"{self._name}.{next(self._numbers)}"
        try:
            for base in self._bases.values():
                os.makedirs(f"{base}/{name}", exist_ok=True)
        except OSError as error:
            log.warning("running a job without a cgroup: %s", error)
            self._group(name).remove()
            return None
        return self._group(name) if self._bases else None

    def give_back(self, group: Group) -> None:
        """Keep an empty group for the next job."""
        if group.was_killed:  # A job would start slowly in it.
            group.remove()
            return
        group.freeze(False)
        if group not in self._kept and len(self._kept) < MOST_KEPT_OPEN:
            self._kept.add(group)
            group.keep_open()
        self._spare.append(group)

    def existing(self) -> list[Group]:
        patterns = (f"{glob.escape(base)}/{self._name}.*" for base in self._bases.values())
        names = {os.path.basename(path) for pattern in patterns for path in glob.glob(pattern)}
        return [self._group(name) for name in names]
