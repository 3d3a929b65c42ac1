"""Facts about this host and its user."""

import _socket
import contextlib
import ctypes
import errno
import functools
import msvcrt
import os
import sys
from collections.abc import Mapping
from typing import TypeVar

import psutil
import win32api
import win32file

from kuntur.host.windows import quoting, rights, users
from kuntur.host.windows.calls import as_os_error
from kuntur.host.windows.paths import invalid_name as invalid_name
from kuntur.host.windows.paths import native as native
from kuntur.host.windows.paths import portable as portable

_Socket = TypeVar("_Socket", bound=_socket.socket)

NAME = "Windows"
ROOT = "an administrator"
ALSO_LACKS = ()
SPLIT_OLD_ARGUMENTS = quoting.split
HIDE = 'icacls "{}" /inheritance:r /remove *S-1-5-32-545 *S-1-5-11 *S-1-1-0'
CAN_SLEEP = True
STDIN = 0
NO_WAIT = NO_TERMINAL = PATH_ONLY = os.O_BINARY  # All that opening a file needs here.
FOR_SYNC = os.O_RDWR
OWN_BITS = 0o600  # A file that may not be written can be neither synced nor replaced.
SENT_BITS = 0o755  # Every file claims that all may write to it.
FIRST_BUILD_OF_11 = 22000
MACHINES = {"AMD64": "x86_64", "X86": "i686", "ARM64": "arm64"}


@functools.cache
def uid() -> int:
    return users.of_process(os.getpid())


def gid() -> int:
    return 0


def is_root() -> bool:
    return uid() == 0


def login_name(number: int) -> str:
    if number == 0:
        return win32api.GetUserName()
    if number < 1 << 32:
        return str(number)
    return users.name_of(number.to_bytes((number.bit_length() + 7) // 8).decode())


def home_of(user: str) -> str:
    return os.path.expanduser("~") if user.lower() == login_name(uid()).lower() else ""


def owner_of(path: str) -> int:
    """The number of a file's owner. An administrator's file may be the group's or the person's."""
    sid = rights.owner(path)
    return uid() if sid == users.sid_in(users.own_token()) else users.of_sid(sid)


def uname() -> tuple[str, str, str]:
    machine = os.environ.get("PROCESSOR_ARCHITEW6432") or os.environ["PROCESSOR_ARCHITECTURE"]
    return "WINDOWS", _socket.gethostname().lower(), MACHINES.get(machine.upper(), machine)


def release() -> dict[str, str]:
    """The facts of /etc/os-release. Windows 11 calls itself 10.0 too, so its build decides."""
    version = sys.getwindowsversion()
    major = 11 if version.major == 10 and version.build >= FIRST_BUILD_OF_11 else version.major
    name = f"Windows {major} (build {version.build})"
    return {"ID": "windows", "VERSION_ID": f"{major}.{version.minor}", "PRETTY_NAME": name}


def cpus() -> int:
    return os.cpu_count() or 1


def memory_mib() -> int:
    return psutil.virtual_memory().total >> 20


def shared_root() -> str:
    return os.path.join(os.environ.get("PROGRAMDATA", r"C:\ProgramData"), "kuntur")


def is_roots(directory: str) -> bool:
    """Whether an administrator owns the directory. Any user could have made it."""
    with contextlib.suppress(OSError):
        return owner_of(directory) == 0
    return False


def config_directory(environment: Mapping[str, str]) -> str:
    return environment.get("LOCALAPPDATA") or os.path.expanduser(r"~\AppData\Local")


def is_private(path: str) -> bool:
    return not rights.of_everybody(path)


def set_mode(descriptor: int, path: str, mode: int) -> None:
    own = rights.all_for(users.sid_in(users.own_token()))
    rights.protect(path, own + (rights.USERS_READ if mode & 0o004 else ""))


def allow_many_files() -> None:
    """Do nothing, since Windows has no low limit on open files."""


def start_writing(descriptor: int) -> None:
    """Do nothing, since Windows has no hint to start writing a file to disk."""


def let_wait(descriptor: int) -> None:
    """Do nothing: reading and writing always block here."""


def path_of(descriptor: int) -> str:
    with as_os_error():
        return win32file.GetFinalPathNameByHandle(msvcrt.get_osfhandle(descriptor), 0)


def describe(error: OSError) -> str:
    """The error's text. A socket's errors have numbers that the C library does not know."""
    code = error.winerror or error.errno or 0
    if error.winerror or code >= errno.WSABASEERR:
        return ctypes.FormatError(code).rstrip(".")
    return os.strerror(code)


def connect_local(path: str, kind: type[_Socket]) -> _Socket:
    from kuntur.host.windows.peers import address_in

    address, connection = address_in(path), kind()
    try:
        connection.connect(address)
    except OSError:
        connection.close()
        raise
    return connection
