"""The views of one job, and the actions on jobs."""

import os
import time
from typing import Annotated, Literal, NotRequired, TypedDict

from msgspec import Meta, msgpack

from kuntur.client.couriers import courier_of
from kuntur.errors import KunturError
from kuntur.model import api
from kuntur.model.attach import Kind, Tail
from kuntur.model.codes import Status
from kuntur.model.parallel import CPU_SECONDS_PER_NODE
from kuntur.net.frame_channel import FrameChannel
from kuntur.web.user import Facts, User

TAIL_BYTES = 8192
TAIL_SECONDS = 10
STREAMS = {"Out": Kind.OUTPUT, "Err": Kind.ERRORS}
TIME_LABELS = {
    "QDate": "Submitted",
    "JobStartDate": "First given a slot",
    "LastVacateTime": "Last evicted",
    "JobCurrentStartDate": "Given a slot",
    "JobCurrentStartExecutingDate": "Began to run",
    "LastCkptTime": "Last saved a checkpoint",
}
STATUS_LABELS = {
    Status.IDLE: "Waiting again",
    Status.HELD: "Held",
    Status.SUSPENDED: "Suspended",
    Status.COMPLETED: "Completed",
    Status.REMOVED: "Removed",
}
COLUMNS = f"""{" ".join(TIME_LABELS)} ClusterId ProcId Owner JobStatus JobBatchName Cmd Arguments
    Args Iwd RemoteHost LastRemoteHost NumJobStarts ExitCode EnteredCurrentStatus LastJobStatus
    VacateReason DAGManJobId RequestCpus RequestMemory RequestDisk MemoryUsage DiskUsage
    {CPU_SECONDS_PER_NODE} LastRemoteWallClockTime"""


class AskJob(TypedDict):
    """A request about one job."""

    job: Annotated[str, Meta(pattern=r"^[0-9]+\.[0-9]+$")]


class AskAct(TypedDict):
    """A request to hold, release or remove jobs."""

    action: Literal["hold", "release", "remove"]
    ids: Annotated[list[str], Meta(min_length=1)]
    held_for: NotRequired[tuple[int, int]]  # A code and a subcode.


def job(user: User, asked: AskJob) -> Facts:
    facts = user.job(asked["job"], COLUMNS)
    whys = user.pool.call("why", {"select": {"ids": [asked["job"]]}, "analyze": False})["whys"]
    return {"facts": facts, "why": whys[:1], "timeline": _timeline(facts), "use": _use(facts)}


def _amount(facts: Facts, name: str) -> float | None:
    return found if isinstance(found := facts[name], int | float) else None


def _timeline(facts: Facts) -> list[tuple[float, str, str]]:
    """Return the events of a job's life in order, each as a time, a label and a note."""
    labels = dict(TIME_LABELS)
    if facts["JobStartDate"] == facts["JobCurrentStartDate"]:
        del labels["JobStartDate"]
    status = facts["JobStatus"]
    if status in STATUS_LABELS and (status != Status.IDLE or facts["LastJobStatus"]):
        labels["EnteredCurrentStatus"] = STATUS_LABELS[status]
    notes = {
        "JobCurrentStartDate": facts["RemoteHost"] or facts["LastRemoteHost"],
        "LastVacateTime": facts["VacateReason"],
    }
    moments = [
        (at, label, notes.get(name) or "")
        for name, label in labels.items()
        if (at := _amount(facts, name))
    ]
    return sorted(moments, key=lambda moment: moment[0])


def _use(facts: Facts) -> list[tuple[str, str, float | None, float | None]]:
    """Return each resource with its unit, the amount used and the amount requested."""
    began, seconds = (
        _amount(facts, "JobCurrentStartDate"),
        _amount(facts, "LastRemoteWallClockTime"),
    )
    if began and facts["JobStatus"] in (Status.RUNNING, Status.SUSPENDED):
        seconds = time.time() - began
    busy = _amount(facts, CPU_SECONDS_PER_NODE) or 0
    memory, disk = (_amount(facts, n) if began else None for n in ("MemoryUsage", "DiskUsage"))
    return [
        ("Cores", "", round(busy / seconds, 2) if seconds else None, _amount(facts, "RequestCpus")),
        ("Memory", "MiB", memory, _amount(facts, "RequestMemory")),
        ("Disk", "KiB", disk, _amount(facts, "RequestDisk")),
    ]


def output(user: User, asked: AskJob) -> Facts:
    """Return the end of the job's standard output and error, if it has files for them."""
    facts = user.own_job(asked["job"], "JobStatus JobStartDate Iwd Out Err")
    kept = [name for name in STREAMS if facts[name] not in (None, os.devnull)]
    if not kept or not facts["JobStartDate"]:
        return {}
    if facts["JobStatus"] == Status.RUNNING:
        ends = _live(user, asked["job"], kept)
    else:
        ends = {name: _end_of(os.path.join(facts["Iwd"], str(facts[name]))) for name in kept}
    return {name: end.decode(errors="replace") for name, end in ends.items() if end is not None}


def _end_of(path: str) -> bytes | None:
    if not os.path.isfile(path):  # A FIFO would block.
        return None
    with open(path, "rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - TAIL_BYTES, 0))
        return file.read(TAIL_BYTES)


def _live(user: User, id: str, names: list[str]) -> dict[str, bytes | None]:
    """Read the end of a running job's streams from its machine, as condor_tail does."""
    visit = user.pool.call("visit", {"name": id})
    if not visit["key"]:
        return {}
    received: dict[int, bytes] = {Kind.OUTPUT: b"", Kind.ERRORS: b""}
    with courier_of(user.pool, {"host": visit["host"]}).meet(visit["key"]) as connection:
        line, deadline = FrameChannel(connection), time.monotonic() + TAIL_SECONDS
        request = Tail("Out" in names, "Err" in names, [], TAIL_BYTES, follow=False)
        line.send(Kind.REQUEST, msgpack.encode(request))
        while line.is_open and time.monotonic() < deadline:
            line.wait([], [], 1)
            for kind, data in line.frames():
                if kind == Kind.EXIT:
                    return {name: received[STREAMS[name]] for name in names}
                if kind not in received:
                    raise KunturError(data.decode(errors="replace"))
                received[kind] = (received[kind] + data)[-TAIL_BYTES:]
    raise KunturError("the job's machine did not send its output")


def act(user: User, asked: AskAct) -> api.Acted:
    select = api.Selection(ids=asked["ids"], mine=True)
    if asked["action"] == "hold":
        select["constraint"] = "JobStatus != 5"  # Or those that were held would count.
    if "held_for" in asked:
        test = "JobStatus == 5 && (HoldReasonCode ?: 0) == {} && (HoldReasonSubCode ?: 0) == {}"
        select["constraint"] = test.format(*asked["held_for"])
    return user.pool.act({"action": asked["action"], "select": select, "reason": "via kuntur web"})
