"""condor_wait: follows an event log. It needs no pool, except for a remote user's log."""

import os
import re
import sys
import time

from kuntur.cli.arguments.options import Arguments, Command, Option, warn
from kuntur.errors import KunturError
from kuntur.eventlog.reader import Logged, LogReader, may_be_remote
from kuntur.model.codes import RESULTS_NOTE, Event

TYPE_CHECKING = False  # Importing `typing` would add a seventh to this command's time.
if TYPE_CHECKING:
    from kuntur.client.restarting import PoolRestarter
    from kuntur.host.watch import Watch

COMMAND = Command(
    "condor_wait [options] LOG [CLUSTER[.PROC]]",
    "Wait until the jobs in an event log have completed or been removed, whatever their exit\n"
    "codes. The exit status is 0 if they have, and 1 otherwise.",
    [
        Option("wait", "SECONDS", "Give up after this long."),
        Option("num", "COUNT", "Wait for only this many jobs."),
        Option("status", "", "Print a line as each job is submitted, starts and ends."),
        Option("debug", "", "This is the same as -status."),
        Option("echo", "", "Print the events."),
        Option("allevents", "", "Keep waiting after all jobs have ended, until -num or -wait."),
    ],
)
MAX_NOTES_SHOWN = 10
FIRST_FETCH_SECONDS = 3  # Even `-wait 0` asks the submit host once.
REMOTE_PAUSE_SECONDS = 0.1
RESTART_AFTER_SECONDS = 1
OPENS = frozenset((Event.SUBMIT, Event.CLUSTER_SUBMIT))
ENDS = frozenset((Event.TERMINATED, Event.ABORTED))
STATUS: dict[int, str] = {
    Event.SUBMIT: "submitted",
    Event.EXECUTE: "executing on host {}",
    Event.TERMINATED: "completed",
    Event.ABORTED: "aborted",
}


class JobCounter:
    """Counts the ended and the unfinished jobs of a log, among those that are waited for."""

    def __init__(self, cluster: int | None, proc: int | None) -> None:
        self.cluster = cluster
        self.proc = proc
        self.any_event = self.mentioned = False
        self.ended = 0
        self.open: set[tuple[int, int]] = set()  # With proc -1, a cluster that may yet grow.

    def on_event(self, code: int, cluster: int, proc: int) -> bool:
        """Count an event, and return whether it is about one of those jobs."""
        self.any_event = True
        if self.cluster not in (None, cluster) or (proc != -1 and self.proc not in (None, proc)):
            return False
        if code in OPENS:
            self.mentioned = True
            self.open.add((cluster, proc))
        elif code in ENDS:
            self.mentioned = True
            self.ended += 1
            self.open.discard((cluster, proc))
            if self.proc is not None:
                self.open.discard((cluster, -1))
        elif code == Event.CLUSTER_REMOVE:
            self.open.discard((cluster, -1))
            self.mentioned = self.proc is None or self.ended > 0 or bool(self.open)
        return True


class ResultNotes:
    """Prints a log's notes about outputs that were renamed, or that replaced other files."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._count = 0

    def on_event(self, event: Logged) -> None:
        _, cluster, proc, data = event
        if note := data.decode(errors="replace").partition(f" {RESULTS_NOTE}")[2]:
            self._count += 1
            if self._count <= MAX_NOTES_SHOWN:
                warn(f"job {cluster}.{proc}: {note}")
            elif self._count == MAX_NOTES_SHOWN + 1:
                warn(f"more jobs have such notes: search {self._path} for {RESULTS_NOTE.strip()!r}")


class RemoteEvents:
    """Copies a remote user's events into the log, and retries while the pool is unreachable."""

    def __init__(self, path: str) -> None:
        from kuntur.client.remote_logs import RemoteLog

        self._log = RemoteLog(os.path.abspath(path))
        self._is_failing = False

    def fetch(self, deadline: float) -> bool:
        """Fetch new events, and return whether the log is up to date."""
        from kuntur.client.progress_timeout import GaveUpError, ProgressTimeout

        try:
            left = max(deadline - time.monotonic(), FIRST_FETCH_SECONDS)
            problem = ProgressTimeout("", left).call(self._log.update)
        except GaveUpError:
            return False
        if problem and not self._is_failing:
            warn(f"{problem.cause}; trying again")
        self._is_failing = bool(problem)
        return not problem


class LogWaiter:
    """Waits for the log to change. In a long wait, it restarts a pool that a reboot has stopped."""

    def __init__(self, path: str, *, is_remote: bool) -> None:
        self._path = path
        self._is_remote = is_remote
        self._began = time.monotonic()
        self._watch: Watch | None = None
        self._restarter: PoolRestarter | None = None

    def wait(self, seconds: float) -> None:
        if self._is_remote:  # Fetching uses threads, which a Watch does not allow.
            time.sleep(min(seconds, REMOTE_PAUSE_SECONDS))
        elif self._watch:
            self._watch.wait(seconds)
        else:
            from kuntur.host import watch

            self._watch = watch.Watch(self._path)  # It misses earlier changes, so read again first.
        if not self._restarter and time.monotonic() > self._began + RESTART_AFTER_SECONDS:
            from kuntur.client import restarting

            self._restarter = restarting.PoolRestarter(self._path, warn)
        if self._restarter:
            self._restarter.check()


def main(argv: list[str]) -> int:
    arguments = COMMAND.parse(argv)
    path, *job = _log_and_job(arguments)
    counter = JobCounter(*_job_id(job[0] if job else "-1"))
    count, seconds = _at_least(arguments, "num", 1), _at_least(arguments, "wait", 0)
    deadline = time.monotonic() + (float("inf") if seconds is None else min(seconds, 1 << 40))
    echo, status = arguments.has("echo"), arguments.has("status") or arguments.has("debug")
    if any(use.letters for use in arguments.uses if use.name == "echo"):
        raise KunturError("the forms of -echo are not implemented yet", "use -echo with no colon")
    until_all_end = count is None and not arguments.has("allevents")
    reader, notes = LogReader(path), ResultNotes(path)
    remote = RemoteEvents(path) if may_be_remote(path) else None
    waiter = LogWaiter(path, is_remote=bool(remote))
    has_begun = reader.wait_for_stream(deadline - time.monotonic())
    while True:
        is_current = remote.fetch(deadline) if remote else has_begun
        for event in reader.events():
            is_wanted = counter.on_event(*event[:3])
            if is_wanted and (echo or status):
                _show(event, echo, status)
            if is_wanted and event[0] == Event.GENERIC:
                notes.on_event(event)
            if counter.ended == count:
                _print_node_notes(path)
                print(f"Specified number of jobs ({count}) done.")
                return 0
        if until_all_end and is_current and not counter.open:
            _check_mentioned(counter, path, job)
            _print_node_notes(path)
            print("All jobs done.")
            return 0
        if (left := deadline - time.monotonic()) <= 0:
            print("Time expired.")
            return 1
        sys.stdout.flush()
        if not reader.follow_replacement():
            waiter.wait(left)


def _print_node_notes(path: str) -> None:
    """If `path` is a DAG's own log, print the notes on outputs from its nodes' log."""
    nodes = f"{path.removesuffix('.dagman.log')}.nodes.log"
    if path.endswith(".dagman.log") and os.path.isfile(nodes):
        notes = ResultNotes(nodes)
        for event in LogReader(nodes).events():
            if event[0] == Event.GENERIC:
                notes.on_event(event)


def _log_and_job(arguments: Arguments) -> list[str]:
    if len(arguments.words) not in (1, 2):
        raise KunturError("give one log file, and at most one job", f"usage: {COMMAND.usage}")
    path, *job = arguments.words
    return ["/dev/stdin" if path == "-" else path, *job]


def _check_mentioned(counter: JobCounter, path: str, job: list[str]) -> None:
    """Raise or warn if the log does not mention the jobs.

    condor_submit returns once its jobs are in their log, so they will not appear later.
    """
    if counter.mentioned:
        return
    fix = "give the file that `log =` names in the submit file"
    if os.path.getsize(path) and not counter.any_event:
        raise KunturError(f"{path} is not an event log", fix)
    if counter.cluster is not None:
        raise KunturError(f"{path} has no job {job[0]}", f"check the id, and {fix}")
    warn(f"{path} has no jobs in it")


def _job_id(word: str) -> tuple[int | None, int | None]:
    if word == "-1":
        return None, None
    if not (found := re.fullmatch(r"(\d{1,18})(?:\.(\d{1,18})?(?:\.0+)?)?", word)):
        raise KunturError(f"{word!r} is not a job id", "write a cluster, as 12, or a job, as 12.3")
    return int(found[1]), int(found[2]) if found[2] else None


def _at_least(arguments: Arguments, name: str, least: int) -> int | None:
    number = arguments.integer(name)
    if number is not None and number < least:
        raise KunturError(f"-{name} takes a number from {least} up, not {number}")
    return number


def _show(event: Logged, echo: bool, status: bool) -> None:
    code, cluster, proc, data = event
    text = data.decode(errors="replace")
    if echo:
        print(f"{text}\n...")
    if status and code in STATUS:
        host = text.partition("\n")[0].partition("host: ")[2]
        print(f"{cluster}.{proc}.0 {STATUS[code].format(host)}")
