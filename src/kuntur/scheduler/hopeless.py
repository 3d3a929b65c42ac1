"""Why a job would not start even if the pool were empty."""

from kuntur.scheduler.accounts import account_name
from kuntur.scheduler.fit import Reason
from kuntur.scheduler.jobs import Job
from kuntur.scheduler.state import State


def never_runs(state: State, job: Job) -> Reason | None:
    pool, reason = state.matchmaker, None
    account = pool.accounts.get(account_name(job, state.site.uid_domain), state.now)
    for one in pool.offers.partitions:
        if one.machine.listed:
            fit, reason = pool.placer.fit(job, one.whole)
            limits, weight = fit.claim.limits, fit.claim.weight
            if not (
                reason := reason or pool.allowances.shortage_when_idle(account, limits, weight)
            ):
                return None
    return reason or (lambda: "no machine is connected; `kuntur up` starts this one's agent")
