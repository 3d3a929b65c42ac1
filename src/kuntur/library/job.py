"""A job as a query found it, and the selections by which queries name jobs."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol, TypeAlias, runtime_checkable

from kuntur.classad import UNDEFINED, Ad, from_old, load, unparse
from kuntur.errors import KunturError
from kuntur.library.values import to_python
from kuntur.model import api
from kuntur.model.codes import Status

# What the properties of a Job read, which every query therefore asks for.
ALWAYS = ("ClusterId", "ProcId", "JobStatus", "ExitCode", "ExitSignal", "HoldReason")


class JobError(KunturError):
    """A job failed, was removed, or is held."""

    job = ""  # Its id.


class Attributes(Mapping[str, Any]):
    """An ad's values by name, in any letter case. Expressions are evaluated."""

    def __init__(self, ad: Ad) -> None:
        self._ad = ad

    def expression(self, name: str) -> str:
        """The attribute as `-long` prints it."""
        return unparse(self._ad[name], old=True)

    def __getitem__(self, name: str) -> Any:
        if name not in self._ad:
            raise KeyError(name)
        return to_python(self._ad.value(name))

    def __iter__(self) -> Iterator[str]:
        return iter(self._ad)

    def __len__(self) -> int:
        return len(self._ad)

    def __repr__(self) -> str:
        return repr(dict(self))


class Job(Attributes):
    """A job's attributes at the time of the query."""

    @classmethod
    def from_row(cls, names: list[str], row: list[api.Cell]) -> "Job":
        values = (load(c["literal"]) if isinstance(c, dict) else c for c in row)
        pairs = zip(names, values, strict=True)
        return cls(Ad((name, UNDEFINED if value is None else value) for name, value in pairs))

    @property
    def cluster(self) -> int:
        return self._ad.integer("ClusterId")

    @property
    def proc(self) -> int:
        return self._ad.integer("ProcId")

    @property
    def id(self) -> str:
        return f"{self.cluster}.{self.proc}"

    @property
    def status(self) -> Status:
        return Status(self["JobStatus"])

    @property
    def exit_code(self) -> int | None:
        """The job's exit code. It is None until the job has exited, and if a signal ended it."""
        return self.get("ExitCode")

    @property
    def exit_signal(self) -> int | None:
        return self.get("ExitSignal")

    @property
    def hold_reason(self) -> str | None:
        return self.get("HoldReason") if self.status == Status.HELD else None

    def __repr__(self) -> str:
        return f"<Job {self.id} {self.status.name.lower()}>"


@runtime_checkable
class HasClusters(Protocol):
    """A Batch, which this module cannot import."""

    clusters: tuple[int, ...]


Named: TypeAlias = int | str | Job | HasClusters
Which: TypeAlias = Named | Iterable[Named]
"""A cluster, "12" or "12.3", a Job, a Batch, or any number of those."""


def selection(which: Which | None, where: str | None) -> api.Selection:
    """Convert the arguments `which` and `where` of a query to the API's selection."""
    select = api.Selection()
    if where is not None:
        try:
            select["constraint"] = from_old(str(where))
        except KunturError as error:
            raise error.at("where") from None
    if which is not None:
        # A query with no ids has all jobs, and a change is refused. No job has the cluster 0.
        select["ids"] = list(_ids(which)) or ["0"]
    return select


def _ids(which: object) -> Iterator[str]:
    if isinstance(which, Job):
        yield which.id
    elif isinstance(which, HasClusters):
        yield from map(str, which.clusters)
    elif isinstance(which, Iterable) and not isinstance(which, str | bytes):
        for one in which:
            yield from _ids(one)
    elif not isinstance(which, float) and re.fullmatch(r"[0-9]+(\.[0-9]+)?", str(which).strip()):
        yield str(which).strip()
    else:
        fix = 'write a job as "12.3" and a cluster as 12, or give an expression as where='
        raise KunturError(f"{which!r} is not a job id", fix)
