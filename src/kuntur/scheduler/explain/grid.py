"""Explains what a grid job is waiting for."""

from kuntur.classad.lookup import string
from kuntur.scheduler.explain.wording import Explanation
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.matching.local_jobs import is_to_be_cancelled


def explain(job: Job) -> Explanation:
    resource, id = string(job, "gridresource"), string(job, "gridjobid").rpartition(" ")[2]
    lines, fix = [], "wait"
    if is_to_be_cancelled(job):
        lines.append(f"Its job in {resource} is being cancelled.")
        fix = f"wait; after condor_rm, `condor_rm -forcex {job!r}` forgets it uncancelled"
    elif id:
        status, reason = string(job, "gridjobstatus").lower(), string(job, "gridjobstatusreason")
        lines.append(f"In {resource} it is {id}, and {status}{f' ({reason})' if reason else ''}.")
    else:
        lines.append(f"It is being handed to {resource}.")
    if trouble := string(job, "gridresourceunavailablereason"):
        lines.append(f"That cannot be reached, and is tried again: {trouble.rstrip('.')}.")
    return Explanation("grid", lines, fix)
