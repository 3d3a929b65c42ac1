"""Tells a job's owner what became of its files, in the event log and in the job's ad."""

from kuntur.classad import Value, load, unparse
from kuntur.classad.lookup import value
from kuntur.model.codes import RESULTS_NOTE, Event
from kuntur.model.runs import Ended
from kuntur.scheduler.actions.user_log import log
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.state.state import State

MAX_NOTES = 6  # The ad keeps the latest.
MAX_NOTE_CHARACTERS = 1000


def on_ended(state: State, job: Job, ended: Ended) -> None:
    if ended.left_behind:
        names = ", ".join(ended.left_behind)
        log(
            state,
            job,
            Event.GENERIC,
            {"Info": f"Not transferred (caches, links, software): {names}"},
        )
    add(state, job, ended.notes)


def add(state: State, job: Job, notes: list[str]) -> None:
    if not (notes := [note[:MAX_NOTE_CHARACTERS] for note in notes[:MAX_NOTES]]):
        return
    for note in notes:
        log(state, job, Event.GENERIC, {"Info": RESULTS_NOTE + note})
    before = value(job, "kunturresultnotes")
    earlier = [one for one in before if isinstance(one, str)] if isinstance(before, list) else []
    kept: list[Value] = [*dict.fromkeys([*earlier, *notes])]
    state.set(job, KunturResultNotes=load(unparse(kept[-MAX_NOTES:])))
