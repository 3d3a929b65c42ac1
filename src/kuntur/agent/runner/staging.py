"""What a run does before and after its job: the scratch directory, the command, the transfers."""

import functools
import os
import subprocess
from collections.abc import Callable

from kuntur.agent.execution import isolation, launch
from kuntur.agent.execution.attach import OWN_SHELL, PLACEHOLDER, AttachSessions
from kuntur.agent.execution.context import RunnerContext
from kuntur.agent.execution.hooks import LEAST_MEMORY_MIB, JobHooks
from kuntur.agent.runner.fetch_limit import FetchLimit
from kuntur.classad import Ad
from kuntur.host import gil_gate, processes, spawn, system
from kuntur.host.home import Home
from kuntur.host.process_tree import ProcessTree
from kuntur.host.program import Isolation, Launch
from kuntur.model.codes import Hold
from kuntur.model.runs import Chirped, News, StartRun, Transferring, Usage
from kuntur.transfer.client.courier_client import Cancellation
from kuntur.transfer.client.remote import RemoteHome
from kuntur.transfer.sandbox.sandbox import Sandbox, TransferError


class Staging:
    """One run's files. Other threads may cancel the `sandbox`, once there is one."""

    def __init__(
        self,
        context: RunnerContext,
        scratch: str,
        home: Home,
        usage: Usage,
        send_report: Callable[[News], None],
    ) -> None:
        self.sandbox: Sandbox | None = None
        self._context, self._scratch, self._home = context, scratch, home
        self._usage, self._send_report = usage, send_report

    def prepare(
        self,
        order: StartRun,
        slot: Ad,
        hooks: JobHooks | None,
        sessions: AttachSessions,
        fetch_limit: FetchLimit | None,
    ) -> tuple[Ad, Sandbox, Launch]:
        """Make the scratch directory, and transfer the inputs between the two prepare hooks."""
        attributes = launch.expanded(order.job, slot)
        if hooks:
            self._make_scratch(launch.ad_files(attributes, order.slot))
            attributes = hooks.before_transfer(attributes, slot)
        job = Ad.from_texts(attributes)
        self.sandbox = sandbox = Sandbox(job, slot, order.run, self._scratch, self._home)
        job, command = self._command(job, slot, sandbox, sessions)
        sandbox.report_full_disks_to(lambda text: self._send_report(Chirped(note=text)))
        if not hooks:
            self._make_scratch(launch.ad_files(attributes, order.slot))
        if sandbox.stages:
            self._limit_plugins(sandbox, slot)
            self.transfer("input", sandbox, lambda: self._fetch(sandbox, fetch_limit))
        if hooks and (changed := hooks.after_transfer(sandbox.cwd)):
            job = Ad.from_texts(changed)
            if job.string("Cmd") != Ad.from_texts(attributes).string("Cmd"):
                sandbox.executable = os.path.join(sandbox.cwd, job.string("Cmd"))
            job, command = self._command(job, slot, sandbox, sessions)
        return job, sandbox, command

    def transfer(self, direction: str, sandbox: Sandbox, move: Callable[[], None]) -> None:
        """Call `move`, and report when it begins and ends."""
        if sandbox.transfers:
            self._send_report(Transferring(direction, finished=False))
        move()
        self._usage.bytes_in, self._usage.bytes_out = sandbox.bytes_in, sandbox.bytes_out
        if sandbox.transfers:
            self._send_report(Transferring(direction, finished=True))

    def _make_scratch(self, files: dict[str, bytes]) -> None:
        try:
            self._context.scratches.make(self._scratch, files)
        except OSError as error:
            what = f"Cannot make the scratch directory {self._scratch}"
            raise TransferError.of(Hold.FAILED_TO_CREATE_PROCESS, what, error) from None

    def _command(
        self, job: Ad, slot: Ad, sandbox: Sandbox, sessions: AttachSessions
    ) -> tuple[Ad, Launch]:
        """The job's ad and command. For an interactive job, both are those of a placeholder."""
        command = launch.launch(job, slot, sandbox, self._scratch, self._context)
        sessions.admit(job, slot, self._context.settings)
        if job.boolean("InteractiveJob"):
            if system.lacks("shells"):
                reason = f"An interactive job is not implemented for {system.NAME}"
                raise TransferError(Hold.FAILED_TO_CREATE_PROCESS, 0, reason)
            command.argv = PLACEHOLDER
            job = Ad.from_texts(job.texts() | OWN_SHELL)
        sandbox.job_environment = command.environment
        return job, command

    def _fetch(self, sandbox: Sandbox, limit: FetchLimit | None) -> None:
        """Transfer the inputs. With many runs, the connection is then closed, since each one costs
        the submit host memory and a thread."""
        if limit and isinstance(self._home, RemoteHome):
            with limit.acquire():
                sandbox.stage_in()
                self._home.close_connections()
        else:
            sandbox.stage_in()

    def _limit_plugins(self, sandbox: Sandbox, slot: Ad) -> None:
        """Have the transfer plugins run within the slot's limits, where jobs are isolated. Even the
        site's get the job's variables, and may so run its code. They see the host's /tmp, because
        what a plugin delivered to a private one would be lost."""
        if self._context.isolated.are_needed(settings := self._context.settings):
            memory_mib = max(slot.integer("Memory", 0), LEAST_MEMORY_MIB) * settings.limits_memory
            limits = isolation.limits(settings, slot, memory_mib)
            limits = limits._replace(reaches_own_account=False)
            sandbox.run_plugins_with(functools.partial(self._run_plugin, limits))

    def _run_plugin(
        self, limits: Isolation, plugin: Launch, output: int, cancellation: Cancellation
    ) -> int:
        group = self._context.isolated.take(isolation.Wanted(limits, ()), self._scratch).group
        try:
            process = spawn.spawn(plugin, (subprocess.DEVNULL, output, output), group)
            tree = ProcessTree(process, group, self._scratch)
            with cancellation.by(lambda: tree.signal_all(processes.KILL)):
                return tree.wait()[0]
        finally:
            group.remove()
            gil_gate.release()  # A retry may follow, after a long wait.
