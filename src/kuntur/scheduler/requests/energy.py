"""The energy that sleeping machines have saved."""

from kuntur.model import api
from kuntur.scheduler.fleet import power
from kuntur.scheduler.machines.machine import Closed
from kuntur.scheduler.state.state import State


def savings(state: State, factor: float) -> api.Energy:
    """Return what each machine has saved. `factor` is in kg of CO2 for each kWh."""
    names = {*state.kv_table[power.ENERGY]}
    names |= {name for name, one in state.machines.items() if "IdleWatts" in one.ad}
    return {"co2_kg_per_kwh": factor, "machines": [_row(state, n, factor) for n in sorted(names)]}


def _row(state: State, name: str, factor: float) -> api.Saving:
    saving, machine = power.saving(state, name), state.machines.get(name)
    now, note = "gone", ""
    if machine and Closed.ASLEEP in machine.closed_reasons:
        now = "waking" if name in state.fleet.waking else "asleep"
        if now == "asleep" and (sleeper := power.find(state, name)) and sleeper.failure:
            now, note = "failed", machine.closed_reasons[Closed.ASLEEP]
    elif machine and machine.usable:
        now, note = "awake", machine.partitions[1].ad.string("MachineProblems")
        note = note or (machine.stays_awake and f"stays awake: {machine.stays_awake}")
    return {
        "machine": name,
        "now": now,
        "sleeps": saving.sleeps,
        "hours_asleep": saving.seconds / 3600,
        "kwh": saving.kwh,
        "co2_kg": saving.kwh * factor,
        "note": note,
    }


def saved_kwh(state: State) -> float:
    names = {*state.kv_table[power.ENERGY]}
    names |= {name for name, one in state.machines.items() if Closed.ASLEEP in one.closed_reasons}
    return round(sum(power.saving(state, name).kwh for name in sorted(names)), 6)
