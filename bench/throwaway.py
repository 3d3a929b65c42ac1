"""A throw-away pool for the checks of faults, driven through its commands as a user would."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
Measure = tuple[str, float, str]  # A name, a value and its unit.

SETTINGS = "NUM_CPUS = 8\nMEMORY = 8192\n"
IN_PLACE = {"transfer_executable": "false", "should_transfer_files": "NO"}
TIMEOUT_SECONDS = 120
EVENT = re.compile(rb"^(\d{3}) \((\d+)\.(\d+)\.000\) ", re.MULTILINE)
SUBMITTED, EXECUTING, TERMINATED = 0, 1, 5


class FailedError(Exception):
    pass


def check(holds: object, complaint: str) -> None:
    if not holds:
        raise FailedError(complaint)


def until(probe: Callable[[], T], what: str, pause: float = 0.005) -> T:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (found := probe()):
        check(time.monotonic() < deadline, f"gave up waiting for {what}")
        time.sleep(pause)
    return found


def events(text: bytes) -> list[tuple[int, int, int]]:
    """The code, cluster and proc of each."""
    return [(int(code), int(cluster), int(proc)) for code, cluster, proc in EVENT.findall(text)]


class Pool:
    def __init__(self, directory: Path, settings: str) -> None:
        self.home, self.work = directory / "pool", directory / "work"
        self.work.mkdir()
        (directory / "pool.conf").write_text(settings)
        self._env = os.environ | {
            "PATH": f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}",
            "PWD": str(self.work),
            "KUNTUR_HOME": str(self.home),
            "KUNTUR_CONFIG": str(directory / "pool.conf"),
        }
        self._env.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed Kuntur is compiled.

    def start(self, *command: object, output: int = subprocess.PIPE) -> subprocess.Popen[str]:
        words = list(map(str, command))
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        return subprocess.Popen(words, cwd=self.work, env=self._env, text=True, **streams)

    def finish(self, process: subprocess.Popen[str]) -> str:
        output, errors = process.communicate()
        check(process.returncode == 0, f"{process.args[0]} failed: {errors}")
        return output

    def run(self, *command: object) -> str:
        return self.finish(self.start(*command))

    def submitting(self, *blocks: tuple[dict[str, str], int]) -> subprocess.Popen[str]:
        """Each block is some commands, and a number of jobs to queue with those so far."""
        with tempfile.NamedTemporaryFile("w", dir=self.work, suffix=".sub", delete=False) as file:
            for commands, jobs in blocks:
                file.writelines(f"{name} = {value}\n" for name, value in commands.items())
                file.write(f"queue {jobs}\n")
        return self.start("condor_submit", "-terse", file.name)

    def submit(self, commands: dict[str, str], jobs: int = 1) -> int:
        return int(self.finish(self.submitting((commands, jobs))).partition(".")[0])

    def see_through(self, commands: dict[str, str]) -> int:
        """Submit one job, and return its cluster as soon as its log says that it has ended."""
        with open(self.work / commands["log"], "a+b") as log:
            offset, end = log.tell(), (TERMINATED, self.submit(commands), 0)

            def has_ended() -> bool:
                log.seek(offset)
                return end in events(log.read())

            until(has_ended, f"job {end[1]}.0 to end")
        return end[1]

    def daemons(self) -> dict[str, int]:
        rows = map(str.split, self.run("kuntur", "ps").splitlines())
        return {role: int(pid) for role, pid in rows}


@contextlib.contextmanager
def pool(settings: str = SETTINGS) -> Iterator[Pool]:
    """A daemon that logs a traceback fails whatever is checked with it."""
    with tempfile.TemporaryDirectory(prefix="kuntur-") as directory:
        own = Pool(Path(directory), settings)
        try:
            own.run("kuntur", "up")
            yield own
        except FailedError as error:
            views = (("condor_q", "-totals"), ("condor_q", "-hold", "-limit", "3"))
            seen = ("".join(own.start(*view).communicate()) for view in views)
            raise FailedError("\n".join([str(error), *seen])) from None
        finally:
            own.run("kuntur", "down", "-fast")
            for log in own.home.glob("log/*.log"):
                check("Traceback" not in log.read_text(), log.read_text())


def show(measures: Iterable[Measure]) -> None:
    try:
        for name, value, unit in measures:
            shown = f"{value:11}" if isinstance(value, int) else f"{value:11.3f}"
            print(f"{name:60}{shown} {unit}".rstrip(), flush=True)
    except FailedError as error:
        raise SystemExit(f"FAILED: {error}") from None
