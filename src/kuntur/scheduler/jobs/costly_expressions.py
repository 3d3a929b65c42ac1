"""Finds a job's expression that is too costly, before it is evaluated for a whole cluster."""

from kuntur.classad import Expr, evaluate_costed
from kuntur.model.codes import Status
from kuntur.scheduler.jobs.job import Job

SIMPLIFY = "simplify it; in a regular expression, avoid a repeat inside a repeat, as in (a+)+"
MATCHING = ("requirements", "rank")
PERIODIC = ("periodichold", "periodicremove", "periodicrelease")


def with_pattern(job: Job, key: str) -> Expr | None:
    """Return the attribute's expression if it uses a regular expression, or else None."""
    if not isinstance(item := job.lookup(key), Expr):
        return None
    text = item.text.lower()
    return item if "regexp" in text or "replace" in text else None


def culprit(job: Job, now: float) -> str:
    """Return the name of an attribute that exceeds the evaluation budget, or "" if none does.

    Within one step, such a result is reused for the other jobs of the template.
    """
    notes = job.template.notes
    for key in PERIODIC if job.status == Status.HELD else (*MATCHING, *PERIODIC):
        if item := with_pattern(job, key):
            case = now, key, item if key in (job.own or ()) else None
            if notes.get("costly") == case or evaluate_costed(item, job, now)[1]:
                notes["costly"] = case
                return job.template.spellings.get(key, key)
    return ""
