"""Checks of this host."""

import os
import shutil

from kuntur import config
from kuntur.agent.machine import runtimes
from kuntur.config import validation
from kuntur.config.fleet import files
from kuntur.config.settings.machine import BASE_CGROUP, EXECUTE
from kuntur.doctor.context import CheckContext, Finding, Findings, Level
from kuntur.host import (
    directories,
    head_settings,
    logins,
    membership,
    services,
    supervision,
    system,
)
from kuntur.host.cgroups import Groups
from kuntur.host.daemons import holder
from kuntur.launch import lifecycle, shared
from kuntur.launch.validation import check_queue_rules, check_settings, lockout_warnings

LOW_MIB = 1024
FULL_MIB = 16
MANY_RESTARTS = 3
ROOT_ONLY = Finding("skipped", f"on a shared host, only {system.ROOT} can check this")
NO_SETTINGS = Finding("skipped", "the settings cannot be read")


def settings(context: CheckContext) -> Findings:
    loaded = head_settings.merged(context.home, config.load())
    check_settings(context.home, loaded)
    context.config = loaded
    check_queue_rules(context.home, loaded)
    warnings = validation.warnings(loaded) + lockout_warnings(context.home, loaded)
    is_head = not context.own or context.own.role == "manager"
    if is_head and (context.may_see_daemons or context.is_service):
        files.read(loaded)
    for warning in warnings:
        yield Finding("warning", warning)
    if not warnings:
        yield Finding("ok", "they are valid")


def daemons(context: CheckContext) -> Findings:
    """Check that this host's daemons run, and are not restarted often."""
    if context.is_remote_user:
        return
    roles = shared.roles(context.own, is_shared=context.home.is_shared)
    if context.may_see_daemons:
        context.daemons = lifecycle.running(context.home)
    elif context.is_service:  # As for `kuntur doctor -all`. The helper's lock is root's alone.
        roles.remove("helper")
        context.daemons = {role: pid for role in roles if (pid := holder(context.home, role))}
    else:
        yield ROOT_ONLY
        return
    if not (context.daemons or context.own):
        yield Finding("ok", "the personal pool is stopped, and the next command starts it")
    elif not context.daemons:
        fix = f"run `kuntur up`{context.as_admin}; the logs are in {context.home.path('log')}"
        yield Finding("error", f"not running: {', '.join(roles)}", fix)
    else:
        problems = supervision.problems(context.home)
        yield from map(Finding.of, problems)
        if not problems:
            yield Finding("ok", f"running: {', '.join(roles)}")
        for role in roles:
            if (count := supervision.Restarts.load(context.home, role).recent) >= MANY_RESTARTS:
                text = f"the {role} was restarted at least {count} times in ten minutes"
                yield Finding("warning", text, f"see {context.home.log(role)}")


def logout(context: CheckContext) -> Findings:
    if context.daemons and not context.home.is_shared:
        if problem := next(
            filter(None, map(logins.logout_problem, context.daemons.values())), None
        ):
            yield Finding.of(problem, "warning")
        else:
            yield Finding("ok", "systemd does not end the pool when you log out")


def secrets(context: CheckContext) -> Findings:
    if not context.own:
        return
    names = [membership.TOKEN, *([membership.AUTHORITY] if context.own.role == "manager" else [])]
    for path in map(context.home.path, names):
        if not os.path.exists(path):
            fix = "restore it from a backup, or have this member revoked and `kuntur join` again"
            yield Finding("error", f"{path} is missing", fix)
        elif not system.is_private(path):
            fix = f"run `{system.HIDE.format(path)}`"
            yield Finding("error", f"{path} is open to other users", fix)
        else:
            yield Finding("ok", f"{path} is private")


def cgroups(context: CheckContext) -> Findings:
    """Check that cgroups can limit jobs. It judges by the daemon that makes them, if that runs."""
    if context.is_remote_user:
        return
    if not (context.config and context.may_see_daemons):
        yield ROOT_ONLY if context.config else NO_SETTINGS
        return
    if not (base := context.config[BASE_CGROUP]):
        yield Finding("ok", "BASE_CGROUP switches them off")
        return
    if context.home.is_shared:
        can_limit = services.can_limit(context.home, context.daemons.get("helper", "self"))
        fix = "mount /sys/fs/cgroup writable, with its memory controller"
    else:
        can_limit = Groups(base, "", context.daemons.get("agent", "self")).can_limit(
            context.home.root
        )
        fix = logins.FIX if base == "." else "set BASE_CGROUP to a group that you may write to"
    if can_limit:
        yield Finding("ok", "the kernel limits each job")
    else:
        yield Finding(
            "warning",
            "no cgroup can limit jobs, so memory is polled and CPU use is not limited",
            fix,
        )


def containers(context: CheckContext) -> Findings:
    """Report what the agent found when it tried each container runtime."""
    if context.is_remote_user:
        return
    if not context.config:
        yield NO_SETTINGS
        return
    commands = runtimes.configured(context.config)
    found = {
        name: words[0] for name, key in runtimes.NAMES.items() if (words := getattr(commands, key))
    }
    if not found:
        yield Finding("ok", "no runtime is in use, so container jobs do not come here")
    ours = [
        ad for ad in context.slots if not context.own or ad.value("Machine") == context.own.name
    ]
    for name, program in found.items():
        if ours and isinstance(reason := ours[0].value(f"{name}OfflineReason"), str):
            fix = f"fix it, or set {name.upper()} to nothing; then run `condor_reconfig`"
            yield Finding("warning", f"{program} cannot run a job: {reason}", fix)
        elif ours and (users := ours[0].string(f"{name}Users")):
            yield Finding("ok", f"{program} runs the jobs of its group's members alone: {users}")
        elif ours and ours[0].boolean(f"Has{name}"):
            yield Finding("ok", f"{program} has run a job")
        else:
            yield Finding("skipped", f"no slot of this host has tried {program} yet")


def disk(context: CheckContext) -> Findings:
    if context.is_remote_user:
        return
    execute = context.config[EXECUTE] if context.config else ""
    yield _check_free_space(context, context.home.root, "KUNTUR_HOME")
    if execute := execute and os.path.join(context.home.root, execute):
        yield _check_free_space(context, execute, "EXECUTE")
    scratch = execute or context.home.path("execute")
    if directories.forbids_programs(_nearest(scratch)):
        text = f"{scratch} is mounted noexec, so no job's program can run there"
        yield Finding("error", text, "set EXECUTE to a directory on another disk")


def _nearest(path: str) -> str:
    """The nearest directory of `path` that exists. Kuntur makes the missing ones."""
    while not os.path.exists(path):
        path = os.path.dirname(path)
    return path


def _check_free_space(context: CheckContext, path: str, setting: str) -> Finding:
    directory, fix = _nearest(path), f"set {setting} to another directory"
    if not os.path.isdir(directory) or (
        context.may_see_daemons and not os.access(directory, os.W_OK)
    ):
        return Finding("error", f"cannot write in {directory}, for {path}", fix)
    free = shutil.disk_usage(directory).free >> 20
    fix = f"delete files there, or {fix}"
    if directories.is_out_of_inodes(directory):
        return Finding("error", f"the disk of {path} has no inode left", fix)
    if free >= LOW_MIB:
        return Finding("ok", f"{path} has {free >> 10} GiB free")
    level: Level = "warning" if free >= FULL_MIB else "error"
    return Finding(level, f"{path} has only {free} MiB free", fix)


def python(context: CheckContext) -> Findings:
    """Check that other users can run this Python, on a shared host or for root, who may make
    one."""
    if not context.may_see_daemons:
        yield ROOT_ONLY
    elif context.home.is_shared or (system.is_root() and not context.own):
        if not (problem := shared.python_problem()):
            yield Finding("ok", "other users can run it")
        elif context.home.is_shared:
            yield Finding.of(problem)
        else:
            yield Finding("warning", f"for a shared pool only: {problem.cause}", problem.fix)
