"""The runner's side of condor_ssh_to_job and condor_tail: attaching to a running job."""

import contextlib
import os
import threading
from collections.abc import Callable
from typing import NamedTuple

from msgspec import DecodeError, msgpack

from kuntur.agent.protocol import RunnerSettings
from kuntur.classad import Ad, evaluate, is_true, parse
from kuntur.host import system
from kuntur.host.cgroups import Group
from kuntur.host.home import Home
from kuntur.host.process_tree import ProcessTree
from kuntur.host.spawn import Launch, signal_number
from kuntur.model.attach import AttachRequest, Kind, Shell, Tail
from kuntur.model.codes import Hold
from kuntur.model.runs import AttachRun
from kuntur.net.frame_channel import CHUNK_BYTES, FrameChannel
from kuntur.transfer.client.courier_client import Cancellation, Client
from kuntur.transfer.files import disk
from kuntur.transfer.protocol.messages import TransferError

POLL_SECONDS = 0.1
MEET_SECONDS = 20
UNATTACHED_SECONDS = 180  # After which an interactive job ends.
# An interactive job's program, which only keeps the place until it is told to leave.
PLACEHOLDER = ["/bin/sh", "-c", "trap 'exit 0' USR1; while :; do sleep 86400 & wait; done"]
OWN_SHELL = {"Cmd": '"/bin/sh"', "TransferExecutable": "false", "DockerOverrideEntrypoint": "true"}


class AttachTarget(NamedTuple):
    """What a session needs of the running job: its processes, directory and streams."""

    tree: ProcessTree
    group: Group | None
    launch: Callable[[list[str], str], Launch]  # For a command and its TERM, in the job's place.
    directory: str
    output: str
    errors: str


class AttachSessions:
    """The shells and tails that are attached to one run. An interactive job ends with its last
    shell, or if nobody attaches in time."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._target: AttachTarget | None = None
        self._closed_reason = ""  # Why nobody may attach any more.
        self._shells: set[FrameChannel] = set()
        self._timer: threading.Timer | None = None
        self._job: Ad | None = None
        self._slot: Ad | None = None

    def admit(self, job: Ad, slot: Ad, settings: RunnerSettings) -> None:
        """Keep what ENABLE_SSH_TO_JOB may read. Raise for an interactive job that it forbids."""
        self._job = job
        if settings.allows_shells != "true":  # Otherwise the slot's ad is not worth its memory.
            self._slot = slot
            if job.boolean("InteractiveJob") and (why := self._shell_refusal(settings)):
                reason = f"An interactive job cannot run here: {why}"
                raise TransferError(Hold.FAILED_TO_CREATE_PROCESS, 0, reason)

    def _shell_refusal(self, settings: RunnerSettings) -> str:
        if is_true(evaluate(parse(settings.allows_shells), self._slot or Ad(), self._job or Ad())):
            return ""
        rule = f"ENABLE_SSH_TO_JOB = {settings.allows_shells}"
        return f"{settings.machine} allows no shell in it, since {rule}"

    def open(self, target: AttachTarget, *, is_interactive: bool) -> None:
        self._target = target
        if is_interactive:
            self._timer = threading.Timer(UNATTACHED_SECONDS, self._end_if_empty)
            self._timer.daemon = True
            self._timer.start()

    def close(self, why: str = "the job has ended") -> None:
        self._closed_reason = why
        if self._timer:
            self._timer.cancel()

    def _end_if_empty(self) -> None:
        if self._timer and self._target and not self._shells:
            self._target.tree.signal_leader(signal_number("USR1"))

    def receive(self, order: AttachRun, settings: RunnerSettings) -> None:
        """Serve the session that waits at the courier. It needs a thread of its own."""
        client = Client(self._home, Cancellation(), MEET_SECONDS)
        with contextlib.suppress(TransferError, DecodeError), client.meet(order.key) as connection:
            line = FrameChannel(connection)
            try:
                self._serve(line, order, settings)
            except OSError as error:
                why = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
                line.send(Kind.FAILURE, str(why).encode(errors="replace"))
            line.finish()

    def _serve(self, line: FrameChannel, order: AttachRun, settings: RunnerSettings) -> None:
        first = None
        while line.is_open and not self._closed_reason and not (first and self._target):
            line.wait([], [], POLL_SECONDS, listen=not first)
            first = first or next(line.frames(), None)
        if self._closed_reason or not (first and self._target):
            raise OSError(0, self._closed_reason or "the job has ended")
        request: AttachRequest = msgpack.decode(first[1], type=AttachRequest)
        if isinstance(request, Shell):
            if not order.is_from_node and (
                why := order.shell_refusal or self._shell_refusal(settings)
            ):
                self._end_if_empty()
                raise OSError(0, why)
            self._shell(line, request, self._target)
        else:
            self._tail(line, request, self._target)

    def _shell(self, line: FrameChannel, request: Shell, target: AttachTarget) -> None:
        if system.lacks("shells"):
            raise OSError(0, f"its machine has {system.NAME}, for which shells are not implemented")
        from kuntur.agent.execution.shell import serve_shell

        self._shells.add(line)
        try:
            serve_shell(line, request, target.launch, target.tree, target.group)
        finally:
            self._shells.remove(line)
            self._end_if_empty()

    def _tail(self, line: FrameChannel, request: Tail, target: AttachTarget) -> None:
        """Send the ends of the requested files, and with `follow` all that is added to them."""
        streams = {
            "output": (request.output, target.output),
            "error": (request.errors, target.errors),
        }
        named = [(Kind.OUTPUT, os.path.join(target.directory, name)) for name in request.files]
        for kind, (name, (wanted, path)) in zip(
            (Kind.OUTPUT, Kind.ERRORS), streams.items(), strict=True
        ):
            if wanted and path == os.devnull:
                raise OSError(0, f"its standard {name} is not kept; set `{name} =` at submit")
            named += [(kind, path)] * wanted
        with contextlib.ExitStack() as stack:
            files = [(kind, stack.enter_context(disk.open_without_waiting(p))) for kind, p in named]
            left = {file: min(request.size, file.seek(0, os.SEEK_END)) for _, file in files}
            for file, size in left.items():
                file.seek(-size, os.SEEK_END)
            while line.is_open:
                is_last, sent = self._closed_reason or not request.follow, False
                for kind, file in files if line.can_send else ():
                    if os.fstat(file.fileno()).st_size < file.tell():  # The job began it again.
                        file.seek(0)
                    if data := file.read(
                        CHUNK_BYTES if request.follow else min(left[file], CHUNK_BYTES)
                    ):
                        line.send(kind, data)
                        left[file], sent = left[file] - len(data), True
                if is_last and not sent and line.can_send:
                    break
                line.wait([], [], 0 if sent else POLL_SECONDS)
        line.send(Kind.EXIT, b"0")
