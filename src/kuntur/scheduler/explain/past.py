"""What has happened to a job before its present state: holds, evictions and moved results."""

from kuntur.classad.lookup import number, string, value, whole_number
from kuntur.model.codes import Hold, Status
from kuntur.model.records import VacateCause
from kuntur.scheduler.explain.wording import span
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.state.state import State

ASKED_FOR = (Hold.USER_REQUEST, Hold.SUBMITTED_ON_HOLD, Hold.SPOOLING_INPUT)


def lines(state: State, job: Job) -> list[str]:
    found = [*_holds(job), *_eviction(state, job), *result_notes(job)]
    if machines := string(job, "kunturfailedon").replace(",", " and "):
        found.append(f"It failed on {machines}, which was suspected, so that was not counted.")
    if names := string(job, "kunturleftbehind"):
        found.append(
            f"These were not transferred, since they are caches, links or software: {names}."
        )
    return found


def result_notes(job: Job) -> list[str]:
    notes = value(job, "kunturresultnotes") or value(job, "dag_resultnotes")
    return [note for note in notes if isinstance(note, str)] if isinstance(notes, list) else []


def was_removed_while_held(job: Job) -> bool:
    """Whether the job was held for a problem, and not on request, when it was removed."""
    is_held = job.status == Status.REMOVED and job.lookup("holdreason") is not None
    return is_held and whole_number(job, "holdreasoncode") not in ASKED_FOR


def split_advice(job: Job, reason: str) -> tuple[str, str]:
    """Split the reason of one of the job's holds into the problem and the fix, if it has one."""
    fix = string(job, "kunturholdfix")
    if not fix or not reason.endswith(fix):
        return reason.rstrip("."), ""
    return reason.removesuffix(fix).rstrip(". "), fix[0].lower() + fix[1:]


def _holds(job: Job) -> list[str]:
    found, present = [], string(job, "holdreason")
    if present and job.status == Status.REMOVED:
        found.append(f"It was held when it was removed: {split_advice(job, present)[0]}.")
    last = string(job, "lastholdreason")
    if last and last != present and whole_number(job, "lastholdreasoncode") not in ASKED_FOR:
        found.append(f"It was held earlier, and released: {split_advice(job, last)[0]}.")
    return found


def _eviction(state: State, job: Job) -> list[str]:
    reason, when = string(job, "vacatereason"), number(job, "lastvacatetime")
    if not reason or when is None:
        return []
    by_command = string(job, "kunturvacatecause") == VacateCause.COMMAND
    if by_command or reason in (string(job, "holdreason"), string(job, "lastholdreason")):
        return []
    count = whole_number(job, "numvacates") or 1
    often = f" That was the last of {count} runs that it had to start over." if count > 1 else ""
    return [f"It was evicted {span(state.now - when)} ago: {reason.rstrip('.')}.{often}"]
