"""Adds the head's settings to a machine's own configuration.

The machine's own files are read first and alone, so the head decides nothing about what they
include or run. The head then fills in what they leave unset, from a fixed list of settings. None
of them changes the machine's identity, or names a program that runs outside a job's account.
"""

import re
from typing import NoReturn

from kuntur.config import settings, templates
from kuntur.config.detected import DETECTED
from kuntur.config.fleet.files import DIRECTORY, MACHINES, Texts
from kuntur.config.settings import general, hooks
from kuntur.config.values import Config, default_text
from kuntur.errors import KunturError
from kuntur.macros import Definition, MacroTable, Reader
from kuntur.macros.syntax import excerpt

# The head may set these. A new setting is each machine's own until it is added here.
ALLOWED = """
    NUM_CPUS MEMORY RESERVED_MEMORY DISK RESERVED_DISK MACHINE_RESOURCE_<name>
    NUM_SLOTS SLOT_TYPE_<n> NUM_SLOTS_TYPE_<n> SLOT_TYPE_<n>_PARTITIONABLE MAX_MEMORY_PER_USER
    START RANK SLOT_WEIGHT MaxJobRetirementTime MachineMaxVacateTime WANT_VACATE STARTD_ATTRS
    SUSPEND WANT_SUSPEND CONTINUE PREEMPT KILL WANT_HOLD WANT_HOLD_REASON WANT_HOLD_SUBCODE IS_OWNER
    StartIdleTime ContinueIdleTime MaxSuspendTime BackgroundLoad HighLoad StateTimer ActivityTimer
    UPDATE_INTERVAL POLLING_INTERVAL CGROUP_MEMORY_LIMIT_POLICY STARTD_ENFORCE_DISK_LIMITS
    JOB_RENICE_INCREMENT STARTER_JOB_ENVIRONMENT STARTER_NUM_THREADS_ENV_VARS
    ENVIRONMENT_FOR_Assigned<name> ENVIRONMENT_VALUE_FOR_UnAssigned<name>
    HIBERNATE HIBERNATE_CHECK_INTERVAL WAKE_ON_DEMAND WAKE_SCHEDULE WAKE_TIMEOUT
    IDLE_WATTS ASLEEP_WATTS SLOT_TYPE_<n>_BACKFILL MAX_PROCESSES_PER_CPU
    MOUNT_UNDER_SCRATCH MOUNT_PRIVATE_DEV_SHM STARTER_HIDE_GPU_DEVICES STARTER_ALLOW_RUNAS_OWNER
    JOB_GROUP_NICE ENABLE_SSH_TO_JOB ENABLE_URL_TRANSFERS CHIRP_DELAYED_UPDATE_PREFIX
    ENABLE_CHIRP ENABLE_CHIRP_IO ENABLE_CHIRP_UPDATES ENABLE_CHIRP_DELAYED
""".split()  # noqa: SIM905
ALLOWED += ["NEGOTIATOR_CONSIDER_PREEMPTION"]  # Unused there, but part of Always_Run_Jobs.
# It may set these too, unless they would run as a user who joined a shared pool without root.
JOB_PROGRAMS = [
    *("USER_JOB_WRAPPER", "STARTER_JOB_HOOK_KEYWORD", "STARTER_DEFAULT_JOB_HOOK_KEYWORD"),
    *("STARTER_INITIAL_UPDATE_INTERVAL", "STARTER_UPDATE_INTERVAL"),
    *(setting.name for kind in hooks.KINDS.values() for setting in kind),
]
# Through STARTD_ATTRS, macros of these names would replace the machine's identity in its ad.
IDENTITY = ("name", "machine", "uiddomain", "filesystemdomain", "submithostrunsjobs")
PLACE = f"the head's {DIRECTORY}/"
_SLOT_PREFIX = r"(?i)^slot(?:_type_)?[0-9]+_"
_THERE = "put it in that machine's own configuration"


def merged(own: Config, texts: Texts, *, is_users: bool = False) -> Config:
    """Return `own` with the head's settings. Raises KunturError for one that is not allowed.

    `is_users` says that a user has joined this machine to a shared pool, without root.
    """
    if not texts:
        return own
    allowed = {*ALLOWED, *(() if is_users else JOB_PROGRAMS)}
    config, protected = _copy(own, Config()), _protected_macros(own, allowed)
    theirs = _definitions(own, texts, config)
    for one in theirs:
        name, bare = one.name, re.sub(_SLOT_PREFIX, "", one.name)
        if refusal := _refusal(one, bare, allowed, protected):
            is_pools = any(settings.is_read_by(by, name) for by in ("SCHEDD", "NEGOTIATOR"))
            fix = "it is the manager's, so put it in the head's main file" if is_pools else _THERE
            raise KunturError(refusal, fix, one.where)
        if name.upper() == "STARTD_ATTRS":
            config.table.define(name, f"$({name}) {one.text}", one.where)
        elif winner := own.where(name) or own.where(bare):
            config.reading_warnings.append(f"{one.where}: {name} is overridden by {winner}")
        elif name.upper() == "HIBERNATE" and is_users:
            why = "a machine that joined without root sleeps only by its own settings"
            config.reading_warnings.append(f"{one.where}: {name} has no effect: {why}")
        else:
            config.table.define(name, one.text, one.where)
    config.files = [*(PLACE + name for name in texts), *own.files]
    return config


def _copy(own: Config, config: Config) -> Config:
    for one in own.table:
        config.table.define(one.name, one.text, one.where)
    config.reading_warnings += own.reading_warnings
    config.used_while_reading |= own.used_while_reading
    return config


def _definitions(own: Config, texts: Texts, config: Config) -> list[Definition]:
    """Read the head's texts, whose conditions see the machine's own macros. Note the reader's
    warnings in `config`."""
    table, included = _copy(own, Config()).table, list[KunturError]()
    table.take_recent()

    def refuse(source: str) -> NoReturn:
        cause = f"the head's files may include no file or command, such as {excerpt(source)}"
        included.append(KunturError(cause, f"write the settings out, or {_THERE}"))
        raise included[-1]

    reader = Reader(
        table,
        submit=False,
        trailing_comments=own[general.TRAILING_COMMENTS],
        include=refuse,
        run=refuse,
        templates=templates.body,
    )
    for name, text in texts.items():
        if found := re.search(r"(?im)^[^#\n]*\$ENV\(", text):
            line = text.count("\n", 0, found.end()) + 1
            cause = "the head's files may not read a machine's environment with $ENV"
            raise KunturError(cause, _THERE, f"{PLACE}{name}:{line}")
        for statement in reader.read(text, PLACE + name):
            cause = f"cannot read {excerpt(statement.text)}"
            raise KunturError(cause, "write NAME = VALUE", statement.where)
        if included:  # `include ifexist` passes over a failure.
            raise included[0].at(PLACE + name)
    config.reading_warnings += reader.warnings
    config.used_while_reading |= table.used
    recent = table.take_recent()
    recent.pop(MACHINES.lower(), None)
    for key, one in list(recent.items()):
        subsystem, dot, name = one.name.partition(".")
        if dot and settings.is_read_by(subsystem, name):
            recent[name.lower()] = Definition(name, recent.pop(key).text, one.where)
    return list(recent.values())


def _is_protected(name: str, allowed: set[str]) -> bool:
    setting = settings.find(name.rpartition(".")[2])
    return setting is not None and setting.name not in allowed


def _protected_macros(own: Config, allowed: set[str]) -> dict[str, str]:
    """Return the macros that the machine leaves unset, and that a setting uses which the head may
    not set. Each comes with the name of that setting."""
    found: dict[str, str] = {}
    missed: list[str] = []

    def default(key: str) -> str | None:
        missed.append(key)
        return default_text(key)

    probe = Config()
    probe.table = MacroTable(default)
    for name in (one for one in _copy(own, probe).names() if _is_protected(one, allowed)):
        missed.clear()
        probe.text(name)
        found |= dict.fromkeys(missed, name)
    return found


def _refusal(one: Definition, bare: str, allowed: set[str], protected: dict[str, str]) -> str:
    key = one.name.lower()
    if _is_protected(key, allowed) or key in (*DETECTED, "config_root") or bare.lower() in IDENTITY:
        return f"{one.name} cannot be set from the head"
    if key in protected:
        return f"{one.name} cannot be set from the head, because {protected[key]} uses it here"
    if re.search(r"(?i)\$ENV\(", one.text):
        return "the head's files may not read a machine's environment with $ENV"
    return ""
