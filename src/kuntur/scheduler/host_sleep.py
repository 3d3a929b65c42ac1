"""Keeps the runs on the manager's own machine when that machine has slept past their lease."""

from kuntur.scheduler import agents
from kuntur.scheduler.state.state import State

RENEWAL_SECONDS = 12  # Longer than a runner waits after waking: see `agent/sleep.py`.


class HostSleep:
    """Extends the expired lease of the manager's own machine, so that its agent can renew it.

    The manager cannot tell a silent agent from one that has just woken up together with it.
    """

    def __init__(self) -> None:
        self._extended_from: float | None = None  # `Machine.heard`, as it was left here.

    def extend_own_lease(self, state: State) -> None:
        machine = state.machines.get(state.settings.host)
        if not machine or not machine.runs or state.now < state.next_lease_check:
            return
        overdue = state.now - agents.lease_end(state, machine)
        # A check that comes much later than the end of the wait follows another sleep.
        has_waited = machine.heard == self._extended_from and overdue <= RENEWAL_SECONDS
        if overdue >= 0 and not has_waited:
            self._extended_from = machine.heard = machine.heard + overdue + RENEWAL_SECONDS
