"""Facts about this host and its user. Every command waits for this module, so it loads nothing.

It is the one part of `host` that any layer may import.
"""

import os
import sys
from collections.abc import Callable, Mapping

from kuntur.errors import KunturError

TYPE_CHECKING = False  # Importing `typing` would add a seventh to condor_wait's time.
if TYPE_CHECKING:
    import _socket
    from typing import TypeVar

    Socket = TypeVar("Socket", bound=_socket.socket)

LINUX_ONLY = (
    *("manager", "submit host", "runtimes", "shells", "init", "submit_dag", "dagman", "dag"),
    *("ssh_to_job", "slurm", "mpirun", "rsh", "backup", "restore", "move_database", "web"),
)
USUAL_UMASK = 0o022
HOST_NAME_FILE = "hostname"  # In a pool's directory.

# ruff: noqa: F403
if sys.platform == "win32":
    from kuntur.host.windows.system import *
else:
    NAME = "macOS" if sys.platform == "darwin" else "Linux"
    ROOT = "root"
    ALSO_LACKS: tuple[str, ...] = ("worker", "doctor")  # On macOS.
    SPLIT_OLD_ARGUMENTS = None  # With no rules of its own, the submit language's hold.
    HIDE = "chmod 600 {}"  # Keeps other users out of a file.
    CAN_SLEEP = False  # With no HIBERNATE_COMMAND.
    STDIN: int | str = "/dev/stdin"
    NO_WAIT, NO_TERMINAL = os.O_NONBLOCK, os.O_NOCTTY
    PATH_ONLY: int = getattr(os, "O_PATH", os.O_RDONLY)
    FOR_SYNC = os.O_RDONLY
    OWN_BITS = 0o400  # Of a file's mode: those that a copy must have, and those that travel.
    SENT_BITS = 0o777

    def uid() -> int:
        return os.getuid()

    def gid() -> int:
        return os.getgid()

    def is_root() -> bool:
        return os.geteuid() == 0

    def login_name(uid: int) -> str:
        """The account's name, or its number if it has none, as often in a container. A dedicated
        account goes by its number too."""
        import pwd

        try:
            name = pwd.getpwuid(uid).pw_name
        except KeyError:
            return str(uid)
        return str(uid) if name == f"kuntur-{uid}" else name

    def home_of(user: str) -> str:
        import pwd

        try:
            return pwd.getpwnam(user).pw_dir
        except KeyError:
            return ""

    def owner_of(path: str) -> int:
        return os.stat(path).st_uid

    def uname() -> tuple[str, str, str]:
        """The names of the kernel, the host and the processor."""
        kernel, host, _, _, processor = os.uname()
        return kernel, host, processor

    def release() -> dict[str, str]:
        import platform

        try:
            return platform.freedesktop_os_release()
        except OSError:
            return {}

    def cpus() -> int:
        return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1

    def memory_mib() -> int:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20

    def shared_root() -> str:
        return "/var/lib/kuntur"

    def is_roots(directory: str) -> bool:
        """Whether root has made the shared directory. On Linux nobody else can."""
        return True

    def config_directory(environment: Mapping[str, str]) -> str:
        """The user's configuration directory, as platformdirs has it. Importing that would add a
        quarter to a command's time."""
        return environment.get("XDG_CONFIG_HOME", "").strip() or os.path.expanduser("~/.config")

    def set_mode(descriptor: int, path: str, mode: int) -> None:
        os.fchmod(descriptor, mode)

    def is_private(path: str) -> bool:
        return not os.stat(path).st_mode & 0o077

    def portable(path: str) -> str:
        """A path in the form that a job's ad has."""
        return path

    def native(path: str) -> str:
        """A path from a job's ad in this system's form."""
        return path

    def invalid_name(names: list[str]) -> str:
        """Why one directory cannot hold all of these names. Empty if it can."""
        return ""

    def allow_many_files() -> None:
        import resource

        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    def start_writing(descriptor: int) -> None:
        """Hint that the file's data should go to the disk now."""
        if sys.platform == "linux":
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)

    def let_wait(descriptor: int) -> None:
        """Undo NO_WAIT."""
        os.set_blocking(descriptor, True)

    def path_of(descriptor: int) -> str:
        return f"/proc/self/fd/{descriptor}"

    def describe(error: OSError) -> str:
        return os.strerror(error.errno or 0)

    def connect_local(path: str, kind: "Callable[[int], Socket]") -> "Socket":
        """Connect to a Unix socket through its open directory, since an address holds 107 bytes."""
        import _socket

        directory = os.open(os.path.dirname(path), PATH_ONLY)
        try:
            connection = kind(_socket.AF_UNIX)
            if failure := connection.connect_ex(
                f"/proc/self/fd/{directory}/{os.path.basename(path)}"
            ):
                connection.close()
                raise OSError(failure, os.strerror(failure))
        finally:
            os.close(directory)
        return connection


def node_name() -> str:
    return uname()[1]


def name_in_pool() -> str:
    """The name that this host had when its pool's directory was made. Queued jobs and running
    ones know the host by it, so it stays when DHCP gives a laptop another."""
    from kuntur.host.home import Home

    try:
        with open(Home.locate().path(HOST_NAME_FILE), "rb") as file:
            name = os.fsdecode(file.readline(256).strip())
        return name if name and name.isprintable() else node_name()  # The file may be damaged.
    except (OSError, KunturError):  # Whatever needs the pool will say what is wrong with it.
        return node_name()


def given_cpus() -> int:
    """How many cores a container or an allocation lets this process keep busy."""
    if sys.platform != "linux":
        return cpus()
    from kuntur.host.linux.limits import cpu_limits

    return min([cpus(), *cpu_limits(os.environ)])


def given_memory_mib() -> int:
    if sys.platform != "linux":
        return memory_mib()
    from kuntur.host.linux.limits import memory_limits

    return min([memory_mib(), *memory_limits(os.environ)])


def user_name() -> str:
    return login_name(uid())


def umask() -> int:
    """This process's umask. Where it can be read, it is not changed, since other threads share
    it."""
    if NAME == "Linux":
        with open("/proc/self/status", "rb") as status:
            for line in status:
                if line.startswith(b"Umask:"):
                    return int(line.split()[1], 8)
    if NAME == "Windows":
        return USUAL_UMASK
    os.umask(found := os.umask(0o077))
    return found


def lacks(what: str) -> bool:
    """Whether `what`, a role, command or feature in LINUX_ONLY, is not implemented here."""
    return NAME != "Linux" and what in (*LINUX_ONLY, *ALSO_LACKS)


def require(what: str, called: str) -> None:
    """Raise if this system lacks `what`. The message names it as `called`."""
    if lacks(what):
        fix = "use a Linux host for that. A pool is joined with the line from `kuntur invite` there"
        raise KunturError(f"{called} is not implemented for {NAME}", fix)
