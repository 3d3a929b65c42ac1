"""The operation behind condor_ssh_to_job. The manager only gives both sides a shared key."""

import secrets

from kuntur.classad import evaluate, is_true, unparse
from kuntur.classad.lookup import string
from kuntur.config.settings.hooks import SCHEDD_ENABLE_SSH_TO_JOB
from kuntur.errors import KunturError
from kuntur.manager.engine.engine import Engine
from kuntur.model import api
from kuntur.model.codes import Status
from kuntur.model.identity import Caller
from kuntur.model.runs import AttachRun
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.selection import parse_id


async def attach(engine: Engine, caller: Caller, request: api.Named) -> api.Visit:
    """Tell a running job's machine to accept its owner. An idle job gets an empty key."""
    job = _find(engine, request["name"])
    if job.cluster.owner != caller.name:
        engine.audit.record(caller, "visit", False, job=repr(job))
        cause = f"job {job!r} belongs to {job.cluster.owner}, and you are {caller}"
        raise KunturError(cause, "only a job's owner may look inside it")
    run, host, why = job.run, string(job, "scheddname"), f"`kuntur why {job!r}` says why"
    if job.status == Status.IDLE:
        return {"job": repr(job), "host": host, "slot": "", "key": ""}
    if job.status != Status.RUNNING or not run or run.result:
        state = "ending" if job.status == Status.RUNNING else Status(job.status).name.lower()
        reason = f": {string(job, 'holdreason')}" if job.status == Status.HELD else ""
        raise KunturError(f"job {job!r} is not running: it is {state}{reason}", why)
    if run.gang and (run := run.gang.runs[0]).id not in engine.state.runs:
        raise KunturError(f"node 0 of job {job!r} has ended", why)
    if not engine.state.machines[run.claim.machine].connected:
        raise KunturError(f"{run.claim.machine}, which runs job {job!r}, is not connected", why)
    order = AttachRun(run.id, secrets.token_hex(16), shell_refusal=_shell_refusal(engine, job))
    engine.state.order(run, order)
    return {"job": repr(job), "host": host, "slot": string(job, "remotehost"), "key": order.key}


def _shell_refusal(engine: Engine, job: Job) -> str:
    """Why no shell may be opened. The runner applies it, since only it sees what is asked for."""
    rule = engine.config[SCHEDD_ENABLE_SSH_TO_JOB]
    if is_true(evaluate(rule, job)):
        return ""
    return f"the pool allows no shell in it, since SCHEDD_ENABLE_SSH_TO_JOB = {unparse(rule)}"


def _find(engine: Engine, name: str) -> Job:
    id, proc = parse_id(name)
    jobs = cluster.jobs if (cluster := engine.state.clusters.get(id)) else {}
    if proc is None and len(jobs) > 1:
        raise KunturError(f"cluster {id} has several jobs", f"name one, such as {id}.{min(jobs)}")
    if job := next(iter(jobs.values()), None) if proc is None else jobs.get(proc):
        return job
    raise KunturError(f"job {name} is not in the queue", f"`kuntur why {name}` says how it ended")
