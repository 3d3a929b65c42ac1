"""Dedicated accounts, and starting a process under another token than our own."""

import contextlib
import msvcrt
import os
import secrets
import subprocess
from typing import Any

import pywintypes
import win32api
import win32con
import win32net
import win32netcon
import win32process
import win32profile
import win32security
import winerror

from kuntur.host.windows import users
from kuntur.host.windows.calls import python

FLAGS = win32netcon.UF_SCRIPT | win32netcon.UF_NORMAL_ACCOUNT | win32netcon.UF_PASSWD_CANT_CHANGE
COMMENT = "Runs one user's batch jobs. Kuntur makes and deletes this account."


def log_on(name: str) -> Any:
    """Make the account again, as an ordinary user, and return a token. Nobody knows its password,
    and it is disabled at once, which a token outlasts."""
    password = f"{secrets.token_urlsafe(48)}aA1!"  # Whatever the site's rules for passwords.
    user = {"name": name, "password": password, "comment": COMMENT, "flags": FLAGS}
    win32net.NetUserAdd(None, 1, {**user, "priv": win32netcon.USER_PRIV_USER})
    try:
        group = users.name_of(users.USERS)  # It is in the machine's language.
        with contextlib.suppress(pywintypes.error):  # It may be a member already.
            win32net.NetLocalGroupAddMembers(None, group, 0, [{"sid": _sid_of(name)}])
        try:
            return win32security.LogonUser(
                name, ".", password, win32con.LOGON32_LOGON_INTERACTIVE, 0
            )
        except pywintypes.error as error:
            if error.winerror != winerror.ERROR_LOGON_TYPE_NOT_GRANTED:
                raise
            return win32security.LogonUser(name, ".", password, win32con.LOGON32_LOGON_BATCH, 0)
    finally:
        win32net.NetUserSetInfo(None, name, 1008, {"flags": FLAGS | win32netcon.UF_ACCOUNTDISABLE})


def forbid_shutdown(token: Any) -> None:
    """Remove the right to shut down, which on a desktop every member of Users has."""
    privilege = win32security.LookupPrivilegeValue(None, win32con.SE_SHUTDOWN_NAME)
    removed = [(privilege, win32security.SE_PRIVILEGE_REMOVED)]
    win32security.AdjustTokenPrivileges(token, False, removed)


def _sid_of(name: str) -> Any:
    """The SID of a local account. The machine's name is given, so that no domain is asked."""
    return win32security.LookupAccountName(None, f"{win32api.GetComputerName()}\\{name}")[0]


def delete(name: str) -> None:
    """Delete an account. The next of this name has another SID, and cannot open this one's
    files."""
    try:
        sid = _sid_of(name)
    except pywintypes.error as error:
        if error.winerror == winerror.ERROR_NONE_MAPPED:
            return
        raise
    with contextlib.suppress(pywintypes.error):  # It may never have had one.
        win32profile.DeleteProfile(win32security.ConvertSidToStringSid(sid))
    win32net.NetUserDel(None, name)


def own_token_in(session: int) -> Any:
    token = win32security.DuplicateTokenEx(
        users.own_token(win32con.TOKEN_DUPLICATE),
        win32security.SecurityImpersonation,
        win32con.MAXIMUM_ALLOWED,
        win32security.TokenPrimary,
    )
    win32security.SetTokenInformation(token, win32security.TokenSessionId, session)
    return token


def start(
    token: Any, module: str, variables: dict[str, str], desktop: str, log: int | None = None
) -> Any:
    """Start `module` with the token, and return its handle. An empty `desktop` is a hidden one."""
    (command, needed), setup = python(module), win32process.STARTUPINFO()
    setup.lpDesktop = desktop
    setup.dwFlags = win32con.STARTF_FORCEOFFFEEDBACK
    if log is not None:
        os.set_inheritable(log, True)
        setup.dwFlags |= win32con.STARTF_USESTDHANDLES
        setup.hStdOutput = setup.hStdError = msvcrt.get_osfhandle(log)
    merged = {name.upper(): value for name, value in (variables | needed).items()}
    return win32process.CreateProcessAsUser(
        token,
        command[0],
        subprocess.list2cmdline(command),
        None,
        None,
        log is not None,
        win32con.CREATE_NO_WINDOW | win32con.CREATE_UNICODE_ENVIRONMENT,
        dict(sorted(merged.items())),
        variables["KUNTUR_HOME"],
        setup,
    )[0]
