"""Gives Windows accounts numbers like Unix uids.

0 is the system, or an administrator with elevated rights. A dedicated account has its own number,
and anybody else has the bytes of their SID.
"""

import functools
import re

import pywintypes
import win32api
import win32con
import win32security

PREFIX = "kuntur-"  # Of a dedicated account's name.
UNKNOWN = -1
SYSTEM, ADMINISTRATORS, USERS = "S-1-5-18", "S-1-5-32-544", "S-1-5-32-545"


def of_process(pid: int) -> int:
    try:
        process = win32api.OpenProcess(win32con.PROCESS_QUERY_LIMITED_INFORMATION, False, pid)
        token = win32security.OpenProcessToken(process, win32con.TOKEN_QUERY)
    except pywintypes.error:
        return UNKNOWN
    is_elevated = win32security.GetTokenInformation(token, win32security.TokenElevation)
    return 0 if is_elevated else of_sid(sid_in(token))


@functools.cache
def of_sid(sid: str) -> int:
    if sid in (SYSTEM, ADMINISTRATORS):
        return 0
    if dedicated := re.fullmatch(rf"{PREFIX}(\d{{5}})", name_of(sid)):
        return int(dedicated[1])
    return int.from_bytes(sid.encode())


def name_of(sid: str) -> str:
    try:
        return win32security.LookupAccountSid(None, win32security.ConvertStringSidToSid(sid))[0]
    except pywintypes.error:  # The account is gone, or its domain is out of reach.
        return sid


def sid_in(token: int) -> str:
    user, _ = win32security.GetTokenInformation(token, win32security.TokenUser)
    return win32security.ConvertSidToStringSid(user)


def own_token(access: int = win32con.TOKEN_QUERY) -> int:
    return win32security.OpenProcessToken(win32api.GetCurrentProcess(), access)
