"""Power management: sleeping machines stay listed, and are woken by wake-on-LAN when needed."""

import math
from datetime import datetime

from msgspec import Struct

from kuntur.classad import quote
from kuntur.classad.lookup import number, string
from kuntur.model import crontab
from kuntur.model.runs import Advertise, SendWakeUp, Sleep
from kuntur.scheduler.fleet import demand
from kuntur.scheduler.machines.machine import Closed, Machine
from kuntur.scheduler.state.fleet import Waking
from kuntur.scheduler.state.state import State

ASLEEP, ENERGY = "asleep", "energy"  # Kinds in the key-value table.
CHECK_SECONDS = 1, 5  # The least and the most between two checks, while jobs wait.
PACKET_SECONDS = 15  # Between two magic packets, each from the next neighbour.
DEFAULT_TIMEOUT_SECONDS = 180
SETTLE_SECONDS = 120  # A machine that has just woken may be too busy to take jobs at once.
RETRY_SECONDS = 3600
MAX_SCHEDULE_LINES = 100
CLOCKS = {"clockmin", "clockday"}
JOULES_PER_KWH = 3.6e6


class Sleeper(Struct):
    """The stored record of a sleeping machine, with its last advertisement."""

    since: float
    advert: Advertise
    failure: str = ""
    failed_at: float = 0


class Saving(Struct):
    """The stored totals of one machine's past sleeps."""

    sleeps: int = 0
    seconds: float = 0
    kwh: float = 0


def find(state: State, name: str) -> Sleeper | None:
    return state.kv_table.find(ASLEEP, name, Sleeper)


def restore_all(state: State) -> None:
    for name in state.kv_table[ASLEEP]:
        sleeper, machine = find(state, name), state.machine(name)
        assert sleeper
        machine.describe(sleeper.advert)
        _mark_asleep(state, machine, sleeper)


def on_sleep_request(state: State, machine: Machine) -> None:
    """Grant a machine's request to sleep, unless it has a reason to stay awake."""
    if not machine.usable:
        return
    machine.stays_awake = _why_stay_awake(state, machine)
    if machine.stays_awake:
        return
    sleeper = Sleeper(state.now, machine.advert())
    state.kv_table.put(ASLEEP, machine.name, sleeper)
    _mark_asleep(state, machine, sleeper)
    state.orders.append((machine.name, Sleep()))


def _why_stay_awake(state: State, machine: Machine) -> str:
    if machine.runs:
        return "it runs jobs"
    if machine.name == state.settings.host and len(state.machines) > 1:
        return "it is the manager's host"
    hosts = (string(one.templates[0], "kuntursubmithost") for one in state.clusters.values())
    if machine.name in hosts:
        return "jobs in the queue were submitted on it"
    if not machine.closed_reasons and demand.wanted(state, [], [machine]):
        return "waiting jobs are about to use it"
    if len(state.machines) == 1:
        return ""
    if _needs_wake_on_lan(machine) and not (_subnet(machine) and _address(machine)):
        return "it found no network card for wake-on-LAN; set WAKE_INTERFACE"
    near = [one for one in state.machines.values() if _subnet(one) == _subnet(machine) != ""]
    sleepers = [one for one in near if one is machine or Closed.ASLEEP in one.closed_reasons]
    if not _neighbours(state, machine) and any(map(_needs_wake_on_lan, sleepers)):
        return f"no other machine is awake on {_subnet(machine)} to send wake-on-LAN"
    return ""


def _subnet(machine: Machine) -> str:
    return string(machine.ad, "subnet")


def _address(machine: Machine) -> str:
    return string(machine.ad, "hardwareaddress")


def _needs_wake_on_lan(machine: Machine) -> bool:
    return machine.ad.boolean("WakeOnDemand") or bool(machine.ad.string("WakeSchedule"))


def _neighbours(state: State, machine: Machine) -> list[str]:
    subnet, others = _subnet(machine), (m for m in state.machines.values() if m is not machine)
    return [one.name for one in others if subnet and one.usable and _subnet(one) == subnet]


def _mark_asleep(state: State, machine: Machine, sleeper: Sleeper) -> None:
    """Close a sleeping machine to jobs, mark its ads offline, and schedule its next wake-up."""
    waking, ad_overrides = state.fleet.waking.get(machine.name), {"Offline": "true"}
    if waking:
        activity, words = "Waking", f"is being woken {waking.why}"
    elif sleeper.failure:
        activity, words = "Failed", f"failed to wake: {sleeper.failure}"
        ad_overrides["WakeFailure"] = quote(sleeper.failure)
    else:
        activity, words = "Idle", "is asleep"
    ad_overrides |= {
        "State": '"Asleep"',
        "Activity": quote(activity),
        "EnteredCurrentState": str(int(sleeper.since)),
        "EnteredCurrentActivity": str(int(waking.since if waking else sleeper.since)),
    }
    state.fleet.alarms[machine.name] = _next_alarm(machine, max(sleeper.since, sleeper.failed_at))
    state.fleet.woken.pop(machine.name, None)
    state.close_machine(machine, Closed.ASLEEP, words, ad_overrides)


def _next_alarm(machine: Machine, after: float) -> float:
    lines = machine.ad.string("WakeSchedule").split(";")[:MAX_SCHEDULE_LINES]
    return min(crontab.next_time(line.strip(), after) or math.inf for line in lines)


def on_advert(state: State, machine: Machine, advert: Advertise) -> None:
    """Mark a machine as awake when its agent connects, unless it is still going to sleep."""
    if Closed.ASLEEP in machine.closed_reasons and not advert.is_falling_asleep:
        if machine.name in state.fleet.waking:
            state.fleet.woken[machine.name] = state.now + SETTLE_SECONDS
        if advert.sleep_failed:
            state.kv_table.delete(ASLEEP, machine.name)  # So that this sleep is not counted.
        forget(state, machine)


def forget(state: State, machine: Machine) -> None:
    """End a machine's sleep, and add it to the energy totals."""
    if Closed.ASLEEP in machine.closed_reasons:
        state.kv_table.put(ENERGY, machine.name, saving(state, machine.name))
        state.kv_table.delete(ASLEEP, machine.name)
        state.fleet.alarms.pop(machine.name, None)
        state.fleet.waking.pop(machine.name, None)
        state.next_lease_check = state.now
        state.reopen_machine(machine, Closed.ASLEEP)


def saving(state: State, name: str) -> Saving:
    """Return a machine's totals, including its present sleep.

    A sleep from which it failed to wake is left out, since the machine may be broken or gone.
    """
    total = state.kv_table.find(ENERGY, name, Saving) or Saving()
    if (sleeper := find(state, name)) and not sleeper.failure:
        ad = state.machines[name].ad
        watts = max((number(ad, "idlewatts") or 0) - (number(ad, "asleepwatts") or 0), 0)
        seconds = max(state.now - sleeper.since, 0)
        total.sleeps += 1
        total.seconds += seconds
        total.kwh += watts * seconds / JOULES_PER_KWH
    return total


def wake(state: State, machine: Machine, why: str) -> None:
    sleeper = find(state, machine.name)
    if sleeper and machine.name not in state.fleet.waking:
        state.fleet.waking[machine.name] = Waking(state.now, why)
        _mark_asleep(state, machine, sleeper)
        _send_wake_up(state, machine)


def _send_wake_up(state: State, machine: Machine) -> None:
    """Send another wake-on-LAN packet if one is due, or give up after the timeout."""
    waking = state.fleet.waking[machine.name]
    timeout = number(machine.ad, "waketimeout") or DEFAULT_TIMEOUT_SECONDS
    if state.now >= waking.since + timeout:
        _give_up(state, machine, waking, timeout)
    elif state.now >= waking.since + waking.calls * PACKET_SECONDS:
        if neighbours := _neighbours(state, machine):
            waking.caller = neighbours[waking.calls % len(neighbours)]
            state.orders.append((waking.caller, SendWakeUp(_address(machine))))
        waking.calls += 1


def _give_up(state: State, machine: Machine, waking: Waking, timeout: float) -> None:
    sleeper = find(state, machine.name)
    assert sleeper
    state.kv_table.put(ENERGY, machine.name, saving(state, machine.name))
    del state.fleet.waking[machine.name]
    sleeper.failed_at = state.now
    sleeper.failure = (
        f"{waking.caller} called {_address(machine)} for {timeout:g} s, with no answer; "
        "see that it is plugged in, and that wake-on-LAN is on in its firmware and its card"
        if waking.caller
        else f"no machine was awake on its subnet {_subnet(machine)} to send wake-on-LAN"
    )
    state.kv_table.put(ASLEEP, machine.name, sleeper)
    state.fleet.warnings.append(f"{machine.name} failed to wake: {sleeper.failure}")
    _mark_asleep(state, machine, sleeper)


def update(state: State) -> None:
    """Wake the machines that their schedule or idle jobs need, and repeat unanswered packets."""
    fleet, least, most = state.fleet, *CHECK_SECONDS
    if not fleet.alarms:
        return
    if state.now < fleet.last_sleep_check + least:
        fleet.update_by(fleet.last_sleep_check + least)
        return
    fleet.last_sleep_check = state.now
    for name in list(fleet.waking):
        _send_wake_up(state, state.machines[name])
    for name in [name for name, at in fleet.alarms.items() if at <= state.now]:
        wake(state, state.machines[name], "on its schedule")
    if state.matchmaker.autoclusters and not state.matchmaker.is_behind:
        _wake_for_jobs(state)
    alarms = (at for name, at in fleet.alarms.items() if name not in fleet.waking)
    fleet.update_by(min(alarms, default=math.inf))
    if fleet.waking or state.matchmaker.autoclusters:
        fleet.update_by(state.now + most)


def _wake_for_jobs(state: State) -> None:
    fleet = state.fleet
    fleet.woken = {n: t for n, t in fleet.woken.items() if t > state.now and n in state.machines}
    coming = [state.machines[name] for name in (*fleet.woken, *fleet.waking)]
    failed = {name: body["failed_at"] for name, body in state.kv_table[ASLEEP].items()}
    spare = [
        machine
        for name in sorted(failed, key=failed.__getitem__)
        if name not in fleet.waking
        and (not failed[name] or failed[name] + RETRY_SECONDS <= state.now)
        if (machine := state.machines[name]).ad.boolean("WakeOnDemand")
    ]
    for machine in spare if state.matchmaker.summary.read & CLOCKS else ():
        _set_clock(machine, state.now)
    willing = [
        [one for one in some if one.closed_reasons.keys() <= {Closed.ASLEEP}]
        for some in (coming, spare)
    ]
    for machine in demand.wanted(state, *willing):
        wake(state, machine, "for waiting jobs")


def _set_clock(machine: Machine, now: float) -> None:
    """Update ClockMin and ClockDay for a sleeping machine, since its START may read them."""
    time = datetime.fromtimestamp(now)
    clock = {"ClockMin": str(time.hour * 60 + time.minute), "ClockDay": str(time.isoweekday() % 7)}
    if not clock.items() <= machine.texts.items():
        machine.update(clock)
