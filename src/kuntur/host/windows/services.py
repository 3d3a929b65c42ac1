"""What an administrator sets up on a PC that serves the whole pool: a directory, and a service."""

import contextlib
import glob
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from itertools import chain
from typing import Any

import ntsecuritycon
import pywintypes
import win32service
import winerror

import kuntur
from kuntur.errors import KunturError
from kuntur.host.home import Home
from kuntur.host.windows import daemons, processes, rights, system
from kuntur.host.windows.calls import as_os_error

NAME = "Kuntur"
ABOUT = "Runs a pool's batch jobs while nobody uses this machine."
VARIABLES = "service.json"
IS_FOR_EVERY_WORKER = True  # Even in one person's pool, no job runs as an administrator.
STARTS_ON_JOINING = True
RESTART_MILLISECONDS = 5000
DIRECTORIES = {
    "": rights.USERS_READ,
    "run": rights.USERS_READ_FILES,
    "log": "",
    "spool": "",
    "users": rights.USERS_READ,
    "execute": rights.USERS_MAKE_OWN_DIRECTORIES,
}
INSTALL = r'install Python for all users, and Kuntur in it or in a venv under "C:\Program Files"'


def check(home: Home) -> None:
    """Raise unless this installation and directory can serve all users."""
    if problem := python_problem():
        raise problem
    _require_admin_owner(home)
    with contextlib.suppress(OSError), _opened() as service:
        if not win32service.QueryServiceConfig(service)[3].endswith(_quoted(home.root)):
            fix = f"run `sc stop {NAME}` and `sc delete {NAME}`, or join with -personal"
            raise KunturError("this PC already has a service for another pool's directory", fix)


def _require_admin_owner(home: Home) -> None:
    """Raise unless administrators own every file. Any user may add to a new directory in
    ProgramData, and the service would trust that."""
    names = glob.iglob("**", root_dir=home.root, recursive=True, include_hidden=True)
    for path in chain([home.root], map(home.path, names)):
        if os.path.lexists(path) and not system.is_roots(path):
            raise KunturError(f"{path} is not an administrator's", "delete it, and try again")


def python_problem() -> KunturError | None:
    """Why this Python cannot be used, or None. Jobs' accounts must be able to read it. The service
    runs it, so they must not be able to write to it."""
    for directory in (sys.base_prefix, sys.prefix, os.path.dirname(kuntur.__file__)):
        allowed = rights.of_everybody(directory)
        if not allowed & (ntsecuritycon.FILE_READ_DATA | ntsecuritycon.GENERIC_READ):
            return KunturError(
                f"other users cannot read {directory}, so no job could start", INSTALL
            )
        if allowed & rights.CHANGES:
            return KunturError(
                f"any user may change {directory}, which the service would run", INSTALL
            )
    return None


def lay_out(home: Home) -> None:
    """Make the pool's directories, with their owners and permissions."""
    rights.protect(home.root)
    _require_admin_owner(home)  # Again, now that nobody can add more.
    for name, entries in DIRECTORIES.items():
        os.makedirs(home.path(name), mode=0o700, exist_ok=True)
        rights.give_to_administrators(home.path(name))
        rights.protect(home.path(name), entries)
    with contextlib.suppress(FileExistsError), open(home.path("kuntur.conf"), "x") as file:
        file.write("# This host's settings. After a change, run condor_reconfig.\n")
    rights.protect(home.path("kuntur.conf"), rights.USERS_READ)


def hand_over(home: Home, names: list[str]) -> None:
    """Do nothing: the service may open whatever an administrator has made."""


def install(home: Home, roles: list[str], variables: dict[str, str]) -> None:
    """Install the service. It starts with the machine, as LocalSystem, and again if it fails."""
    with open(home.path(VARIABLES), "w") as file:
        json.dump({name: text for name, text in variables.items() if name != "PATH"}, file)
    line = f'"{sys.executable}" -P -m kuntur.host.windows.service {_quoted(home.root)}'
    kind = win32service.SERVICE_WIN32_OWN_PROCESS, win32service.SERVICE_AUTO_START
    how = (*kind, win32service.SERVICE_ERROR_NORMAL, line, None, False, None, None, None)
    with as_os_error():
        manager = win32service.OpenSCManager(None, None, win32service.SC_MANAGER_ALL_ACCESS)
        try:
            win32service.CreateService(manager, NAME, NAME, win32service.SERVICE_ALL_ACCESS, *how)
        except pywintypes.error as error:
            if error.winerror != winerror.ERROR_SERVICE_EXISTS:
                raise
    restarts = [(win32service.SC_ACTION_RESTART, RESTART_MILLISECONDS)]
    on_failure = {"ResetPeriod": 86400, "RebootMsg": None, "Command": None, "Actions": restarts}
    with _opened() as service:
        win32service.ChangeServiceConfig(service, *how, NAME)
        change = win32service.ChangeServiceConfig2
        change(service, win32service.SERVICE_CONFIG_DESCRIPTION, ABOUT)
        change(service, win32service.SERVICE_CONFIG_FAILURE_ACTIONS, on_failure)


def repair(home: Home, variables: dict[str, str], *, restarts: bool) -> bool:
    """Not implemented. The service keeps the Python with which this host joined."""
    return False


def failed_status(home: Home, role: str) -> int | None:
    """None: the service reports its own failure to start."""
    return None


def stop(home: Home, roles: tuple[str, ...]) -> None:
    """Do nothing: the service ends at a signal, and Windows then leaves it stopped."""


def stop_jobs(home: Home) -> None:
    """Do nothing: jobs end with their runners."""


def start(home: Home, role: str) -> bool:
    """Start the service, which has the helper's role and starts the other daemons."""
    if helper := daemons.holder(home, "helper"):
        processes.send([helper], processes.HANG_UP)
        return True
    try:
        with _opened() as service:
            win32service.StartService(service, None)
    except OSError as error:
        if error.winerror != winerror.ERROR_SERVICE_ALREADY_RUNNING:
            fix = f"see {home.log('helper')}, and `sc qc {NAME}`"
            raise KunturError(f"cannot start the service {NAME}: {error.strerror}", fix) from None
    return True


def can_limit(home: Home, helper: int | str) -> bool:
    return True


def advice(home: Home) -> str:
    return f"The service {NAME} runs, and starts with Windows. Its settings are in {home.root}."


@contextlib.contextmanager
def _opened() -> Iterator[Any]:
    with as_os_error():
        manager = win32service.OpenSCManager(None, None, win32service.SC_MANAGER_CONNECT)
        yield win32service.OpenService(manager, NAME, win32service.SERVICE_ALL_ACCESS)


def _quoted(word: str) -> str:
    return subprocess.list2cmdline([word])
