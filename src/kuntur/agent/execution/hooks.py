"""The site's job wrapper and job hooks, for one run.

They run as the job's account. A hook does not get the job's own variables, with which the job could
change what the hook does. A run's hooks share a cgroup with the slot's limits. It is not the job's,
so that they still work while the job is suspended, or once it has used up its memory.
"""

import contextlib
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from kuntur.agent.execution import isolation, launch
from kuntur.agent.execution.context import RunnerContext
from kuntur.agent.protocol import Hook
from kuntur.classad import Ad, Value, parse_ad, unparse
from kuntur.errors import KunturError
from kuntur.host import directories, gil_gate, processes, small_files, spawn
from kuntur.host.cgroups import Group
from kuntur.host.process_tree import ProcessTree, kill_until_gone
from kuntur.host.program import Process
from kuntur.model.api import Attributes
from kuntur.model.codes import Hold, Universe
from kuntur.model.runs import Ended, Usage
from kuntur.transfer.client.courier_client import Cancellation
from kuntur.transfer.protocol.messages import TransferError

BEFORE_TRANSFER, PREPARE = "PREPARE_JOB_BEFORE_TRANSFER", "PREPARE_JOB"
UPDATE, EXIT = "UPDATE_JOB_INFO", "JOB_EXIT"
FIRST_REQUEUE_STATUS = 300
LEAST_MEMORY_MIB = 1024  # A small request must not make the hooks fail.
MAX_OUTPUT_BYTES = 1 << 20
MAX_MESSAGE_CHARS = 500
ERROR_FILE = ".kuntur_wrapper_error"
# A hook that sets one spelling replaces the job's other one.
OTHER_SPELLING = {
    "args": "arguments",
    "arguments": "args",
    "env": "environment",
    "environment": "env",
}
# With these, a job's code would run inside the wrapper, before the wrapper's first line.
NOT_FOR_WRAPPER = ("BASH_ENV", "BASH_FUNC_", "BASHOPTS", "SHELLOPTS", "LD_PRELOAD", "LD_AUDIT")


class RequeueError(Exception):
    """The wrapper or a hook has refused the job for now, so it goes back to the queue."""


class Result(NamedTuple):
    """How a hook ended. A negative status is a signal."""

    status: int
    output: bytes
    last_error: str


class JobHooks:
    """One run's wrapper and hooks. Only `cancellation` may be used from other threads."""

    def __init__(self, context: RunnerContext, scratch: str, note: Callable[[str], None]) -> None:
        """`note` writes to the job's event log."""
        assert context.settings.hooks
        self.cancellation = Cancellation()
        self._settings = context.settings.hooks
        self._context, self._scratch, self._note = context, scratch, note
        self._wrapper = ""
        self._hooks: dict[str, Hook] = {}
        self._job: Attributes = {}
        self._variables: dict[str, str] = {}
        self._tree: ProcessTree | None = None
        self._group: Group | None = None
        self._latest: dict[str, ProcessTree] = {}  # Each hook's last run, by its setting.
        self._started = 0.0
        self._updates = Cancellation()
        self._updater: threading.Thread | None = None

    def before_transfer(self, attributes: Attributes, slot: Ad) -> Attributes:
        """Choose and check the job's hooks, run the first one, and return the job's new ad."""
        job, settings, scratch = Ad.from_texts(attributes), self._settings, self._scratch
        if job.lookup("jobuniverse") == Universe.SCHEDULER:  # As a DAG, which is in no slot.
            return attributes
        named = settings.forced_keyword, job.string("HookKeyword").lower(), settings.default_keyword
        hooks = next(filter(None, map(settings.by_keyword.get, named)), {})
        for hook in hooks.values():
            self._check(hook.setting, hook.argv[0], Hold.HOOK_PREPARE_JOB_FAILURE)
        if settings.wrapper:
            self._check("USER_JOB_WRAPPER", settings.wrapper, Hold.FAILED_TO_CREATE_PROCESS)
        self._group = self._take_group(slot) if hooks else None
        self._wrapper, self._hooks, self._job = settings.wrapper, hooks, attributes
        self._variables = launch.slot_variables(slot, scratch, self._context)
        self._prepare(BEFORE_TRANSFER)
        return self._job

    def after_transfer(self, cwd: str) -> Attributes | None:
        """Run the prepare hook. Returns the job's new ad, if the hook has changed it."""
        self._variables["_CONDOR_JOB_IWD"] = cwd
        return self._job if self._prepare(PREPARE) else None

    def _take_group(self, slot: Ad) -> Group | None:
        context, memory_mib = self._context, max(slot.integer("Memory", 0), LEAST_MEMORY_MIB)
        if context.isolated.are_needed(context.settings):
            wanted = isolation.Wanted(isolation.limits(context.settings, slot, memory_mib), ())
            return context.isolated.take(wanted, self._scratch).group
        if group := context.groups.take():
            group.limit(memory_mib, slot.integer("Cpus", 1))
        return group

    def close(self) -> None:
        """Kill whatever the hooks have left running."""
        if self._group and any(tree.members() for tree in self._latest.values()):
            self._group.kill()
        for tree in self._latest.values():
            kill_until_gone(tree.members)
        if self._group:
            self._group.remove()

    def _check(self, setting: str, program: str, code: Hold) -> None:
        is_shared = self._context.home.is_shared
        problem = spawn.problem_with(program, program)
        if problem := problem or directories.why_untrusted(program, is_shared=is_shared):
            machine = self._context.settings.machine
            reason = f"{setting} ({program}) cannot be used on {machine}: {problem}"
            raise TransferError(code, 0, f"{reason}. The machine's administrator must fix this")

    def _prepare(self, kind: str) -> bool:
        """Run a prepare hook, and return whether it changed the job's ad. Raise if it fails."""
        if not (hook := self._hooks.get(kind)):
            return False
        name = f"{hook.setting} ({hook.argv[0]})"
        try:
            result = self._run(hook, [], {}, self.cancellation)
            updates = _read_updates(result)
        except KunturError as error:
            reason = f"{name} failed: {error.cause}"
            raise TransferError(Hold.HOOK_PREPARE_JOB_FAILURE, 0, reason) from None
        status, message = result.status, _one_line(updates.string("HookStatusMessage"))
        if status >= 0 and (reported := updates.integer("HookStatusCode", -1)) >= 0:
            status = min(reported, 1 << 30)
        if status:
            how = f"status {status}" if status > 0 else f"signal {-status}"
            reason = f"{name} failed with {how}: {message or result.last_error or 'no message'}"
            if status >= FIRST_REQUEUE_STATUS:
                raise RequeueError(reason)
            raise TransferError(Hold.HOOK_PREPARE_JOB_FAILURE, status, reason)
        if message:
            self._note(f"{name}: {message}")
        if updates:
            self._job = _updated(self._job, updates.texts())
            small_files.overwrite(f"{self._scratch}/{launch.JOB_AD}", launch.ad_file(self._job))
        return bool(updates)

    def wrapped(self, command: spawn.Launch) -> spawn.Launch:
        """The command that starts `command` through the wrapper, if there is one."""
        if not self._wrapper:
            return command
        variables = {n: text for n, text in self._variables.items() if n.startswith("_CONDOR_")}
        variables |= command.environment
        variables["_CONDOR_WRAPPER_ERROR_FILE"] = f"{self._scratch}/{ERROR_FILE}"
        argv = command.argv
        if withheld := [name for name in variables if name.startswith(NOT_FOR_WRAPPER)]:
            # env would take a program's name with = in it for another variable.
            argv = ["nice", "-n0", *argv] if "=" in argv[0] else argv
            argv = ["/usr/bin/env", *(f"{name}={variables.pop(name)}" for name in withheld), *argv]
        return replace(command, argv=[self._wrapper, *argv], environment=variables)

    def check_wrapper(self) -> None:
        """Raise if the wrapper has reported that it could not start the job."""
        path = f"{self._scratch}/{ERROR_FILE}"
        if self._wrapper and os.path.isfile(path):
            message = "no message"
            with contextlib.suppress(OSError), open(path, errors="replace") as file:
                message = _one_line(file.read(MAX_OUTPUT_BYTES)) or message
            raise RequeueError(f"USER_JOB_WRAPPER ({self._wrapper}) failed: {message}")

    def on_start(self, tree: ProcessTree, usage: Usage, is_paused: Callable[[], bool]) -> None:
        """Note the job's processes, and begin to run the update hook."""
        self._tree, self._started = tree, self._started or time.time()
        if UPDATE in self._hooks and not self._updater:
            self._updater = threading.Thread(
                target=self._update_regularly, args=(usage, is_paused), daemon=True
            )
            self._updater.start()

    def _update_regularly(self, usage: Usage, is_paused: Callable[[], bool]) -> None:
        pause = self._settings.first_update_seconds
        while not self._updates.asked.wait(pause):
            facts = self._progress(usage)
            facts["JobState"] = "Suspended" if is_paused() else "Running"
            with contextlib.suppress(KunturError):
                self._run(self._hooks[UPDATE], [], facts, self._updates)
            pause = self._settings.update_seconds

    def on_end(self, ended: Ended, reason: str) -> None:
        """Run the exit hook, once. `reason` is exit, evict, hold or remove."""
        self._updates.cancel()
        if self._updater:
            self._updater.join()
        if not (hook := self._hooks.get(EXIT)):
            return
        self._hooks = {}
        facts = self._progress(ended.usage) | {"JobState": "Exited"}
        facts["ExitReason"] = ended.fault.reason if ended.fault else ended.lost or reason
        facts["JobDuration"] = round(time.time() - self._started, 3) if self._started else 0
        if exit := ended.exit:
            facts["ExitBySignal"] = exit.by_signal
            facts["ExitSignal" if exit.by_signal else "ExitCode"] = exit.number
        try:
            self._run(hook, [reason], facts, Cancellation())
        except KunturError as error:
            self._note(f"{hook.setting} ({hook.argv[0]}) failed: {error.cause}")

    def _progress(self, usage: Usage) -> dict[str, Value]:
        if not (tree := self._tree):
            return {}
        return {
            "JobPid": tree.leader.pid,
            "NumPids": len(tree.members()) if tree.leader.returncode is None else 0,
            "JobStartDate": int(self._started),
            "RemoteUserCpu": usage.user_cpu,
            "RemoteSysCpu": usage.system_cpu,
            "ImageSize": usage.memory_kib,
        }

    def _run(
        self, hook: Hook, first: list[str], facts: dict[str, Value], cancellation: Cancellation
    ) -> Result:
        """Run a hook with the job's ad on its standard input. Its streams are files, since a
        process that it leaves behind would keep a pipe open."""
        ad = _updated(self._job, {name: unparse(value) for name, value in facts.items()})
        gil_gate.release()
        try:
            with contextlib.ExitStack() as stack:
                given, output, errors = (
                    stack.enter_context(tempfile.TemporaryFile(dir=os.path.dirname(self._scratch)))
                    for _ in range(3)
                )
                given.write(launch.ad_file(ad))
                given.seek(0)
                argv = [hook.argv[0], *first, *hook.argv[1:]]
                variables = self._context.environment | self._variables
                process = spawn.spawn(
                    spawn.Launch(argv, variables, self._scratch),
                    (given.fileno(), output.fileno(), errors.fileno()),
                    self._group,
                )
                self._latest[hook.setting] = ProcessTree(process, self._group, self._scratch)
                status = _wait(process, hook, cancellation)
                output.seek(0)
                errors.seek(max(0, errors.seek(0, os.SEEK_END) - MAX_MESSAGE_CHARS))
                last = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
                return Result(status, output.read(MAX_OUTPUT_BYTES + 1), _one_line(last))
        except OSError as error:
            raise KunturError(spawn.why_not(hook.argv[0], hook.argv[0], error)) from None


def _wait(process: Process, hook: Hook, cancellation: Cancellation) -> int:
    def kill() -> None:
        if process.returncode is None:
            processes.send(processes.with_descendants([process.pid]))

    with cancellation.by(kill):
        try:
            return process.wait(hook.seconds)
        except subprocess.TimeoutExpired:
            kill()
            process.wait()
            limit = f"{hook.seconds:g} s, which is {hook.setting}_TIMEOUT"
            raise KunturError(f"it did not end in {limit}") from None


def _read_updates(result: Result) -> Ad:
    """The attributes that a hook has printed. Other lines, such as a script's progress, are
    skipped, but a line that begins like an attribute must be one."""
    if len(result.output) > MAX_OUTPUT_BYTES:
        raise KunturError(f"it printed more than {MAX_OUTPUT_BYTES >> 20} MiB")
    updates = Ad()
    for line in result.output.decode("utf-8-sig", errors="replace").split("\n"):
        name, equals, _ = line.partition("=")
        if equals and name.strip().isidentifier():
            try:
                updates.update(parse_ad(line))
            except KunturError as error:
                if not result.status:  # Otherwise its own failure says more.
                    raise KunturError(f"it printed `{_one_line(line)}`: {error.cause}") from None
    return updates


def _updated(job: Attributes, updates: Attributes) -> Attributes:
    names = set(map(str.lower, updates))
    names |= {OTHER_SPELLING[name] for name in names & OTHER_SPELLING.keys()}
    return {name: text for name, text in job.items() if name.lower() not in names} | updates


def _one_line(text: str) -> str:
    return " ".join(text.split())[:MAX_MESSAGE_CHARS]
