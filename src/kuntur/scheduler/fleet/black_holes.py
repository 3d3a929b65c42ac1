"""Quarantines a black hole: a machine that quickly fails jobs which succeed elsewhere.

`quick_failures.py` decides that a machine is at fault. A quarantine names one job that the machine
failed, its witness. If that job fails on another machine too, the quarantine ends.
"""

import math

from msgspec import Struct

from kuntur.scheduler.machines.machine import Closed, Machine
from kuntur.scheduler.state.fleet import Batch, Failure
from kuntur.scheduler.state.state import State

QUARANTINE = "rest"  # The kind in the key-value table.
MAX_DOUBLINGS = 5


class Quarantine(Struct):
    """A stored quarantine. It is kept past `until`, so that the next one is longer."""

    until: float
    reason: str
    batch: Batch
    witness: str = ""  # With none, this is only a pause, to see how the batch does elsewhere.
    count: int = 0  # Its quarantines since a job last succeeded on it.


def _find(state: State, name: str) -> Quarantine | None:
    return state.kv_table.find(QUARANTINE, name, Quarantine)


def _is_closed(state: State, name: str) -> bool:
    return name in state.machines and Closed.QUARANTINE in state.machines[name].closed_reasons


def is_quarantined(state: State, name: str) -> bool:
    """Whether the machine is in quarantine now. A pause does not count."""
    return _is_closed(state, name) and bool(state.kv_table[QUARANTINE].get(name, {}).get("witness"))


def was_quarantined(state: State, name: str) -> bool:
    """Whether the machine has been quarantined, and no job has succeeded on it since."""
    return bool(state.kv_table[QUARANTINE].get(name, {}).get("count"))


def begin(state: State, failure: Failure, in_a_row: int) -> None:
    """Quarantine the machine of `failure`, for twice as long as the last time."""
    name, job = failure.machine, failure.job
    if is_quarantined(state, name):
        return
    count = before.count if (before := _find(state, name)) else 0
    length = state.settings.quarantine_seconds * 2 ** min(count, MAX_DOUBLINGS)
    why = (
        f"is in quarantine for {length:.0f} s, or until `condor_on {name}`: it quickly failed "
        f"{in_a_row} jobs in a row of a kind that succeeds elsewhere, among them {job!r} "
        f"({failure.words})"
    )
    _close(state, name, Quarantine(state.now + length, why, failure.batch, repr(job), count + 1))
    state.fleet.warnings.append(f"{name} {why}")


def pause(state: State, failure: Failure, seconds: float) -> None:
    """Close the machine of `failure` briefly, so that it does not fail the whole queue."""
    name = failure.machine
    if not _is_closed(state, name):
        count = before.count if (before := _find(state, name)) else 0
        why = f"pauses for {seconds:.0f} s, to see whether its last jobs fail elsewhere too"
        _close(state, name, Quarantine(state.now + seconds, why, failure.batch, "", count))


def on_success(state: State, name: str) -> None:
    """Reset the length of a machine's next quarantine, once a job succeeds on it again."""
    if name in state.kv_table[QUARANTINE] and not _is_closed(state, name):
        state.kv_table.delete(QUARANTINE, name)


def clear_other_machines(state: State, failure: Failure) -> None:
    """End other machines' quarantines and pauses that this failure shows to be the job's fault."""
    for name in [name for name in state.kv_table[QUARANTINE] if name != failure.machine]:
        quarantine = _find(state, name)
        assert quarantine
        if quarantine.witness == repr(failure.job):
            warning = (
                f"{name} is not at fault: {quarantine.witness} failed on {failure.machine} too"
            )
            state.fleet.warnings.append(warning)
            end(state, name)
        elif (
            not quarantine.witness and quarantine.batch == failure.batch and _is_closed(state, name)
        ):
            end(state, name)


def _close(state: State, name: str, quarantine: Quarantine) -> None:
    state.kv_table.put(QUARANTINE, name, quarantine)
    if machine := state.machines.get(name):
        restore(state, machine)


def restore(state: State, machine: Machine) -> None:
    """Close the machine if its stored quarantine is still in force."""
    if (quarantine := _find(state, machine.name)) and quarantine.until > state.now:
        ad_overrides = {"RestingUntil": str(math.ceil(quarantine.until))}
        state.close_machine(machine, Closed.QUARANTINE, quarantine.reason, ad_overrides)
        state.fleet.next_quarantine_check = min(state.fleet.next_quarantine_check, quarantine.until)


def end(state: State, name: str) -> None:
    """End a machine's quarantine, and forget its failures."""
    state.kv_table.delete(QUARANTINE, name)
    state.fleet.streaks.pop(name, None)
    _reopen(state, name)


def _reopen(state: State, name: str) -> None:
    if _is_closed(state, name):
        state.reopen_machine(state.machines[name], Closed.QUARANTINE)
        state.fleet.update_by(state.now)


def update(state: State) -> None:
    """Reopen the machines whose quarantine is over."""
    fleet = state.fleet
    if state.now >= fleet.next_quarantine_check:
        ends = {name: body["until"] for name, body in state.kv_table[QUARANTINE].items()}
        for name in [name for name, until in ends.items() if until <= state.now]:
            _reopen(state, name)
        fleet.next_quarantine_check = min(
            (t for t in ends.values() if t > state.now), default=math.inf
        )
    fleet.update_by(fleet.next_quarantine_check)
