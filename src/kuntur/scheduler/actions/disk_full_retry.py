"""Decides when to retry a job that was held because a disk was full."""

from kuntur.classad.lookup import number
from kuntur.model.codes import DISK_FULL_ERRORS, NOT_BEGUN, Hold, Status
from kuntur.model.records import Publishing, Undelivered
from kuntur.scheduler.jobs.job import Job

FIRST_RETRY_SECONDS = 2
LAST_DELIVERY_SECONDS = 300
SHARE_OF_THE_WAIT = 0.25  # Of the time that it has been held, between two tries.
MAX_DOUBLINGS = 20


def _is_held_for_full_disk(job: Job, *codes: Hold) -> bool:
    is_full = job.status == Status.HELD and job.lookup("holdreasonsubcode") in DISK_FULL_ERRORS
    return is_full and job.lookup("holdreasoncode") in codes


def is_redelivering(job: Job) -> bool:
    """Whether the delivery of a held job's outputs is being retried.

    The job stays held meanwhile, so that repeated failures do not fill its event log.
    """
    run = job.run
    is_under_way = run is not None and isinstance(run.result, Publishing) and not run.stop
    return is_under_way and _is_held_for_full_disk(job, Hold.TRANSFER_OUTPUT_ERROR)


def pause(job: Job) -> tuple[float, float] | None:
    """Return the start and the length of the wait for the next retry, or None if there is none."""
    if not _is_held_for_full_disk(job, *([Hold.TRANSFER_OUTPUT_ERROR] if job.run else NOT_BEGUN)):
        return None
    held = number(job, "enteredcurrentstatus") or 0
    if not job.run:  # Its inputs may never fit, and each try moves them again.
        return held, FIRST_RETRY_SECONDS * 2 ** min(number(job, "numholds") or 0, MAX_DOUBLINGS)
    if not isinstance(result := job.run.result, Undelivered):
        return None
    tried = result.since or held
    seconds = (tried - held) * SHARE_OF_THE_WAIT
    return tried, min(max(seconds, FIRST_RETRY_SECONDS), LAST_DELIVERY_SECONDS)
