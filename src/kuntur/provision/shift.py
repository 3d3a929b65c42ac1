"""When an allocation takes no more jobs, and when it leaves. No I/O."""

from typing import Literal, NamedTuple

from kuntur.model.provisioning import Occupancy
from kuntur.provision.plan import Plan


class Move(NamedTuple):
    kind: Literal["stay", "drain", "leave", "fail"]
    why: str = ""


class Shift:
    def __init__(self, plan: Plan, end: float, now: float) -> None:
        self._plan = plan
        self._end = end
        self._heard = now
        self._last = Occupancy(0, 0, 0)

    def next(self, now: float, seen: Occupancy | None) -> Move:
        """`seen` is None while the manager does not answer."""
        plan, left = self._plan, self._end - now
        if left <= plan.eviction:
            return Move("leave", "its time in Slurm is running out")
        if seen is None:
            # Jobs ride out a cut for as long as their lease.
            patience = max(plan.idle, self._last.lease_seconds if self._last.runs else 0)
            return Move("fail" if now - self._heard > patience else "stay")
        self._heard, self._last = now, seen
        if seen.is_drained:
            return Move("stay") if seen.runs else Move("leave", "it is drained")
        if left <= plan.drain:
            return Move("drain", "its time in Slurm is running out")
        return Move("drain", "it is idle") if seen.idle_seconds >= plan.idle else Move("stay")

    def pause(self, now: float) -> float:
        return max(min(self._plan.interval, self._end - self._plan.eviction - now), 0)
