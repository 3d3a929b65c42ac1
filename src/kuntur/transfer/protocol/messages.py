"""The messages between a courier and its clients. File contents are raw, and the rest is JSON.

    POST /list      InputsRequest  ->  a list of Input
    POST /read      Input     ->  the file's contents
    POST /store     Parcel, then the contents of each of its files that is not shared
    POST /claim     Parcel, of outputs that the run will write in place or to URLs  ->  Claimed
    POST /secrets   SecretsRequest  ->  Secrets
    POST /chirp     FileCall  ->  FileAnswer
    POST /keep      SpoolRequest, from condor_submit -spool
    POST /retrieve  a job's id, from condor_transfer_data
    POST /spooled   a job's id  ->  Spooled, for the same from another host
    POST /meet      a key: the connection is joined to the other one that gives that key
    POST /grant     Admitted, from the access point: the one run that this connection may serve

The header Kuntur-Message-Length says where the request's JSON ends. Status 422 carries the Fault
that holds the job, and 503 a temporary one. Any request may be repeated.
"""

import contextlib
import json
import os
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, field

from kuntur.errors import KunturError
from kuntur.host import system
from kuntur.host.home import Home
from kuntur.model.codes import Hold
from kuntur.model.runs import Fault
from kuntur.transfer.files.disk import explain

Message = TypeVar("Message")

SOCKET = "run/files.sock"
DIRECTORY = -1  # In place of a size.


class InputsRequest(Struct):
    """A request to list a job's inputs, and the files of its checkpoint."""

    files: list[tuple[str, str]]  # A path, and its name in scratch: "" for a directory's contents.
    job: str
    checkpoint: str
    spooled: bool = False
    image: str = ""  # The name of a container's directory, whose links mean its own files.
    directories: str = ""  # The job's own directory, if the empty tree below it is wanted too.


class Input(Struct, array_like=True, gc=False):
    """One file or directory to put in a scratch directory."""

    path: str
    name: str
    size: int
    mode: int
    modified: int  # nanoseconds
    version: str  # Differs whenever the contents may. Empty if the file is too new to tell.
    restored: bool = False  # It is part of a checkpoint.
    link: str = ""  # If it is a link inside an image, where it points.


class Output(Struct, array_like=True, gc=False):
    """One file or directory that a run sends back. Its destination is `base`, which the submit file
    chose, joined with `name`, which the job chose."""

    base: str
    name: str
    size: int
    mode: int
    shared: str = ""  # A path at which the courier finds the contents, which then do not travel.
    is_stream: bool = False  # It is standard output or error.
    input_time: int = 0  # If the job got the file that this replaces as an input, its time stamp.


class Origin(Struct):
    """Identifies the job that made some outputs, to tell its files from those of other jobs."""

    batch: str = ""  # The same for all jobs of a cluster, of its reruns, or of a DAG.
    member: str = ""  # Which of them. It is the same for each try of a DAG's node.
    node: str = ""  # Of a parallel job.
    submitted: float = 0
    batch_began: float = 0
    runs: int = 0  # Before this one.
    ran_in_place: bool = False  # One of those runs may have, and so left no record of its files.
    is_dag_node: bool = False
    is_rerun: bool = False  # By `kuntur rerun`.
    keeps_printed: bool = True  # What earlier runs printed must stay readable.
    directory: str = ""  # The job's initial directory.


class Parcel(Struct):
    """One upload: a run's results or, if `checkpoint` is set, a checkpoint with empty bases."""

    job: str
    run: int
    checkpoint: str
    outputs: list[Output]
    spooled: bool = False  # The results wait for condor_transfer_data.
    origin: Origin = msgspec.field(default_factory=Origin)
    finished: bool = True  # The job was not stopped, so its files are complete.
    succeeded: bool = True

    @property
    def label(self) -> str:
        """The job's id, as it goes into the name of a file whose own name is taken."""
        return f"{self.job}.{self.origin.node}" if self.origin.node else self.job


class Claimed(Struct):
    """The response to /claim."""

    paths: list[str]  # Where to write each of the outputs.
    kept: list[str]  # Notes for the user, on old files that were moved out of the way.
    renamed: list[str]  # And on outputs that did not get their names.


class Spooled(Struct):
    """The results that wait in the spool for a job that was submitted with -spool."""

    directory: str = field(name="folder")
    parcels: list[tuple[str, Parcel]]  # Each with the directory that has its files, oldest first.


class SecretsRequest(Struct):
    """A request for the contents of a job's credentials."""

    files: dict[str, str]  # A name for each, and its path.
    services: list[str]  # SERVICE or SERVICE*HANDLE


class Secrets(Struct):
    """The contents of a job's credentials, by file name."""

    files: dict[str, bytes]
    seconds: float  # When to ask again.


class SpoolRequest(Struct):
    """A request to copy all of a cluster's inputs to the spool."""

    cluster: int
    paths: list[str]
    to_send: int = 0  # From another host there are no paths, and so many bytes follow by /store.


class FileCall(Struct):
    """One chirp operation on files of the submit host."""

    directory: str = field(name="folder")  # The job's own, to which paths are relative.
    verb: str
    paths: list[str]
    numbers: list[int]
    data: bytes = b""


class FileAnswer(Struct):
    """The result of a FileCall. `error` is an errno, or 0."""

    error: int = 0
    data: bytes = b""


LOST_RESULTS_FIX = "restore the spool from a backup, or run `condor_rm` and submit the job again"


class TransferError(KunturError):
    """A failed transfer. `fault` has the code and the reason with which the job is held."""

    def __init__(self, code: Hold, subcode: int, reason: str, fix: str = "") -> None:
        reason = reason.encode(errors="replace").decode()  # A file's name need not be UTF-8.
        super().__init__(reason)
        self.fault = Fault(int(code), subcode, reason, fix)

    @classmethod
    def of(cls, code: Hold, what: str, error: Exception) -> "TransferError":
        """The error for an exception that happened during `what`."""
        return cls(code, getattr(error, "errno", None) or 0, f"{what}: {explain(error)}")


@contextlib.contextmanager
def address(home: Home) -> Iterator[str]:
    """A short path to the courier's socket, through a descriptor of its directory. A socket's
    address holds only 107 bytes."""
    descriptor = os.open(home.path(os.path.dirname(SOCKET)), system.PATH_ONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/{os.path.basename(SOCKET)}"
    finally:
        os.close(descriptor)


def encode(message: Any) -> bytes:
    """Encode with the standard library's JSON, which unlike msgspec's allows non-UTF-8 names."""
    return json.dumps(msgspec.to_builtins(message)).encode()


def decode(data: bytes, kind: type[Message]) -> Message:
    return msgspec.convert(json.loads(data), kind)
