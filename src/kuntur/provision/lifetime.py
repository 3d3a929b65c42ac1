"""Decides when a worker in an allocation drains, and when it leaves the pool. It does no I/O."""

from typing import Literal, NamedTuple

from kuntur.model.provisioning import Occupancy
from kuntur.provision.plan import Plan


class Decision(NamedTuple):
    """What the worker does next, and why."""

    kind: Literal["stay", "drain", "leave", "fail"]
    why: str = ""


class Lifetime:
    """Watches one allocation's time limit, idle time and contact with the manager."""

    def __init__(self, plan: Plan, end: float, now: float) -> None:
        self._plan = plan
        self._end = end
        self._answered_at = now
        self._last = Occupancy(0, 0, 0)

    def next(self, now: float, seen: Occupancy | None) -> Decision:
        """Decide what to do now. `seen` is None while the manager does not answer."""
        plan, left = self._plan, self._end - now
        if left <= plan.eviction:
            return Decision("leave", "its time in Slurm is running out")
        if seen is None:
            # Running jobs survive a lost connection for as long as their lease.
            timeout = max(plan.idle, self._last.lease_seconds if self._last.runs else 0)
            return Decision("fail" if now - self._answered_at > timeout else "stay")
        self._answered_at, self._last = now, seen
        if seen.is_drained:
            return Decision("stay") if seen.runs else Decision("leave", "it is drained")
        if left <= plan.drain:
            return Decision("drain", "its time in Slurm is running out")
        return (
            Decision("drain", "it is idle") if seen.idle_seconds >= plan.idle else Decision("stay")
        )

    def pause(self, now: float) -> float:
        """Return the seconds until the next decision is due."""
        return max(min(self._plan.interval, self._end - self._plan.eviction - now), 0)
