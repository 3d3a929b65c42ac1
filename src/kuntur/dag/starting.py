"""Checks a DAG that a user submits, and queues the job that runs it."""

import os
from collections.abc import Callable

from kuntur.classad import quote
from kuntur.client.pool import Pool
from kuntur.client.submitting import Submitter, queue
from kuntur.config import Config
from kuntur.dag import checks, journal, manager_job, rescue
from kuntur.dag.graph import Dag
from kuntur.dag.request import Request
from kuntur.dag.submitting import defined, read_cluster
from kuntur.errors import KunturError


def prepare(request: Request, warn: Callable[[str], None]) -> tuple[Dag, Config, str]:
    """Read and check a submitted DAG. Returns it, its settings, and its rescue file or ""."""
    dag, config = request.read()
    earlier = rescue.earlier_run(request)
    if earlier and earlier.exit_code == 0 and "update_submit" not in request.flags:
        name = request.files[0]
        fix = f"-force runs all of it again, and `htcondor dag rerun {name} NODE` a part"
        raise KunturError(f"{name} has run already, and succeeded", fix)
    if file := rescue.chosen_file(request, config, earlier):
        rescue.apply(file, dag)
    checks.check(request, dag, config)
    for warning in dag.warnings:
        warn(warning)
    return dag, config, file


def refuse_if_queued(pool: Pool, request: Request) -> None:
    constraint = f"{manager_job.FILE_ATTRIBUTE} =?= {quote(request.path())} && JobStatus != 4"
    query = pool.rows(
        {
            "source": "queue",
            "select": {"constraint": constraint, "mine": True},
            "columns": ["ClusterId"],
        }
    )
    for (job,) in query:
        fix = f"wait until it has left the queue, or remove it with `condor_rm {job}`"
        raise KunturError(f"{request.files[0]} is in the queue already, as job {job}", fix)


def submit(
    pool: Pool, request: Request, dag: Dag, config: Config, warn: Callable[[str], None]
) -> int:
    """Queue the DAG's own job, and return its cluster."""
    submitter = Submitter(lambda: pool, config)
    submitter.refuse_spooling("a DAG")
    refuse_if_queued(pool, request)
    commands, rest = manager_job.describe(request, dag, config)
    name = f"{request.files[0]}.condor.sub"
    context = submitter.context(request.folder)
    new = read_cluster(submitter, context, rest, name, defined(commands, name), is_file=True)
    manager_job.write_submit_file(request, commands, rest)
    for suffix in (".halt", *([journal.SUFFIX] if "force" in request.flags else [])):
        if os.path.lexists(request.path(suffix)):
            os.unlink(request.path(suffix))
    for warning in (*context.warnings, *queue(pool, [new])):
        warn(warning)
    return new["id"]
