"""Drain, vacate, off, on and restart, for the machines that a request selects."""

from collections.abc import Callable

from kuntur.classad import Ad, evaluate, is_true, parse_typed
from kuntur.errors import KunturError, did_you_mean
from kuntur.model import api
from kuntur.model.identity import Caller
from kuntur.model.records import slot_name
from kuntur.model.runs import Restart
from kuntur.scheduler.actions import job_actions
from kuntur.scheduler.fleet import black_holes, drain, power
from kuntur.scheduler.machines.machine import Machine
from kuntur.scheduler.machines.slot_ads import listing
from kuntur.scheduler.selection import check_constraint
from kuntur.scheduler.state.state import State

MAX_REASON_LETTERS = 200

Chosen = dict[str, set[str] | None]
"""By machine, the names of the slots that were chosen, or None for all."""


def manage(state: State, chosen: Chosen, caller: Caller, request: api.Manage) -> None:
    """Apply an action to the chosen machines. All are checked before any is changed."""
    for name in chosen:
        _check(state, name, request)
    for name, slots in chosen.items():
        ACTIONS[request["action"]](state, name, slots, caller, request)


def _rank(caller: Caller) -> int:
    if caller.is_admin:
        return drain.ADMINISTRATOR
    return drain.HOST_ROOT if caller.keeps_host else drain.USER


def outranked(
    state: State, chosen: Chosen, caller: Caller, request: api.Manage
) -> KunturError | None:
    """Return a refusal if the request would cancel or replace the drain of a higher rank."""
    action = request["action"]
    if action == "vacate" or (action == "restart" and "pace" not in request):
        return None
    for name in chosen:
        if (before := drain.find(state, name)) and before.rank > _rank(caller):
            what = "turned off" if before.then == "off" else "drained"
            who = "an administrator" + (" or root there" if before.rank == drain.HOST_ROOT else "")
            cause = f"{name} was {what} by {before.by}, and only {who} may change that"
            return KunturError(cause, "have a user in POOL_ADMINISTRATORS do it on the head")
    return None


def choose(state: State, request: api.Manage, here: str, among: list[str] | None = None) -> Chosen:
    """Return the machines and slots that a request selects. The default is the host `here`.
    `among` replaces the machines that the scheduler knows."""
    known = [name for name, machine in state.machines.items() if machine.partitions]
    known += [name for name in state.kv_table[drain.DRAIN] if name not in known]
    known = among or known
    words, constraint = request.get("names", []), request.get("constraint")
    if constraint is not None:
        check_constraint(constraint)
    if "names" in request and not (words or request.get("all")):
        raise KunturError("no machines are named: `names` is empty", "name at least one")
    if words and request.get("all"):
        raise KunturError("`all` cannot go with the names of machines", "leave it out")
    chosen: Chosen = {}
    if request.get("all") or (constraint and not words):
        chosen = dict.fromkeys(known)
    for word in words or ([] if request.get("all") or constraint else [here]):
        slot, _, host = word.lower().rpartition("@")
        name = _machine(host, word, known)
        slots = chosen.get(name, set())
        chosen[name] = slots | {f"{slot}@{name}"} if slot and slots is not None else None
    if not constraint:
        return chosen
    narrowed = {
        name: _matching_slots(state, name, slots, constraint) for name, slots in chosen.items()
    }
    return {name: slots for name, slots in narrowed.items() if slots}


def _machine(host: str, word: str, known: list[str]) -> str:
    """Return the full name of a known machine, which may be given without its domain."""
    found = [name for name in known if name.lower() == host]
    found = found or [name for name in known if name.lower().partition(".")[0] == host]
    if len(found) > 1:
        raise KunturError(f"{word!r} may be {' or '.join(found)}", "give its full name")
    if not found:
        guess = did_you_mean(host, [*known, *(name.partition(".")[0] for name in known)])
        fix = f"did you mean {guess}?" if guess else "condor_status lists them"
        raise KunturError(f"there is no slot or machine {word!r}", fix)
    return found[0]


def _ads(state: State, name: str) -> list[Ad]:
    machine = state.machines.get(name)
    return list(map(Ad.from_texts, listing(machine, ""))) if machine and machine.partitions else []


def _matching_slots(state: State, name: str, slots: set[str] | None, constraint: str) -> set[str]:
    """Return the names of the machine's selected slots that match the constraint."""
    test = parse_typed(constraint)
    found = {ad.string("Name") for ad in _ads(state, name) if is_true(evaluate(test, ad))}
    return found if slots is None else found & slots


def _check(state: State, name: str, request: api.Manage) -> None:
    action, machine = request["action"], state.machines.get(name)
    if len(request.get("reason", "")) > MAX_REASON_LETTERS:
        raise KunturError(f"the reason is longer than {MAX_REASON_LETTERS} letters", "shorten it")
    before = drain.find(state, name)
    drains = action in ("drain", "cancel") or (action == "restart" and "pace" in request)
    if before and before.then == "off" and drains:
        raise KunturError(f"{name} is turned off", f"run `condor_on {name}` first")
    if action == "restart" and not (machine and machine.usable):
        fix = f"run `kuntur up` on it or, if it is asleep, `condor_on {name}`"
        raise KunturError(f"{name} is not connected", fix)
    if check := request.get("check"):
        for ad in _ads(state, name):
            if not is_true(evaluate(parse_typed(check), ad, now=state.now)):
                cause = f"{check} is not true of {ad.string('Name')}, so nothing was drained"
                raise KunturError(cause, "try again later, or leave out -check")


def _drain(state: State, name: str, _: object, by: Caller, request: api.Manage) -> None:
    action, reason = request["action"], " ".join(request.get("reason", "").split())
    then = action if action in ("off", "restart") else request.get("then", "stay")
    order = drain.Drain(
        state.now, by.name, reason, request.get("pace", "graceful"), then, _rank(by)
    )
    if machine := state.machines.get(name):
        if action == "off":
            power.forget(state, machine)
        drain.drain(state, machine, order)


def _cancel(state: State, name: str, _: object, by: Caller, request: api.Manage) -> None:
    drain.resume(state, name)


def _on(state: State, name: str, _: object, by: Caller, request: api.Manage) -> None:
    drain.resume(state, name)
    black_holes.end(state, name)
    if machine := state.machines.get(name):
        power.wake(state, machine, f"for {by}")


def _restart(state: State, name: str, _: object, by: Caller, request: api.Manage) -> None:
    if "pace" in request:
        _drain(state, name, _, by, request)
    else:
        state.order_machine(name, Restart())


def _vacate(
    state: State, name: str, slots: set[str] | None, by: Caller, request: api.Manage
) -> None:
    """Vacate the selected slots. A partitionable slot's name includes its dynamic slots.

    A constraint selects only the slots that match it.
    """
    machine: Machine | None = state.machines.get(name)
    grace = 0 if request.get("pace") == "fast" else None
    for job in drain.occupants(machine) if machine else ():
        assert job.run
        claim = job.run.claim
        parent = "" if "constraint" in request else f"slot{claim.partition}@{name}"
        if slots is None or slots & {slot_name(claim), parent}:
            job_actions.vacate(state, job, f"via condor_vacate (by user {by})", grace)


ACTIONS: dict[str, Callable[[State, str, set[str] | None, Caller, api.Manage], None]] = {
    "drain": _drain,
    "cancel": _cancel,
    "vacate": _vacate,
    "off": _drain,
    "on": _on,
    "restart": _restart,
}
