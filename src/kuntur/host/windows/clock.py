"""The clock that leases are timed by."""

import ctypes
import os
import winreg

import win32api
import win32con

from kuntur.host.windows.calls import kernel

kernel.GetTickCount64.restype = ctypes.c_uint64


def uptime() -> float:
    """Seconds that never go back, count the machine's sleep, and are the same in every process."""
    return float(kernel.GetTickCount64() / 1000)


def seconds_slept() -> float:
    awake = ctypes.c_uint64()
    kernel.QueryUnbiasedInterruptTime(ctypes.byref(awake))
    return uptime() - awake.value / 10_000_000


def boot_id() -> str:
    """An id of this boot. It is in a volatile registry key, which lasts until the machine stops, or
    a user whose jobs ran here signs out."""
    key, _ = win32api.RegCreateKeyEx(
        win32con.HKEY_CURRENT_USER,
        r"Software\KunturBoot",
        win32con.KEY_READ | win32con.KEY_WRITE,
        Options=winreg.REG_OPTION_VOLATILE,
    )
    if not winreg.QueryValue(int(key), None):
        winreg.SetValue(int(key), "", winreg.REG_SZ, os.urandom(16).hex())
    return winreg.QueryValue(int(key), None)
