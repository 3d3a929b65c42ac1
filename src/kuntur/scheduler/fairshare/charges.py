"""Divides the time of runs among calendar days, for the accounting report."""

from datetime import date, datetime, time, timedelta

from kuntur.classad.lookup import string
from kuntur.model.accounting import Charge, Key, day_number
from kuntur.model.records import Run
from kuntur.scheduler.fairshare.groups import Groups
from kuntur.scheduler.jobs.job import Job

MAX_GROUP_LETTERS = 200
LONGEST_RUN_SECONDS = 3650 * 86400  # A bound on the work, should a clock have been very wrong.


class Charges(dict[Key, Charge]):
    """Usage by day, user and group. Days are those of the manager's time zone."""

    def add(self, groups: Groups, job: Job, run: Run, end: float, kept: float) -> Charge | None:
        """Charge a run up to `end`, and count its time after `kept` as wasted.

        Returns the charge for the last day, or None for a run that takes no slot.
        """
        if run.claim.universe and not run.gang:
            return None
        claims = [part.claim for part in run.gang.runs] if run.gang else [run.claim]
        cores = 1000 * sum(claim.amounts.get("cpus", 0) for claim in claims)
        gpus = 1000 * sum(claim.amounts.get("gpus", 0) for claim in claims)
        group = groups.leaf_of(claims[0].account)
        is_configured = group is not groups.leaves[""]
        name = group.name if is_configured else string(job, "acctgroup")[:MAX_GROUP_LETTERS]
        start = min(max(run.since, end - LONGEST_RUN_SECONDS), end)
        while True:
            day = date.fromtimestamp(start)
            until = min(end, datetime.combine(day + timedelta(1), time()).timestamp())
            charge = self.setdefault((day_number(day), job.cluster.owner, name), Charge())
            wasted = max(until - max(start, kept), 0)
            charge.cores += round(cores * (until - start))
            charge.gpus += round(gpus * (until - start))
            charge.wasted_cores += round(cores * wasted)
            charge.wasted_gpus += round(gpus * wasted)
            if until >= end or until <= start:
                return charge
            start = until
