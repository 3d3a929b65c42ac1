"""The usage of the runs that are still going, which the store does not have yet."""

from kuntur.model.accounting import Charge, Key
from kuntur.scheduler.fairshare.charges import Charges
from kuntur.scheduler.state.state import State


def of_running_jobs(state: State) -> dict[Key, Charge]:
    charges, groups = Charges(), state.matchmaker.accounts.groups
    for job in state.runs.values():
        if job.whole is job and (run := job.run) and not (run.result or run.is_prefetched):
            charges.add(groups, job, run, state.now, kept=state.now)
    return charges
