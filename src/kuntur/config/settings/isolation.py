"""How a machine keeps its jobs apart."""

from typing import TYPE_CHECKING

from kuntur.config.setting import Setting, boolean, count, expression, optional, words
from kuntur.errors import KunturError
from kuntur.macros.syntax import excerpt

if TYPE_CHECKING:
    from kuntur.classad import Expr


def directories(text: str) -> "list[str] | Expr | None":
    """A list of absolute paths, which may be in quotes, or an expression that gives one."""
    if text.lower() == "auto":
        return None
    if "(" in text or text.count('"') > 2:
        return expression(text)
    for name in (names := words(text.strip('"'))):
        if not name.startswith("/") or not name.strip("/."):
            cause = f"{excerpt(name)} is not the full path of a directory below /"
            raise KunturError(cause, "write a list such as /tmp, /var/tmp")
    return names


MOUNT_UNDER_SCRATCH = Setting(
    "MOUNT_UNDER_SCRATCH",
    directories,
    "auto",
    "Directories of which each job gets its own, or an expression that gives them for a job. "
    "`auto` is `/tmp, /var/tmp` on a shared host, and none in a personal pool. It needs root.",
)
MOUNT_PRIVATE_DEV_SHM = Setting(
    "MOUNT_PRIVATE_DEV_SHM",
    optional(boolean),
    "",
    "Give each job its own `/dev/shm` and System V IPC. By default this is true on a shared host, "
    "and wherever `MOUNT_UNDER_SCRATCH` names a directory.",
)
STARTER_HIDE_GPU_DEVICES = Setting(
    "STARTER_HIDE_GPU_DEVICES",
    boolean,
    "true",
    "On a shared host, keep a job from opening GPUs that it was not given.",
)
MAX_PROCESSES_PER_CPU = Setting(
    "MAX_PROCESSES_PER_CPU",
    optional(count),
    "",
    "On a shared host, how many processes and threads a job may have for each of its cores. 0 "
    "means no limit. By default the cores share half of the kernel's limit: 512 to 10,000 each.",
)
