"""The accounts under which a shared host runs things. Here every job gets a dedicated one."""

from typing import NamedTuple

from kuntur.errors import KunturError

SERVICE = "kuntur"
DEDICATED_UIDS = range(60578, 61184)  # Account 60578 is the local user kuntur-60578.
PROBE_UID = DEDICATED_UIDS[-1]  # It runs no job.


class Account(NamedTuple):
    """An account of the operating system, or a dedicated account for another host's user."""

    name: str
    uid: int


def named(name: str) -> Account | None:
    """Return None, since Windows lets nobody act as a person without their password."""
    return None


def own_groups() -> list[int]:
    return []


def groups_of(name: str) -> list[int]:
    return []


def people_in(group: str) -> list[str]:
    return []


def service() -> Account:
    return Account(SERVICE, 0)


def is_system(uid: int) -> bool:
    return uid == 0


def is_free(uid: int) -> bool:
    """Whether the number is that of a dedicated account."""
    return uid in DEDICATED_UIDS


is_available = is_free


def for_jobs(name: str) -> Account:
    if name.isascii() and name.isdecimal() and is_free(int(name)):
        return Account(name, int(name))
    fix = "submit on a submit host, or as a remote user: see `kuntur invite -user`"
    raise KunturError("a Windows worker takes no jobs from its own users", fix)
