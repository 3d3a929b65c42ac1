"""Asks machines, for `condor_reconfig -all`, `condor_config_val -name` and `kuntur doctor -all`."""

import asyncio
import time

from kuntur.config import Config, queue_rules
from kuntur.config.fleet import files, showing
from kuntur.errors import KunturError
from kuntur.manager.engine.engine import Engine
from kuntur.manager.operations import admin, authorization
from kuntur.model import api
from kuntur.model.fleet import Outcome, Survey, Surveyed, refused
from kuntur.model.identity import Caller
from kuntur.scheduler.machines.machine import Closed
from kuntur.scheduler.requests import machines

WAIT_SECONDS = 30
LONGEST_WAIT_SECONDS = 240  # A command gives up after 300.


async def survey(engine: Engine, caller: Caller, request: Survey) -> Surveyed:
    """Put a question to the selected machines, and wait for all of them together."""
    question, seconds = request["question"], request.get("seconds", WAIT_SECONDS)
    is_own = caller.keeps_host and set(request) <= {"question", "seconds"}
    refusal = None if is_own and question == "settings" else authorization.administrator(caller)
    engine.audit.record(caller, "survey", not refusal, request=request)
    if refusal:
        raise refusal
    if not 0 < seconds <= LONGEST_WAIT_SECONDS:
        raise KunturError(f"cannot wait {seconds:g} seconds", f"give 1 to {LONGEST_WAIT_SECONDS}")
    hosts = _hosts(engine)
    names = _chosen(engine, caller, request, hosts)
    outcomes: dict[str, Outcome] = {}
    warnings = (
        await _read_settings(engine, names, hosts, outcomes) if question == "reconfig" else []
    )
    deadline = time.monotonic() + seconds
    outcomes |= await _ask(engine, [one for one in names if one not in outcomes], question, seconds)
    if question == "reconfig":
        await _compare_queue_rules(engine, outcomes, max(round(deadline - time.monotonic()), 1))
    return {"machines": dict(sorted(outcomes.items())), "warnings": warnings}


async def _ask(
    engine: Engine, names: list[str], question: str, seconds: float
) -> dict[str, Outcome]:
    outcomes: dict[str, Outcome] = {}
    asked: dict[str, asyncio.Future[Outcome]] = {}
    try:
        async for name in engine.paced(names):
            if obstacle := _obstacle(engine, name):
                outcomes[name] = obstacle
            else:
                asked[name] = engine.fleet.ask(name, question)
        if asked:
            await asyncio.wait(asked.values(), timeout=seconds)
    finally:
        for waiter in asked.values():
            waiter.cancel()
    late = Outcome(result="no_answer", cause=f"none came within {seconds:g} seconds")
    return outcomes | {
        name: late if one.cancelled() else one.result() for name, one in asked.items()
    }


async def _compare_queue_rules(
    engine: Engine, outcomes: dict[str, Outcome], seconds: float
) -> None:
    """Turn the outcome of a submit host into a refusal, if it has rules that the manager lacks."""
    members = engine.members.all() if engine.members.own else ()
    applied = {name for name, one in outcomes.items() if one["result"] in ("ok", "needs_restart")}
    hosts = applied & {one.name for one in members if one.role == "submit" and not one.revoked}
    for name, answer in (await _ask(engine, sorted(hosts), "settings", seconds)).items():
        if "settings" not in answer:
            outcomes[name] = answer
            continue
        own, managers = answer["settings"], showing.snapshot(engine.config)
        try:
            lines = list(queue_rules.differing(Config.restore(**own), Config.restore(**managers)))
            if lines:
                raise queue_rules.refusal(lines)
        except KunturError as error:
            outcomes[name] = refused(error)


def _hosts(engine: Engine) -> list[str]:
    """The pool's hosts, with those that have not connected since this manager started."""
    if not engine.members.own:
        return list(engine.fleet.agents) or [engine.members.local.name]
    members = (one for one in engine.members.all() if one.role != "user" and not one.revoked)
    return [one.name for one in members if not 0 < one.expires < time.time()]


def _chosen(engine: Engine, caller: Caller, request: Survey, hosts: list[str]) -> list[str]:
    select = api.Manage(action="restart", all=request.get("all", False))
    if "names" in request:
        select["names"] = request["names"]
    if "constraint" in request:
        select["constraint"] = request["constraint"]
    here = caller.peer.name if engine.members.own else hosts[0]
    return list(machines.choose(engine.state, select, here, hosts))


async def _read_settings(
    engine: Engine, names: list[str], hosts: list[str], outcomes: dict[str, Outcome]
) -> list[str]:
    """Read the head's files for the machines, and the manager's own if its host is named. Return
    warnings. If the manager refuses its own, that is its host's outcome."""
    if (head := engine.members.local.name if engine.members.own else hosts[0]) in names:
        try:
            admin.reload(engine)
        except KunturError as error:
            outcomes[head] = refused(error)
    warnings = engine.fleet.read_files(is_asked=True)
    await engine.committed()  # A standby must not send older settings than a machine has.
    async for name, text in engine.paced(engine.fleet.stored.texts.items()):
        if (listed := files.patterns(text)) and not any(files.matches(listed, h) for h in hosts):
            warnings.append(
                f"{files.DIRECTORY}/{name}: {files.MACHINES} matches no host of the pool"
            )
    return warnings


def _obstacle(engine: Engine, name: str) -> Outcome | None:
    """Return why a machine cannot be asked, if it cannot."""
    agent, machine = engine.fleet.agents.get(name), engine.state.machines.get(name)
    if machine and Closed.ASLEEP in machine.closed_reasons:
        return {"result": "not_connected", "cause": "it is asleep", "fix": "`condor_on` wakes it"}
    if not agent:
        return {"result": "not_connected", "fix": "run `kuntur up` or `kuntur doctor` there"}
    if agent.digest is None:
        fix = "upgrade Kuntur there, and run `kuntur up -restart`"
        return {"result": "too_old", "cause": f"it runs Kuntur {agent.version}", "fix": fix}
    return None
