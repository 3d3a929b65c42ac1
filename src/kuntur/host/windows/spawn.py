"""Starts a job's first process, and explains to the job's owner why that failed."""

import errno
import os
import signal
import stat
import subprocess

import psutil
import win32api
import win32con

from kuntur.host import gil_gate
from kuntur.host.program import Launch, Process
from kuntur.host.windows import processes, quoting
from kuntur.host.windows.cgroups import Group

RUNNABLE = ".exe, .bat, .cmd or .ps1"
# What programs take for granted. A worker that is no service has its user's other variables too.
VARIABLES = (
    "ALLUSERSPROFILE APPDATA COMMONPROGRAMFILES COMMONPROGRAMFILES(X86) COMMONPROGRAMW6432 "
    "COMPUTERNAME COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA NUMBER_OF_PROCESSORS OS PATH PATHEXT "
    "PROCESSOR_ARCHITECTURE PROCESSOR_IDENTIFIER PROCESSOR_LEVEL PROCESSOR_REVISION PROGRAMDATA "
    "PROGRAMFILES PROGRAMFILES(X86) PROGRAMW6432 PSMODULEPATH PUBLIC SYSTEMDRIVE SYSTEMROOT "
    "USERDOMAIN USERNAME USERPROFILE WINDIR"
)
# It waits until it is in its Job Object. Its console is its own, so a break reaches no other.
FLAGS = win32con.CREATE_SUSPENDED | subprocess.CREATE_NO_WINDOW | subprocess.IDLE_PRIORITY_CLASS


def prepare_to_spawn() -> None:
    """Switch off error boxes. Jobs inherit this, so a missing DLL is an exit code."""
    win32api.SetErrorMode(win32con.SEM_FAILCRITICALERRORS | win32con.SEM_NOOPENFILEERRORBOX)


def base_environment(user: str, commands: str) -> dict[str, str]:
    """The variables that any program expects. `commands` is a directory to add to PATH."""
    found = {name: os.environ[name] for name in VARIABLES.split() if name in os.environ}
    return found | {"PATH": f"{found.get('PATH', '').rstrip(';')};{commands}"}


def exit_of(status: int) -> tuple[int, bool]:
    """Split a status from `ProcessTree.wait` into a number, and whether it is a signal's."""
    return status, False


def signal_number(name: str) -> int:
    is_kill = name.upper().removeprefix("SIG") in ("KILL", str(processes.KILL))
    return processes.KILL if is_kill else signal.SIGTERM


def spawn(launch: Launch, streams: tuple[int, int, int], group: Group | None) -> Process:
    """Start a job's process suspended, put it in its Job Object, and let it run."""
    assert group
    if found := _find_problem(launch.argv[0]):
        raise OSError(*found)
    program, line, more = quoting.command_line(
        [_program(launch.argv[0]), *launch.argv[1:]], win32api.GetSystemDirectory()
    )
    for descriptor in streams[1:]:  # Only the C library knows that it was opened for appending.
        if descriptor != subprocess.DEVNULL and stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.lseek(descriptor, 0, os.SEEK_END)
    gil_gate.release()
    leader = subprocess.Popen(
        line,
        executable=program,
        env=_variables(launch.environment | more),
        cwd=launch.cwd,
        stdin=streams[0],
        stdout=streams[1],
        stderr=streams[2],
        creationflags=FLAGS,
    )
    try:
        access = win32con.PROCESS_SET_QUOTA | win32con.PROCESS_TERMINATE
        group.admit(win32api.OpenProcess(access, False, leader.pid))
        psutil.Process(leader.pid).resume()
    except BaseException:
        leader.kill()
        raise
    return leader


def _program(path: str) -> str:
    """The program's full path. Windows drops dots and blanks at a name's end, and only then sees
    whether it is a batch file."""
    return quoting.SHELL[0] if _is_shell(path) else os.path.abspath(path)


def _is_shell(path: str) -> bool:
    return os.path.splitdrive(path)[1] == quoting.SHELL[0]


def _variables(given: dict[str, str]) -> dict[str, str]:
    """The environment, sorted as Windows wants. Of names that differ only by case, the last
    wins."""
    scratch = given.get(processes.MARK)
    last = {name.upper(): (name, value) for name, value in given.items()}
    return {
        name: os.path.normpath(value) if scratch and value.startswith(scratch) else value
        for _, (name, value) in sorted(last.items())
    }


def problem_with(program: str, original: str) -> str:
    """What would keep `program` from starting. It may be a copy of the user's file `original`."""
    found = _find_problem(program)
    return found[1] if found else ""


def why_not(program: str, original: str, error: Exception) -> str:
    """Explain why `program` did not start."""
    if getattr(error, "winerror", 0) in (193, 216):  # Their texts have a blank to be filled in.
        return "it is not a program for this machine's Windows or processor"
    return getattr(error, "strerror", None) or str(error)


def _find_problem(program: str) -> tuple[int, str] | None:
    if _is_shell(program):
        return None
    if not os.path.isfile(program):
        return errno.ENOENT, "there is no such file on this machine"
    if _program(program).lower().endswith((*quoting.BATCH, quoting.SCRIPT)):
        return None
    with open(program, "rb") as file:
        first = file.read(4)
    if first.startswith(b"MZ"):
        return None
    if first == b"\x7fELF":
        return errno.ENOEXEC, "it is a program for Linux, and this machine has Windows"
    return errno.ENOEXEC, f"Windows runs only {RUNNABLE} files; call it from a batch file"
