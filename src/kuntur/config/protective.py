"""HTCondor's settings that protect something, and that Kuntur cannot honour.

The pool does not start with one of them, since its administrator would rely on a protection that
is not there. A setting that `settings/` declares works, and its row here serves only to refuse it
behind a prefix with which it would be ignored.
"""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import NamedTuple

from kuntur.config.setting import boolean, words
from kuntur.errors import KunturError
from kuntur.macros.functions import evaluate_number

Test = Callable[[str], bool]


class Protection(NamedTuple):
    """Some settings, the values that need no protection from Kuntur, and what to write instead."""

    names: str  # Patterns, in which * stands for any text.
    accepts: Test
    instead: str
    may_be_empty: bool = True


def matches(patterns: str, name: str) -> bool:
    return any(fnmatchcase(name.upper(), pattern) for pattern in patterns.split())


def _is(*values: bool | float | str) -> Test:
    """Accept these values, however they are spelled."""

    def equals(text: str, value: bool | float | str) -> bool:
        if isinstance(value, str):
            return words(text.lower()) == value.split()
        try:
            return value == (boolean(text) if isinstance(value, bool) else evaluate_number(text))
        except KunturError:
            return False

    return lambda text: any(equals(text, value) for value in values)


def admits_every_user(text: str) -> bool:
    """Whether an access list has an entry for all users of some hosts. Invites choose the hosts."""
    return any("@" not in entry or entry.startswith("*@") for entry in words(text))


def _names_only_strangers(text: str) -> bool:
    """Whether an access list names only callers without an identity, whom Kuntur never serves."""
    stranger = r"(?i)((condor_)?anonymous(_user)?|unauthenticated|unmapped)@.*|.*@unmapped(/.*)?"
    return all(re.fullmatch(stranger, entry) for entry in words(text))


def _levels(verb: str, levels: str) -> str:
    """The names of access lists, alone and with a daemon's name after them."""
    ends = ("", "_SCHEDD", "_STARTD", "_COLLECTOR", "_NEGOTIATOR", "_MASTER")
    return " ".join(f"{verb}_{level}{end}" for level in levels.split() for end in ends)


_OFF, _ON, _EMPTY = _is(False), _is(True), _is()
GRID_JOBS = 1000  # What START_GRID_UNIVERSE allows by default, for all resources together.
_ALWAYS_IMMUTABLE = {"owner", "clusterid", "procid", "totalsubmitprocs", "mytype", "targettype"}
# Kuntur honours these, but they would let everything through if their macros were empty.
OPEN_IF_EMPTY = (
    "START START_*_UNIVERSE ALLOW_READ ALLOW_WRITE NEGOTIATOR_SLOT_CONSTRAINT USER_JOB_WRAPPER "
    "STARTER_*JOB_HOOK_KEYWORD *_HOOK_PREPARE_JOB *_HOOK_PREPARE_JOB_BEFORE_TRANSFER "
    "ENABLE_CHIRP* *ENABLE_SSH_TO_JOB ENABLE_URL_TRANSFERS MAX_JOBS_*"
)
# All that Kuntur honours and that protect something. A misspelling of one is refused.
HONOURED = (
    f"{OPEN_IF_EMPTY} ALLOW_* DENY_* MAX_*_MB* MAX_*_PER_* MAX_CLUSTERS_* SUSPEND PREEMPT KILL "
    "WANT_SUSPEND WANT_HOLD SYSTEM_PERIODIC_HOLD SYSTEM_PERIODIC_REMOVE SYSTEM_PERIODIC_VACATE "
    "SYSTEM_PERIODIC_*_NAMES SUBMIT_REQUIREMENT_NAMES JOB_TRANSFORM_NAMES *_JOB_ATTRS MOUNT_* "
    "STARTER_HIDE_GPU_DEVICES STARTER_ALLOW_RUNAS_OWNER STARTD_ENFORCE_DISK_LIMITS RUN_OTHERS_JOBS "
    "CGROUP_MEMORY_LIMIT_POLICY SUBMIT_HOST_RUNS_JOBS NETWORK_INTERFACE SUBMIT_ALLOW_GETENV"
)

_ACCESS = (
    Protection(
        "ALLOW_READ ALLOW_READ_SCHEDD ALLOW_READ_COLLECTOR",
        admits_every_user,
        "name the users in ALLOW_READ",
    ),
    Protection(
        _levels("DENY", "READ"),
        _names_only_strangers,
        "name the users and hosts in DENY_READ",
    ),
    Protection(
        _levels("DENY", "ADMINISTRATOR CONFIG OWNER"),
        _names_only_strangers,
        "name the users and hosts in DENY_ADMINISTRATOR",
    ),
    Protection(
        _levels("DENY", "DAEMON NEGOTIATOR CLIENT") + " DENY_ADVERTISE_* HOSTDENY_*",
        _names_only_strangers,
        "only invited hosts can connect, and `kuntur revoke` removes one",
    ),
    Protection(
        _levels("DENY", "WRITE"),
        _names_only_strangers,
        "name the users and hosts in DENY_WRITE",
    ),
    Protection("COLLECTOR_REQUIREMENTS", _ON, "choose the slots with NEGOTIATOR_SLOT_CONSTRAINT"),
    Protection("ALLOW_ADMIN_COMMANDS", _ON, "limit them with POOL_ADMINISTRATORS"),
    Protection("START_MASTER START_DAEMONS", _ON, "run `kuntur down`, or write START = false"),
    Protection("FIPS", _OFF, "Kuntur uses TLS 1.3 from Python's OpenSSL, so configure that"),
)

_QUEUE = (
    Protection(
        "ALLOW_WRITE ALLOW_WRITE_SCHEDD", admits_every_user, "name the users in ALLOW_WRITE"
    ),
    Protection("ALLOW_SUBMIT_FROM_KNOWN_USERS_ONLY", _OFF, "name the users in ALLOW_WRITE"),
    Protection(
        "NEGOTIATOR_JOB_CONSTRAINT NEGOTIATOR_SUBMITTER_CONSTRAINT START_VANILLA_UNIVERSE",
        _ON,
        "put the condition in the machines' START, or in SUBMIT_REQUIREMENT_<name>",
    ),
    Protection(
        "GRIDMANAGER_MAX_SUBMITTED_JOBS_PER_RESOURCE*",
        lambda text: _is(20)(text) or (text.isdecimal() and float(text) >= GRID_JOBS),
        "limit grid jobs with START_GRID_UNIVERSE",
    ),
    Protection(
        "SYSTEM_IMMUTABLE_JOB_ATTRS SYSTEM_PROTECTED_JOB_ATTRS *SECURE_JOB_ATTRS",
        lambda text: set(words(text.lower())) <= _ALWAYS_IMMUTABLE,
        "list the attributes in IMMUTABLE_JOB_ATTRS",
    ),
    Protection(
        "HISTORY_CONTAINS_JOB_ENVIRONMENT",
        _ON,
        "history keeps no secrets, other users cannot read the rest, and "
        "HISTORY_RETENTION_DAYS limits how long it is kept",
    ),
    Protection(
        "LIMIT_DIRECTORY_ACCESS",
        _EMPTY,
        "files are opened with their owner's rights, so limit those",
    ),
    Protection(
        "ENABLE_SSH_TO_JOB SCHEDD_ENABLE_SSH_TO_JOB ENABLE_URL_TRANSFERS",
        _ON,
        "write it with no prefix",
    ),
    Protection(
        "SHADOW_JOB_HOOK_KEYWORD SHADOW_DEFAULT_JOB_HOOK_KEYWORD *_HOOK_SHADOW_PREPARE_JOB",
        _EMPTY,
        "use a SUBMIT_REQUIREMENT, or a PREPARE_JOB hook on the machines that run jobs",
    ),
)

_MACHINE = (
    Protection(
        "SUSPEND_VANILLA PREEMPT_VANILLA KILL_VANILLA SUSPEND_VM PREEMPT_VM KILL_VM",
        _OFF,
        "write the rule without its suffix, and test TARGET.JobUniverse in it",
    ),
    Protection(
        "CONTINUE_VANILLA CONTINUE_VM",
        _ON,
        "write the rule as CONTINUE, and test TARGET.JobUniverse in it",
    ),
    Protection(
        "STARTD_DETECT_GPUS",
        lambda text: text.startswith("-") or _ON(text),
        "to offer no GPUs, write MACHINE_RESOURCE_GPUs = 0",
        may_be_empty=False,
    ),
    Protection("MAX_NUM_CPUS", _is(0), "write NUM_CPUS = min({$(DETECTED_CPUS), LIMIT})"),
    Protection(
        "OFFLINE_MACHINE_RESOURCE_*",
        _is(0),
        "list the devices that jobs may use in MACHINE_RESOURCE_<name>",
    ),
    Protection(
        "ASSIGN_CPU_AFFINITY ENFORCE_CPU_AFFINITY",
        _OFF,
        "cores are shared by request_cpus, and `use POLICY : Hold_If_Cpus_Exceeded` holds a job "
        "that uses more",
    ),
    Protection(
        "STARTER_RLIMIT_AS CGROUP_HARD_MEMORY_LIMIT_EXPR",
        _is(0),
        "a job is limited to its request_memory, so limit TARGET.RequestMemory in START",
    ),
    Protection("ENCRYPT_EXECUTE_DIRECTORY", _OFF, "put EXECUTE on an encrypted file system"),
    Protection("NO_JOB_NETWORKING", _OFF, "block the jobs' accounts in the host's firewall"),
    Protection(
        "DISABLE_SETUID", _OFF, "set USER_JOB_WRAPPER to a script that runs setpriv --no-new-privs"
    ),
    Protection("GLEXEC_JOB", _OFF, "a shared host runs each user's jobs under their own account"),
    Protection(
        "SINGULARITY_JOB USE_DEFAULT_CONTAINER",
        _OFF,
        "give jobs an image with JOB_TRANSFORM_<name>, and refuse jobs without one in START",
    ),
    Protection(
        "DOCKER_NETWORK_NAME", _is("bridge"), "write --network=NAME in DOCKER_EXTRA_ARGUMENTS"
    ),
    Protection(
        "STARTER_DISABLE_USER_SUPPLIED_TRANSFER_PLUGINS",
        _OFF,
        "add TARGET.TransferPlugins =?= undefined to START",
    ),
    Protection(
        "STARTD_JOB_HOOK_KEYWORD SLOT[0-9]*_JOB_HOOK_KEYWORD",
        _EMPTY,
        "Kuntur fetches no work through hooks, and STARTER_JOB_HOOK_KEYWORD names the other hooks",
    ),
)

# By the daemons that enforce them in HTCondor. Behind another prefix, they do nothing there either.
PROTECTIONS = {
    "MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD": _ACCESS,
    "SCHEDD SHADOW NEGOTIATOR GRIDMANAGER": _QUEUE,
    "STARTD STARTER": _MACHINE,
}
