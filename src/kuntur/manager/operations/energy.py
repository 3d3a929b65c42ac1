"""The operation that reports the energy saved by sleeping machines."""

from kuntur.config.settings.energy import CO2_KG_PER_KWH
from kuntur.manager.engine.engine import Engine
from kuntur.model import api
from kuntur.scheduler.requests.energy import savings


async def energy(engine: Engine, caller: object, request: api.Nothing) -> api.Energy:
    return savings(engine.state, engine.config[CO2_KG_PER_KWH])
