"""The kind of value that each attribute must have, for those on which the pool acts.

A constant is checked where it enters. An expression that reads an ad or the clock is known only
when it is evaluated, so whatever reads it must take a value of another kind as no value.
"""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from kuntur.classad import UNDEFINED, Expr, Value, evaluate, unparse
from kuntur.classad.values import LARGEST_NUMBER
from kuntur.errors import KunturError
from kuntur.macros.syntax import excerpt
from kuntur.model.codes import Universe

LEAST_CODE, LARGEST_CODE = -(1 << 31), (1 << 32) - 1  # Of an exit or a hold: 32 bits, either way.
_FULL_PATH = "a full path in double quotes, which starts with /"
_CRON_FIELD = r"[ 0-9A-Za-z*/,#-]{1,500}"
_SIGNALS = """ABRT ALRM BUS CHLD CLD CONT FPE HUP ILL INT IO IOT KILL PIPE POLL PROF PWR QUIT RTMAX
    RTMIN SEGV STKFLT STOP SYS TERM TRAP TSTP TTIN TTOU URG USR1 USR2 VTALRM WINCH XCPU XFSZ"""


class Kind(NamedTuple):
    """A kind of value, with the test for it."""

    wanted: str  # It completes the sentence "It must be ...".
    accepts: Callable[[Value], bool]
    strict: bool = False  # No expression and no `undefined` may stand for it.


def _numbers(wanted: str, least: float, most: float, *types: type) -> Kind:
    def accepts(value: Value) -> bool:
        return isinstance(value, int | float) and type(value) in types and least <= value <= most

    return Kind(wanted, accepts)


def _whole(least: int, most: int) -> Kind:
    return _numbers(f"a whole number from {least} to {most}", least, most, int)


def _words(*words: str) -> Kind:
    wanted = f"one of {', '.join(map(unparse, words))}"
    return Kind(wanted, lambda value: isinstance(value, str) and value.upper() in words)


def _is_signal(value: Value) -> bool:
    """Whether a value names a signal. Linux's names count everywhere: the job may run elsewhere."""
    name = str(value).upper().removeprefix("SIG") if type(value) in (int, str) else ""
    return name in _SIGNALS.split() or name in map(str, range(1, 65))


def _is_amounts(value: Value) -> bool:
    return all(map(AMOUNT.accepts, value if isinstance(value, list) else [value]))


TEXT = Kind("text in double quotes", lambda value: isinstance(value, str))
# A relative path would lead into the directory in which a daemon happens to run.
DIRECTORY = Kind(_FULL_PATH, lambda value: isinstance(value, str) and value[:1] == "/", strict=True)
LOG = Kind(
    _FULL_PATH, lambda value: value in ("", UNDEFINED) or DIRECTORY.accepts(value), strict=True
)
BOOLEAN = _numbers("true or false, with no quotes", -LARGEST_NUMBER, LARGEST_NUMBER, bool, int)
NUMBER = _numbers("a number of at most 18 digits", -LARGEST_NUMBER, LARGEST_NUMBER, int, float)
AMOUNT = _numbers(
    "a number of 0 or more, with no unit and at most 18 digits", 0, LARGEST_NUMBER, bool, int, float
)
SECONDS = _numbers("a number of seconds from 0 to 1e11", 0, 1e11, int, float)
INTEGER = _numbers("a whole number", -(1 << 63), 1 << 63, int)
COUNT = _numbers("a whole number of 0 or more", 0, LARGEST_NUMBER, int)
POSITIVE = _numbers("a whole number of 1 or more", 1, LARGEST_NUMBER, int)
CODE = _whole(LEAST_CODE, LARGEST_CODE)
SIGNAL = Kind('a signal, such as "SIGTERM" or 15', _is_signal)
AMOUNTS = Kind("an amount, or a list such as {2048, 4096}", _is_amounts)
CRON_FIELD = Kind(
    'a field of a crontab line, such as "*/5"',
    lambda value: type(value) in (int, str) and bool(re.fullmatch(_CRON_FIELD, str(value))),
)
# The pool reads it without evaluating it, so not even an expression such as 3 + 4 may stand for it.
UNIVERSE = Kind(
    f"one of {', '.join(f'{one.value} ({one.name.lower()})' for one in Universe)}",
    lambda value: type(value) is int and value in list(Universe),
    strict=True,
)


def _table(rows: dict[Kind, str]) -> dict[str, Kind]:
    return {name.lower(): kind for kind, names in rows.items() for name in names.split()}


JOB = _table(
    {
        TEXT: """Cmd Args Arguments Env EnvDelim Environment RemoteIwd In Out Err
            DAGNodeName TransferInput TransferOutput TransferCheckpoint
            TransferOutputRemaps TransferPlugins OutputDestination OutputDirectory ManifestDir
            CheckpointDestination OAuthServicesNeeded x509userproxy ScitokensFile AWSRegion
            AccountingGroup AcctGroup AcctGroupUser ConcurrencyLimits NotifyUser EmailAttributes
            JobBatchName JobBatchId JobSetName JobAdInformationAttrs JobMachineAttrs RunAfter
            UserLogExecuteEventAttrs ContainerImage ContainerTargetDir ContainerServiceNames
            DockerImage DockerNetworkType DockerPullPolicy MountUnderScratch JarFiles
            VMPARAM_vm_Disk JobVM_MACADDR GridResource BatchQueue BatchProject BatchExtraSubmitArgs
            ParallelShutdownPolicy HoldReason""",
        DIRECTORY: "Iwd",
        LOG: "UserLog DAGManNodesLog",
        BOOLEAN: """TransferExecutable TransferIn TransferOut TransferErr StreamIn StreamOut
            StreamErr PreserveRelativePaths EraseOutputAndErrorOnRestart ManifestDesired RunAsOwner
            WantIOProxy WantContainer WantDocker WantJobNetworking DockerOverrideEntrypoint
            WantParallelScheduling JobVMCheckpoint JobVMNetworking JobVMVNCConsole InteractiveJob
            NiceUser WantGracefulRemoval""",
        AMOUNT: """RequestCpus RequestGPUs RequestMemory RequestDisk DiskUsage ImageSize
            MemoryUsage ResidentSetSize BytesSent BytesRecvd RemoteWallClockTime RemoteUserCpu
            RemoteSysCpu CumulativeRemoteUserCpu CumulativeRemoteSysCpu CumulativeSlotTime
            CumulativeSuspensionTime CommittedTime""",
        AMOUNTS: "RetryRequestMemory RetryRequestDisk",
        NUMBER: "JobPrio MaxTransferInputMB MaxTransferOutputMB",
        SECONDS: """BatchRuntime AllowedJobDuration AllowedExecuteDuration DeferralTime
            DeferralWindow JobMaxVacateTime KillSigTimeout MaxJobRetirementTime
            EnteredCurrentStatus JobStartDate JobCurrentStartDate JobCurrentStartExecutingDate
            LastSuspensionTime LastVacateTime""",
        INTEGER: "CoreSize StackSize",
        COUNT: """JobMaxRetries MaxFailures JobMachineAttrsHistoryLength DAGManJobId MinHosts
            MaxHosts JobVMMemory JobVM_VCPUS NumJobStarts NumJobCompletions NumJobMatches
            NumShadowStarts NumHolds NumVacates NumCkpts TotalSuspensions""",
        POSITIVE: "JobMaterializeLimit JobMaterializeMaxIdle",
        CODE: """JobSuccessExitCode SuccessCheckpointExitCode NoopJobExitCode NoopJobExitSignal
            HoldReasonCode HoldReasonSubCode PeriodicHoldSubCode OnExitHoldSubCode""",
        SIGNAL: "KillSig HoldKillSig RemoveKillSig",
        CRON_FIELD: "CronMinute CronHour CronDayOfMonth CronMonth CronDayOfWeek",
        UNIVERSE: "JobUniverse",
        _whole(0, 4): "JobNotification",
        _whole(0, 0o777): "KunturUmask",
        _words("YES", "NO", "IF_NEEDED"): "ShouldTransferFiles",
        _words("ON_EXIT", "ON_EXIT_OR_EVICT", "ON_SUCCESS"): "WhenToTransferOutput",
    }
)
MACHINE = _table(
    {
        TEXT: "Machine Arch OpSys FileSystemDomain UidDomain HardwareAddress WakeSchedule",
        BOOLEAN: "WakeOnDemand HasDocker HasSingularity",
        AMOUNT: """Cpus Memory Disk GPUs SlotWeight MaxMemoryPerUser LoadAvg CondorLoadAvg
            KeyboardIdle ConsoleIdle IdleWatts AsleepWatts""",
        NUMBER: "MaxJobRetirementTime MachineMaxVacateTime",
        SECONDS: "WakeTimeout",
    }
)


def check_value(name: str, item: Value | Expr, kinds: Mapping[str, Kind] = JOB) -> None:
    """Refuse a constant of the wrong kind. `undefined` passes, and means no value."""
    if (kind := kinds.get(name.lower())) is None:
        return
    if isinstance(item, Expr) and (item.references or item.reads_clock or kind is UNIVERSE):
        passes = not kind.strict
    else:
        value = evaluate(item)
        passes = kind.accepts(value) or (not kind.strict and _is_open(value))
    if not passes:
        raise KunturError(f"{name} cannot be {excerpt(unparse(item))}", f"make it {kind.wanted}")


def _is_open(value: Value) -> bool:
    """Whether it is no value yet. `$$(...)` is replaced when the job is matched."""
    return value is UNDEFINED or (isinstance(value, str) and "$$(" in value)
