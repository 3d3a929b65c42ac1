"""Opens a job's standard input, output and error, in place or in its scratch directory."""

import contextlib
import errno
import os
import posixpath
import re
import shutil
import stat
from subprocess import DEVNULL

from kuntur.host.home import Home
from kuntur.host.system import NO_TERMINAL
from kuntur.model.codes import Hold
from kuntur.model.file_names import NULL, scheme_of
from kuntur.transfer.files import disk, tail
from kuntur.transfer.protocol.messages import TransferError
from kuntur.transfer.sandbox.spec import Rules, last_part
from kuntur.transfer.sandbox.streaming import LiveInput, LiveOutput

STDOUT = ".kuntur.stdout"
STDERR = ".kuntur.stderr"

_OWN_DESCRIPTOR = re.compile(r"/dev/(std(in|out|err)|fd/\d+)|/proc/self/.*")


def close_all(*descriptors: int) -> None:
    for descriptor in descriptors:
        if descriptor != DEVNULL:
            os.close(descriptor)


class Stream:
    """One standard stream. `named` is its name in the submit file, `home` is its place on the
    submit host, and `path` is the file that the job's descriptor refers to."""

    def __init__(self, rules: Rules, attribute: str, scratch: str, scratch_name: str) -> None:
        self.named = rules.job.string(attribute) or NULL
        is_null = self.named == NULL
        self.home = self.path = self.named if is_null else rules.submit_path(self.named)
        self.claimed = ""  # Where it is written instead, because another job has `home`.
        self.notes: list[str] = []  # They tell the user of that.
        self.is_transferred = False  # It is a file in scratch.
        self.is_live = False  # It passes through the courier while the job runs.
        self.is_input = False  # An output that would replace one of the job's inputs.
        if is_null:
            self.path = os.devnull
            return
        if attribute != "In":
            if (name := self.named.removeprefix("./")) in rules.remaps:
                self.home = self.path = rules.route(name, name, rules.remaps)[0]
            inputs = [rules.job.string("In"), *(rules.inputs if rules.transfers else ())]
            paths = {posixpath.normpath(rules.submit_path(name)) for name in inputs}
            self.is_input = posixpath.normpath(self.home) in paths
        wants_transfer = rules.job.boolean(f"Transfer{attribute}", default=True)
        in_reach = not (rules.spooled or scheme_of(self.home))
        streamed = in_reach and rules.job.boolean(f"Stream{attribute}")
        if rules.transfers and not wants_transfer:
            self.path = os.path.join(scratch, self.named)
        elif self.is_input or rules.transfers or scheme_of(self.home):
            self.is_live = streamed and not self.is_input
            self.is_transferred = not (self.is_live and attribute == "In")
            if self.is_transferred:
                self.path = os.path.join(scratch, scratch_name or last_part(self.named))

    def use_instead(self, path: str, notes: list[str]) -> None:
        """Write to `path`, because another job has the name that the submit file gives."""
        self.claimed, self.notes = path, notes
        self.path = self.path if self.is_transferred else path


def _is_newer(stream: Stream, rules: Rules) -> bool:
    """Whether something has written to its file since the job was submitted."""
    try:
        return 0 < rules.origin.submitted < os.path.getmtime(stream.path)
    except (OSError, ValueError):
        return False


class Streams:
    """The three standard streams of one run."""

    def __init__(self, rules: Rules, scratch: str, home: Home) -> None:
        self._home = home
        self._mode = rules.file_mode
        self._live_input: LiveInput | None = None
        self._live_outputs: dict[Stream, LiveOutput] = {}
        self.input = Stream(rules, "In", scratch, "")
        self.output = Stream(rules, "Out", scratch, STDOUT)
        self.error = Stream(rules, "Err", scratch, STDERR)
        homes = self.error.home, self.output.home
        if homes[0] == homes[1] or posixpath.normpath(homes[0]) == posixpath.normpath(homes[1]):
            self.error = self.output
        self.outgoing = [s for s in dict.fromkeys((self.output, self.error)) if s.is_transferred]
        self._may_miss_outputs = rules.transfers and bool(rules.names("TransferOutput"))
        self._sink: tail.Sink | None = None
        self._kept: dict[str, int] = {}  # By path, the descriptors of the outgoing streams.
        job = rules.job
        erases = job.boolean("EraseOutputAndErrorOnRestart", default=not rules.checkpoints_itself)
        if rules.transfers:
            self._appends = not erases and bool(job.string("KunturCheckpoint"))
        else:
            self._appends = not erases and job.integer("NumJobStarts") > 0
        self.appends_in_place = self._appends and not rules.transfers
        is_rerun = rules.origin.runs and rules.origin.keeps_printed and not self._appends
        may_collide = rules.shares_names or is_rerun or "RerunOfCluster" in job
        # Streams that are written on the submit host during the run, and may replace something.
        self.to_claim = [
            stream
            for stream in dict.fromkeys((self.output, self.error))
            if stream.home != NULL and not _OWN_DESCRIPTOR.fullmatch(stream.home)
            if stream.is_live or not (rules.transfers or stream.is_transferred)
            if stream.is_live or may_collide or (not self._appends and _is_newer(stream, rules))
        ]

    def open(self) -> tuple[int, int, int]:
        """Open the streams. The caller must `close_all` of them. An unused one is DEVNULL."""
        paths = {self.input.path, self.output.path, self.error.path}
        if paths == {os.devnull} and not self._may_miss_outputs:
            return DEVNULL, DEVNULL, DEVNULL
        with contextlib.ExitStack() as undo:
            stdin = self._open_input()
            undo.callback(close_all, stdin)
            stdout = self._open_output(self.output, "output", stdin)
            undo.callback(close_all, stdout)
            if self.error.path == os.devnull and self._may_miss_outputs:
                self._sink = tail.Sink()
                stderr = self._sink.descriptor
            elif self.error is self.output:
                stderr = stdout if stdout == DEVNULL else os.dup(stdout)
            else:
                stderr = self._open_output(self.error, "error", stdin)
            undo.pop_all()
        self._appends = True
        self._close_kept()
        descriptors = {self.output: stdout, self.error: stderr}
        self._kept = {stream.path: os.dup(descriptors[stream]) for stream in self.outgoing}
        return stdin, stdout, stderr

    def recover(self) -> None:
        """Restore the files of standard output and error, if the job has deleted them."""
        for path, descriptor in self._kept.items():
            if not os.path.exists(path):
                shutil.copyfile(f"/proc/self/fd/{descriptor}", path)

    def undelivered(self) -> list[Stream]:
        """After the job has ended, finish streaming, and return the streams still to be sent."""
        delivered = [stream for stream, live in self._live_outputs.items() if live.finish()]
        return [stream for stream in self.outgoing if stream not in delivered]

    def notes_on_names(self) -> list[str]:
        """After the job has ended, return notes on the streams that got other names. An empty one
        gets no note, since many jobs share a file for errors that they never print."""
        notes = []
        for stream in (one for one in self.to_claim if one.claimed):
            with contextlib.suppress(OSError):
                if os.path.getsize(stream.path):
                    notes += stream.notes
                elif not stream.is_transferred:
                    os.unlink(stream.path)
        return notes

    @property
    def bytes_streamed(self) -> int:
        return sum(live.position for live in self._live_outputs.values())

    @property
    def input_fault(self) -> TransferError | None:
        return self._live_input.fault if self._live_input else None

    def stop_streaming(self) -> None:
        for live in filter(None, (self._live_input, *self._live_outputs.values())):
            live.stop.cancel()

    def close(self) -> None:
        self.stop_streaming()
        self._close_kept()

    def _close_kept(self) -> None:
        while self._kept:
            os.close(self._kept.popitem()[1])

    def last_errors(self) -> str:
        """The last few lines of standard error, on one line."""
        return self._sink.last_lines() if self._sink else tail.last_lines(self.error.path)

    def _open_input(self) -> int:
        path = self.input.path
        if path == os.devnull:
            return DEVNULL
        try:
            if self.input.is_live:
                self._live_input = LiveInput(self._home, path)
                return self._live_input.start()
            with open(path, "rb", buffering=0) as file:  # Unlike os.open, this refuses a directory.
                return os.dup(file.fileno())
        except (OSError, ValueError) as error:
            what = f"Cannot open {path} as standard input"
            raise TransferError.of(Hold.UNABLE_TO_OPEN_INPUT, what, error) from None

    def _open_output(self, stream: Stream, role: str, stdin: int) -> int:
        """Open the file of the job's output or error stream, and return its descriptor."""
        if stream.path == os.devnull:
            return DEVNULL
        try:
            if _OWN_DESCRIPTOR.fullmatch(stream.home):  # It would lead to a daemon's log.
                raise OSError(errno.EINVAL, "a job has no terminal; name a file")
            with contextlib.ExitStack() as undo:
                flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | NO_TERMINAL
                descriptor = disk.open_with_parents(stream.path, flags, self._mode)
                undo.callback(os.close, descriptor)
                status = os.fstat(descriptor)
                if (
                    self._mode & stat.S_IWGRP
                    and stat.S_ISREG(status.st_mode)
                    and not status.st_size
                ):
                    with contextlib.suppress(PermissionError):  # The runner's umask took that bit.
                        os.chmod(stream.path, self._mode)
                if stat.S_ISREG(status.st_mode) and status.st_size:
                    if stdin != DEVNULL and os.path.samestat(status, os.fstat(stdin)):
                        raise OSError(errno.EINVAL, "it is the job's input, under another name")
                    if not self._appends:
                        os.ftruncate(descriptor, 0)
                if stream.is_live and stream not in self._live_outputs:
                    target = stream.claimed or stream.home
                    self._live_outputs[stream] = LiveOutput(self._home, target, stream.path)
                    self._live_outputs[stream].start()
                undo.pop_all()
        except (OSError, ValueError) as error:
            what = f"Cannot open {stream.home} as standard {role}"
            raise TransferError.of(Hold.UNABLE_TO_OPEN_OUTPUT, what, error) from None
        return descriptor
