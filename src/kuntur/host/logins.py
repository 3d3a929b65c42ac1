"""Whether systemd ends a pool's daemons when their user logs out."""

import os
import re
import subprocess

from kuntur.errors import KunturError
from kuntur.host import small_files, system

LINGERING = "/var/lib/systemd/linger"  # `loginctl enable-linger` puts a file for each user here.
ASK_SECONDS = 3
OWN_SCOPE = "`kuntur down`, and `systemd-run --user --scope -p Delegate=yes kuntur up`"
FIX = f"run `loginctl enable-linger`, then {OWN_SCOPE}"
KILLS = "org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager"


def logout_problem(pid: int) -> KunturError | None:
    """Why a logout would end the daemon with this id, if it would."""
    groups = small_files.read(f"/proc/{pid}/cgroup").decode(errors="replace")
    if re.search(r"/user@\d+\.service/", groups):
        if not os.path.exists(f"{LINGERING}/{system.user_name()}"):
            return _problem("it runs under your systemd user manager, which does not linger", FIX)
        if re.search(r"/user@.*/app-[^/]*\.(scope|service)(/|$)", groups, re.MULTILINE):
            return _problem("it belongs to an application of your desktop", f"run {OWN_SCOPE}")
    elif re.search(r"/session-\w+\.scope", groups) and _logind_kills():
        return _problem("this host ends a session's processes (KillUserProcesses)", FIX)
    return None


def _problem(why: str, fix: str) -> KunturError:
    return KunturError(f"the pool and its jobs will stop when you log out, because {why}", fix)


def _logind_kills() -> bool:
    """Whether logind kills this user's processes at logout, by the rules of logind.conf(5). Root is
    excluded unless a list says otherwise."""
    names = ("KillUserProcesses", "KillOnlyUsers", "KillExcludeUsers")
    answer = _ask("busctl", "get-property", *KILLS.split(), *names).splitlines()
    if len(answer) != len(names):
        return False
    only, excluded = (re.findall(r'"([^"]*)"', line) for line in answer[1:])
    if (user := system.user_name()) in (excluded or ["root"]):
        return False
    return user in only if only else answer[0] == "b true"


def is_undelegated_unit(group: str) -> bool:
    """Whether this cgroup is a unit that systemd keeps for itself. A job that exceeds its memory
    limit in there makes systemd stop the whole unit (OOMPolicy=stop), and so the pool."""
    if not (unit := os.path.basename(group)).endswith((".scope", ".service")):
        return False
    manager = "--user" if re.search(r"/user@\d+\.service/", group) else "--system"
    answer = _ask("systemctl", manager, "show", "--property=LoadState,Delegate", "--", unit)
    return {"LoadState=loaded", "Delegate=no"} <= set(answer.split())


def _ask(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=ASK_SECONDS).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""
