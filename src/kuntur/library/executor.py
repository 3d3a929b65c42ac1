"""Runs Python functions as jobs, behind the interface of `concurrent.futures`."""

import concurrent.futures as futures
import io
import logging
import marshal
import os
import pickle
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import count, islice
from pathlib import Path
from types import CodeType
from typing import Any, ParamSpec, TypeVar

from kuntur.client.restarting import PoolRestarter
from kuntur.errors import KunturError
from kuntur.library.batch import explained
from kuntur.library.description import Setting
from kuntur.library.events import Event, EventLog
from kuntur.library.job import JobError
from kuntur.library.pool import Pool
from kuntur.model.codes import RESULTS_NOTE
from kuntur.model.codes import Event as EventType
from kuntur.submit.words import literal

P = ParamSpec("P")
T = TypeVar("T")

PAUSE_SECONDS = 0.02
PROGRAM = os.path.join(os.path.dirname(__file__), "kuntur_call.py")
# Runs the copy of PROGRAM that was transferred, or else the one in the Executor's directory.
BOOT = (
    "import sys; sys.path[:] = filter(None, sys.path); "
    "import os, runpy; path = sys.argv[1]; name = os.path.basename(path); "
    'runpy.run_path(name if os.path.exists(name) else path, run_name="__main__")'
)
OWN_COMMANDS = (
    "executable arguments shell output error log initialdir items count file spool "
    "transfer_executable transfer_output_files transfer_output_remaps"
)
ENDS = (EventType.TERMINATED, EventType.ABORTED)


class RemoteTraceback(Exception):
    """The cause of an exception that a job raised: its traceback there."""


class JobFuture(futures.Future[T]):
    """The future of a call that runs as a job. Unlike others, it can be cancelled while it runs."""

    def __init__(self, pool: Pool, job: str, stem: Path) -> None:
        super().__init__()
        self.job = job
        self._pool = pool
        self._stem = stem
        self._executing = False
        self._claim = threading.Lock()  # Taken for good by whoever settles the future.

    def running(self) -> bool:
        return self._executing and not self.done()

    def cancel(self) -> bool:
        _cancel(self._pool, [self])
        return self.cancelled()

    def _mark_cancelled(self) -> None:
        super().cancel()
        self.set_running_or_notify_cancel()  # Or `wait` and `as_completed` would not hear of it.

    def _on_event(self, event: Event) -> None:
        if event.type in (EventType.EXECUTE, EventType.EVICTED):
            self._executing = event.type == EventType.EXECUTE
        elif event.type == EventType.GENERIC and RESULTS_NOTE in event.text:
            note = event.text.partition(RESULTS_NOTE)[2].splitlines()[0]
            if self._stem.name not in note:
                print(f"WARNING: job {self.job}: {note}", file=sys.stderr)
        elif event.type in (*ENDS, EventType.HELD):
            self._settle(partial(self._result_of, event))
        if event.type in ENDS:
            for suffix in (".call", ".result", ".out", ".err"):
                self._stem.with_suffix(suffix).unlink(missing_ok=True)

    def _settle(self, outcome: Callable[[], T]) -> None:
        """Set the result or exception of `outcome()`, unless the future is already settled."""
        if self._claim.acquire(blocking=False):
            try:
                result = outcome()
            except BaseException as error:
                self.set_exception(error)
            else:
                self.set_result(result)

    def _result_of(self, event: Event) -> T:
        """Print the ended job's output, and return the call's result or raise its exception."""
        for suffix, stream in ((".out", sys.stdout), (".err", sys.stderr)):
            with suppress(FileNotFoundError):
                print(
                    self._stem.with_suffix(suffix).read_text(errors="replace"), end="", file=stream
                )
        path = self._stem.with_suffix(".result")
        if event.type != EventType.TERMINATED or not (path.exists() and path.stat().st_size):
            raise self._failure(event)
        pickled, traceback = pickle.loads(path.read_bytes())
        if not traceback:
            result: T = pickle.loads(pickled)
            return result
        try:
            error = pickle.loads(pickled)
        except Exception:
            error = JobError(f"job {self.job} raised an exception that cannot be pickled")
            error.job = self.job
        raise error from RemoteTraceback(f"in job {self.job}:\n{traceback}")

    def _failure(self, event: Event) -> JobError:
        error = explained(self._pool, self.job)
        if event.type == EventType.HELD:
            self._pool.remove(self.job, reason="its future has failed")
            error.fix = "the job has been removed; fix that, and submit the call again"
        elif event.type == EventType.TERMINATED:
            error.cause += " Its Python left no result."
            error.fix = "see what it printed; it needs cloudpickle, and this version of Python"
        return error


class Executor(futures.Executor):
    """Runs each call as a job. Keywords are submit commands, such as request_memory="2G"."""

    def __init__(
        self, pool: Pool | None = None, *, python: str = sys.executable, **commands: Setting
    ) -> None:
        if not isinstance(pool, Pool | None):
            fix = "give a kuntur.Pool or nothing: the pool's slots decide how many calls run"
            raise KunturError(f"the Executor's first argument, {pool!r}, is not a pool", fix)
        self._dumps = _pickler()
        for name in set(map(str.lower, commands)).intersection(OWN_COMMANDS.split()):
            raise KunturError(f"the Executor sets {name} itself", "leave it out")
        self._pool = pool or Pool()
        if self._pool.connection.is_remote:
            raise KunturError(
                "the Executor is not implemented for remote users", "use a submit host"
            )
        self._temporary = tempfile.TemporaryDirectory(prefix=".kuntur-calls-", dir=os.getcwd())
        self._directory = Path(self._temporary.name)
        (self._directory / "log").touch()
        self._log = EventLog(self._directory / "log")
        # Its files pass through the job's directory, where their names must be nobody else's.
        self._stem = self._directory / self._directory.name.removeprefix(".")
        shutil.copyfile(PROGRAM, f"{self._stem}.py")
        self._commands = _commands(python, self._stem, commands)
        self._numbers = count()
        self._lock = threading.Lock()
        self._unended: dict[str, JobFuture[Any]] = {}
        self._watcher: threading.Thread | None = None
        self._closed = False

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> JobFuture[T]:
        return self._submit([partial(fn, *args, **kwargs)])[0]

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
    ) -> Iterator[T]:
        """Submit the calls as one cluster, with `chunksize` calls in each job."""
        if chunksize < 1:
            raise ValueError("chunksize must be at least 1")
        deadline = None if timeout is None else time.monotonic() + timeout

        def each(chunk: list[tuple[Any, ...]]) -> list[T]:
            return [fn(*arguments) for arguments in chunk]

        rows = zip(*iterables, strict=False)
        chunks = iter(lambda: list(islice(rows, chunksize)), [])
        return self._results(self._submit(partial(each, chunk) for chunk in chunks), deadline)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._lock:
            self._closed = True
            unended, watcher = list(self._unended.values()), self._watcher
        if cancel_futures:
            _cancel(self._pool, unended)
        if not watcher:
            self._clean_up()
        elif wait:
            watcher.join()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.shutdown(cancel_futures=kind is KeyboardInterrupt)

    def _submit(self, calls: Iterable[Callable[[], T]]) -> list[JobFuture[T]]:
        """Pickle the calls into files, queue one cluster for them, and return their futures."""
        self._check_open()
        path, numbers = list(map(os.path.abspath, sys.path)), []
        for call in calls:
            numbers.append(number := next(self._numbers))
            Path(f"{self._stem}-{number}.call").write_bytes(pickle.dumps((path, self._dumps(call))))
        if not numbers:
            return []
        with self._lock:  # So that no event is read before its future is known.
            self._check_open()
            cluster = self._pool.submit(items=numbers, **self._commands).cluster
            made = [
                JobFuture[T](self._pool, f"{cluster}.{proc}", Path(f"{self._stem}-{number}"))
                for proc, number in enumerate(numbers)
            ]
            self._unended |= {future.job: future for future in made}
            if not self._watcher:
                self._watcher = threading.Thread(target=self._watch, name="kuntur.Executor")
                self._watcher.start()
        return made

    def _check_open(self) -> None:
        if self._closed:
            raise RuntimeError("cannot schedule new futures after shutdown")

    def _results(
        self, waiting: list[JobFuture[list[T]]], deadline: float | None
    ) -> Generator[T, None, None]:
        waiting.reverse()
        try:
            while waiting:
                results = waiting[-1].result(deadline and deadline - time.monotonic())
                waiting.pop()
                yield from results
        finally:
            _cancel(self._pool, waiting)

    def _watch(self) -> None:
        """Pass the log's events to their futures.

        This thread runs while there are jobs, and so keeps Python from exiting before they end.
        """
        restarter = PoolRestarter(str(self._directory / "log"), logging.getLogger(__name__).warning)
        while True:
            restarter.check()
            with self._lock:
                if not self._unended:
                    self._watcher = None
                    if self._closed:
                        self._clean_up()
                    return
                events = [
                    (e, known) for e in self._log.read() if (known := self._unended.get(e.job))
                ]
            for event, future in events:
                future._on_event(event)
                if event.type in ENDS:
                    with self._lock:
                        self._unended.pop(event.job, None)
            time.sleep(0 if events else PAUSE_SECONDS)

    def _clean_up(self) -> None:
        self._log.close()
        self._temporary.cleanup()


def _pickler() -> Callable[[object], bytes]:
    """Return a function that pickles calls. cloudpickle is optional, so it is imported here."""
    try:
        import cloudpickle
    except ImportError:
        fix = "pip install 'kuntur[executor]'"
        raise KunturError("the Executor needs cloudpickle", fix) from None

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        """A pickler that keeps the file names in code objects."""

        def reducer_override(self, value: object) -> object:
            # cloudpickle would drop the name of the code's file, which tracebacks need.
            if isinstance(value, CodeType):
                return marshal.loads, (marshal.dumps(value),)
            return super().reducer_override(value)

    def dumps(value: object) -> bytes:
        Pickler(file := io.BytesIO()).dump(value)
        return file.getvalue()

    return dumps


def _cancel(pool: Pool, chosen: list[JobFuture[Any]]) -> None:
    claimed = [future for future in chosen if future._claim.acquire(blocking=False)]
    try:
        if claimed:
            ids = [future.job for future in claimed]
            reason = "its future was cancelled"
            pool.connection.act({"action": "remove", "select": {"ids": ids}, "reason": reason})
    finally:
        for future in claimed:
            future._mark_cancelled()


def _commands(python: str, stem: Path, own: dict[str, Setting]) -> dict[str, Any]:
    """Return the submit commands of the calls' jobs.

    A job runs in the caller's directory if its machine shares it. Otherwise its files are
    transferred back to that directory.
    """
    own = {name.lower(): value for name, value in own.items()}
    files = own.pop("transfer_input_files", None) or []
    more = [*files] if isinstance(files, list | tuple) else str(files).split(",")
    path, call = literal(str(stem)), f"{stem.name}-$(Item)"
    directory = literal(str(stem.parent))
    return {
        "batch_name": "python",
        "getenv": True,
        "should_transfer_files": "if_needed",
        **own,
        "executable": literal(python),
        "transfer_executable": False,
        "arguments": ["-c", BOOT, f"{path}.py", call],
        "transfer_input_files": [f"{path}.py", f"{directory}/{call}.call", *more],
        "transfer_output_remaps": f'"{call}.result = {directory}/{call}.result"',
        "output": f"{directory}/{call}.out",
        "error": f"{directory}/{call}.err",
        "log": f"{directory}/log",
    }
