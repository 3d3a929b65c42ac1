"""The accounts under which a shared host runs things."""

import grp
import os
import pwd
from typing import Any, NamedTuple

from kuntur.errors import KunturError

SERVICE = "kuntur"
FIRST_HUMAN_UID = 1000
NOBODY_UID = 65534
DEDICATED_UIDS = range(60578, 61184)  # A gap that neither Debian nor systemd gives out.
PROBE_UID = DEDICATED_UIDS[-1]  # It tries the container runtimes, and runs no job.
GPU_GROUP = "render"  # Often only its members may open AMD's GPUs.


class Account(NamedTuple):
    """An account of the operating system, or a dedicated account for another host's user."""

    name: str
    uid: int
    gid: int
    home: str = ""  # Empty for a dedicated account. Kuntur names that by its number.

    def becoming(self) -> dict[str, Any]:
        """The arguments with which `Popen` starts a process as this account."""
        groups = os.getgrouplist(self.name, self.gid) if self.home else []
        return {"user": self.uid, "group": self.gid, "extra_groups": groups}


def dedicated_login(uid: int) -> str:
    """A dedicated account's name in the system's list of users."""
    return f"{SERVICE}-{uid}"


def named(name: str) -> Account | None:
    try:
        entry = pwd.getpwnam(name)
    except (KeyError, ValueError):
        return None
    return Account(entry.pw_name, entry.pw_uid, entry.pw_gid, entry.pw_dir or "/")


def own_groups() -> list[int]:
    return sorted({os.getgid(), *os.getgroups()})


def groups_of(name: str) -> list[int]:
    """The Unix groups that the account's runner would have if it were started now. The machine
    offers the GPUs that the service account can open, so jobs share its group for them."""
    if account := named(name):
        return sorted({account.gid, *account.becoming()["extra_groups"], *_gpu_groups()})
    return sorted({int(name), *_gpu_groups()}) if name.isdecimal() else []


def _gpu_groups() -> list[int]:
    try:
        group = grp.getgrnam(GPU_GROUP)
    except KeyError:
        return []
    return [group.gr_gid] if SERVICE in group.gr_mem else []


def group_name(gid: int) -> str:
    try:
        return grp.getgrgid(gid).gr_name
    except KeyError:
        return ""


def people_in(group: str) -> list[str]:
    """The names of a Unix group's members, without system accounts."""
    try:
        members = filter(None, map(named, grp.getgrnam(group).gr_mem))
    except KeyError:
        return []
    return sorted(one.name for one in members if not is_system(one.uid))


def service() -> Account:
    if found := named(SERVICE):
        return found
    raise KunturError(f"the account {SERVICE} is gone", f"run `useradd --system {SERVICE}`")


def is_system(uid: int) -> bool:
    return uid < FIRST_HUMAN_UID or uid in (NOBODY_UID, service().uid) or is_free(uid)


def is_free(uid: int) -> bool:
    """Whether the number is in the range of dedicated accounts, and no real account has it."""
    try:
        return uid in DEDICATED_UIDS and pwd.getpwuid(uid).pw_name == dedicated_login(uid)
    except KeyError:
        return True


def is_available(uid: int) -> bool:
    """Whether a dedicated account may be given out. Its group has the same number, so no real
    group may have that either."""
    return is_free(uid) and group_name(uid) in ("", dedicated_login(uid))


def for_jobs(name: str) -> Account:
    """A person's account, or by its number a dedicated one. Nothing else may run users' work."""
    if name.isascii() and name.isdecimal() and is_free(uid := int(name)):
        return Account(str(uid), uid, uid)
    found, host = named(name), os.uname().nodename
    if not found or found.name != name or "/" in name:
        raise KunturError(f"{name} has no account on {host}", "ask its administrator for one")
    if is_system(found.uid):
        cause = f"{name} is a system account, and a shared pool runs no job as one"
        raise KunturError(cause, "submit as an ordinary user")
    return found
