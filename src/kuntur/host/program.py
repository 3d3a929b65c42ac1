"""The types for a command to start, and for a process that has started."""

from dataclasses import dataclass, replace
from typing import Protocol

from kuntur.host.system import USUAL_UMASK


class Process(Protocol):
    """The part of `subprocess.Popen` that a runner needs."""

    pid: int
    returncode: int | None

    def poll(self) -> int | None: ...

    def wait(self, timeout: float | None = None) -> int: ...


class SetUpError(OSError):
    """The machine could not give a process what it should have. The program is not at fault."""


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
