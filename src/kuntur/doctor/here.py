"""Checks of this host."""

import os
import shutil

from kuntur import config
from kuntur.agent import runtimes
from kuntur.config.settings.machine import BASE_CGROUP, EXECUTE
from kuntur.doctor.exam import Exam, Finding, Findings, Level
from kuntur.host import folders, logins, membership, services, supervision, system
from kuntur.host.cgroups import Groups
from kuntur.launch import lifecycle, shared
from kuntur.net import ports

LOW_MIB = 1024
FULL_MIB = 16
MANY_RESTARTS = 3
ROOT_ONLY = Finding("skipped", f"on a shared host, only {system.ROOT} can look")
NO_SETTINGS = Finding("skipped", "the settings cannot be read")
RUNTIMES = {"Singularity": "apptainer", "Docker": "engine"}  # In the ad, and in the agent's terms.


def settings(exam: Exam) -> Findings:
    loaded = config.load()
    loaded.check()
    ports.check(exam.own, loaded)
    exam.config = loaded
    for warning in loaded.warnings:
        yield Finding("warning", warning)
    if not loaded.warnings:
        yield Finding("ok", "they are valid")


def daemons(exam: Exam) -> Findings:
    if exam.is_remote_user:
        return
    if not exam.may_see_daemons:
        yield ROOT_ONLY
        return
    exam.daemons = lifecycle.running(exam.home)
    roles = shared.roles(exam.own, is_shared=exam.home.is_shared)
    if not (exam.daemons or exam.own):
        yield Finding("ok", "the personal pool is stopped, and the next command starts it")
    elif not exam.daemons:
        fix = f"run `kuntur up`{exam.as_keeper}; the logs are in {exam.home.path('log')}"
        yield Finding("error", f"not running: {', '.join(roles)}", fix)
    else:
        troubles = supervision.troubles(exam.home)
        yield from map(Finding.of, troubles)
        if not troubles:
            yield Finding("ok", f"running: {', '.join(roles)}")
        for role in roles:
            if (count := supervision.Restarts.load(exam.home, role).recent) >= MANY_RESTARTS:
                text = f"the {role} was restarted at least {count} times in ten minutes"
                yield Finding("warning", text, f"see {exam.home.log(role)}")


def logout(exam: Exam) -> Findings:
    if exam.daemons and not exam.home.is_shared:
        if trouble := next(filter(None, map(logins.logout_trouble, exam.daemons.values())), None):
            yield Finding.of(trouble, "warning")
        else:
            yield Finding("ok", "systemd does not end the pool when you log out")


def secrets(exam: Exam) -> Findings:
    if not exam.own:
        return
    names = [membership.TOKEN, *([membership.AUTHORITY] if exam.own.role == "manager" else [])]
    for path in map(exam.home.path, names):
        if not os.path.exists(path):
            fix = "restore it from a backup, or have this member revoked and `kuntur join` again"
            yield Finding("error", f"{path} is missing", fix)
        elif not system.is_private(path):
            fix = f"run `{system.HIDE.format(path)}`"
            yield Finding("error", f"{path} is open to other users", fix)
        else:
            yield Finding("ok", f"{path} is private")


def cgroups(exam: Exam) -> Findings:
    """What counts is the group of the daemon that makes them, if it runs."""
    if exam.is_remote_user:
        return
    if not (exam.config and exam.may_see_daemons):
        yield ROOT_ONLY if exam.config else NO_SETTINGS
        return
    if not (base := exam.config[BASE_CGROUP]):
        yield Finding("ok", "BASE_CGROUP switches them off")
        return
    if exam.home.is_shared:
        can_limit = services.can_limit(exam.home, exam.daemons.get("helper", "self"))
        fix = "mount /sys/fs/cgroup writable, with its memory controller"
    else:
        can_limit = Groups(base, "", exam.daemons.get("agent", "self")).can_limit(exam.home.root)
        fix = logins.FIX if base == "." else "set BASE_CGROUP to a group that you may write to"
    if can_limit:
        yield Finding("ok", "the kernel limits each job")
    else:
        yield Finding("warning", "none can limit jobs, so memory is polled and CPU is free", fix)


def containers(exam: Exam) -> Findings:
    """The agent has tried each runtime, so its word is taken."""
    if exam.is_remote_user:
        return
    if not exam.config:
        yield NO_SETTINGS
        return
    commands = runtimes.configured(exam.config)
    found = {name: words[0] for name, key in RUNTIMES.items() if (words := getattr(commands, key))}
    if not found:
        yield Finding("ok", "no runtime is in use, so container jobs do not come here")
    ours = [ad for ad in exam.slots if not exam.own or ad.value("Machine") == exam.own.name]
    for name, program in found.items():
        if ours and isinstance(reason := ours[0].value(f"{name}OfflineReason"), str):
            fix = f"mend it, or set {name.upper()} to nothing; then run `condor_reconfig`"
            yield Finding("warning", f"{program} cannot run a job: {reason}", fix)
        elif ours and ours[0].boolean(f"Has{name}"):
            yield Finding("ok", f"{program} has run a job")
        else:
            yield Finding("skipped", f"no slot of this host has tried {program} yet")


def disk(exam: Exam) -> Findings:
    if exam.is_remote_user:
        return
    execute = exam.config[EXECUTE] if exam.config else ""
    yield _room(exam, exam.home.root, "KUNTUR_HOME")
    if execute := execute and os.path.join(exam.home.root, execute):
        yield _room(exam, execute, "EXECUTE")
    scratch = execute or exam.home.path("execute")
    if folders.forbids_programs(_nearest(scratch)):
        text = f"{scratch} is mounted noexec, so no job's program can run there"
        yield Finding("error", text, "set EXECUTE to a folder on another disk")


def _nearest(path: str) -> str:
    """Kuntur makes the folders that are missing."""
    while not os.path.exists(path):
        path = os.path.dirname(path)
    return path


def _room(exam: Exam, path: str, setting: str) -> Finding:
    folder, fix = _nearest(path), f"set {setting} to another folder"
    if not os.path.isdir(folder) or (exam.may_see_daemons and not os.access(folder, os.W_OK)):
        return Finding("error", f"cannot write in {folder}, for {path}", fix)
    free = shutil.disk_usage(folder).free >> 20
    fix = f"delete files there, or {fix}"
    if folders.is_out_of_inodes(folder):
        return Finding("error", f"the disk of {path} has no inode left", fix)
    if free >= LOW_MIB:
        return Finding("ok", f"{path} has {free >> 10} GiB free")
    level: Level = "warning" if free >= FULL_MIB else "error"
    return Finding(level, f"{path} has only {free} MiB free", fix)


def python(exam: Exam) -> Findings:
    """It matters on a shared host, and to root, who may yet make one."""
    if not exam.may_see_daemons:
        yield ROOT_ONLY
    elif exam.home.is_shared or (system.is_root() and not exam.own):
        if not (trouble := shared.python_trouble()):
            yield Finding("ok", "other users can run it")
        elif exam.home.is_shared:
            yield Finding.of(trouble)
        else:
            yield Finding("warning", f"for a shared pool only: {trouble.cause}", trouble.fix)
