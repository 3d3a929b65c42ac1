"""HTCondor's numbers for job states, universes, hold reasons and log events."""

import errno
from enum import IntEnum

RESULTS_NOTE = "Results: "  # Starts a generic event that says where a job's files went.


class Status(IntEnum):
    """The values of JobStatus."""

    IDLE = 1
    RUNNING = 2
    REMOVED = 3
    COMPLETED = 4
    HELD = 5
    SUSPENDED = 7


class Universe(IntEnum):
    """The values of JobUniverse."""

    VANILLA = 5
    SCHEDULER = 7
    GRID = 9
    JAVA = 10
    PARALLEL = 11
    LOCAL = 12
    VM = 13


class Hold(IntEnum):
    """The values of HoldReasonCode."""

    UNSPECIFIED = 0
    USER_REQUEST = 1
    JOB_POLICY = 3
    CORRUPTED_CREDENTIAL = 4
    JOB_POLICY_UNDEFINED = 5
    FAILED_TO_CREATE_PROCESS = 6
    UNABLE_TO_OPEN_OUTPUT = 7
    UNABLE_TO_OPEN_INPUT = 8
    TRANSFER_OUTPUT_ERROR = 12
    TRANSFER_INPUT_ERROR = 13
    IWD_ERROR = 14
    SUBMITTED_ON_HOLD = 15
    SPOOLING_INPUT = 16
    HOOK_PREPARE_JOB_FAILURE = 19
    MISSED_DEFERRED_EXECUTION_TIME = 20
    STARTD_HELD_JOB = 21
    UNABLE_TO_INIT_USER_LOG = 22
    INVALID_CRON_SETTINGS = 25
    SYSTEM_POLICY = 26
    MAX_TRANSFER_INPUT_SIZE_EXCEEDED = 32
    MAX_TRANSFER_OUTPUT_SIZE_EXCEEDED = 33
    OUT_OF_RESOURCES = 34
    INVALID_CONTAINER_IMAGE = 35
    FAILED_TO_CHECKPOINT = 36
    JOB_DURATION_EXCEEDED = 46
    JOB_EXECUTE_EXCEEDED = 47
    INTERNAL_ERROR = 900  # Kuntur's own: handling the job has met a bug, or a damaged record.

    @property
    def label(self) -> str:
        """Its name in NumHoldsByReason."""
        irregular = {34: "JobOutOfResources", 35: "InvalidDockerImage"}
        return irregular.get(self) or self.name.title().replace("_", "")


MEMORY_EXCEEDED = 102  # Subcodes of OUT_OF_RESOURCES.
DISK_EXCEEDED = 104
DISK_FULL_ERRORS = (errno.ENOSPC, errno.EDQUOT)  # A fault's subcode is the system's own.
# Faults that come before the job's program does.
NOT_BEGUN = (Hold.FAILED_TO_CREATE_PROCESS, Hold.UNABLE_TO_OPEN_OUTPUT, Hold.TRANSFER_INPUT_ERROR)
# In a machine's ad: the runs whose runner does not answer, and why no runner can start there.
STALLED_RUNS, RUNNER_FAULT = "KunturStalledRuns", "KunturRunnerFault"
RUNNER_LOSSES = "KunturRunnerLosses"  # In a job's ad: how often a runner died or froze under it.
FULL_DISK = "FullDisk"  # In a machine's ad: the full directory that keeps it from taking jobs.


class Event(IntEnum):
    """The codes of the event log. Beside each are the keys of its `details`; [KEY] may be absent.

    USAGE stands for RunUserCpu, RunSysCpu, TotalUserCpu, TotalSysCpu (seconds), SentBytes,
    ReceivedBytes, TotalSentBytes, TotalReceivedBytes, and Resources, which maps a resource's name
    (Cpus, Disk, Memory, GPUs...) to [usage, request, allocated], with None for unknown.
    """

    SUBMIT = 0  # SubmitHost, [LogNotes], [UserNotes]
    EXECUTE = 1  # ExecuteHost, SlotName, Attributes (name to expression text)
    EVICTED = 4  # USAGE, Reason, [ReturnValue or TerminatedBySignal, if it ended and will rerun]
    TERMINATED = 5  # USAGE, ReturnValue or TerminatedBySignal
    IMAGE_SIZE = 6  # Size (KiB), MemoryUsage (MiB), ResidentSetSize (KiB)
    GENERIC = 8  # Info
    ABORTED = 9  # Reason
    SUSPENDED = 10  # NumberOfPIDs
    UNSUSPENDED = 11
    HELD = 12  # HoldReason, HoldReasonCode, HoldReasonSubCode
    RELEASED = 13  # Reason
    NODE_EXECUTE = 14  # Node, ExecuteHost, SlotName
    NODE_TERMINATED = 15  # Node, and as TERMINATED
    GRID_RESOURCE_UP = 25  # GridResource
    GRID_RESOURCE_DOWN = 26  # GridResource
    GRID_SUBMIT = 27  # GridResource, GridJobId
    JOB_AD_INFORMATION = 28  # Attributes (name to expression text)
    CLUSTER_SUBMIT = 35  # SubmitHost; the proc is -1
    CLUSTER_REMOVE = 36  # Materialized, Complete; the proc is -1
    FILE_TRANSFER = 40  # Direction ("input" or "output"), Finished, Host
