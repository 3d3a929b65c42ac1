"""A grid job's run, in the steps of agent/grid/run.py, and the service that it calls."""

import msgspec
from msgspec.structs import replace

from kuntur.classad import load
from kuntur.model import grid
from kuntur.model.runs import Ended, GridStatus, Usage

REPEAT_SECONDS = 10


class RemoteJob:
    def __init__(self, job):
        self.job = job
        self.has_started = False
        self.outcome = None


class Service:
    def __init__(self):
        self.is_down = False
        self.jobs = {}  # By attempt, until they are cleared away.
        self.submitted = []  # The job and the attempt of each.


class Watcher:
    def __init__(self, run):
        self.run, self.worker, self.ad = run, run.worker, dict(run.ad)
        self.service = run.worker.world.service
        self.attempt = int(self.ad.get(grid.ATTEMPT, run.id))
        self.told = GridStatus()

    def steps(self):
        """It yields wherever the real one may be stopped."""
        if grid.ATTEMPT not in self.ad:
            yield from self._reach()
            yield from self._have_noted(GridStatus(begins=True), grid.ATTEMPT)
        if self.ad[grid.CANCELS] == "true":
            outcome = Ended(Usage())
        elif grid.OUTCOME in self.ad:
            outcome = msgspec.json.decode(load(self.ad[grid.OUTCOME]), type=Ended)
        else:
            outcome = yield from self._follow()
            yield from self._have_noted(replace(self.told, outcome=outcome), grid.OUTCOME)
        yield from self._reach()
        self.service.jobs.pop(self.attempt, None)
        yield
        self.worker.end(self.run, exit=outcome.exit, fault=outcome.fault)

    def _follow(self):
        while True:
            yield from self._reach()
            if remote := self.service.jobs.get(self.attempt):
                status, began = "RUNNING" if remote.has_started else "PENDING", remote.has_started
                self._report(id=f"batch slurm {self.attempt}", status=status, has_started=began)
                if remote.outcome:
                    return remote.outcome
            else:
                self.service.jobs[self.attempt] = RemoteJob(self.run.job)
                self.service.submitted.append((self.run.job, self.attempt))
            yield

    def _reach(self):
        while self.service.is_down:
            self._report(error="It does not answer.")
            yield
        self._report(error="")

    def _report(self, **changes):
        if (news := replace(self.told, **changes)) != self.told:
            self.told = news
            self.worker.report(self.run, news)

    def _have_noted(self, news, attribute):
        due = 0
        while attribute not in self.run.edited:
            if self.worker.world.now >= due:
                self.worker.report(self.run, news)
                due = self.worker.world.now + REPEAT_SECONDS
            yield
