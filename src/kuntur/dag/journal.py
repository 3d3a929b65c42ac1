"""The record from which a DAG resumes, and from which its status is read.

Its first line is a `Start`, and each further one an `Entry`, in JSON. A line counts only once it
is whole, so a kill or a power cut loses the last step or nothing.
"""

import os
from collections.abc import Iterable

import msgspec
from msgspec import Struct

from kuntur.dag.progress import Progress, Stop
from kuntur.dag.request import Request
from kuntur.errors import KunturError

SUFFIX = ".journal"


class Start(Struct):
    """The first line: which job runs which request."""

    job: int
    request: Request
    nodes: int
    time: float
    rescue: int  # The number of the rescue file that this run would write.
    format: int = 1


class Warned(Struct):
    """A warning from the submission of a node."""

    node: str  # Empty for a warning of the pool's, which names a job.
    text: str
    kind: str
    more: int = 0  # Further warnings like it.

    def __str__(self) -> str:
        node = f"Node {self.node}: " if self.node else ""
        return node + self.text + (f" (and {self.more} more like it)" if self.more else "")


class Entry(Struct, omit_defaults=True):
    """One step: the nodes that changed, and whether the DAG has stopped or ended."""

    time: float
    nodes: list[Progress] = []
    stop: Stop | None = None
    exit_code: int | None = None
    warnings: list[Warned] = []  # Those that are new, or whose count has grown.


class Saved(Struct):
    """The state that results from reading a whole journal."""

    start: Start
    nodes: dict[str, Progress]
    time: float
    stop: Stop | None = None
    exit_code: int | None = None
    warnings: dict[str, Warned] = {}  # By their text.


def load(path: str) -> Saved | None:
    """Read a journal, or return None if there is none. A half-written last line is ignored."""
    try:
        with open(path, "rb") as file:
            start = msgspec.json.decode(file.readline(), type=Start)
            saved = Saved(start, {}, start.time)
            for line in filter(lambda line: line.endswith(b"\n"), file):
                entry = msgspec.json.decode(line, type=Entry)
                saved.nodes.update((progress.name, progress) for progress in entry.nodes)
                saved.warnings.update((one.text, one) for one in entry.warnings)
                saved.time, saved.stop, saved.exit_code = entry.time, entry.stop, entry.exit_code
            return saved
    except FileNotFoundError:
        return None
    except msgspec.DecodeError as error:
        fix = "delete it, to continue from the newest rescue file"
        raise KunturError(f"the DAG's journal {path} is damaged: {error}", fix) from None


def write_whole(path: str, pieces: Iterable[bytes]) -> None:
    """Replace a file atomically. A symbolic link is followed, and a device is written directly."""
    target = os.path.realpath(path)
    is_plain = os.path.isfile(target) or not os.path.exists(target)
    with open(f"{target}.part" if is_plain else target, "wb") as file:
        file.writelines(pieces)
        if is_plain:
            file.flush()
            os.fsync(file.fileno())
            os.replace(file.name, target)


class Journal:
    """A journal that is open for appending. Each entry is synced to disk."""

    def __init__(self, path: str, start: Start, first: Entry) -> None:
        """Replace the file, which also removes any incomplete last line."""
        write_whole(path, (msgspec.json.encode(item) + b"\n" for item in (start, first)))
        directory = os.open(os.path.dirname(path), os.O_RDONLY)
        os.fsync(directory)
        os.close(directory)
        self._file = open(path, "ab")  # noqa: SIM115

    def add(self, entry: Entry) -> None:
        self._file.write(msgspec.json.encode(entry) + b"\n")
        self._file.flush()
        os.fdatasync(self._file.fileno())
