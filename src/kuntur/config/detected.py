"""Macros that describe this host. Each is computed only when something reads it."""

import os
from collections.abc import Callable
from functools import cache

from kuntur.host import system
from kuntur.macros import LANGUAGE_LEVEL

_ARCHITECTURES = {"x86_64": "X86_64", "amd64": "X86_64", "i686": "INTEL", "arm64": "aarch64"}
_DISTRIBUTIONS = {"rhel": "RedHat", "almalinux": "AlmaLinux", "centos": "CentOS"}


def _cpus() -> str:
    return str(system.given_cpus())


def _cpus_limit() -> str:
    limits = [_cpus(), os.environ.get("OMP_THREAD_LIMIT", "")]
    return str(min(int(limit) for limit in limits if limit.isdecimal() and int(limit)))


def _physical_cpus() -> str:
    import psutil

    return str(min(psutil.cpu_count(logical=False) or 1, int(_cpus())))


@cache  # The lists of users ask for it at each request.
def _ip_address() -> str:
    import psutil

    found = (one for card in psutil.net_if_addrs().values() for one in card)
    addresses = [one.address for one in found if one.family.name == "AF_INET"]
    return next((one for one in addresses if not one.startswith("127.")), "127.0.0.1")


def _opsys() -> str:
    return system.uname()[0].upper().replace("DARWIN", "macOS")


def _release(field: str) -> str:
    return system.release().get(field, "")


def _distribution() -> str:
    name = _release("ID") or system.uname()[0]
    return _DISTRIBUTIONS.get(name, name.capitalize())


def _version() -> int:
    major, minor, *_ = [*_release("VERSION_ID").split("."), ""]
    return 100 * int(major) + int(minor if minor.isdecimal() else 0) if major.isdecimal() else 0


def _architecture() -> str:
    return _ARCHITECTURES.get(system.uname()[2], system.uname()[2])


# By lower-case name: how to find the value, and what it is.
DETECTED: dict[str, tuple[Callable[[], str], str]] = {
    "detected_cpus": (_cpus, "The CPUs that this process may use, by its cgroup and by Slurm."),
    "detected_cores": (_cpus, "The same as DETECTED_CPUS."),
    "detected_cpus_limit": (_cpus_limit, "DETECTED_CPUS, or OMP_THREAD_LIMIT if that is less."),
    "detected_physical_cpus": (_physical_cpus, "DETECTED_CPUS without hyperthreads."),
    "detected_memory": (
        lambda: str(system.given_memory_mib()),
        "Physical memory in MiB, or the limit of the cgroup or of Slurm if that is less.",
    ),
    "ip_address": (_ip_address, "The IPv4 address of the host's first network card."),
    "uname_node": (
        system.name_in_pool,
        "The kernel's name for the host when its pool was made; DNS is not asked.",
    ),
    "uname_arch": (lambda: system.uname()[2], "The kernel's name for the processor."),
    "uname_opsys": (lambda: system.uname()[0], "The kernel's name for the system."),
    "detected_arch": (_architecture, "The processor, such as X86_64."),
    "detected_opsys": (_opsys, "The system, such as LINUX."),
    "detected_opsys_name": (_distribution, "The distribution, such as Debian."),
    "detected_opsys_long_name": (lambda: _release("PRETTY_NAME"), "The distribution's full name."),
    "detected_opsys_major_ver": (
        lambda: str(_version() // 100),
        "The distribution's major version.",
    ),
    "detected_opsys_ver": (lambda: str(_version()), "The distribution's version: 2404 for 24.04."),
    "islinux": (lambda: str(_opsys() == "LINUX").lower(), "Whether the system is Linux."),
    "iswindows": (lambda: str(_opsys() == "WINDOWS").lower(), "Whether the system is Windows."),
    "username": (system.user_name, "The user that this process runs as."),
    "real_uid": (lambda: str(system.uid()), "The id of USERNAME."),
    "real_gid": (lambda: str(system.gid()), "The group id of USERNAME."),
    "pid": (lambda: str(os.getpid()), "This process's id."),
    "ppid": (lambda: str(os.getppid()), "The id of this process's parent."),
    "condor_version": (
        lambda: ".".join(map(str, LANGUAGE_LEVEL)),
        "The HTCondor release whose languages Kuntur reads.",
    ),
    "minute": (lambda: "60", "Seconds in a minute."),
    "hour": (lambda: "3600", "Seconds in an hour."),
}
