"""The types for a command to start, and for a process that has started."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from kuntur.host.system import USUAL_UMASK

SHARED_MEMORY = "/dev/shm"


class Process(Protocol):
    """The part of `subprocess.Popen` that a runner needs."""

    pid: int
    returncode: int | None

    def poll(self) -> int | None: ...

    def wait(self, timeout: float | None = None) -> int: ...


class SetUpError(OSError):
    """The machine could not give a process what it should have. The program is not at fault."""


class Isolation(NamedTuple):
    """What a runner asks its launcher to give a job. A limit of 0 is none."""

    has_cgroup: bool
    memory_mib: int
    cpus: int
    processes: int
    denied_devices: tuple[str, ...]
    directories: tuple[str, ...]  # Such as /tmp. The job gets new, empty ones.
    has_own_shared_memory: bool
    kept: tuple[str, ...]  # Entries of the host's directories that stay visible in the new ones.
    reaches_own_account: bool  # Whether it may signal and inspect its account's other processes.


@dataclass
class Launch:
    """A command with its environment and limits. It is no msgspec struct, since the root helper
    loads this and uses only the standard library."""

    argv: list[str]
    environment: dict[str, str]
    cwd: str
    stack_kib: int = 0  # 0 leaves it as it is.
    core_bytes: int = 0  # Less than 0 for no limit.
    nice: int = 0
    umask: int = USUAL_UMASK

    def with_program(self, argv: list[str], terminal: str) -> "Launch":
        environment = self.environment | ({"TERM": terminal} if terminal else {})
        return replace(self, argv=argv, environment=environment)
