"""Sleep. As a program, this is the HIBERNATE_COMMAND of a machine that names none."""

import ctypes
import sys

import win32api
import win32con
import win32security

from kuntur.host.windows import users
from kuntur.host.windows.calls import as_os_error


def default_route() -> str:
    """The name of the default route's network card. It only reads the table of routes."""
    tables, index, luid = ctypes.WinDLL("iphlpapi"), ctypes.c_uint32(), ctypes.c_uint64()
    name = ctypes.create_unicode_buffer(257)
    failed = (
        tables.GetBestInterface(0, ctypes.byref(index))
        or tables.ConvertInterfaceIndexToLuid(index, ctypes.byref(luid))
        or tables.ConvertInterfaceLuidToAlias(ctypes.byref(luid), name, ctypes.c_size_t(len(name)))
    )
    return "" if failed else name.value


def sleep(depth: str) -> None:
    """Suspend, hibernate or power off the machine. It returns once the machine is awake again."""
    with as_os_error():
        privilege = win32security.LookupPrivilegeValue(None, win32con.SE_SHUTDOWN_NAME)
        token = users.own_token(win32con.TOKEN_ADJUST_PRIVILEGES | win32con.TOKEN_QUERY)
        wanted = [(privilege, win32con.SE_PRIVILEGE_ENABLED)]
        win32security.AdjustTokenPrivileges(token, False, wanted)
        if depth == "poweroff":  # Without force, so a program with unsaved work can refuse.
            win32api.InitiateSystemShutdown(None, "This machine is idle.", 0, False, False)
            return
    suspend = ctypes.WinDLL("powrprof", use_last_error=True).SetSuspendState
    suspend.restype = ctypes.c_bool
    if not suspend(depth == "hibernate", False, False):
        raise ctypes.WinError(ctypes.get_last_error())


if __name__ == "__main__":
    try:
        sleep(sys.argv[1])
    except OSError as error:
        sys.exit(f"cannot {sys.argv[1]}: {error.strerror}; `powercfg /a` lists what is possible")
