"""How far each node has come. The journal stores these records as they are."""

from enum import IntEnum

from msgspec import Struct

# What $RETURN is for a job that did not exit by itself. A signal is its negative number.
NOT_SUBMITTED, REMOVED, PRE_FAILED = -1001, -1002, -1004


class Phase(IntEnum):
    """The state of a node. The numbers are those of the node status file."""

    WAITING = 0
    READY = 1
    PRE = 2
    QUEUED = 3
    POST = 4
    DONE = 5
    FAILED = 6
    FUTILE = 7


class DagStatus(IntEnum):
    """The values of $DAG_STATUS."""

    OK = 0
    NODE_FAILED = 2
    ABORTED = 3
    REMOVED = 4


class Progress(Struct, omit_defaults=True, gc=False):
    """The state and results of one node's current try."""

    name: str
    phase: Phase = Phase.WAITING
    retry: int = 0
    cluster: int = 0  # Set before the cluster is submitted: no id can be submitted twice.
    jobs: int = 0
    pre_return: int = -1
    job_return: int = 0
    failed_proc: int = 0
    exits: tuple[int, ...] = ()  # Of each job, kept for a POST script.
    cause: str = ""
    inherited: bool = False  # An earlier DAG job submitted the cluster.


class Stop(Struct):
    """Why a DAG stops early, and its exit code."""

    status: DagStatus
    exit_code: int
    cause: str


def ending(value: int) -> str:
    """Describe a return value in words, such as "exited with code 1"."""
    if value == REMOVED:
        return "was removed"
    return f"was killed by signal {-value}" if value < 0 else f"exited with code {value}"
