"""The bindings' `Schedd` and `Collector`. In Kuntur, both talk to the same pool."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from functools import cached_property
from typing import Any, Literal

from kuntur.classad import Ad, from_old
from kuntur.client.pool import Pool as Connection
from kuntur.compat.classad2 import ClassAd, ExprTree
from kuntur.compat.description import Submit
from kuntur.config.version import VERSION_LINE
from kuntur.errors import KunturError
from kuntur.library import Pool, submitting
from kuntur.library.job import selection
from kuntur.model import api

Constraint = str | ExprTree | bool | None
JobSpec = int | str | ExprTree | Sequence[str]
_ID = re.compile(r"\s*([0-9]+)(?:\.([0-9]+))?\s*")


class JobAction(IntEnum):
    """The actions that `Schedd.act` takes."""

    Hold = 1
    Release = 2
    Remove = 3
    RemoveX = 4
    Vacate = 5
    VacateFast = 6
    Suspend = 8
    Continue = 9


ACTIONS: dict[JobAction, api.Action] = {
    JobAction.Hold: "hold",
    JobAction.Release: "release",
    JobAction.Remove: "remove",
    JobAction.RemoveX: "forcex",
    JobAction.Vacate: "vacate",
    JobAction.VacateFast: "vacate_fast",
    JobAction.Suspend: "suspend",
    JobAction.Continue: "continue",
}


class DaemonType(IntEnum):
    """The kinds of daemon that `Collector` can locate."""

    Schedd = 3


class SubmitResult:
    """The cluster that `Schedd.submit` queued."""

    def __init__(self, new: api.NewCluster) -> None:
        self._cluster = new["id"]
        self._count = sum(block["count"] for block in new["blocks"])

    def cluster(self) -> int:
        return self._cluster

    def first_proc(self) -> int:
        return 0

    def num_procs(self) -> int:
        return self._count


class Schedd:
    """Submits, queries and changes the jobs of a submit host."""

    _ad_type = ClassAd

    def __init__(self, location: Mapping[str, Any] | None = None) -> None:
        self._location = location or {}

    @cached_property
    def _pool(self) -> Connection:
        manager, host = self._location.get("KunturManager"), self._location.get("Name")
        return Pool(manager or None, submit_host=host).connection

    def submit(
        self,
        description: Submit,
        count: int = 0,
        spool: bool = False,
        itemdata: Iterable[Any] | None = None,
    ) -> SubmitResult:
        if spool:
            raise KunturError(
                "spool=True is not implemented", "use kuntur.Pool, or condor_submit -spool"
            )
        clusters = description._clusters(self._pool, count, itemdata)
        submitting.queue(self._pool, clusters)
        return SubmitResult(clusters[0])

    def query(
        self,
        constraint: Constraint = None,
        projection: Sequence[str] = (),
        callback: Callable[[ClassAd], Any] | None = None,
        limit: int = -1,
    ) -> list[Any]:
        ads = self._ads("queue", constraint, projection, limit)
        return [one for one in (map(callback, ads) if callback else ads) if one is not None]

    def history(
        self,
        constraint: Constraint = None,
        projection: Sequence[str] = (),
        match: int = -1,
        since: int | Constraint = None,
    ) -> list[ClassAd]:
        if job := _ID.fullmatch(str(since)):
            since = f"ClusterId == {job[1]}" + (f" && ProcId == {job[2]}" if job[2] else "")
        return list(self._ads("history", constraint, projection, match or -1, _text(since)))

    def act(
        self, action: JobAction, job_spec: JobSpec, reason: str | tuple[str, int] | None = None
    ) -> ClassAd:
        request = api.Act(action=ACTIONS[action], select=_selection(job_spec))
        if isinstance(reason, tuple):
            request["reason"], request["subcode"] = reason[0], int(reason[1])
        else:
            request["reason"] = reason or "Python-initiated action"
        acted = self._pool.act(request)
        jobs = {id for id in request["select"].get("ids", ()) if "." in id}
        totals = {
            "TotalJobAds": acted["matched"],
            "TotalSuccess": acted["done"],
            "TotalError": acted["matched"] - acted["done"],
            "TotalNotFound": max(len(jobs) - acted["matched"], 0),
        }
        return ClassAd(totals)

    def edit(self, job_spec: JobSpec, attr: str, value: str | ExprTree) -> int:
        text = str(value) if isinstance(value, ExprTree) else from_old(str(value))
        request = api.Act(action="edit", select=_selection(job_spec), attributes={attr: text})
        return self._pool.act(request)["done"]

    def reschedule(self) -> None:
        """Do nothing: jobs are always matched as soon as they can be."""

    def _ads(
        self,
        source: Literal["queue", "history"],
        constraint: Constraint,
        projection: Sequence[str],
        limit: int,
        since: str = "",
    ) -> Iterator[ClassAd]:
        select = api.Selection(constraint=_text(constraint))
        query = api.Query(source=source, select=select, columns=list(projection))
        if limit >= 0:
            query["limit"] = limit
        if since:
            query["since"] = since
        return (self._ad_type._of(Ad.from_texts(ad)) for ad in self._pool.ads(query))


class Collector:
    """Locates submit hosts."""

    def __init__(self, pool: str | None = None) -> None:
        self._manager = pool

    def locate(self, daemon_type: DaemonType, name: str | None = None) -> ClassAd:
        if daemon_type != DaemonType.Schedd:
            raise KunturError("only a submit host can be located", "ask for DaemonType.Schedd")
        name = Pool(self._manager, submit_host=name).connection.site()["name"]
        host = name.rpartition("@")[2]
        ad = ClassAd({"MyType": "Scheduler", "Name": name, "Machine": host})
        ad.update(MyAddress=f"<{host}:0>", CondorVersion=VERSION_LINE)
        ad.update(KunturManager=self._manager or "")
        return ad

    def locateAll(self, daemon_type: DaemonType) -> list[ClassAd]:
        """Return only the caller's own submit host."""
        return [self.locate(daemon_type)]


def _text(constraint: int | Constraint) -> str:
    if isinstance(constraint, ExprTree):
        return str(constraint)
    return "" if constraint in (None, "") else from_old(str(constraint))


def _selection(job_spec: JobSpec) -> api.Selection:
    if isinstance(job_spec, str | ExprTree) and not _ID.fullmatch(str(job_spec)):
        return api.Selection(constraint=_text(job_spec) or "false")
    return selection(str(job_spec) if isinstance(job_spec, ExprTree) else job_spec or [], None)
