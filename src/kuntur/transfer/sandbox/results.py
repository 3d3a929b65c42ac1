"""What a run sends back when it ends, depending on how it ended."""

import errno
import os
import posixpath

from msgspec import Struct, structs

from kuntur.model.codes import Hold
from kuntur.model.file_names import printable, scheme_of
from kuntur.model.runs import Exit, Fault
from kuntur.transfer.client.courier_client import Client, Outgoing, total_size
from kuntur.transfer.files.disk import explain
from kuntur.transfer.protocol.messages import DIRECTORY, Output, Parcel, TransferError
from kuntur.transfer.sandbox import inputs
from kuntur.transfer.sandbox.changes import Baseline
from kuntur.transfer.sandbox.outputs import (
    PARTIAL,
    Outputs,
    add_suffix,
    outgoing,
    place_of,
    rename_clashes,
    target_of,
)
from kuntur.transfer.sandbox.plugins import Plugins, url_of
from kuntur.transfer.sandbox.spec import Rules, last_part
from kuntur.transfer.sandbox.streams import STDERR, STDOUT, Streams

MAX_NAMED = 8  # Of the things that were left out.
UNFINISHED = "The job was stopped before its end. The files that it had made have come back."


class Outcome(Struct):
    """The result of sending a run's files back, for the run's last report."""

    staged: bool = False
    checkpoint: str | None = None
    fault: Fault | None = None
    left_behind: list[str] = []
    notes: list[str] = []


class Results:
    """Collects and sends the files of a run that has ended. Call `gather`, and then `send`."""

    def __init__(
        self,
        rules: Rules,
        scratch: str,
        outputs: Outputs | None,
        streams: Streams,
        client: Client,
        plugins: Plugins,
    ) -> None:
        self.outcome = Outcome()
        self.files: list[Outgoing] = []
        self.bytes_sent = 0
        self.input_times: dict[str, int] = {}  # By the path of each input on the submit side.
        self._rules = rules
        self._scratch = scratch
        self._outputs = outputs
        self._streams = streams
        self._client = client
        self._plugins = plugins
        self._above: Baseline | None = None
        self._is_finished = self._has_succeeded = self._lacks_files = False
        self._undelivered = rules.submit_path(rules.undelivered)

    def watch_above(self, top: str) -> None:
        """Also look for results in `top`, which stands for the directories above the job's own."""
        assert self._outputs
        self._above = Baseline(os.path.realpath(top), [os.path.realpath(self._outputs.root)])

    def gather(self, exit: Exit | None, *, sends_files: bool) -> None:
        """Choose the files to send. `exit` is None if the job was stopped."""
        rules, streams, outcome = self._rules, self._streams, self.outcome
        self._is_finished = exit is not None
        streams.recover()
        if self._outputs:
            self._gather_files(self._outputs, exit, sends_files=sends_files)
        if exit is not None and (broken := streams.input_fault):
            outcome.fault = broken.fault
        self._has_succeeded = rules.succeeded(exit) and outcome.fault is None
        places = (place_of(rules, stream) for stream in (streams.output, streams.error))
        rename_clashes(self.files, [*rules.logs, *places])
        reader = Outputs(rules, self._scratch)
        for stream in streams.undelivered():
            self.files += reader.stream(stream)
        outcome.notes += streams.notes_on_names()
        for _, output in self.files:
            output.input_time = self.input_times.get(target_of(output), 0)
            needs_success = output.is_stream or self._lacks_files
            is_whole = self._has_succeeded if needs_success else self._is_finished
            if output.input_time and output.size != DIRECTORY and not is_whole:
                output.input_time = 0
                add_suffix(output, PARTIAL)  # The next run needs the input as it was.

    def _gather_files(self, outputs: Outputs, exit: Exit | None, *, sends_files: bool) -> None:
        """Choose the files to send back, by how the job ended, and check their size."""
        rules, outcome = self._rules, self.outcome
        outputs.problems.clear()
        if rules.succeeded(exit) if rules.when == "ON_SUCCESS" else exit is not None or sends_files:
            self.files = outputs.results()
            outcome.left_behind = _sample_names(outputs.left_out)
            self._save_above()
        else:
            self.files = outputs.interrupted()
        if outputs.problems and exit is not None:
            outcome.fault = self.fault_for(outputs.problems[0], exit)
        try:
            code = Hold.MAX_TRANSFER_OUTPUT_SIZE_EXCEEDED
            inputs.check_size(rules, "output", total_size(self.files), code)
        except TransferError as error:
            fix, lost = error.fault.fix, self._leave_out_largest()
            error.fault.reason = f"{error.fault.reason.removesuffix(fix)}{lost}. {fix}"
            if exit:
                outcome.fault = error.fault
            else:
                outcome.notes.append(error.fault.reason)
            return
        if outcome.fault and type(outputs) is Outputs and rules.names("TransferOutput"):
            self._save_unlisted(outputs)
        if self.files and sends_files and exit is None:
            outcome.notes.append(UNFINISHED)

    def _leave_out_largest(self) -> str:
        """Keep the smallest files that fit in the limit, and return a sentence on the others."""
        left = sorted((one for _, one in self.files), key=lambda one: one.size, reverse=True)
        size = total_size(self.files)
        largest: list[Output] = []
        while inputs.is_too_large(self._rules, "output", size):
            largest.append(left[len(largest)])
            size -= largest[-1].size
        dropped = set(map(id, largest))
        self.files = [file for file in self.files if id(file[1]) not in dropped]
        self._lacks_files = True
        named = [
            f"{printable(one.name or last_part(one.base))} ({one.size / inputs.MEBIBYTE:,.1f} MB)"
            for one in largest[:MAX_NAMED]
        ]
        more = f" and {len(largest) - MAX_NAMED:,} more" if len(largest) > MAX_NAMED else ""
        return f"Everything has come back except {', '.join(named)}{more}"

    def _save_above(self) -> None:
        """Send what the job wrote above its own directory to `undelivered.JOB`. Nothing from a
        machine may be delivered outside the job's directory."""
        if self._above and (made := self._above.changes().results):
            self.files += [outgoing(found, self._undelivered, found[1]) for found in made]
            note = f"What the job wrote above its own directory is in {self._undelivered}."
            self.outcome.notes.append(note)

    def _save_unlisted(self, outputs: Outputs) -> None:
        """Send the unlisted files too, since a missing output may be there under another name."""
        sent = {os.path.normpath(path) for path, _ in self.files}
        others = [
            outgoing(found, self._undelivered, found[1])
            for found in outputs.changed()
            if os.path.normpath(found[0]) not in sent
        ]
        is_allowed = not inputs.is_too_large(self._rules, "output", total_size(self.files + others))
        if is_allowed and any(output.size != DIRECTORY for _, output in others):
            self.files += others
            self.outcome.notes.append(
                f"The files that the job made and did not list are in {self._undelivered}."
            )

    def send(self, parcel: Parcel, environment: dict[str, str]) -> None:
        """Send the files to their URLs and to the courier. `parcel` is the run's, still empty.
        `environment` is for plugins."""
        parcel = structs.replace(parcel, finished=self._is_finished, succeeded=self._has_succeeded)
        local = [file for file in self.files if not scheme_of(file[1].base)]
        remote = [file for file in self.files if scheme_of(file[1].base)]
        if not self._is_finished:  # Incomplete files must not replace anything at a URL.
            local += self._as_undelivered([file for file in remote if not file[1].is_stream])
            remote = [file for file in remote if file[1].is_stream]
        local += self._upload(parcel, remote, environment)
        if local:
            self.bytes_sent += self._client.store(parcel, local)
            self.outcome.staged = True
        if self._outputs:
            self._outputs.clear(self.files)

    def _upload(
        self, parcel: Parcel, files: list[Outgoing], environment: dict[str, str]
    ) -> list[Outgoing]:
        """Send files to their URLs. If that fails, returns where they go instead."""
        plain = [(path, output) for path, output in files if output.size != DIRECTORY]
        if not plain:
            return []
        wanted = [Output(url_of(one.base, one.name), "", one.size, one.mode) for _, one in plain]
        claimed = self._client.claim(structs.replace(parcel, outputs=wanted))
        for output, url in zip(wanted, claimed.paths, strict=True):
            output.base = url
        try:
            paths = (path for path, _ in plain)
            self.bytes_sent += self._plugins.upload(
                list(zip(paths, wanted, strict=True)), environment
            )
        except TransferError as error:
            error.fault.reason += f". The results are kept in {self._undelivered}"
            self.outcome.fault = error.fault
            return self._as_undelivered(files)
        self.outcome.notes += claimed.renamed
        return []

    def _as_undelivered(self, files: list[Outgoing]) -> list[Outgoing]:
        """The same files, with `undelivered.JOB` as their destination."""

        def name(output: Output) -> str:
            return posixpath.join(last_part(output.base), output.name).rstrip("/")

        return [
            (path, Output(self._undelivered, name(one), one.size, one.mode)) for path, one in files
        ]

    def relative(self, error: Exception) -> str:
        """The name of the file that an error is about, relative to the job's directory."""
        path = str(getattr(error, "filename", None) or "the job's files")
        root = self._outputs.root if self._outputs else self._scratch
        return path.removeprefix(root + os.sep).removeprefix(self._scratch + os.sep)

    def fault_for(self, error: Exception, exit: Exit | None) -> Fault:
        """The hold reason for an output that could not be sent."""
        number, name = getattr(error, "errno", None) or 0, self.relative(error)
        if number != errno.ENOENT:
            reason = f"Cannot send back {name}: {explain(error)}"
        elif name in (STDOUT, STDERR, ""):
            reason = "The job must not delete its scratch directory, which holds what it prints"
        elif exit is None or self._rules.succeeded(exit):
            reason = f"The job did not make {name}, which transfer_output_files lists"
        else:
            how = "was killed by signal" if exit.by_signal else "exited with code"
            tail = self._streams.last_errors()
            said = f", and its standard error ends: {tail}" if tail else ""
            reason = f"The job {how} {exit.number}{said}. It did not make the listed output {name}"
        return TransferError(Hold.TRANSFER_OUTPUT_ERROR, number, reason).fault


def _sample_names(left_out: set[str]) -> list[str]:
    """The first few names for a message, and how many more there are."""
    names = sorted(left_out, key=lambda name: (name.count("/"), name))
    shown = [printable(name) for name in names[:MAX_NAMED]]
    return shown + ([f"{len(names) - MAX_NAMED:,} more"] if len(names) > MAX_NAMED else [])
