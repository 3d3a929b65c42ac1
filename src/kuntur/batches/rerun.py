"""Makes a new cluster of the jobs of a batch that did not succeed."""

import os
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple, cast

from kuntur.classad import quote
from kuntur.client.pool import Pool
from kuntur.errors import KunturError
from kuntur.model import api, secrets
from kuntur.model.batches import EXITED_BADLY, Original, Tallies, Tally
from kuntur.model.codes import Hold, Status
from kuntur.model.parallel import job_count
from kuntur.submit.variables import ENCODED, encoded

SOURCES: tuple[Literal["queue", "history"], ...] = ("queue", "history")
ON_PURPOSE = (Hold.USER_REQUEST, Hold.SUBMITTED_ON_HOLD, Hold.SPOOLING_INPUT)
IS_STUCK = f"JobStatus == 5 && !member(HoldReasonCode, {{{', '.join(map(str, ON_PURPOSE))}}})"
HAS_COMPLETED = "(JobStatus == 4 || LastJobStatus =?= 4)"
HAS_FAILED = f"{HAS_COMPLETED} ? {EXITED_BADLY} : JobStatus == 3 || {IS_STUCK}"
RESET: dict[str, str | None] = {
    "JobStatus": str(Status.IDLE.value),
    **dict.fromkeys(("HoldReason", "HoldReasonCode", "HoldReasonSubCode")),
}


class Failures(NamedTuple):
    """The jobs of one cluster that are to be rerun, and what is needed to describe them again."""

    cluster: int
    procs: list[int]
    held: list[int]  # Those of them that are still in the queue, on hold.
    blocks: list[api.Block]
    edits: dict[int, api.Attributes]  # By proc, what condor_qedit has set.


def find(pool: Pool, word: str, job: str | None) -> list[Failures]:
    """Find the jobs of a batch that failed and have not been rerun yet.

    `word` is the name of a batch or a job set, unless it is the id `job`.
    """
    ids = [job] if job else _last_submission(pool, word)
    select = api.Selection(ids=[id.partition(".")[0] for id in ids], mine=True)
    tallies = cast(Tallies, pool.call("tallies", select))["clusters"]
    if not tallies:
        raise KunturError(f"you have no batch {word}", "see condor_q and condor_history")
    if any("dag" in tally or "nodes" in tally for tally in tallies):
        dag = tallies[0].get("dag", tallies[0]["cluster"])
        raise KunturError(f"{word} belongs to a DAG", f"run `htcondor dag rerun {dag}`")
    found = [_failures(pool, tally, job or str(tally["cluster"])) for tally in tallies]
    return [failures for failures in found if failures.procs]


def _last_submission(pool: Pool, name: str) -> list[str]:
    """Return the ids of the newest clusters with this name, which older batches may also have."""
    named = f"(JobBatchName =?= {quote(name)} || JobSetName =?= {quote(name)})"
    select = api.Selection(mine=True, constraint=named)
    queued = [group["submitted"] for group in pool.summary(select)["groups"]]
    last = pool.rows({"source": "history", "select": select, "columns": ["QDate"], "limit": 1})
    since = max([*queued, *(cast(int, row[0]) for row in last)], default=None)
    rows = list(_since(pool, named, ["QDate", "ClusterId"], since)) if since else []
    if not rows:
        raise KunturError(f"you have no batch {name}", "see condor_q and condor_history")
    newest = max(cast(int, date) for date, _ in rows)
    return sorted({str(cluster) for date, cluster in rows if date == newest})


def _since(pool: Pool, constraint: str, columns: list[str], time: int) -> Iterator[list[api.Cell]]:
    """Yield rows for the jobs that were submitted at `time` or later, and read no older history."""
    select = api.Selection(mine=True, constraint=f"QDate >= {time} && {constraint}")
    ended_earlier = f"EnteredCurrentStatus < {time} && JobStatus == 4 && LeaveJobInQueue =?= false"
    for source in SOURCES:
        yield from pool.rows(
            api.Query(source=source, select=select, columns=columns, since=ended_earlier)
        )


def _failures(pool: Pool, tally: Tally, job: str) -> Failures:
    """Find the failed jobs of a cluster, or one of them, that were not rerun yet."""
    id, statuses = tally["cluster"], {}
    select = api.Selection(ids=[job], constraint=HAS_FAILED)
    for source in SOURCES:
        for proc, status in pool.rows(
            api.Query(source=source, select=select, columns=["ProcId", "JobStatus"])
        ):
            statuses[cast(int, proc)] = status
    original = cast(Original, pool.call("original", {"cluster": id}))
    if any("StageInFinish" in block["shared"] for block in original["blocks"]):
        raise KunturError(f"cluster {id} was spooled, and its files are gone", "submit it again")
    total = job_count(original["blocks"])
    procs = {*statuses, *(() if "." in job else range(total - original["never_made"], total))}
    reruns = _since(
        pool, f"RerunOfCluster =?= {id}", ["RerunOfProc", "ClusterId"], tally["submitted"]
    )
    successors = {proc: cluster for proc, cluster in reruns if proc in procs}
    left = sorted(proc for proc in procs if proc not in successors)
    if procs and not left and "." in job:
        raise KunturError(
            f"job {job} was rerun already", f"rerun {successors.popitem()[1]} instead"
        )
    held = [proc for proc in left if statuses.get(proc) == Status.HELD]
    return Failures(id, left, held, original["blocks"], dict(_edits(pool, job)) if left else {})


def _edits(pool: Pool, job: str) -> Iterator[tuple[int, api.Attributes]]:
    """Yield each failed job's proc, with the attributes that condor_qedit set in it."""
    select = api.Selection(ids=[job], constraint=f"KunturEdited =!= undefined && ({HAS_FAILED})")
    for source in SOURCES:
        rows = pool.rows(api.Query(source=source, select=select, columns=["KunturEdited"]))
        if keys := {key for (text,) in rows for key in str(text).split(",")}:
            columns = ["ProcId", "KunturEdited", *keys]
            for ad in pool.ads(api.Query(source=source, select=select, columns=columns)):
                own = ad["KunturEdited"].strip('"').split(",")
                yield int(ad["ProcId"]), {name: ad[name] for name in ad if name.lower() in own}


def blocks_for(failures: Failures, changes: Mapping[str, str | None]) -> list[api.Block]:
    """Describe the failed jobs as they were submitted and edited, with `changes` applied.

    A change to None deletes the attribute.
    """
    changes = {**RESET, **changes, "RerunOfCluster": str(failures.cluster), "RerunOfProc": None}
    changes["KunturBatchTime"] = "1"  # So that a file of the first try is kept when it is replaced.
    changed, blocks, first = set(map(str.lower, changes)), [], 0
    procs, described = failures.procs, sum(block["count"] for block in failures.blocks)
    edits = failures.edits
    if procs and job_count(failures.blocks) < described:  # They are the nodes of one job.
        procs = list(range(described))
        edits = dict.fromkeys(procs, edits.get(0, {}))
    for block in failures.blocks:
        ends = (bisect_left(procs, end) for end in (first, first + block["count"]))
        if chosen := procs[slice(*ends)]:
            new = _part(block, first, chosen, changed)
            _apply_edits(new, [edits.get(proc, {}) for proc in chosen], changed)
            new["shared"] |= {name: text for name, text in changes.items() if text is not None}
            new["columns"]["RerunOfProc"] = [str(one) for one in chosen]
            blocks.append(new)
        first += block["count"]
    return blocks


def restore_secrets(cluster: int, blocks: list[api.Block], *, may_differ: bool) -> None:
    """Take the secrets that history has not kept from the shell.

    What was taken for a secret may decide the results, so it must have its old value unless it
    `may_differ`. One that the shell lacks is then left out.
    """
    markers: dict[str, str] = {}
    different: set[str] = set()

    def from_shell(name: str, value: str) -> str | None:
        if not secrets.is_marker(value):
            return value
        plain = name.removeprefix(ENCODED)
        if value == secrets.NOT_KEPT_VARYING or markers.setdefault(name, value) != value:
            cause = f"history has not kept the secret {plain}, which differed among the jobs"
            raise KunturError(cause, f"submit the failed jobs of cluster {cluster} again")
        new_name, new = encoded(plain, os.environ[plain]) if plain in os.environ else (name, None)
        if new_name != name:
            cause = f"the secret {plain} has gained or lost a line break since cluster {cluster}"
            raise KunturError(cause, "give it the value that it had, or submit the jobs again")
        if new is None or secrets.marker(name, new) != value:
            different.add(plain)
        return new

    for block in blocks:
        secrets.change_block(block, from_shell)
    if different and not may_differ:
        names = ", ".join(sorted(different))
        cause = f"this shell lacks cluster {cluster}'s secret value of {names}"
        fix = f"set {names} in this shell as before, or add --new-secrets to use what it has now"
        raise KunturError(cause, fix)


def _apply_edits(block: api.Block, edits: list[api.Attributes], without: set[str]) -> None:
    shared, columns = block["shared"], block["columns"]
    edited = {name.lower(): name for own in edits for name in own}
    spellings = edited | {name.lower(): name for name in (*shared, *columns)}
    edits = [{name.lower(): text for name, text in own.items()} for own in edits]
    for key in edited.keys() - without:
        name = spellings[key]
        before = columns.pop(name, [shared.pop(name, None)] * len(edits))
        cells = [own.get(key, old) for own, old in zip(edits, before, strict=True)]
        if len(set(cells)) == 1 and cells[0]:
            shared[name] = cells[0]
        else:
            columns[name] = cells


def _part(block: api.Block, first: int, procs: list[int], without: set[str]) -> api.Block:
    """Copy the given procs out of a block, and leave out the attributes in `without`.

    A value that contains the job's proc keeps the old number, so that the new job has the same
    files and arguments.
    """
    columns: dict[str, list[str | None]] = {
        **{name: [str(n).join(parts) for n in procs] for name, parts in block["numbered"].items()},
        **{name: [cells[n - first] for n in procs] for name, cells in block["columns"].items()},
    }
    return api.Block(
        count=len(procs),
        shared={
            name: text for name, text in block["shared"].items() if name.lower() not in without
        },
        numbered={},
        columns={name: cells for name, cells in columns.items() if name.lower() not in without},
    )
