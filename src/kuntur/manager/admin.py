"""The operations on the pool itself."""

from kuntur import config
from kuntur.config.settings.site import EXTENDED_SUBMIT_HELPFILE
from kuntur.errors import KunturError
from kuntur.manager.engine import Engine
from kuntur.model import api
from kuntur.text import read_text

FLUSH_SECONDS = 5


async def site(engine: Engine, caller: str, request: api.Nothing) -> api.Site:
    help = engine.config[EXTENDED_SUBMIT_HELPFILE]
    if help and "://" not in help:
        try:
            help = read_text(engine.config.path(help), "EXTENDED_SUBMIT_HELPFILE")
        except KunturError as error:
            help = str(error)
    commands = engine.rules.extended_commands
    return {"name": engine.state.site.name, "extended_commands": commands, "extended_help": help}


async def settings(engine: Engine, caller: str, request: api.Nothing) -> dict[str, object]:
    return engine.config.snapshot()


async def reconfig(engine: Engine, caller: str, request: api.Nothing) -> api.Warnings:
    """A faulty configuration is refused, and the running one stays."""
    fresh = config.load()
    fresh.check()
    engine.reconfigure(fresh)
    return {"warnings": fresh.warnings}


async def open_pool(engine: Engine, caller: str, request: api.Nothing) -> api.Readiness:
    """Let jobs start, and say whether they can."""
    engine.scheduler.closed = False
    machines = engine.state.machines.values()
    return {"ready": caller in engine.couriers and any(machine.usable for machine in machines)}


async def close_pool(engine: Engine, caller: str, request: api.Close) -> api.Nothing:
    """Evict what runs, and wait for its outputs and events."""
    engine.scheduler.close(request["grace"], engine.state.now)

    def quiet() -> bool:
        state = engine.state
        running = any(machine.runs for machine in state.machines.values() if machine.usable)
        unwritten = any(state.outbox.pending[owner] for owner in engine.couriers)
        return not running and not unwritten

    await engine.until(quiet, request["grace"] + FLUSH_SECONDS)
    return {}
