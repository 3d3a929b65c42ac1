"""Estimates which sleeping or provisionable machines the idle jobs would use."""

from collections import defaultdict

from kuntur.scheduler.fairshare.groups import Group
from kuntur.scheduler.machines.machine import Machine, Partition, Slot
from kuntur.scheduler.matching.autoclusters import Autocluster
from kuntur.scheduler.matching.fit import Fit, wanted_limits
from kuntur.scheduler.state.state import State

MAX_FITS = 5000  # In one call. What never fits is remembered, so the next call gets further.


def wanted(state: State, coming: list[Machine], spare: list[Machine]) -> list[Machine]:
    """Return the `spare` machines that get a job once `coming` are full. Limits count."""
    plan, unused = _Plan(state), spare.copy()
    chosen: list[Machine] = []
    for autocluster in state.matchmaker.autoclusters.values():
        if not unused or plan.fits >= MAX_FITS:
            break
        if state.matchmaker.placer.shortage_anywhere(autocluster):
            continue
        left, unused_now = autocluster.size * autocluster.nodes, set(unused)
        for machine in (*coming, *chosen, *unused):
            if not left or plan.fits >= MAX_FITS:
                break
            placed = plan.fill(machine, autocluster, left)
            left -= placed
            if placed and machine in unused_now:
                unused.remove(machine)
                chosen.append(machine)
    return chosen


class _Plan:
    """A simulated placement of idle jobs, which claims nothing."""

    def __init__(self, state: State) -> None:
        self.fits = 0
        self._state = state
        self._slots: dict[Partition, Slot] = {}
        self._limits: dict[str, float] = defaultdict(float)
        self._weights: dict[Group, float] = defaultdict(float)

    def fill(self, machine: Machine, autocluster: Autocluster, most: int) -> int:
        """Place up to `most` jobs of the autocluster on the machine, and return how many fit."""
        placed, state = 0, self._state
        misfits = state.fleet.misfits.setdefault(autocluster, {})
        for one in machine.partitions.values():
            if misfits.get(one.name) == machine.revision or not one.meets_constraint(one.whole):
                continue
            is_empty = one not in self._slots and not one.runs
            while (
                placed < most
                and (fit := self._fit(autocluster, one))
                and self._take(autocluster, fit)
            ):
                placed, is_empty = placed + 1, False
            timed = autocluster.reads_clock or one in state.matchmaker.summary.timed
            if is_empty and placed < most and not timed and not self._fit(autocluster, one):
                misfits[one.name] = machine.revision
        return placed

    def _fit(self, autocluster: Autocluster, partition: Partition) -> Fit | None:
        state, free = self._state, partition.free
        slot = self._slots.get(partition) or Slot(partition, free.amounts, free.devices, ideal=True)
        if slot.amounts.get("cpus", 0) < 1:
            return None
        self.fits += 1
        fit = Fit(autocluster.first(state.clusters), slot, state.now, state.rng)
        return None if fit.refusal() else fit

    def _take(self, autocluster: Autocluster, fit: Fit) -> bool:
        claim, slot, account = fit.claim, fit.slot, autocluster.account
        own = wanted_limits(fit.job, slot, fit.now)
        limits = {name: self._limits[name] + amount for name, amount in own.items()}
        weight = self._weights[account.group] + claim.weight
        if self._state.matchmaker.limits.shortage(account, limits, weight):
            return False
        self._limits |= limits
        self._weights[account.group] += claim.weight if account.caps() else 0
        self._slots[slot.partition] = slot.minus(claim)
        return True
