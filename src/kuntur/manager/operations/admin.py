"""Operations on the pool itself: its settings, condor_reconfig, `kuntur up` and `kuntur down`."""

from kuntur import config
from kuntur.config import queue_rules, validation
from kuntur.config.fleet import files, showing
from kuntur.config.settings.site import EXTENDED_SUBMIT_HELPFILE
from kuntur.errors import KunturError
from kuntur.host import daemons
from kuntur.manager.engine.engine import Engine
from kuntur.model import api
from kuntur.model.identity import Caller, courier_place
from kuntur.net.validation import check_host
from kuntur.scheduler.machines.machine import Closed, Machine
from kuntur.scheduler.requests import hosts
from kuntur.text import read_text

FLUSH_SECONDS = 5


async def site(engine: Engine, caller: Caller, request: api.Where) -> api.Site:
    """Return what condor_submit must know: the queue's name and the site's submit commands."""
    help = engine.config[EXTENDED_SUBMIT_HELPFILE]
    if help and "://" not in help:
        try:
            help = read_text(engine.config.path(help), "EXTENDED_SUBMIT_HELPFILE")
        except KunturError as error:
            help = str(error)
    commands = engine.rules.extended_commands
    host = engine.members.submit_host(request.get("host"), caller)
    name = engine.members.if_other(host) or engine.state.settings.name
    return {"name": name, "extended_commands": commands, "extended_help": help}


async def settings(engine: Engine, caller: Caller, request: api.Nothing) -> dict[str, object]:
    """Return the manager's settings. A submit host gets only the queue's rules."""
    shown = showing.snapshot(engine.config)
    if caller.is_admin:
        return shown
    names = queue_rules.with_macros(engine.config)
    return {"files": [], "definitions": [r for r in shown["definitions"] if r[0].lower() in names]}


async def reconfig(engine: Engine, caller: Caller, request: api.Nothing) -> api.Warnings:
    """Reload the manager's configuration, and warn of machines that lack the head's settings."""
    reload(engine)
    warnings, fleet = validation.warnings(engine.config), engine.fleet
    try:
        fleet.read_files(is_asked=False)
    except KunturError as error:
        warnings.append(str(error))
    names = engine.paced(list(fleet.agents))
    if behind := sum([name in fleet.agents and fleet.is_behind(name) async for name in names]):
        cause = f"{behind} machine(s) lack the latest settings in {files.DIRECTORY}"
        warnings.append(f"{cause}; `condor_reconfig -all` sends them")
    return {"warnings": warnings}


def reload(engine: Engine) -> None:
    """Reload the configuration. An invalid one is refused, and the running one stays."""
    daemons.expect_silence()  # The settings may name slow commands.
    fresh = config.load()
    check_host(engine.members.own, fresh)
    engine.reconfigure(fresh)
    validation.log_warnings(fresh)


async def open_host(engine: Engine, caller: Caller, request: api.Nothing) -> api.Readiness:
    """Let jobs start on the caller's host, and say whether they can."""
    engine.scheduler.open()
    machines = _machines(engine, caller)
    for machine in machines:
        engine.state.reopen_machine(machine, Closed.STOPPING)
    configured = (one for one in machines if Closed.SETTINGS not in one.closed_reasons)
    return {"ready": any(machine.connected and machine.lease for machine in configured)}


async def close_host(engine: Engine, caller: Caller, request: api.Close) -> api.Nothing:
    """Evict what runs on the caller's host, and wait for its outputs and events."""
    state = engine.state
    if engine.members.own:
        for machine in _machines(engine, caller):
            hosts.stop(state, machine, request["grace"])
    else:
        engine.scheduler.close(request["grace"], state.now)

    def quiet() -> bool:
        running = any(machine.runs for machine in _machines(engine, caller) if machine.connected)
        unwritten = engine.state.outbox.awaited()
        return not running and all(
            courier_place(name)[1] != caller.peer.point for name in unwritten
        )

    await engine.until(quiet, request["grace"] + FLUSH_SECONDS)
    return {}


def _machines(engine: Engine, caller: Caller) -> list[Machine]:
    machines = engine.state.machines.values()
    return [one for one in machines if not engine.members.own or one.name == caller.peer.name]
