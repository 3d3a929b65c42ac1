"""Gathers the jobs' reports of their usage, so that in a large pool many share one commit."""

import asyncio

from kuntur.manager.engine.engine import Engine
from kuntur.model.runs import Measured
from kuntur.scheduler.core import FromMachine

FEW_RUNS = 500  # Their reports are taken at once.
GATHER_SECONDS = 0.2


class UsageReports:
    """Keeps the latest usage report of each run briefly, and then passes all on together."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._latest: dict[tuple[str, int], Measured] = {}

    def take(self, name: str, report: Measured) -> None:
        if not self._latest:
            if len(self._engine.scheduler.state.runs) <= FEW_RUNS:
                self._engine.handle(FromMachine(name, report))
                return
            asyncio.get_running_loop().call_later(GATHER_SECONDS, self._flush)
        self._latest[name, report.run] = report

    def _flush(self) -> None:
        reports, self._latest = self._latest, {}
        machines = self._engine.scheduler.state.machines
        for (name, run), report in reports.items():
            if name in machines and run in machines[name].runs:  # It may have ended meanwhile.
                self._engine.handle(FromMachine(name, report))
