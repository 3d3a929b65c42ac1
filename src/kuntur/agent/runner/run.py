"""One run of a job: scratch directory, input transfer, execution, output transfer and clean-up."""

import contextlib
import functools
import logging
import os
import threading
from collections.abc import Callable, Sized
from typing import TYPE_CHECKING

import msgspec

from kuntur.agent.execution import launch
from kuntur.agent.execution.attach import AttachSessions, AttachTarget
from kuntur.agent.execution.context import RunnerContext
from kuntur.agent.execution.hooks import JobHooks, RequeueError
from kuntur.agent.execution.meter import Meter
from kuntur.agent.execution.priority import JobPriority
from kuntur.agent.runner.fetch_limit import FetchLimit
from kuntur.agent.runner.job_group import JobGroup
from kuntur.agent.runner.staging import Staging
from kuntur.classad import Ad, quote
from kuntur.host import directories, gil_gate, processes, spawn
from kuntur.host.clock import uptime
from kuntur.host.process_tree import ProcessTree
from kuntur.model.api import Attributes
from kuntur.model.codes import Hold, Universe
from kuntur.model.runs import (
    Checkpointed,
    Chirped,
    Ended,
    Exit,
    Fault,
    Measured,
    News,
    Paused,
    Started,
    StartRun,
)
from kuntur.transfer.client.remote import RemoteHome
from kuntur.transfer.sandbox.sandbox import Sandbox, TransferError
from kuntur.transfer.sandbox.streams import close_all

if TYPE_CHECKING:
    from kuntur.agent.containers.container import Container
    from kuntur.agent.universes.engine import Engine

REUSE_SECONDS = 1  # A longer job may leave shared memory that would count against the next.

WITHIN_REQUEST = "The machine ran out of memory, though the job kept within its request."
SHIM_KILLED = "The job's parent process, its shim, was killed."

RunEvent = News | Measured | ProcessTree

log = logging.getLogger(__name__)


class Run:
    """One attempt at a job. `run` is called in its slot's thread, the other methods from others."""

    def __init__(
        self, order: StartRun, context: RunnerContext, send_report: Callable[[RunEvent], None]
    ) -> None:
        self.since = self._began = uptime()
        self._id = order.run
        self._order = order
        self._context = context
        self._send_report = send_report
        self._scratch = f"{context.settings.execute}/dir_{order.run}"
        self.meter = Meter(self._scratch)
        self._priority = JobPriority(context.settings)
        self.fetch_limit: FetchLimit | None = None  # Only on a crowded machine.
        self._ended = Ended(self.meter.usage)
        note = functools.partial(_note, send_report)
        self._job_group = JobGroup(context, self._scratch, self.meter, note)
        self._container: Container | None = None
        self._engine: Engine | None = None
        self._extras = contextlib.ExitStack()  # What only some jobs have.
        self._hooks: JobHooks | None = None
        if context.settings.hooks:
            self._hooks = JobHooks(context, self._scratch, note)
        self._home = context.home
        if order.route:
            self._home = RemoteHome(context.home.root, order.route, context.settings.authority)
            self._extras.callback(self._home.close_connections)
        self.attach_sessions = AttachSessions(self._home)
        self._staging = Staging(context, self._scratch, self._home, self.meter.usage, send_report)
        self._editing = threading.Lock()
        self._lock = threading.Lock()  # Guards the attributes below.
        self._tree: ProcessTree | None = None
        self._begun = False  # Until then there is no process, and nothing worth waiting for.
        self._is_spawning = False
        self._stop_signal = 0
        self._final = False
        self._sends_files = False
        self._killed = False  # Its grace time ran out, so its files may be half written.
        self._paused = False

    @property
    def _sandbox(self) -> Sandbox | None:
        return self._staging.sandbox

    def run(self, followers: Sized = ()) -> Ended:
        """Do the whole run, and return how it ended. `followers` are the runs that wait for the
        slot."""
        self._began = uptime()
        gil_gate.take()
        try:
            self._stage_and_execute()
        except TransferError as error:
            if not self._stop_signal:
                self._ended.fault = error.fault
        except RequeueError as error:
            self._ended.lost, self._ended.refused = str(error), True
        except Exception as error:
            log.exception("run %d failed", self._id)
            reason = f"A bug in Kuntur's runner stopped the job: {error!r}. Please report it"
            self._ended.fault = Fault(int(Hold.FAILED_TO_CREATE_PROCESS), 0, reason)
        try:
            self._clean_up(is_followed=bool(followers))
        except Exception:
            log.exception("run %d was not cleaned up", self._id)
        lost, refused = self._ended.lost, self._ended.refused
        return Ended(self.meter.usage, lost=lost, refused=refused) if lost else self._ended

    def _stage_and_execute(self) -> None:
        """Prepare the scratch directory, the inputs and the command, and run the job."""
        slot = Ad.from_texts(self._order.slot | {"CondorScratchDir": quote(self._scratch)})
        job, sandbox, command = self._staging.prepare(
            self._order, slot, self._hooks, self.attach_sessions, self.fetch_limit
        )
        command.environment |= sandbox.environment
        if job.boolean("WantIOProxy"):
            command.environment |= self._serve_chirp(job)
        self.meter.start(job, slot, self._context.settings, sandbox.bytes_duplicated)
        if job.integer("JobUniverse") in (Universe.JAVA, Universe.VM):
            self._use_engine(job, sandbox, command)
        if job.boolean("WantContainer") or job.boolean("WantDocker"):
            command = self._use_container(job, slot, command)
        if not self._container or self._container.stays_in_group:
            wrapped, is_contained = self._wrapped(command), bool(self._container)
            self._job_group.take(job, slot, sandbox, wrapped, is_contained=is_contained)
        del slot  # The job may run for days, beside hundreds of others.
        self._order.slot.clear()
        try:
            self._execute(job, sandbox, command)
        except TransferError as error:
            if not self._begun:
                raise
            self._ended.fault = error.fault
        if self._hooks:
            self._hooks.check_wrapper()
            self._run_exit_hook()
        if self._begun and not self._ended.lost:
            sandbox.note_full_disk()
            if sandbox.is_in_place:
                self._job_group.note_left_files()
        if sandbox.stages and self._begun and not self._ended.lost:
            self.meter.measure_disk()
            self._staging.transfer("output", sandbox, lambda: self._send_results(sandbox))

    def _wrapped(self, command: spawn.Launch) -> spawn.Launch:
        return self._hooks.wrapped(command) if self._hooks else command

    def _run_exit_hook(self) -> None:
        if not self._hooks:
            return
        ended = self._ended
        if ended.exit:
            reason = "exit"
        elif self._final and not ended.lost:
            reason = "remove"
        elif ended.fault and ended.fault.code == Hold.HOOK_PREPARE_JOB_FAILURE:
            reason = "evict"  # As in HTCondor, although the job is held.
        else:
            reason = "hold" if ended.fault or self._sends_files else "evict"
        self._hooks.on_end(ended, reason)

    def _serve_chirp(self, job: Ad) -> dict[str, str]:
        from kuntur.agent.runner.chirp import ad, calls, server

        rules, note = self._context.settings.chirp, functools.partial(_note, self._send_report)
        own = ad.JobAd(lambda: self._order.job, self.edit, self._send_report)
        call = functools.partial(calls.call, self._home, self._send_report)
        switches = server.Switches(rules, note)
        chirp = server.Server(own, self._home, job.string("Iwd"), self._scratch, call, switches)
        self._extras.callback(chirp.close)
        return chirp.environment

    def _use_container(self, job: Ad, slot: Ad, command: spawn.Launch) -> spawn.Launch:
        from kuntur.agent.containers.choice import container_for

        settings, memory = self._context.settings, self.meter.memory_mib
        self._container = container = container_for(
            job, slot, command, self._scratch, settings, memory
        )
        self._extras.callback(container.close)
        return command if self._stop_signal else container.prepare()

    def _use_engine(self, job: Ad, sandbox: Sandbox, command: spawn.Launch) -> None:
        """Replace the command by that of Java or QEMU."""
        from kuntur.agent.universes.choice import ENGINES

        if not job.boolean("InteractiveJob"):
            kind, meter = ENGINES[job.integer("JobUniverse")], self.meter
            self._engine = engine = kind(
                job, sandbox, self._scratch, self._context.settings.runtimes
            )
            command.argv = engine.command(command, meter.memory_mib)
            meter.memory_mib += engine.overhead_mib if meter.memory_mib else 0

    def _exit(self, status: int) -> Exit:
        exit = Exit(*spawn.exit_of(status))
        try:
            return self._engine.interpret(exit) if self._engine else exit
        finally:
            if self._engine and self._engine.attributes:
                self._send_report(Chirped(self._engine.attributes))

    def _note_memory_kill(self) -> bool:
        """If the kernel has killed a process for lack of memory, note why the run ends."""
        group, meter = self._job_group.group, self.meter
        if not any(one and one.ran_out() for one in (group, self._container)):
            return False
        if not meter.memory_mib:
            self._ended.fault = self._ended.fault or meter.over_total()
        elif group and group.ran_out() and not group.reached_limit():
            self._ended.lost = WITHIN_REQUEST
        else:
            self._ended.fault = meter.out_of_memory()
        return True

    def _note_lost_shim(self, job: Ad) -> None:
        """Have the job run again. If its last run ended so too, it is probably the cause."""
        if self._ended.fault or self._ended.lost:
            return
        if job.string("VacateReason") == SHIM_KILLED:
            fix = "Check that the job sends no signal to its parent ($PPID)."
            reason = f"{SHIM_KILLED} That also ended its last run. {fix}"
            self._ended.fault = Fault(int(Hold.STARTD_HELD_JOB), 0, reason, fix)
        else:
            self._ended.lost = SHIM_KILLED

    def _execute(self, job: Ad, sandbox: Sandbox, command: spawn.Launch) -> None:
        """Run the program, and again each time that it exits to have its checkpoint stored."""
        to_checkpoint = job.value("SuccessCheckpointExitCode")
        inside = self._container.enter if self._container else command.with_program

        def enter(argv: list[str], terminal: str) -> spawn.Launch:
            return self._wrapped(inside(argv, terminal))

        while tree := self._spawn(job, sandbox, self._wrapped(command)):
            if self._hooks:
                self._hooks.on_start(tree, self.meter.usage, lambda: self._paused)
            target = AttachTarget(
                tree, self._job_group.group, enter, sandbox.cwd, *sandbox.stream_paths
            )
            self.attach_sessions.open(target, is_interactive=job.boolean("InteractiveJob"))
            status, reaped = tree.wait()
            with self._lock:
                self._tree = None
                stopped = bool(self._stop_signal)
            self.meter.record_exit(reaped)
            self._job_group.note_process_cap()
            self.meter.current_kib = 0
            if not (self._note_memory_kill() or stopped) and self._job_group.has_lost_shim:
                self._note_lost_shim(job)
            if self._ended.fault or self._ended.lost or self._final:
                return
            if self._hooks:
                self._hooks.check_wrapper()
            if self._container and not stopped:
                self._container.check_exit(status)
            if status != to_checkpoint:
                self._ended.exit = None if stopped else self._exit(status)
                return
            if name := sandbox.checkpoint():
                self._send_report(Checkpointed(name))

    def _spawn(self, job: Ad, sandbox: Sandbox, command: spawn.Launch) -> ProcessTree | None:
        """Start the job's first process. None if the run has been stopped."""
        if self._stop_signal:
            return None
        streams = sandbox.open_streams()  # This can block for good, on a FIFO.
        try:
            with self._lock:
                if self._stop_signal:
                    return None
                first, self._begun = not self._begun, True
                self._is_spawning = True
            leader = spawn.spawn(command, streams, self._job_group.group)
        except (OSError, ValueError) as error:
            raise _cannot_start(job, command, error) from None
        finally:
            self._is_spawning = False
            close_all(*streams)
        tree = (self._container.process_tree if self._container else ProcessTree)(
            leader, self._job_group.group, self._scratch
        )
        self._send_report(tree)
        if first:
            self._send_report(
                Started(self._scratch, self._container.attributes if self._container else {})
            )
        with self._lock:
            self._tree = tree
            if self._stop_signal:
                tree.signal_all(processes.KILL)
            elif self._paused:
                self._send_report(Paused(True, tree.pause(True)))
        return tree

    def _send_results(self, sandbox: Sandbox) -> None:
        ended = self._ended
        evicted = bool(self._stop_signal) and not (self._final or self._killed or ended.fault)
        sends_files = (self._sends_files or bool(ended.fault)) and not self._final
        outcome = sandbox.stage_out(ended.exit, evicted=evicted, sends_files=sends_files)
        ended.staged, ended.fault = outcome.staged, ended.fault or outcome.fault
        ended.left_behind, ended.notes = outcome.left_behind, outcome.notes
        if outcome.checkpoint:
            self._send_report(Checkpointed(outcome.checkpoint))

    def _clean_up(self, *, is_followed: bool) -> None:
        self.attach_sessions.close()
        self._run_exit_hook()  # Also for a job that never started: a prepare hook may have run.
        if self._hooks:
            self._hooks.close()
        self._extras.close()
        if self._sandbox:
            self._sandbox.close()
        is_short = uptime() < self._began + REUSE_SECONDS and self._ended.exit
        if self._job_group.group and is_short and not self._container:
            self._job_group.give_back()
            self._context.scratches.recycle(self._scratch, launch.AD_FILES, is_awaited=is_followed)
            return
        self._job_group.remove()
        directories.remove(self._scratch)

    def kill_signal(self) -> str:
        """The name or number of the signal that the job has asked for, or an empty text."""
        return str(Ad.from_texts(self._order.job).value("KillSig") or "")

    def stop(self, number: int, *, final: bool, sends_files: bool = False) -> None:
        """Ask the job to end. A run that is still staging, or stuck at that, ends at once."""
        with self._lock:
            first, self._stop_signal = not self._stop_signal, number
            self._final |= final
            self._sends_files |= sends_files
            if final and self._sandbox:
                self._sandbox.stop_waiting_for_spool()  # Its own files may be what fills the disk.
            if not self._begun:
                if self._hooks:
                    self._hooks.cancellation.cancel()
                if self._container:
                    self._container.cancellation.cancel()
                if self._sandbox:
                    self._sandbox.cancel()
                self._send_report(Ended(self.meter.usage, lost=self._ended.lost))
            elif self._tree and first:
                self._tree.signal_leader(number)
                if self._paused:
                    self._tree.pause(False)
            elif final and self._sandbox and not self._tree:
                self._sandbox.cancel_url_transfers()  # A removal must not wait for a hung server.

    def kill(self) -> None:
        with self._lock:
            if self._sandbox:
                self._sandbox.stop_waiting_for_spool()
            if self._tree:
                self._killed = True
                self._tree.signal_all(processes.KILL)
            elif self._is_spawning:
                self._job_group.end_spawn()

    def abandon(self, reason: str) -> None:
        """Kill the job, and send nothing more of it anywhere."""
        self._ended.lost = self._ended.lost or reason
        self.stop(processes.KILL, final=True)
        self.kill()
        if self._sandbox:
            self._sandbox.cancel()

    def pause(self, paused: bool) -> None:
        with self._lock:
            if paused == self._paused or self._stop_signal:
                return
            self._paused = paused
            if self._tree:
                self._send_report(Paused(paused, self._tree.pause(paused)))

    def edit(self, attributes: Attributes) -> None:
        names = set(map(str.lower, attributes))
        with self._editing:
            kept = {n: text for n, text in self._order.job.items() if n.lower() not in names}
            self._order = msgspec.structs.replace(self._order, job=kept | attributes)

    def measure(self) -> None:
        """Measure the job, and kill it if it has exceeded a limit."""
        tree = self._tree
        if self.meter.poll(tree) and tree:
            self._send_report(Measured(self._id, self.meter.usage))
            # Or each job would keep a thread of its courier.
            if isinstance(self._home, RemoteHome):
                self._home.close_connections()
        with self._lock:
            if not self._tree or self._ended.fault:
                self.meter.current_kib = 0
                return
            self._job_group.note_process_cap()
            self._priority.lower(self._tree, is_limited=bool(self.meter.memory_mib))
            if not self._note_memory_kill():
                self._ended.fault = self.meter.excess()
            if self._ended.fault or self._ended.lost:
                self._tree.signal_all(processes.KILL)

    def free_memory(self) -> None:
        """Kill and hold the job, since all jobs together use more than the machine's memory."""
        with self._lock:
            if self._tree:
                self._ended.fault = self._ended.fault or self.meter.over_total()
                self._tree.signal_all(processes.KILL)


def _note(send_report: Callable[[Chirped], None], text: str) -> None:
    send_report(Chirped(note=text))


def _cannot_start(job: Ad, command: spawn.Launch, error: Exception) -> TransferError:
    number = getattr(error, "errno", None) or 0
    with contextlib.suppress(ValueError):
        if not (os.path.isdir(command.cwd) and os.access(command.cwd, os.X_OK)):
            what = f"Cannot enter the job's directory {command.cwd}"
            return TransferError.of(Hold.IWD_ERROR, what, error)
    why = spawn.why_not(command.argv[0], job.string("Cmd"), error)
    reason = f"Cannot start {job.string('Cmd')}: {why}"
    return TransferError(Hold.FAILED_TO_CREATE_PROCESS, number, reason)
