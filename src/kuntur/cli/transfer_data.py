"""condor_transfer_data, and the first half of its work: condor_submit -spool."""

import sys
import time
from collections.abc import Iterator

from kuntur.classad import Ad
from kuntur.cli.connect import POOL_OPTIONS, connect
from kuntur.cli.options import Command, Option
from kuntur.cli.output import not_built
from kuntur.cli.selection import CONSTRAINT
from kuntur.cli.targets import Target, complain, targets
from kuntur.client.pool import Pool, UnreachableError
from kuntur.errors import KunturError
from kuntur.model import api
from kuntur.model.codes import Status
from kuntur.transfer import inputs
from kuntur.transfer.client import Cancellation, Client
from kuntur.transfer.rules import SPOOLED, Rules
from kuntur.transfer.streams import Stream

PATIENCE_SECONDS = 20
KEPT_SECONDS = 10 * 86400
# What -spool puts before the submit file's first line. Results that nobody fetched never expire.
SPOOL_LINES = (
    f"MY.{SPOOLED} = $(SUBMIT_TIME)",
    "leave_in_queue = JobStatus == 4 && "
    f"(StageOutFinish =?= undefined || time() - CompletionDate < {KEPT_SECONDS})",
)

COMMAND = Command(
    "condor_transfer_data [CLUSTER | CLUSTER.PROC | USER]... [options]",
    "Fetch the outputs of jobs that were submitted with -spool.",
    (
        CONSTRAINT,
        Option("all", "", "All of your jobs.", aliases=("a",)),
        *POOL_OPTIONS,
        *not_built("addr version"),
    ),
)


def main(argv: list[str]) -> int:
    arguments = COMMAND.parse(argv)
    chosen, pool = targets(arguments, arguments.words), connect(arguments)
    print("Fetching data files...", flush=True)
    outcomes = [_fetch(pool, target, everything=arguments.has("all")) for target in chosen]
    return 0 if all(outcomes) else 1


def _fetch(pool: Pool, target: Target, *, everything: bool) -> bool:
    columns = ["ClusterId", "ProcId", "JobStatus", SPOOLED]
    select: api.Selection = {**target.selection, "mine": True}
    rows = list(pool.rows(api.Query(source="queue", select=select, columns=columns)))
    if not everything and not rows:
        complain(target, "fetch", api.Acted(matched=0, done=0, refusal=None))
        return False
    jobs = {f"{cluster}.{proc}": status for cluster, proc, status, spooled in rows if spooled}
    if rows and not jobs:
        print(f"WARNING: {target.name}: not spooled, so nothing waits here", file=sys.stderr)
    fetched, errors = [], []
    for job, status in jobs.items():
        try:
            _courier(pool).retrieve(job)
        except KunturError as error:
            errors.append(KunturError(f"job {job}: {error.cause}", "mend that, and fetch again"))
        else:
            fetched += [job] if status == Status.COMPLETED else []
    if unfinished := [job for job, status in jobs.items() if status != Status.COMPLETED]:
        cause = f"{len(unfinished)} job(s) have not finished, among them {unfinished[0]}"
        errors.append(KunturError(cause, "what they have sent so far is here; fetch again later"))
    if fetched:
        stamp = {"StageOutFinish": str(int(time.time()))}
        pool.act(api.Act(action="edit", select={"ids": fetched}, attributes=stamp))
    for failure in errors:
        print(f"ERROR: {failure}", file=sys.stderr)
    return not errors


def submit_spooled(pool: Pool, clusters: list[api.NewCluster]) -> list[str]:
    """Have the inputs copied, and then queue the jobs. Returns the pool's warnings."""
    courier = _courier(pool)
    try:
        for cluster in clusters:
            courier.keep_inputs(cluster["id"], list(dict.fromkeys(_input_paths(cluster))))
        return pool.submit(clusters)
    except UnreachableError:
        raise  # The jobs may have been queued.
    except KunturError:
        for cluster in clusters:
            courier.keep_inputs(cluster["id"], [])
        raise


def _courier(pool: Pool) -> Client:
    return Client(pool.home, Cancellation(), PATIENCE_SECONDS)


def _input_paths(cluster: api.NewCluster) -> Iterator[str]:
    """A name with $$( in it is known only once the job is matched."""
    proc = 0
    for block in cluster["blocks"]:
        for index in range(block["count"]):
            own = {name: str(proc).join(pieces) for name, pieces in block["numbered"].items()}
            own |= {
                name: text for name, texts in block["columns"].items() if (text := texts[index])
            }
            rules = Rules(Ad.from_texts(block["shared"] | own), Ad())
            paths, _ = inputs.sources(rules, Stream(rules, "In", "/", ""))
            yield from (path for path, _ in paths if "$$(" not in path)
            proc += 1
