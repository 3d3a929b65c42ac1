"""The runner's interface to file transfer."""

import contextlib
import os
import posixpath
import stat
from collections.abc import Callable, Mapping

from msgspec import structs

from kuntur.classad import Ad
from kuntur.host import directories, disk_space
from kuntur.host.home import Home
from kuntur.model.codes import DISK_FULL_ERRORS, Hold, Universe
from kuntur.model.runs import Exit
from kuntur.transfer.client.courier_client import Cancellation, Client, Outgoing
from kuntur.transfer.files.walk import walk
from kuntur.transfer.protocol.messages import (
    DIRECTORY,
    InputsRequest,
    Output,
    Parcel,
    TransferError,
)
from kuntur.transfer.sandbox import in_place, inputs, nesting
from kuntur.transfer.sandbox.cache import Cache
from kuntur.transfer.sandbox.credentials import Credentials
from kuntur.transfer.sandbox.fetcher import Fetcher
from kuntur.transfer.sandbox.manifest import Manifest
from kuntur.transfer.sandbox.outputs import Outputs, outgoing
from kuntur.transfer.sandbox.plugins import Plugins, RunPlugin
from kuntur.transfer.sandbox.results import Outcome, Results
from kuntur.transfer.sandbox.spec import Rules, last_part
from kuntur.transfer.sandbox.streams import Streams
from kuntur.transfer.sandbox.view import View

__all__ = ["Outcome", "Sandbox", "TransferError"]


class Sandbox:
    """The files of one run: its working directory, inputs, streams, checkpoints and outputs.

    The runner calls `stage_in`, `open_streams`, `stage_out` and `close`, in that order.
    """

    def __init__(self, job: Ad, slot: Ad, run: int, scratch: str, home: Home) -> None:
        self._run = run
        self._scratch = scratch = os.path.abspath(scratch)
        self._home = home
        self._held = contextlib.ExitStack()  # Locks, and directories outside scratch.
        self._unlistable = contextlib.ExitStack()  # Closing it opens them again.
        self._rules = rules = Rules(job, slot)
        self._streams = streams = Streams(rules, scratch, home)
        self._outputs = outputs = self._choose_directory(slot)
        self.transfers = rules.transfers
        self.is_in_place = not rules.transfers or isinstance(outputs, View)  # Or in a view of it.
        self._credentials = Credentials(rules, scratch, home)
        self.environment = self._credentials.environment
        extras = streams.outgoing or streams.to_claim or rules.manifest or self.environment
        lists_in_dag = rules.origin.is_dag_node and rules.names("TransferOutput")
        self.stages = bool(outputs or extras or lists_in_dag)
        self.stream_paths = streams.output.path, streams.error.path
        self.cwd = outputs.root if outputs else rules.iwd
        self.executable = os.path.join(self.cwd, self._program())
        self.job_environment: Mapping[str, str] = {}  # Set by the runner, for manifest and plugins.
        self._note: Callable[[str], None] | None = None
        self.bytes_in = self.bytes_out = 0
        self.bytes_duplicated = 0  # Of inputs that are there under two names.
        self._started = False
        self._notes: list[str] = []
        self._checkpoints = 0
        self._cancellation = Cancellation()
        self._url_cancellation = Cancellation()
        if self.stages:
            self._client = Client(home, self._cancellation)
            self._plugins = Plugins(rules, scratch, self._client, self._url_cancellation)
            self._parcel = Parcel(rules.id, run, "", [], rules.spooled, rules.origin)
            self._results = Results(rules, scratch, outputs, streams, self._client, self._plugins)

    def _choose_directory(self, slot: Ad) -> Outputs | None:
        """Decide where the job runs, and return its outputs there. None if they need no moving."""
        rules = self._rules
        if rules.transfers:
            return Outputs(rules, self._scratch)
        if rules.mode == "NO" or in_place.take_directory(rules, self._held):
            return in_place.RemappedOutputs(rules) if rules.remaps_in_place else None
        rules.transfers = True  # But its streams are still written in place.
        slot["FileSystemDomain"] = ""  # So that a container is set up for a scratch directory.
        return View(rules, self._scratch)

    def _program(self) -> str:
        """The executable's path in the job's directory. A script may use it to find other files."""
        rules, command = self._rules, self._rules.job.string("Cmd")
        if not (rules.transfers and rules.job.boolean("TransferExecutable", default=True)):
            return command
        keeps_path = rules.could_run_in_place and rules.job.integer("JobUniverse") != Universe.VM
        return (keeps_path and rules.own_path(command)) or last_part(command)

    def stage_in(self) -> None:
        """Fetch the job's credentials, inputs and checkpoint."""
        try:
            if self.environment:
                self._credentials.fetch(self._client)
            if self.transfers:
                self._fetch_inputs()
            elif self._rules.mode != "NO":
                self._notes += in_place.back_up_results_of_other_nodes(self._rules)
            if self.stages and (self._streams.output.is_input or self._streams.error.is_input):
                self._note_time_of_input()
            if self._rules.manifest:
                self._record("in", [self.executable, *self._rules.inputs])
        except (OSError, ValueError) as error:
            what = f"Cannot put {getattr(error, 'filename', None) or 'the inputs'} on the machine"
            raise TransferError.of(Hold.TRANSFER_INPUT_ERROR, what, error) from None

    def place_of(self, name: str) -> str:
        """Where the job finds an input that the submit file lists."""
        return os.path.join(
            self.cwd, self._rules.transferred_name(name) if self.transfers else name
        )

    def last_errors(self) -> str:
        return self._streams.last_errors()

    def open_streams(self) -> tuple[int, int, int]:
        """Open standard input, output and error for the job."""
        if not self._started:
            self._claim_streams()
        descriptors = self._streams.open()
        self._started = True
        return descriptors

    def _claim_streams(self) -> None:
        """Reserve the streams' files at the courier. It saves what they contain, or gives other
        names if they belong to another job."""
        for stream in self._streams.to_claim:
            origin = self._rules.origin
            if self._streams.appends_in_place:
                origin = structs.replace(origin, keeps_printed=False)
            output = Output(stream.home, "", 0, self._rules.file_mode, is_stream=True)
            claimed = self._client.claim(
                structs.replace(self._parcel, outputs=[output], origin=origin)
            )
            if claimed.renamed:
                stream.use_instead(claimed.paths[0], claimed.renamed)
            self._notes += claimed.kept
        self.stream_paths = self._streams.output.path, self._streams.error.path

    def checkpoint(self) -> str:
        """Store a checkpoint and return its name. Without file transfer the job's state is already
        in place, and the name is empty."""
        if not self.transfers:
            return ""
        try:
            return self._store_checkpoint(complete=True)
        except (OSError, ValueError) as error:
            what = f"Cannot checkpoint {self._results.relative(error)}"
            raise TransferError.of(Hold.FAILED_TO_CHECKPOINT, what, error) from None

    def run_plugins_with(self, run: RunPlugin) -> None:
        self._plugins.run = run

    def report_full_disks_to(self, note: Callable[[str], None]) -> None:
        """Report full disks through `note`, which writes to the job's event log."""
        self._note = note
        if self.stages:
            self._client.on_full_spool = lambda why: note(f"{why}. The job waits for free space.")

    def note_full_disk(self) -> None:
        """After the job has ended, warn if its disk is full. Many programs ignore failed writes."""
        paths = (*self.stream_paths, *([self._scratch] if self.transfers else []))
        full = next(
            (path for path in paths if path != os.devnull and disk_space.looks_full(path)), ""
        )
        if full and self._note:
            self._note(f"The disk of {full} is full, so the job's output may have been cut short.")

    def stage_out(self, exit: Exit | None, *, evicted: bool, sends_files: bool = False) -> Outcome:
        """Send the outputs. With `sends_files`, a stopped job sends what it has made so far."""
        if not (self._started and self.stages):
            return Outcome()
        results = self._results
        results.outcome.notes += self._notes
        is_evicted = self.transfers and evicted and exit is None
        saves = is_evicted and self._rules.when == "ON_EXIT_OR_EVICT"
        if saves and self._outputs and "TransferCheckpoint" in self._rules.job:
            sends_files, self._outputs.has_checkpoint = False, True  # Its state is no result.
        try:
            self._unlistable.close()
            results.gather(exit, sends_files=sends_files)
            results.files += self._manifest_files()
            results.send(self._parcel, self._plugin_environment())
            if saves:
                results.outcome.checkpoint = self._store_checkpoint(complete=False)
        except TransferError as error:
            is_late = (
                exit is None
                and self._client.spool_wait_cancelled.is_set()
                and error.fault.subcode in DISK_FULL_ERRORS
            )
            results.outcome.fault = results.outcome.fault or (None if is_late else error.fault)
        except (OSError, ValueError) as error:
            results.outcome.fault = results.outcome.fault or results.fault_for(error, exit)
        self.bytes_out += results.bytes_sent + self._streams.bytes_streamed
        return results.outcome

    def cancel(self) -> None:
        self._cancellation.cancel()
        self.cancel_url_transfers()
        self.stop_waiting_for_spool()

    def stop_waiting_for_spool(self) -> None:
        """Stop waiting for space in the spool. A stopped run is not held for the lost files."""
        if self.stages:
            self._client.spool_wait_cancelled.set()

    def cancel_url_transfers(self) -> None:
        """Stop waiting for plugins and streams. What they have not sent is staged instead."""
        self._streams.stop_streaming()
        self._url_cancellation.cancel()

    def close(self) -> None:
        self._unlistable.close()
        self._held.close()
        self._streams.close()
        if self.stages:
            self._credentials.close()
            self.cancel()

    def _note_time_of_input(self) -> None:
        """Record the time stamp of a standard input that is read in place, and that the job's
        output will replace."""
        if not self._streams.input.is_transferred:
            with contextlib.suppress(OSError):
                path = posixpath.normpath(self._streams.input.home)
                self._results.input_times[path] = os.stat(path).st_mtime_ns

    def _fetch_inputs(self) -> None:
        """Put the job's input files, its URLs and its checkpoint in the scratch directory."""
        rules, outputs, scratch = self._rules, self._outputs, self._scratch
        assert outputs
        paths, urls = inputs.sources(rules, self._streams.input)
        wanted = InputsRequest(paths, rules.id, rules.job.string("KunturCheckpoint"), rules.spooled)
        wanted.image = rules.job.string("ContainerImage")
        view = outputs if isinstance(outputs, View) else None
        wanted.directories = rules.iwd if rules.could_run_in_place and not view else ""
        found = self._client.find(wanted)  # Even with no inputs, since it checks the spool's quota.
        fresh = [source for source in found if source.path and not source.restored]
        size = sum(source.size for source in fresh if source.size != DIRECTORY)
        inputs.check_size(rules, "input", size, Hold.MAX_TRANSFER_INPUT_SIZE_EXCEEDED)
        self._results.input_times = {posixpath.normpath(one.path): one.modified for one in fresh}
        fetcher = Fetcher(self._client, Cache.of(self._home), self._cancellation, wanted)
        if own_paths := inputs.by_own_path(rules, self._streams.input):
            fresh = inputs.without_conflicts(fresh, fetcher.place_first(own_paths, scratch))
        top, above = "", nesting.inputs_above(rules)
        if (above or view) and nesting.is_possible(rules):
            top = nesting.nest(scratch, rules.iwd, [name for _, name in above])
            self._held.callback(directories.remove, top)
            fetcher.place_first(above, scratch)
        inputs.place(fresh, scratch, fetcher.fetch)
        inputs.make_executable(rules, scratch)  # Plugins must run before a program can be fetched.
        if urls:
            self.bytes_in += self._plugins.download(urls, self._plugin_environment())
            inputs.make_executable(rules, scratch)
        empty_directories = [source for source in found if not source.path]
        unlistable = inputs.make_directories(empty_directories, scratch, rules.origin.submitted)
        if view:
            view.add_unlisted(has_parent=bool(top))
        if top:
            self._results.watch_above(top)
        outputs.note_inputs({self.executable, *self.stream_paths})
        restored = [source for source in found if source.restored]
        inputs.place(restored, scratch, fetcher.fetch)
        outputs.baseline.note_restored(source.name for source in restored)
        self.bytes_in += fetcher.bytes_fetched
        self.bytes_duplicated = fetcher.bytes_duplicated + (view.bytes_copied if view else 0)
        for path in unlistable:
            os.chmod(path, 0o300)
            self._unlistable.callback(_allow_listing, path)

    def _plugin_environment(self) -> dict[str, str]:
        return {**self.job_environment, **self.environment}

    def _record(self, name: str, listed: list[str]) -> None:
        tops = os.listdir(self._scratch) if self.transfers else listed
        Manifest(self._scratch).record_files(name, self.cwd, tops)

    def _store_checkpoint(self, *, complete: bool) -> str:
        """Send a checkpoint to the spool, and return its name. If it must be `complete`, a problem
        with any file raises an error."""
        assert self._outputs
        self._unlistable.close()
        self._streams.recover()
        self._outputs.problems.clear()
        files = self._outputs.state()
        if complete and self._outputs.problems:
            raise self._outputs.problems[0]
        for stream in self._streams.outgoing:
            name = os.path.basename(stream.path)
            files += [outgoing(found, "", name) for found in walk(stream.path, name)]
        self._checkpoints += 1
        self._outputs.has_checkpoint = True
        name = f"{self._run}.{self._checkpoints}"
        self.bytes_out += self._client.store(Parcel(self._rules.id, self._run, name, []), files)
        return name

    def _manifest_files(self) -> list[Outgoing]:
        if not self._rules.manifest:
            return []
        manifest = Manifest(self._scratch)
        manifest.record_environment(self.job_environment)
        self._record("out", self._rules.names("TransferOutput") or [])
        directory = self._rules.submit_path(self._rules.manifest).rstrip("/")
        return [outgoing(found, directory, found[1]) for found in walk(manifest.directory, "")]


def _allow_listing(path: str) -> None:
    """Undo the mode that kept the job from listing a directory."""
    with contextlib.suppress(OSError):
        if stat.S_IMODE(os.lstat(path).st_mode) == 0o300:
            os.chmod(path, 0o700)
