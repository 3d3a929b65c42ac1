"""The text of each event. `Event` in model/codes.py lists the details that each one takes."""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from kuntur.classad import to_old
from kuntur.model.access_protocol import LogEvent
from kuntur.model.codes import Event

Details = Mapping[str, Any]

END = "...\n"
MAX_TEXT = 4000  # HTCondor's own tools cut a line at 8191 bytes.
MAX_GENERIC_TEXT = 1023  # HTCondor's reader rejects a longer generic event.
UNITS = {
    "Disk": "Disk (KB)",
    "Memory": "Memory (MB)",
    "TimeExecute": "TimeExecute (s)",
    "TimeSlotBusy": "TimeSlotBusy (s)",
}

# Everything that some reader takes for the end of a line, or that a terminal would act on.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]+")


def describe(event: LogEvent) -> bytes:
    """The text of an event from its time stamp on, which many jobs' events can share."""
    stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(event.time))
    details = {"Cluster": event.cluster, "Proc": event.proc, **event.details}
    lines = "\n".join(_FORMATS[event.code].lines(details, event.time))
    return f"{stamp} {lines}\n{END}".encode(errors="replace")


def heading(code: int, cluster: int, proc: int, node: int = 0) -> bytes:
    """The start of an event, before its time stamp."""
    return b"%03d (%03d.%03d.%03d) " % (code, cluster, proc, node)


def _text(value: object, limit: int = MAX_TEXT) -> str:
    """Users' text on one line, where it cannot end the event or begin another."""
    line = str(value)
    if line.isascii() and line.isprintable():
        return line[:limit]
    line = _CONTROL.sub(" ", line)
    return line.encode(errors="replace")[:limit].decode(errors="ignore")


def _address(host: str) -> str:
    """A host's address, with a port. HTCondor's condor_userlog crashes on a `<host>` without
    one."""
    text = _text(host)
    return f"{text[:-1]}:0>" if text.endswith(">") and ":" not in text else text


def _assignments(details: Details) -> Iterator[str]:
    for name, text in sorted(details.get("Attributes", {}).items()):
        if name.isidentifier():
            yield f"{name} = {_CONTROL.sub(' ', to_old(text))}"


def _cpu(details: Details, span: str) -> Iterator[str]:
    user = _duration(int(details.get(f"{span}UserCpu") or 0))
    system = _duration(int(details.get(f"{span}SysCpu") or 0))
    yield f"\t\tUsr {user}, Sys {system}  -  {span} Remote Usage"
    yield f"\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  {span} Local Usage"


@lru_cache
def _duration(whole: int) -> str:
    return f"{whole // 86400} {whole // 3600 % 24:02}:{whole // 60 % 60:02}:{whole % 60:02}"


def _bytes(details: Details, span: str, prefix: str = "") -> Iterator[str]:
    who = "Node" if "Node" in details else "Job"
    for way in ("Sent", "Received"):
        yield f"\t{details.get(f'{prefix}{way}Bytes') or 0:.0f}  -  {span} Bytes {way} By {who}"


def _exit(details: Details) -> Iterator[str]:
    if "TerminatedBySignal" in details:
        yield f"\t(0) Abnormal termination (signal {details['TerminatedBySignal']})"
        yield "\t(0) No core file"
    else:
        yield f"\t(1) Normal termination (return value {details['ReturnValue']})"


def _resources(details: Details) -> Iterator[str]:
    if resources := details.get("Resources"):
        yield _table(*[(name, *amounts) for name, amounts in resources.items()])


@lru_cache  # The jobs of a batch use much the same.
def _table(*resources: tuple[Any, ...]) -> str:
    return "\n".join(_table_lines(sorted(resources)))


def _table_lines(resources: list[tuple[Any, ...]]) -> Iterator[str]:
    rows = [
        (UNITS.get(name) or _text(name), *map(_amount, amounts)) for name, *amounts in resources
    ]
    # Readers find the columns by the headings, so a wide number widens its heading too.
    name, usage, request, allocated = (
        max(least, *map(len, column))
        for least, column in zip((20, 8, 8, 9), zip(*rows, strict=True), strict=True)
    )
    title = "Partitionable Resources".ljust(name + 3)
    yield f"\t{title} : {'Usage':>{usage}} {'Request':>{request}} {'Allocated':>{allocated}} "
    for row in rows:
        yield f"\t   {row[0]:{name}} : {row[1]:>{usage}} {row[2]:>{request}} {row[3]:>{allocated}} "


def _amount(number: float | None) -> str:
    return "" if number is None else f"{number:.2f}".removesuffix(".00")


def _submitted(details: Details, when: float) -> Iterator[str]:
    yield f"Job submitted from host: {_address(details['SubmitHost'])}"
    for notes in ("LogNotes", "UserNotes"):
        if details.get(notes):
            yield f"    {_text(details[notes])}"


def _who(details: Details) -> str:
    return f"Node {details['Node']}" if "Node" in details else "Job"


def _executing(details: Details, when: float) -> Iterator[str]:
    yield f"{_who(details)} executing on host: {_address(details['ExecuteHost'])}"
    if "SlotName" in details:
        yield f"\tSlotName: {_text(details['SlotName'])}"
    yield from (f"\t{line}" for line in _assignments(details))


def _evicted(details: Details, when: float) -> Iterator[str]:
    ended = "ReturnValue" in details or "TerminatedBySignal" in details
    yield "Job was evicted."
    yield "\t(0) Job terminated and was requeued" if ended else "\t(0) CPU times"
    yield from _cpu(details, "Run")
    yield from _bytes(details, "Run")
    if ended:
        yield from _exit(details)
    if details.get("Reason"):
        yield f"\t{_text(details['Reason'])}"
    yield from _resources(details)


def _terminated(details: Details, when: float) -> Iterator[str]:
    yield f"{_who(details)} terminated."
    yield from _exit(details)
    yield from _cpu(details, "Run")
    yield from _cpu(details, "Total")
    yield from _bytes(details, "Run")
    yield from _bytes(details, "Total", "Total")
    yield from _resources(details)
    if "Node" in details:
        return
    signal = details.get("TerminatedBySignal")
    how = f"exit-code {details['ReturnValue']}" if signal is None else f"signal {signal}"
    stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(when))
    yield f"\n\tJob terminated of its own accord at {stamp} with {how}."


def _image_size(details: Details, when: float) -> Iterator[str]:
    yield f"Image size of job updated: {details['Size']}"
    yield f"\t{details['MemoryUsage']}  -  MemoryUsage of job (MB)"
    yield f"\t{details['ResidentSetSize']}  -  ResidentSetSize of job (KB)"


def _generic(details: Details, when: float) -> Iterator[str]:
    # HTCondor's reader starts a new line's parsing here, and three dots would end the event.
    text = _text(details["Info"], MAX_GENERIC_TEXT - 1)
    yield f"{text}." if text.strip() == "..." else text


def _with_reason(title: str) -> Callable[[Details, float], Iterator[str]]:
    return lambda details, when: iter((title, f"\t{_text(details['Reason'])}"))


def _suspended(details: Details, when: float) -> Iterator[str]:
    yield "Job was suspended."
    yield f"\tNumber of processes actually suspended: {details['NumberOfPIDs']}"


def _held(details: Details, when: float) -> Iterator[str]:
    yield "Job was held."
    yield f"\t{_text(details['HoldReason']) or 'Reason unspecified'}"
    yield f"\tCode {details['HoldReasonCode']} Subcode {details['HoldReasonSubCode']}"


def _information(details: Details, when: float) -> Iterator[str]:
    trigger = _FORMATS[Event(int(details["Attributes"]["TriggerEventTypeNumber"]))]
    stamp = time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(when))
    own = {
        "Cluster": str(details["Cluster"]),
        "Proc": str(details["Proc"]),
        "Subproc": "0",
        "EventTime": f'"{stamp}.{int(when % 1 * 1000):03}"',
        "EventTypeNumber": str(Event.JOB_AD_INFORMATION.value),
        "MyType": f'"{trigger.type}Event"',
        "TriggerEventTypeName": f'"ULOG_{trigger.name}"',
    }
    yield "Job ad information event triggered."
    yield from _assignments({"Attributes": details["Attributes"] | own})


def _cluster_submitted(details: Details, when: float) -> Iterator[str]:
    yield f"Cluster submitted from host: {_address(details['SubmitHost'])}"


def _cluster_removed(details: Details, when: float) -> Iterator[str]:
    state = "Complete" if details["Complete"] else "Incomplete"
    yield "Cluster removed"
    yield f"\tMaterialized {details['Materialized']} jobs from 0 items.\t{state}"


def _transfer(details: Details, when: float) -> Iterator[str]:
    finished, direction = details["Finished"], details["Direction"]
    yield f"{'Finished' if finished else 'Started'} transferring {direction} files"
    if direction == "input" and not finished and details.get("Host"):
        yield f"\tTransferring to host: {_address(details['Host'])}"


def _about_grid(title: str, *names: str) -> Callable[[Details, float], Iterator[str]]:
    return lambda details, when: iter((title, *(f"    {n}: {_text(details[n])}" for n in names)))


def _unsuspended(details: Details, when: float) -> Iterator[str]:
    yield "Job was unsuspended."


class _Format(NamedTuple):
    """The names of one kind of event, and the function that writes its lines."""

    name: str  # HTCondor's two names for the event, less ULOG_ and Event.
    type: str
    lines: Callable[[Details, float], Iterator[str]]


_FORMATS: dict[int, _Format] = {
    Event.SUBMIT: _Format("SUBMIT", "Submit", _submitted),
    Event.EXECUTE: _Format("EXECUTE", "Execute", _executing),
    Event.EVICTED: _Format("JOB_EVICTED", "JobEvicted", _evicted),
    Event.TERMINATED: _Format("JOB_TERMINATED", "JobTerminated", _terminated),
    Event.IMAGE_SIZE: _Format("IMAGE_SIZE", "JobImageSize", _image_size),
    Event.GENERIC: _Format("GENERIC", "Generic", _generic),
    Event.ABORTED: _Format("JOB_ABORTED", "JobAborted", _with_reason("Job was aborted.")),
    Event.SUSPENDED: _Format("JOB_SUSPENDED", "JobSuspended", _suspended),
    Event.UNSUSPENDED: _Format("JOB_UNSUSPENDED", "JobUnsuspended", _unsuspended),
    Event.HELD: _Format("JOB_HELD", "JobHeld", _held),
    Event.RELEASED: _Format("JOB_RELEASED", "JobRelease", _with_reason("Job was released.")),
    Event.NODE_EXECUTE: _Format("NODE_EXECUTE", "NodeExecute", _executing),
    Event.NODE_TERMINATED: _Format("NODE_TERMINATED", "NodeTerminated", _terminated),
    Event.GRID_RESOURCE_UP: _Format(
        "GRID_RESOURCE_UP", "GridResourceUp", _about_grid("Grid Resource Back Up", "GridResource")
    ),
    Event.GRID_RESOURCE_DOWN: _Format(
        "GRID_RESOURCE_DOWN",
        "GridResourceDown",
        _about_grid("Detected Down Grid Resource", "GridResource"),
    ),
    Event.GRID_SUBMIT: _Format(
        "GRID_SUBMIT",
        "GridSubmit",
        _about_grid("Job submitted to grid resource", "GridResource", "GridJobId"),
    ),
    Event.JOB_AD_INFORMATION: _Format("JOB_AD_INFORMATION", "JobAdInformation", _information),
    Event.CLUSTER_SUBMIT: _Format("CLUSTER_SUBMIT", "ClusterSubmit", _cluster_submitted),
    Event.CLUSTER_REMOVE: _Format("CLUSTER_REMOVE", "ClusterRemove", _cluster_removed),
    Event.FILE_TRANSFER: _Format("FILE_TRANSFER", "FileTransfer", _transfer),
}
