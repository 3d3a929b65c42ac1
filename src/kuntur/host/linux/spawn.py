"""Starts a job's first process, and explains to the job's owner why that failed."""

import contextlib
import errno
import os
import resource
import shlex
import signal
import time

from kuntur.host import gil_gate
from kuntur.host.linux import rlimits
from kuntur.host.linux.cgroups import Group
from kuntur.host.linux.isolation import IsolatedGroup
from kuntur.host.linux.posix_spawn import SpawnRequest
from kuntur.host.program import Launch, Process, SetUpError

PATH = "/usr/local/bin:/usr/bin:/bin"
BUSY_TRIES = 200
BUSY_SECONDS = 0.005
HEAD_BYTES = 256  # As much as Linux reads to find a script's interpreter.


def prepare_to_spawn() -> None:
    """Give this process the state that jobs should inherit, whatever shell started the pool."""
    for number in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            os.set_inheritable(descriptor, descriptor <= 2)
    rlimits.raise_soft()
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))


def base_environment(user: str, commands: str) -> dict[str, str]:
    """The variables that any program expects. `commands` is a directory to add to PATH."""
    path = PATH if commands in PATH.split(":") else f"{PATH}:{commands}"
    user = os.environ.get("LOGNAME", user) if user.isdecimal() else user  # A dedicated account's.
    return {"PATH": path, "HOME": os.path.expanduser("~"), "USER": user, "LOGNAME": user}


def exit_of(status: int) -> tuple[int, bool]:
    """Split a status from `ProcessTree.wait` into a number, and whether it is a signal's."""
    return abs(status), status < 0


def signal_number(name: str) -> int:
    """The signal for a name with or without SIG, or for a number. SIGTERM if it is neither."""
    if name in (str(int(number)) for number in signal.valid_signals()):
        return int(name)
    return signal.Signals.__members__.get(f"SIG{name.upper().removeprefix('SIG')}", signal.SIGTERM)


def spawn(launch: Launch, streams: tuple[int, int, int], group: Group | None) -> Process:
    """Start a process that leads a new session. A stream may be `subprocess.DEVNULL`."""
    if isinstance(group, IsolatedGroup):
        return group.spawn(launch, streams)
    request, tries = SpawnRequest(launch, group), 0
    while True:
        try:
            with group.entered() if group else contextlib.nullcontext():
                gil_gate.release()
                return request.start(streams)
        except OSError as error:
            # Another thread's child holds our copy of the program open until its own exec.
            if error.errno != errno.ETXTBSY or (tries := tries + 1) == BUSY_TRIES:
                raise
            time.sleep(BUSY_SECONDS)


def problem_with(program: str, original: str) -> str:
    """What would keep `program` from starting. It may be a copy of the user's file `original`."""
    found = _find_problem(program)
    return found[1].replace("FILE", shlex.quote(original)) if found else ""


def why_not(program: str, original: str, error: Exception) -> str:
    """Explain why `program` did not start."""
    if isinstance(error, SetUpError):
        return str(error)
    if found := problem_with(program, original):
        return found
    if getattr(error, "errno", 0) == errno.ENOENT:
        return "the loader or interpreter that it names is not on this machine"
    if getattr(error, "errno", 0) == errno.ENOEXEC:
        return f"it is not a program for this machine's processor, {os.uname().machine}"
    if getattr(error, "errno", 0) == errno.E2BIG:
        return "its arguments or variables are too long for Linux. Pass long values in a file"
    return getattr(error, "strerror", None) or str(error)


def _find_problem(program: str) -> tuple[int, str] | None:
    """Return the errno and the reason why a program cannot start, or None if none is seen."""
    if not os.path.exists(program):
        return errno.ENOENT, "there is no such file on this machine"
    if not os.path.isfile(program):
        return errno.EACCES, "it is not a file"
    if not os.access(program, os.X_OK):
        return errno.EACCES, "it may not be run. Fix that with: chmod +x FILE"
    try:
        with open(program, "rb") as file:
            first = file.readline(HEAD_BYTES)
    except OSError:
        return None  # A program may be runnable and not readable.
    if first.startswith(b"\x7fELF"):
        return None
    if first.startswith(b"\xef\xbb\xbf#!"):
        return errno.ENOEXEC, r"it has a byte-order mark. Fix that with: sed -i '1s/^[^#]*//' FILE"
    if not first.startswith(b"#!") or not first[2:].split():
        return errno.ENOEXEC, "it is not a program, and has no first line such as #!/bin/sh"
    if first.endswith(b"\r\n"):
        return errno.ENOENT, r"it has Windows line ends. Fix that with: sed -i 's/\r$//' FILE"
    if not os.path.exists(interpreter := first[2:].split()[0]):
        name = interpreter.decode(errors="replace")
        return errno.ENOENT, f"its first line names the interpreter {name}, which is not here"
    return None
